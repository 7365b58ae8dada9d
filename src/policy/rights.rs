//! Groups, and what their members may do.

use std::sync::Arc;

use bytesize::ByteSize;
use regex::Regex;
use serde::Deserialize;

use super::GpuChoice;
use crate::model::{Card, Name, Priority, User};

/// A name with `*` for any text. With `!` before it, it denies.
#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Pattern {
    pub text: String,
    denies: bool,
    regex: Regex,
}

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let name = text.strip_prefix('!').unwrap_or(&text);
        name.replace('*', "x").parse::<Name>()?;
        let regex = Regex::new(&format!("^{}$", regex::escape(name).replace(r"\*", ".*")));
        Ok(Self {
            denies: text.starts_with('!'),
            regex: regex.map_err(|error| error.to_string())?,
            text,
        })
    }
}

impl Pattern {
    pub fn matches(&self, name: &Name) -> bool {
        self.regex.is_match(name.as_str())
    }
}

/// A denial wins, wherever it stands in the list.
fn allows(patterns: &[Pattern], names: &[&Name]) -> bool {
    let matching =
        || patterns.iter().filter(|pattern| names.iter().any(|name| pattern.matches(name)));
    matching().next().is_some() && matching().all(|pattern| !pattern.denies)
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Member {
    Anyone,
    User(User),
    /// Whoever has this in their JWT's groups claim.
    Claim(String),
}

impl TryFrom<String> for Member {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        match text.strip_prefix("oidc-group:") {
            Some(group) => Ok(Self::Claim(group.to_owned())),
            None if text == "*" => Ok(Self::Anyone),
            None => text.parse().map(Self::User),
        }
    }
}

impl Member {
    pub fn is(&self, user: &User, claims: &[String]) -> bool {
        match self {
            Self::Anyone => true,
            Self::User(member) => member == user,
            Self::Claim(group) => claims.contains(group),
        }
    }
}

/// Limits are for each member. One that is left out is no limit.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    pub members: Vec<Member>,
    #[serde(default = "everything")]
    pub tools: Vec<Pattern>,
    #[serde(default = "everything")]
    pub databases: Vec<Pattern>,
    pub gpus: Option<Vec<GpuChoice>>,
    pub gpu_hours_per_month: Option<f64>,
    pub max_running: Option<u32>,
    pub max_queued: Option<u32>,
    pub max_storage: Option<ByteSize>,
    #[serde(default)]
    pub max_priority: Priority,
    pub requests_per_minute: Option<u32>,
}

fn everything() -> Vec<Pattern> {
    Vec::from_iter("*".to_owned().try_into())
}

/// What one user may do: whatever any of their groups allows, within the most generous limits.
#[derive(Debug, Clone)]
pub struct Rights {
    /// `None` where the policy has no groups, and for the server itself.
    pub(super) groups: Option<Vec<Arc<(Name, Group)>>>,
}

impl Rights {
    pub const ALL: Self = Self { groups: None };
    pub const NONE: Self = Self { groups: Some(Vec::new()) };

    fn any(&self, grants: impl Fn(&Group) -> bool) -> bool {
        self.groups.as_ref().is_none_or(|groups| groups.iter().any(|named| grants(&named.1)))
    }

    /// `None` if a group that counts has no limit, or none counts.
    fn most<T: PartialOrd>(
        &self,
        counts: impl Fn(&Group) -> bool,
        limit: impl Fn(&Group) -> Option<T>,
    ) -> Option<T> {
        let groups =
            self.groups.as_ref()?.iter().map(|named| &named.1).filter(|group| counts(group));
        let limits: Vec<T> = groups.map(limit).collect::<Option<_>>()?;
        limits.into_iter().reduce(|most, limit| if limit > most { limit } else { most })
    }

    pub fn is_in_no_group(&self) -> bool {
        !self.any(|_| true)
    }

    pub fn is_in(&self, name: &Name) -> bool {
        self.groups.iter().flatten().any(|named| named.0 == *name)
    }

    /// A manifest goes by its own name and by its tool's.
    pub fn may_run(&self, tool: &Name, manifest: &Name) -> bool {
        self.any(|group| allows(&group.tools, &[tool, manifest]))
    }

    pub fn may_read(&self, database: &Name) -> bool {
        self.any(|group| allows(&group.databases, &[database]))
    }

    /// One group must allow both, or a tool from one could copy out another's database.
    pub fn may_run_on(&self, tool: &Name, manifest: &Name, database: &Name) -> bool {
        self.any(|group| {
            allows(&group.tools, &[tool, manifest]) && allows(&group.databases, &[database])
        })
    }

    pub fn may_use_gpu(&self, card: &Card) -> bool {
        self.any(|group| {
            group.gpus.as_ref().is_none_or(|set| set.iter().any(|gpu| gpu.names(card)))
        })
    }

    pub fn may_ask_for(&self, priority: Priority) -> bool {
        self.any(|group| priority <= group.max_priority)
    }

    /// A group with no GPUs says nothing of their hours.
    pub fn gpu_hours_per_month(&self) -> Option<f64> {
        let has_gpus = |group: &Group| group.gpus.as_ref().is_none_or(|set| !set.is_empty());
        self.most(has_gpus, |group| group.gpu_hours_per_month)
    }

    pub fn max_running(&self) -> Option<u32> {
        self.most(|_| true, |group| group.max_running)
    }

    pub fn max_queued(&self) -> Option<u32> {
        self.most(|_| true, |group| group.max_queued)
    }

    pub fn max_storage(&self) -> Option<u64> {
        self.most(|_| true, |group| Some(group.max_storage?.0))
    }

    /// Someone in no group can still look at their earlier jobs.
    pub fn requests_per_minute(&self) -> Option<u32> {
        self.most(|_| true, |group| group.requests_per_minute)
            .or(self.is_in_no_group().then_some(60))
    }
}
