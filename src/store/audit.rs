//! Who did what. Triggers keep it append-only, and it never holds an argument or a message,
//! since those can hold sequences.

use rusqlite::{Connection, params};

use super::{
    Result, Store,
    columns::{now, time},
    execute,
};
use crate::model::{
    JobId, User,
    admin::{AuditRow, Period, UsageRow},
};

/// Anything but a job's acceptance or end, which are recorded in their own transactions.
pub struct Entry {
    pub user: User,
    pub event: &'static str,
    /// A tool, an MCP method or an admin's command.
    pub action: String,
    pub job: Option<JobId>,
    pub detail: Option<String>,
}

/// Records a job's state as it is now.
pub(super) fn record_job(transaction: &Connection, job: i64) -> rusqlite::Result<usize> {
    let sql = "INSERT INTO audit (time, user, event, action, job, image, gpu_seconds, detail)
        SELECT updated_at, owner, iif(state = 'queued', 'accepted', state), plan ->> '$.manifest', id,
            plan ->> '$.image',
            (SELECT sum(charged) / 1000.0 FROM attempts WHERE job = ?1 AND attempts.gpu IS NOT NULL),
            coalesce(outcome ->> '$.failure.kind', plan ->> '$.database.name')
        FROM jobs WHERE number = ?1";
    execute(transaction, sql, [job])
}

impl Store {
    pub fn record(&self, entry: &Entry) -> Result<()> {
        let sql =
            "INSERT INTO audit (time, user, event, action, job, detail) VALUES (?, ?, ?, ?, ?, ?)";
        let values = params![now(), entry.user, entry.event, entry.action, entry.job, entry.detail];
        self.write(|transaction| execute(transaction, sql, values).map(drop))
    }

    /// The newest `limit` that match, oldest first.
    pub fn audit(&self, period: &Period, user: Option<&User>, limit: u32) -> Result<Vec<AuditRow>> {
        let sql = "SELECT * FROM audit WHERE time >= ?1 AND time < ?2 AND (?3 IS NULL OR user = ?3)
            ORDER BY rowid DESC LIMIT ?4";
        let (since, until) = (period.since.as_millisecond(), period.until.as_millisecond());
        let mut rows = self.read_at_length(sql, params![since, until, user, limit], |row| {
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
        Ok(rows)
    }

    /// For each user and manifest, of the finished jobs that started in the period.
    pub fn usage(&self, period: &Period, user: Option<&User>) -> Result<Vec<UsageRow>> {
        let sql = "SELECT attempts.owner, plan ->> '$.manifest', count(*), total(charged) / 1000,
                total(charged) FILTER (WHERE attempts.gpu IS NOT NULL) / 1000
            FROM attempts JOIN jobs ON number = job
            WHERE ending = 'finished' AND started_at >= ?1 AND started_at < ?2
                AND (?3 IS NULL OR attempts.owner = ?3)
            GROUP BY 1, 2 ORDER BY 1, 2";
        let (since, until) = (period.since.as_millisecond(), period.until.as_millisecond());
        self.read_at_length(sql, params![since, until, user], |row| {
            Ok(UsageRow {
                user: row.get(0)?,
                tool: row.get(1)?,
                jobs: row.get(2)?,
                seconds: row.get(3)?,
                gpu_seconds: row.get(4)?,
            })
        })
    }
}
