//! What an admin has put on hold: the server, a card or a user. A hold lasts until it is lifted.

use std::collections::HashSet;

use super::{Result, Store, execute};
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

    pub fn holds(&self) -> Result<HashSet<Hold>> {
        let holds = self.read("SELECT kind, name FROM holds", [], |row| {
            Ok(match row.get_ref(0)?.as_str()? {
                "gpu" => Hold::Gpu(row.get(1)?),
                "user" => Hold::User(row.get(1)?),
                _ => Hold::Server,
            })
        });
        Ok(holds?.into_iter().collect())
    }
}
