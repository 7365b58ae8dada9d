//! Real jobs that look at their own sandbox.

use std::{sync::Arc, time::Duration};

use anyhow::Context;

use crate::{
    formats::resources::{GpuNeed, ResourceRequest},
    jobs::Wait,
    model::{
        DatabaseFiles, DatabaseUse, ImageId, JobId, JobState, JobView, Name, Plan, Priority,
        Removal, User,
        admin::{Finding, Health},
    },
    service::{Detail, Progress, Service},
    store::NewJob,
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

const READS_ALL: &str = r#"for path; do
    if [ -d "$path" ]; then ls "$path" > /dev/null; else head -c 1 "$path" > /dev/null; fi || exit 1
done"#;

impl Service {
    pub(super) async fn probe(
        self: &Arc<Self>,
        image: &ImageId,
        progress: &Progress,
    ) -> anyhow::Result<Vec<Finding>> {
        progress.detail("running a probe job");
        let job = self.run_probe(self.probe_plan(image, ISOLATION, GpuNeed::None)).await?;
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
            let job = self.run_probe(self.probe_plan(image, ONE_GPU, GpuNeed::Required)).await?;
            let way = match cards.iter().all(|card| self.docker.offers_by_cdi(&card.id)) {
                true => "by CDI",
                false => "by NVIDIA's hook",
            };
            let fix = "Install the NVIDIA Container Toolkit, run `sudo nvidia-ctk runtime configure --runtime=docker`, and restart Docker.";
            found.push(judge("toolkit", &job, &format!("A job saw exactly one GPU, {way}."), fix));
        }
        Ok(found)
    }

    /// A shipped one if there is any, since those have a shell.
    pub(super) async fn image_for_probes(self: &Arc<Self>) -> anyhow::Result<Option<ImageId>> {
        let mut pins = Vec::from_iter(
            self.list_images()
                .await?
                .into_iter()
                .filter_map(|row| Some((!row.image.starts_with("fumehood/"), row.pinned?))),
        );
        pins.sort();
        for (_, image) in pins {
            if self.docker.image_id(image.as_str()).await?.is_some() {
                return Ok(Some(image));
            }
        }
        Ok(None)
    }

    /// Fails if a sandbox can't read one of its files. Otherwise it says what was seen.
    pub(in crate::service) async fn prove_readable(
        self: &Arc<Self>,
        database: DatabaseUse,
        progress: &Progress,
    ) -> anyhow::Result<String> {
        let (Some(image), DatabaseFiles::Original(files)) =
            (self.image_for_probes().await?, &database.files)
        else {
            return Ok("No sandbox has tried to read it, since there is no image yet.".into());
        };
        progress.detail("reading it from a sandbox");
        let mut plan = self.probe_plan(&image, READS_ALL, GpuNeed::None);
        plan.command.push("sh".into());
        plan.command.extend(files.iter().map(|file| file.target.display().to_string()));
        let job = self.run_probe(Plan { database: Some(database), ..plan }).await?;
        match job.failure {
            Some(failure) => anyhow::bail!(
                "a sandbox can't read it: {}",
                failure.log_tail.lines().next_back().unwrap_or(&failure.message)
            ),
            None if job.state == JobState::Succeeded => {
                Ok("A sandbox has read each of its files.".into())
            }
            None => Ok(format!(
                "No sandbox has tried to read it, since the job was {}.",
                job.activity()
            )),
        }
    }

    /// A probe that would have to wait for other jobs is cancelled, and returned as it waited.
    async fn run_probe(self: &Arc<Self>, plan: Plan) -> anyhow::Result<JobView> {
        let server = User::server();
        let job = NewJob {
            priority: Priority::High,
            ..NewJob::new(server.clone(), plan.manifest.clone(), plan)
        };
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

    fn probe_plan(&self, image: &ImageId, script: &str, gpu: GpuNeed) -> Plan {
        let name: Name = "probe".parse().expect("it is a name");
        let asked = ResourceRequest {
            cpus: Some(0.5),
            memory: Some(bytesize::ByteSize::mib(128)),
            gpu: Some(gpu),
            ..Default::default()
        };
        let mut resources = asked.resolve(self.host_millicpus, None);
        resources.timeout = Duration::from_secs(60);
        Plan {
            image: Some(image.clone()),
            command: ["sh", "-c", script].map(String::from).into(),
            ..Plan::new(name, resources)
        }
    }

    pub(super) fn forget_probe(&self, id: &JobId) -> anyhow::Result<()> {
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
