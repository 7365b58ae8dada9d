//! How busy the server is, with nothing of whose work it is.

use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::Service;
use crate::{
    model::{GpuId, Refusal, User},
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
}

#[derive(Serialize)]
struct GpuStatus {
    index: u32,
    uuid: GpuId,
    name: String,
    taken: bool,
    drained: bool,
    you_may_use: bool,
    memory_mib: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_used_mib: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    load_percent: Option<u32>,
}

impl Service {
    pub async fn status(self: &Arc<Self>, user: &User) -> Result<ServerStatus, Refusal> {
        let (now, user) = (self.jobs.snapshot().await, user.clone());
        self.with(move |service| {
            let rights = service.rules_for(&user).rights;
            let hours = service.jobs.gpu_hours(&user)?;
            let describe = |card| {
                let load = service.gpus.load(card);
                GpuStatus {
                    index: card.index,
                    uuid: card.id.clone(),
                    name: card.name.clone(),
                    taken: !now.free.gpus.contains(&card.id),
                    drained: service.jobs.is_held(&Hold::Gpu(card.id.clone())),
                    you_may_use: rights.may_use_gpu(card.index, &card.id),
                    memory_mib: card.memory >> 20,
                    memory_used_mib: load.memory_used.map(|bytes| bytes >> 20),
                    load_percent: load.busy_percent,
                }
            };
            let mut gpus: Vec<GpuStatus> = service.gpus.cards.iter().map(describe).collect();
            gpus.sort_by_key(|gpu| gpu.index);
            let capacity = &service.jobs.capacity;
            Ok(ServerStatus {
                gpus,
                note: service.gpus.problem.clone(),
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
                },
            })
        })
        .await
    }
}
