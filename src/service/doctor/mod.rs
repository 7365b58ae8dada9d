//! `fumehood doctor`. The server looks, since it is its user and its view of the host that count.

mod fold;
mod probe;

use std::sync::Arc;

use super::{Progress, Service, alerts, rules};
use crate::{
    model::{
        Home,
        admin::{
            Finding,
            Health::{Fault, Ok as Good, Warning},
        },
        text,
    },
    sandbox::docker::Docker,
    store::{Alert, AlertEvent, Hold},
};

pub use fold::STRUCTURES;

/// What can be seen of why no server is running.
pub async fn examine_without_server(home: &Home) -> Vec<Finding> {
    let engine = match Docker::connect(home.path()).await {
        Ok(docker) => describe_engine(&docker),
        Err(error) => Fault.of("engine", error.to_string()),
    };
    vec![examine_files(home), engine]
}

fn examine_files(home: &Home) -> Finding {
    match rules::check(home) {
        Ok(_) => Good.of("files", format!("The files in {} are valid.", home.path().display())),
        Err(problems) => Fault.of("files", problems.to_string()),
    }
}

/// An engine that lacks one of these is refused when it is first reached.
fn describe_engine(docker: &Docker) -> Finding {
    Good.of(
        "engine",
        format!(
            "Docker {} has seccomp, and caps memory, swap, CPUs and processes.",
            docker.version
        ),
    )
}

impl Service {
    pub(super) async fn doctor(
        self: &Arc<Self>,
        alert: bool,
        fold: bool,
        progress: &Progress,
    ) -> anyhow::Result<Vec<Finding>> {
        let mut found = self
            .with(|service| {
                anyhow::Ok(
                    [examine_files(&service.home), service.examine_disk()]
                        .into_iter()
                        .chain(service.examine_policy()?)
                        .chain(service.examine_cards())
                        .chain(service.examine_models())
                        .collect::<Vec<_>>(),
                )
            })
            .await?;
        found.extend(self.examine_neighbours(alert).await);
        if !self.docker.answers().await {
            found.push(Fault.of(
                "engine",
                "Docker doesn't answer. Start it with `sudo systemctl start docker`.",
            ));
            return Ok(found);
        }
        found.push(describe_engine(&self.docker));
        self.examine_images(&mut found).await?;
        match self.image_for_probes().await? {
            Some(image) => found.extend(self.probe(&image, progress).await?),
            None => found.push(Warning.of(
                "probe",
                "There is no image to run a job in. `fumehood image build hmmer` makes one.",
            )),
        }
        if fold {
            found.extend(self.try_models(progress).await?);
        }
        Ok(found)
    }

    fn examine_disk(&self) -> Finding {
        let advice = "Free some, or set `retention` in fumehood.yaml.";
        match self.check_free_disk(0) {
            Ok(free) if free / 5 >= self.jobs.min_free_disk => {
                Good.of("disk", format!("{} is free.", text::size(free)))
            }
            Ok(free) => Warning.of("disk", format!("Only {} is free. {advice}", text::size(free))),
            Err(refusal) => Fault.of(
                "disk",
                format!(
                    "No job can start. {refusal} `retention` in fumehood.yaml removes old results."
                ),
            ),
        }
    }

    fn examine_policy(&self) -> anyhow::Result<Vec<Finding>> {
        let (rules, databases) = (self.rules(), self.store().databases()?);
        let names = Vec::from_iter(databases.iter().map(|database| database.name.clone()));
        let unmatched = rules.policy.unmatched(&names, &self.jobs.capacity.gpus).into_iter();
        let mut found: Vec<_> = unmatched
            .map(|name| {
                Warning.of("policy", format!("{name} matches nothing here. Check its spelling."))
            })
            .collect();
        found.extend(self.rules_problems().map(|problems| {
            Fault.of("policy", format!("The earlier one is in force. {problems}"))
        }));
        for database in databases {
            let name = database.name.clone();
            let problem = self.describe_database(&rules, database, true)?.problem;
            found.extend(problem.map(|problem| Fault.of("database", format!("{name} can't be used: {problem}. Restore it, or run `fumehood db remove {name}`."))));
        }
        if self.jobs.is_held(&Hold::Server) {
            found.push(
                Warning.of("queue", "The server is drained. `fumehood resume` starts jobs again."),
            );
        }
        if let parked @ 1.. = self.store().count_parked()? {
            found.push(
                Warning.of("queue", format!("Parked jobs: {parked}. `fumehood parked` says why.")),
            );
        }
        Ok(found)
    }

