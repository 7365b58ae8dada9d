//! `drain`, `resume`, `parked` and `retry`.

use serde_json::json;

use super::{
    admin::ask,
    show::{self, Output},
};
use crate::model::{
    Home, JobId,
    admin::{ParkedRow, Request},
};

pub fn drain(
    home: &Home,
    gpu: Option<String>,
    drained: bool,
    output: Output,
) -> anyhow::Result<()> {
    let running: usize = ask(home, &Request::Drain { gpu, drained })?;
    output.report(&json!({"drained": drained, "running": running}), || match drained {
        true => {
            format!("Drained until `fumehood resume`. Jobs still running on the server: {running}.")
        }
        false => "Resumed.".into(),
    })
}

pub fn parked(home: &Home, output: Output) -> anyhow::Result<()> {
    let jobs: Vec<ParkedRow> = ask(home, &Request::ListParked)?;
    let row = |job: &ParkedRow| {
        [
            job.task_id.to_string(),
            job.user.to_string(),
            job.tool.to_string(),
            show::local_time(job.parked_at),
            job.cause.clone(),
        ]
    };
    output.report(&json!({"parked": jobs}), || match jobs.is_empty() {
        true => "No job is parked.".into(),
        false => {
            show::table(["ID", "USER", "TOOL", "PARKED", "CAUSE"], jobs.iter().map(row))
                + "\n\nOnce the cause is mended: fumehood retry --all"
        }
    })
}

pub fn retry(home: &Home, job: Option<JobId>, output: Output) -> anyhow::Result<()> {
    let retried: Vec<(JobId, JobId)> = ask(home, &Request::Retry { job })?;
    let rows = retried.iter().map(|(parked, copy)| json!({"parked": parked, "task_id": copy}));
    output.report(&json!({"retried": Vec::from_iter(rows)}), || match retried.is_empty() {
        true => "No job is parked.".into(),
        false => retried
            .iter()
            .map(|(parked, copy)| format!("{parked} runs again as {copy}.\n"))
            .collect(),
    })
}
