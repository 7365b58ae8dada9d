//! A page of one user's jobs, at a cost that doesn't grow with their history.

use jiff::Timestamp;
use rusqlite::params;
use serde::Serialize;

use super::{Result, Store, columns::time};
use crate::model::{JobId, JobState, Name, Removal, User};

#[derive(Serialize)]
pub struct JobRow {
    pub task_id: JobId,
    pub tool: Name,
    pub state: JobState,
    /// Its inputs, its manifest and its database.
    pub about: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub results: Option<Removal>,
    pub created_at: Timestamp,
}

pub struct JobFilter {
    pub state: Option<JobState>,
    pub tool: Option<String>,
    /// The last job of the page before. Its number would tell how many jobs others have run.
    pub after: Option<JobId>,
    pub limit: usize,
}

impl Store {
    /// Newest first.
    pub fn jobs_of(&self, owner: &User, filter: &JobFilter) -> Result<Vec<JobRow>> {
        // Each index has the state before the number, so a page is taken from each state.
        let of_tool = if filter.tool.is_some() { "tool = ?3" } else { "?3 IS NULL" };
        let page_of = |state: JobState| {
            format!(
                "SELECT * FROM (SELECT number FROM jobs WHERE owner = ?1 AND {of_tool} AND state = '{state}' AND parent IS NULL
                AND number < coalesce((SELECT number FROM jobs WHERE id = ?2 AND owner = ?1), 1 << 62)
                ORDER BY number DESC LIMIT ?4)"
            )
        };
        let states = JobState::ALL
            .into_iter()
            .filter(|state| filter.state.is_none_or(|only| only == *state));
        let sql = format!(
            "SELECT id, tool, state, removal, created_at, concat_ws('; ', plan ->> '$.subject',
                nullif(plan ->> '$.manifest', tool), plan ->> '$.database.name') AS about
            FROM jobs WHERE number IN ({}) ORDER BY number DESC LIMIT ?4",
            Vec::from_iter(states.map(page_of)).join(" UNION ALL ")
        );
        self.read(&sql, params![owner, filter.after, filter.tool, filter.limit], |row| {
            Ok(JobRow {
                task_id: row.get("id")?,
                tool: row.get("tool")?,
                state: row.get("state")?,
                about: row.get("about")?,
                results: row.get("removal")?,
                created_at: time(row, "created_at")?,
            })
        })
    }
}
