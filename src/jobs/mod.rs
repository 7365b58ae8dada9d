//! Jobs from acceptance to outcome: the dispatcher, one job's run, and recovery.

mod board;
mod collect;
mod dispatcher;
pub mod log;
mod outputs;
mod quota;
mod run;
mod verdict;
mod watch;

use std::{
    collections::HashSet,
    sync::{Arc, Mutex},
};

use tokio::sync::{mpsc, oneshot};

use crate::{
    host::{blocking, gpus::Card, machine},
    model::{JobId, Name, User},
    policy::Policy,
    sandbox::Sandboxes,
    schedule::{Place, Pool},
    store::{self, Hold, NewJob, Store},
};
pub use board::{Board, Live};
use dispatcher::{Dispatcher, Event};
pub use dispatcher::{Snapshot, Wait};
pub use outputs::queries_file;

/// What the dispatcher and its jobs share, and the way to ask anything of them.
pub struct Jobs {
    pub store: Store,
    pub sandboxes: Arc<Sandboxes>,
    pub board: Board,
    pub capacity: Pool,
    pub min_free_disk: u64,
    cards: Vec<Card>,
    policy: Mutex<Arc<Policy>>,
    holds: Mutex<HashSet<Hold>>,
    boot: String,
    events: mpsc::UnboundedSender<Event>,
}

impl Jobs {
    /// Starts the dispatcher, with every unfinished job in the store.
    pub async fn start(
        store: Store,
        sandboxes: Arc<Sandboxes>,
        capacity: Pool,
        cards: Vec<Card>,
        policy: Arc<Policy>,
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
            cards,
            policy: Mutex::new(policy),
            boot: machine::boot_id()?,
            events,
        });
        let (unfinished, attempts) = jobs
            .with(|jobs| store::Result::Ok((jobs.store.unfinished()?, jobs.store.open_attempts()?)))
            .await?;
        tokio::spawn(Dispatcher::new(jobs.clone()).run(unfinished, attempts, inbox));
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

    fn send(&self, event: Event) {
        // Only a stopped dispatcher can't be reached, and the next one reads the store.
        let _ = self.events.send(event);
    }

    pub fn is_held(&self, hold: &Hold) -> bool {
        self.holds.lock().unwrap().contains(hold)
    }

    /// Blocks.
    pub fn set_hold(&self, hold: Hold, held: bool) -> store::Result<()> {
        self.store.set_hold(&hold, held, || {
            let mut holds = self.holds.lock().unwrap();
            if held {
                holds.insert(hold.clone())
            } else {
                holds.remove(&hold)
            };
            self.send(Event::PolicyChanged);
        })
    }

    pub fn cancel_all(&self, owner: &User) -> store::Result<usize> {
        self.store.request_cancel_all(owner, |job| self.send(Event::Cancel(job)))
    }

    pub fn policy(&self) -> Arc<Policy> {
        self.policy.lock().unwrap().clone()
    }

    /// Queued jobs start by the new policy. Running ones keep their cards.
    pub fn set_policy(&self, policy: Arc<Policy>) {
        *self.policy.lock().unwrap() = policy;
        self.send(Event::PolicyChanged);
    }

    /// Blocks until the job is on disk. `None` if its owner has too many queued.
    pub fn submit(&self, job: &NewJob) -> store::Result<Option<JobId>> {
        self.store.submit(job, |job| self.send(Event::Accepted(job)))
    }

    pub fn submit_preparation(&self, job: &NewJob, format: &Name) -> store::Result<JobId> {
        self.store.submit_preparation(job, format, |job| self.send(Event::Accepted(job)))
    }

    /// Blocks until the request is on disk. The job ends soon after.
    pub fn cancel(&self, job: &JobId) -> store::Result<()> {
        self.store.request_cancel(job, || self.send(Event::Cancel(job.clone())))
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
