//! Choosing what runs before and after a manifest. Whoever may run it may run its steps.

use super::{Service, choice::Choice, databases::Found, rules::Rules};
use crate::{
    catalog::{Arguments, DATABASE, Facts, Manifest, StepRule},
    model::{Refusal, Step, User, text},
};

/// A manifest that can serve a step now, with a database for it if it reads one.
pub type Way<'a> = (&'a Manifest, Option<Found>);

impl Service {
    /// Also returns why each step that can't be run here can't.
    pub(super) fn steps<'a>(
        &self,
        rules: &'a Rules,
        user: &User,
        main: &Manifest,
        wanted: &'a [StepRule],
        arguments: &Arguments,
        facts: Facts,
    ) -> Result<(Vec<Choice<'a>>, Vec<String>), Refusal> {
        let (mut choices, mut missing) = (Vec::new(), Vec::new());
        for rule in wanted.iter().filter(|rule| rule.applies(arguments)) {
            let argument = rule.database.as_deref().unwrap_or(DATABASE);
            let named = rule.database.as_ref().and_then(|name| arguments.get(name)?.as_str());
            if named == Some(StepRule::NO_DATABASE) {
                continue;
            }
            let mut ways = self.ways(rules, main, rule)?;
            if let Some(named) = named {
                let known = text::list(database_names(&ways));
                ways.retain(|(_, found)| {
                    found.as_ref().is_some_and(|found| found.name.as_str() == named)
                });
                if ways.is_empty() {
                    let named = text::shorten(named, 64);
                    return Err(Refusal::invalid(format!(
                        "`{argument}`: {named:?} is not one of {known}."
                    )));
                }
            }
            let facts_of = |found: &Option<Found>| Facts {
                database_mib: found.as_ref().map_or(0, Found::mib),
                ..facts
            };
            let tool = rules.catalog.step(&rule.tool).expect("the catalog checks its steps");
            let Some((manifest, found)) = ways
                .into_iter()
                .max_by_key(|(manifest, found)| manifest.suits.preference(&facts_of(found)))
            else {
                let problems: Result<Vec<_>, _> = tool
                    .manifests
                    .iter()
                    .map(|manifest| self.installed(rules, manifest).err().ok_or(()))
                    .collect();
                let cause = problems
                    .ok()
                    .and_then(|mut problems| problems.pop())
                    .map(|problem| problem.message);
                let cause = cause.unwrap_or_else(|| {
                    "No database here suits it. An admin adds one with `fumehood db add`.".into()
                });
                missing.push(format!("The step {} can't be run. {cause}", tool.name));
                continue;
            };
            let mut own = arguments.clone();
            own.retain(|name, _| manifest.schema.properties.contains_key(name));
            own.extend(found.iter().map(|found| (DATABASE.to_owned(), found.name.as_str().into())));
            choices.push(Choice {
                tool,
                manifest,
                arguments: manifest.schema.check(own)?,
                resources: self.fit(rules, user, manifest, facts_of(&found))?,
                database: found.map(|found| (argument, found)),
                step: Step { name: tool.name.to_string(), optional: false },
                warnings: Vec::new(),
            });
        }
        Ok((choices, missing))
    }

    pub(super) fn ways<'a>(
        &self,
        rules: &'a Rules,
        main: &Manifest,
        rule: &StepRule,
    ) -> Result<Vec<Way<'a>>, Refusal> {
        let mut ways = Vec::new();
        let manifests = rules.catalog.step(&rule.tool).into_iter().flat_map(|tool| &tool.manifests);
        for manifest in manifests.filter(|manifest| self.installed(rules, manifest).is_ok()) {
            if manifest.reads.is_none() {
                ways.push((manifest, None));
            }
            let databases = self.databases_for(&rules.unrestricted(), manifest)?.into_iter();
            let allowed = databases
                .filter(|found| rules.rights.may_run_on(&main.tool, &main.name, &found.name));
            ways.extend(allowed.map(|found| (manifest, Some(found))));
        }
        Ok(ways)
    }
}

/// What a step's database argument may be.
pub fn database_names<'a>(ways: &'a [Way]) -> Vec<&'a str> {
    let names: std::collections::BTreeSet<&str> =
        ways.iter().filter_map(|(_, found)| Some(found.as_ref()?.name.as_str())).collect();
    names.into_iter().chain([StepRule::NO_DATABASE]).collect()
}
