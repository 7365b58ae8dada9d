//! Databases stay where they lie. The store has only each one's name and path.

mod access;
mod adoption;
mod download;
mod fetch;
mod layout;
mod prepare;
mod scan;
mod structures;

use std::sync::Arc;

use anyhow::{Context, bail, ensure};
use serde_json::Value;

use super::{Progress, Service, rules::Rules};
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

    pub(super) async fn add_database(
        self: &Arc<Self>,
        database: Database,
        progress: &Progress,
    ) -> anyhow::Result<DatabaseRow> {
        self.pin_new_images().await;
        let (new, reporter) = (database.clone(), progress.clone());
        let (found, mut notes) =
            self.with(move |service| service.examine_new(&new, &reporter)).await?;
        let rules = self.with(Self::rules).await;
        let layouts = rules.catalog.manifests().flat_map(Manifest::known_layouts);
        let formats: std::collections::BTreeSet<&Name> =
            layouts.map(|(format, _)| format).collect();
        for (used, _) in formats.into_iter().filter_map(|format| found.as_it_is(format)) {
            notes.push(self.prove_readable(used, progress).await?);
        }
        notes.dedup();
        self.with(move |service| {
            service.store().put_database(&database)?;
            service.offers_changed.send_replace(());
            Ok(DatabaseRow { notes, ..service.describe_database(&rules, database, true)? })
        })
        .await
    }

    fn check_name_is_free(&self, Database { name, path, .. }: &Database) -> anyhow::Result<()> {
        match self
            .store()
            .databases()?
            .iter()
            .find(|other| other.name == *name && other.path != *path)
        {
            Some(other) => bail!(
                "{name} is already {}. `fumehood db remove {name}` frees the name",
                other.path.display()
            ),
            None => Ok(()),
        }
    }

    fn examine_new(
        &self,
        database: &Database,
        progress: &Progress,
    ) -> anyhow::Result<(Found, Vec<String>)> {
        let rules = self.rules();
        let path = &database.path;
        self.check_name_is_free(database)?;
        let look = || {
            self.look_at(&rules, database).with_context(|| format!("can't add {}", path.display()))
        };
        let is_plain_folder =
            ["folder", structures::FORMAT].contains(&look()?.scan.forms[0].format.as_str());
        let notes = if is_plain_folder {
            structures::collect(path, &self.home, progress)?
        } else {
            Vec::new()
        };
        let (found, user) = (look()?, self.jobs.sandboxes.folders.user);
        let needed = found
            .scan
            .forms
            .iter()
            .enumerate()
            .filter(|(place, form)| *place == 0 || form.format.as_str() != "folder");
        needed
            .flat_map(|(_, form)| &form.files)
            .try_for_each(|file| access::check_readable(&file.source, user))?;
        Ok((found, notes))
    }

    /// Cancels its preparations and deletes what they made. The original stays as it is.
    pub(super) async fn remove_database(self: &Arc<Self>, name: Name) -> anyhow::Result<()> {
        let database = name.clone();
        let preparations = self.with(move |service| {
            let known = service.store().databases()?.iter().any(|known| known.name == database);
            ensure!(known, "there is no database {database}. `fumehood db list` shows them");
            let mut readers = service.store().owners_reading(&database)?;
            readers.retain(|owner| *owner != User::server());
            let owners = text::some_of(&readers);
            ensure!(
                readers.is_empty(),
                "unfinished jobs of {owners} read {database}. Try again when they have ended"
            );
            Ok(service.store().preparations(&database)?)
        });
        for preparation in preparations.await? {
            self.cancel(&User::server(), &preparation.job).await?;
        }
        self.with(move |service| {
            let _preparing = service.preparing.lock().unwrap();
            ensure!(
                service.store().owners_reading(&name)?.is_empty(),
                "a job has just begun to read {name}"
            );
            service.delete_preparations(&name, |_| true)?;
            let (gone, kept): (Vec<_>, Vec<_>) =
                service.store().databases()?.into_iter().partition(|known| known.name == name);
            service.store().remove_database(&name)?;
            for Database { path, .. } in
                gone.iter().filter(|gone| kept.iter().all(|kept| kept.path != gone.path))
            {
                structures::forget(path, &service.home)?;
            }
            service.offers_changed.send_replace(());
            Ok(())
        })
        .await
    }
}

const UNREADABLE: &str = "Its files can't be read just now. `fumehood db list` tells an admin why.";
