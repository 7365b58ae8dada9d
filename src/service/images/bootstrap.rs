//! A Debian root file system from a mirror, for hosts that reach no registry.
//!
//! It needs neither root nor a Debian host, which debootstrap would: the essential packages are
//! unpacked into an archive here, and `images/base/bootstrap.Dockerfile` configures them.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, File},
    io::{BufWriter, Seek, Write},
    path::{Path, PathBuf},
    process::Command,
    sync::Mutex,
};

use anyhow::{Context, ensure};

use super::mirror::{Mirror, PinnedPackage, sha256, unpack, unxz};
use crate::service::Progress;

const SUITE: &str = "dists/bookworm";
/// The fingerprints of Debian 12's archive signing key and its stable release key.
const SIGNERS: [&str; 2] =
    ["4CB50190207B4758A3F73A796ED0E7B82643E131", "4D64FEC119C2029067D6E791F8D2585B8783D481"];
/// Beside the essential packages. The last two settle choices between alternatives.
const WANTED: [&str; 3] = ["apt", "mawk", "usr-is-merged"];
const MERGED_INTO_USR: [&str; 4] = ["bin", "sbin", "lib", "lib64"];
const LEFT_OUT: [&str; 3] = ["usr/share/doc", "usr/share/man", "usr/share/locale"];
const DOWNLOADS_AT_ONCE: usize = 6;

/// A package's stanza in the index, by its name.
type Index<'a> = HashMap<&'a str, &'a str>;

fn field<'a>(stanza: &'a str, name: &str) -> &'a str {
    let mut lines = stanza.lines();
    lines.find_map(|line| line.strip_prefix(name)?.strip_prefix(": ")).unwrap_or_default()
}

fn pinned<'a>(index: &Index<'a>, name: &str) -> anyhow::Result<PinnedPackage<'a>> {
    let stanza = index.get(name).with_context(|| format!("the mirror has no package {name}"))?;
    Ok(PinnedPackage { path: field(stanza, "Filename"), sha256: field(stanza, "SHA256") })
}

pub fn seed(mirror: &Mirror, scratch: &Path, progress: &Progress) -> anyhow::Result<File> {
    let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
    let index_path = format!("main/binary-{architecture}/Packages.xz");
    progress.detail("reading the package index");
    let compressed = mirror.get(&format!("{SUITE}/{index_path}"))?;
    let text = String::from_utf8(unxz(&compressed[..])?)?;
    let index: Index =
        text.split("\n\n").map(|stanza| (field(stanza, "Package"), stanza)).collect();

    let release = signed_release(mirror, &index, scratch)?;
    let hash = sha256(&compressed);
    let vouches = |line: &str| {
        line.trim_start().starts_with(&hash) && line.ends_with(&format!(" {index_path}"))
    };
    ensure!(
        release.lines().any(vouches),
        "the mirror's package index is not the one that Debian signed"
    );

    let mut archive = tar::Builder::new(BufWriter::new(tempfile::tempfile_in(scratch)?));
    for name in MERGED_INTO_USR {
        archive.append_data(
            &mut header(tar::EntryType::Directory, 0),
            format!("usr/{name}"),
            &[][..],
        )?;
        archive.append_link(
            &mut header(tar::EntryType::Symlink, 0),
            name,
            format!("usr/{name}"),
        )?;
    }
    let archive =
        Mutex::new((archive, MERGED_INTO_USR.map(|name| Path::new("usr").join(name)).into()));
    let names = Mutex::new(with_dependencies(&index).into_iter());
    let fetch_some = || {
        while let Some(name) = { names.lock().unwrap().next() } {
            progress.detail(format!("fetching {name}"));
            let package = mirror.package(&pinned(&index, name)?)?;
            let files = unpack(&package)?;
            let (archive, added) = &mut *archive.lock().unwrap();
            add_files(archive, added, &files)?;
            let mut header = header(tar::EntryType::Regular, package.len() as u64);
            archive.append_data(&mut header, format!("seed/{name}.deb"), &package[..])?;
        }
        anyhow::Ok(())
    };
    std::thread::scope(|scope| {
        let workers: Vec<_> = (0..DOWNLOADS_AT_ONCE).map(|_| scope.spawn(fetch_some)).collect();
        workers.into_iter().try_for_each(|worker| worker.join().expect("a download doesn't panic"))
    })?;
    let mut file = archive.into_inner().unwrap().0.into_inner()?.into_inner()?;
    file.rewind()?;
    Ok(file)
}

