//! A job's runs. Each is written before the act that it records.

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{
    Result, Store,
    audit::record_job,
    columns::{now, time},
    execute,
};
use crate::model::{GpuId, JobId, JobState, Outcome, SandboxId, StopReason};

pub struct Attempt {
    pub sandbox: SandboxId,
    pub gpu: Option<GpuId>,
    pub boot: String,
    pub started_at: Timestamp,
    pub stop_reason: Option<StopReason>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AttemptEnd {
    Finished,
    Lost,
    Unused,
}

impl Store {
    pub fn begin_attempt(&self, job: i64, attempt: &Attempt) -> Result<()> {
        self.write(|transaction| {
            let started = attempt.started_at.as_millisecond();
            let sql = "INSERT INTO attempts (sandbox, job, gpu, boot, started_at, owner)
                SELECT ?1, ?2, ?3, ?4, ?5, owner FROM jobs WHERE number = ?2";
            execute(
                transaction,
                sql,
                params![attempt.sandbox, job, attempt.gpu, attempt.boot, started],
            )?;
            let sql =
                "UPDATE jobs SET state = 'running', sandbox = ?, updated_at = ? WHERE number = ?";
            execute(transaction, sql, params![attempt.sandbox, started, job]).map(drop)
        })
    }

    pub fn record_stop(&self, sandbox: &SandboxId, reason: StopReason) -> Result<()> {
        let sql = "UPDATE attempts SET stop_reason = ? WHERE sandbox = ?";
        self.write(|transaction| execute(transaction, sql, params![reason, sandbox]).map(drop))
    }

    /// Nobody knows how long a lost sandbox ran, and its owner got nothing from it.
    pub fn waive_charge(&self, sandbox: &SandboxId) -> Result<()> {
        let sql = "UPDATE attempts SET charged = 0 WHERE sandbox = ?";
        self.write(|transaction| execute(transaction, sql, [sandbox]).map(drop))
    }

    /// How many of the job's attempts ended in this way.
    pub fn count_attempts(&self, job: i64, ending: AttemptEnd) -> Result<u32> {
        let sql = "SELECT count(*) FROM attempts WHERE job = ? AND ending = ?";
        Ok(self.read(sql, params![job, ending], |row| row.get(0))?.pop().unwrap_or(0))
    }

    pub fn queue_again(&self, job: i64, ending: AttemptEnd) -> Result<()> {
        self.write(|transaction| {
            // A run that is repeated costs its owner nothing.
            end_attempt(transaction, job, ending, Some(0))?;
            let sql =
                "UPDATE jobs SET state = 'queued', sandbox = NULL, updated_at = ? WHERE number = ?";
            execute(transaction, sql, [now(), job]).map(drop)
        })
    }

    pub fn finish(&self, job: i64, state: JobState, outcome: &Outcome) -> Result<()> {
        self.write(|transaction| {
            let reported = outcome.usage.map(|usage| (usage.seconds * 1000.0).round() as i64);
            end_attempt(transaction, job, AttemptEnd::Finished, reported)?;
            let sql = "UPDATE jobs SET state = ?, outcome = ?, updated_at = ? WHERE number = ?";
            execute(transaction, sql, params![state, outcome, now(), job])?;
            record_job(transaction, job).map(drop)
        })
    }

    pub fn open_attempts(&self) -> Result<Vec<(JobId, Attempt)>> {
        let sql = "SELECT id, attempts.* FROM jobs INDEXED BY unfinished_jobs JOIN attempts USING (sandbox)
            WHERE state IN ('queued', 'running')";
        self.read(sql, [], |row| {
            let attempt = Attempt {
                sandbox: row.get("sandbox")?,
                gpu: row.get("gpu")?,
                boot: row.get("boot")?,
                started_at: time(row, "started_at")?,
                stop_reason: row.get("stop_reason")?,
            };
            Ok((row.get("id")?, attempt))
        })
    }

    /// Whether a job's log and files lie in this sandbox's folder.
    pub fn holds_results(&self, sandbox: &SandboxId) -> Result<bool> {
        let sql = "SELECT 1 FROM attempts JOIN jobs ON number = job
            WHERE attempts.sandbox = ?1 AND jobs.sandbox = ?1";
        Ok(!self.read(sql, [sandbox], |_| Ok(()))?.is_empty())
    }
}

/// With no `charged` time from the shim, the clock's is taken.
fn end_attempt(
    transaction: &Connection,
    job: i64,
    ending: AttemptEnd,
    charged: Option<i64>,
) -> rusqlite::Result<usize> {
    let sql =
        "UPDATE attempts SET ending = ?1, ended_at = ?2, charged = coalesce(charged, ?3, ?2 - started_at)
        WHERE job = ?4 AND ending IS NULL";
    execute(transaction, sql, params![ending, now(), charged, job])
}
