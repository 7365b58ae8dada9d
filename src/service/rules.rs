//! The manifests and the policy, read again whenever their files change.

use std::{
    fmt,
    fs::{self, File},
    io::ErrorKind,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Arc,
};

use super::Service;
use crate::{
    catalog::{Catalog, Facts, Manifest},
    formats::{
        resources::ResourceRequest,
        yaml::{Document, FileError},
    },
    host::files::read_limited,
    model::{ASSESS_TOOL, Home, Name, Refusal, Resources, User},
    policy::{Known, Policy, Rights, Settings},
};

#[derive(Clone)]
pub struct Rules {
    pub catalog: Arc<Catalog>,
    pub policy: Arc<Policy>,
    /// Those of whoever asks. An admin's request has them all.
    pub rights: Rights,
}

impl Rules {
    pub fn request(&self, manifest: &Manifest, facts: &Facts) -> ResourceRequest {
        let vram = manifest.suits.vram(facts).or(manifest.resources.vram);
        self.policy.resources(&manifest.name, ResourceRequest { vram, ..manifest.resources })
    }

    pub fn unrestricted(&self) -> Self {
        Self { rights: Rights::ALL, ..self.clone() }
    }

    pub fn forbid(&self, tool: &Name) -> Refusal {
        let cause =
            if self.rights.is_in_no_group() { ", since it has you in no group" } else { "" };
        Refusal::forbidden(format!(
            "The policy doesn't let you run {tool}{cause}. An admin can change that."
        ))
    }
}

pub struct Loaded {
    pub rules: Rules,
    stamps: Vec<Stamp>,
    /// Why the files as they are now were rejected, if they were.
    problems: Option<Problems>,
}

type Stamp = (PathBuf, Option<(u64, u64, i64, i64)>);

#[derive(Debug, Clone, thiserror::Error)]
pub struct Problems(Vec<FileError>);

impl fmt::Display for Problems {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let lines: Vec<String> = self.0.iter().map(ToString::to_string).collect();
        formatter.write_str(&lines.join("\n"))
    }
}

/// Reads every file in a home, with no server and no engine. Returns the manifests' names too.
pub fn check(home: &Home) -> Result<(Settings, Vec<Name>), Problems> {
    let (settings, loaded) = read_all(home)?;
    Ok((settings, loaded.rules.catalog.manifests().map(|manifest| manifest.name.clone()).collect()))
}

pub fn read_all(home: &Home) -> Result<(Settings, Loaded), Problems> {
    let stamps = stamps(home);
    let settings =
        read_document(&home.settings()).and_then(|document| Settings::read(&document, home));
    match (settings, read_rules(home)) {
        (Ok(settings), Ok(rules)) => Ok((settings, Loaded { rules, stamps, problems: None })),
        (settings, rules) => {
            let others = rules.err().into_iter().flat_map(|problems| problems.0);
            Err(Problems(settings.err().into_iter().chain(others).collect()))
        }
    }
}

fn read_rules(home: &Home) -> Result<Rules, Problems> {
    let one = |error| Problems(vec![error]);
    let documents: Result<Vec<_>, _> =
        manifest_paths(home).iter().map(|path| read_document(path)).collect();
    let catalog = Catalog::read(&documents.map_err(one)?).map_err(Problems)?;
    let known = Known {
        manifests: catalog.manifests().map(|manifest| &manifest.name).collect(),
        tools: catalog.tools().map(|tool| &tool.name).chain([&*super::assess::NAME]).collect(),
    };
    let policy = read_document(&home.policy()).and_then(|document| Policy::read(&document, &known));
    Ok(Rules {
        policy: Arc::new(policy.map_err(one)?),
        catalog: Arc::new(catalog),
        rights: Rights::ALL,
    })
}

/// A file that isn't there is an empty one.
fn read_document(path: &Path) -> Result<Document, FileError> {
    let file = path.display().to_string();
    match File::open(path).and_then(read_limited) {
        Ok(bytes) => Ok(Document::new(file, &bytes)),
        Err(error) if error.kind() == ErrorKind::NotFound && !path.is_symlink() => {
            Ok(Document::new(file, b""))
        }
        Err(error) => Err(FileError { file, line: None, message: error.to_string() }),
    }
}

