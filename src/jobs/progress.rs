//! Reads how far a tool is from its log.

use regex::Regex;

use crate::model::{Stages, text};

#[derive(Clone)]
pub struct Progress {
    name: Option<String>,
    patterns: Vec<(Regex, String)>,
}

impl Progress {
    pub fn new(stages: &Stages) -> Self {
        let patterns = stages
            .progress
            .iter()
            .filter_map(|known| Some((Regex::new(&known.pattern).ok()?, known.stage.clone())));
        Self { name: stages.name.clone(), patterns: patterns.collect() }
    }

    /// Such as `folding: pass 2 of 4`.
    pub fn after(&self, line: &str) -> Option<String> {
        let (found, stage) = self
            .patterns
            .iter()
            .find_map(|(pattern, stage)| Some((pattern.captures(line)?, stage)))?;
        let mut activity = self.name.as_ref().map_or_else(String::new, |name| format!("{name}: "));
        found.expand(stage, &mut activity);
        Some(text::shorten(&activity, 120))
    }
}
