//! Jobs from acceptance to outcome: the dispatcher, one job's run, and recovery.

mod board;
mod cards;
mod collect;
mod conclude;
mod dispatcher;
mod events;
pub mod log;
mod metrics;
mod outputs;
mod progress;
mod quota;
mod run;
mod steps;
mod verdict;
mod watch;

use std::{
    collections::HashMap,
    sync::{Arc, Mutex, MutexGuard},
    time::Duration,
};

use tokio::sync::{Notify, mpsc, oneshot};

use crate::{
    host::{blocking, gpus::Gpus, machine},
    model::{JobId, Name, SandboxId, Ticket, User},
    policy::Roster,
    sandbox::Sandboxes,
    schedule::{Place, Pool, Shares},
    store::{self, Alert, Full, Hold, Job, NewJob, Store},
};
pub use board::{Board, Live};
use dispatcher::Dispatcher;
use events::Event;
pub use events::{Snapshot, Wait};
pub use outputs::{add_assessment, queries_file};
pub use quota::explain_storage;

/// What the dispatcher and its jobs share, and the way to ask anything of them.
pub struct Jobs {
    pub store: Store,
    pub sandboxes: Arc<Sandboxes>,
    pub board: Board,
    pub capacity: Pool,
    pub min_free_disk: u64,
    pub gpus: Gpus,
    pub metrics: metrics::Metrics,
    /// Told when the store has a new alert.
    pub alerted: Notify,
    roster: Mutex<Roster>,
    /// With the fault of each card that was set aside.
    holds: Mutex<HashMap<Hold, Option<String>>>,
    /// An attempt that ended while no server ran counts as still running until it is collected.
    /// Each holds a receiver, and no job is judged by its owner's hours until they have gone.
    uncounted: tokio::sync::watch::Sender<()>,
    pub boot: String,
    events: mpsc::UnboundedSender<Event>,
}

impl Jobs {
    /// Starts the dispatcher, with every unfinished job in the store.
    pub async fn start(
        store: Store,
        sandboxes: Arc<Sandboxes>,
        capacity: Pool,
        gpus: Gpus,
        roster: Roster,
        min_free_disk: u64,
    ) -> anyhow::Result<Arc<Self>> {
        let (events, inbox) = mpsc::unbounded_channel();
        let jobs = Arc::new(Self {
            holds: Mutex::new(store.holds()?),
            store,
            sandboxes,
            board: Board::default(),
            capacity,
            min_free_disk,
            gpus,
            metrics: metrics::Metrics::new()?,
            alerted: Notify::new(),
            roster: Mutex::new(roster),
            uncounted: Default::default(),
            boot: machine::boot_id()?,
            events,
        });
        let stored = jobs.with(|Self { store, .. }| {
            store::Result::Ok((store.unfinished()?, store.open_attempts()?, store.shares()?))
        });
        let (unfinished, attempts, (shares, age)) = stored.await?;
        let dispatcher = Dispatcher::new(jobs.clone(), Shares::resume(shares, age));
        tokio::spawn(dispatcher.run(unfinished, attempts, inbox));
        Ok(jobs)
    }

    /// Runs blocking work, such as a use of the store.
    pub async fn with<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let jobs = self.clone();
        blocking(move || work(&jobs)).await
    }

    /// For a step that a job can't go on without. A full disk is waited out.
    async fn insist<T: Send + 'static>(
        self: &Arc<Self>,
        step: impl Fn(&Self) -> store::Result<T> + Send + Sync + 'static,
    ) -> T {
        let step = Arc::new(step);
        loop {
            let step = step.clone();
            match self.with(move |jobs| step(jobs)).await {
                Ok(value) => return value,
                Err(error) => tracing::error!("{error}; trying again"),
            }
            tokio::time::sleep(Duration::from_secs(2)).await;
        }
    }

    fn unfinished(&self, ticket: &Ticket) -> store::Result<Job> {
        Ok(self.store.job(&ticket.job)?.expect("a job's row is never deleted"))
    }

    async fn load(self: &Arc<Self>, ticket: &Ticket) -> Job {
        let ticket = ticket.clone();
        self.insist(move |jobs| jobs.unfinished(&ticket)).await
    }

    /// Returns whether the engine answered.
    async fn sweep(self: Arc<Self>) -> bool {
        let holds_results = |sandbox: SandboxId| {
            // When in doubt, the files stay.
            self.with(move |jobs| jobs.store.holds_results(&sandbox).unwrap_or(true))
        };
        let swept = self.sandboxes.sweep(holds_results).await;
        swept
            .inspect_err(|error| tracing::warn!("can't look for leftover sandboxes: {error}"))
            .is_ok()
    }

    /// For an alert that has been committed.
    fn announce(&self, alert: &Alert) {
        tracing::error!("{}", alert.message);
        self.alerted.notify_one();
    }

    fn send(&self, event: Event) {
        // Only a stopped dispatcher can't be reached, and the next one reads the store.
        let _ = self.events.send(event);
    }

    pub fn is_held(&self, hold: &Hold) -> bool {
        self.holds.lock().unwrap().contains_key(hold)
    }

    /// Blocks.
    pub fn set_hold(&self, hold: Hold, held: bool) -> store::Result<()> {
        self.store.set_hold(&hold, held, || {
            let mut holds = self.holds.lock().unwrap();
            if held {
                holds.entry(hold.clone()).or_default();
            } else {
                holds.remove(&hold);
            }
            self.send(Event::PolicyChanged);
        })
    }

    pub fn cancel_all(&self, owner: &User) -> store::Result<usize> {
        self.store.request_cancel_all(owner, |job| self.send(Event::Cancel(job)))
    }

    pub fn roster(&self) -> MutexGuard<'_, Roster> {
        self.roster.lock().unwrap()
    }

    /// Queued jobs start by the new one. Running ones keep their cards.
    pub fn change_roster(&self, change: impl FnOnce(&mut Roster)) {
        change(&mut self.roster());
        self.send(Event::PolicyChanged);
    }

    /// Blocks until the job is on disk.
    pub fn submit(&self, job: &NewJob) -> store::Result<Result<JobId, Full>> {
        self.store.submit(job, |job| self.send(Event::Accepted(job)))
    }

    /// `None` if it is no longer parked.
    pub fn retry(&self, parked: &JobId, copy: &NewJob) -> store::Result<Option<JobId>> {
        self.store.retry(parked, copy, |job| self.send(Event::Accepted(job)))
    }

    pub fn submit_preparation(&self, job: &NewJob, format: &Name) -> store::Result<JobId> {
        self.store.submit_preparation(job, format, |job| self.send(Event::Accepted(job)))
    }

    /// Blocks until the request is on disk. The job ends soon after.
    pub fn cancel(&self, job: &JobId) -> store::Result<()> {
        self.store.request_cancel(job, |job| self.send(Event::Cancel(job)))
    }

    async fn ask<T>(&self, question: impl FnOnce(oneshot::Sender<T>) -> Event) -> Option<T> {
        let (reply, answer) = oneshot::channel();
        self.send(question(reply));
        answer.await.ok()
    }

    /// `None` once it has left the queue.
    pub async fn why_waiting(&self, job: &JobId) -> Option<(Wait, Option<Place>)> {
        self.ask(|reply| Event::Explain(job.clone(), reply)).await.flatten()
    }

    pub async fn snapshot(&self) -> Snapshot {
        self.ask(Event::Describe).await.unwrap_or_default()
    }

    /// Starts nothing more and removes the spares. Running jobs go on without the server.
    pub async fn stop(&self) -> Snapshot {
        self.ask(Event::Stop).await.unwrap_or_default()
    }
}
