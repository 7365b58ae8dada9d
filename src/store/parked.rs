//! Jobs that failed by the server's own faults, and wait for an admin.

use rusqlite::params;

use super::{
    Alert, NewJob, Result, Store, Unfinished, alerts::raise, attempts::finish, columns::time,
    execute, insert::insert,
};
use crate::model::{JobId, JobState, Outcome, User, admin::ParkedRow};

impl Store {
    /// The server's own jobs are asked for again by other means, so they only raise the alert.
    pub fn park(&self, job: i64, outcome: &Outcome, alert: &Alert) -> Result<()> {
        self.write(|transaction| {
            finish(transaction, job, JobState::Failed, outcome)?;
            let sql = "UPDATE jobs SET parked = owner != ? WHERE number = ?";
            execute(transaction, sql, params![User::server(), job])?;
            raise(transaction, alert)
        })
    }

    pub fn parked(&self) -> Result<Vec<ParkedRow>> {
        let sql =
            "SELECT id, owner, plan ->> '$.manifest', updated_at, outcome ->> '$.failure.message'
            FROM jobs WHERE parked ORDER BY number";
        self.read_at_length(sql, [], |row| {
            Ok(ParkedRow {
                task_id: row.get(0)?,
                user: row.get(1)?,
                tool: row.get(2)?,
                parked_at: time(row, "updated_at")?,
                cause: row.get(4)?,
            })
        })
    }

    pub fn count_parked(&self) -> Result<u64> {
        Ok(self
            .read("SELECT count(*) FROM jobs WHERE parked", [], |row| row.get(0))?
            .pop()
            .unwrap_or(0))
    }

    /// Stores a copy of a parked job, which stays failed and names it. `None` if it isn't parked.
    pub fn retry(
        &self,
        parked: &JobId,
        copy: &NewJob,
        announce: impl Fn(Unfinished),
    ) -> Result<Option<JobId>> {
        let change = |transaction: &rusqlite::Transaction| {
            if execute(transaction, "UPDATE jobs SET parked = 0 WHERE id = ? AND parked", [parked])?
                == 0
            {
                return Ok(None);
            }
            let (id, unfinished) = insert(transaction, copy, copy.fingerprint())?;
            let message = format!(
                "It failed by a fault of the server's, and an admin ran it again as task {id}."
            );
            let sql =
                "UPDATE jobs SET outcome = json_set(outcome, '$.failure.message', ?) WHERE id = ?";
            execute(transaction, sql, params![message, parked])?;
            Ok(Some((id, unfinished)))
        };
        self.write_then(change, |job| {
            let (id, unfinished) = job?;
            unfinished.into_iter().for_each(announce);
            Some(id)
        })
    }
}
