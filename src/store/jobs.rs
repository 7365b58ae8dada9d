//! Jobs, what they wait for, and their inputs.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{Connection, Row, params};
use sha2::{Digest, Sha256};

use super::{
    Attempt, Result, Store,
    attempts::{begin, finish},
    audit::{Entry, record},
    columns::time,
    execute,
    insert::insert,
    lock,
    results::stored_bytes,
    select,
};
use crate::model::{
    Demand, Input, JobId, JobState, Name, Outcome, Plan, Priority, Removal, SandboxId, Ticket, User,
};

pub struct NewJob {
    pub owner: User,
    pub tool: Name,
    pub priority: Priority,
    pub plan: Plan,
    /// In order. With any, the job itself only gathers them.
    pub steps: Vec<Plan>,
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
    pub parent: Option<JobId>,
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
    /// One that joins no other, and that no limit of its owner's holds back.
    pub fn new(owner: User, tool: Name, plan: Plan) -> Self {
        Self {
            owner,
            tool,
            plan,
            priority: Priority::Normal,
            steps: Vec::new(),
            inputs: Vec::new(),
            join: false,
            room: Room::default(),
        }
    }

    pub fn input_bytes(&self) -> u64 {
        self.inputs.iter().map(|input| input.bytes.len() as u64).sum()
    }

    pub(super) fn fingerprint(&self) -> [u8; 32] {
        let mut hash = Sha256::new();
        hash.update(serde_json::to_vec(&(&self.plan, &self.steps)).unwrap_or_default());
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
        announce: impl Fn(Unfinished),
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
                return Ok((Ok(id), Vec::new()));
            }
            if let Some(full) = lack_of_room(transaction, &job.owner, job.room, job.input_bytes())?
            {
                return Ok((Err(full), Vec::new()));
            }
            insert(transaction, job, fingerprint).map(|(id, unfinished)| (Ok(id), unfinished))
        };
        self.write_then(change, |(id, unfinished)| {
            unfinished.into_iter().for_each(announce);
            id
        })
    }

    /// Stores a job that makes `format` from a version of a database.
    pub fn submit_preparation(
        &self,
        job: &NewJob,
        format: &Name,
        announce: impl Fn(Unfinished),
    ) -> Result<JobId> {
        let change = |transaction: &rusqlite::Transaction| {
            let (id, unfinished) = insert(transaction, job, job.fingerprint())?;
            let source = job.plan.database.as_ref();
            let (name, version) = source.map(|source| (&source.name, &source.version)).unzip();
            let sql =
                "INSERT INTO preparations (job, database, version, format) VALUES (?, ?, ?, ?)";
            execute(transaction, sql, params![id, name, version, format])?;
            Ok((id, unfinished))
        };
        self.write_then(change, |(id, unfinished)| {
            unfinished.into_iter().for_each(announce);
            id
        })
    }

    /// Stores a job that the server has done by itself.
    pub fn submit_finished(
        &self,
        job: &NewJob,
        attempt: &Attempt,
        outcome: &Outcome,
    ) -> Result<JobId> {
        self.write(|transaction| {
            let (id, unfinished) = insert(transaction, job, [0; 32])?;
            begin(transaction, unfinished[0].ticket.number, attempt)?;
            finish(transaction, unfinished[0].ticket.number, JobState::Succeeded, outcome)
                .map(|()| id)
        })
    }

    pub fn lack_of_room(&self, owner: &User, room: Room, bytes: u64) -> Result<Option<Full>> {
        Ok(lack_of_room(&lock(&self.reader), owner, room, bytes)?)
    }

    pub fn job(&self, id: &JobId) -> Result<Option<Job>> {
        Ok(self.read("SELECT * FROM jobs WHERE id = ?", [id], job_of)?.pop())
    }

    pub fn steps(&self, parent: &JobId) -> Result<Vec<Job>> {
        self.read("SELECT * FROM jobs WHERE parent = ? ORDER BY number", [parent], job_of)
    }

    pub fn inputs(&self, task: &JobId) -> Result<Vec<Input>> {
        let sql = "SELECT name, inputs.bytes FROM inputs JOIN jobs ON number = job WHERE id = ?";
        self.read(sql, [task], |row| Ok(Input { name: row.get(0)?, bytes: row.get(1)? }))
    }

    pub fn unfinished(&self) -> Result<Vec<Unfinished>> {
        let sql = "SELECT job, waits_for FROM waits WHERE waits_for IN
            (SELECT id FROM jobs INDEXED BY unfinished_jobs WHERE state IN ('queued', 'running'))";
        let mut waits: HashMap<JobId, Vec<JobId>> = HashMap::new();
        for (job, waits_for) in self.read(sql, [], |row| Ok((row.get(0)?, row.get(1)?)))? {
            waits.entry(job).or_default().push(waits_for);
        }
        let sql =
            "SELECT id, number, owner, priority, millicpus, memory, gpu, cancel_requested, vram, parent
            FROM jobs INDEXED BY unfinished_jobs WHERE state IN ('queued', 'running')";
        self.read(sql, [], |row| {
            let ticket = Ticket {
                job: row.get(0)?,
                number: row.get(1)?,
                owner: row.get(2)?,
                priority: row.get(3)?,
                parent: row.get(9)?,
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

    /// With its steps.
    pub fn request_cancel(&self, job: &JobId, announce: impl Fn(JobId)) -> Result<()> {
        let sql = "UPDATE jobs SET cancel_requested = 1 WHERE (id = ?1 OR parent = ?1) AND outcome IS NULL RETURNING id";
        self.write_then(
            |transaction| select(transaction, sql, [job], |row| row.get(0)),
            |jobs| jobs.into_iter().for_each(announce),
        )
    }

    /// Returns how many tasks that is.
    pub fn request_cancel_all(&self, owner: &User, announce: impl Fn(JobId)) -> Result<usize> {
        let sql = "UPDATE jobs SET cancel_requested = 1
            WHERE owner = ? AND state IN ('queued', 'running') RETURNING id, parent IS NULL";
        self.write_then(
            |transaction| select(transaction, sql, [owner], |row| Ok((row.get(0)?, row.get(1)?))),
            |jobs: Vec<(JobId, bool)>| {
                jobs.iter().for_each(|(job, _)| announce(job.clone()));
                jobs.iter().filter(|(_, is_task)| *is_task).count()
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
            WHERE state IN ('queued', 'running') AND ? IN (plan ->> '$.database.name', plan ->> '$.weights.name')";
        self.read(sql, [database], |row| row.get(0))
    }
}

fn job_of(row: &Row) -> rusqlite::Result<Job> {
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
        parent: row.get("parent")?,
        created_at: time(row, "created_at")?,
        updated_at: time(row, "updated_at")?,
        plan: row.get("plan")?,
        outcome: row.get::<_, Option<Outcome>>("outcome")?.unwrap_or_default(),
    })
}

/// `bytes` is what the new job's inputs take.
fn lack_of_room(
    connection: &Connection,
    owner: &User,
    room: Room,
    bytes: u64,
) -> rusqlite::Result<Option<Full>> {
    let sql = "SELECT 1 FROM jobs WHERE owner = ? AND state = 'queued' AND parent IS NULL LIMIT 1 OFFSET ? - 1";
    if let Some(most) = room.max_queued
        && !select(connection, sql, params![owner, most], |_| Ok(()))?.is_empty()
    {
        return Ok(Some(Full::Queue { most }));
    }
    let Some(most) = room.max_storage else { return Ok(None) };
    let used = stored_bytes(connection, owner)?;
    Ok((used + bytes > most).then_some(Full::Storage { used, most }))
}