/// The keyring comes from the mirror too, but only keys with known fingerprints count.
fn signed_release(mirror: &Mirror, index: &Index, scratch: &Path) -> anyhow::Result<String> {
    let keyring = "usr/share/keyrings/debian-archive-keyring.gpg";
    let keyring = mirror.file_of(&pinned(index, "debian-archive-keyring")?, keyring)?;
    let release = mirror.get(&format!("{SUITE}/Release"))?;
    let folder = tempfile::tempdir_in(scratch)?;
    fs::write(folder.path().join("keyring.gpg"), keyring)?;
    fs::write(folder.path().join("Release"), &release)?;
    fs::write(folder.path().join("Release.gpg"), mirror.get(&format!("{SUITE}/Release.gpg"))?)?;
    let verified = Command::new("gpgv")
        .args(["--status-fd=1", "--keyring=./keyring.gpg", "Release.gpg", "Release"])
        .current_dir(&folder)
        .output()
        .context("checking Debian's signature needs gpgv (the package gpgv, or gnupg2)")?;
    let status = String::from_utf8_lossy(&verified.stdout);
    let signed_by = |key: &&str| {
        status.lines().any(|line| line.starts_with(&format!("[GNUPG:] VALIDSIG {key} ")))
    };
    ensure!(SIGNERS.iter().any(signed_by), "the mirror's Release file is not signed by Debian");
    Ok(String::from_utf8(release)?)
}

fn with_dependencies<'a>(index: &Index<'a>) -> BTreeSet<&'a str> {
    let essential = index.iter().filter(|(_, stanza)| field(stanza, "Essential") == "yes");
    let mut chosen: BTreeSet<&str> = essential.map(|(name, _)| *name).chain(WANTED).collect();
    let mut unread: Vec<&str> = chosen.iter().copied().collect();
    while let Some(name) = unread.pop() {
        let stanza = index.get(name).copied().unwrap_or_default();
        for dependency in
            ["Pre-Depends", "Depends"].iter().flat_map(|key| field(stanza, key).split(','))
        {
            let alternatives =
                dependency.split('|').filter_map(|one| one.trim().split([' ', ':']).next());
            let real: Vec<&str> =
                alternatives.filter(|name| !name.is_empty() && index.contains_key(name)).collect();
            if let Some(first) =
                real.first().filter(|_| real.iter().all(|name| !chosen.contains(name)))
            {
                chosen.insert(first);
                unread.push(first);
            }
        }
    }
    chosen
}

fn header(kind: tar::EntryType, size: u64) -> tar::Header {
    let mut header = tar::Header::new_gnu();
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_mode(0o755);
    header
}

/// Packages share folders, and the engine refuses a path that comes twice.
fn add_files(
    archive: &mut tar::Builder<impl Write>,
    added: &mut BTreeSet<PathBuf>,
    files: &[u8],
) -> anyhow::Result<()> {
    let placed = |path: &Path| -> PathBuf {
        let path = path.strip_prefix(".").unwrap_or(path);
        let merged = MERGED_INTO_USR.iter().any(|name| path.starts_with(name));
        Path::new(if merged { "usr" } else { "" }).join(path)
    };
    for entry in tar::Archive::new(files).entries()? {
        let entry = entry?;
        let (path, mut header) = (placed(&entry.path()?), entry.header().clone());
        let left_out = LEFT_OUT.iter().any(|folder| path.starts_with(folder));
        if left_out || path.as_os_str().is_empty() || !added.insert(path.clone()) {
            continue;
        }
        match entry.link_name()? {
            Some(target) if header.entry_type().is_hard_link() => {
                archive.append_link(&mut header, path, placed(&target))?
            }
            Some(target) => archive.append_link(&mut header, path, target)?,
            None => archive.append_data(&mut header, path, entry)?,
        }
    }
    Ok(())
}
