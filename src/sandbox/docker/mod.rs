//! The Docker back end.

mod container;
mod images;
mod requirements;
mod seccomp;

use std::{collections::HashMap, path::Path, sync::Mutex, time::Duration};

use bollard::{
    errors::Error,
    query_parameters::{
        AttachContainerOptions, CreateContainerOptions, InspectImageOptions, ListContainersOptions,
        LogsOptions, RemoveContainerOptions,
    },
};
use futures_util::{StreamExt, future, stream::BoxStream};

use super::{
    Backend, BackendError, Exit, Spec, ToolUser,
    backend::{Answer, Intake, Mount},
};
use crate::model::{GpuId, ImageId, SandboxId};
pub use images::Build;

const HOME_LABEL: &str = "fumehood.home";
/// For an admin who asks the engine what has a card.
const GPU_LABEL: &str = "fumehood.gpu";
const SANDBOX_LABEL: &str = "fumehood.sandbox";

pub struct Docker {
    api: bollard::Docker,
    pub version: String,
    home: String,
    /// The volumes that each image declares.
    volumes: Mutex<HashMap<ImageId, Vec<String>>>,
    /// The CDI devices that the engine knew when the server started.
    devices: Vec<String>,
}

#[derive(Debug, thiserror::Error)]
pub enum EngineError {
    #[error(
        "fumehood runs every job in a container, and no Docker engine answers ({0}).\n\
         Install Docker Engine 20.10 or newer (https://docs.docker.com/engine/install/, or \
         `sudo apt install docker.io`) and start it, or set DOCKER_HOST to its socket.\n\
         If it is running, let this user reach it: `sudo usermod -aG docker $USER`, then log in again."
    )]
    Missing(String),
    #[error("this Docker engine can't keep fumehood's promises: {0}")]
    Unfit(String),
}

impl Docker {
    pub async fn connect(home: &Path) -> Result<Self, EngineError> {
        let connect = async {
            let api = bollard::Docker::connect_with_defaults()?.negotiate_version().await?;
            Ok((api.info().await?, api))
        };
        let (info, api) =
            connect.await.map_err(|error: Error| EngineError::Missing(describe(&error)))?;
        requirements::check(&info).map_err(EngineError::Unfit)?;
        Ok(Self {
            api,
            version: info.server_version.unwrap_or_default(),
            home: home.to_string_lossy().into_owned(),
            volumes: Mutex::default(),
            devices: info
                .discovered_devices
                .into_iter()
                .flatten()
                .filter_map(|device| device.id)
                .collect(),
        })
    }

    pub async fn answers(&self) -> bool {
        matches!(tokio::time::timeout(Duration::from_secs(5), self.api.ping()).await, Ok(Ok(_)))
    }

    /// A card that is granted by CDI survives `systemctl daemon-reload`, which takes one that
    /// NVIDIA's hook granted.
    pub fn offers_by_cdi(&self, gpu: &GpuId) -> bool {
        self.devices.contains(&container::cdi_name(gpu))
    }

    async fn declared_volumes(&self, image: &ImageId) -> Result<Vec<String>, BackendError> {
        if let Some(volumes) = self.volumes.lock().unwrap().get(image) {
            return Ok(volumes.clone());
        }
        let config =
            self.api.inspect_image(image.as_str(), None::<InspectImageOptions>).await?.config;
        let volumes = config.and_then(|config| config.volumes).unwrap_or_default();
        self.volumes.lock().unwrap().insert(image.clone(), volumes.clone());
        Ok(volumes)
    }

    async fn wait(&self, name: &str) -> Result<(), BackendError> {
        match self.api.wait_container(name, None).next().await {
            Some(Ok(_) | Err(Error::DockerContainerWaitError { .. })) => Ok(()),
            Some(Err(error)) => unless_status(error, &[404]),
            None => Err(BackendError("the engine broke off".into())),
        }
    }
}

fn name(id: &SandboxId) -> String {
    format!("fumehood-{id}")
}

