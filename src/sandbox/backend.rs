//! What a sandbox is made of, and what it takes to run one somewhere.

use std::{io, pin::Pin, time::Duration};

use futures_util::{future::BoxFuture, stream::BoxStream};
use tokio::io::AsyncWrite;

use super::ToolUser;
use crate::{
    model::{Bind, GpuId, ImageId, Plan, Resources, SandboxId},
    shim::order::Order,
};

/// All that is fixed when a sandbox starts. A spare serves any job with an equal spec.
#[derive(Debug, Clone, PartialEq)]
pub struct Spec {
    pub image: ImageId,
    /// What the job will run, for the shim to read ahead.
    pub program: String,
    pub resources: Resources,
    pub gpu: Option<GpuId>,
    pub databases: Vec<Bind>,
    /// A mount keeps showing a file that has since been replaced, so a new version needs a new sandbox.
    versions: Vec<String>,
    /// Starts a tool that loads its model before its job arrives.
    pub preload: Option<Order>,
}

impl Spec {
    pub fn new(
        plan: &Plan,
        gpu: Option<GpuId>,
        databases: Vec<Bind>,
        preload: Option<Order>,
    ) -> Self {
        Self {
            image: plan.image.clone().expect("only a job with an image is queued"),
            program: plan.command.first().cloned().unwrap_or_default(),
            // The time limit comes with the job, and the card has been chosen.
            resources: Resources { timeout: Duration::ZERO, vram: 0, ..plan.resources },
            gpu,
            databases,
            versions: plan
                .database
                .iter()
                .chain(&plan.weights)
                .map(|used| used.version.clone())
                .collect(),
            preload,
        }
    }
}

pub struct Mount {
    pub bind: Bind,
    pub writable: bool,
}

/// The shim's standard input. Dropping it ends a shim that has no job.
pub type Intake = Pin<Box<dyn AsyncWrite + Send>>;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Exit {
    Status {
        code: i64,
        out_of_memory: bool,
    },
    /// Removed behind the server's back, or ended by the engine's own death.
    Lost,
}

/// Says nothing about any sandbox: each may still be running.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct BackendError(pub String);

impl BackendError {
    /// Whether NVIDIA's hook or CDI couldn't find or open the card, which no other card would mind.
    pub fn blames_card(&self) -> bool {
        ["nvidia-container-cli: device error", "CDI device injection failed"]
            .iter()
            .any(|sign| self.0.contains(sign))
    }
}

impl From<io::Error> for BackendError {
    fn from(error: io::Error) -> Self {
        Self(error.to_string())
    }
}

pub type Answer<'a, T> = BoxFuture<'a, Result<T, BackendError>>;

/// All but `start` may be repeated, and accept a sandbox that is gone.
pub trait Backend: Send + Sync {
    /// Starts the shim.
    fn start<'a>(
        &'a self,
        id: &'a SandboxId,
        spec: &'a Spec,
        user: ToolUser,
        mounts: &'a [Mount],
    ) -> Answer<'a, Intake>;

    /// The shim's output from its first byte. It may break off at any time.
    fn follow(&self, id: &SandboxId) -> BoxStream<'static, Vec<u8>>;

    /// `None` while it runs.
    fn exit<'a>(&'a self, id: &'a SandboxId) -> Answer<'a, Option<Exit>>;

    /// Gives it `grace` to end by itself, and returns once it has ended.
    fn stop<'a>(&'a self, id: &'a SandboxId, grace: Duration) -> Answer<'a, ()>;

    /// This home's sandboxes alone.
    fn list(&self) -> Answer<'_, Vec<SandboxId>>;

    fn remove<'a>(&'a self, id: &'a SandboxId) -> Answer<'a, ()>;
}
