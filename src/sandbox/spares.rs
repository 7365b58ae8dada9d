//! Sandboxes started before their job arrives. They are few, and give way to any job.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicU64, Ordering},
    },
    time::{Duration, Instant},
};

use futures_util::{FutureExt, StreamExt};
use tokio::task::JoinHandle;

use super::{BackendError, HEAD_START, Sandbox, Sandboxes, Spec};
use crate::model::GpuId;

#[derive(Debug, Clone, Copy)]
pub struct SpareLimits {
    pub max: usize,
    pub idle: Duration,
}

pub struct Spare {
    spec: Spec,
    since: Instant,
    /// What its shim reported, or all that its tool may take if that has started.
    memory: Arc<AtomicU64>,
    sandbox: JoinHandle<Result<Sandbox, BackendError>>,
}

impl Spare {
    pub async fn ready(self) -> Option<Sandbox> {
        let mut sandbox = self.sandbox.await.ok()?.ok()?;
        // An idle shim says nothing, so any event means that it has ended.
        if sandbox.events.next().now_or_never().is_some() {
            tokio::spawn(sandbox.discard());
            return None;
        }
        Some(sandbox)
    }

    fn discard(self) {
        tokio::spawn(async {
            if let Ok(Ok(sandbox)) = self.sandbox.await {
                sandbox.discard().await;
            }
        });
    }
}

pub struct Spares {
    limits: SpareLimits,
    /// Oldest first.
    waiting: Mutex<Vec<Spare>>,
    /// The memory that jobs leave.
    room: AtomicU64,
}

impl Spares {
    pub fn new(limits: SpareLimits) -> Self {
        Self { limits, waiting: Mutex::default(), room: AtomicU64::new(u64::MAX) }
    }

    /// A spare that is still starting is nearer ready than a new sandbox would be.
    pub fn take(&self, spec: &Spec) -> Option<Spare> {
        let mut waiting = self.waiting.lock().unwrap();
        let in_the_way = |spare: &mut Spare| {
            spec.gpu.is_some() && spare.spec.gpu == spec.gpu && spare.spec != *spec
        };
        waiting.extract_if(.., in_the_way).for_each(Spare::discard);
        let index = waiting.iter().position(|spare| spare.spec == *spec)?;
        Some(waiting.remove(index))
    }
}

impl Sandboxes {
    /// Starts spares until there are `wanted` like this. Only the first may push another out.
    pub fn keep_spares(self: &Arc<Self>, spec: &Spec, wanted: usize, in_burst: bool) {
        let mut waiting = self.spares.waiting.lock().unwrap();
        let alike = waiting.iter().filter(|spare| spare.spec == *spec).count();
        let max = self.spares.limits.max;
        if alike == 0 && wanted > 0 && max > 0 && waiting.len() == max {
            waiting.remove(0).discard();
        }
        let missing = wanted.saturating_sub(alike).min(max - waiting.len());
        waiting.extend((0..missing).map(|_| self.start_spare(spec.clone(), in_burst)));
    }

    fn start_spare(self: &Arc<Self>, spec: Spec, in_burst: bool) -> Spare {
        let memory =
            Arc::new(AtomicU64::new(spec.preload.as_ref().map_or(0, |_| spec.resources.memory)));
        let (sandboxes, mut wanted, reported) = (self.clone(), spec.clone(), memory.clone());
        if in_burst {
            // Reading ahead pays only with CPUs that would otherwise idle.
            wanted.program.clear();
        }
        let sandbox = tokio::spawn(async move {
            tokio::time::sleep(HEAD_START).await;
            let mut sandbox = sandboxes.start(&wanted).await?;
            sandbox.hand_over(&wanted, None).await;
            reported.fetch_max(sandbox.idle_memory, Ordering::Relaxed);
            Ok(sandbox)
        });
        Spare { spec, since: Instant::now(), memory, sandbox }
    }

    /// Nothing is discarded yet: the job that took the memory may be about to take a spare too.
    pub fn leave_for_spares(&self, memory: u64) {
        self.spares.room.store(memory, Ordering::Relaxed);
    }

    pub fn has_preloaded_spare(&self, gpu: &GpuId) -> bool {
        let waiting = self.spares.waiting.lock().unwrap();
        waiting
            .iter()
            .any(|spare| spare.spec.preload.is_some() && spare.spec.gpu.as_ref() == Some(gpu))
    }

    /// Discards the spares that have idled too long, and the oldest of those that don't fit in
    /// the memory that jobs leave.
    pub fn trim_spares(&self) {
        let free_memory = self.spares.room.load(Ordering::Relaxed);
        let mut waiting = self.spares.waiting.lock().unwrap();
        let memory = |spare: &Spare| spare.memory.load(Ordering::Relaxed);
        let mut held: u64 = waiting.iter().map(memory).sum();
        let must_go = |spare: &mut Spare| {
            let must_go = held > free_memory || spare.since.elapsed() > self.spares.limits.idle;
            held = held.saturating_sub(if must_go { memory(spare) } else { 0 });
            must_go
        };
        waiting.extract_if(.., must_go).for_each(Spare::discard);
    }

    pub fn discard_spares_if(&self, unwanted: impl Fn(&Spec) -> bool) {
        let mut waiting = self.spares.waiting.lock().unwrap();
        waiting.extract_if(.., |spare| unwanted(&spare.spec)).for_each(Spare::discard);
    }
}