impl Backend for Docker {
    fn start<'a>(
        &'a self,
        id: &'a SandboxId,
        spec: &'a Spec,
        user: ToolUser,
        mounts: &'a [Mount],
    ) -> Answer<'a, Intake> {
        Box::pin(async move {
            let volumes = self.declared_volumes(&spec.image).await?;
            let by_cdi = spec.gpu.as_ref().is_some_and(|gpu| self.offers_by_cdi(gpu));
            let mut body = container::describe(spec, user, mounts, &volumes, by_cdi);
            let labels = [(HOME_LABEL, self.home.as_str()), (SANDBOX_LABEL, id.as_str())];
            let gpu = spec.gpu.as_ref().map(|gpu| (GPU_LABEL, gpu.as_str()));
            body.labels = Some(container::text_map(labels.into_iter().chain(gpu)));
            let options = CreateContainerOptions { name: Some(name(id)), ..Default::default() };
            let created = self.api.create_container(Some(options), body).await?;
            requirements::check_warnings(&created.warnings).map_err(BackendError)?;

            // Output that is attached but unread would block the job, so it is read from the log.
            let input = AttachContainerOptions { stream: true, stdin: true, ..Default::default() };
            let attached = self.api.attach_container(&created.id, Some(input)).await?;
            self.api.start_container(&created.id, None).await?;
            Ok(attached.input)
        })
    }

    fn follow(&self, id: &SandboxId) -> BoxStream<'static, Vec<u8>> {
        let options =
            LogsOptions { follow: true, stdout: true, stderr: true, ..Default::default() };
        let output = self.api.logs(&name(id), Some(options));
        output
            .scan((), |(), chunk| future::ready(chunk.ok().map(|chunk| chunk.into_bytes().into())))
            .boxed()
    }

    fn exit<'a>(&'a self, id: &'a SandboxId) -> Answer<'a, Option<Exit>> {
        Box::pin(async move {
            let state = match self.api.inspect_container(&name(id), None).await {
                Ok(container) => container.state.unwrap_or_default(),
                Err(error) => return unless_status(error, &[404]).map(|()| Some(Exit::Lost)),
            };
            Ok(match (state.running, state.exit_code.unwrap_or(0)) {
                (Some(true), _) => None,
                // What an engine records for the containers that it finds dead when it starts.
                (_, 255) => Some(Exit::Lost),
                (_, code) => {
                    Some(Exit::Status { code, out_of_memory: state.oom_killed == Some(true) })
                }
            })
        })
    }

    fn stop<'a>(&'a self, id: &'a SandboxId, grace: Duration) -> Answer<'a, ()> {
        Box::pin(async move {
            let name = name(id);
            if !grace.is_zero()
                && let Ok(ended) = tokio::time::timeout(grace, self.wait(&name)).await
            {
                return ended;
            }
            let killed = self.api.kill_container(&name, None).await;
            killed.or_else(|error| unless_status(error, &[404, 409]))?;
            self.wait(&name).await
        })
    }

    fn list(&self) -> Answer<'_, Vec<SandboxId>> {
        Box::pin(async move {
            let ours =
                HashMap::from([("label".to_owned(), vec![format!("{HOME_LABEL}={}", self.home)])]);
            let options =
                ListContainersOptions { all: true, filters: Some(ours), ..Default::default() };
            let containers = self.api.list_containers(Some(options)).await?;
            let labels = containers.into_iter().filter_map(|container| container.labels);
            Ok(labels.filter_map(|labels| labels.get(SANDBOX_LABEL)?.parse().ok()).collect())
        })
    }

    fn remove<'a>(&'a self, id: &'a SandboxId) -> Answer<'a, ()> {
        Box::pin(async move {
            let options = RemoveContainerOptions { force: true, v: true, link: false };
            let removed = self.api.remove_container(&name(id), Some(options)).await;
            removed.or_else(|error| unless_status(error, &[404]))
        })
    }
}

fn unless_status(error: Error, harmless: &[u16]) -> Result<(), BackendError> {
    match error {
        Error::DockerResponseServerError { status_code, .. } if harmless.contains(&status_code) => {
            Ok(())
        }
        error => Err(error.into()),
    }
}

/// With its root cause, which is where "permission denied" is.
fn describe(error: &Error) -> String {
    let causes =
        std::iter::successors(Some(error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

impl From<Error> for BackendError {
    fn from(error: Error) -> Self {
        match error {
            Error::DockerResponseServerError { message, .. }
            | Error::DockerStreamError { error: message } => Self(requirements::with_fix(message)),
            Error::HyperLegacyError { .. }
            | Error::HyperResponseError { .. }
            | Error::IOError { .. }
            | Error::RequestTimeoutError => {
                Self(format!("the engine doesn't answer: {}", describe(&error)))
            }
            other => Self(other.to_string()),
        }
    }
}
