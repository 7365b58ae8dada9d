//! Live news of unfinished jobs, for the calls that wait on them.

use std::{
    collections::{HashMap, VecDeque},
    sync::Mutex,
};

use tokio::sync::watch;

use crate::model::JobId;

const KEPT_LINES: usize = 100;

#[derive(Debug, Default)]
pub struct Live {
    /// `None` while it is queued.
    pub stage: Option<&'static str>,
    /// What its tool is doing, where its manifest says.
    pub activity: Option<String>,
    pub finished: bool,
    /// How many log lines there have been.
    pub lines: u64,
    recent: VecDeque<String>,
}

impl Live {
    pub const STARTING: &str = "starting";
    pub const RUNNING: &str = "running";
    /// The stage of a job that can't get a sandbox.
    pub const NO_ENGINE: &str = "the Docker engine to answer";

    pub(super) fn leave_sandbox(&mut self) {
        (self.stage, self.activity) = (None, None);
    }

    pub fn push(&mut self, line: &str) {
        self.lines += 1;
        if self.recent.len() == KEPT_LINES {
            self.recent.pop_front();
        }
        self.recent.push_back(line.to_owned());
    }

    /// The lines after the first `seen`, as far as they are still kept.
    pub fn lines_after(&self, seen: u64) -> impl Iterator<Item = &str> {
        let new = self.lines.saturating_sub(seen).min(self.recent.len() as u64) as usize;
        self.recent.range(self.recent.len() - new..).map(String::as_str)
    }
}

#[derive(Default)]
pub struct Board(Mutex<HashMap<JobId, watch::Sender<Live>>>);

impl Board {
    pub(super) fn feed(&self, job: &JobId) -> watch::Sender<Live> {
        self.0.lock().unwrap().entry(job.clone()).or_default().clone()
    }

    /// The job may have finished already. So look in the store afterwards, and if it has, call
    /// [`Self::finish`].
    pub fn subscribe(&self, job: &JobId) -> watch::Receiver<Live> {
        self.feed(job).subscribe()
    }

    pub fn stage(&self, job: &JobId) -> Option<&'static str> {
        self.0.lock().unwrap().get(job)?.borrow().stage
    }

    /// Its stage, or what its tool is doing.
    pub fn activity(&self, job: &JobId) -> Option<String> {
        let feeds = self.0.lock().unwrap();
        let live = feeds.get(job)?.borrow();
        live.activity
            .clone()
            .filter(|_| live.stage == Some(Live::RUNNING))
            .or(live.stage.map(str::to_owned))
    }

    pub fn finish(&self, job: &JobId) {
        if let Some(feed) = self.0.lock().unwrap().remove(job) {
            feed.send_modify(|live| live.finished = true);
        }
    }
}
