//! The steps that a manifest has run before or after it, each in a sandbox of its own.

use serde::Deserialize;

use super::{Arguments, Schema, template};
use crate::model::Name;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct StepRule {
    pub tool: Name,
    when: Option<String>,
    /// The argument that names the step's database.
    pub database: Option<String>,
}

impl StepRule {
    /// In place of a database's name, it leaves the step out.
    pub const NO_DATABASE: &str = "none";

    pub fn check(&self, schema: &Schema) -> Result<(), String> {
        let is_argument = |name: &str| schema.properties.contains_key(name);
        let unknown = self
            .when
            .as_ref()
            .map(|when| template::unknown_name(when, is_argument))
            .transpose()?
            .flatten();
        match unknown.or(self.database.clone().filter(|name| !is_argument(name))) {
            Some(name) => Err(format!("{name} is not an argument")),
            None => Ok(()),
        }
    }

    pub fn applies(&self, arguments: &Arguments) -> bool {
        self.when.as_ref().is_none_or(|when| {
            template::evaluate(when, arguments).is_ok_and(|value| value.is_true())
        })
    }
}
