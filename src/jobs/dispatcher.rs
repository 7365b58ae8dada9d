//! The one task that owns the queue and the resources in use, and orders every event.
//!
//! A job is blocked (on other jobs), queued, running, or resting before another attempt. Each
//! running job is a task of its own that reports here by message.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::{mpsc, oneshot, watch},
    task::JoinHandle,
};

use super::{Event, Jobs, Live, Snapshot, Wait, collect::Conclusion, quota::in_no_group, run::Run};
use crate::{
    model::{Card, Demand, Failure, FailureKind, GpuId, JobId, Ticket, User},
    sandbox::{RETRY_PAUSE, Spec},
    schedule::{Allowance, Place, Pool, Queues, Shares, Shortage},
    store::{Attempt, Hold, Unfinished},
};

const HOUSEKEEPING: Duration = Duration::from_secs(2);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

pub struct Dispatcher {
    jobs: Arc<Jobs>,
    /// With the number of jobs that each still waits for.
    blocked: HashMap<JobId, (Ticket, usize)>,
    dependents: HashMap<JobId, Vec<JobId>>,
    resting: HashMap<JobId, Ticket>,
    queues: Queues,
    /// With the way to cancel each.
    running: HashMap<JobId, (Ticket, watch::Sender<bool>)>,
    shares: Shares,
    /// From the policy, for each user who has had a job since it changed.
    allowances: HashMap<User, Allowance>,
    used: Pool,
    used_outside: Vec<Arc<Card>>,
    survey: Option<JoinHandle<()>>,
    disk_is_low: bool,
    /// Until then an orphan may hold any card.
    swept: bool,
}

