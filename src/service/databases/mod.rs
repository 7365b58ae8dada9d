//! Databases stay where they lie. The store has only each one's name and path.

mod access;
mod adoption;
mod download;
mod fetch;
mod layout;
mod prepare;
mod register;
mod scan;
mod structures;

use std::sync::Arc;

use serde_json::Value;

use super::{Service, rules::Rules};
use crate::{
    catalog::{Arguments, DATABASE, Manifest},
    model::{DatabaseUse, Name, Refusal, User, admin::DatabaseRow, text},
    store::Database,
};
use prepare::Readiness;
use scan::Scan;
pub use scan::Scans;

#[derive(Clone)]
pub struct Found {
    pub name: Name,
    pub scan: Arc<Scan>,
}

impl Found {
    pub fn mib(&self) -> u64 {
        self.scan.text_bytes() >> 20
    }
}

impl Service {
    /// One that the policy denies doesn't exist.
    fn visible_databases(&self, rules: &Rules) -> Result<Vec<Database>, Refusal> {
        let mut databases = self.store().databases()?;
        databases.retain(|database| rules.rights.may_read(&database.name));
        Ok(databases)
    }

    fn look_at(&self, rules: &Rules, database: &Database) -> anyhow::Result<Found> {
        let scan = self.scans.current(&database.path, &rules.catalog, &self.home)?;
        Ok(Found { name: database.name.clone(), scan })
    }

    fn named_database(&self, rules: &Rules, name: &str) -> Result<Found, Refusal> {
        let databases = self.visible_databases(rules)?;
        let Some(database) = databases.iter().find(|database| database.name.as_str() == name)
        else {
            let (name, known) = (
                text::shorten(name, 64),
                text::list(databases.iter().map(|database| &database.name)),
            );
            return Err(Refusal::not_found(format!(
                "There is no database {name:?}. There are: {known}. An admin adds one with `fumehood db add`."
            )));
        };
        // The cause names the server's paths, which are for admins.
        self.look_at(rules, database)
            .map_err(|_| Refusal::unavailable(format!("The database {name}: {UNREADABLE}")))
    }

    /// The database that a call names, or the only one that it could mean.
    pub(super) fn find_database(
        &self,
        rules: &Rules,
        candidates: &[&Manifest],
        arguments: &mut Arguments,
    ) -> Result<Option<Found>, Refusal> {
        let Some(reader) = candidates.iter().find(|manifest| manifest.needs_database(arguments))
        else {
            return Ok(None);
        };
        let name =
            match arguments.get(DATABASE).or(reader.schema.properties[DATABASE].get("default")) {
                Some(Value::String(name)) => name.clone(),
                Some(other) => other.to_string(),
                None => self.only_database(rules, candidates)?.to_string(),
            };
        let found = self.named_database(rules, &name)?;
        arguments.insert(DATABASE.into(), name.into());
        Ok(Some(found))
    }

    fn only_database(&self, rules: &Rules, candidates: &[&Manifest]) -> Result<Name, Refusal> {
        let mut names = std::collections::BTreeSet::new();
        for manifest in candidates {
            names.extend(self.databases_for(rules, manifest)?.into_iter().map(|found| found.name));
        }
        if names.len() > 1 {
            return Err(Refusal::invalid(format!(
                "`database` is required. Choose one of {}.",
                text::list(names)
            )));
        }
        let none =
            "No database here suits this. An admin adds one with `fumehood db add NAME PATH`.";
        names.pop_first().ok_or_else(|| Refusal::unavailable(none))
    }

    /// The databases that a manifest can read without an admin's help.
    pub(super) fn databases_for(
        &self,
        rules: &Rules,
        manifest: &Manifest,
    ) -> Result<Vec<Found>, Refusal> {
        if manifest.reads.is_none() {
            return Ok(Vec::new());
        }
        let allowed = manifest.schema.properties[DATABASE]["enum"].as_array();
        let mut readable = Vec::new();
        for database in self.visible_databases(rules)? {
            if allowed.is_none_or(|names| names.contains(&database.name.as_str().into()))
                && let Ok(found) = self.look_at(rules, &database)
                && self.readiness(rules, &found, manifest)? == Readiness::Usable
            {
                readable.push(found);
            }
        }
        Ok(readable)
    }

    /// What a job mounts, and the path that its tool is given. Whoever may run a model may use its weights.
    pub(super) fn weights(
        &self,
        rules: &Rules,
        manifest: &Manifest,
    ) -> Result<Option<(DatabaseUse, String)>, Refusal> {
        let Some(weights) = &manifest.weights else { return Ok(None) };
        let mut all = self
            .store()
            .databases()?
            .into_iter()
            .filter_map(|database| self.look_at(rules, &database).ok());
        Ok(all.find_map(|found| found.as_it_is(&weights.format)))
    }

