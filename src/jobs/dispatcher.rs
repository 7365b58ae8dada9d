//! The one task that owns the queue and the resources in use, and orders every event.
//!
//! A job is blocked (on other jobs), queued, or running. Each running job is a task of its own
//! that reports here by message.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::{mpsc, oneshot, watch};

use super::{Jobs, run::Run};
use crate::{
    model::{Failure, FailureKind, JobId, JobState, Outcome, SandboxId, Ticket},
    sandbox::{RETRY_PAUSE, Spec},
    schedule::{Pool, Queues, Shortage},
    store::{Attempt, Unfinished},
};

const HOUSEKEEPING: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

pub enum Event {
    Accepted(Unfinished),
    Cancel(JobId),
    /// Its outcome is committed. A spare like its sandbox may be worth starting.
    Finished(JobId, Option<Spec>),
    QueuedAgain(Ticket),
    Released(Pool),
    /// What the last server left behind is gone.
    Swept,
    Explain(JobId, oneshot::Sender<Option<Wait>>),
    Describe(oneshot::Sender<Snapshot>),
    Stop(oneshot::Sender<Snapshot>),
}

#[derive(Debug, Clone, Copy)]
pub enum Wait {
    OtherJobs,
    Short(Shortage),
    /// It would fit, but what is free is held for an earlier job.
    Turn,
    DiskSpace,
}

#[derive(Debug, Default)]
pub struct Snapshot {
    pub queued: usize,
    pub running: usize,
    pub free: Pool,
}

pub struct Dispatcher {
    jobs: Arc<Jobs>,
    /// With the number of jobs that each still waits for.
    blocked: HashMap<JobId, (Ticket, usize)>,
    dependents: HashMap<JobId, Vec<JobId>>,
    queues: Queues,
    /// With the way to cancel each.
    running: HashMap<JobId, watch::Sender<bool>>,
    used: Pool,
    disk_is_low: bool,
    /// Until then an orphan may hold any card.
    swept: bool,
}

impl Dispatcher {
    pub fn new(jobs: Arc<Jobs>) -> Self {
        Self {
            jobs,
            blocked: HashMap::new(),
            dependents: HashMap::new(),
            queues: Queues::default(),
            running: HashMap::new(),
            used: Pool::default(),
            disk_is_low: false,
            swept: false,
        }
    }

    pub async fn run(
        mut self,
        unfinished: Vec<Unfinished>,
        attempts: Vec<(JobId, Attempt)>,
        mut inbox: mpsc::UnboundedReceiver<Event>,
    ) {
        self.recover(unfinished, attempts).await;
        let mut housekeeping = tokio::time::interval(HOUSEKEEPING);
        // A container whose creation was under way when the last server died appears late.
        let mut next_sweep = Instant::now() + HOUSEKEEPING / 2;
        loop {
            self.admit();
            tokio::select! {
                Some(event) = inbox.recv() => match event {
                    Event::Stop(reply) => return self.stop(reply).await,
                    event => self.handle(event),
                },
                _ = housekeeping.tick() => {
                    let free_disk = self.jobs.with(|jobs| jobs.sandboxes.folders.free_disk()).await;
                    self.disk_is_low = free_disk.is_ok_and(|free| free < self.jobs.min_free_disk);
                    if Instant::now() >= next_sweep {
                        next_sweep = Instant::now() + SWEEP_EVERY;
                        tokio::spawn(sweep(self.jobs.clone()));
                    }
                }
            }
        }
    }

