//! What users have had, and what they have been granted.

use std::time::Duration;

use jiff::Timestamp;
use rusqlite::{Connection, params};

use super::{
    Result, Store,
    columns::{now, time},
    execute,
};
use crate::model::{
    User,
    admin::{Period, UsageRow},
};

/// A run counts in each month for its part.
pub(super) fn charge_gpu(
    transaction: &Connection,
    owner: &User,
    mut start: Timestamp,
    mut millis: i64,
) -> rusqlite::Result<()> {
    let sql = "INSERT INTO gpu_months VALUES (?1, ?2, ?3) ON CONFLICT DO UPDATE SET charged = charged + ?3";
    while millis > 0 {
        let month = Period::month_of(start);
        let part = millis.min(month.until.as_millisecond() - start.as_millisecond());
        execute(transaction, sql, params![owner, month.since.as_millisecond(), part])?;
        (start, millis) = (month.until, millis - part);
    }
    Ok(())
}

impl Store {
    /// How long the user's GPU jobs have run in the month that starts then, and how many still run.
    pub fn gpu_time(&self, user: &User, month: Timestamp) -> Result<(Duration, u32)> {
        let sql = "SELECT total(max(0, coalesce(started_at + charged, ?3) - max(started_at, ?2)))
                + (SELECT total(charged) FROM gpu_months WHERE owner = ?1 AND month = ?2), count(*)
            FROM attempts INDEXED BY open_gpu_attempts WHERE owner = ?1 AND gpu IS NOT NULL AND ending IS NULL";
        let rows = self.read(sql, params![user, month.as_millisecond(), now()], |row| {
            Ok((Duration::from_millis(row.get::<_, f64>(0)? as u64), row.get(1)?))
        });
        Ok(rows?.pop().unwrap_or_default())
    }

    /// For each user and manifest, of the ended runs that started in the period, which is of whole days.
    pub fn usage(&self, period: &Period, user: Option<&User>) -> Result<Vec<UsageRow>> {
        let sql =
            "SELECT owner, manifest, sum(jobs), total(charged) / 1000, total(gpu_charged) / 1000
            FROM daily_usage WHERE day >= ?1 AND day < ?2 AND (?3 IS NULL OR owner = ?3)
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

    pub fn put_shares(&self, shares: &[(User, f64)]) -> Result<()> {
        self.write(|transaction| {
            execute(transaction, "DELETE FROM shares", [])?;
            let sql = "INSERT INTO shares (user, recent, counted_at) VALUES (?, ?, ?)";
            shares.iter().try_for_each(|(user, recent)| {
                execute(transaction, sql, params![user, recent, now()]).map(drop)
            })
        })
    }

    /// With how long ago they were counted.
    pub fn shares(&self) -> Result<(Vec<(User, f64)>, Duration)> {
        let mut counted_at = Timestamp::now();
        let shares = self.read("SELECT user, recent, counted_at FROM shares", [], |row| {
            counted_at = time(row, "counted_at")?;
            Ok((row.get(0)?, row.get(1)?))
        })?;
        Ok((shares, Timestamp::now().duration_since(counted_at).try_into().unwrap_or_default()))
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_across_the_end_of_a_month_counts_in_each_for_its_part() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("store.db")).unwrap();
        let (ada, at) =
            (User::local("ada").unwrap(), |time: &str| time.parse::<Timestamp>().unwrap());
        store
            .write(|transaction| {
                charge_gpu(transaction, &ada, at("2026-01-31T23:00Z"), 3 * 3_600_000)
            })
            .unwrap();
        let hours = |month| store.gpu_time(&ada, at(month)).unwrap().0.as_secs() / 3600;
        assert_eq!([hours("2026-01-01T00:00Z"), hours("2026-02-01T00:00Z")], [1, 2]);
    }
}
