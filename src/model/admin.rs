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
    /// With `alert`, it also sends one to the webhook. With `fold`, it tries each folding model.
    Doctor {
        alert: bool,
        fold: bool,
    },
    ListParked,
    /// One parked job, or all of them.
    Retry {
        job: Option<JobId>,
    },
    TransferResults {
        from: User,
        to: User,
    },
    PurgeResults {
        user: User,
    },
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
    Audit(AuditFilter),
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
        cuda: bool,
        base: Option<String>,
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
    FetchDatabase {
        name: Name,
        sha256: Option<String>,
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
    /// The command and its subject, for the audit log.
    pub fn describe(&self) -> (&'static str, Option<String>) {
        let (command, subject) = match self {
            Self::Drain { gpu, drained } => {
                return (if *drained { "drain" } else { "resume" }, gpu.clone());
            }
            Self::Retry { job } => return ("retry", job.as_ref().map(ToString::to_string)),
            Self::Stop => return ("stop", None),
            Self::SetUpDemo => return ("demo", None),
            Self::Doctor { .. } => return ("doctor", None),
            Self::ListParked => return ("parked", None),
            Self::Audit(_) => return ("audit", None),
            Self::Usage { .. } => return ("usage", None),
            Self::ListTokens => return ("token list", None),
            Self::ListImages => return ("image list", None),
            Self::ListDatabases => return ("db list", None),
            Self::CreateToken { user, .. } => ("token create", user.to_string()),
            Self::RevokeTokens { which } => ("token revoke", which.clone()),
            Self::GrantHours { user, hours } => ("user grant", format!("{user} {hours}")),
            Self::DisableUser { user, disabled: true } => ("user disable", user.to_string()),
            Self::DisableUser { user, disabled: false } => ("user enable", user.to_string()),
            Self::TransferResults { from, to } => ("user transfer", format!("{from} {to}")),
            Self::PurgeResults { user } => ("user purge", user.to_string()),
            Self::FetchDatabase { name, .. } => ("db fetch", name.to_string()),
            Self::BuildImages { names, .. } => ("image build", names.join(" ")),
            Self::PinImage { image } => ("image pin", image.clone()),
            Self::AddDatabase { name, .. } => ("db add", name.to_string()),
            Self::RemoveDatabase { name } => ("db remove", name.to_string()),
            Self::PrepareDatabase { name, engine } | Self::EstimatePreparation { name, engine } => {
                ("db prepare", format!("{name} {engine}"))
            }
        };
        (command, Some(subject))
    }

    pub fn only_reads(&self) -> bool {
        matches!(
            self,
            Self::Audit(_)
                | Self::Usage { .. }
                | Self::ListParked
                | Self::ListTokens
                | Self::ListImages
                | Self::ListDatabases
                | Self::EstimatePreparation { .. }
        )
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
    pub fn month_of(time: Timestamp) -> Self {
        let first = time.to_zoned_datetime(TimeZone::UTC).date().first_of_month();
        let start = |day: Date| TimeZone::UTC.to_timestamp(day.into()).unwrap_or(Timestamp::MAX);
        Self { since: start(first), until: start(first.saturating_add(1.month())) }
    }
}

#[derive(Debug, Serialize, Deserialize)]
pub struct AuditFilter {
    pub period: Period,
    pub user: Option<User>,
    pub event: Option<String>,
    pub job: Option<JobId>,
    /// How many of the newest.
    pub limit: u32,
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
    /// What was learnt as it was added, such as the files that couldn't be used.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub notes: Vec<String>,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Estimate {
    /// Of disk. Zero if there is nothing left to prepare.
    pub bytes: u64,
    pub free_bytes: u64,
}

#[derive(Debug, Serialize, Deserialize)]
pub struct ParkedRow {
    pub task_id: JobId,
    pub user: User,
    pub tool: Name,
    pub parked_at: Timestamp,
    pub cause: String,
}

/// One of `doctor`'s lines. Any but a good one says what to do.
#[derive(Debug, Serialize, Deserialize)]
pub struct Finding {
    pub check: String,
    pub health: Health,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Health {
    Ok,
    Warning,
    Fault,
}

impl Health {
    pub fn of(self, check: &str, message: impl Into<String>) -> Finding {
        Finding { check: check.to_owned(), health: self, message: message.into() }
    }
}
