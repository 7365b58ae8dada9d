//! What admins ask over their own socket. None of it is MCP, so no prompt can reach it.
//!
//! A connection carries one [`Request`] as a line of JSON, and then [`Reply`] lines.

use std::path::PathBuf;

use jiff::{Timestamp, ToSpan, civil::Date, tz::TimeZone};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ImageId, JobId, Name, User};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Stop,
    CreateToken {
        user: User,
        expires_at: Option<Timestamp>,
    },
    /// For this month.
    GrantHours {
        user: User,
        hours: f64,
    },
    /// The server, or one card by its index or UUID.
    Drain {
        gpu: Option<String>,
        drained: bool,
    },
    DisableUser {
        user: User,
        disabled: bool,
    },
    Audit {
        period: Period,
        user: Option<User>,
        limit: u32,
    },
    Usage {
        period: Period,
        user: Option<User>,
    },
    ListTokens,
    /// By a token's id, or all of a user's.
    RevokeTokens {
        which: String,
    },
    BuildImages {
        names: Vec<String>,
    },
    PinImage {
        image: String,
    },
    ListImages,
    AddDatabase {
        name: Name,
        path: PathBuf,
        description: Option<String>,
    },
    ListDatabases,
    RemoveDatabase {
        name: Name,
    },
    EstimatePreparation {
        name: Name,
        engine: Name,
    },
    PrepareDatabase {
        name: Name,
        engine: Name,
    },
    /// Builds and fetches what the demo search lacks.
    SetUpDemo,
}

impl Request {
    /// The command and its subject, for the audit log. `None` if it changes nothing.
    pub fn change(&self) -> Option<(&'static str, Option<String>)> {
        let (command, subject) = match self {
            Self::Stop => return Some(("stop", None)),
            Self::Drain { gpu, drained } => {
                return Some((if *drained { "drain" } else { "resume" }, gpu.clone()));
            }
            Self::CreateToken { user, .. } => ("token create", user.to_string()),
            Self::RevokeTokens { which } => ("token revoke", which.clone()),
            Self::GrantHours { user, hours } => ("user grant", format!("{user} {hours}")),
            Self::DisableUser { user, disabled: true } => ("user disable", user.to_string()),
            Self::DisableUser { user, disabled: false } => ("user enable", user.to_string()),
            Self::BuildImages { names } => ("image build", names.join(" ")),
            Self::PinImage { image } => ("image pin", image.clone()),
            Self::AddDatabase { name, .. } => ("db add", name.to_string()),
            Self::RemoveDatabase { name } => ("db remove", name.to_string()),
            Self::PrepareDatabase { name, engine } => ("db prepare", format!("{name} {engine}")),
            Self::SetUpDemo => return Some(("demo", None)),
            Self::Audit { .. }
            | Self::Usage { .. }
            | Self::ListTokens
            | Self::ListImages
            | Self::ListDatabases
            | Self::EstimatePreparation { .. } => return None,
        };
        Some((command, Some(subject)))
    }
}

/// Without its end.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Period {
    pub since: Timestamp,
    pub until: Timestamp,
}

impl Period {
    /// In UTC.
    pub fn this_month() -> Self {
        let first = Timestamp::now().to_zoned_datetime(TimeZone::UTC).date().first_of_month();
        let start = |day: Date| TimeZone::UTC.to_timestamp(day.into()).unwrap_or(Timestamp::MAX);
        Self { since: start(first), until: start(first.saturating_add(1.month())) }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditRow {
    pub time: Timestamp,
    pub user: User,
    pub event: String,
    pub action: String,
    pub task_id: Option<JobId>,
    pub image: Option<ImageId>,
    pub gpu_seconds: Option<f64>,
    pub detail: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct UsageRow {
    pub user: User,
    pub tool: Name,
    pub jobs: u64,
    pub seconds: f64,
    pub gpu_seconds: f64,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reply {
    /// A step worth keeping on the screen.
    Step(String),
    /// What the current step is doing. The next one replaces it.
    Detail(String),
    Done(Value),
    Failed(String),
}

#[derive(Debug, Serialize, Deserialize)]
pub struct TokenRow {
    pub id: String,
    pub user: User,
    pub created_at: Timestamp,
    pub expires_at: Option<Timestamp>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ImageRow {
    pub image: String,
    pub pinned: Option<ImageId>,
    pub state: String,
    pub tools: Vec<Name>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct DatabaseRow {
    pub name: Name,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub description: Option<String>,
    /// Shown to admins alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<PathBuf>,
    pub formats: Vec<Name>,
    pub bytes: u64,
    /// What can read it now, or after a preparation that starts by itself.
    pub engines: Vec<Name>,
    /// What could read it once an admin has it prepared.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub engines_needing_preparation: Vec<Name>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub problem: Option<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Estimate {
    /// Of disk. Zero if there is nothing left to prepare.
    pub bytes: u64,
    pub free_bytes: u64,
}
