//! Everything that a job was accepted with. It is stored whole, so later edits to a manifest,
//! a policy or an image's pin change nothing for that job.

use std::{collections::BTreeMap, path::PathBuf, time::Duration};

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Demand, FailureKind, ImageId, JobId, Name};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub manifest: Name,
    /// `None` where no sandbox runs: the job only gathers its steps, or the server answered it.
    pub image: Option<ImageId>,
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
    /// Checked and with defaults. A file argument holds its path in the sandbox.
    pub arguments: Map<String, Value>,
    pub resources: Resources,
    pub database: Option<DatabaseUse>,
    pub weights: Option<DatabaseUse>,
    /// Whether the command can start before the job, and read its arguments from standard input.
    pub preload: bool,
    pub stages: Stages,
    pub step: Option<Step>,
    pub outputs: IndexMap<Name, Output>,
    pub failure_patterns: Vec<FailurePattern>,
    /// What the result starts with: the engine and the database that were chosen.
    pub chosen: Map<String, Value>,
    /// The names of its sequences or files, by which people tell their jobs apart.
    pub subject: Option<String>,
    pub warnings: Vec<String>,
}

impl Plan {
    /// One that runs nothing and makes nothing.
    pub fn new(manifest: Name, resources: Resources) -> Self {
        Self {
            manifest,
            image: None,
            command: Vec::new(),
            env: BTreeMap::new(),
            arguments: Map::new(),
            resources,
            database: None,
            weights: None,
            preload: false,
            stages: Stages::default(),
            step: None,
            outputs: IndexMap::new(),
            failure_patterns: Vec::new(),
            chosen: Map::new(),
            subject: None,
            warnings: Vec::new(),
        }
    }

    /// For the job that gathers this step and the others of its task.
    pub fn whole(&self) -> Self {
        Self {
            outputs: self.outputs.clone(),
            subject: self.subject.clone(),
            warnings: self.warnings.clone(),
            ..Self::new(self.manifest.clone(), Resources::default())
        }
    }
}

/// A job's part in a task of several. The steps run in turn, and each gets the files of those before it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Step {
    /// Its folder under `/in/steps`.
    pub name: String,
    /// Whether the task has a result even if this fails.
    pub optional: bool,
}

impl Step {
    pub const MAIN: &str = "main";
}

/// What a running job is said to be doing.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Stages {
    pub name: Option<String>,
    pub progress: Vec<ProgressPattern>,
}

/// A log line that tells how far a tool is. `stage` may use the pattern's groups, as `$1`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProgressPattern {
    pub pattern: String,
    pub stage: String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Resources {
    pub millicpus: u64,
    pub memory: u64,
    pub gpu: bool,
    pub vram: u64,
    pub timeout: Duration,
    pub disk: u64,
    pub processes: u64,
    pub shm: u64,
}

impl Resources {
    pub fn demand(&self) -> Demand {
        Demand { millicpus: self.millicpus, memory: self.memory, gpu: self.gpu, vram: self.vram }
    }

    pub fn threads(&self) -> u64 {
        self.millicpus.div_ceil(1000)
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct DatabaseUse {
    pub name: Name,
    /// Changes when the original's files do.
    pub version: String,
    pub files: DatabaseFiles,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum DatabaseFiles {
    /// The admin's own files, where they lie.
    Original(Vec<Bind>),
    /// The outputs of the job that prepares the database.
    MadeBy(JobId),
}

/// A file or folder of the host, and the path at which a sandbox sees it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Bind {
    pub source: PathBuf,
    pub target: PathBuf,
}

/// A file under `/in`, or in a folder there.
#[derive(Debug, Clone, PartialEq)]
pub struct Input {
    pub name: String,
    pub bytes: Vec<u8>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Output {
    pub path: String,
    #[serde(default)]
    pub optional: bool,
    pub parse: Option<Parser>,
    /// For a table of hits: the argument that holds the queries.
    pub queries: Option<String>,
    /// For HMMER's domain table: the path of the report that has its alignments.
    pub alignments: Option<String>,
    /// For a prediction: the outputs that hold its confidence.
    #[serde(default)]
    pub confidence: Vec<Name>,
}

impl Output {
    pub fn matches(&self, file: &str) -> bool {
        super::text::matches_pattern(&self.path, file)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Parser {
    Json,
    Text,
    /// Tab-separated hits in the columns that `docs/tools.md` lists.
    HitTable,
    /// HMMER's `--domtblout`, for sequence targets.
    DomainTable,
    /// HMMER's `--domtblout`, for profile targets.
    ProfileDomainTable,
    /// As `HitTable`, with how well the shapes fit.
    StructureTable,
    /// A predicted structure, which is judged.
    Prediction,
}

impl Parser {
    pub fn reads_hits(self) -> bool {
        !matches!(self, Self::Json | Self::Text | Self::Prediction)
    }
}

/// A log line that explains a failure better than the exit status can.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct FailurePattern {
    pub pattern: String,
    pub kind: FailureKind,
    pub message: String,
}