impl Dispatcher {
    pub fn new(jobs: Arc<Jobs>, shares: Shares) -> Self {
        Self {
            jobs,
            blocked: HashMap::new(),
            dependents: HashMap::new(),
            queues: Queues::default(),
            running: HashMap::new(),
            shares,
            resting: HashMap::new(),
            used_outside: Vec::new(),
            survey: None,
            allowances: HashMap::new(),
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
        let mut counted_until = Instant::now();
        loop {
            self.admit();
            let event = tokio::select! {
                event = inbox.recv() => event,
                _ = housekeeping.tick() => None,
            };
            self.shares.advance(std::mem::replace(&mut counted_until, Instant::now()).elapsed());
            match event {
                Some(event) => {
                    if let Some(reply) = self.handle(event) {
                        return self.stop(reply).await;
                    }
                }
                None => {
                    self.keep_house().await;
                    if Instant::now() >= next_sweep {
                        next_sweep = Instant::now() + SWEEP_EVERY;
                        tokio::spawn(self.jobs.clone().sweep());
                        tokio::spawn(self.save_shares());
                    }
                }
            }
        }
    }

    async fn keep_house(&mut self) {
        self.jobs.sandboxes.trim_spares();
        let free_disk = self.jobs.with(|jobs| jobs.sandboxes.folders.free_disk()).await;
        self.disk_is_low = free_disk.is_ok_and(|free| free < self.jobs.min_free_disk);
        // With no card that they may use, their GPU jobs would never get a turn to fail in.
        let has_left = |owner: &User| self.jobs.roster().rights(owner).is_in_no_group();
        for ticket in self.queues.remove_those_of(has_left) {
            self.conclude(ticket, Conclusion::failed(in_no_group()));
        }
        if self.swept && self.survey.as_ref().is_none_or(JoinHandle::is_finished) {
            let mut cards = self.jobs.capacity.gpus.clone();
            cards.retain(|card| {
                !self.used.gpus.contains(card) && self.jobs.fault_of(card).is_none()
            });
            self.survey = Some(tokio::spawn(self.jobs.clone().survey(cards)));
        }
    }

    fn save_shares(&self) -> impl Future<Output = ()> + use<> {
        let (jobs, shares) = (self.jobs.clone(), self.shares.recent());
        async move {
            if let Err(error) = jobs.with(move |jobs| jobs.store.put_shares(&shares)).await {
                tracing::warn!("can't save the users' recent use: {error}");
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
            let card =
                self.jobs.capacity.gpus.iter().find(|card| Some(&card.id) == attempt.gpu.as_ref());
            let share = Pool::of(job.ticket.demand, card.cloned());
            let run = self.begin(job.ticket, share, job.cancel_requested);
            tokio::spawn(run.resume(sandbox, attempt, self.jobs.uncounted.subscribe()));
        }
        let jobs = self.jobs.clone();
        tokio::spawn(async move {
            while !jobs.clone().sweep().await {
                tokio::time::sleep(RETRY_PAUSE).await;
            }
            jobs.send(Event::Swept);
        });
    }

    /// Returns where to reply if the dispatcher is to stop.
    fn handle(&mut self, event: Event) -> Option<oneshot::Sender<Snapshot>> {
        match event {
            Event::Accepted(job) => self.accept(job),
            Event::Cancel(job) => self.cancel(&job),
            Event::Finished(job, spec) => self.finished(&job, spec),
            Event::QueuedAgain(ticket, pause) => self.queue_again(ticket, pause),
            Event::Rested(job) => {
                let ticket = self.resting.remove(&job)?;
                self.queues.push(ticket);
            }
            // A job may have started on it since, and then the process is that job's.
            Event::UsedOutside(card, _) if self.used.gpus.contains(&card) => {}
            Event::UsedOutside(card, false) => self.used_outside.retain(|other| *other != card),
            Event::UsedOutside(card, true) | Event::Intruded(card) => {
                self.jobs.sandboxes.discard_spares_if(|spec| {
                    spec.preload.is_some() && spec.gpu.as_ref() == Some(&card.id)
                });
                self.used_outside.retain(|other| *other != card);
                self.used_outside.push(card);
            }
            Event::PolicyChanged => {
                self.allowances.clear();
                // A spare has its card open, and an admin who drains it wants it let go.
                self.jobs.sandboxes.discard_spares_if(|spec| !self.admits(spec.gpu.as_ref()));
            }
            Event::Swept => self.swept = true,
            Event::Released(share) => self.used.subtract(&share),
            Event::Explain(job, reply) => drop(reply.send(self.explain(&job))),
            Event::Describe(reply) => drop(reply.send(self.snapshot())),
            Event::Stop(reply) => return Some(reply),
        }
        None
    }

    fn queue_again(&mut self, ticket: Ticket, pause: Duration) {
        let cancel_requested = self.end_run(&ticket.job);
        if cancel_requested || pause.is_zero() {
            return self.accept(Unfinished { ticket, waits_for: Vec::new(), cancel_requested });
        }
        let (jobs, job) = (self.jobs.clone(), ticket.job.clone());
        self.resting.insert(job.clone(), ticket);
        tokio::spawn(async move {
            tokio::time::sleep(pause).await;
            jobs.send(Event::Rested(job));
        });
    }

    fn accept(&mut self, job: Unfinished) {
        let ticket = job.ticket;
        // A call may have been on its way when its user was disabled.
        let cancelled =
            job.cancel_requested || self.jobs.is_held(&Hold::User(ticket.owner.clone()));
        if cancelled && !ticket.is_whole() {
            self.conclude(ticket, Conclusion::cancelled());
        } else if self.jobs.capacity.lacks(Demand { gpu: false, ..ticket.demand }).is_some() {
            // A job whose card is gone waits, since that is often a driver that needs a reboot.
            let message = "This server no longer has the CPUs or the memory that the job was accepted with. Run it again.";
            let failure = Failure::new(FailureKind::Infrastructure, message);
            self.conclude(ticket, Conclusion::failed(failure));
        } else if job.waits_for.is_empty() {
            self.unblock(ticket);
        } else {
            for other in &job.waits_for {
                self.dependents.entry(other.clone()).or_default().push(ticket.job.clone());
            }
            self.blocked.insert(ticket.job.clone(), (ticket, job.waits_for.len()));
        }
    }

    fn unblock(&mut self, ticket: Ticket) {
        match ticket.is_whole() {
            true => drop(tokio::spawn(self.jobs.clone().conclude_whole(ticket))),
            false => self.queues.push(ticket),
        }
    }

    fn cancel(&mut self, job: &JobId) {
        // It ends when its steps have, and they are cancelled too.
        if self.blocked.get(job).is_some_and(|(ticket, _)| ticket.is_whole()) {
            return;
        }
        let blocked = self.blocked.remove(job).map(|(ticket, _)| ticket);
        if let Some(ticket) =
            blocked.or_else(|| self.resting.remove(job)).or_else(|| self.queues.remove(job))
        {
            self.conclude(ticket, Conclusion::cancelled());
        } else if let Some((_, cancel)) = self.running.get(job) {
            cancel.send_replace(true);
        }
    }

    /// Returns whether it had been cancelled.
    fn end_run(&mut self, job: &JobId) -> bool {
        let Some((ticket, cancel)) = self.running.remove(job) else {
            return false;
        };
        self.shares.end(&ticket.owner, ticket.demand);
        self.queues.ended(job);
        *cancel.borrow()
    }

    fn finished(&mut self, job: &JobId, spec: Option<Spec>) {
        self.end_run(job);
        // While jobs wait, the engine's time is better spent on their own sandboxes. A loaded
        // model saves far more, so only a job that may want its card counts against it.
        let is_worthwhile = |spec: &Spec| match spec.preload.is_some() && spec.gpu.is_some() {
            true => !self.queues.any_needs_gpu(),
            false => self.queues.waiting() == 0,
        };
        if let Some(spec) =
            spec.filter(|spec| is_worthwhile(spec) && self.admits(spec.gpu.as_ref()))
        {
            self.jobs.sandboxes.keep_spares(&spec, 1, false);
        }
        // A job whose input failed finds that out as it starts.
        for dependent in self.dependents.remove(job).unwrap_or_default() {
            if let Some((ticket, waits)) = self.blocked.remove(&dependent) {
                match waits {
                    1 => self.unblock(ticket),
                    _ => drop(self.blocked.insert(dependent, (ticket, waits - 1))),
                }
            }
        }
    }

    /// Whether neither the server nor this card is drained.
    fn admits(&self, gpu: Option<&GpuId>) -> bool {
        let holds = gpu.cloned().map(Hold::Gpu).into_iter().chain([Hold::Server]);
        !holds.into_iter().any(|hold| self.jobs.is_held(&hold))
    }

    fn admit(&mut self) {
        while !self.disk_is_low
            && self.admits(None)
            && let Some((ticket, share)) =
                self.queues.next(&self.left_by_others(), &self.free(), &self.shares, |user| {
                    allowance(&mut self.allowances, &self.jobs, user)
                })
        {
            let more_to_come = self.queues.count_like(&ticket);
            tokio::spawn(self.begin(ticket, share, false).start(more_to_come));
        }
        self.jobs.sandboxes.leave_for_spares(self.free().memory);
    }

    fn begin(&mut self, ticket: Ticket, share: Pool, cancelled: bool) -> Run {
        let (cancel, cancelled) = watch::channel(cancelled);
        self.running.insert(ticket.job.clone(), (ticket.clone(), cancel));
        self.shares.start(&ticket.owner, ticket.demand);
        self.used.add(&share);
        Run::new(self.jobs.clone(), ticket, share, cancelled)
    }

    /// Ends a job that holds nothing.
    fn conclude(&self, ticket: Ticket, conclusion: Conclusion) {
        let jobs = self.jobs.clone();
        tokio::spawn(async move { jobs.conclude(&ticket, conclusion, None).await });
    }

    fn left_by_others(&self) -> Pool {
        let mut left = self.jobs.capacity.clone();
        left.gpus.retain(|card| !self.used_outside.contains(card));
        left
    }

    fn free(&self) -> Pool {
        let mut free = self.left_by_others();
        free.subtract(&self.used);
        free.gpus.retain(|_| self.swept);
        free
    }

    fn explain(&mut self, job: &JobId) -> Option<(Wait, Option<Place>)> {
        if self.blocked.contains_key(job) {
            return Some((Wait::OtherJobs, None));
        }
        if self.resting.contains_key(job) {
            return Some((Wait::AnotherAttempt, None));
        }
        let (Ticket { owner, demand, .. }, place) = self.queues.find(job)?;
        let allowance = allowance(&mut self.allowances, &self.jobs, owner);
        let lacks_card =
            |pool: &Pool| allowance.part_of(pool).lacks(*demand) == Some(Shortage::Gpu);

        let wait = match allowance.obstacle(self.shares.running(owner), *demand, &self.free()) {
            _ if !self.admits(None) => Wait::Drained,
            _ if lacks_card(&self.jobs.capacity) => Wait::NoCard,
            _ if lacks_card(&self.left_by_others()) => Wait::OtherPrograms,
            _ if self.disk_is_low => Wait::DiskSpace,
            Some(obstacle) => Wait::Behind(obstacle),
            None => Wait::Turn,
        };
        Some((wait, Some(place)))
    }

    fn snapshot(&self) -> Snapshot {
        // A task of several steps counts as the step that it has reached.
        let blocked = self
            .blocked
            .values()
            .filter(|(ticket, _)| ticket.parent.is_none() && !ticket.is_whole());
        Snapshot {
            queued: self.queues.waiting() + blocked.count() + self.resting.len(),
            running: self.running.len(),
            free: self.free(),
            used_outside: self.used_outside.clone(),
        }
    }

    /// Gives the starts and removals that are under way a moment, so that no container is left
    /// but those that run a job. The next server sweeps up any that aren't done.
    async fn stop(self, reply: oneshot::Sender<Snapshot>) {
        self.save_shares().await;
        let deadline = Instant::now() + Duration::from_secs(10);
        loop {
            self.jobs.sandboxes.discard_spares_if(|_| true);
            tokio::time::sleep(Duration::from_millis(10)).await;
            let stages: Vec<_> = self
                .running
                .values()
                .map(|(ticket, _)| self.jobs.board.stage(ticket.task()))
                .collect();
            let running = stages.iter().filter(|stage| **stage == Some(Live::RUNNING)).count();
            let busy = stages.contains(&Some(Live::STARTING))
                || self.jobs.sandboxes.has_more_than(running);
            if !busy || Instant::now() >= deadline {
                return drop(reply.send(Snapshot { running, ..self.snapshot() }));
            }
        }
    }
}

fn allowance(known: &mut HashMap<User, Allowance>, jobs: &Jobs, user: &User) -> Allowance {
    let from_policy = || {
        let rights = jobs.roster().rights(user);
        let cards = jobs.capacity.gpus.iter().filter(|card| rights.may_use_gpu(card));
        let cards =
            cards.map(|card| card.id.clone()).filter(|id| !jobs.is_held(&Hold::Gpu(id.clone())));
        Allowance { max_running: rights.max_running(), gpus: cards.collect() }
    };
    known.entry(user.clone()).or_insert_with(from_policy).clone()
}
