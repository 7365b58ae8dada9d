//! Real jobs that look at their own sandbox.

use std::{sync::Arc, time::Duration};

use anyhow::Context;

use crate::{
    formats::resources::{GpuNeed, ResourceRequest},
    jobs::Wait,
    model::{
        ImageId, JobId, JobState, JobView, Name, Plan, Priority, Removal, User,
        admin::{Finding, Health},
    },
    service::{Detail, Progress, Service},
    store::{NewJob, Room},
};

const ISOLATION: &str = r#"fail() { echo "$1"; exit 1; }
[ "$(id -u)" != 0 ] || fail "it ran as root"
! grep -qx up /sys/class/net/*/operstate || fail "it had a network"
grep -q '^Seccomp:.2' /proc/self/status || fail "it had no seccomp filter"
grep -q '^CapEff:.0*$' /proc/self/status || fail "it had capabilities"
grep -q '^[^ ]* / [^ ]* ro[, ]' /proc/mounts || fail "its root was writable"
echo written > /out/probe || fail "it could not write its results"
"#;
/// NVIDIA's toolkit puts this program into a container along with its card.
const ONE_GPU: &str = r#"nvidia-smi -L && [ "$(nvidia-smi -L | grep -c ^GPU)" = 1 ]"#;

impl Service {
    pub(super) async fn probe(
        self: &Arc<Self>,
        image: &ImageId,
        progress: &Progress,
    ) -> anyhow::Result<Vec<Finding>> {
        progress.detail("running a probe job");
        let job = self.run_probe(image, ISOLATION, GpuNeed::None).await?;
        let good = "A job ran with no root, no network, no capabilities and a read-only root.";
        let mut found = vec![judge(
            "probe",
            &job,
            good,
            "Look at the engine's settings, in /etc/docker/daemon.json.",
        )];
        let cards = &self.jobs.capacity.gpus;
        if !cards.is_empty() {
            progress.detail("running a probe job on a GPU");
            let job = self.run_probe(image, ONE_GPU, GpuNeed::Required).await?;
            let way = match cards.iter().all(|card| self.docker.offers_by_cdi(&card.id)) {
                true => "by CDI",
                false => "by NVIDIA's hook",
            };
            let fix = "Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure --runtime=docker`, and restart Docker.";
            found.push(judge("toolkit", &job, &format!("A job saw exactly one GPU, {way}."), fix));
        }
        Ok(found)
    }

    /// A probe that would have to wait for other jobs is cancelled, and returned as it waited.
    async fn run_probe(
        self: &Arc<Self>,
        image: &ImageId,
        script: &str,
        gpu: GpuNeed,
    ) -> anyhow::Result<JobView> {
        let (job, server) = (self.probe_job(image, script, gpu), User::server());
        let id = self
            .with(move |service| service.jobs.submit(&job))
            .await?
            .ok()
            .context("the server has no limits")?;
        let mut news = self.watch(&server, &id).await?;
        loop {
            let finished = async { news.wait_for(|live| live.finished).await.is_ok() };
            if tokio::time::timeout(Duration::from_secs(2), finished).await.is_ok()
                || self
                    .jobs
                    .why_waiting(&id)
                    .await
                    .is_some_and(|(wait, _)| !matches!(wait, Wait::AnotherAttempt))
                || !self.docker.answers().await
            {
                break;
            }
        }
        let view = self.view(&server, &id, Detail::Status).await?;
        self.cancel(&server, &id).await?;
        self.with(move |service| service.forget_probe(&id)).await?;
        Ok(view)
    }

    fn probe_job(&self, image: &ImageId, script: &str, gpu: GpuNeed) -> NewJob {
        let name: Name = "probe".parse().expect("it is a name");
        let asked = ResourceRequest {
            cpus: Some(0.5),
            memory: Some(bytesize::ByteSize::mib(128)),
            gpu: Some(gpu),
            ..Default::default()
        };
        let mut resources = asked.resolve(self.host_millicpus, None);
        resources.timeout = Duration::from_secs(60);
        let plan = Plan {
            manifest: name.clone(),
            image: image.clone(),
            command: ["sh", "-c", script].map(String::from).into(),
            env: Default::default(),
            arguments: Default::default(),
            resources,
            database: None,
            outputs: Default::default(),
            failure_patterns: Vec::new(),
            chosen: Default::default(),
            subject: None,
            warnings: Vec::new(),
        };
        NewJob {
            owner: User::server(),
            tool: name,
            priority: Priority::High,
            plan,
            inputs: Vec::new(),
            join: false,
            room: Room::default(),
        }
    }

    fn forget_probe(&self, id: &JobId) -> anyhow::Result<()> {
        let finished = self.store().job(id)?.filter(|job| job.state.is_finished());
        self.remove_results(&Vec::from_iter(finished.map(Into::into)), Removal::Deleted)
    }
}

fn judge(check: &str, job: &JobView, good: &str, fix: &str) -> Finding {
    match &job.failure {
        None if job.state == JobState::Succeeded => Health::Ok.of(check, good),
        None => Health::Warning
            .of(check, format!("The probe job was {}. Try again later.", job.activity())),
        Some(failure) => {
            let cause = failure.log_tail.lines().next_back().unwrap_or(&failure.message);
            Health::Fault
                .of(check, format!("The probe job failed: {}. {fix}", cause.trim_end_matches('.')))
        }
    }
}
