//! One attempt at one job: get a sandbox, hand over, watch, collect, commit, clean up.
//!
//! A job that an earlier server started joins at "watch", so recovery has no code of its own.

use std::{path::Path, sync::Arc, time::Duration};

use jiff::Timestamp;
use tokio::sync::watch;

use super::{
    Event, Jobs, Live,
    collect::{Conclusion, collect},
    log,
    verdict::Ending,
    watch::Watcher,
};
use crate::{
    model::{
        Bind, DatabaseFiles, Failure, FailureKind, Input, JobState, Outcome, Plan, Ticket, User,
    },
    sandbox::{Exit, RETRY_PAUSE, Sandbox, Spec},
    schedule::Pool,
    shim::order::Order,
    store::{self, Attempt, AttemptEnd, Job},
};

/// How often a job may lose its sandbox, or get one that never starts it, before it fails.
const MOST_ATTEMPTS: u32 = 3;

/// Programs size their thread pools by the host's CPUs, not by their cap.
const THREAD_VARIABLES: [&str; 5] = [
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "NUMBA_NUM_THREADS",
    "RAYON_NUM_THREADS",
];

pub struct Run {
    jobs: Arc<Jobs>,
    ticket: Ticket,
    share: Pool,
    cancelled: watch::Receiver<bool>,
    feed: watch::Sender<Live>,
}

fn infrastructure(what: &str, error: impl std::fmt::Display) -> Failure {
    let message =
        format!("{what}: {error}. The fault is the server's, not the input's. Tell an admin.");
    Failure::new(FailureKind::Infrastructure, message)
}

impl Run {
    pub fn new(
        jobs: Arc<Jobs>,
        ticket: Ticket,
        share: Pool,
        cancelled: watch::Receiver<bool>,
    ) -> Self {
        let feed = jobs.board.feed(&ticket.job);
        feed.send_modify(|live| live.stage = Some(Live::STARTING));
        Self { jobs, ticket, share, cancelled, feed }
    }

    /// `more_to_come` is how many jobs like it are queued.
    pub async fn start(self, more_to_come: usize) {
        match self.hand_over(more_to_come).await {
            Ok((plan, spec, sandbox, attempt)) => {
                self.follow(plan, Some(spec), sandbox, attempt).await
            }
            Err(failure) => {
                let (state, outcome) = match failure {
                    Some(failure) => (JobState::Failed, failure.into()),
                    None => (JobState::Cancelled, Outcome::default()),
                };
                self.jobs.conclude(&self.ticket, state, outcome, None).await;
                self.jobs.send(Event::Released(self.share));
            }
        }
    }

    pub async fn resume(self, sandbox: Sandbox, attempt: Attempt) {
        let job = self.jobs.load(&self.ticket).await;
        self.follow(job.plan, None, sandbox, attempt).await;
    }

    /// The error is `None` for a job that was cancelled first.
    async fn hand_over(
        &self,
        more_to_come: usize,
    ) -> Result<(Plan, Spec, Sandbox, Attempt), Option<Failure>> {
        let job = self.jobs.load(&self.ticket).await;
        let plan = job.plan;
        if self.jobs.policy().rights(&self.ticket.owner).is_in_no_group() {
            return Err(Some(Failure::new(
                FailureKind::Forbidden,
                "The policy no longer has you in any group.",
            )));
        }
        let gpu = self.share.gpus.first().cloned();
        if gpu.is_some() {
            let owner = self.ticket.owner.clone();
            let hours = self.jobs.insist(move |jobs| jobs.gpu_hours(&owner)).await;
            if hours.is_spent() {
                return Err(Some(Failure::new(FailureKind::QuotaExceeded, hours.explain())));
            }
        }
        let spec = Spec::new(&plan, gpu.clone(), self.database_binds(&plan).await?);
        let mut sandbox = self.acquire(&spec, more_to_come).await?;

        let attempt = Attempt {
            sandbox: sandbox.id.clone(),
            gpu,
            boot: self.jobs.boot.clone(),
            started_at: Timestamp::now(),
            stop_reason: None,
        };
        let (number, folder) = (self.ticket.number, sandbox.folder.clone());
        let arguments = Input {
            name: "arguments.json".into(),
            bytes: serde_json::Value::from(plan.arguments.clone()).to_string().into_bytes(),
        };
        let recorded = self.jobs.with(move |jobs| {
            let mut inputs = jobs.store.inputs(number)?;
            inputs.push(arguments);
            folder.write_inputs(&inputs)?;
            jobs.store.begin_attempt(number, &attempt)?;
            anyhow::Ok(attempt)
        });
        match recorded.await {
            Ok(attempt) => {
                // A cancelled job's shim gets no order, and is killed as soon as it is watched.
                if !*self.cancelled.borrow() {
                    sandbox.hand_over(&order(&plan)).await;
                }
                Ok((plan, spec, sandbox, attempt))
            }
            Err(error) => {
                sandbox.discard().await;
                Err(Some(infrastructure("The job's inputs could not be written", error)))
            }
        }
    }

