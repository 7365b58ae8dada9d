//! Weights and databases that are known by the files in their folder.

use std::collections::BTreeMap;

use serde::Deserialize;

use crate::model::Name;

/// In a command, the path of the weights' folder.
pub const WEIGHTS: &str = "weights";

/// A path may have one `*`, in its last part.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Layout {
    pub needs: Vec<String>,
    /// Mounted too, where they exist.
    #[serde(default)]
    pub takes: Vec<String>,
    /// Files, each with a regular expression that must be found in it.
    #[serde(default)]
    pub with_text: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Weights {
    pub format: Name,
    /// What `db fetch` calls them.
    pub fetch: Option<Name>,
    #[serde(default)]
    pub optional: bool,
    pub layouts: Vec<Layout>,
}

impl Layout {
    pub fn check(&self) -> Result<(), String> {
        let mut paths = self.needs.iter().chain(&self.takes).chain(self.with_text.keys());
        if self.needs.is_empty() || !paths.all(|path| super::is_plain_path(path)) {
            return Err("expected `needs`, with paths relative to the folder".into());
        }
        self.with_text.values().try_for_each(|pattern| {
            regex::Regex::new(pattern).map(drop).map_err(|error| error.to_string())
        })
    }
}
