//! The one store: SQLite, in WAL mode with every commit synced.
//!
//! Every method blocks. Reads have a connection of their own, so they never wait for a sync.

mod alerts;
mod attempts;
mod audit;
mod columns;
mod holds;
mod insert;
mod jobs;
mod listing;
mod parked;
mod people;
mod registry;
mod results;
mod usage;

use std::{
    path::{Path, PathBuf},
    sync::{Mutex, MutexGuard, PoisonError},
};

use rusqlite::{Connection, Params, Row, Transaction, TransactionBehavior};
use rusqlite_migration::{M, Migrations};

use crate::model::Refusal;
pub use alerts::{Alert, AlertEvent};
pub use attempts::Attempt;
pub use audit::Entry;
pub use holds::Hold;
pub use jobs::{Full, Job, NewJob, Room, Unfinished};
pub use listing::{JobFilter, JobRow};
pub use registry::{Database, Pin, Preparation};
pub use results::Kept;

#[derive(Debug, thiserror::Error)]
pub enum StoreError {
    #[error("the store failed: {0}")]
    Sqlite(#[from] rusqlite::Error),
    #[error("the store can't be brought up to date, and may be from a newer fumehood: {0}")]
    Migration(#[from] rusqlite_migration::Error),
}

impl From<StoreError> for Refusal {
    fn from(error: StoreError) -> Self {
        tracing::error!("{error}");
        Self::unavailable(format!("The server can't do this now, since {error}. Tell an admin."))
    }
}

pub type Result<T> = std::result::Result<T, StoreError>;

pub struct Store {
    writer: Mutex<Connection>,
    reader: Mutex<Connection>,
    path: PathBuf,
}

impl Store {
    pub fn open(path: &Path) -> Result<Self> {
        let mut writer = connect(path)?;
        Migrations::new(vec![M::up(include_str!("schema_1.sql"))]).to_latest(&mut writer)?;
        Ok(Self {
            writer: Mutex::new(writer),
            reader: Mutex::new(connect(path)?),
            path: path.to_owned(),
        })
    }

    fn write<T>(&self, change: impl FnOnce(&Transaction) -> rusqlite::Result<T>) -> Result<T> {
        self.write_then(change, |value| value)
    }

    /// Runs `announce` after the commit and before any other, so announcements keep their order.
    fn write_then<T, U>(
        &self,
        change: impl FnOnce(&Transaction) -> rusqlite::Result<T>,
        announce: impl FnOnce(T) -> U,
    ) -> Result<U> {
        let mut writer = lock(&self.writer);
        let transaction = writer.transaction_with_behavior(TransactionBehavior::Immediate)?;
        let value = change(&transaction)?;
        transaction.commit()?;
        Ok(announce(value))
    }

    fn read<T>(
        &self,
        sql: &str,
        params: impl Params,
        row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(select(&lock(&self.reader), sql, params, row)?)
    }

    /// For a report that may read the whole history, and mustn't hold up other reads.
    fn read_at_length<T>(
        &self,
        sql: &str,
        params: impl Params,
        row: impl FnMut(&Row) -> rusqlite::Result<T>,
    ) -> Result<Vec<T>> {
        Ok(select(&connect(&self.path)?, sql, params, row)?)
    }
}

fn connect(path: &Path) -> rusqlite::Result<Connection> {
    let connection = Connection::open(path)?;
    // Deleted sequences are overwritten, and don't linger in free pages.
    connection.execute_batch(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA foreign_keys = ON;
        PRAGMA journal_size_limit = 8388608; PRAGMA secure_delete = ON;",
    )?;
    connection.set_prepared_statement_cache_capacity(64);
    Ok(connection)
}

/// A panic rolls its transaction back, so a poisoned connection is still sound.
fn lock(connection: &Mutex<Connection>) -> MutexGuard<'_, Connection> {
    connection.lock().unwrap_or_else(PoisonError::into_inner)
}

fn select<T>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
    row: impl FnMut(&Row) -> rusqlite::Result<T>,
) -> rusqlite::Result<Vec<T>> {
    connection.prepare_cached(sql)?.query_map(params, row)?.collect()
}

fn execute(connection: &Connection, sql: &str, params: impl Params) -> rusqlite::Result<usize> {
    connection.prepare_cached(sql)?.execute(params)
}
