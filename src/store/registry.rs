//! What admins have registered: image pins, databases and tokens.

use std::path::PathBuf;

use rusqlite::params;

use super::{
    Result, Store,
    columns::{now, time},
    execute,
};
use crate::model::{ImageId, JobId, JobState, Name, SandboxId, User, admin::TokenRow};

#[derive(Debug, Clone)]
pub struct Database {
    pub name: Name,
    pub path: PathBuf,
    pub description: Option<String>,
}

pub struct Preparation {
    pub job: JobId,
    pub version: String,
    pub format: Name,
    pub state: JobState,
    pub sandbox: Option<SandboxId>,
}

impl Store {
    pub fn pin(&self, reference: &str, id: &ImageId) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO images (reference, id) VALUES (?, ?)";
        self.write(|transaction| execute(transaction, sql, params![reference, id]).map(drop))
    }

    pub fn pins(&self) -> Result<Vec<(String, ImageId)>> {
        self.read("SELECT reference, id FROM images", [], |row| Ok((row.get(0)?, row.get(1)?)))
    }

    pub fn put_database(&self, database: &Database) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO databases (name, path, description) VALUES (?, ?, ?)";
        let values = params![database.name, database.path.to_str(), database.description];
        self.write(|transaction| execute(transaction, sql, values).map(drop))
    }

    pub fn databases(&self) -> Result<Vec<Database>> {
        self.read("SELECT name, path, description FROM databases ORDER BY name", [], |row| {
            Ok(Database {
                name: row.get(0)?,
                path: row.get::<_, String>(1)?.into(),
                description: row.get(2)?,
            })
        })
    }

    pub fn remove_database(&self, name: &Name) -> Result<()> {
        let sql = "DELETE FROM databases WHERE name = ?";
        self.write(|transaction| execute(transaction, sql, [name]).map(drop))
    }

    pub fn preparations(&self, database: &Name) -> Result<Vec<Preparation>> {
        let sql =
            "SELECT job, version, format, state, sandbox FROM preparations JOIN jobs ON id = job
            WHERE database = ?";
        self.read(sql, [database], |row| {
            Ok(Preparation {
                job: row.get(0)?,
                version: row.get(1)?,
                format: row.get(2)?,
                state: row.get(3)?,
                sandbox: row.get(4)?,
            })
        })
    }

    pub fn forget_preparation(&self, job: &JobId) -> Result<()> {
        self.write(|transaction| {
            execute(transaction, "DELETE FROM preparations WHERE job = ?", [job])?;
            execute(transaction, "UPDATE jobs SET sandbox = NULL WHERE id = ?", [job]).map(drop)
        })
    }

    pub fn add_token(&self, id: &str, hash: &[u8], user: &User) -> Result<()> {
        let sql = "INSERT INTO tokens (id, hash, user, created_at) VALUES (?, ?, ?, ?)";
        self.write(|transaction| {
            execute(transaction, sql, params![id, hash, user, now()]).map(drop)
        })
    }

    pub fn token_user(&self, hash: &[u8]) -> Result<Option<User>> {
        Ok(self.read("SELECT user FROM tokens WHERE hash = ?", [hash], |row| row.get(0))?.pop())
    }

    pub fn tokens(&self) -> Result<Vec<TokenRow>> {
        self.read("SELECT id, user, created_at FROM tokens ORDER BY user, created_at", [], |row| {
            Ok(TokenRow {
                id: row.get(0)?,
                user: row.get(1)?,
                created_at: time(row, "created_at")?,
            })
        })
    }

    /// Returns how many tokens had this id or this user.
    pub fn revoke_tokens(&self, which: &str) -> Result<usize> {
        let sql = "DELETE FROM tokens WHERE id = ?1 OR user = ?1";
        self.write(|transaction| execute(transaction, sql, [which]))
    }
}
