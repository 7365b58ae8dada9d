//! Monthly GPU hours. Months are UTC's, and a job that spans two counts in each for its part.

use std::{sync::Arc, time::Duration};

use jiff::Timestamp;

use super::Jobs;
use crate::{
    model::{User, admin::Period},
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

impl Jobs {
    /// Blocks.
    pub fn gpu_hours(&self, user: &User) -> store::Result<GpuHours> {
        let Period { since: start, until: resets_at } = Period::this_month();
        let (time, running) = self.store.gpu_time(user, start)?;
        let granted = self.store.granted_hours(user, start)?;
        let allowed = self.policy().rights(user).gpu_hours_per_month().map(|hours| hours + granted);
        Ok(GpuHours { used: time.as_secs_f64() / 3600.0, allowed, resets_at, running })
    }

    /// Returns when the user's running jobs have used up their hours between them.
    pub(super) async fn until_hours_are_spent(self: &Arc<Self>, user: &User) {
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
