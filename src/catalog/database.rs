//! A manifest's `database` section: the format that it reads, how to recognise one that already
//! exists, and how to make one from another.

use std::time::Duration;

use bytesize::ByteSize;
use regex::Regex;
use serde::Deserialize;

use super::{CommandTemplate, Layout};
use crate::{
    formats::yaml::Fault,
    model::{Name, Output, Resources},
};

/// The argument that names a database. In a command it is the database's path.
pub const DATABASE: &str = "database";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct DatabaseSection {
    reads: Name,
    adopt: Option<AdoptSection>,
    #[serde(default)]
    prepare: Vec<PrepareSection>,
    #[serde(default)]
    pub layouts: Vec<Layout>,
    pub unless: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct AdoptSection {
    markers: Vec<String>,
    files: String,
    starts_with: Option<String>,
    includes: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct PrepareSection {
    from: Vec<Name>,
    to: Option<Name>,
    command: Vec<String>,
    size_ratio: f64,
    #[serde(default)]
    size_base: ByteSize,
}

/// A prebuilt database is a set of files whose names share a prefix.
pub struct Adoption {
    pub format: Name,
    /// The prefix with one of these endings must exist.
    pub markers: Vec<String>,
    /// Matches what follows the prefix in each of its files' names.
    pub files: Regex,
    /// The marker's first bytes.
    pub starts_with: Vec<u8>,
    /// In a marker that is text, captures further prefixes that belong to the database.
    pub includes: Option<Regex>,
}

/// Makes one format from another, as files in `/out` whose prefix is `db`.
pub struct Recipe {
    pub from: Vec<Name>,
    pub to: Name,
    pub command: CommandTemplate,
    size_ratio: f64,
    size_base: u64,
}

impl Recipe {
    pub const PREFIX: &str = "db";

    /// Status 0 alone would leave an empty index in use for good.
    pub fn output() -> Output {
        Output { path: format!("{}*", Self::PREFIX), ..Output::default() }
    }

    /// The size of what it makes, for a source of this size.
    pub fn estimate(&self, source_bytes: u64) -> u64 {
        self.size_base.saturating_add((source_bytes as f64 * self.size_ratio) as u64)
    }

    /// The tool's own limits are meant for a search, so time and disk are widened.
    pub fn resources(of_tool: Resources, estimate: u64) -> Resources {
        Resources {
            gpu: false,
            timeout: of_tool.timeout.max(Duration::from_secs(7 * 24 * 3600)),
            disk: of_tool.disk.max(estimate.saturating_mul(4)),
            ..of_tool
        }
    }
}

type Compiled = (Option<Name>, Option<Adoption>, Vec<Recipe>);

impl DatabaseSection {
    pub fn compile(self) -> Result<Compiled, Fault> {
        let adoption = self.adopt.map(|adopt| adopt.compile(&self.reads)).transpose();
        let adoption =
            adoption.map_err(|error| Fault::new(&[DATABASE, "adopt"], error.to_string()))?;
        let recipes = self.prepare.into_iter().map(|prepare| {
            Ok(Recipe {
                from: prepare.from,
                to: prepare.to.unwrap_or_else(|| self.reads.clone()),
                command: CommandTemplate::compile(prepare.command, &[DATABASE], &[])
                    .map_err(|message| Fault::new(&[DATABASE, "prepare"], message))?,
                size_ratio: prepare.size_ratio,
                size_base: prepare.size_base.0,
            })
        });
        let recipes = recipes.collect::<Result<_, Fault>>()?;
        Ok((Some(self.reads), adoption, recipes))
    }
}

impl AdoptSection {
    fn compile(self, format: &Name) -> anyhow::Result<Adoption> {
        Ok(Adoption {
            format: format.clone(),
            markers: self.markers,
            files: Regex::new(&format!("^(?:{})$", self.files))?,
            starts_with: hex::decode(self.starts_with.unwrap_or_default())?,
            includes: self.includes.as_deref().map(Regex::new).transpose()?,
        })
    }
}
