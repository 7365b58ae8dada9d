//! Finds the formats in which a database already exists. It reads names, sizes and first bytes,
//! and never a whole file.

use std::{
    collections::HashMap,
    fs::File,
    path::{Path, PathBuf},
    sync::{Arc, Mutex, Weak},
    time::SystemTime,
};

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};

use super::{
    access,
    adoption::{self, Adopted},
    layout, structures,
};
use crate::{
    catalog::{Adoption, Catalog, Manifest},
    formats::collection,
    model::{Bind, Home, Name, text},
};

/// One format of a database.
pub struct Form {
    pub format: Name,
    /// Targets are relative to the database's folder in a sandbox.
    pub files: Vec<Bind>,
    /// What a tool is given, relative to that folder too: a file, or the files' prefix.
    pub entry: String,
    pub bytes: u64,
    pub version: String,
}

pub struct Scan {
    /// Never empty. The first is the one that the admin named.
    pub forms: Vec<Form>,
    expansion: f64,
    /// What it was made from. It holds for as long as none of that changes.
    stamps: Vec<(PathBuf, Option<Stamp>)>,
    rules: Weak<Catalog>,
}

type Stamp = (u64, SystemTime);

fn stamp(path: &Path) -> Option<Stamp> {
    let file = path.metadata().ok()?;
    Some((file.len(), file.modified().ok()?))
}

#[derive(Default)]
pub struct Scans(Mutex<HashMap<PathBuf, Arc<Scan>>>);

impl Scans {
    pub fn current(
        &self,
        path: &Path,
        catalog: &Arc<Catalog>,
        home: &Home,
    ) -> anyhow::Result<Arc<Scan>> {
        let known = self.0.lock().unwrap().get(path).cloned();
        let holds = |scan: &Arc<Scan>| {
            scan.rules.as_ptr() == Arc::as_ptr(catalog)
                && scan.stamps.iter().all(|(path, then)| stamp(path) == *then)
        };
        if let Some(scan) = known.filter(holds) {
            return Ok(scan);
        }
        let scan = Arc::new(Scan::of(path, catalog, home)?);
        // At every scan, since a link may have been pointed elsewhere.
        scan.sources().try_for_each(|source| access::check_apart(source, home))?;
        self.0.lock().unwrap().insert(path.to_owned(), scan.clone());
        Ok(scan)
    }
}

impl Scan {
    fn of(path: &Path, catalog: &Arc<Catalog>, home: &Home) -> anyhow::Result<Self> {
        let adoptions: Vec<&Adoption> =
            catalog.manifests().filter_map(|manifest| manifest.adoption.as_ref()).collect();
        let chains = structures::archive_of(path, home);
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let name = path.file_name().and_then(|name| name.to_str()).filter(|_| !path.is_dir());
        let mut scan = Self {
            forms: Vec::new(),
            expansion: 1.0,
            stamps: [folder, path, &chains].map(|path| (path.to_owned(), stamp(path))).into(),
            rules: Arc::downgrade(catalog),
        };
        if path.is_file()
            && let Some(found) =
                collection::recognise(File::open(path).context("the server can't read it")?)?
        {
            scan.expansion = found.expansion;
            let entry = format!("db.{}", found.format);
            scan.add(word(found.format), vec![(path.to_owned(), entry.clone())], entry)?;
        }
        let source_time = scan.forms.first().and_then(|_| stamp(path)).map(|(_, time)| time);

        for (format, known) in
            catalog.manifests().flat_map(Manifest::known_layouts).filter(|_| path.is_dir())
        {
            scan.stamps.extend(
                layout::folders(path, known).map(|folder| (folder.clone(), stamp(&folder))),
            );
            if let Some(files) = layout::files(path, known)
                .filter(|_| scan.forms.iter().all(|form| form.format != *format))
            {
                scan.add(
                    format.clone(),
                    files.into_iter().map(|name| (path.join(&name), name)).collect(),
                    String::new(),
                )?;
            }
        }
        let has_layout = path.is_dir() && !scan.forms.is_empty();
        // A prefix that only resembles a FASTA's name, as db.dmnd does db.fasta's, may be of anything.
        let adopted = if has_layout {
            Vec::new()
        } else {
            adoption::find(folder, name, source_time.is_some(), &adoptions)?
        };
        for Adopted { format, prefix, files } in adopted {
            // An index that is older than its source would give the hits of an earlier version.
            let newest = files
                .iter()
                .filter_map(|name| stamp(&folder.join(name)))
                .map(|(_, time)| time)
                .max();
            if newest >= source_time {
                scan.add(
                    format,
                    files.into_iter().map(|name| (folder.join(&name), name)).collect(),
                    prefix,
                )?;
            }
        }
        if path.is_dir() {
            if chains.exists() {
                scan.add(
                    word(structures::FORMAT),
                    vec![(chains, "chains.tar".into())],
                    "chains.tar".into(),
                )?;
            }
            scan.add(word("folder"), vec![(path.to_owned(), String::new())], String::new())?;
        }
        if scan.forms.is_empty() {
            ensure!(
                path.exists(),
                "there is no such file, and no protein database has it as its prefix"
            );
            let formats = text::list(adoptions.iter().map(|adoption| &adoption.format));
            bail!(
                "it is neither protein FASTA nor HMMER3 profiles, nor a protein database in one of these formats: {formats}"
            );
        }
        Ok(scan)
    }

    /// Links are followed here, so a database may be spread over disks.
    fn add(
        &mut self,
        format: Name,
        files: Vec<(PathBuf, String)>,
        entry: String,
    ) -> anyhow::Result<()> {
        let mut form = Form { format, files: Vec::new(), entry, bytes: 0, version: String::new() };
        let mut hash = Sha256::new();
        for (path, name) in files {
            let source =
                path.canonicalize().with_context(|| format!("can't follow {}", path.display()))?;
            let stamp = stamp(&source);
            let (bytes, time) = stamp.context("a file went away")?;
            let nanos = time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos();
            hash.update(format!("{}\0{bytes}\0{nanos}\0", source.display()));
            form.bytes += if source.is_dir() { 0 } else { bytes };
            form.files.push(Bind { source, target: name.into() });
            self.stamps.push((path, stamp));
        }
        form.version = hex::encode(&hash.finalize()[..8]);
        self.forms.push(form);
        Ok(())
    }

    pub fn sources(&self) -> impl Iterator<Item = &Path> {
        self.forms.iter().flat_map(|form| &form.files).map(|file| file.source.as_path())
    }

    /// Its size once it is unzipped. A folder isn't measured, and gives 0.
    pub fn text_bytes(&self) -> u64 {
        (self.forms[0].bytes as f64 * self.expansion) as u64
    }

    pub fn was_built_for(&self, manifest: &Manifest) -> bool {
        manifest.adoption.as_ref().is_some_and(|adoption| adoption.format == self.forms[0].format)
    }
}

fn word(format: &str) -> Name {
    format.parse().expect("the built-in formats' names are valid")
}
