//! What the admin has decided: `policy.yaml`, and the server's settings.

mod network;
mod rights;
mod roster;
mod settings;
#[cfg(test)]
mod tests;

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;

use crate::{
    formats::{
        resources::ResourceRequest,
        yaml::{Document, Fault, FileError},
    },
    model::{Card, Name, User, text},
};
pub use network::{AlertFormat, Alerts, Listen, Oidc, Tls};
use rights::Group;
pub use rights::Rights;
pub use roster::Roster;
pub use settings::{GpuChoice, InputRoot, Retention, Settings};

type Groups = Vec<Arc<(Name, Group)>>;

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    #[serde(default)]
    admins: Vec<User>,
    /// By manifest name.
    #[serde(default)]
    tools: BTreeMap<Name, ResourceRequest>,
    /// A `groups:` line with nothing under it lets nobody in, as an empty list does.
    #[serde(default, deserialize_with = "even_if_empty")]
    groups: Option<Groups>,
}

fn even_if_empty<'de, D: serde::Deserializer<'de>>(groups: D) -> Result<Option<Groups>, D::Error> {
    let groups = Option::<BTreeMap<Name, Group>>::deserialize(groups)?;
    Ok(Some(groups.into_iter().flatten().map(Arc::new).collect()))
}

/// The names that a policy may use.
pub struct Known<'a> {
    pub manifests: Vec<&'a Name>,
    pub tools: Vec<&'a Name>,
}

impl Policy {
    pub fn read(document: &Document, known: &Known) -> Result<Self, FileError> {
        let policy: Self = document.parse()?.unwrap_or_default();
        policy.check(known).map_err(|fault| document.error(fault))?;
        Ok(policy)
    }

    fn check(&self, known: &Known) -> Result<(), Fault> {
        for (name, resources) in &self.tools {
            let at = ["tools", name.as_str()];
            if !known.manifests.contains(&name) {
                return Err(Fault::new(
                    &at,
                    format!("expected one of {}", text::list(&known.manifests)),
                ));
            }
            resources.check(&at)?;
        }
        self.groups.iter().flatten().try_for_each(|named| check_group(&named.0, &named.1, known))
    }

    pub fn resources(&self, manifest: &Name, asked: ResourceRequest) -> ResourceRequest {
        self.tools.get(manifest).map_or(asked, |given| given.or(asked))
    }

    pub fn has_groups(&self) -> bool {
        self.groups.is_some()
    }

    fn rights(&self, user: &User, claims: &[String]) -> Rights {
        let Some(groups) = self.groups.as_ref().filter(|_| *user != User::server()) else {
            return Rights::ALL;
        };
        let own = groups
            .iter()
            .filter(|named| named.1.members.iter().any(|member| member.is(user, claims)));
        Rights { groups: Some(own.cloned().collect()) }
    }

    /// What it names that isn't here. That is no error, since databases and cards come and go.
    pub fn unmatched(&self, databases: &[Name], cards: &[Arc<Card>]) -> Vec<String> {
        let mut found = Vec::new();
        for (name, group) in self.groups.iter().flatten().map(Arc::as_ref) {
            let patterns = group.databases.iter().filter(|pattern| {
                pattern.text != "*" && !databases.iter().any(|database| pattern.matches(database))
            });
            found.extend(
                patterns.map(|pattern| format!("groups.{name}.databases: {}", pattern.text)),
            );
            let gpus =
                group.gpus.iter().flatten().filter(|gpu| !cards.iter().any(|card| gpu.names(card)));
            found.extend(gpus.map(|gpu| format!("groups.{name}.gpus: {gpu}")));
        }
        found
    }
}

fn check_group(name: &Name, group: &Group, known: &Known) -> Result<(), Fault> {
    let fault = |key, message: &str| Err(Fault::new(&["groups", name.as_str(), key], message));
    // A misspelt denial would deny nothing.
    let names = || known.manifests.iter().chain(&known.tools);
    if let Some(pattern) =
        group.tools.iter().find(|pattern| !names().any(|name| pattern.matches(name)))
    {
        let names = text::list(names().collect::<std::collections::BTreeSet<_>>());
        return fault("tools", &format!("{} matches none of {names}", pattern.text));
    }
    for (key, patterns) in [("tools", &group.tools), ("databases", &group.databases)] {
        if !patterns.is_empty() && patterns.iter().all(|pattern| pattern.text.starts_with('!')) {
            return fault(
                key,
                "denials alone allow nothing. Put \"*\" before them to allow the rest, or write []",
            );
        }
    }
    if group.gpu_hours_per_month.is_some_and(|hours| !(0.0..=1e6).contains(&hours)) {
        return fault("gpu_hours_per_month", "expected a number from 0 to 1000000");
    }
    if group.max_storage.is_some_and(|size| size.0 < bytesize::MIB) {
        return fault("max_storage", "expected a size from 1MiB, such as 50GiB");
    }
    let counts = [
        ("max_running", group.max_running),
        ("max_queued", group.max_queued),
        ("requests_per_minute", group.requests_per_minute),
    ];
    match counts.into_iter().find(|(_, count)| *count == Some(0)) {
        Some((key, _)) => fault(key, "expected 1 or more. Leave it out for no limit"),
        None => Ok(()),
    }
}
