//! A job as its owner is shown it.

use std::{fmt, str::FromStr};

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Failure, JobFile, JobId, JobState, Name, Usage};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobView {
    pub task_id: JobId,
    pub tool: Name,
    pub state: JobState,
    /// Whether an earlier job's result was returned. Every accepted job runs.
    pub cached: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub waiting_for: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub stage: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub failure: Option<Failure>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub result: Option<Map<String, Value>>,
    #[serde(default)]
    pub files: Vec<FileView>,
    #[serde(default)]
    pub warnings: Vec<String>,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub log_tail: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub usage: Option<Usage>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    /// What to call next, where that isn't plain.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl JobView {
    /// What it is doing, in a few words.
    pub fn activity(&self) -> String {
        match (&self.waiting_for, &self.stage) {
            (Some(reason), _) => format!("queued: waiting for {reason}"),
            (_, Some(stage)) => stage.clone(),
            _ => self.state.to_string(),
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct FileView {
    pub name: String,
    pub uri: String,
    pub bytes: u64,
    /// What to call it on disk, where that differs from its name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub filename: Option<String>,
}

impl FileView {
    pub fn new(job: &JobId, file: &JobFile) -> Self {
        let uri = TaskUri { job: job.clone(), file: file.name.clone() };
        Self {
            name: file.name.clone(),
            uri: uri.to_string(),
            bytes: file.bytes,
            filename: Some(file.filename().to_owned()).filter(|filename| *filename != file.name),
        }
    }
}

/// `task://TASK_ID/FILE`. With no file, it names the job's list of files.
#[derive(Debug, Clone, PartialEq)]
pub struct TaskUri {
    pub job: JobId,
    pub file: String,
}

impl TaskUri {
    pub const SCHEME: &str = "task://";
}

/// All but what a path segment may hold unescaped.
const ESCAPED: &percent_encoding::AsciiSet =
    &percent_encoding::NON_ALPHANUMERIC.remove(b'/').remove(b'.').remove(b'_').remove(b'-');

impl fmt::Display for TaskUri {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let file = percent_encoding::utf8_percent_encode(&self.file, ESCAPED);
        write!(formatter, "{}{}/{file}", Self::SCHEME, self.job)
    }
}

impl FromStr for TaskUri {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let rest = text.trim().strip_prefix(Self::SCHEME);
        let rest = rest.ok_or("a task's file is named task://TASK_ID/FILE")?;
        let (job, file) = rest.split_once('/').unwrap_or((rest, ""));
        let file = percent_encoding::percent_decode_str(file).decode_utf8_lossy();
        Ok(Self { job: job.parse()?, file: file.into_owned() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_file_name_survives_its_uri() {
        let uri = TaskUri { job: JobId::random(), file: "plots/β 50%?offset=3#.png".into() };
        assert!(!uri.to_string().contains([' ', '?', '#']));
        assert_eq!(uri.to_string().parse(), Ok(uri));
    }
}
