//! A folder of structures. Its chains are read once, when it is added, into an archive of plain
//! PDB files, since the engines skip or misread old and odd ones without a word.

use std::{
    collections::{BTreeSet, HashSet},
    fs::{self, File},
    io::{self, BufWriter, Read},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::ensure;
use sha2::{Digest, Sha256};

use crate::{
    formats::structure::{Detail, MAX_BYTES, Structure},
    model::{Home, text},
    sandbox::tree,
    service::{Progress, cleaning::name_of},
};

pub const FORMAT: &str = "structures";
const ENDINGS: [&str; 5] = [".pdb", ".ent", ".cif", ".mmcif", ".pdb1"];
/// More than the whole PDB. A folder with more is taken for some other tool's.
const MAX_FILES: usize = 1_000_000;

pub fn archive_of(folder: &Path, home: &Home) -> PathBuf {
    let hash = Sha256::digest(folder.as_os_str().as_encoded_bytes());
    home.structures().join(format!("{}.tar", hex::encode(&hash[..8])))
}

pub fn forget(folder: &Path, home: &Home) -> io::Result<()> {
    tree::unless_gone(fs::remove_file(archive_of(folder, home)))
}

/// Returns what an admin should know. A folder with no structure in it is left as it is.
pub fn collect(folder: &Path, home: &Home, progress: &Progress) -> anyhow::Result<Vec<String>> {
    let (mut files, mut problems) = (BTreeSet::new(), Vec::new());
    list(folder, &mut HashSet::new(), &mut files, &mut problems);
    let is_structure = |path: &PathBuf| {
        let name = path.to_string_lossy().to_lowercase();
        ENDINGS.iter().any(|ending| name.trim_end_matches(".gz").ends_with(ending))
    };
    if !files.iter().any(is_structure) || files.len() > MAX_FILES {
        return Ok(forget(folder, home).map(|()| Vec::new())?);
    }

    fs::create_dir_all(home.structures())?;
    let file = tempfile::NamedTempFile::new_in(home.structures())?;
    let mut archive = tar::Builder::new(BufWriter::new(file.as_file()));
    let (mut names, mut used) = (HashSet::new(), 0);
    for (number, path) in (1..).zip(&files) {
        progress.detail(format!("reading file {number} of {}", files.len()));
        let (chains, faults) = read(path).map_or_else(
            |fault| (Vec::new(), vec![fault]),
            |structure| structure.split(&name_of(path), Detail::Backbone),
        );
        problems.extend(faults.into_iter().map(|fault| (path.clone(), fault)));
        used += usize::from(!chains.is_empty());
        for (record, pdb) in chains {
            // Files in different folders may have one name.
            let inner = path
                .strip_prefix(folder)?
                .parent()
                .unwrap_or(folder)
                .to_string_lossy()
                .replace(['/', '.'], "_");
            let choices = [
                record.name.clone(),
                format!("{}_{}", name_of(inner.as_ref()), record.name),
                format!("{}-{number}", record.name),
            ];
            let name =
                choices.into_iter().find(|name| names.insert(name.clone())).unwrap_or_default();
            let mut header = tar::Header::new_gnu();
            header.set_size(pdb.len() as u64);
            header.set_mode(0o644);
            archive.append_data(&mut header, format!("{name}.pdb"), pdb.as_bytes())?;
        }
    }
    let problems = problems.iter().map(|(path, fault)| {
        format!(
            "Not used: {}: {}.",
            path.strip_prefix(folder).unwrap_or(path).display(),
            fault.trim_end_matches('.')
        )
    });
    let mut notes: Vec<String> = problems.collect();
    ensure!(used > 0, "none of its files can be used.\n{}", notes.join("\n"));
    archive.into_inner()?.into_inner().map_err(io::IntoInnerError::into_error)?.sync_all()?;
    file.as_file().set_permissions(PermissionsExt::from_mode(0o644))?;
    file.persist(archive_of(folder, home))?;
    notes.push(format!(
        "Read {} chains from {used} of {} files. Add the folder again when its files change.",
        names.len(),
        files.len()
    ));
    Ok(notes)
}

/// Follows links, and enters each folder once. Hidden files are left out.
fn list(
    folder: &Path,
    seen: &mut HashSet<PathBuf>,
    files: &mut BTreeSet<PathBuf>,
    problems: &mut Vec<(PathBuf, String)>,
) {
    if files.len() > MAX_FILES || folder.canonicalize().is_ok_and(|real| !seen.insert(real)) {
        return;
    }
    let entries = fs::read_dir(folder)
        .inspect_err(|error| problems.push((folder.to_owned(), error.to_string())));
    for entry in entries
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        match entry.path() {
            path if path.is_dir() => list(&path, seen, files, problems),
            path => drop(files.insert(path)),
        }
    }
}

fn read(path: &Path) -> Result<Structure, String> {
    let about = path.metadata().map_err(|error| error.to_string())?;
    if !about.is_file() || about.len() > MAX_BYTES {
        return Err(format!("it is not a regular file of up to {}", text::size(MAX_BYTES)));
    }
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES).read_to_end(&mut bytes))
        .map_err(|error| error.to_string())?;
    Structure::from_bytes(&bytes)
}
