//! What users have had, and what they have been granted.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::params;

use super::{Result, Store, columns::now, execute};
use crate::model::User;

impl Store {
    /// How long the user's GPU jobs have run since then, and how many still run. No job runs
    /// for over 30 days.
    pub fn gpu_time(&self, user: &User, since: Timestamp) -> Result<(Duration, u32)> {
        let sql = "SELECT total(max(0, coalesce(started_at + charged, ?3) - max(started_at, ?2))),
                count(*) - count(ending)
            FROM attempts WHERE owner = ?1 AND started_at >= ?2 - 31 * 86400000 AND gpu IS NOT NULL";
        let rows = self.read(sql, params![user, since.as_millisecond(), now()], |row| {
            Ok((Duration::from_millis(row.get::<_, f64>(0)? as u64), row.get(1)?))
        });
        Ok(rows?.pop().unwrap_or_default())
    }

    pub fn grant_hours(&self, user: &User, hours: f64) -> Result<()> {
        let sql = "INSERT INTO grants (user, granted_at, gpu_hours) VALUES (?, ?, ?)";
        self.write(|transaction| execute(transaction, sql, params![user, now(), hours]).map(drop))
    }

    pub fn granted_hours(&self, user: &User, since: Timestamp) -> Result<f64> {
        let sql = "SELECT total(gpu_hours) FROM grants WHERE user = ? AND granted_at >= ?";
        Ok(self
            .read(sql, params![user, since.as_millisecond()], |row| row.get(0))?
            .pop()
            .unwrap_or(0.0))
    }
}
