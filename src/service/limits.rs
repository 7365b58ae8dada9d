//! The limits that refuse a call: its rate, its priority, spent GPU hours, and a lack of room.

use std::{collections::HashMap, sync::Mutex, time::Instant};

use super::{Service, rules::Rules};
use crate::{
    jobs::explain_storage,
    model::{Priority, Refusal, RefusalKind, User, text},
    store::{Full, Room},
};

/// For each user, how many requests they have in hand, and since when.
#[derive(Default)]
pub struct Rates(Mutex<HashMap<User, (f64, Instant)>>);

impl Service {
    /// Lets one request in, or not. A minute's worth may come at once.
    pub fn admit_request(&self, user: &User) -> Result<(), Refusal> {
        self.take_turn(user).map_err(|refusal| self.refuse_request(user, refusal))
    }

    fn take_turn(&self, user: &User) -> Result<(), Refusal> {
        if self.is_disabled(user) {
            return Err(Refusal::disabled());
        }
        let Some(limit) = self.jobs.roster().rights_to_ask(user).requests_per_minute() else {
            return Ok(());
        };
        let (most, now) = (f64::from(limit), Instant::now());
        let mut rates = self.rates.0.lock().unwrap();
        let (in_hand, since) = rates.entry(user.clone()).or_insert((most, now));
        *in_hand = most.min(*in_hand + (now - *since).as_secs_f64() * most / 60.0);
        *since = now;
        if *in_hand >= 1.0 {
            *in_hand -= 1.0;
            return Ok(());
        }
        let wait = ((1.0 - *in_hand) * 60.0 / most).ceil();
        let message = format!(
            "You are over your {limit} requests a minute. Try again in {wait} s. To wait for a task, \
             call get_task_result once."
        );
        Err(Refusal {
            retry_after_seconds: Some(wait as u64),
            ..Refusal::new(RefusalKind::QuotaExceeded, message)
        })
    }

    /// Returns the user's hours for this month, with these.
    pub(super) fn grant_hours(&self, user: &User, hours: f64) -> anyhow::Result<f64> {
        anyhow::ensure!(hours > 0.0 && hours <= 1e6, "expected a number of hours above 0");
        let rules = self.rules_for(user);
        anyhow::ensure!(
            self.best_vram(&rules).is_some(),
            "{user} may use no GPU. policy.yaml has the groups"
        );
        let Some(allowed) = self.jobs.gpu_hours(user)?.allowed else {
            anyhow::bail!("{user} has no limit on GPU hours");
        };
        self.store().grant_hours(user, hours)?;
        Ok(allowed + hours)
    }

    pub(super) fn check_free_disk(&self, needed: u64) -> Result<u64, Refusal> {
        let free = self.jobs.sandboxes.folders.free_disk();
        let free = free.map_err(|error| {
            Refusal::unavailable(format!("The server's disk doesn't answer: {error}."))
        })?;
        let floor = self.jobs.min_free_disk;
        if free >= floor.saturating_add(needed) {
            return Ok(free);
        }
        let need = if needed > 0 {
            format!("This needs about {}, but the", text::size(needed))
        } else {
            "The".into()
        };
        Err(Refusal::unavailable(format!(
            "{need} server's disk has only {} free, and {} is kept for the store. Ask an admin to free some.",
            text::size(free),
            text::size(floor)
        )))
    }

    /// Asked before work that a refusal would waste.
    pub(super) fn check_room(&self, user: &User, room: Room, bytes: u64) -> Result<(), Refusal> {
        self.store()
            .lack_of_room(user, room, bytes)?
            .map_or(Ok(()), |full| Err(refuse_for_room(full)))
    }

    pub(super) fn check_limits(
        &self,
        rules: &Rules,
        user: &User,
        priority: Priority,
        needs_gpu: bool,
    ) -> Result<(), Refusal> {
        if !rules.rights.may_ask_for(priority) {
            let most = if rules.rights.may_ask_for(Priority::Normal) { "normal" } else { "low" };
            let message =
                format!("The policy doesn't give you that priority. Your highest is {most}.");
            return Err(Refusal::forbidden(message));
        }
        if needs_gpu {
            let hours = self.jobs.gpu_hours(user)?;
            if hours.is_spent() {
                return Err(Refusal::new(RefusalKind::QuotaExceeded, hours.explain()));
            }
        }
        Ok(())
    }
}

pub(super) fn refuse_for_room(full: Full) -> Refusal {
    let message = match full {
        Full::Queue { most } => format!(
            "You have {most} tasks queued, which is your limit. Try again when one has started, or cancel some."
        ),
        Full::Storage { used, most } => explain_storage(used, most),
    };
    Refusal::new(RefusalKind::QuotaExceeded, message)
}
