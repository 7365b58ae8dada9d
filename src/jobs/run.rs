//! One attempt at one job: get a sandbox, hand over, watch, collect, commit, clean up.
//!
//! A job that an earlier server started joins at "watch", so recovery has no code of its own.

use std::{path::Path, sync::Arc};

use jiff::Timestamp;
use tokio::sync::watch;

use super::{
    Event, Jobs, Live,
    collect::{Conclusion, collect},
    log,
    progress::Progress,
    verdict::Ending,
    watch::Watcher,
};
use crate::{
    host::gpus::Condition,
    model::{
        Bind, DatabaseFiles, DatabaseUse, Failure, FailureKind, Input, JobState, Plan, Ticket,
    },
    sandbox::{Exit, RETRY_PAUSE, Sandbox, Spec},
    schedule::Pool,
    shim::order::Order,
    store::{Attempt, Job},
};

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

impl Run {
    pub fn new(
        jobs: Arc<Jobs>,
        ticket: Ticket,
        share: Pool,
        cancelled: watch::Receiver<bool>,
    ) -> Self {
        let feed = jobs.board.feed(ticket.task());
        feed.send_modify(|live| live.stage = Some(Live::STARTING));
        Self { jobs, ticket, share, cancelled, feed }
    }

    /// `more_to_come` is how many jobs like it are queued.
    pub async fn start(self, more_to_come: usize) {
        match self.hand_over(more_to_come).await {
            Ok((plan, spec, sandbox, attempt)) => {
                self.follow(plan, Some(spec), sandbox, attempt).await
            }
            Err(conclusion) => {
                self.jobs.conclude(&self.ticket, conclusion, None).await;
                self.jobs.send(Event::Released(self.share));
            }
        }
    }

    pub async fn resume(self, sandbox: Sandbox, attempt: Attempt, uncounted: watch::Receiver<()>) {
        let job = self.jobs.load(&self.ticket).await;
        let has_ended = attempt.gpu.is_some() && !sandbox.is_running().await;
        let _uncounted = has_ended.then_some(uncounted);
        self.follow(job.plan, None, sandbox, attempt).await;
    }

    async fn hand_over(
        &self,
        more_to_come: usize,
    ) -> Result<(Plan, Spec, Sandbox, Attempt), Conclusion> {
        if self.ticket.demand.gpu {
            self.jobs.uncounted.closed().await;
        }
        let ticket = self.ticket.clone();
        let job =
            self.jobs.insist(move |jobs| Ok((jobs.unfinished(&ticket)?, jobs.objection(&ticket)?)));
        let (Job { plan, created_at, faults, .. }, objection) = job.await;
        objection.map_or(Ok(()), |failure| Err(Conclusion::failed(failure)))?;
        let earlier = self.earlier_steps().await?;
        let gpu = self.share.gpus.first().map(|card| card.id.clone());
        let mut binds = Vec::new();
        for database in plan.database.iter().chain(&plan.weights) {
            binds.extend(self.binds(&plan, database).await.map_err(Conclusion::failed)?);
        }
        let preload =
            plan.preload.then(|| Order { ahead: true, input: String::new(), ..order(&plan) });
        let spec = Spec::new(&plan, gpu.clone(), binds, preload);
        let mut sandbox = self.acquire(&spec, more_to_come).await?;
        if !self.card_is_idle(sandbox.is_preloaded).await {
            sandbox.discard().await;
            return Err(Conclusion::Unused);
        }
        if faults == 0 && earlier.is_empty() {
            self.jobs
                .metrics
                .waits
                .observe(Timestamp::now().duration_since(created_at).as_secs_f64());
        }

        let attempt = Attempt {
            sandbox: sandbox.id.clone(),
            gpu,
            boot: self.jobs.boot.clone(),
            started_at: Timestamp::now(),
            stop_reason: None,
        };
        let (number, task, folder) =
            (self.ticket.number, self.ticket.task().clone(), sandbox.folder.clone());
        let arguments =
            Input { name: "arguments.json".into(), bytes: arguments_of(&plan).into_bytes() };
        let recorded = self.jobs.with(move |jobs| {
            let mut inputs = jobs.store.inputs(&task)?;
            inputs.push(arguments);
            folder.write_inputs(&inputs)?;
            jobs.hand_on(&earlier, &folder)?;
            jobs.store.begin_attempt(number, &attempt)?;
            anyhow::Ok(attempt)
        });
        match recorded.await {
            Ok(attempt) => {
                // A cancelled job's shim gets no order, and is killed as soon as it is watched.
                if !*self.cancelled.borrow() {
                    sandbox.hand_over(&spec, Some(&order(&plan))).await;
                }
                Ok((plan, spec, sandbox, attempt))
            }
            Err(error) => {
                sandbox.discard().await;
                Err(Conclusion::fault(format!("The job's inputs could not be written: {error}.")))
            }
        }
    }

    /// One that didn't succeed has this one cancelled, unless the server died just then.
    async fn earlier_steps(&self) -> Result<Vec<Job>, Conclusion> {
        let Some(task) = self.ticket.parent.clone() else { return Ok(Vec::new()) };
        let mut steps = self.jobs.insist(move |jobs| jobs.store.steps(&task)).await;
        steps.retain(|step| step.number < self.ticket.number);
        match steps.iter().all(|step| step.state == JobState::Succeeded) {
            true => Ok(steps),
            false => Err(Conclusion::cancelled()),
        }
    }

