//! Finds the formats in which a database already exists. It reads names, sizes and first bytes,
//! and never a whole file.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};

use super::access;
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
    adoptions: Vec<String>,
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
        catalog: &Catalog,
        home: &Home,
    ) -> anyhow::Result<Arc<Scan>> {
        let adoptions: Vec<&Adoption> =
            catalog.manifests().filter_map(|manifest| manifest.adoption.as_ref()).collect();
        let known = self.0.lock().unwrap().get(path).cloned();
        let holds = |scan: &Arc<Scan>| {
            scan.adoptions
                .iter()
                .map(String::as_str)
                .eq(adoptions.iter().map(|adoption| adoption.files.as_str()))
                && scan.stamps.iter().all(|(path, then)| stamp(path) == *then)
        };
        if let Some(scan) = known.filter(holds) {
            return Ok(scan);
        }
        let scan = Arc::new(Scan::of(path, &adoptions)?);
        // At every scan, since a link may have been pointed elsewhere.
        scan.sources().try_for_each(|source| access::check_apart(source, home))?;
        self.0.lock().unwrap().insert(path.to_owned(), scan.clone());
        Ok(scan)
    }
}

impl Scan {
    fn of(path: &Path, adoptions: &[&Adoption]) -> anyhow::Result<Self> {
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(path) };
        let name = path.file_name().and_then(|name| name.to_str()).filter(|_| !path.is_dir());
        let mut scan = Self {
            forms: Vec::new(),
            expansion: 1.0,
            stamps: [folder, path].map(|path| (path.to_owned(), stamp(path))).into(),
            adoptions: adoptions.iter().map(|adoption| adoption.files.to_string()).collect(),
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

        let entries =
            fs::read_dir(folder).with_context(|| format!("can't list {}", folder.display()))?;
        let names: BTreeSet<String> =
            entries.filter_map(|entry| entry.ok()?.file_name().into_string().ok()).collect();
        let mut prefixes = BTreeSet::new();
        for adoption in adoptions {
            let listing = Listing { folder, names: &names, adoption };
            // A prefix that only resembles a FASTA's name, as db.dmnd does db.fasta's, may be of anything.
            let found = listing.prefixes(name, source_time.is_some());
            prefixes.extend(found.iter().cloned());
            let several = text::some_of(&Vec::from_iter(&prefixes));
            ensure!(
                prefixes.len() < 2,
                "it holds several databases: {several}. Name one, as FOLDER/PREFIX"
            );
            let Some(prefix) = found.into_iter().next() else { continue };
            let files = listing.files(&prefix)?;
            // An index that is older than its source would give the hits of an earlier version.
            let newest = files
                .iter()
                .filter_map(|name| stamp(&folder.join(name)))
                .map(|(_, time)| time)
                .max();
            if newest >= source_time {
                let files = files.into_iter().map(|name| (folder.join(&name), name));
                scan.add(adoption.format.clone(), files.collect(), prefix)?;
            }
        }
        if path.is_dir() {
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

/// A folder's file names, as one manifest's `adopt` section reads them.
struct Listing<'a> {
    folder: &'a Path,
    names: &'a BTreeSet<String>,
    adoption: &'a Adoption,
}

impl Listing<'_> {
    fn owns(&self, prefix: &str, name: &str) -> bool {
        name.strip_prefix(prefix).is_some_and(|rest| self.adoption.files.is_match(rest))
    }

    /// The start of the prefix's marker file, if it has a true one.
    fn marker(&self, prefix: &str) -> Option<Vec<u8>> {
        let mut markers = self.adoption.markers.iter().map(|ending| format!("{prefix}{ending}"));
        let path = self.folder.join(markers.find(|name| self.names.contains(name))?);
        let mut head = Vec::new();
        path.is_file()
            .then(|| File::open(&path))?
            .ok()?
            .take(1 << 20)
            .read_to_end(&mut head)
            .ok()?;
        head.starts_with(&self.adoption.starts_with).then_some(head)
    }

    /// The databases that `named` is the prefix or a file of, or else all of the folder's.
    fn prefixes(&self, named: Option<&str>, exactly: bool) -> Vec<String> {
        let marked = |name: &'_ String| {
            let mut endings = self.adoption.markers.iter();
            endings.find_map(|ending| name.strip_suffix(ending.as_str()).map(str::to_owned))
        };
        let mut prefixes: Vec<String> = self.names.iter().filter_map(marked).collect();
        prefixes.retain(|prefix| {
            named.is_none_or(|name| name == prefix || !exactly && self.owns(prefix, name))
        });
        prefixes.sort();
        prefixes.dedup();
        // Volumes and header files have markers of their own, but belong to a shorter prefix.
        let all = prefixes.clone();
        let is_part = |prefix: &String| {
            let marker =
                format!("{prefix}{}", self.adoption.markers.last().map_or("", String::as_str));
            all.iter().any(|other| other != prefix && self.owns(other, &marker))
        };
        prefixes.retain(|prefix| !is_part(prefix) && self.marker(prefix).is_some());
        prefixes
    }

    fn files(&self, prefix: &str) -> anyhow::Result<Vec<String>> {
        let mut prefixes = vec![prefix.to_owned()];
        let mut next = 0;
        while let Some((prefix, includes)) = prefixes.get(next).zip(self.adoption.includes.as_ref())
        {
            let marker = self.marker(prefix).with_context(|| format!("it includes {prefix}, which is not in the same folder. Link that one's files in, and name it without a path"))?;
            let marker = String::from_utf8_lossy(&marker).into_owned();
            let lists = includes.captures_iter(&marker).filter_map(|captures| captures.get(1));
            for included in lists.flat_map(|list| list.as_str().split_whitespace()) {
                let included = included.trim_matches('"').to_owned();
                if !prefixes.contains(&included) {
                    prefixes.push(included);
                }
            }
            next += 1;
        }
        let owned =
            self.names.iter().filter(|name| prefixes.iter().any(|prefix| self.owns(prefix, name)));
        Ok(owned.filter(|name| !self.folder.join(name).is_dir()).cloned().collect())
    }
}
