//! What follows an attempt: an outcome, another attempt, or parking.
//!
//! Only the server's own faults are tried again. A tool that failed would fail again.

use std::{sync::Arc, time::Duration};

use super::{Event, Jobs, Live, collect::Conclusion, steps};
use crate::{
    model::{JobState, Outcome, Ticket, User},
    sandbox::Spec,
    store::{Alert, AlertEvent, Job},
};

/// Before the second attempt and the third, which is the last.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(4)];
/// A sandbox also goes unused when the server is killed, so only many of them are a fault.
const MOST_UNUSED: u32 = 30;

pub(super) fn has_no_attempts_left(job: &Job) -> bool {
    job.faults as usize >= PAUSES.len()
}

impl Jobs {
    /// Commits it, and then tells those who wait. Returns whether the job has ended.
    pub(super) async fn conclude(
        self: &Arc<Self>,
        ticket: &Ticket,
        conclusion: Conclusion,
        spare: Option<Spec>,
    ) -> bool {
        let number = ticket.number;
        let (state, mut outcome, alert) = match self.limit_unused(number, conclusion).await {
            Conclusion::Ended(state, outcome) => (state, outcome, None),
            Conclusion::Unused => {
                self.queue_again(ticket, None, Duration::ZERO).await;
                return false;
            }
            Conclusion::Fault(outcome) => {
                let job = self.load(ticket).await;
                let cause = outcome.failure.as_ref().map(|failure| failure.message.as_str());
                tracing::warn!("job {}: {}", job.id, cause.unwrap_or_default());
                if let Some(pause) = PAUSES.get(job.faults as usize).filter(|_| !ticket.is_whole())
                {
                    self.metrics.retries.inc();
                    self.queue_again(ticket, Some(*outcome), *pause).await;
                    return false;
                }
                // A step's task is parked in its place.
                (JobState::Failed, outcome, ticket.parent.is_none().then(|| alert_for(&job)))
            }
        };
        if let Some(failure) =
            outcome.failure.as_mut().filter(|_| alert.is_some() && ticket.owner.is_person())
        {
            failure.message += " That was its third attempt. The fault is the server's, so it is parked for an admin to run again.";
        }
        if !ticket.is_whole() {
            self.metrics.count_end(state, &outcome, ticket.demand.gpu);
        }
        self.insist(move |jobs| match &alert {
            Some(alert) => jobs.store.park(number, &outcome, alert).map(|()| jobs.announce(alert)),
            None => jobs.store.finish(number, state, &outcome),
        })
        .await;
        if let Some(task) = ticket.parent.clone() {
            self.board.feed(&task).send_modify(Live::leave_sandbox);
            if state != JobState::Succeeded {
                self.insist(move |jobs| {
                    let steps = jobs.store.steps(&task)?;
                    steps
                        .iter()
                        .filter(|step| step.number > number)
                        .try_for_each(|later| jobs.cancel(&later.id))
                })
                .await;
            }
        }
        // In this order, the caller's next call finds the spare.
        self.send(Event::Finished(ticket.job.clone(), spare));
        self.board.finish(&ticket.job);
        true
    }

    pub(super) async fn conclude_whole(self: Arc<Self>, ticket: Ticket) {
        let task = ticket.job.clone();
        let ended = self.insist(move |jobs| jobs.store.steps(&task)).await;
        self.conclude(&ticket, steps::gather(ended), None).await;
    }

    async fn limit_unused(self: &Arc<Self>, job: i64, conclusion: Conclusion) -> Conclusion {
        if matches!(conclusion, Conclusion::Unused)
            && self.insist(move |jobs| jobs.store.count_unused_attempts(job)).await >= MOST_UNUSED
        {
            return Conclusion::fault("Its sandboxes keep ending before its tool starts.".into());
        }
        conclusion
    }

    async fn queue_again(
        self: &Arc<Self>,
        ticket: &Ticket,
        fault: Option<Outcome>,
        pause: Duration,
    ) {
        let number = ticket.number;
        self.insist(move |jobs| jobs.store.queue_again(number, fault.as_ref())).await;
        self.board.feed(ticket.task()).send_modify(Live::leave_sandbox);
        self.send(Event::QueuedAgain(ticket.clone(), pause));
    }
}

/// Without the cause, which can quote a job's log.
fn alert_for(Job { id, owner, plan, .. }: &Job) -> Alert {
    let tool = &plan.manifest;
    let message = match *owner == User::server() {
        true => format!("The server's own job {id} ({tool}) failed three times. Its log says why."),
        false => format!(
            "Job {id} ({tool}, for {owner}) was parked after three attempts. `fumehood parked` says why."
        ),
    };
    Alert { task_id: Some(id.clone()), ..Alert::new(AlertEvent::JobParked, message) }
}
