//! What the dispatcher is told, and what it answers.

use std::{sync::Arc, time::Duration};

use tokio::sync::oneshot;

use crate::{
    model::{Card, JobId, Ticket},
    sandbox::Spec,
    schedule::{Obstacle, Place, Pool},
    store::Unfinished,
};

pub enum Event {
    Accepted(Unfinished),
    Cancel(JobId),
    /// Its outcome is committed. A spare like its sandbox may be worth starting.
    Finished(JobId, Option<Spec>),
    /// It may start again after this pause.
    QueuedAgain(Ticket, Duration),
    Rested(JobId),
    /// Whether another program computed on a card that no job had.
    UsedOutside(Arc<Card>, bool),
    /// One does on the card that a job was about to start on.
    Intruded(Arc<Card>),
    Released(Pool),
    /// The policy or a hold.
    PolicyChanged,
    /// What the last server left behind is gone.
    Swept,
    Explain(JobId, oneshot::Sender<Option<(Wait, Option<Place>)>>),
    Describe(oneshot::Sender<Snapshot>),
    Stop(oneshot::Sender<Snapshot>),
}

#[derive(Debug, Clone, Copy)]
pub enum Wait {
    OtherJobs,
    Behind(Obstacle),
    /// It would fit, but what is free is held for an earlier job.
    Turn,
    DiskSpace,
    Drained,
    /// Every card that it could have is on hold, or the policy has taken them away.
    NoCard,
    /// Other programs compute on every card that it could have.
    OtherPrograms,
    AnotherAttempt,
}

#[derive(Debug, Default)]
pub struct Snapshot {
    pub queued: usize,
    pub running: usize,
    pub free: Pool,
    /// The cards that other programs compute on.
    pub used_outside: Vec<Arc<Card>>,
}
