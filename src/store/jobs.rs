//! Jobs, what they wait for, and their inputs.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use serde::Serialize;
use sha2::{Digest, Sha256};

use super::{
    Result, Store,
    audit::record_job,
    columns::{now, time},
    execute, lock, select,
};
use crate::model::{
    DatabaseFiles, Demand, Input, JobId, JobState, Name, Outcome, Plan, Priority, SandboxId,
    Ticket, User,
};

pub struct NewJob {
    pub owner: User,
    pub tool: Name,
    pub priority: Priority,
    pub plan: Plan,
    pub inputs: Vec<Input>,
    /// Whether the owner's identical unfinished job will do.
    pub join: bool,
    /// How many of the owner's jobs may be queued.
    pub max_queued: Option<u32>,
}

pub struct Job {
    pub id: JobId,
    pub owner: User,
    pub tool: Name,
    pub state: JobState,
    pub cancel_requested: bool,
    pub sandbox: Option<SandboxId>,
    pub created_at: Timestamp,
    pub updated_at: Timestamp,
    pub plan: Plan,
    pub outcome: Outcome,
}

/// A job as the dispatcher learns of it.
pub struct Unfinished {
    pub ticket: Ticket,
    /// Those that are unfinished themselves.
    pub waits_for: Vec<JobId>,
    pub cancel_requested: bool,
}

#[derive(Serialize)]
pub struct JobRow {
    pub task_id: JobId,
    pub tool: Name,
    pub state: JobState,
    /// Its inputs, its manifest and its database.
    pub about: String,
    pub created_at: Timestamp,
}

pub struct JobFilter {
    pub state: Option<JobState>,
    pub tool: Option<String>,
    /// The last job of the page before. Its number would tell how many jobs others have run.
    pub after: Option<JobId>,
    pub limit: usize,
}

impl NewJob {
    fn fingerprint(&self) -> [u8; 32] {
        let mut hash = Sha256::new();
        hash.update(serde_json::to_vec(&self.plan).unwrap_or_default());
        for input in &self.inputs {
            hash.update(format!("\0{}\0{}\0", input.name, input.bytes.len()));
            hash.update(&input.bytes);
        }
        hash.finalize().into()
    }
}

impl Store {
    /// Stores the job, and calls `announce` unless it joined one that was already there.
    /// `None` if its owner has too many queued.
    pub fn submit(&self, job: &NewJob, announce: impl FnOnce(Unfinished)) -> Result<Option<JobId>> {
        let fingerprint = job.fingerprint();
        let change = |transaction: &rusqlite::Transaction| {
            let sql = "SELECT id FROM jobs INDEXED BY unfinished_jobs
                WHERE owner = ? AND fingerprint = ? AND state IN ('queued', 'running')
                AND NOT cancel_requested LIMIT 1";
            if job.join
                && let Some(id) =
                    select(transaction, sql, params![job.owner, fingerprint], |row| row.get(0))?
                        .pop()
            {
                return Ok((Some(id), None));
            }
            if queue_is_full(transaction, &job.owner, job.max_queued)? {
                return Ok((None, None));
            }
            let unfinished = insert(transaction, job, fingerprint)?;
            Ok((Some(unfinished.ticket.job.clone()), Some(unfinished)))
        };
        self.write_then(change, |(id, unfinished)| {
            unfinished.map(announce);
            id
        })
    }

    /// Stores a job that makes `format` from a version of a database.
    pub fn submit_preparation(
        &self,
        job: &NewJob,
        format: &Name,
        announce: impl FnOnce(Unfinished),
    ) -> Result<JobId> {
        let change = |transaction: &rusqlite::Transaction| {
            let unfinished = insert(transaction, job, job.fingerprint())?;
            let source = job.plan.database.as_ref();
            let (name, version) = source.map(|source| (&source.name, &source.version)).unzip();
            let sql =
                "INSERT INTO preparations (job, database, version, format) VALUES (?, ?, ?, ?)";
            execute(transaction, sql, params![unfinished.ticket.job, name, version, format])?;
            Ok(unfinished)
        };
        self.write_then(change, |unfinished| {
            let id = unfinished.ticket.job.clone();
            announce(unfinished);
            id
        })
    }

    pub fn queue_is_full(&self, owner: &User, most: Option<u32>) -> Result<bool> {
        Ok(queue_is_full(&lock(&self.reader), owner, most)?)
    }

    pub fn job(&self, id: &JobId) -> Result<Option<Job>> {
        let job = |row: &Row| {
            Ok(Job {
                id: row.get("id")?,
                owner: row.get("owner")?,
                tool: row.get("tool")?,
                state: row.get("state")?,
                cancel_requested: row.get("cancel_requested")?,
                sandbox: row.get("sandbox")?,
                created_at: time(row, "created_at")?,
                updated_at: time(row, "updated_at")?,
                plan: row.get("plan")?,
                outcome: row.get::<_, Option<Outcome>>("outcome")?.unwrap_or_default(),
            })
        };
        Ok(self.read("SELECT * FROM jobs WHERE id = ?", [id], job)?.pop())
    }

    pub fn inputs(&self, job: i64) -> Result<Vec<Input>> {
        self.read("SELECT name, bytes FROM inputs WHERE job = ?", [job], |row| {
            Ok(Input { name: row.get(0)?, bytes: row.get(1)? })
        })
    }

