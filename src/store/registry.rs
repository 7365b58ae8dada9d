//! What admins have registered: image pins and databases.

use std::path::PathBuf;

use rusqlite::params;

use super::{Result, Store, execute};
use crate::model::{ImageId, JobId, JobState, Name, SandboxId};

#[derive(Debug, Clone)]
pub struct Database {
    pub name: Name,
    pub path: PathBuf,
    pub description: Option<String>,
}

#[derive(Clone)]
pub struct Pin {
    pub id: ImageId,
    /// Whether the image says that it can't use a GPU.
    pub cpu_only: bool,
}

pub struct Preparation {
    pub job: JobId,
    pub version: String,
    pub format: Name,
    pub state: JobState,
    pub sandbox: Option<SandboxId>,
}

impl Store {
    pub fn pin(&self, reference: &str, pin: &Pin) -> Result<()> {
        let sql = "INSERT OR REPLACE INTO images (reference, id, cpu_only) VALUES (?, ?, ?)";
        self.write(|transaction| {
            execute(transaction, sql, params![reference, pin.id, pin.cpu_only]).map(drop)
        })
    }

    pub fn pins(&self) -> Result<Vec<(String, Pin)>> {
        self.read("SELECT reference, id, cpu_only FROM images", [], |row| {
            Ok((row.get(0)?, Pin { id: row.get(1)?, cpu_only: row.get(2)? }))
        })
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
}
