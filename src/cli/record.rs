//! `audit` and `usage`: tables for people, JSON, or CSV.

use jiff::{Timestamp, tz::TimeZone};
use serde_json::json;

use super::{
    admin::ask,
    arguments::Report,
    show::{self, Output},
};
use crate::model::{
    Home, JobId,
    admin::{AuditFilter, AuditRow, Period, Request, UsageRow},
};

impl Report {
    /// Days are UTC's, as quotas' months are.
    fn period(&self, default_since: Timestamp) -> anyhow::Result<Period> {
        let start = |day: jiff::civil::Date| TimeZone::UTC.to_timestamp(day.into());
        Ok(Period {
            since: self.since.map_or(Ok(default_since), start)?,
            until: self.until.map_or(Ok(Timestamp::MAX), |last| start(last.tomorrow()?))?,
        })
    }

    /// No cell holds a comma, a quote or a formula: all are checked names, numbers and times.
    fn render<const N: usize>(
        &self,
        heading: [&str; N],
        rows: impl Iterator<Item = [String; N]>,
    ) -> String {
        if !self.csv {
            return show::table(heading, rows);
        }
        let lines =
            [heading.join(",").to_lowercase()].into_iter().chain(rows.map(|row| row.join(",")));
        lines.collect::<Vec<_>>().join("\n")
    }
}

pub fn audit(
    home: &Home,
    report: &Report,
    event: Option<String>,
    job: Option<JobId>,
    limit: u32,
    output: Output,
) -> anyhow::Result<()> {
    let period = report.period(Timestamp::UNIX_EPOCH)?;
    let rows: Vec<AuditRow> = ask(
        home,
        &Request::Audit(AuditFilter { period, user: report.user.clone(), event, job, limit }),
    )?;
    if rows.len() == limit as usize {
        show::remark(&format!("These are the newest {limit}. --limit gives more."));
    }
    let cells = |row: &AuditRow| {
        let image =
            row.image.as_ref().map(|image| if report.csv { image.as_str() } else { image.short() });
        [
            format!("{:.3}", row.time),
            row.user.to_string(),
            row.event.clone(),
            row.action.clone(),
            row.task_id.as_ref().map(ToString::to_string).unwrap_or_default(),
            image.unwrap_or_default().to_owned(),
            row.gpu_seconds.map(|seconds| seconds.to_string()).unwrap_or_default(),
            row.detail.clone().unwrap_or_default(),
        ]
    };
    let heading = ["TIME", "USER", "EVENT", "ACTION", "TASK_ID", "IMAGE", "GPU_SECONDS", "DETAIL"];
    output.report(&json!({"audit": rows}), || report.render(heading, rows.iter().map(cells)))
}

pub fn usage(home: &Home, report: &Report, output: Output) -> anyhow::Result<()> {
    let period = report.period(Period::month_of(Timestamp::now()).since)?;
    let rows: Vec<UsageRow> = ask(home, &Request::Usage { period, user: report.user.clone() })?;
    let cells = |row: &UsageRow| {
        [
            row.user.to_string(),
            row.tool.to_string(),
            row.jobs.to_string(),
            row.seconds.to_string(),
            row.gpu_seconds.to_string(),
        ]
    };
    let heading = ["USER", "TOOL", "JOBS", "SECONDS", "GPU_SECONDS"];
    output.report(&json!({"usage": rows}), || report.render(heading, rows.iter().map(cells)))
}
