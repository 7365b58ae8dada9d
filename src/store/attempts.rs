//! A job's runs. Each is written before the act that it records.

use jiff::Timestamp;
use rusqlite::{Connection, params};
use serde::{Deserialize, Serialize};

use super::{
    Result, Store,
    audit::record_job,
    columns::{now, time},
    execute, select,
    usage::charge_gpu,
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
        self.write(|transaction| begin(transaction, job, attempt))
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

    pub fn count_unused_attempts(&self, job: i64) -> Result<u32> {
        let sql = "SELECT count(*) FROM attempts WHERE job = ? AND ending = 'unused'";
        Ok(self.read(sql, [job], |row| row.get(0))?.pop().unwrap_or(0))
    }

    /// `fault` is the outcome that a fault of the server's would have given it. With none, its
    /// tool never started.
    pub fn queue_again(&self, job: i64, fault: Option<&Outcome>) -> Result<()> {
        self.write(|transaction| {
            match fault {
                Some(outcome) => end_attempt(transaction, job, AttemptEnd::Lost, reported(outcome))?,
                None => end_attempt(transaction, job, AttemptEnd::Unused, Some(0))?,
            }
            let sql = "UPDATE jobs SET state = 'queued', sandbox = NULL, faults = faults + ?, updated_at = ?
                WHERE number = ?";
            execute(transaction, sql, params![fault.is_some(), now(), job]).map(drop)
        })
    }

    pub fn finish(&self, job: i64, state: JobState, outcome: &Outcome) -> Result<()> {
        self.write(|transaction| finish(transaction, job, state, outcome))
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

pub(super) fn begin(transaction: &Connection, job: i64, attempt: &Attempt) -> rusqlite::Result<()> {
    let started = attempt.started_at.as_millisecond();
    let sql = "INSERT INTO attempts (sandbox, job, gpu, boot, started_at, owner)
        SELECT ?1, ?2, ?3, ?4, ?5, owner FROM jobs WHERE number = ?2";
    execute(transaction, sql, params![attempt.sandbox, job, attempt.gpu, attempt.boot, started])?;
    let sql = "UPDATE jobs SET state = 'running', sandbox = ?, updated_at = ? WHERE number = ?";
    execute(transaction, sql, params![attempt.sandbox, started, job]).map(drop)
}

pub(super) fn finish(
    transaction: &Connection,
    job: i64,
    state: JobState,
    outcome: &Outcome,
) -> rusqlite::Result<()> {
    end_attempt(transaction, job, AttemptEnd::Finished, reported(outcome))?;
    let sql = "UPDATE jobs SET state = ?, outcome = ?, updated_at = ? WHERE number = ?";
    execute(transaction, sql, params![state, outcome, now(), job])?;
    // A step's files are counted and removed with its task.
    let sql = "UPDATE jobs SET bytes = bytes + ? WHERE id = (SELECT coalesce(parent, id) FROM jobs WHERE number = ?)";
    execute(transaction, sql, params![outcome.bytes, job])?;
    record_job(transaction, job).map(drop)
}

fn reported(outcome: &Outcome) -> Option<i64> {
    outcome.usage.map(|usage| (usage.seconds * 1000.0).round() as i64)
}

/// With no `charged` time from the shim, the clock's is taken.
fn end_attempt(
    transaction: &Connection,
    job: i64,
    ending: AttemptEnd,
    charged: Option<i64>,
) -> rusqlite::Result<()> {
    let sql = "UPDATE attempts SET ending = ?1, ended_at = ?2, charged = coalesce(charged, ?3, max(0, ?2 - started_at))
        WHERE job = ?4 AND ending IS NULL RETURNING gpu IS NOT NULL, owner, started_at, charged";
    let ended = select(transaction, sql, params![ending, now(), charged, job], |row| {
        Ok((row.get(0)?, row.get(1)?, time(row, "started_at")?, row.get(3)?))
    });
    match ended?.pop() {
        Some((true, owner, start, charged)) => charge_gpu(transaction, &owner, start, charged),
        _ => Ok(()),
    }
}
