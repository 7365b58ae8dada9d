//! How busy the server is, with nothing of whose work it is.

use std::sync::Arc;

use serde::Serialize;

use super::Service;
use crate::model::GpuId;

#[derive(Serialize)]
pub struct ServerStatus {
    gpus: Vec<GpuStatus>,
    #[serde(skip_serializing_if = "Option::is_none")]
    note: Option<String>,
    jobs_running: usize,
    jobs_queued: usize,
    cpus: f64,
    cpus_free: f64,
    memory_mib: u64,
    memory_free_mib: u64,
}

#[derive(Serialize)]
struct GpuStatus {
    index: u32,
    uuid: GpuId,
    name: String,
    taken: bool,
    memory_mib: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    memory_used_mib: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    load_percent: Option<u32>,
}

impl Service {
    pub async fn status(self: &Arc<Self>) -> ServerStatus {
        let now = self.jobs.snapshot().await;
        self.with(move |service| {
            let describe = |card| {
                let load = service.gpus.load(card);
                GpuStatus {
                    index: card.index,
                    uuid: card.id.clone(),
                    name: card.name.clone(),
                    taken: !now.free.gpus.contains(&card.id),
                    memory_mib: card.memory >> 20,
                    memory_used_mib: load.memory_used.map(|bytes| bytes >> 20),
                    load_percent: load.busy_percent,
                }
            };
            let mut gpus: Vec<GpuStatus> = service.gpus.cards.iter().map(describe).collect();
            gpus.sort_by_key(|gpu| gpu.index);
            let capacity = &service.jobs.capacity;
            ServerStatus {
                gpus,
                note: service.gpus.problem.clone(),
                jobs_running: now.running,
                jobs_queued: now.queued,
                cpus: capacity.millicpus as f64 / 1000.0,
                cpus_free: now.free.millicpus as f64 / 1000.0,
                memory_mib: capacity.memory >> 20,
                memory_free_mib: now.free.memory >> 20,
            }
        })
        .await
    }
}