    async fn database_binds(&self, plan: &Plan) -> Result<Vec<Bind>, Failure> {
        let Some(database) = &plan.database else {
            return Ok(Vec::new());
        };
        let maker = match &database.files {
            DatabaseFiles::Original(binds) => return Ok(binds.clone()),
            DatabaseFiles::MadeBy(maker) => maker.clone(),
        };
        let maker = self.jobs.insist(move |jobs| jobs.store.job(&maker)).await;
        match maker {
            Some(Job { state: JobState::Succeeded, sandbox: Some(sandbox), .. }) => {
                Ok(vec![Bind {
                    source: self.jobs.sandboxes.folders.of(&sandbox).out(),
                    target: Path::new("/db").join(database.name.as_str()),
                }])
            }
            other => {
                let cause = other.and_then(|maker| maker.outcome.failure);
                let cause = cause.unwrap_or_else(|| {
                    Failure::new(FailureKind::Infrastructure, "It was removed.")
                });
                let message = format!(
                    "The database {} could not be prepared for {}. Try another engine, or tell an admin. {}",
                    database.name, plan.manifest, cause.message
                );
                Err(Failure { kind: FailureKind::Infrastructure, message, ..cause })
            }
        }
    }

    /// A start that fails while the engine doesn't answer isn't held against the job.
    async fn acquire(&self, spec: &Spec, more_to_come: usize) -> Result<Sandbox, Option<Failure>> {
        let sandboxes = &self.jobs.sandboxes;
        let mut failures = 0;
        loop {
            let error =
                match sandboxes.acquire(spec, if failures == 0 { more_to_come } else { 0 }).await {
                    Ok(sandbox) => return Ok(sandbox),
                    Err(error) => error,
                };
            failures += 1;
            while !*self.cancelled.borrow() && !sandboxes.engine_answers().await {
                failures = 0;
                self.stage(Live::NO_ENGINE);
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            if *self.cancelled.borrow() {
                return Err(None);
            }
            if failures == MOST_ATTEMPTS {
                return Err(Some(infrastructure("The sandbox could not be started", error)));
            }
        }
    }

    fn stage(&self, stage: &'static str) {
        self.feed.send_modify(|live| live.stage = Some(stage));
    }

    async fn follow(self, plan: Plan, spec: Option<Spec>, mut sandbox: Sandbox, attempt: Attempt) {
        self.stage(Live::RUNNING);
        let mut log = log::Writer::new(sandbox.folder.clone());
        let mut stop_reason = attempt.stop_reason;
        let ending = if attempt.boot == self.jobs.boot {
            let watcher = Watcher {
                jobs: &self.jobs,
                owner: &self.ticket.owner,
                resources: plan.resources,
                cancelled: self.cancelled.clone(),
                feed: &self.feed,
            };
            let ending;
            (ending, stop_reason, log) = watcher.watch(&mut sandbox, &attempt, log).await;
            ending
        } else {
            // Its files weren't synced before the machine went down, whatever its shim reported.
            Ending::Silent { exit: Exit::Lost, started: true }
        };
        if matches!(ending, Ending::Silent { .. }) {
            sandbox.kill().await;
        }

        if matches!(ending, Ending::Silent { exit: Exit::Lost, .. }) {
            let id = sandbox.id.clone();
            self.jobs.insist(move |jobs| jobs.store.waive_charge(&id)).await;
        }

        self.stage("collecting results");
        let (folder, cancelled) = (sandbox.folder.clone(), *self.cancelled.borrow());
        let conclusion =
            self.jobs.with(move |_| collect(&folder, &plan, &log, ending, stop_reason, cancelled));
        let conclusion = self.limit_attempts(conclusion.await).await;
        let Self { jobs, ticket, share, feed, .. } = self;

        // CPUs are free on the shim's word. Memory and the card wait for the engine's.
        // A card's CPUs stay with it, or jobs without one would take them first.
        let early = if share.gpus.is_empty() { share.millicpus } else { 0 };
        jobs.send(Event::Released(Pool { millicpus: early, ..Pool::default() }));
        let keep_results = matches!(conclusion, Conclusion::Ended(..));
        match conclusion {
            Conclusion::Ended(state, outcome) => {
                // Nobody prepares a database twice, so that needs no spare.
                let spare = spec.filter(|_| ticket.owner != User::server());
                jobs.conclude(&ticket, state, *outcome, spare).await;
            }
            Conclusion::Again(ending) => {
                let number = ticket.number;
                jobs.insist(move |jobs| jobs.store.queue_again(number, ending)).await;
                feed.send_modify(|live| live.stage = None);
                jobs.send(Event::QueuedAgain(ticket));
            }
        }
        sandbox.end().await;
        jobs.send(Event::Released(Pool { millicpus: share.millicpus - early, ..share }));
        sandbox.remove(keep_results).await;
    }

    async fn limit_attempts(&self, conclusion: Conclusion) -> Conclusion {
        let Conclusion::Again(ending) = conclusion else {
            return conclusion;
        };
        let number = self.ticket.number;
        let earlier = self.jobs.insist(move |jobs| jobs.store.count_attempts(number, ending)).await;
        // A sandbox also goes unused when the server is killed, which is no fault of the job's.
        let most = if ending == AttemptEnd::Lost { MOST_ATTEMPTS } else { 10 * MOST_ATTEMPTS };
        if earlier + 1 < most {
            return conclusion;
        }
        let failure = infrastructure(
            "The job was given up",
            format_args!("it lost its sandbox {most} times"),
        );
        Conclusion::Ended(JobState::Failed, Box::new(failure.into()))
    }
}

fn order(plan: &Plan) -> Order {
    let threads = plan.resources.threads().to_string();
    let threads = THREAD_VARIABLES.map(|name| (name.to_owned(), threads.clone()));
    Order {
        command: plan.command.clone(),
        env: threads.into_iter().chain(plan.env.clone()).collect(),
        timeout: plan.resources.timeout,
        disk_bytes: plan.resources.disk,
    }
}

impl Jobs {
    /// For a step that a job can't go on without. A full disk is waited out.
    pub(super) async fn insist<T: Send + 'static>(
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

    async fn load(self: &Arc<Self>, ticket: &Ticket) -> Job {
        let id = ticket.job.clone();
        let job = self.insist(move |jobs| jobs.store.job(&id)).await;
        job.expect("an unfinished job is never deleted")
    }

    /// Commits an outcome, and then tells those who wait for it.
    pub(super) async fn conclude(
        self: &Arc<Self>,
        ticket: &Ticket,
        state: JobState,
        outcome: Outcome,
        spare: Option<Spec>,
    ) {
        let number = ticket.number;
        self.insist(move |jobs| jobs.store.finish(number, state, &outcome)).await;
        // In this order, the caller's next call finds the spare.
        self.send(Event::Finished(ticket.job.clone(), spare));
        self.board.finish(&ticket.job);
    }
}
