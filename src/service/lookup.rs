//! A user's own jobs: their state, results and logs. Anyone else's job doesn't exist.

use std::{sync::Arc, time::Duration};

use serde::Serialize;
use tokio::sync::watch;

use super::Service;
use crate::{
    jobs::{Live, Wait, log},
    model::{FileView, JobId, JobState, JobView, Refusal, Removal, User, text},
    sandbox::Folder,
    schedule::{Obstacle, Place, Shortage},
    store::{Job, JobFilter, JobRow},
};

const CANCEL_PATIENCE: Duration = Duration::from_secs(15);
const FILE_LIST_BYTES: usize = 1200;
const LOG_PAGE_BYTES: usize = 8000;

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Status,
    Result,
}

pub struct LogQuery {
    pub keyword: Option<String>,
    pub tail: usize,
    /// Reads on from this byte, where otherwise the last lines are given.
    pub offset: Option<u64>,
}

#[derive(Serialize)]
pub struct JobPage {
    pub tasks: Vec<JobRow>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next_cursor: Option<JobId>,
}

#[derive(Serialize)]
pub struct LogPage {
    task_id: JobId,
    state: JobState,
    log: String,
    /// Matching lines that come before this page.
    #[serde(skip_serializing_if = "Option::is_none")]
    earlier_lines: Option<usize>,
    next_offset: u64,
}

/// Every way to a job leads through here.
fn only_own(job: Option<Job>, user: &User, id: &JobId) -> Result<Job, Refusal> {
    let job = job.filter(|job| job.owner == *user && job.parent.is_none());
    let job = job.ok_or_else(|| {
        Refusal::not_found(format!(
            "You have no task {id}. list_tasks, or `fumehood jobs`, shows yours."
        ))
    })?;
    let gone = match job.removal {
        None => return Ok(job),
        Some(Removal::Expired) => "expired",
        Some(Removal::Deleted) => "were deleted",
    };
    Err(Refusal::not_found(format!(
        "The inputs and results of task {id} ({}) {gone} at {:.0}. Run it again if you need them.",
        job.state, job.updated_at
    )))
}

impl Service {
    /// Blocks.
    pub(super) fn own_job(&self, user: &User, id: &JobId) -> Result<Job, Refusal> {
        only_own(self.store().job(id)?, user, id)
    }

    /// News of a job until it finishes.
    pub async fn watch(
        self: &Arc<Self>,
        user: &User,
        id: &JobId,
    ) -> Result<watch::Receiver<Live>, Refusal> {
        let (user, id) = (user.clone(), id.clone());
        self.with(move |service| {
            let news = service.jobs.board.subscribe(&id);
            let job = service.store().job(&id)?;
            if job.as_ref().is_none_or(|job| job.state.is_finished()) {
                service.jobs.board.finish(&id);
            }
            only_own(job, &user, &id).map(|_| news)
        })
        .await
    }

    pub async fn view(
        self: &Arc<Self>,
        user: &User,
        id: &JobId,
        detail: Detail,
    ) -> Result<JobView, Refusal> {
        let (user, job) = (user.clone(), id.clone());
        let (next, vram, mut view) = self
            .with(move |service| {
                let job = service.own_job(&user, &job)?;
                let steps = if job.state == JobState::Queued {
                    service.store().steps(&job.id)?
                } else {
                    Vec::new()
                };
                let next = steps.iter().find(|step| !step.state.is_finished()).unwrap_or(&job);
                Ok::<_, Refusal>((
                    next.id.clone(),
                    next.plan.resources.vram,
                    service.describe_job(job, detail)?,
                ))
            })
            .await?;
        if view.state == JobState::Queued {
            let stage = self.jobs.board.stage(id);
            view.waiting_for = Some(match self.jobs.why_waiting(&next).await {
                Some((wait, place)) => explain(wait, place, vram),
                None => stage
                    .filter(|stage| *stage == Live::NO_ENGINE)
                    .unwrap_or("its sandbox to start")
                    .to_owned(),
            });
        }
        Ok(view)
    }

    /// Those that hold a job's log and files, in the order of its steps.
    pub(super) fn folders_of(&self, job: i64) -> Result<Vec<Folder>, Refusal> {
        Ok(self
            .store()
            .sandboxes_of(job)?
            .iter()
            .map(|id| self.jobs.sandboxes.folders.of(id))
            .collect())
    }

    fn describe_job(&self, job: Job, detail: Detail) -> Result<JobView, Refusal> {
        let Job { id, state, plan, outcome, .. } = job;
        let with_result = detail == Detail::Result;
        let mut warnings = plan.warnings;
        warnings.extend(outcome.warnings.into_iter().filter(|_| with_result));

        let mut room = FILE_LIST_BYTES;
        let files =
            outcome.files.iter().filter(|_| with_result).map(|file| FileView::new(&id, file));
        let fits = |file: &FileView| {
            room = room.saturating_sub(file.name.len() + file.uri.len() + 50);
            room > 0
        };
        let files: Vec<FileView> = files.take_while(fits).collect();
        if with_result && files.len() < outcome.files.len() {
            let count = outcome.files.len();
            warnings.push(format!(
                "There are {count} files. read_task_file with no path lists them all."
            ));
        }

        // With nothing parsed, what the tool printed is its answer.
        let answers_in_log = state == JobState::Succeeded
            && plan.outputs.values().all(|output| output.parse.is_none());
        let shows_log = state == JobState::Running || with_result && answers_in_log;
        let folder = if shows_log { self.folders_of(job.number)?.pop() } else { None };
        let next = match state {
            JobState::Queued | JobState::Running => {
                Some("It goes on by itself. Call get_task_result with this task_id to wait for it.")
            }
            JobState::Succeeded if !with_result => Some("get_task_result has the result."),
            _ => None,
        };
        Ok(JobView {
            tool: job.tool,
            state,
            cached: false,
            waiting_for: None,
            stage: (state == JobState::Running)
                .then(|| self.jobs.board.activity(&id).unwrap_or_else(|| Live::RUNNING.into())),
            failure: outcome.failure,
            result: (with_result && state == JobState::Succeeded).then_some(outcome.result),
            files,
            warnings,
            log_tail: folder.map(|folder| log::tail(&folder, log::TAIL_BYTES)).unwrap_or_default(),
            usage: outcome.usage,
            created_at: job.created_at,
            updated_at: job.updated_at,
            next: next.map(str::to_owned),
            task_id: id,
        })
    }

