//! Draining the server or a card, and disabling a user.

use std::sync::Arc;

use anyhow::ensure;

use super::{Service, choose_cards};
use crate::{model::User, policy::GpuChoice, store::Hold};

impl Service {
    /// Running jobs go on. Resuming with no card named lifts every card's hold too.
    pub(super) fn drain(&self, gpu: Option<String>, drained: bool) -> anyhow::Result<()> {
        let mut holds = vec![Hold::Server];
        if let Some(gpu) = gpu {
            let choice = GpuChoice::try_from(gpu).map_err(anyhow::Error::msg)?;
            holds = choose_cards(&self.gpus, &[choice])?
                .into_iter()
                .map(|card| Hold::Gpu(card.id))
                .collect();
        } else if !drained {
            holds.extend(self.gpus.cards.iter().map(|card| Hold::Gpu(card.id.clone())));
        }
        Ok(holds.into_iter().try_for_each(|hold| self.jobs.set_hold(hold, drained))?)
    }

    /// Returns how many jobs it cancelled.
    pub(super) async fn disable(
        self: &Arc<Self>,
        user: User,
        disabled: bool,
    ) -> anyhow::Result<usize> {
        ensure!(user != User::server(), "that name is the server's own");
        self.with(move |service| {
            service.jobs.set_hold(Hold::User(user.clone()), disabled)?;
            Ok(if disabled { service.jobs.cancel_all(&user)? } else { 0 })
        })
        .await
    }

    pub fn is_disabled(&self, user: &User) -> bool {
        self.jobs.is_held(&Hold::User(user.clone()))
    }
}
