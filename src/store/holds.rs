//! What is on hold: the server, a card or a user. A hold lasts until an admin lifts it.

use std::collections::HashMap;

use rusqlite::params;

use super::{Alert, Result, Store, alerts::raise, execute};
use crate::model::{GpuId, User};

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Hold {
    Server,
    Gpu(GpuId),
    User(User),
}

impl Store {
    pub fn set_hold(&self, hold: &Hold, held: bool, announce: impl FnOnce()) -> Result<()> {
        let key = match hold {
            Hold::Server => ["server", ""],
            Hold::Gpu(gpu) => ["gpu", gpu.as_str()],
            Hold::User(user) => ["user", user.as_str()],
        };
        let sql = match held {
            true => "INSERT OR IGNORE INTO holds (kind, name) VALUES (?, ?)",
            false => "DELETE FROM holds WHERE kind = ? AND name = ?",
        };
        self.write_then(|transaction| execute(transaction, sql, key), |_| announce())
    }

    /// Raises the alert and calls `announce`, unless the card is on hold already.
    pub fn set_aside(
        &self,
        gpu: &GpuId,
        fault: &str,
        alert: &Alert,
        announce: impl FnOnce(),
    ) -> Result<()> {
        let change = |transaction: &rusqlite::Transaction| {
            let sql = "INSERT OR IGNORE INTO holds (kind, name, fault) VALUES ('gpu', ?, ?)";
            let is_new = execute(transaction, sql, params![gpu, fault])? > 0;
            is_new.then(|| raise(transaction, alert)).transpose()
        };
        self.write_then(change, |raised| raised.map_or((), |()| announce()))
    }

    /// With the fault of each card that was set aside.
    pub fn holds(&self) -> Result<HashMap<Hold, Option<String>>> {
        let holds = self.read("SELECT kind, name, fault FROM holds", [], |row| {
            let hold = match row.get_ref(0)?.as_str()? {
                "gpu" => Hold::Gpu(row.get(1)?),
                "user" => Hold::User(row.get(1)?),
                _ => Hold::Server,
            };
            Ok((hold, row.get(2)?))
        });
        Ok(holds?.into_iter().collect())
    }
}
