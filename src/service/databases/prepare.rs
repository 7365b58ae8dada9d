//! Getting a database into the format that an engine reads, by the manifests' recipes.
//!
//! Each step is a sandboxed job, and the next step or the search waits for it.

use std::{
    collections::{HashSet, VecDeque},
    path::Path,
    sync::Arc,
};

use anyhow::{Context, bail};

use super::{Found, scan::Form};
use crate::{
    catalog::{Arguments, DATABASE, Manifest, Recipe},
    model::{
        Bind, DatabaseFiles, DatabaseUse, JobId, JobState, Name, Plan, Refusal, User,
        admin::Estimate, text,
    },
    service::{Detail, Progress, Service, rules::Rules},
    store::{NewJob, Preparation},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Readiness {
    /// As it is, or after a preparation that is under way or starts by itself.
    Usable,
    OnRequest,
    Impossible,
}

#[derive(Clone)]
enum Start<'a> {
    Original(&'a Form),
    Prepared(JobId),
}

#[derive(Clone)]
struct Route<'a> {
    start: Start<'a>,
    /// With the estimated size of what each makes.
    steps: Vec<(&'a Manifest, &'a Recipe, u64)>,
}

impl Route<'_> {
    fn bytes(&self) -> u64 {
        self.steps.iter().map(|(.., bytes)| bytes).sum()
    }
}

impl Found {
    fn version(&self) -> &str {
        &self.scan.forms[0].version
    }

    fn can_use(&self, preparation: &Preparation) -> bool {
        preparation.version == self.version()
            && !matches!(preparation.state, JobState::Failed | JobState::Cancelled)
    }

    /// As `mounted`, if it has this format without any preparation.
    pub(super) fn as_it_is(&self, format: &Name) -> Option<(DatabaseUse, String)> {
        let form = self.scan.forms.iter().find(|form| form.format == *format)?;
        Some(self.mounted(&Start::Original(form)))
    }

    /// What a job mounts, and the path that its tool is given.
    fn mounted(&self, start: &Start) -> (DatabaseUse, String) {
        let folder = Path::new("/db").join(self.name.as_str());
        let inside = |path: &Path| folder.join(path).components().collect::<std::path::PathBuf>();
        let (files, version, entry) = match start {
            Start::Original(form) => {
                let bind = |file: &Bind| Bind {
                    source: file.source.clone(),
                    target: inside(&file.target),
                };
                (
                    DatabaseFiles::Original(form.files.iter().map(bind).collect()),
                    &*form.version,
                    &*form.entry,
                )
            }
            Start::Prepared(job) => {
                (DatabaseFiles::MadeBy(job.clone()), self.version(), Recipe::PREFIX)
            }
        };
        let used = DatabaseUse { name: self.name.clone(), version: version.to_owned(), files };
        (used, inside(entry.as_ref()).display().to_string())
    }
}

