//! What admins have registered: image pins, databases and tokens.

use std::path::PathBuf;

use jiff::Timestamp;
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

    pub fn add_token(
        &self,
        id: &str,
        hash: &[u8],
        user: &User,
        expires_at: Option<Timestamp>,
    ) -> Result<()> {
        let sql =
            "INSERT INTO tokens (id, hash, user, created_at, expires_at) VALUES (?, ?, ?, ?, ?)";
        let expires_at = expires_at.map(Timestamp::as_millisecond);
        self.write(|transaction| {
            execute(transaction, sql, params![id, hash, user, now(), expires_at]).map(drop)
        })
    }

    pub fn token_user(&self, hash: &[u8]) -> Result<Option<User>> {
        let sql =
            "SELECT user FROM tokens WHERE hash = ? AND (expires_at IS NULL OR expires_at > ?)";
        Ok(self.read(sql, params![hash, now()], |row| row.get(0))?.pop())
    }

    pub fn tokens(&self) -> Result<Vec<TokenRow>> {
        self.read("SELECT * FROM tokens ORDER BY user, created_at", [], |row| {
            let expires = row.get::<_, Option<i64>>("expires_at")?.is_some();
            Ok(TokenRow {
                id: row.get("id")?,
                user: row.get("user")?,
                created_at: time(row, "created_at")?,
                expires_at: expires.then(|| time(row, "expires_at")).transpose()?,
            })
        })
    }

    /// Returns how many tokens had this id or this user.
    pub fn revoke_tokens(&self, which: &str) -> Result<usize> {
        let sql = "DELETE FROM tokens WHERE id = ?1 OR user = ?1";
        self.write(|transaction| execute(transaction, sql, [which]))
    }
}