    /// Follows what was running, queues the rest, and removes what nobody owns.
    async fn recover(&mut self, unfinished: Vec<Unfinished>, attempts: Vec<(JobId, Attempt)>) {
        let mut attempts: HashMap<JobId, Attempt> = attempts.into_iter().collect();
        for job in unfinished {
            let Some(attempt) = attempts.remove(&job.ticket.job) else {
                self.accept(job);
                continue;
            };
            let sandbox =
                self.jobs.sandboxes.adopt(attempt.sandbox.clone(), attempt.gpu.as_ref()).await;
            let share = Pool::of(job.ticket.demand, attempt.gpu.clone());
            let run = self.begin(job.ticket, share, job.cancel_requested);
            tokio::spawn(run.resume(sandbox, attempt));
        }
        let jobs = self.jobs.clone();
        tokio::spawn(async move {
            while !sweep(jobs.clone()).await {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            jobs.send(Event::Swept);
        });
    }

    fn handle(&mut self, event: Event) {
        match event {
            Event::Accepted(job) => self.accept(job),
            Event::Cancel(job) => self.cancel(&job),
            Event::Finished(job, spec) => self.finished(&job, spec),
            Event::QueuedAgain(ticket) => {
                let cancel = self.running.remove(&ticket.job);
                let cancel_requested = cancel.is_some_and(|cancel| *cancel.borrow());
                self.accept(Unfinished { ticket, waits_for: Vec::new(), cancel_requested });
            }
            Event::Swept => self.swept = true,
            Event::Released(share) => self.used.subtract(&share),
            Event::Explain(job, reply) => drop(reply.send(self.explain(&job))),
            Event::Describe(reply) | Event::Stop(reply) => drop(reply.send(self.snapshot())),
        }
    }

    fn accept(&mut self, job: Unfinished) {
        let ticket = job.ticket;
        if job.cancel_requested {
            self.conclude(ticket, JobState::Cancelled, Outcome::default());
        } else if self.jobs.capacity.lacks(ticket.demand).is_some() {
            let message = "This server no longer has the CPUs, memory or GPU that the job was accepted with. Run it again.";
            let failure = Failure::new(FailureKind::Infrastructure, message);
            self.conclude(ticket, JobState::Failed, failure.into());
        } else if job.waits_for.is_empty() {
            self.queues.push(ticket);
        } else {
            for other in &job.waits_for {
                self.dependents.entry(other.clone()).or_default().push(ticket.job.clone());
            }
            self.blocked.insert(ticket.job.clone(), (ticket, job.waits_for.len()));
        }
    }

    fn cancel(&mut self, job: &JobId) {
        let blocked = self.blocked.remove(job).map(|(ticket, _)| ticket);
        if let Some(ticket) = blocked.or_else(|| self.queues.remove(job)) {
            self.conclude(ticket, JobState::Cancelled, Outcome::default());
        } else if let Some(cancel) = self.running.get(job) {
            cancel.send_replace(true);
        }
    }

    fn finished(&mut self, job: &JobId, spec: Option<Spec>) {
        self.running.remove(job);
        // A job whose input failed finds that out as it starts.
        for dependent in self.dependents.remove(job).unwrap_or_default() {
            if let Some((ticket, waits)) = self.blocked.remove(&dependent) {
                match waits {
                    1 => self.queues.push(ticket),
                    _ => drop(self.blocked.insert(dependent, (ticket, waits - 1))),
                }
            }
        }
        // While jobs wait, the engine's time is better spent on their own sandboxes.
        if let Some(spec) = spec.filter(|_| self.queues.waiting() == 0) {
            self.jobs.sandboxes.start_spare(spec);
        }
    }

    fn admit(&mut self) {
        while !self.disk_is_low
            && let Some((ticket, share)) = self.queues.next(&self.free())
        {
            let more_to_come = self.queues.has_like(&ticket);
            tokio::spawn(self.begin(ticket, share, false).start(more_to_come));
        }
        self.jobs.sandboxes.trim_spares(self.free().memory);
    }

    fn begin(&mut self, ticket: Ticket, share: Pool, cancelled: bool) -> Run {
        let (cancel, cancelled) = watch::channel(cancelled);
        self.running.insert(ticket.job.clone(), cancel);
        self.used.add(&share);
        Run::new(self.jobs.clone(), ticket, share, cancelled)
    }

    /// Ends a job that holds nothing.
    fn conclude(&self, ticket: Ticket, state: JobState, outcome: Outcome) {
        let jobs = self.jobs.clone();
        tokio::spawn(async move { jobs.conclude(&ticket, state, outcome, None).await });
    }

    fn free(&self) -> Pool {
        let mut free = self.jobs.capacity.clone();
        free.subtract(&self.used);
        free.gpus.retain(|_| self.swept);
        free
    }

    fn explain(&self, job: &JobId) -> Option<Wait> {
        if self.blocked.contains_key(job) {
            return Some(Wait::OtherJobs);
        }
        let shortage = self.free().lacks(self.queues.get(job)?.demand);
        Some(match shortage {
            _ if self.disk_is_low => Wait::DiskSpace,
            Some(shortage) => Wait::Short(shortage),
            None => Wait::Turn,
        })
    }

    fn snapshot(&self) -> Snapshot {
        Snapshot {
            queued: self.queues.waiting() + self.blocked.len(),
            running: self.running.len(),
            free: self.free(),
        }
    }

    /// Gives the removals that are under way a moment. The next server sweeps up any that aren't done.
    async fn stop(self, reply: oneshot::Sender<Snapshot>) {
        self.jobs.sandboxes.discard_spares();
        let deadline = Instant::now() + Duration::from_secs(10);
        let going_on = || self.running.values().filter(|cancel| !cancel.is_closed()).count();
        while self.jobs.sandboxes.has_more_than(going_on()) && Instant::now() < deadline {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
        let _ = reply.send(Snapshot { running: going_on(), ..self.snapshot() });
    }
}

/// Returns whether the engine answered.
async fn sweep(jobs: Arc<Jobs>) -> bool {
    let holds_results = |sandbox: SandboxId| {
        let jobs = jobs.clone();
        // When in doubt, the files stay.
        async move { jobs.with(move |jobs| jobs.store.holds_results(&sandbox).unwrap_or(true)).await }
    };
    let swept = jobs.sandboxes.sweep(holds_results).await;
    swept.inspect_err(|error| tracing::warn!("can't look for leftover sandboxes: {error}")).is_ok()
}
