//! Monthly GPU hours, and stored bytes. Months are UTC's, and a job that spans two counts in each for its part.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::Jobs;
use crate::{
    model::{Failure, FailureKind, Ticket, User, admin::Period, text},
    store,
};

/// The longest that a running job goes without a look at its owner's hours.
const LOOK_EVERY: Duration = Duration::from_secs(2);

#[derive(Debug, Clone, Copy)]
pub struct GpuHours {
    /// With the jobs that are running.
    pub used: f64,
    pub allowed: Option<f64>,
    pub resets_at: Timestamp,
    running: u32,
}

impl GpuHours {
    /// `None` if there is no limit.
    pub fn left(&self) -> Option<Duration> {
        self.allowed.map(|allowed| Duration::from_secs_f64((allowed - self.used).max(0.0) * 3600.0))
    }

    pub fn is_spent(&self) -> bool {
        self.left() == Some(Duration::ZERO)
    }

    pub fn explain(&self) -> String {
        format!(
            "You have used {:.2} of your {} GPU hours this month. They reset at {}, and an admin can grant more.",
            self.used,
            (self.allowed.unwrap_or_default() * 1e4).round() / 1e4,
            self.resets_at
        )
    }
}

pub(super) fn in_no_group() -> Failure {
    Failure::new(FailureKind::Forbidden, "The policy no longer has you in any group.")
}

pub fn explain_storage(used: u64, most: u64) -> String {
    format!(
        "Your tasks' inputs and results take {} of your {}, which leaves no room for this. \
         delete_task, or `fumehood delete`, frees what a finished task takes.",
        text::size(used),
        text::size(most)
    )
}

impl Jobs {
    /// Why a job whose turn has come may no longer start. Blocks.
    pub(super) fn objection(
        &self,
        Ticket { owner, demand, .. }: &Ticket,
    ) -> store::Result<Option<Failure>> {
        let rights = self.roster().rights(owner);
        let exceeded = |message| Ok(Some(Failure::new(FailureKind::QuotaExceeded, message)));
        if rights.is_in_no_group() {
            return Ok(Some(in_no_group()));
        }
        if demand.gpu
            && let hours = self.gpu_hours(owner)?
            && hours.is_spent()
        {
            return exceeded(hours.explain());
        }
        if let Some(most) = rights.max_storage()
            && let used = self.store.stored_bytes(owner)?
            && used > most
        {
            return exceeded(explain_storage(used, most));
        }
        Ok(None)
    }

    /// Blocks.
    pub fn gpu_hours(&self, user: &User) -> store::Result<GpuHours> {
        let Period { since: start, until: resets_at } = Period::month_of(Timestamp::now());
        let (time, running) = self.store.gpu_time(user, start)?;
        let granted = self.store.granted_hours(user, start)?;
        let allowed = self.roster().rights(user).gpu_hours_per_month().map(|hours| hours + granted);
        Ok(GpuHours { used: time.as_secs_f64() / 3600.0, allowed, resets_at, running })
    }

    /// Returns when the user's running jobs have used up their hours between them.
    pub(super) async fn until_hours_are_spent(self: &Arc<Self>, user: &User) {
        self.uncounted.closed().await;
        let mut pause = Duration::from_millis(200);
        loop {
            tokio::time::sleep(pause).await;
            let user = user.clone();
            let hours = self.insist(move |jobs| jobs.gpu_hours(&user)).await;
            if hours.is_spent() {
                return;
            }
            pause =
                hours.left().map_or(LOOK_EVERY, |left| LOOK_EVERY.min(left / hours.running.max(1)));
        }
    }
}
