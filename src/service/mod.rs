//! What can be asked for. Every interface calls this layer, and it alone authorizes.

mod admin;
mod alerts;
mod assess;
mod audit;
mod choice;
mod cleaning;
mod databases;
mod demo;
mod doctor;
mod holds;
mod images;
mod inputs;
mod issuer;
mod limits;
mod lookup;
mod metrics;
mod offer;
mod parked;
mod retention;
mod rules;
mod sign_in;
mod status;
mod steps;
mod submit;
mod task_files;

use std::{
    collections::HashMap,
    fs::{File, TryLockError},
    os::unix::fs::MetadataExt,
    sync::{Arc, Mutex},
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use rustix::process::geteuid;
use tokio::sync::watch;

use crate::{
    host::{
        blocking,
        gpus::Gpus,
        machine::{Machine, unix_user},
    },
    jobs::{Jobs, Snapshot},
    model::{Card, Home, text},
    policy::{GpuChoice, Roster, Settings},
    sandbox::{Folders, Sandboxes, SpareLimits, ToolUser, docker::Docker},
    schedule::Pool,
    store::{Alert, AlertEvent, Pin, Store},
};
pub use admin::Progress;
pub use demo::EXAMPLES;
pub use doctor::{STRUCTURES, examine_without_server};
pub use images::mirror::{Mirror, PinnedPackage};
pub use lookup::{Detail, LogQuery};
pub use offer::Offer;
pub use rules::check;
pub use sign_in::SignIn;
pub use submit::Call;
pub use task_files::Chunk;

const UPKEEP: Duration = Duration::from_secs(2);

#[derive(Debug, thiserror::Error)]
#[error("a server is already running in {0}. `fumehood stop` ends it, and its jobs go on")]
pub struct AlreadyRunning(std::path::PathBuf);

pub struct Service {
    pub home: Home,
    pub settings: Settings,
    pub jobs: Arc<Jobs>,
    docker: Arc<Docker>,
    issuer: Option<issuer::Issuer>,
    notes: audit::Notes,
    health: metrics::LastHealth,
    host_millicpus: u64,
    rules: Mutex<rules::Loaded>,
    pins: Mutex<HashMap<String, Pin>>,
    scans: databases::Scans,
    rates: limits::Rates,
    /// Held while preparations are looked at and changed, so that none is started twice.
    preparing: Mutex<()>,
    building: tokio::sync::Mutex<()>,
    fetching: tokio::sync::Mutex<()>,
    assessing: Mutex<()>,
    /// Marked when the list of tools may have changed.
    pub offers_changed: watch::Sender<()>,
    _lock: File,
}

impl Service {
    pub async fn open(home: &Home) -> anyhow::Result<Arc<Self>> {
        let home = claimable(home)
            .with_context(|| format!("can't use {} as the home", home.path().display()))?;
        let lock = lock(&home)?;
        let (settings, rules) = rules::read_all(&home)?;
        let docker = Arc::new(Docker::connect(home.path()).await?);
        let machine = Machine::measure()?;
        let mut gpus = Gpus::discover();
        if let Some(choices) = &settings.gpus {
            // A card that has failed mustn't keep the others idle.
            let answers = |choice: &GpuChoice| {
                gpus.fault().is_none() || gpus.cards.iter().any(|card| choice.names(card))
            };
            let choices = Vec::from_iter(choices.iter().filter(|choice| answers(choice)).cloned());
            gpus.cards = choose_cards(&gpus, &choices).context("fumehood.yaml: gpus")?;
        }
        gpus.tolerated_vram = settings.tolerated_vram.0;
        let capacity = Pool {
            millicpus: settings.capacity.cpus.map_or(machine.cpus, u64::from) * 1000,
            memory: settings.capacity.memory.map_or(machine.memory_for_jobs, |size| size.0),
            gpus: gpus.cards.clone(),
        };

        let store = Store::open(&home.store())
            .with_context(|| format!("can't open {}", home.store().display()))?;
        if let Some(fault) = gpus.fault() {
            let message = format!(
                "{fault} Jobs that need it wait until it is mended and the server is restarted."
            );
            tracing::error!("{message}");
            store.raise(&Alert::new(AlertEvent::GpuSetAside, message))?;
        }
        let pins = store.pins()?.into_iter().collect();
        let roster = Roster {
            policy: rules.rules.policy.clone(),
            owners: [0, geteuid().as_raw()].map(unix_user),
            token_holders: store.token_holders()?,
            claims: store.claims()?,
        };
        let folders = Folders::open(&home, ToolUser::choose(settings.sandbox_uid))?;
        let limits = SpareLimits { max: settings.spares.max, idle: settings.spares.idle.0 };
        let sandboxes = Sandboxes::new(docker.clone(), folders, limits);
        let service = Arc::new(Self {
            host_millicpus: capacity.millicpus.min(machine.cpus * 1000),
            jobs: Jobs::start(store, sandboxes, capacity, gpus, roster, settings.min_free_disk.0)
                .await?,
            issuer: settings.oidc.clone().map(issuer::Issuer::new),
            notes: Default::default(),
            health: Default::default(),
            home,
            settings,
            docker,
            rules: Mutex::new(rules),
            pins: Mutex::new(pins),
            scans: databases::Scans::default(),
            rates: limits::Rates::default(),
            preparing: Mutex::default(),
            building: tokio::sync::Mutex::default(),
            fetching: tokio::sync::Mutex::default(),
            assessing: Mutex::default(),
            offers_changed: watch::Sender::default(),
            _lock: lock,
        });
        service.pin_new_images().await;
        tokio::spawn(service.clone().keep_up());
        tokio::spawn(service.clone().send_alerts());
        tokio::spawn(service.clone().expire_results());
        Ok(service)
    }

    /// Returns what is left. Running jobs go on without the server.
    pub async fn stop(self: &Arc<Self>) -> Snapshot {
        self.write_notes().await;
        self.jobs.stop().await
    }

    async fn keep_up(self: Arc<Self>) {
        let mut changes = self.offers_changed.subscribe();
        loop {
            tokio::time::sleep(UPKEEP).await;
            self.write_notes().await;
            // Calls notice an edit by themselves. This is for clients that only listen.
            self.with(Self::rules).await;
            if changes.has_changed().unwrap_or(false) {
                changes.mark_unchanged();
                self.pin_new_images().await;
            }
        }
    }

    /// Runs blocking work.
    async fn with<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> T + Send + 'static,
    ) -> T {
        let service = self.clone();
        blocking(move || work(&service)).await
    }

    fn store(&self) -> &Store {
        &self.jobs.store
    }

    pub fn describe(&self) -> String {
        let capacity = &self.jobs.capacity;
        format!(
            "Docker {}; {} CPUs, {} and {} GPUs for jobs",
            self.docker.version,
            capacity.millicpus / 1000,
            text::size(capacity.memory),
            capacity.gpus.len()
        )
    }
}