    async fn binds(&self, plan: &Plan, database: &DatabaseUse) -> Result<Vec<Bind>, Failure> {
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

    /// A start that fails while the engine doesn't answer, or by its card, isn't held against the job.
    async fn acquire(&self, spec: &Spec, mut more_to_come: usize) -> Result<Sandbox, Conclusion> {
        let sandboxes = &self.jobs.sandboxes;
        loop {
            let error = match sandboxes.acquire(spec, std::mem::take(&mut more_to_come)).await {
                Ok(sandbox) => return Ok(sandbox),
                Err(error) => error,
            };
            let mut engine_was_away = false;
            while !*self.cancelled.borrow() && !sandboxes.engine_answers().await {
                engine_was_away = true;
                self.stage(Live::NO_ENGINE);
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            if *self.cancelled.borrow() {
                return Err(Conclusion::cancelled());
            }
            if let Some(card) = self.share.gpus.first().filter(|_| error.blames_card()) {
                tracing::warn!("GPU {}: {error}", card.index);
                self.jobs.set_aside(card, "NVIDIA's container toolkit can't open it").await;
                return Err(Conclusion::Unused);
            }
            if !self.card_is_idle(false).await {
                return Err(Conclusion::Unused);
            }
            if !engine_was_away {
                return Err(Conclusion::fault(format!(
                    "The sandbox could not be started: {error}."
                )));
            }
        }
    }

    /// Asked at the last moment, since another program may take a card at any time.
    async fn card_is_idle(&self, has_own: bool) -> bool {
        let Some(card) = self.share.gpus.first() else { return true };
        let condition = self.jobs.examine(card, has_own).await;
        if condition == Condition::InUse {
            self.jobs.send(Event::Intruded(card.clone()));
        }
        condition == Condition::Idle
    }

    fn stage(&self, stage: &'static str) {
        self.feed.send_modify(|live| live.stage = Some(stage));
    }

    async fn follow(self, plan: Plan, spec: Option<Spec>, mut sandbox: Sandbox, attempt: Attempt) {
        self.feed.send_modify(|live| {
            (live.stage, live.activity) = (Some(Live::RUNNING), plan.stages.name.clone())
        });
        let mut log = log::Writer::new(sandbox.folder.clone());
        let mut stop_reason = attempt.stop_reason;
        let ending = if attempt.boot == self.jobs.boot {
            let watcher = Watcher {
                jobs: &self.jobs,
                owner: &self.ticket.owner,
                resources: plan.resources,
                progress: Progress::new(&plan.stages),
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

        self.stage("collecting results");
        let (folder, cancelled) = (sandbox.folder.clone(), *self.cancelled.borrow());
        let conclusion =
            self.jobs.with(move |_| collect(&folder, &plan, &log, ending, stop_reason, cancelled));
        let (conclusion, card_failed) = self.blame_card(conclusion.await).await;
        // Nobody prepares a database twice, so that needs no spare.
        let mut spare = spec.filter(|_| self.ticket.owner.is_person());
        if let Some(card) = self
            .share
            .gpus
            .first()
            .filter(|_| spare.as_ref().is_some_and(|spec| spec.preload.is_some()))
        {
            // From here on one process on the card is taken for the spare's, so there must be no other.
            let is_idle = self.jobs.examine(card, false).await == Condition::Idle;
            spare = spare.filter(|_| is_idle);
        }
        let Self { jobs, ticket, share, .. } = self;
        if ending.is_loss() || card_failed {
            let id = sandbox.id.clone();
            jobs.insist(move |jobs| jobs.store.waive_charge(&id)).await;
        }

        // CPUs are free on the shim's word. Memory and the card wait for the engine's.
        // A card's CPUs stay with it, or jobs without one would take them first.
        let early = if share.gpus.is_empty() { share.millicpus } else { 0 };
        jobs.send(Event::Released(Pool { millicpus: early, ..Pool::default() }));

        let keep_results = jobs.conclude(&ticket, conclusion, spare).await;
        sandbox.end().await;
        jobs.send(Event::Released(Pool { millicpus: share.millicpus - early, ..share }));
        sandbox.remove(keep_results).await;
    }

    /// A tool that failed on a card that has failed gets another try, on another card.
    async fn blame_card(&self, conclusion: Conclusion) -> (Conclusion, bool) {
        let Some(card) = self.share.gpus.first() else { return (conclusion, false) };
        let is_unwell =
            matches!(conclusion, Conclusion::Ended(JobState::Failed, _) | Conclusion::Fault(_));
        if is_unwell && let Condition::Failed(fault) = self.jobs.examine(card, false).await {
            return (Conclusion::fault(format!("The job's GPU failed: {fault}.")), true);
        }
        (conclusion, false)
    }
}

fn arguments_of(plan: &Plan) -> String {
    serde_json::Value::from(plan.arguments.clone()).to_string()
}

fn order(plan: &Plan) -> Order {
    let threads = plan.resources.threads().to_string();
    let threads = THREAD_VARIABLES.map(|name| (name.to_owned(), threads.clone()));
    Order {
        command: plan.command.clone(),
        env: threads.into_iter().chain(plan.env.clone()).collect(),
        timeout: plan.resources.timeout,
        disk_bytes: plan.resources.disk,
        ahead: false,
        input: if plan.preload { arguments_of(plan) + "\n" } else { String::new() },
    }
}
