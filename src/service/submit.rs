//! From a call to a job on disk: read its files, choose a manifest, check it all, make the plan.

use std::sync::Arc;

use serde_json::{Map, Value};

use super::{Service, databases::Found, inputs::Inputs, limits::refuse_for_room, rules::Rules};
use crate::{
    catalog::{Arguments, DATABASE, Manifest, Tool},
    model::{JobId, Plan, Priority, Refusal, Resources, SentFiles, User, text},
    store::{NewJob, Room},
};

pub struct Call {
    pub tool: String,
    pub arguments: Arguments,
    pub files: SentFiles,
    pub priority: Priority,
    pub rerun: bool,
}

/// The kernel takes about 2 MiB of arguments in all, and 128 KiB in one.
const MAX_COMMAND_BYTES: usize = 1 << 20;

impl Service {
    /// `None` if there is no such tool.
    pub async fn submit(
        self: &Arc<Self>,
        user: &User,
        call: Call,
    ) -> Result<Option<JobId>, Refusal> {
        // The image may have arrived since the engine was last asked.
        if self.catalog().tool(&call.tool).is_none_or(|tool| self.lacks_image(tool, &call)) {
            self.pin_new_images().await;
        }
        let user = user.clone();
        self.with(move |service| {
            let rules = service.rules_for(&user);
            let tool = rules.catalog.tool(&call.tool);
            tool.map(|tool| service.accept(&rules, tool, user, call)).transpose()
        })
        .await
    }

    /// A tool that can do without a GPU does so once its user's hours are spent.
    fn resources_now(
        &self,
        rules: &Rules,
        manifest: &Manifest,
        user: &User,
    ) -> Result<Resources, Refusal> {
        let resources = self.resources(rules, manifest);
        if resources.gpu && self.jobs.gpu_hours(user)?.is_spent() {
            return Ok(rules.request(manifest).resolve(self.host_millicpus, None));
        }
        Ok(resources)
    }

    fn lacks_image(&self, tool: &Tool, call: &Call) -> bool {
        let named =
            tool.choose_by.as_ref().and_then(|argument| call.arguments.get(argument)?.as_str());
        let is_wanted =
            |manifest: &&Manifest| named.is_none_or(|name| name == manifest.name.as_str());
        tool.manifests
            .iter()
            .filter(is_wanted)
            .all(|manifest| self.pinned(&manifest.image).is_none())
    }

    fn accept(&self, rules: &Rules, tool: &Tool, user: User, call: Call) -> Result<JobId, Refusal> {
        let mut arguments = call.arguments;
        arguments.retain(|_, value| !value.is_null());
        let named = tool.choose_by.as_ref().and_then(|argument| arguments.shift_remove(argument));
        let candidates = self.candidates(rules, tool, named, &arguments)?;
        let inputs =
            self.read_inputs(rules, &user, &candidates[0].schema, &mut arguments, call.files)?;
        let database = self.find_database(rules, &candidates, &mut arguments)?;
        let manifest = self.choose(rules, candidates, database.as_ref(), &inputs)?;

        let mut plan = Plan {
            manifest: manifest.name.clone(),
            image: self.runnable(rules, manifest)?,
            command: Vec::new(),
            env: manifest.env.clone(),
            arguments: manifest.schema.check(arguments)?,
            resources: self.resources_now(rules, manifest, &user)?,
            database: None,
            outputs: manifest.outputs.clone(),
            failure_patterns: manifest.failure_patterns.clone(),
            chosen: Map::new(),
            subject: (!inputs.subjects.is_empty()).then(|| text::some_of(&inputs.subjects)),
            warnings: inputs.warnings,
        };
        plan.warnings.extend(self.rules_warning().map(str::to_owned));
        // Rendered once before a preparation can start, since a refused call starts no job.
        plan.command = manifest.command.render(&plan.arguments, &plan.resources)?;
        if plan.command.iter().map(|word| word.len() + 8).sum::<usize>() > MAX_COMMAND_BYTES {
            return Err(Refusal::invalid("The arguments are over 1 MiB together."));
        }
        // Someone who is held to a low priority needn't ask for it.
        let usual = if rules.rights.may_ask_for(Priority::Normal) {
            Priority::Normal
        } else {
            Priority::Low
        };
        let priority =
            Some(call.priority).filter(|&asked| asked != Priority::Normal).unwrap_or(usual);
        self.check_limits(rules, &user, priority, &plan.resources)?;
        self.check_free_disk(0)?;
        let room =
            Room { max_queued: rules.rights.max_queued(), max_storage: rules.rights.max_storage() };
        if tool.choose_by.is_some() {
            plan.chosen.insert("engine".into(), manifest.name.as_str().into());
        }
        if let Some((found, format)) = database.as_ref().zip(manifest.reads.as_ref()) {
            let (used, path) = self.provide(rules, found, format, || {
                let bytes = inputs.files.iter().map(|input| input.bytes.len() as u64).sum();
                self.store()
                    .lack_of_room(&user, room, bytes)?
                    .map_or(Ok(()), |full| Err(refuse_for_room(full)))
            })?;
            plan.chosen.insert(DATABASE.into(), used.name.as_str().into());
            plan.arguments.insert(DATABASE.into(), path.into());
            plan.command = manifest.command.render(&plan.arguments, &plan.resources)?;
            plan.database = Some(used);
        }
        let job = self.jobs.submit(&NewJob {
            owner: user,
            tool: tool.name.clone(),
            priority,
            plan,
            inputs: inputs.files,
            join: !call.rerun,
            room,
        })?;
        job.map_err(refuse_for_room)
    }

