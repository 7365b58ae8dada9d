//! Files that the bridge or the command line read on the user's side.
//!
//! They travel in a call's `_meta`, so they never pass through the model.

use std::collections::BTreeMap;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde::{Deserialize, Serialize};

/// In a tool's `_meta` it lists the file arguments. In a call's it holds [`SentFiles`].
pub const FILES_KEY: &str = "fumehood/files";
pub const MAX_FILE_BYTES: u64 = 32 << 20;
/// Room for the largest file in base64, and the rest of its call.
pub const MAX_MESSAGE_BYTES: usize = 48 << 20;

/// By argument name.
pub type SentFiles = BTreeMap<String, SentFile>;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum SentFile {
    Base64(String),
    /// The file exists but wasn't read, for this reason. The server may still find the path
    /// under an input root.
    Withheld(String),
}

impl SentFile {
    pub fn of(bytes: &[u8]) -> Self {
        Self::Base64(BASE64_STANDARD.encode(bytes))
    }
}
