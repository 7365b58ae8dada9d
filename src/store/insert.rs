//! Writing a new job, its steps, and what each waits for.

use rusqlite::{Connection, params};

use super::{NewJob, Unfinished, audit::record_job, columns::now, execute, select};
use crate::model::{DatabaseFiles, JobId, Plan, Ticket};

/// Returns the job's id, and the job followed by its steps.
pub(super) fn insert(
    transaction: &Connection,
    job: &NewJob,
    fingerprint: [u8; 32],
) -> rusqlite::Result<(JobId, Vec<Unfinished>)> {
    let mut rows = vec![insert_row(transaction, job, &job.plan, None, &fingerprint)?];
    let Ticket { job: id, number, .. } = rows[0].ticket.clone();
    for input in &job.inputs {
        let sql = "INSERT INTO inputs (job, name, bytes) VALUES (?, ?, ?)";
        execute(transaction, sql, params![number, input.name, input.bytes])?;
    }
    for plan in &job.steps {
        let mut step = insert_row(transaction, job, plan, Some(id.clone()), &[])?;
        if let Some(previous) = rows[1..].last() {
            wait(transaction, &mut step, &previous.ticket.job)?;
        }
        wait(transaction, &mut rows[0], &step.ticket.job)?;
        rows.push(step);
    }
    Ok((id, rows))
}

fn insert_row(
    transaction: &Connection,
    job: &NewJob,
    plan: &Plan,
    parent: Option<JobId>,
    fingerprint: &[u8],
) -> rusqlite::Result<Unfinished> {
    let (id, demand) = (JobId::random(), plan.resources.demand());
    let bytes = if parent.is_none() { job.input_bytes() } else { 0 };
    execute(
        transaction,
        "INSERT INTO jobs (id, owner, tool, priority, state, fingerprint, millicpus, memory, gpu,
            vram, bytes, plan, parent, created_at, updated_at)
        VALUES (?, ?, ?, ?, 'queued', ?, ?, ?, ?, ?, ?, ?, ?, ?13, ?13)",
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
            bytes,
            plan,
            parent,
            now()
        ],
    )?;
    let number = transaction.last_insert_rowid();
    record_job(transaction, number)?;
    let ticket = Ticket {
        job: id,
        number,
        owner: job.owner.clone(),
        priority: job.priority,
        demand,
        parent,
    };
    let mut row = Unfinished { ticket, waits_for: Vec::new(), cancel_requested: false };
    if let Some(DatabaseFiles::MadeBy(maker)) =
        plan.database.as_ref().map(|database| &database.files)
    {
        wait(transaction, &mut row, maker)?;
    }
    Ok(row)
}

fn wait(transaction: &Connection, job: &mut Unfinished, other: &JobId) -> rusqlite::Result<()> {
    execute(
        transaction,
        "INSERT INTO waits (job, waits_for) VALUES (?, ?)",
        [&job.ticket.job, other],
    )?;
    let sql = "SELECT id FROM jobs WHERE id = ? AND state IN ('queued', 'running')";
    job.waits_for.extend(select(transaction, sql, [other], |row| row.get(0))?);
    Ok(())
}
