//! Sandboxes: each starts as a waiting shim, serves one job, and is destroyed.

mod backend;
pub mod docker;
mod folder;
mod follow;
mod lull;
mod spares;
pub mod tree;

use std::{
    collections::{HashMap, HashSet},
    io,
    sync::{Arc, Mutex},
    time::Duration,
};

use futures_util::{StreamExt, future::join_all};
use tokio::{io::AsyncWriteExt, sync::OwnedMutexGuard};

use crate::{
    host::blocking,
    model::{GpuId, SandboxId},
    shim::{frame::Frame, order::Order},
};
use backend::Intake;
pub use backend::{Backend, BackendError, Exit, Spec};
pub use folder::{Folder, Folders, ToolUser};
pub use follow::{Event, Events};
pub use spares::SpareLimits;

const START_LIMIT: Duration = Duration::from_secs(120);
/// The engine's work on a teardown or a spare takes every CPU of a small host, so it waits this
/// long for a result to reach its caller.
const HEAD_START: Duration = Duration::from_millis(2);
pub const RETRY_PAUSE: Duration = Duration::from_millis(500);

pub struct Sandboxes {
    backend: Arc<dyn Backend>,
    pub folders: Folders,
    /// A sandbox holds its card's lock from before it starts until the engine says that it has
    /// ended, so two running containers never have one card.
    gpu_locks: Mutex<HashMap<GpuId, Arc<tokio::sync::Mutex<()>>>>,
    /// Every sandbox that some task here looks after. Any other is an orphan.
    owned: Mutex<HashSet<SandboxId>>,
    spares: spares::Spares,
    lull: lull::Lull,
}

pub struct Sandbox {
    pub id: SandboxId,
    pub folder: Folder,
    pub events: Events,
    sandboxes: Arc<Sandboxes>,
    intake: Option<Intake>,
    gpu_lock: Option<OwnedMutexGuard<()>>,
    idle_memory: u64,
    /// Whether its tool is running already, and may have its card open.
    pub is_preloaded: bool,
}

impl Sandboxes {
    pub fn new(backend: Arc<dyn Backend>, folders: Folders, limits: SpareLimits) -> Arc<Self> {
        Arc::new(Self {
            backend,
            folders,
            gpu_locks: Mutex::default(),
            owned: Mutex::default(),
            spares: spares::Spares::new(limits),
            lull: lull::Lull::default(),
        })
    }

    /// A spare if there is one, or else a new sandbox. Those of the jobs that are still
    /// to come start meanwhile, which keeps the engine busy.
    pub async fn acquire(
        self: &Arc<Self>,
        spec: &Spec,
        more_to_come: usize,
    ) -> Result<Sandbox, BackendError> {
        let spare = self.spares.take(spec);
        self.trim_spares();
        // A card has room for one sandbox, and models that load side by side would take the jobs' memory.
        if spec.gpu.is_none() && spec.preload.is_none() {
            self.keep_spares(spec, more_to_come, true);
        }
        if let Some(spare) = spare
            && let Some(sandbox) = spare.ready().await
        {
            return Ok(sandbox);
        }
        self.start(spec).await
    }

    /// Takes charge of a sandbox that an earlier server may have started.
    pub async fn adopt(self: &Arc<Self>, id: SandboxId, gpu: Option<&GpuId>) -> Sandbox {
        let lock =
            gpu.map(|gpu| self.gpu_locks.lock().unwrap().entry(gpu.clone()).or_default().clone());
        let gpu_lock = match lock {
            Some(lock) => Some(lock.lock_owned().await),
            None => None,
        };
        self.owned.lock().unwrap().insert(id.clone());
        Sandbox {
            folder: self.folders.of(&id),
            events: follow::events(self.backend.clone(), id.clone()),
            sandboxes: self.clone(),
            intake: None,
            gpu_lock,
            idle_memory: 0,
            is_preloaded: false,
            id,
        }
    }

    async fn start(self: &Arc<Self>, spec: &Spec) -> Result<Sandbox, BackendError> {
        let mut sandbox = self.adopt(SandboxId::random(), spec.gpu.as_ref()).await;
        let _starting = self.lull.interrupt();
        let late = || BackendError("the sandbox didn't start within 2 minutes".into());
        let started = tokio::time::timeout(START_LIMIT, sandbox.launch(spec)).await;
        match started.unwrap_or_else(|_| Err(late())) {
            Ok(()) => Ok(sandbox),
            Err(error) => {
                tokio::spawn(sandbox.discard());
                Err(error)
            }
        }
    }

    /// A folder for a job that the server does by itself. It stays if `work` succeeds. Blocks.
    pub fn in_new_folder<T>(
        &self,
        work: impl FnOnce(&SandboxId, &Folder) -> anyhow::Result<T>,
    ) -> anyhow::Result<T> {
        let id = SandboxId::random();
        let folder = self.folders.of(&id);
        self.owned.lock().unwrap().insert(id.clone());
        let done = folder.create(&[]).map_err(Into::into).and_then(|_| work(&id, &folder));
        // What fails here is left for the next sweep.
        let _ = folder.settle(done.is_ok());
        self.owned.lock().unwrap().remove(&id);
        done
    }

