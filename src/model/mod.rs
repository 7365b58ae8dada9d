//! The words that every other layer shares: ids, jobs, plans, refusals and the home.

pub mod admin;
mod claims;
mod home;
mod id;
mod job;
mod plan;
mod refusal;
mod sent_file;
pub mod text;
mod url;
mod view;

pub use claims::Claims;
pub use home::{Home, Socket};
pub use id::{GpuId, ImageId, JobId, Name, SandboxId, User};
pub use job::{
    Card, Demand, Failure, FailureKind, JobFile, JobState, Outcome, Priority, Removal, StopReason,
    Ticket, Usage,
};
pub use plan::{
    Bind, DatabaseFiles, DatabaseUse, FailurePattern, Input, Output, Parser, Plan, ProgressPattern,
    Resources, Stages, Step,
};
pub use refusal::{Refusal, RefusalKind};
pub use sent_file::{FILES_KEY, MAX_FILE_BYTES, MAX_MESSAGE_BYTES, SentFile, SentFiles};
pub use url::Url;
pub use view::{FileView, JobView, TaskUri};

/// The server answers this one too, but it makes a task, and a policy can name it.
pub const ASSESS_TOOL: &str = "assess_structure";

/// The tools that the server itself answers. No manifest may take their names.
pub const BUILT_IN_TOOLS: [&str; 9] = [
    "get_task_status",
    "get_task_result",
    "cancel_task",
    "delete_task",
    "list_tasks",
    "get_task_log",
    "read_task_file",
    "list_databases",
    "check_gpu_status",
];