    /// The commands that would add the weights that a manifest can't do without.
    pub(super) fn lack_of_weights(
        &self,
        rules: &Rules,
        manifest: &Manifest,
    ) -> Result<Option<String>, Refusal> {
        let Some(weights) = manifest.weights.as_ref().filter(|weights| !weights.optional) else {
            return Ok(None);
        };
        let fetch = weights
            .fetch
            .as_ref()
            .map(|name| format!("`fumehood db fetch {name}` or "))
            .unwrap_or_default();
        Ok(self
            .weights(rules, manifest)?
            .is_none()
            .then(|| format!("{fetch}`fumehood db add NAME FOLDER`")))
    }

    pub(super) fn check_readable(
        &self,
        rules: &Rules,
        found: &Found,
        manifest: &Manifest,
    ) -> Result<(), Refusal> {
        let (name, engine) = (&found.name, &manifest.name);
        let readiness = self.readiness(rules, found, manifest)?;
        if readiness == Readiness::Usable {
            return Ok(());
        }
        let able = text::list(self.engines(rules, found, Readiness::Usable)?);
        Err(match readiness {
            Readiness::OnRequest => Refusal::unavailable(format!(
                "{name} is too large to be prepared for {engine} unasked. An admin can run \
                 `fumehood db prepare {name} {engine}`. Engines that can read it now: {able}."
            )),
            _ => Refusal::invalid(format!("{engine} can't read {name}. Engines that can: {able}.")),
        })
    }

    fn engines(
        &self,
        rules: &Rules,
        found: &Found,
        wanted: Readiness,
    ) -> Result<Vec<Name>, Refusal> {
        let mut names = Vec::new();
        for manifest in rules.catalog.tools().flat_map(|tool| &tool.manifests) {
            if self.runnable(rules, manifest).is_ok()
                && self.readiness(rules, found, manifest)? == wanted
            {
                names.push(manifest.name.clone());
            }
        }
        Ok(names)
    }

    /// With no user, it is an admin's list: all of them, with their paths.
    pub async fn list_databases(
        self: &Arc<Self>,
        user: Option<User>,
    ) -> Result<Vec<DatabaseRow>, Refusal> {
        self.pin_new_images().await;
        self.with(move |service| {
            let rules =
                user.as_ref().map_or_else(|| service.rules(), |user| service.rules_for(user));
            let databases = service.visible_databases(&rules)?.into_iter();
            let rows = databases
                .map(|database| service.describe_database(&rules, database, user.is_none()));
            let weights = Vec::from_iter(
                rules
                    .catalog
                    .manifests()
                    .filter_map(|manifest| Some(&manifest.weights.as_ref()?.format)),
            );
            // Nobody searches weights.
            let is_weights =
                |row: &DatabaseRow| row.formats.len() == 2 && weights.contains(&&row.formats[0]);
            rows.filter(|row| user.is_none() || !row.as_ref().is_ok_and(is_weights)).collect()
        })
        .await
    }

    pub(super) fn describe_database(
        &self,
        rules: &Rules,
        database: Database,
        for_admin: bool,
    ) -> Result<DatabaseRow, Refusal> {
        let found = self.look_at(rules, &database);
        let mut row = DatabaseRow {
            name: database.name,
            description: database.description,
            path: for_admin.then_some(database.path),
            formats: Vec::new(),
            bytes: 0,
            engines: Vec::new(),
            engines_needing_preparation: Vec::new(),
            problem: None,
            notes: Vec::new(),
        };
        match found {
            Ok(found) => {
                row.formats = found.scan.forms.iter().map(|form| form.format.clone()).collect();
                row.bytes = found.scan.forms[0].bytes;
                row.engines = self.engines(rules, &found, Readiness::Usable)?;
                let knows_layout = |manifest: &&Manifest| {
                    manifest.known_layouts().any(|(format, _)| row.formats.contains(format))
                };
                let users = rules
                    .catalog
                    .manifests()
                    .filter(knows_layout)
                    .filter(|manifest| self.installed(rules, manifest).is_ok());
                let users = Vec::from_iter(
                    users
                        .map(|manifest| manifest.name.clone())
                        .filter(|name| !row.engines.contains(name)),
                );
                row.engines.extend(users);
                row.engines_needing_preparation =
                    self.engines(rules, &found, Readiness::OnRequest)?;
            }
            Err(error) if for_admin => row.problem = Some(format!("{error:#}")),
            Err(_) => row.problem = Some(UNREADABLE.into()),
        }
        Ok(row)
    }
}

const UNREADABLE: &str = "Its files can't be read just now. `fumehood db list` tells an admin why.";
