//! What finished jobs keep on disk: counting it, handing it on, and removing it.
//!
//! A job's row stays when its results go, so usage still adds up and its id says what happened.

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};

use super::{
    Job, Result, Store,
    columns::{now, time},
    execute, lock, select,
};
use crate::model::{Removal, SandboxId, User};

/// A finished job that still has its results.
pub struct Kept {
    pub number: i64,
    pub bytes: u64,
    pub finished_at: Timestamp,
}

impl From<Job> for Kept {
    fn from(Job { number, bytes, updated_at, .. }: Job) -> Self {
        Self { number, bytes, finished_at: updated_at }
    }
}

/// How many are removed in one commit.
const BATCH: u32 = 200;

fn kept(row: &Row) -> rusqlite::Result<Kept> {
    Ok(Kept { number: row.get(0)?, bytes: row.get(1)?, finished_at: time(row, "updated_at")? })
}

pub(super) fn stored_bytes(connection: &Connection, owner: &User) -> rusqlite::Result<u64> {
    let sql = "SELECT bytes FROM storage WHERE owner = ?";
    Ok(select(connection, sql, [owner], |row| row.get(0))?.pop().unwrap_or(0))
}

impl Store {
    pub fn stored_bytes(&self, owner: &User) -> Result<u64> {
        Ok(stored_bytes(&lock(&self.reader), owner)?)
    }

    /// Without prepared databases, which are the server's.
    pub fn all_stored_bytes(&self) -> Result<u64> {
        let sql = "SELECT coalesce(sum(bytes), 0) FROM storage WHERE owner != ?";
        Ok(self.read(sql, [User::server()], |row| row.get(0))?.pop().unwrap_or(0))
    }

    pub fn oldest_kept(&self) -> Result<Vec<Kept>> {
        let sql = "SELECT number, bytes, updated_at FROM jobs INDEXED BY kept_jobs
            WHERE outcome IS NOT NULL AND removal IS NULL AND parent IS NULL AND owner != ?
            ORDER BY updated_at LIMIT ?";
        self.read(sql, params![User::server(), BATCH], kept)
    }

    /// In batches.
    pub fn kept_of(&self, owner: &User) -> Result<Vec<Vec<Kept>>> {
        let sql = "SELECT number, bytes, updated_at FROM jobs
            WHERE owner = ? AND outcome IS NOT NULL AND removal IS NULL AND parent IS NULL";
        let mut all = self.read_at_length(sql, [owner], kept)?.into_iter();
        let batch = || {
            Some(Vec::from_iter(all.by_ref().take(BATCH as usize)))
                .filter(|batch| !batch.is_empty())
        };
        Ok(std::iter::from_fn(batch).collect())
    }

    /// Those that hold a job's files, or its steps', in order.
    pub fn sandboxes_of(&self, job: i64) -> Result<Vec<SandboxId>> {
        let sql = "SELECT sandbox FROM jobs WHERE (number = ?1 OR parent = (SELECT id FROM jobs WHERE number = ?1))
            AND sandbox IS NOT NULL ORDER BY number";
        self.read(sql, [job], |row| row.get(0))
    }

    /// Leaves nothing that their owner or their tool wrote.
    pub fn remove_results(&self, jobs: &[i64], removal: Removal) -> Result<()> {
        let sql =
            "UPDATE jobs SET removal = ?1, updated_at = ?2, bytes = 0, parked = 0, sandbox = NULL,
                fingerprint = x'', outcome = '{}', plan = json_set(plan, '$.command', json('[]'),
                '$.arguments', json('{}'), '$.subject', NULL, '$.warnings', json('[]'))
            WHERE (number = ?3 OR parent = (SELECT id FROM jobs WHERE number = ?3)) AND outcome IS NOT NULL";
        self.write(|transaction| {
            for job in jobs {
                execute(transaction, sql, params![removal, now(), job])?;
                execute(transaction, "DELETE FROM inputs WHERE job = ?", [job])?;
            }
            Ok(())
        })
    }

    /// Empties the write-ahead log, where deleted rows would otherwise stay until overwritten.
    pub fn flush(&self) -> Result<()> {
        Ok(lock(&self.writer).query_row("PRAGMA wal_checkpoint(TRUNCATE)", [], |_| Ok(()))?)
    }

    /// Returns how many jobs moved. Their usage stays with whoever ran them.
    pub fn transfer(&self, from: &User, to: &User) -> Result<usize> {
        let sql = "UPDATE jobs SET owner = ?, parked = 0 WHERE owner = ? AND outcome IS NOT NULL AND removal IS NULL
            RETURNING parent IS NULL";
        let moved: Vec<bool> =
            self.write(|transaction| select(transaction, sql, [to, from], |row| row.get(0)))?;
        Ok(moved.into_iter().filter(|is_task| *is_task).count())
    }
}
