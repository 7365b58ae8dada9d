//! From a call to a job on disk: read its files, choose a manifest, check it all, make the plan.

use std::sync::Arc;

use super::{Service, choice::Choice, cleaning::Inputs, limits::refuse_for_room, rules::Rules};
use crate::{
    catalog::{Arguments, DATABASE, Manifest, Tool, WEIGHTS},
    model::{ASSESS_TOOL, JobId, Plan, Priority, Refusal, SentFiles, Step, User},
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
        if call.tool == ASSESS_TOOL {
            let user = user.clone();
            return self.with(move |service| service.assess(&user, call)).await.map(Some);
        }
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

    fn accept(
        &self,
        rules: &Rules,
        tool: &Tool,
        user: User,
        mut call: Call,
    ) -> Result<JobId, Refusal> {
        call.settle_names(tool)?;
        let mut arguments = call.arguments;
        let named = tool.choose_by.as_ref().and_then(|argument| arguments.shift_remove(argument));
        let candidates = self.candidates(rules, tool, named, &arguments)?;
        let inputs =
            self.read_inputs(rules, &user, &candidates.able[0].schema, &mut arguments, call.files)?;
        let mut choices = self.choose(rules, &user, tool, candidates, arguments, inputs.facts)?;

        // Someone who is held to a low priority needn't ask for it.
        let usual = if rules.rights.may_ask_for(Priority::Normal) {
            Priority::Normal
        } else {
            Priority::Low
        };
        let priority =
            Some(call.priority).filter(|&asked| asked != Priority::Normal).unwrap_or(usual);
        self.check_limits(
            rules,
            &user,
            priority,
            choices.iter().any(|choice| choice.resources.gpu),
        )?;
        self.check_free_disk(0)?;
        let room =
            Room { max_queued: rules.rights.max_queued(), max_storage: rules.rights.max_storage() };
        // All are planned before any preparation starts, since a refused call starts no job.
        let mut plans =
            choices.iter().map(|choice| self.plan(rules, choice)).collect::<Result<Vec<_>, _>>()?;
        for (choice, plan) in choices.iter().zip(&mut plans) {
            self.add_database_to(plan, rules, choice, || {
                let bytes = inputs.files.iter().map(|input| input.bytes.len() as u64).sum();
                self.check_room(&user, room, bytes)
            })?;
        }

        let main = choices
            .iter()
            .position(|choice| choice.step.name == Step::MAIN)
            .expect("one is the call's own");
        self.describe_task(&mut plans[main], &inputs, std::mem::take(&mut choices[main].warnings));
        let plan = if plans.len() == 1 { plans.remove(0) } else { plans[main].whole() };
        plans.iter_mut().zip(choices).for_each(|(plan, choice)| plan.step = Some(choice.step));
        let job = NewJob {
            owner: user,
            tool: tool.name.clone(),
            priority,
            plan,
            steps: plans,
            inputs: inputs.files,
            join: !call.rerun,
            room,
        };
        self.jobs.submit(&job)?.map_err(refuse_for_room)
    }

    fn plan(
        &self,
        rules: &Rules,
        Choice { tool, manifest, arguments, resources, .. }: &Choice,
    ) -> Result<Plan, Refusal> {
        let mut plan = Plan {
            image: Some(self.installed(rules, manifest)?),
            env: manifest.env.clone(),
            arguments: arguments.clone(),
            preload: manifest.preload,
            stages: manifest.stages.clone(),
            outputs: manifest.outputs.clone(),
            failure_patterns: manifest.failure_patterns.clone(),
            ..Plan::new(manifest.name.clone(), *resources)
        };
        if let Some((weights, path)) = self.weights(rules, manifest)? {
            plan.weights = Some(weights);
            plan.arguments.insert(WEIGHTS.into(), path.into());
        }
        if tool.choose_by.is_some() {
            plan.chosen.insert(tool.reported_as.clone(), manifest.name.as_str().into());
        }
        plan.command = manifest.command.render(&plan.arguments, resources)?;
        if plan.command.iter().map(|word| word.len() + 8).sum::<usize>() > MAX_COMMAND_BYTES {
            return Err(Refusal::invalid("The arguments are over 1 MiB together."));
        }
        Ok(plan)
    }

    fn add_database_to(
        &self,
        plan: &mut Plan,
        rules: &Rules,
        choice: &Choice,
        may_prepare: impl FnOnce() -> Result<(), Refusal>,
    ) -> Result<(), Refusal> {
        let Some(((argument, found), format)) =
            choice.database.as_ref().zip(choice.manifest.reads.as_ref())
        else {
            return Ok(());
        };
        let (used, path) = self.provide(rules, found, format, may_prepare)?;
        plan.chosen.insert((*argument).into(), used.name.as_str().into());
        plan.arguments.insert(DATABASE.into(), path.into());
        plan.command = choice.manifest.command.render(&plan.arguments, &plan.resources)?;
        plan.database = Some(used);
        Ok(())
    }

    fn describe_task(&self, plan: &mut Plan, inputs: &Inputs, warnings: Vec<String>) {
        let name = plan.arguments.get("jobname").and_then(|name| name.as_str()).map(str::to_owned);
        plan.subject = name.or_else(|| inputs.subject());
        plan.warnings = [inputs.warnings.clone(), warnings].concat();
        plan.warnings.extend(self.rules_warning().map(str::to_owned));
    }
}

impl Call {
    /// Drops what is null, and gives each argument its first name.
    fn settle_names(&mut self, tool: &Tool) -> Result<(), Refusal> {
        self.arguments.retain(|_, value| !value.is_null());
        let schemas = tool.manifests.iter().map(|manifest| &manifest.schema);
        for (alias, name) in schemas.flat_map(|schema| schema.aliases()) {
            let Some(value) = self.arguments.shift_remove(alias) else { continue };
            if self.arguments.insert(name.into(), value).is_some() {
                return Err(Refusal::invalid(format!("Give `{name}` or `{alias}`, and not both.")));
            }
            let file = self.files.remove(alias);
            self.files.extend(file.map(|file| (name.to_owned(), file)));
        }
        Ok(())
    }
}
