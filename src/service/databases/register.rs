//! Adding and removing databases.

use std::sync::Arc;

use anyhow::{Context, bail, ensure};

use super::{Found, access, structures};
use crate::{
    catalog::Manifest,
    model::{Name, User, admin::DatabaseRow, text},
    service::{Progress, Service},
    store::Database,
};

impl Service {
    pub(in crate::service) async fn add_database(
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

    pub(super) fn check_name_is_free(
        &self,
        Database { name, path, .. }: &Database,
    ) -> anyhow::Result<()> {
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
    pub(in crate::service) async fn remove_database(
        self: &Arc<Self>,
        name: Name,
    ) -> anyhow::Result<()> {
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
