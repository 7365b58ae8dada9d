//! What the admin has decided: `policy.yaml`, and the server's settings.

mod rights;
mod settings;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::{
    formats::{
        resources::ResourceRequest,
        yaml::{Document, Fault, FileError},
    },
    model::{Name, User, text},
};
pub use rights::Rights;
use rights::{Group, Member};
pub use settings::{GpuChoice, InputRoot, Listen, Settings};

#[derive(Debug, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// By manifest name.
    #[serde(default)]
    tools: BTreeMap<Name, ResourceRequest>,
    /// A `groups:` line with nothing under it lets nobody in, as an empty list does.
    #[serde(default, deserialize_with = "even_if_empty")]
    groups: Option<BTreeMap<Name, Group>>,
}

fn even_if_empty<'de, D: serde::Deserializer<'de>>(
    groups: D,
) -> Result<Option<BTreeMap<Name, Group>>, D::Error> {
    Ok(Some(Option::deserialize(groups)?.unwrap_or_default()))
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
        self.groups.iter().flatten().try_for_each(|(name, group)| check_group(name, group, known))
    }

    pub fn resources(&self, manifest: &Name, asked: ResourceRequest) -> ResourceRequest {
        self.tools.get(manifest).map_or(asked, |given| given.or(asked))
    }

    pub fn has_groups(&self) -> bool {
        self.groups.is_some()
    }

    pub fn rights(&self, user: &User) -> Rights {
        let Some(groups) = self.groups.as_ref().filter(|_| *user != User::server()) else {
            return Rights::ALL;
        };
        let members = [Member::Anyone, Member::User(user.clone())];
        let own = groups
            .iter()
            .filter(|(_, group)| group.members.iter().any(|member| members.contains(member)));
        Rights { groups: Some(own.map(|(name, group)| (name.clone(), group.clone())).collect()) }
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
    if group.gpu_hours_per_month.is_some_and(|hours| !(0.0..=1e6).contains(&hours)) {
        return fault("gpu_hours_per_month", "expected a number from 0 to 1000000");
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
