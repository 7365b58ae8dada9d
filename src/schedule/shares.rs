//! How much each user has had lately, in seconds of one GPU.

use std::{collections::HashMap, time::Duration};

use crate::model::{Demand, User};

const HALF_LIFE: Duration = Duration::from_secs(24 * 3600);
/// A job counts for this long from its first instant, so cards that come free together are shared.
const ASSUMED_RUN: Duration = Duration::from_secs(60);
const MILLICPUS_PER_GPU: f64 = 32_000.0;

#[derive(Default)]
struct Share {
    running: u32,
    /// The weight of the jobs that are running.
    held: f64,
    recent: f64,
}

#[derive(Default)]
pub struct Shares(HashMap<User, Share>);

fn weight(demand: Demand) -> f64 {
    f64::from(u8::from(demand.gpu)) + demand.millicpus as f64 / MILLICPUS_PER_GPU
}

impl Shares {
    /// From what [`Self::recent`] gave this long ago.
    pub fn resume(recent: Vec<(User, f64)>, elapsed: Duration) -> Self {
        let shares =
            recent.into_iter().map(|(user, recent)| (user, Share { recent, ..Share::default() }));
        let mut shares = Self(shares.collect());
        shares.advance(elapsed);
        shares
    }

    pub fn recent(&self) -> Vec<(User, f64)> {
        let counted = self.0.iter().filter(|(_, share)| share.recent > 1e-6);
        counted.map(|(user, share)| (user.clone(), share.recent)).collect()
    }

    pub fn start(&mut self, user: &User, demand: Demand) {
        let share = self.0.entry(user.clone()).or_default();
        share.running += 1;
        share.held += weight(demand);
    }

    pub fn end(&mut self, user: &User, demand: Demand) {
        let share = self.0.entry(user.clone()).or_default();
        share.running = share.running.saturating_sub(1);
        share.held = if share.running == 0 { 0.0 } else { share.held - weight(demand) };
    }

    pub fn advance(&mut self, elapsed: Duration) {
        let kept = 0.5f64.powf(elapsed.div_duration_f64(HALF_LIFE));
        for share in self.0.values_mut() {
            share.recent = share.recent * kept + share.held * elapsed.as_secs_f64();
        }
    }

    pub fn running(&self, user: &User) -> u32 {
        self.0.get(user).map_or(0, |share| share.running)
    }

    /// The least goes first.
    pub(super) fn standing(&self, user: &User) -> f64 {
        self.0.get(user).map_or(0.0, |share| share.recent + share.held * ASSUMED_RUN.as_secs_f64())
    }
}