    fn examine_cards(&self) -> Vec<Finding> {
        let gpus = &self.jobs.gpus;
        let driver = gpus.driver().map(|(version, (major, minor))| {
            Good.of(
                "driver",
                format!(
                    "NVIDIA {version} runs CUDA up to {major}.{minor}. GPUs: {}.",
                    gpus.cards.len()
                ),
            )
        });
        let problem = gpus.problem.as_ref().map(|problem| {
            let (health, fix) = match gpus.fault() {
                Some(_) => (Fault, "After a driver's upgrade, reboot. Otherwise see `nvidia-smi`"),
                None => {
                    (Warning, "For GPU jobs, run `sudo ubuntu-drivers install --gpgpu` and reboot")
                }
            };
            health.of("driver", format!("{problem} {fix}."))
        });
        let faults = gpus.cards.iter().filter_map(|card| {
            let (index, fault) = (card.index, self.jobs.fault_of(card)?);
            let fix = format!("Reset it with `sudo nvidia-smi -r -i {index}` or reboot, then run `fumehood resume --gpu {index}`.");
            Some(Fault.of("gpu", format!("GPU {index} is set aside, since {fault}. {fix}")))
        });
        driver.into_iter().chain(problem).chain(faults).collect()
    }

    /// The OIDC issuer and the webhook.
    async fn examine_neighbours(self: &Arc<Self>, alert: bool) -> Vec<Finding> {
        let mut found = Vec::new();
        if let Some(issuer) = &self.issuer {
            found.push(match issuer.fetch().await {
                Ok(0) => Fault.of(
                    "oidc",
                    "The issuer publishes no RSA, EC or Ed25519 key. Have it sign with one.",
                ),
                Ok(keys) => Good.of("oidc", format!("The issuer's keys were fetched: {keys}.")),
                Err(error) => {
                    Fault.of("oidc", format!("{error:#}. Check `oidc.issuer` in fumehood.yaml."))
                }
            });
        }
        if alert {
            let test =
                [Alert::new(AlertEvent::Test, "This is a test from `fumehood doctor`.".into())];
            let sent = self.with(move |service| {
                service.settings.alerts.as_ref().map(|to| alerts::post(to, &test))
            });
            found.push(match sent.await {
                Some(Ok(())) => Good.of("alerts", "The webhook took a test alert."),
                Some(Err(error)) => {
                    Fault.of("alerts", format!("{error}. Check `alerts` in fumehood.yaml."))
                }
                None => Fault.of(
                    "alerts",
                    "No webhook is set. Add `alerts: {webhook: URL}` to fumehood.yaml.",
                ),
            });
        }
        found
    }

    async fn examine_images(self: &Arc<Self>, found: &mut Vec<Finding>) -> anyhow::Result<()> {
        let newest = self.with(|service| service.jobs.gpus.driver()).await.map(|(_, cuda)| cuda);

        for row in self.list_images().await? {
            let (name, Some(image)) = (row.image, row.pinned) else { continue };
            if self.docker.image_id(image.as_str()).await?.is_none() {
                let fix = format!("Build or pull it again, then run `fumehood image pin {name}`.");
                found.push(Fault.of("image", format!("{name} was removed from the engine. {fix}")));
                continue;
            }
            let cuda = self.docker.image_variable(&image, "CUDA_VERSION").await?;
            found.extend(
                cuda.zip(newest).and_then(|(cuda, newest)| compare_cuda(&name, &cuda, newest)),
            );
        }
        Ok(())
    }
}

/// Within one major version, an older driver runs most programs, though not newer PTX.
fn compare_cuda(image: &str, version: &str, newest: (u32, u32)) -> Option<Finding> {
    let mut parts = version.split('.').map(str::parse::<u32>);
    let (major, minor) = (parts.next()?.ok()?, parts.next().unwrap_or(Ok(0)).ok()?);
    if (major, minor) <= newest {
        return Some(
            Good.of("cuda", format!("The driver runs {image}, which has CUDA {major}.{minor}.")),
        );
    }
    let health = if major > newest.0 { Fault } else { Warning };
    let message = format!(
        "{image} has CUDA {major}.{minor}, and the driver runs up to {}.{}. Upgrade the driver, or build the image on an older CUDA.",
        newest.0, newest.1
    );
    Some(health.of("cuda", message))
}
