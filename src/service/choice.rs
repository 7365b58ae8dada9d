//! Which manifest serves a call, and with what resources.

use serde_json::Value;

use super::{Service, databases::Found, rules::Rules};
use crate::{
    catalog::{Arguments, DATABASE, Facts, Manifest, Tool},
    model::{Refusal, RefusalKind, Resources, Step, User, text},
};

/// One sandbox's worth of a call.
pub struct Choice<'a> {
    pub tool: &'a Tool,
    pub manifest: &'a Manifest,
    /// Checked, and with defaults.
    pub arguments: Arguments,
    pub resources: Resources,
    /// With the argument that names it.
    pub database: Option<(&'a str, Found)>,
    pub step: Step,
    pub warnings: Vec<String>,
}

pub struct Candidates<'a> {
    /// Never none.
    pub able: Vec<&'a Manifest>,
    /// Why each of the others can't run.
    missing: Vec<Refusal>,
    /// Those that could, but for an argument that they don't take. Each has a sentence that says so.
    passed_over: Vec<(&'a Manifest, String)>,
}

/// The first few, with those that an admin's one command would mend before the rest.
fn as_one(mut problems: Vec<Refusal>) -> Option<Refusal> {
    if problems.iter().any(has_fix) {
        problems.retain(|problem| problem.kind == RefusalKind::InvalidInput || has_fix(problem));
    }
    problems.dedup();
    let messages = Vec::from_iter(problems.iter().take(3).map(|problem| problem.message.as_str()));
    Some(Refusal::new(problems.first()?.kind, messages.join(" ")))
}

fn has_fix(problem: &Refusal) -> bool {
    problem.message.contains("`fumehood ")
}

