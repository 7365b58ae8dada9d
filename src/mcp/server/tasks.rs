//! A job as a task of MCP's tasks extension. The store keeps it, so it survives a restart.

use rmcp::model::{DetailedTask, Task, TaskPayload, TaskStatus};
use serde_json::json;

use super::job_result;
use crate::model::{JobId, JobState, JobView, Refusal, text};

const POLL_MILLIS: u64 = 1000;

pub fn job_id(text: &str) -> Result<JobId, Refusal> {
    let unknown = |_| {
        Refusal::not_found(format!(
            "You have no task {:?}. list_tasks shows yours.",
            text::shorten(text, 60)
        ))
    };
    text.trim().parse().map_err(unknown)
}

pub fn describe(view: &JobView) -> DetailedTask {
    let payload = match view.state {
        JobState::Queued | JobState::Running => TaskPayload::Working,
        JobState::Cancelled => TaskPayload::Cancelled,
        // To MCP, only a protocol error fails a task.
        JobState::Succeeded | JobState::Failed => TaskPayload::Completed {
            result: serde_json::from_value(json!(job_result(view))).unwrap_or_default(),
        },
    };
    let (created, updated) = (view.created_at.to_string(), view.updated_at.to_string());
    let task = Task::new(view.task_id.as_str(), TaskStatus::Working, created, updated);
    let last_line = view.log_tail.lines().next_back().filter(|_| view.state == JobState::Running);
    let message = match last_line {
        Some(line) => format!("{}: {}", view.activity(), text::shorten(line, 200)),
        None => view.activity(),
    };
    DetailedTask::new(task.with_status_message(message).with_poll_interval_ms(POLL_MILLIS), payload)
}
