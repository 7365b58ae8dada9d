//! Jobs, what they wait for, and their inputs.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use sha2::{Digest, Sha256};

use super::{
    Result, Store,
    audit::{Entry, record, record_job},
    columns::{now, time},
    execute, lock,
    results::stored_bytes,
    select,
};
use crate::model::{
    DatabaseFiles, Demand, Input, JobId, JobState, Name, Outcome, Plan, Priority, Removal,
    SandboxId, Ticket, User,
};

pub struct NewJob {
    pub owner: User,
    pub tool: Name,
    pub priority: Priority,
    pub plan: Plan,
    pub inputs: Vec<Input>,
    /// Whether the owner's identical unfinished job will do.
    pub join: bool,
    pub room: Room,
}

/// The limits that a new job's owner must be under.
#[derive(Default, Clone, Copy)]
pub struct Room {
    pub max_queued: Option<u32>,
    pub max_storage: Option<u64>,
}

pub enum Full {
    Queue { most: u32 },
    Storage { used: u64, most: u64 },
}

pub struct Job {
    pub number: i64,
    pub id: JobId,
    pub owner: User,
    pub tool: Name,
    pub state: JobState,
    pub priority: Priority,
    /// How often the server's own faults have had it queued again.
    pub faults: u32,
    /// Of its inputs, log and files.
    pub bytes: u64,
    pub removal: Option<Removal>,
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

impl NewJob {
    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.bytes.len() as u64).sum()
    }

    pub(super) fn fingerprint(&self) -> [u8; 32] {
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
    pub fn submit(
        &self,
        job: &NewJob,
        announce: impl FnOnce(Unfinished),
    ) -> Result<std::result::Result<JobId, Full>> {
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
                let (user, action) = (job.owner.clone(), job.plan.manifest.to_string());
                let entry = Entry {
                    user,
                    event: "joined",
                    action,
                    job: Some(JobId::clone(&id)),
                    detail: None,
                };
                record(transaction, Timestamp::now(), &entry)?;
                return Ok((Ok(id), None));
            }
            if let Some(full) = lack_of_room(transaction, &job.owner, job.room, job.input_bytes())?
            {
                return Ok((Err(full), None));
            }
            let unfinished = insert(transaction, job, fingerprint)?;
            Ok((Ok(unfinished.ticket.job.clone()), Some(unfinished)))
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

    pub fn lack_of_room(&self, owner: &User, room: Room, bytes: u64) -> Result<Option<Full>> {
        Ok(lack_of_room(&lock(&self.reader), owner, room, bytes)?)
    }

    pub fn job(&self, id: &JobId) -> Result<Option<Job>> {
        let job = |row: &Row| {
            Ok(Job {
                id: row.get("id")?,
                owner: row.get("owner")?,
                tool: row.get("tool")?,
                state: row.get("state")?,
                number: row.get("number")?,
                priority: row.get("priority")?,
                faults: row.get("faults")?,
                bytes: row.get("bytes")?,
                removal: row.get("removal")?,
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

    pub fn unfinished(&self) -> Result<Vec<Unfinished>> {
        let sql = "SELECT job, waits_for FROM waits WHERE waits_for IN
            (SELECT id FROM jobs INDEXED BY unfinished_jobs WHERE state IN ('queued', 'running'))";
        let mut waits: HashMap<JobId, Vec<JobId>> = HashMap::new();
        for (job, waits_for) in self.read(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))? {
            waits.entry(job).or_default().push(waits_for);
        }
        let sql =
            "SELECT id, number, owner, priority, millicpus, memory, gpu, cancel_requested, vram
            FROM jobs INDEXED BY unfinished_jobs WHERE state IN ('queued', 'running')";
        self.read(sql, [], |row| {
            let ticket = Ticket {
                job: row.get(0)?,
                number: row.get(1)?,
                owner: row.get(2)?,
                priority: row.get(3)?,
                demand: Demand {
                    millicpus: row.get(4)?,
                    memory: row.get(5)?,
                    gpu: row.get(6)?,
                    vram: row.get(8)?,
                },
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

    pub fn has_unfinished(&self, owner: &User) -> Result<bool> {
        let sql = "SELECT 1 FROM jobs WHERE owner = ? AND state IN ('queued', 'running') LIMIT 1";
        Ok(!self.read(sql, [owner], |_| Ok(()))?.is_empty())
    }

    /// The owners of the unfinished jobs that read any version of a database.
    pub fn owners_reading(&self, database: &Name) -> Result<Vec<User>> {
        let sql = "SELECT DISTINCT owner FROM jobs INDEXED BY unfinished_jobs
            WHERE state IN ('queued', 'running') AND plan ->> '$.database.name' = ?";
        self.read(sql, [database], |row| row.get(0))
    }
}

/// `bytes` is what the new job's inputs take.
fn lack_of_room(
    connection: &Connection,
    owner: &User,
    room: Room,
    bytes: u64,
) -> rusqlite::Result<Option<Full>> {
    let sql = "SELECT 1 FROM jobs WHERE owner = ? AND state = 'queued' LIMIT 1 OFFSET ? - 1";
    if let Some(most) = room.max_queued
        && !select(connection, sql, params![owner, most], |_| Ok(()))?.is_empty()
    {
        return Ok(Some(Full::Queue { most }));
    }
    let Some(most) = room.max_storage else { return Ok(None) };
    let used = stored_bytes(connection, owner)?;
    Ok((used + bytes > most).then_some(Full::Storage { used, most }))
}

pub(super) fn insert(
    transaction: &Connection,
    job: &NewJob,
    fingerprint: [u8; 32],
) -> rusqlite::Result<Unfinished> {
    let (id, demand) = (JobId::random(), job.plan.resources.demand());
    execute(
        transaction,
        "INSERT INTO jobs (id, owner, tool, priority, state, fingerprint, millicpus, memory, gpu,
            vram, bytes, plan, created_at, updated_at)
        VALUES (?, ?, ?, ?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?12, ?12)",
        params![
            id,
            job.owner,
            job.tool,
            job.priority,
            fingerprint,
            demand.millicpus,
            demand.memory,
            demand.gpu,
            demand.vram,
            job.input_bytes(),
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
