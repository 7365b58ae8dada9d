//! Who did what. Triggers keep it append-only, and it never holds an argument or a message,
//! since those can hold sequences.

use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::{Result, Store, columns::time, execute};
use crate::model::{
    JobId, User,
    admin::{AuditFilter, AuditRow},
};

/// Anything but a job's acceptance or end, which are recorded in their own transactions.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Entry {
    pub user: User,
    pub event: &'static str,
    /// A tool, an MCP method or an admin's command.
    pub action: String,
    pub job: Option<JobId>,
    pub detail: Option<String>,
}

/// Records a job's state as it is now. A task of several steps is recorded step by step, under its own id.
pub(super) fn record_job(transaction: &Connection, job: i64) -> rusqlite::Result<usize> {
    let sql = "INSERT INTO audit (time, user, event, action, job, image, gpu_seconds, detail)
        SELECT updated_at, owner, iif(state = 'queued', 'accepted', state), plan ->> '$.manifest',
            coalesce(parent, id),
            plan ->> '$.image',
            (SELECT sum(charged) / 1000.0 FROM attempts WHERE job = ?1 AND attempts.gpu IS NOT NULL),
            coalesce(outcome ->> '$.failure.kind', plan ->> '$.database.name')
        FROM jobs WHERE number = ?1 AND millicpus > 0";
    execute(transaction, sql, [job])
}

pub(super) fn record(
    transaction: &Connection,
    time: Timestamp,
    entry: &Entry,
) -> rusqlite::Result<()> {
    let sql =
        "INSERT INTO audit (time, user, event, action, job, detail) VALUES (?, ?, ?, ?, ?, ?)";
    let Entry { user, event, action, job, detail } = entry;
    execute(transaction, sql, params![time.as_millisecond(), user, event, action, job, detail])
        .map(drop)
}

impl Store {
    pub fn record(&self, entries: &[(Timestamp, Entry)]) -> Result<()> {
        self.write(|transaction| {
            entries.iter().try_for_each(|(time, entry)| record(transaction, *time, entry))
        })
    }

    /// Oldest first.
    pub fn audit(&self, filter: &AuditFilter) -> Result<Vec<AuditRow>> {
        let AuditFilter { period, user, event, job, limit } = filter;
        let sql = "SELECT * FROM audit WHERE time >= ?1 AND time < ?2 AND (?3 IS NULL OR user = ?3)
            AND (?4 IS NULL OR event = ?4) AND (?5 IS NULL OR job = ?5) ORDER BY rowid DESC LIMIT ?6";
        let (since, until) = (period.since.as_millisecond(), period.until.as_millisecond());
        let mut rows =
            self.read_at_length(sql, params![since, until, user, event, job, limit], |row| {
                Ok(AuditRow {
                    time: time(row, "time")?,
                    user: row.get("user")?,
                    event: row.get("event")?,
                    action: row.get("action")?,
                    task_id: row.get("job")?,
                    image: row.get("image")?,
                    gpu_seconds: row.get("gpu_seconds")?,
                    detail: row.get("detail")?,
                })
            })?;
        rows.reverse();
        rows.sort_by_key(|row| row.time);
        Ok(rows)
    }
}
