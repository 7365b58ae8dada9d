//! Output for people, or JSON. Text from users and jobs never reaches a terminal raw.

use std::{
    io::{self, Write},
    process::ExitCode,
};

use jiff::{Timestamp, tz::TimeZone};
use serde::Serialize;
use serde_json::Value;

use super::results;
use crate::model::{
    JobState, JobView,
    text::{self, printable},
};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
}

pub fn print(text: &str) -> io::Result<()> {
    writeln!(io::stdout(), "{}", printable(text.strip_suffix('\n').unwrap_or(text)))
}

/// For what is said beside a command's output.
pub fn remark(text: &str) {
    let _ = writeln!(io::stderr(), "{}", printable(text));
}

impl Output {
    pub fn report(
        self,
        value: &impl Serialize,
        for_people: impl FnOnce() -> String,
    ) -> anyhow::Result<()> {
        if self.json {
            return Ok(writeln!(io::stdout(), "{}", serde_json::to_string_pretty(value)?)?);
        }
        Ok(print(&for_people())?)
    }

    /// Passes a tool's answer on, unless the call was refused.
    pub fn accepted(self, answer: Value) -> anyhow::Result<Value> {
        let Some(message) =
            answer["failure"]["message"].as_str().filter(|_| answer.get("task_id").is_none())
        else {
            return Ok(answer);
        };
        if self.json {
            self.report(&answer, String::new)?;
        }
        anyhow::bail!("{message}")
    }

    pub fn job(self, view: &JobView) -> anyhow::Result<ExitCode> {
        self.report(view, || describe_job(view))?;
        let unwell = matches!(view.state, JobState::Failed | JobState::Cancelled);
        Ok(if unwell { ExitCode::FAILURE } else { ExitCode::SUCCESS })
    }
}

pub fn table<const N: usize>(
    heading: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
) -> String {
    let mut lines = vec![heading.map(str::to_owned)];
    lines.extend(rows);
    let width =
        |column: usize| lines.iter().map(|line| line[column].chars().count()).max().unwrap_or(0);
    let widths: [usize; N] = std::array::from_fn(width);
    let line = |cells: &[String; N]| {
        let padded = cells.iter().zip(widths).map(|(cell, width)| format!("{cell:width$}  "));
        padded.collect::<String>().trim_end().replace(['\n', '\t'], " ")
    };
    lines.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S").to_string()
}

/// A string without its quotes, and anything else as JSON.
pub fn plain(value: &Value) -> String {
    match value {
        Value::Null => "-".into(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn describe_job(view: &JobView) -> String {
    let mut heading = format!("{} {}: {}", view.tool, view.task_id, view.activity());
    if let Some(usage) = view.usage {
        heading += &format!(" in {:.2} s", usage.seconds);
    }
    let mut parts = vec![heading, view.log_tail.clone()];
    if let Some(failure) = &view.failure {
        parts.extend([failure.log_tail.clone(), format!("{}: {}", failure.kind, failure.message)]);
    }
    match &view.result {
        Some(result) if result.contains_key("total_hits") && result.contains_key("queries") => {
            parts.extend(results::describe_hits(result))
        }
        Some(result) if result.contains_key("trust") => {
            parts.extend(results::describe_structure(result))
        }
        Some(result) => parts.extend(result.iter().map(|(name, value)| match value {
            Value::String(text) => format!("{name}: {}", text.trim_end()),
            other => format!("{name}: {other:#}"),
        })),
        None => {}
    }
    parts.push(
        view.warnings
            .iter()
            .map(|warning| format!("Note: {warning}"))
            .collect::<Vec<_>>()
            .join("\n"),
    );
    if !view.files.is_empty() {
        let files =
            view.files.iter().map(|file| format!("{} ({})", file.name, text::size(file.bytes)));
        parts.push(format!(
            "Files: {}\nSave them with: fumehood get {}",
            text::list(files),
            view.task_id
        ));
    }
    parts.retain(|part| !part.is_empty());
    parts.join("\n\n")
}
