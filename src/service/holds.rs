//! Draining the server or a card, and disabling a user.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use anyhow::{bail, ensure};

use super::{Service, choose_cards};
use crate::{
    host::gpus::Condition,
    model::User,
    policy::GpuChoice,
    store::{Hold, JobFilter},
};

const CANCEL_PATIENCE: Duration = Duration::from_secs(30);

impl Service {
    /// Running jobs go on. Resuming with no card named lifts the hold of every card that an admin
    /// drained. One that the server set aside must be named, and must be well again.
    pub(super) fn drain(&self, gpu: Option<String>, drained: bool) -> anyhow::Result<()> {
        let gpus = &self.jobs.gpus;
        let Some(gpu) = gpu else {
            let cards =
                gpus.cards.iter().filter(|card| !drained && self.jobs.fault_of(card).is_none());
            let mut holds = cards.map(|card| Hold::Gpu(card.id.clone())).chain([Hold::Server]);
            return Ok(holds.try_for_each(|hold| self.jobs.set_hold(hold, drained))?);
        };
        for card in choose_cards(gpus, &[GpuChoice::try_from(gpu).map_err(anyhow::Error::msg)?])? {
            if !drained && let Condition::Failed(fault) = gpus.condition(&card, false) {
                bail!(
                    "GPU {} still fails, since {fault}. `fumehood doctor` says what to do",
                    card.index
                );
            }
            self.jobs.set_hold(Hold::Gpu(card.id.clone()), drained)?;
        }
        Ok(())
    }

    /// Returns how many jobs it cancelled, once they have ended.
    pub(super) async fn disable(
        self: &Arc<Self>,
        user: User,
        disabled: bool,
    ) -> anyhow::Result<usize> {
        ensure!(user.is_person(), "that name is the server's own");
        self.with(move |service| {
            // While a directory server is down, a Unix user goes by their number.
            let number = uzers::get_user_by_name(user.as_str())
                .and_then(|account| User::local(&account.uid().to_string()));
            for name in number.into_iter().chain([user.clone()]) {
                service.jobs.set_hold(Hold::User(name), disabled)?;
            }
            let cancelled = if disabled { service.jobs.cancel_all(&user)? } else { 0 };
            let deadline = Instant::now() + CANCEL_PATIENCE;
            while disabled && service.store().has_unfinished(&user)? && Instant::now() < deadline {
                std::thread::sleep(Duration::from_millis(20));
            }
            Ok(cancelled)
        })
        .await
    }

    pub(super) fn has_met(&self, user: &User) -> anyhow::Result<bool> {
        let any = JobFilter { state: None, tool: None, after: None, limit: 1 };
        Ok(uzers::get_user_by_name(user.as_str()).is_some()
            || self.store().token_holders()?.contains_key(user)
            || !self.store().jobs_of(user, &any)?.is_empty())
    }

    pub(super) fn is_disabled(&self, user: &User) -> bool {
        self.jobs.is_held(&Hold::User(user.clone()))
    }
}