impl Service {
    /// The way to `format` with the fewest steps.
    fn route<'a>(
        &self,
        rules: &'a Rules,
        found: &'a Found,
        format: &Name,
    ) -> Result<Option<Route<'a>>, Refusal> {
        let from = |start| Route { start, steps: Vec::new() };
        let originals =
            found.scan.forms.iter().map(|form| (form.format.clone(), from(Start::Original(form))));
        let mut frontier: VecDeque<(Name, Route)> = originals.collect();
        if frontier.iter().all(|(reached, _)| reached != format) {
            let prepared = self
                .store()
                .preparations(&found.name)?
                .into_iter()
                .filter(|made| found.can_use(made));
            frontier.extend(prepared.map(|made| (made.format, from(Start::Prepared(made.job)))));
        }
        let mut seen: HashSet<Name> = frontier.iter().map(|(format, _)| format.clone()).collect();
        while let Some((reached, route)) = frontier.pop_front() {
            if reached == *format {
                return Ok(Some(route));
            }
            let source_bytes =
                route.steps.last().map_or(found.scan.text_bytes(), |(.., bytes)| *bytes);
            for manifest in
                rules.catalog.manifests().filter(|manifest| self.installed(rules, manifest).is_ok())
            {
                for recipe in
                    manifest.recipes.iter().filter(|recipe| recipe.from.contains(&reached))
                {
                    if seen.insert(recipe.to.clone()) {
                        let mut longer = route.clone();
                        longer.steps.push((manifest, recipe, recipe.estimate(source_bytes)));
                        frontier.push_back((recipe.to.clone(), longer));
                    }
                }
            }
        }
        Ok(None)
    }

    pub(super) fn readiness(
        &self,
        rules: &Rules,
        found: &Found,
        manifest: &Manifest,
    ) -> Result<Readiness, Refusal> {
        if !rules.rights.may_run_on(&manifest.tool, &manifest.name, &found.name) {
            return Ok(Readiness::Impossible);
        }
        let route = manifest.reads.as_ref().map(|format| self.route(rules, found, format));
        let small = (1..=self.settings.auto_prepare.0).contains(&found.scan.text_bytes());
        Ok(match route.transpose()?.flatten() {
            Some(route) if route.steps.is_empty() || small => Readiness::Usable,
            Some(_) => Readiness::OnRequest,
            None => Readiness::Impossible,
        })
    }

    /// Whether it was prepared for this manifest in vain, and never since with success.
    pub(in crate::service) fn failed_to_prepare(
        &self,
        found: &Found,
        manifest: &Manifest,
    ) -> Result<bool, Refusal> {
        let mut tries = self.store().preparations(&found.name)?;
        tries.retain(|made| {
            made.version == found.version() && Some(&made.format) == manifest.reads.as_ref()
        });
        Ok(!tries.is_empty() && tries.iter().all(|made| made.state == JobState::Failed))
    }

    /// Starts what is missing. Returns what a job mounts, and the path that its tool is given.
    pub(in crate::service) fn provide(
        &self,
        rules: &Rules,
        found: &Found,
        format: &Name,
        may_start: impl FnOnce() -> Result<(), Refusal>,
    ) -> Result<(DatabaseUse, String), Refusal> {
        let _preparing = self.preparing.lock().unwrap();
        let impossible = || {
            Refusal::invalid(format!("No installed tool can make {format} from {}.", found.name))
        };
        let route = self.route(rules, found, format)?.ok_or_else(impossible)?;
        if !route.steps.is_empty() {
            may_start()?;
            if self.store().owners_reading(&found.name)?.is_empty() {
                // A failure is remembered until the same format is tried again.
                let outdated = |made: &Preparation| {
                    made.version != found.version()
                        || !found.can_use(made) && made.format == *format
                };
                let deleted = self.delete_preparations(&found.name, outdated);
                deleted.map_err(|error| {
                    Refusal::unavailable(format!("An outdated index can't be deleted: {error}."))
                })?;
            }
            self.check_free_disk(route.bytes())?;
        }
        let mut start = route.start;
        for (manifest, recipe, bytes) in route.steps {
            let (mut source, path) = found.mounted(&start);
            source.version = found.version().to_owned();
            let job = self.preparation(rules, manifest, recipe, bytes, source, path)?;
            start = Start::Prepared(self.jobs.submit_preparation(&job, &recipe.to)?);
        }
        Ok(found.mounted(&start))
    }

    fn preparation(
        &self,
        rules: &Rules,
        manifest: &Manifest,
        recipe: &Recipe,
        bytes: u64,
        source: DatabaseUse,
        path: String,
    ) -> Result<NewJob, Refusal> {
        let resources = Recipe::resources(self.resources(rules, manifest), bytes);
        let arguments = Arguments::from_iter([(DATABASE.to_owned(), path.into())]);
        let plan = Plan {
            image: Some(self.installed(rules, manifest)?),
            command: recipe.command.render(&arguments, &resources)?,
            env: manifest.env.clone(),
            arguments,
            database: Some(source),
            outputs: [(recipe.to.clone(), Recipe::output())].into(),
            failure_patterns: manifest.failure_patterns.clone(),
            ..Plan::new(manifest.name.clone(), resources)
        };
        Ok(NewJob::new(User::server(), manifest.name.clone(), plan))
    }

    pub(super) fn delete_preparations(
        &self,
        database: &Name,
        doomed: impl Fn(&Preparation) -> bool,
    ) -> anyhow::Result<()> {
        for made in self.store().preparations(database)?.iter().filter(|made| doomed(made)) {
            let folder =
                made.sandbox.as_ref().map(|sandbox| self.jobs.sandboxes.folders.of(sandbox));
            // Marked first: if the server dies between the next two steps, a sweep finishes this.
            folder.iter().try_for_each(|folder| folder.mark_unsettled())?;
            self.store().forget_preparation(&made.job)?;
            folder.iter().try_for_each(|folder| folder.settle(false))?;
        }
        Ok(())
    }

    fn requested<'a>(
        &self,
        rules: &'a Rules,
        name: &Name,
        engine: &Name,
    ) -> anyhow::Result<(Found, &'a Name)> {
        let readers = || {
            rules
                .catalog
                .manifests()
                .filter_map(|manifest| Some((manifest, manifest.reads.as_ref()?)))
        };
        let (manifest, format) =
            readers().find(|(manifest, _)| manifest.name == *engine).with_context(|| {
                format!(
                    "{engine} is not one of {}",
                    text::list(readers().map(|(manifest, _)| &manifest.name))
                )
            })?;
        self.runnable(rules, manifest)?;
        Ok((self.named_database(rules, name.as_str())?, format))
    }

    pub(in crate::service) fn estimate_preparation(
        &self,
        name: &Name,
        engine: &Name,
    ) -> anyhow::Result<Estimate> {
        let rules = self.rules();
        let (found, format) = self.requested(&rules, name, engine)?;
        let route = self.route(&rules, &found, format)?;
        let bytes = route
            .with_context(|| format!("no installed tool can prepare {name} for {engine}"))?
            .bytes();
        Ok(Estimate { bytes, free_bytes: self.check_free_disk(bytes)? })
    }

    pub(in crate::service) async fn prepare_database(
        self: &Arc<Self>,
        name: Name,
        engine: Name,
        progress: &Progress,
    ) -> anyhow::Result<()> {
        let (used, _) = self
            .with(move |service| {
                let rules = service.rules();
                let (found, format) = service.requested(&rules, &name, &engine)?;
                anyhow::Ok(service.provide(&rules, &found, format, || Ok(()))?)
            })
            .await?;
        self.offers_changed.send_replace(());
        let DatabaseFiles::MadeBy(job) = used.files else {
            return Ok(());
        };
        let mut news = self.watch(&User::server(), &job).await?;
        while !news.borrow_and_update().finished {
            progress.detail(news.borrow().lines_after(0).last().unwrap_or_default());
            news.changed().await?;
        }
        match self.view(&User::server(), &job, Detail::Status).await?.failure {
            Some(failure) => bail!("{}\n{}", failure.message, failure.log_tail),
            None => Ok(()),
        }
    }
}
