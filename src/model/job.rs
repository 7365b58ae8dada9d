//! A job's states, and what is known of it when it ends.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{GpuId, JobId, SandboxId, User};

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum JobState {
    Queued,
    Running,
    Succeeded,
    Failed,
    Cancelled,
}

impl JobState {
    pub const ALL: [Self; 5] =
        [Self::Queued, Self::Running, Self::Succeeded, Self::Failed, Self::Cancelled];

    pub fn is_finished(self) -> bool {
        !matches!(self, Self::Queued | Self::Running)
    }
}

impl std::fmt::Display for JobState {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Priority {
    Low,
    #[default]
    Normal,
    High,
}

/// What a job holds while it runs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Demand {
    pub millicpus: u64,
    pub memory: u64,
    pub gpu: bool,
    /// The least memory that its card may have.
    pub vram: u64,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Card {
    /// As `nvidia-smi` numbers them.
    pub index: u32,
    pub id: GpuId,
    pub name: String,
    pub memory: u64,
}

/// All that is kept in memory of a job that waits.
#[derive(Debug, Clone, PartialEq)]
pub struct Ticket {
    pub job: JobId,
    /// In order of arrival.
    pub number: i64,
    pub owner: User,
    pub priority: Priority,
    pub demand: Demand,
    /// The job that this is a step of.
    pub parent: Option<JobId>,
}

impl Ticket {
    /// Whether it only gathers its steps. Any other job needs a CPU.
    pub fn is_whole(&self) -> bool {
        self.demand.millicpus == 0
    }

    /// The id that its owner knows.
    pub fn task(&self) -> &JobId {
        self.parent.as_ref().unwrap_or(&self.job)
    }
}

/// Why the server stopped a job that its owner didn't cancel.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum StopReason {
    Deadline,
    DiskCap,
    DiskFull,
    GpuHours,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FailureKind {
    OutOfMemory,
    GpuOutOfMemory,
    TimedOut,
    DiskLimit,
    MissingOutput,
    BadOutput,
    ToolError,
    Infrastructure,
    QuotaExceeded,
    Forbidden,
}

impl FailureKind {
    pub const ALL: [Self; 10] = [
        Self::OutOfMemory,
        Self::GpuOutOfMemory,
        Self::TimedOut,
        Self::DiskLimit,
        Self::MissingOutput,
        Self::BadOutput,
        Self::ToolError,
        Self::Infrastructure,
        Self::QuotaExceeded,
        Self::Forbidden,
    ];
}

impl std::fmt::Display for FailureKind {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(formatter)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    pub log_tail: String,
}

impl Failure {
    pub fn new(kind: FailureKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), log_tail: String::new() }
    }
}

/// What a finished job left. A job with a failure has failed, unless it was cancelled.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outcome {
    pub failure: Option<Failure>,
    pub result: Map<String, Value>,
    pub files: Vec<JobFile>,
    pub warnings: Vec<String>,
    pub usage: Option<Usage>,
    /// What its log and files take on disk.
    pub bytes: u64,
}

/// Why a finished job's inputs and results are gone.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Removal {
    Expired,
    Deleted,
}

impl From<Failure> for Outcome {
    fn from(failure: Failure) -> Self {
        Self { failure: Some(failure), ..Self::default() }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct JobFile {
    /// The output's name in the manifest, or else its path under `/out`.
    pub name: String,
    /// Where it lies in the sandbox's folder.
    pub path: String,
    pub bytes: u64,
    /// That of the step that made it, in a task of several.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub sandbox: Option<SandboxId>,
    /// Set where another step's file has the same path.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved_as: Option<String>,
}

impl JobFile {
    pub fn new(name: String, path: String, bytes: u64) -> Self {
        Self { name, path, bytes, sandbox: None, saved_as: None }
    }

    pub fn filename(&self) -> &str {
        let own = self.path.split_once('/').map_or(&*self.path, |(_, name)| name);
        self.saved_as.as_deref().unwrap_or(own)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Usage {
    pub seconds: f64,
    pub cpu_seconds: f64,
    /// Kernels before 5.19 don't keep this under cgroup v2.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub peak_memory_bytes: Option<u64>,
}