/// The home's real path labels its containers, and is the source of their mounts.
fn claimable(home: &Home) -> anyhow::Result<Home> {
    // A server would leave files in it that its owner's can't open.
    if let Ok(folder) = home.path().metadata() {
        let owner = unix_user(folder.uid());
        ensure!(folder.uid() == geteuid().as_raw(), "it is {owner}'s, and only they may serve it");
    }
    home.create()?;
    Ok(Home::at(home.path().canonicalize()?))
}

fn lock(home: &Home) -> anyhow::Result<File> {
    let file = File::create(home.lock())?;
    // A client that looks for a server holds the lock for an instant.
    let again = |_| {
        std::thread::sleep(Duration::from_millis(50));
        file.try_lock()
    };
    match file.try_lock().or_else(again) {
        Ok(()) => Ok(file),
        Err(TryLockError::WouldBlock) => Err(AlreadyRunning(home.path().to_owned()).into()),
        Err(TryLockError::Error(error)) => Err(error).context("can't lock the home"),
    }
}

fn choose_cards(gpus: &Gpus, choices: &[GpuChoice]) -> anyhow::Result<Vec<Arc<Card>>> {
    if let Some(missing) =
        choices.iter().find(|choice| !gpus.cards.iter().any(|card| choice.names(card)))
    {
        let found =
            text::list(gpus.cards.iter().map(|card| format!("{} ({})", card.index, card.id)));
        let problem = gpus.problem.as_deref().unwrap_or_default();
        bail!("this host has no GPU {missing}. It has: {found}. {problem}");
    }
    let chosen = gpus.cards.iter().filter(|card| choices.iter().any(|choice| choice.names(card)));
    Ok(chosen.cloned().collect())
}
