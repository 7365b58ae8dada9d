//! What an admin must be told. An alert is committed with its cause, and kept until it is sent.

use jiff::Timestamp;
use rusqlite::Connection;
use serde::{Deserialize, Serialize};

use super::{Result, Store, execute};
use crate::model::{GpuId, JobId};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Alert {
    pub time: Timestamp,
    pub event: AlertEvent,
    /// Never anything that a user or a job wrote.
    pub message: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub task_id: Option<JobId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gpu: Option<GpuId>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertEvent {
    JobParked,
    GpuSetAside,
    Test,
}

impl Alert {
    pub fn new(event: AlertEvent, message: String) -> Self {
        Self { time: Timestamp::now(), event, message, task_id: None, gpu: None }
    }
}

pub(super) fn raise(transaction: &Connection, alert: &Alert) -> rusqlite::Result<()> {
    execute(transaction, "INSERT INTO alerts (alert) VALUES (?)", [alert]).map(drop)
}

impl Store {
    pub fn raise(&self, alert: &Alert) -> Result<()> {
        self.write(|transaction| raise(transaction, alert))
    }

    /// The oldest first, with their numbers.
    pub fn unsent_alerts(&self, most: u32) -> Result<Vec<(i64, Alert)>> {
        let sql = "SELECT number, alert FROM alerts ORDER BY number LIMIT ?";
        self.read(sql, [most], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn forget_alerts(&self, up_to: i64) -> Result<()> {
        self.write(|transaction| {
            execute(transaction, "DELETE FROM alerts WHERE number <= ?", [up_to]).map(drop)
        })
    }
}