impl Service {
    /// The manifests that could serve the call, before its files are read.
    pub(super) fn candidates<'a>(
        &self,
        rules: &Rules,
        tool: &'a Tool,
        named: Option<Value>,
        arguments: &Arguments,
    ) -> Result<Candidates<'a>, Refusal> {
        let mut able: Vec<&Manifest> = tool.manifests.iter().collect();
        let none = || Refusal::unavailable(format!("No manifest stands behind {}.", tool.name));
        if !able.is_empty()
            && !able.iter().any(|manifest| rules.rights.may_run(&tool.name, &manifest.name))
        {
            return Err(rules.forbid(&tool.name));
        }
        if let Some((named, argument)) = named.zip(tool.choose_by.as_ref()) {
            able.retain(|manifest| {
                named.as_str().is_some_and(|name| name.eq_ignore_ascii_case(manifest.name.as_str()))
            });
            if able.is_empty() {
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
        let takers =
            Vec::from_iter(tool.manifests.iter().filter(takes_all).map(|manifest| &manifest.name));
        let extra = |manifest: &Manifest| {
            text::list(
                arguments.keys().filter(|name| !manifest.schema.properties.contains_key(*name)),
            )
        };
        let mut passed_over = Vec::new();
        if able.iter().any(takes_all) {
            let others = able.extract_if(.., |manifest| !takes_all(manifest)).filter(|manifest| {
                manifest.reads.is_none() && self.runnable(rules, manifest).is_ok()
            });
            passed_over.extend(others.map(|other| {
                (
                    other,
                    format!(
                        "{} wasn't chosen, since it doesn't take `{}`.",
                        other.name,
                        extra(other)
                    ),
                )
            }));
        } else if !takers.is_empty() {
            return Err(Refusal::invalid(format!(
                "`{}` is only for {}.",
                extra(able[0]),
                text::list(takers)
            )));
        }
        // So that the one that is named first in a refusal is the most useful.
        let typical = Facts { sequences: 1, chains: 1, residues: 200, ..Facts::default() };
        able.sort_by_cached_key(|manifest| {
            (manifest.suits.objection(&typical).is_some(), -manifest.suits.preference(&typical))
        });
        let mut missing = Vec::new();
        able.retain(|manifest| {
            self.runnable(rules, manifest).map_err(|problem| missing.push(problem)).is_ok()
        });
        if able.is_empty() {
            let mut refusal = as_one(missing).unwrap_or_else(none);
            passed_over.iter().for_each(|(_, why)| refusal.message += &format!(" {why}"));
            return Err(refusal);
        }
        Ok(Candidates { able, missing, passed_over })
    }

    /// Returns the best manifest among its steps, in the order in which they run.
    ///
    /// An engine that the database was built for comes first, and then the manifests' own
    /// preferences. One whose preparation failed comes last.
    pub(super) fn choose<'a>(
        &self,
        rules: &'a Rules,
        user: &User,
        tool: &'a Tool,
        candidates: Candidates<'a>,
        mut arguments: Arguments,
        facts: Facts,
    ) -> Result<Vec<Choice<'a>>, Refusal> {
        let database = self.find_database(rules, &candidates.able, &mut arguments)?;
        let (mut ranked, mut unreadable, mut unsuited) = (Vec::new(), Vec::new(), Vec::new());
        for manifest in candidates.able {
            let database = database.as_ref().filter(|_| manifest.needs_database(&arguments));
            if let Some(Err(problem)) =
                database.map(|found| self.check_readable(rules, found, manifest))
            {
                unreadable.push(problem);
                continue;
            }
            let mut own = arguments.clone();
            if database.is_none() && manifest.reads.is_some() && own.contains_key(DATABASE) {
                let other = manifest.instead_of_database.as_deref().unwrap_or_default();
                return Err(Refusal::invalid(format!(
                    "Give `{DATABASE}` or `{other}`, and not both."
                )));
            }
            own = manifest.schema.check(own)?;
            let (mut steps, warnings) =
                self.steps(rules, user, manifest, &manifest.before, &own, facts)?;
            let wanted = manifest.before.iter().filter(|rule| rule.applies(&own)).count();
            let facts = Facts {
                step_skipped: steps.len() < wanted,
                database_mib: database.map_or(0, Found::mib),
                ..facts
            };
            let resources = match self.fit(rules, user, manifest, facts) {
                Ok(resources) => resources,
                Err(problem) => {
                    unsuited.push(problem);
                    continue;
                }
            };
            let failed =
                database.map(|found| self.failed_to_prepare(found, manifest)).transpose()?;
            let rank = (
                failed != Some(true),
                database.is_some_and(|found| found.scan.was_built_for(manifest)),
                manifest.suits.preference(&facts),
            );
            let step = Step { name: Step::MAIN.into(), optional: false };
            let database = database.map(|found| (DATABASE, found.clone()));
            steps.push(Choice {
                tool,
                manifest,
                arguments: own,
                resources,
                database,
                step,
                warnings,
            });
            ranked.push((rank, steps));
        }

        if let Some(((.., preference), mut steps)) =
            ranked.into_iter().max_by_key(|(rank, _)| *rank)
        {
            let main = steps.last_mut().expect("it was pushed above");
            let is_better = |other: &Manifest| {
                other.suits.preference(&facts) > preference
                    && self.fit(rules, user, other, facts).is_ok()
            };
            main.warnings.extend(
                candidates
                    .passed_over
                    .into_iter()
                    .filter(|(other, _)| is_better(other))
                    .map(|(_, why)| why),
            );
            let (after, missing) = self.steps(
                rules,
                user,
                main.manifest,
                &main.manifest.after,
                &main.arguments,
                facts,
            )?;
            if let Some(missing) = missing.into_iter().next() {
                return Err(Refusal::unavailable(missing));
            }
            steps.extend(
                after.into_iter().map(|choice| Choice {
                    step: Step { optional: true, ..choice.step },
                    ..choice
                }),
            );
            return Ok(steps);
        }
        if !unsuited.is_empty() {
            unsuited.extend(
                candidates
                    .missing
                    .into_iter()
                    .filter(|problem| database.is_none() && has_fix(problem)),
            );
            return Err(as_one(unsuited).expect("there is one"));
        }
        Err(match database.filter(|_| unreadable.len() > 1) {
            Some(found) => Refusal::invalid(format!(
                "No engine here can read {} now. list_databases shows what reads each database.",
                found.name
            )),
            None => unreadable.swap_remove(0),
        })
    }

    /// What the manifest needs for this input, or why it can't take it.
    pub(super) fn fit(
        &self,
        rules: &Rules,
        user: &User,
        manifest: &Manifest,
        facts: Facts,
    ) -> Result<Resources, Refusal> {
        let best = self.best_vram_for(rules, manifest);
        let request = rules.request(manifest, &facts);
        let mut resources = request.resolve(self.host_millicpus, best);
        // A tool that can do without a GPU does so once its user's hours are spent.
        if resources.gpu && self.jobs.gpu_hours(user)?.is_spent() {
            resources = request.resolve(self.host_millicpus, None);
        }
        let facts = Facts {
            gpu: resources.gpu,
            has_weights: self.weights(rules, manifest)?.is_some(),
            ..facts
        };
        if let Some(objection) = manifest.suits.objection(&facts) {
            return Err(Refusal::invalid(objection));
        }
        if resources.gpu && best < Some(resources.vram) {
            return Err(Refusal::invalid(format!(
                "{} needs about {} of GPU memory for this input, and the largest card that you may use has {}. Give it less at once.",
                manifest.name,
                text::size(resources.vram),
                text::size(best.unwrap_or_default())
            )));
        }
        Ok(resources)
    }
}