    pub async fn engine_answers(&self) -> bool {
        matches!(
            tokio::time::timeout(Duration::from_secs(10), self.backend.list()).await,
            Ok(Ok(_))
        )
    }

    /// Removes this home's containers and folders that nothing here looks after.
    /// `holds_results` says which folders a job still needs.
    pub async fn sweep<F: Future<Output = bool>>(
        self: &Arc<Self>,
        holds_results: impl Fn(SandboxId) -> F,
    ) -> Result<(), BackendError> {
        let mut found: HashSet<SandboxId> = self.backend.list().await?.into_iter().collect();
        let folders = self.folders.clone();
        found.extend(blocking(move || folders.unsettled()).await?);
        found.retain(|id| !self.owned.lock().unwrap().contains(id));
        let mut removals = Vec::new();
        for id in found {
            let keep = holds_results(id.clone()).await;
            let mut orphan = self.adopt(id, None).await;
            removals.push(async move {
                orphan.kill().await;
                orphan.remove(keep).await;
            });
        }
        join_all(removals).await;
        Ok(())
    }

    /// Whether any sandbox is starting, running or being removed, beyond `running` of them.
    pub fn has_more_than(&self, running: usize) -> bool {
        self.owned.lock().unwrap().len() > running
    }
}

impl Sandbox {
    async fn launch(&mut self, spec: &Spec) -> Result<(), BackendError> {
        let (folder, databases) = (self.folder.clone(), spec.databases.clone());
        let mounts = blocking(move || folder.create(&databases)).await?;
        let user = self.sandboxes.folders.user;
        self.intake = Some(self.sandboxes.backend.start(&self.id, spec, user, &mounts).await?);
        match self.events.next().await {
            Some(Event::Frame(Frame::Ready { memory })) => {
                self.idle_memory = memory;
                Ok(())
            }
            Some(Event::Ended { complaint, .. }) => {
                Err(BackendError(format!("the sandbox ended at once: {complaint}")))
            }
            _ => Err(BackendError("the sandbox never said that it was ready".into())),
        }
    }

    /// Starts the tool too, if it preloads and hasn't started. If this fails, the sandbox ends
    /// without having started a tool, and its events say so.
    pub async fn hand_over(&mut self, spec: &Spec, job: Option<&Order>) {
        let ahead = spec.preload.as_ref().filter(|_| !self.is_preloaded);
        self.is_preloaded |= ahead.is_some();
        // In one write, so that a tool that fails at once does so with its job.
        let orders = Vec::from_iter(ahead.into_iter().chain(job).flat_map(Order::encode));
        let Some(intake) = &mut self.intake else { return };
        let sent: io::Result<()> = async {
            intake.write_all(&orders).await?;
            intake.flush().await
        }
        .await;
        if sent.is_err() {
            self.intake = None;
        }
    }

    /// Waits for the engine to answer.
    pub fn is_running(&self) -> impl Future<Output = bool> + use<> {
        let (backend, id) = (self.sandboxes.backend.clone(), self.id.clone());
        async move {
            loop {
                match backend.exit(&id).await {
                    Ok(exit) => return exit.is_none(),
                    Err(_) => tokio::time::sleep(RETRY_PAUSE).await,
                }
            }
        }
    }

    /// Returns once the engine says that nothing runs in it. Its card is then free.
    pub async fn kill(&mut self) {
        self.stop(Duration::ZERO).await;
    }

    /// As `kill`, for a shim that is idle or has reported, and so exits by itself.
    pub async fn end(&mut self) {
        tokio::time::sleep(HEAD_START).await;
        self.stop(Duration::from_secs(3)).await;
    }

    async fn stop(&mut self, grace: Duration) {
        self.intake = None;
        while let Err(error) = self.sandboxes.backend.stop(&self.id, grace).await {
            tracing::warn!("can't stop sandbox {} yet: {error}", self.id);
            tokio::time::sleep(RETRY_PAUSE * 4).await;
        }
        self.gpu_lock = None;
    }

    /// What fails here is left for the next sweep.
    pub async fn remove(self, keep_results: bool) {
        let folder = self.folder.clone();
        let settled = blocking(move || folder.settle(keep_results)).await;
        self.sandboxes.lull.wait().await;
        let removed = self.sandboxes.backend.remove(&self.id).await;
        if let Err(error) = removed.and(settled.map_err(BackendError::from)) {
            tracing::warn!("can't remove sandbox {} yet: {error}", self.id);
        }
    }

    pub async fn discard(mut self) {
        self.end().await;
        self.remove(false).await;
    }
}

impl Drop for Sandbox {
    fn drop(&mut self) {
        self.sandboxes.owned.lock().unwrap().remove(&self.id);
    }
}