fn manifest_paths(home: &Home) -> Vec<PathBuf> {
    let entries = fs::read_dir(home.tools()).into_iter().flatten().flatten();
    // Editors and macOS leave hidden files beside the real ones.
    let visible = entries.filter(|entry| !entry.file_name().as_encoded_bytes().starts_with(b"."));
    let is_yaml =
        |path: &PathBuf| path.extension().is_some_and(|ending| ending == "yaml" || ending == "yml");
    let mut paths: Vec<PathBuf> = visible.map(|entry| entry.path()).filter(is_yaml).collect();
    paths.sort();
    paths
}

fn stamps(home: &Home) -> Vec<Stamp> {
    let stamp = |path: PathBuf| {
        let stamp = fs::metadata(&path)
            .map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()));
        (path, stamp.ok())
    };
    manifest_paths(home).into_iter().chain([home.policy()]).map(stamp).collect()
}

impl Service {
    /// Blocks. After a bad edit, the last good rules stay.
    pub(super) fn rules(&self) -> Rules {
        let stamps = stamps(&self.home);
        let mut loaded = self.rules.lock().unwrap();
        if loaded.stamps != stamps {
            loaded.stamps = stamps;
            let read = read_rules(&self.home).and_then(|new| {
                // An editor empties or moves the file as it saves, and that must open nothing.
                if loaded.rules.policy.has_groups() && !new.policy.has_groups() {
                    let message =
                        "it no longer has groups. To let everyone in, restart the server".into();
                    return Err(Problems(vec![FileError {
                        file: self.home.policy().display().to_string(),
                        line: None,
                        message,
                    }]));
                }
                Ok(new)
            });
            loaded.problems = read.as_ref().err().cloned();
            match read {
                Ok(rules) => {
                    tracing::info!("read the changed manifests and policy");
                    self.jobs.change_roster(|roster| roster.policy = rules.policy.clone());
                    loaded.rules = rules;
                    self.offers_changed.send_replace(());
                }
                Err(problems) => {
                    tracing::error!("keeping the earlier manifests and policy:\n{problems}");
                }
            };
        }
        loaded.rules.clone()
    }

    pub(super) fn rules_for(&self, user: &User) -> Rules {
        let rules = self.rules();
        Rules { rights: self.jobs.roster().rights_to_ask(user), ..rules }
    }

    /// As it was last read.
    pub(super) fn catalog(&self) -> Arc<Catalog> {
        self.rules.lock().unwrap().rules.catalog.clone()
    }

    pub fn has_tool(&self, name: &str) -> bool {
        name == ASSESS_TOOL || self.catalog().tool(name).is_some()
    }

    pub fn rules_warning(&self) -> Option<&'static str> {
        let warning = "An edit to the manifests or the policy was rejected, and the earlier ones \
                       are in force. `fumehood check`, or the server's log, tells an admin why.";
        self.rules_problems().map(|_| warning)
    }

    pub(super) fn rules_problems(&self) -> Option<Problems> {
        self.rules.lock().unwrap().problems.clone()
    }

    /// For the smallest input.
    pub(super) fn resources(&self, rules: &Rules, manifest: &Manifest) -> Resources {
        rules
            .request(manifest, &Facts::default())
            .resolve(self.host_millicpus, self.best_vram_for(rules, manifest))
    }

    pub(super) fn best_vram_for(&self, rules: &Rules, manifest: &Manifest) -> Option<u64> {
        let cpu_only =
            self.pins.lock().unwrap().get(&manifest.image).is_some_and(|pin| pin.cpu_only);
        self.best_vram(rules).filter(|_| !cpu_only)
    }

    /// The memory of the largest card that whoever asks may use.
    pub(super) fn best_vram(&self, rules: &Rules) -> Option<u64> {
        let cards = self.jobs.capacity.gpus.iter().filter(|card| rules.rights.may_use_gpu(card));
        cards.map(|card| card.memory).max()
    }
}
