//! Keeping jobs off the cards that have failed, or that other programs compute on.

use std::sync::Arc;

use super::{Event, Jobs};
use crate::{
    host::gpus::Condition,
    model::Card,
    store::{Alert, AlertEvent, Hold},
};

impl Jobs {
    /// A card that has failed is set aside.
    pub(super) async fn examine(self: &Arc<Self>, card: &Arc<Card>, has_own: bool) -> Condition {
        let examined = card.clone();
        let condition = self.with(move |jobs| jobs.gpus.condition(&examined, has_own)).await;
        if let Condition::Failed(fault) = &condition {
            self.set_aside(card, fault).await;
        }
        condition
    }

    /// For cards that no job has.
    pub(super) async fn survey(self: Arc<Self>, cards: Vec<Arc<Card>>) {
        for card in cards {
            let has_own = self.sandboxes.has_preloaded_spare(&card.id);
            let in_use = self.examine(&card, has_own).await == Condition::InUse;
            self.send(Event::UsedOutside(card, in_use));
        }
    }

    pub(super) async fn set_aside(self: &Arc<Self>, card: &Card, fault: &str) {
        let Card { index, id, .. } = card.clone();
        let message = format!(
            "GPU {index} was set aside, since {fault}. Once it is mended, run `fumehood resume --gpu {index}`."
        );
        let alert = Alert { gpu: Some(id.clone()), ..Alert::new(AlertEvent::GpuSetAside, message) };
        let fault = fault.to_owned();
        self.insist(move |jobs| {
            jobs.store.set_aside(&id, &fault, &alert, || {
                jobs.holds.lock().unwrap().insert(Hold::Gpu(id.clone()), Some(fault.clone()));
                jobs.send(Event::PolicyChanged);
                jobs.announce(&alert);
            })
        })
        .await
    }

    /// Why the server set it aside, if it did.
    pub fn fault_of(&self, card: &Card) -> Option<String> {
        self.holds.lock().unwrap().get(&Hold::Gpu(card.id.clone()))?.clone()
    }
}
