//! What admins ask over their own socket. None of it is MCP, so no prompt can reach it.
//!
//! A connection carries one [`Request`] as a line of JSON, and then [`Reply`] lines.

use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ImageId, Name, User};

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    Stop,
    CreateToken {
        user: User,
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