    /// A job that has already finished stays as it is.
    pub async fn cancel(self: &Arc<Self>, user: &User, id: &JobId) -> Result<JobView, Refusal> {
        let mut news = self.watch(user, id).await?;
        let job = id.clone();
        self.with(move |service| service.jobs.cancel(&job)).await?;
        let _ = tokio::time::timeout(CANCEL_PATIENCE, async {
            news.wait_for(|live| live.finished).await.is_ok()
        })
        .await;
        self.view(user, id, Detail::Status).await
    }

    pub async fn list_jobs(
        self: &Arc<Self>,
        user: &User,
        filter: JobFilter,
    ) -> Result<JobPage, Refusal> {
        let (user, limit) = (user.clone(), filter.limit);
        let one_more = JobFilter { limit: limit + 1, ..filter };
        let mut tasks = self.with(move |service| service.store().jobs_of(&user, &one_more)).await?;
        let more = tasks.len() > limit;
        tasks.truncate(limit);
        let next_cursor = tasks.last().filter(|_| more).map(|last| last.task_id.clone());
        Ok(JobPage { tasks, next_cursor })
    }

    pub async fn log(
        self: &Arc<Self>,
        user: &User,
        id: &JobId,
        query: LogQuery,
    ) -> Result<LogPage, Refusal> {
        let (user, id) = (user.clone(), id.clone());
        self.with(move |service| {
            let job = service.own_job(&user, &id)?;
            let start = query.offset.unwrap_or(0);
            let bytes = log::read_from(&service.folders_of(job.number)?, start).unwrap_or_default();
            let (lines, earlier_lines, read) = query.select(&bytes);
            Ok(LogPage {
                task_id: id,
                state: job.state,
                log: lines.concat(),
                earlier_lines,
                next_offset: start + read as u64,
            })
        })
        .await
    }
}

impl LogQuery {
    /// Returns the lines, how many matches come before them, and how many bytes are dealt with.
    fn select(&self, bytes: &[u8]) -> (Vec<String>, Option<usize>, usize) {
        let keyword = self.keyword.as_deref().unwrap_or_default().to_lowercase();
        let mut end = 0;
        let lines = bytes.split_inclusive(|&byte| byte == b'\n').map(|line| {
            end += line.len();
            (String::from_utf8_lossy(line).into_owned(), end)
        });
        let matches = lines.filter(|(line, _)| line.to_lowercase().contains(&keyword));
        let mut spent = 0;
        let mut fits = |line: &String| {
            let first = spent == 0;
            spent += line.len() + 1;
            first || spent <= LOG_PAGE_BYTES
        };
        if self.offset.is_some() {
            let page: Vec<_> = matches.take_while(|(line, _)| fits(line)).collect();
            let read = page.last().map_or(bytes.len(), |(_, end)| *end);
            return (page.into_iter().map(|(line, _)| line).collect(), None, read);
        }
        let mut all: Vec<String> = matches.map(|(line, _)| line).collect();
        let earlier =
            all.len() - all.iter().rev().take(self.tail).take_while(|line| fits(line)).count();
        (all.split_off(earlier), Some(earlier).filter(|&count| count > 0), bytes.len())
    }
}

fn explain(wait: Wait, place: Option<Place>, vram: u64) -> String {
    let reason = match wait {
        Wait::OtherJobs => "its database to be prepared for this engine, which happens once",
        Wait::Behind(Obstacle::OwnJobs(most)) => {
            &format!("one of your own jobs to end, since you may run {most} at once")
        }
        Wait::Behind(Obstacle::Short(Shortage::Gpu)) if vram > 0 => {
            &format!("a free GPU with {} of memory", text::size(vram))
        }
        Wait::Behind(Obstacle::Short(Shortage::Gpu)) => "a free GPU",
        Wait::OtherPrograms => "a GPU that programs outside fumehood aren't using",
        Wait::AnotherAttempt => "another attempt, after a fault of the server's",
        Wait::Behind(Obstacle::Short(Shortage::Memory)) => "running jobs to free memory",
        Wait::Behind(Obstacle::Short(Shortage::Cpus)) => "running jobs to free CPUs",
        Wait::Drained => "an admin to resume the server, which is drained",
        Wait::NoCard => {
            "an admin to resume a GPU that you may use, or to mend one or grant you one"
        }
        Wait::Turn => "an earlier job to start",
        Wait::DiskSpace => "an admin to free disk space on the server",
    };
    match place {
        None | Some(Place { own_jobs_ahead: 0, other_users_waiting: 0 }) => reason.to_owned(),
        Some(Place { own_jobs_ahead, other_users_waiting }) => {
            format!(
                "{reason} (yours ahead of it: {own_jobs_ahead}; other users waiting: {other_users_waiting})"
            )
        }
    }
}