    /// Newest first.
    pub fn jobs_of(&self, owner: &User, filter: &JobFilter) -> Result<Vec<JobRow>> {
        let sql = "SELECT id, tool, state, created_at, concat_ws('; ', plan ->> '$.subject',
            nullif(plan ->> '$.manifest', tool), plan ->> '$.database.name') AS about
            FROM jobs WHERE owner = ?1
            AND number < coalesce((SELECT number FROM jobs WHERE id = ?2 AND owner = ?1), 1 << 62)
            AND (?3 IS NULL OR state = ?3) AND (?4 IS NULL OR tool = ?4)
            ORDER BY number DESC LIMIT ?5";
        self.read(
            sql,
            params![owner, filter.after, filter.state, filter.tool, filter.limit],
            |row| {
                Ok(JobRow {
                    task_id: row.get("id")?,
                    tool: row.get("tool")?,
                    state: row.get("state")?,
                    about: row.get("about")?,
                    created_at: time(row, "created_at")?,
                })
            },
        )
    }

    pub fn unfinished(&self) -> Result<Vec<Unfinished>> {
        let sql = "SELECT job, waits_for FROM waits WHERE waits_for IN
            (SELECT id FROM jobs INDEXED BY unfinished_jobs WHERE state IN ('queued', 'running'))";
        let mut waits: HashMap<JobId, Vec<JobId>> = HashMap::new();
        for (job, waits_for) in self.read(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))? {
            waits.entry(job).or_default().push(waits_for);
        }
        let sql = "SELECT id, number, owner, priority, millicpus, memory, gpu, cancel_requested
            FROM jobs INDEXED BY unfinished_jobs WHERE state IN ('queued', 'running')";
        self.read(sql, [], |row| {
            let ticket = Ticket {
                job: row.get(0)?,
                number: row.get(1)?,
                owner: row.get(2)?,
                priority: row.get(3)?,
                demand: Demand { millicpus: row.get(4)?, memory: row.get(5)?, gpu: row.get(6)? },
            };
            Ok(Unfinished {
                waits_for: waits.remove(&ticket.job).unwrap_or_default(),
                cancel_requested: row.get(7)?,
                ticket,
            })
        })
    }

    pub fn request_cancel(&self, job: &JobId, announce: impl FnOnce()) -> Result<()> {
        let sql =
            "UPDATE jobs SET cancel_requested = 1 WHERE id = ? AND state IN ('queued', 'running')";
        self.write_then(|transaction| execute(transaction, sql, [job]), |_| announce())
    }

    /// Returns how many there were.
    pub fn request_cancel_all(&self, owner: &User, announce: impl Fn(JobId)) -> Result<usize> {
        let sql = "UPDATE jobs SET cancel_requested = 1
            WHERE owner = ? AND state IN ('queued', 'running') RETURNING id";
        self.write_then(
            |transaction| select(transaction, sql, [owner], |row| row.get(0)),
            |jobs: Vec<JobId>| {
                jobs.iter().cloned().for_each(announce);
                jobs.len()
            },
        )
    }

    /// The owners of the unfinished jobs that read any version of a database.
    pub fn owners_reading(&self, database: &Name) -> Result<Vec<User>> {
        let sql = "SELECT DISTINCT owner FROM jobs INDEXED BY unfinished_jobs
            WHERE state IN ('queued', 'running') AND plan ->> '$.database.name' = ?";
        self.read(sql, [database], |row| row.get(0))
    }
}

fn queue_is_full(
    connection: &Connection,
    owner: &User,
    most: Option<u32>,
) -> rusqlite::Result<bool> {
    let sql = "SELECT 1 FROM jobs INDEXED BY unfinished_jobs
        WHERE owner = ? AND state IN ('queued', 'running') AND state = 'queued' LIMIT 1 OFFSET ? - 1";
    Ok(most.is_some() && !select(connection, sql, params![owner, most], |_| Ok(()))?.is_empty())
}

fn insert(
    transaction: &Connection,
    job: &NewJob,
    fingerprint: [u8; 32],
) -> rusqlite::Result<Unfinished> {
    let (id, demand) = (JobId::random(), job.plan.resources.demand());
    execute(
        transaction,
        "INSERT INTO jobs (id, owner, tool, priority, state, fingerprint, millicpus, memory, gpu,
            plan, created_at, updated_at) VALUES (?, ?, ?, ?, 'queued', ?, ?, ?, ?, ?, ?10, ?10)",
        params![
            id,
            job.owner,
            job.tool,
            job.priority,
            fingerprint,
            demand.millicpus,
            demand.memory,
            demand.gpu,
            job.plan,
            now()
        ],
    )?;
    let number = transaction.last_insert_rowid();
    record_job(transaction, number)?;
    for input in &job.inputs {
        let sql = "INSERT INTO inputs (job, name, bytes) VALUES (?, ?, ?)";
        execute(transaction, sql, params![number, input.name, input.bytes])?;
    }
    let mut waits_for = Vec::new();
    if let Some(DatabaseFiles::MadeBy(maker)) =
        job.plan.database.as_ref().map(|database| &database.files)
    {
        execute(transaction, "INSERT INTO waits (job, waits_for) VALUES (?, ?)", [&id, maker])?;
        let sql = "SELECT id FROM jobs WHERE id = ? AND state IN ('queued', 'running')";
        waits_for = select(transaction, sql, [maker], |row| row.get(0))?;
    }
    Ok(Unfinished {
        ticket: Ticket {
            job: id,
            number,
            owner: job.owner.clone(),
            priority: job.priority,
            demand,
        },
        waits_for,
        cancel_requested: false,
    })
}
