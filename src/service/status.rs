//! How busy the server is, with nothing of whose work it is.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::Service;
use crate::{
    jobs::Snapshot,
    model::{Card, GpuId, Refusal, User},
    store::Hold,
};

#[derive(Serialize)]
pub struct ServerStatus {
    gpus: Vec<GpuStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    drained: bool,
    jobs_running: usize,
    jobs_queued: usize,
    cpus: f64,
    cpus_free: f64,
    memory_mib: u64,
    memory_free_mib: u64,
    quota: Quota,
}

/// The caller's. A limit that is left out is none.
#[derive(Serialize)]
struct Quota {
    gpu_hours_used: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    gpu_hours_per_month: Option<f64>,
    resets_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_running: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_queued: Option<u32>,
    stored_bytes: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    max_stored_bytes: Option<u64>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum CardState {
    Free,
    Job,
    OtherProgram,
    Drained,
    SetAside,
}

impl CardState {
    pub const ALL: [Self; 5] =
        [Self::Free, Self::Job, Self::OtherProgram, Self::Drained, Self::SetAside];

    pub fn word(self) -> &'static str {
        match self {
            Self::Free => "free",
            Self::Job => "job",
            Self::OtherProgram => "other_program",
            Self::Drained => "drained",
            Self::SetAside => "set_aside",
        }
    }
}

#[derive(Serialize)]
struct GpuStatus {
    index: u32,
    uuid: GpuId,
    name: String,
    state: &'static str,
    /// By a job or by another program.
    taken: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    fault: Option<String>,
    you_may_use: bool,
    memory_mib: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_used_mib: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    load_percent: Option<u32>,
}

impl Service {
    pub(super) fn card_state(&self, card: &Arc<Card>, now: &Snapshot) -> CardState {
        match () {
            () if self.jobs.fault_of(card).is_some() => CardState::SetAside,
            () if self.jobs.is_held(&Hold::Gpu(card.id.clone())) => CardState::Drained,
            () if now.used_outside.contains(card) => CardState::OtherProgram,
            () if now.free.gpus.contains(card) => CardState::Free,
            () => CardState::Job,
        }
    }

    pub async fn status(self: &Arc<Self>, user: &User) -> Result<ServerStatus, Refusal> {
        let (now, user) = (self.jobs.snapshot().await, user.clone());
        self.with(move |service| {
            let rights = service.rules_for(&user).rights;
            let hours = service.jobs.gpu_hours(&user)?;
            let describe = |card: &Arc<Card>| {
                let load = service.jobs.gpus.load(card);
                GpuStatus {
                    index: card.index,
                    uuid: card.id.clone(),
                    name: card.name.clone(),
                    state: service.card_state(card, &now).word(),
                    taken: !now.free.gpus.contains(card),
                    fault: service.jobs.fault_of(card),
                    you_may_use: rights.may_use_gpu(card),
                    memory_mib: card.memory >> 20,
                    memory_used_mib: load.memory_used.map(|bytes| bytes >> 20),
                    load_percent: load.busy_percent,
                }
            };
            let capacity = &service.jobs.capacity;
            Ok(ServerStatus {
                gpus: capacity.gpus.iter().map(describe).collect(),
                note: service.jobs.gpus.problem.clone(),
                drained: service.jobs.is_held(&Hold::Server),
                jobs_running: now.running,
                jobs_queued: now.queued,
                cpus: capacity.millicpus as f64 / 1000.0,
                cpus_free: now.free.millicpus as f64 / 1000.0,
                memory_mib: capacity.memory >> 20,
                memory_free_mib: now.free.memory >> 20,
                quota: Quota {
                    gpu_hours_used: (hours.used * 1e6).round() / 1e6,
                    gpu_hours_per_month: hours.allowed,
                    resets_at: hours.resets_at,
                    max_running: rights.max_running(),
                    max_queued: rights.max_queued(),
                    stored_bytes: service.store().stored_bytes(&user)?,
                    max_stored_bytes: rights.max_storage(),
                },
            })
        })
        .await
    }
}
