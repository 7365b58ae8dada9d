//! What `/metrics` and `/healthz` say.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use prometheus::{GaugeVec, Opts, Registry, TextEncoder};

use super::{Service, status::CardState};
use crate::{
    jobs::Snapshot,
    model::{Refusal, User},
    store::Hold,
};

/// Anyone may ask, so the engine is asked at most this often.
const HEALTH_KEEPS: Duration = Duration::from_secs(1);

#[derive(Default)]
pub struct LastHealth(tokio::sync::Mutex<Option<(Instant, bool)>>);

impl Service {
    /// Whether the engine and the store both answer.
    pub async fn is_healthy(self: &Arc<Self>) -> bool {
        let mut last = self.health.0.lock().await;
        if let Some((_, healthy)) = last.filter(|(time, _)| time.elapsed() < HEALTH_KEEPS) {
            return healthy;
        }
        let healthy = self.docker.answers().await
            && self.with(|service| service.store().count_parked()).await.is_ok();
        *last = Some((Instant::now(), healthy));
        healthy
    }

    /// In Prometheus's text format.
    pub async fn metrics(self: &Arc<Self>, user: &User) -> Result<String, Refusal> {
        if *user != User::metrics() && !self.jobs.roster().is_admin(user) {
            let refusal = Refusal::forbidden(
                "The metrics are for admins, and for tokens from `fumehood token create --metrics`.",
            );
            self.note(self.entry(user, "metrics", None, Some(&refusal)));
            return Err(refusal);
        }
        let now = self.jobs.snapshot().await;
        let encoded = self.with(move |service| {
            let families =
                [service.gauges(&now)?.gather(), service.jobs.metrics.registry.gather()].concat();
            anyhow::Ok(TextEncoder::new().encode_to_string(&families)?)
        });
        encoded.await.map_err(|error| Refusal::unavailable(error.to_string()))
    }

    fn gauges(&self, now: &Snapshot) -> anyhow::Result<Registry> {
        let registry = Registry::new_custom(Some("fumehood".into()), None)?;
        let gauge = |name: &str, help: &str, labels: &[&str]| {
            let gauge = GaugeVec::new(Opts::new(name, help), labels)?;
            registry.register(Box::new(gauge.clone())).map(|()| gauge)
        };
        let (jobs, capacity) = (&self.jobs, &self.jobs.capacity);
        let plain = [
            ("jobs_queued", "Jobs that wait.", now.queued as f64),
            ("jobs_running", "Jobs that run.", now.running as f64),
            ("jobs_parked", "Jobs that wait for an admin.", self.store().count_parked()? as f64),
            ("drained", "1 while the server is drained.", jobs.is_held(&Hold::Server).into()),
            ("cpus", "CPUs for jobs.", capacity.millicpus as f64 / 1e3),
            ("cpus_free", "CPUs that no job holds.", now.free.millicpus as f64 / 1e3),
            ("memory_bytes", "Memory for jobs.", capacity.memory as f64),
            ("memory_free_bytes", "Memory that no job holds.", now.free.memory as f64),
            ("stored_bytes", "Users' inputs and results.", self.store().all_stored_bytes()? as f64),
            (
                "disk_free_bytes",
                "Free space in the home.",
                jobs.sandboxes.folders.free_disk()? as f64,
            ),
        ];
        for (name, help, value) in plain {
            gauge(name, help, &[])?.with_label_values::<&str>(&[]).set(value);
        }

        let states = gauge("gpus", "GPUs in each state.", &["state"])?;
        CardState::ALL.iter().for_each(|state| drop(states.with_label_values(&[state.word()])));
        let load = gauge("gpu_load_ratio", "How much of the time a GPU computes.", &["gpu"])?;
        let memory = gauge("gpu_memory_bytes", "A GPU's memory.", &["gpu"])?;
        let used = gauge("gpu_memory_used_bytes", "What is in use of a GPU's memory.", &["gpu"])?;
        for card in &capacity.gpus {
            let (gpu, read) = ([card.index.to_string()], jobs.gpus.load(card));
            states.with_label_values(&[self.card_state(card, now).word()]).inc();
            memory.with_label_values(&gpu).set(card.memory as f64);
            read.memory_used.inspect(|bytes| used.with_label_values(&gpu).set(*bytes as f64));
            read.busy_percent
                .inspect(|percent| load.with_label_values(&gpu).set(f64::from(*percent) / 100.0));
        }
        Ok(registry)
    }
}