    /// The manifests that could serve the call. Never none.
    fn candidates<'a>(
        &self,
        rules: &Rules,
        tool: &'a Tool,
        named: Option<Value>,
        arguments: &Arguments,
    ) -> Result<Vec<&'a Manifest>, Refusal> {
        let mut manifests: Vec<&Manifest> = tool.manifests.iter().collect();
        if let Some((named, argument)) = named.zip(tool.choose_by.as_ref()) {
            let is_named = |manifest: &&Manifest| {
                named.as_str().is_some_and(|name| name.eq_ignore_ascii_case(manifest.name.as_str()))
            };
            manifests.retain(is_named);
            if manifests.is_empty() {
                let runnable =
                    tool.manifests.iter().filter(|manifest| self.runnable(rules, manifest).is_ok());
                let names = text::list(runnable.map(|manifest| &manifest.name));
                let named = text::shorten(&named.to_string(), 60);
                return Err(Refusal::invalid(format!(
                    "`{argument}`: {named} is not one of {names}."
                )));
            }
        }
        let takes_all = |manifest: &&Manifest| {
            arguments.keys().all(|name| manifest.schema.properties.contains_key(name))
        };
        if manifests.iter().any(takes_all) {
            manifests.retain(takes_all);
        } else if let Some(taker) = tool.manifests.iter().find(takes_all) {
            let extra =
                arguments.keys().filter(|name| !manifests[0].schema.properties.contains_key(*name));
            return Err(Refusal::invalid(format!(
                "`{}` is only for {}.",
                text::list(extra),
                taker.name
            )));
        }
        let mut problems = Vec::new();
        manifests.retain(|manifest| {
            let runnable = self.runnable(rules, manifest);
            runnable.map_err(|problem| problems.push(problem)).is_ok()
        });
        if manifests.is_empty() {
            let none = || Refusal::unavailable(format!("No manifest stands behind {}.", tool.name));
            return Err(problems.into_iter().next().unwrap_or_else(none));
        }
        Ok(manifests)
    }

    /// An engine that the database was built for comes first, and then the manifests' own preferences.
    /// One whose preparation failed comes last.
    fn choose<'a>(
        &self,
        rules: &Rules,
        candidates: Vec<&'a Manifest>,
        database: Option<&Found>,
        inputs: &Inputs,
    ) -> Result<&'a Manifest, Refusal> {
        let mut ranked = Vec::new();
        let mut problems = Vec::new();
        for manifest in candidates {
            let Some(database) = database.filter(|_| manifest.reads.is_some()) else {
                ranked.push(((true, false, manifest.preference(inputs.sequences, 0)), manifest));
                continue;
            };
            match self.check_readable(rules, database, manifest) {
                Ok(()) => {
                    let preference =
                        manifest.preference(inputs.sequences, database.scan.text_bytes());
                    let sound = !self.failed_to_prepare(database, manifest)?;
                    ranked.push((
                        (sound, database.scan.was_built_for(manifest), preference),
                        manifest,
                    ));
                }
                Err(problem) => problems.push(problem),
            }
        }
        if let Some(database) = database.filter(|_| ranked.is_empty() && problems.len() > 1) {
            let advice = "list_databases shows what reads each database.";
            return Err(Refusal::invalid(format!(
                "No engine here can read {} now. {advice}",
                database.name
            )));
        }
        match ranked.into_iter().max_by_key(|(rank, _)| *rank) {
            Some((_, manifest)) => Ok(manifest),
            None => Err(problems.swap_remove(0)),
        }
    }

    pub(super) fn check_free_disk(&self, needed: u64) -> Result<u64, Refusal> {
        let free = self.jobs.sandboxes.folders.free_disk();
        let free = free.map_err(|error| {
            Refusal::unavailable(format!("The server's disk doesn't answer: {error}."))
        })?;
        let floor = self.jobs.min_free_disk;
        if free >= floor.saturating_add(needed) {
            return Ok(free);
        }
        let need = if needed > 0 {
            format!("This needs about {}, but the", text::size(needed))
        } else {
            "The".into()
        };
        Err(Refusal::unavailable(format!(
            "{need} server's disk has only {} free, and {} is kept for the store. Ask an admin to free some.",
            text::size(free),
            text::size(floor)
        )))
    }
}
