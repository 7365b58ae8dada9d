//! What a manifest says of the inputs that it suits: expressions over a few facts of a call.

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Arguments, template};
use crate::{formats::yaml::Fault, model::text};

#[derive(Debug, Clone, Copy, Default, Serialize)]
pub struct Facts {
    pub sequences: usize,
    /// How many of the sequences came with coordinates.
    pub structures: usize,
    /// Of a complex to be folded, as are `residues` and `antibody`.
    pub chains: usize,
    pub residues: usize,
    pub antibody: bool,
    pub database_mib: u64,
    pub has_weights: bool,
    pub gpu: bool,
    /// Whether a step that should come before the manifest can't be run.
    pub step_skipped: bool,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Check {
    holds: String,
    message: String,
}

pub struct Suitability {
    pub checks: Vec<Check>,
    pub preference: Option<String>,
    pub vram_gib: Option<String>,
}

impl Facts {
    fn context(&self) -> Arguments {
        json!(self).as_object().cloned().unwrap_or_default()
    }

    fn number(&self, expression: &str) -> Result<f64, String> {
        let value = template::evaluate(expression, &self.context())?;
        f64::try_from(value).map_err(|_| "expected an expression that gives a number".into())
    }
}

impl Suitability {
    pub fn check(&self) -> Result<(), Fault> {
        let facts =
            Facts { sequences: 1, chains: 1, residues: 1, database_mib: 1, ..Facts::default() };
        let context = facts.context();
        let uses_facts = |expression: &str| match template::unknown_name(expression, |name| {
            context.contains_key(name)
        })? {
            Some(name) => Err(format!("{name} is not one of {}", text::list(context.keys()))),
            None => Ok(()),
        };
        for (key, expression) in [("preference", &self.preference), ("vram_gib", &self.vram_gib)] {
            let tried = expression.iter().try_for_each(|expression| {
                uses_facts(expression).and_then(|()| facts.number(expression).map(drop))
            });
            tried.map_err(|message| Fault::new(&[key], message))?;
        }
        let tried = self.checks.iter().try_for_each(|check| {
            uses_facts(&check.holds)
                .and_then(|()| template::fill_in(&check.message, &context).map(drop))
        });
        tried.map_err(|message| Fault::new(&["checks"], message))
    }

    /// Why the manifest can't take this input, if it can't.
    pub fn objection(&self, facts: &Facts) -> Option<String> {
        let fails = |check: &&Check| {
            !template::evaluate(&check.holds, &facts.context()).is_ok_and(|value| value.is_true())
        };
        let message = &self.checks.iter().find(fails)?.message;
        Some(template::fill_in(message, &facts.context()).unwrap_or_else(|_| message.clone()))
    }

    /// How well it suits a call that doesn't pick a manifest. The highest is chosen.
    pub fn preference(&self, facts: &Facts) -> i64 {
        self.preference.as_ref().and_then(|expression| facts.number(expression).ok()).unwrap_or(0.0)
            as i64
    }

    /// In whole GiB, so that jobs of about one size share a queue.
    pub fn vram(&self, facts: &Facts) -> Option<bytesize::ByteSize> {
        let gib = facts.number(self.vram_gib.as_ref()?).ok()?;
        Some(bytesize::ByteSize::gib(gib.ceil().min(1e6) as u64))
    }
}
