//! The commands that need the server's own code.

use std::process::ExitCode;

use rustix::process::{Resource, getrlimit, setrlimit};
use serde_json::json;
use tracing_subscriber::{filter::Targets, fmt, prelude::*};

use super::show::Output;
use crate::{
    mcp::local::ALREADY_RUNNING,
    model::{Home, text},
    policy::Listen,
    service::{self, AlreadyRunning},
    web,
};

pub fn serve(home: &Home, listen: Option<Listen>, own_session: bool) -> anyhow::Result<ExitCode> {
    if own_session {
        // Out of reach of the signals that a terminal or an assistant sends its own processes.
        rustix::process::setsid()?;
    }
    // Each client, spare and running job takes a few descriptors.
    let mut descriptors = getrlimit(Resource::Nofile);
    descriptors.current = descriptors.maximum;
    setrlimit(Resource::Nofile, descriptors)?;
    // Libraries may log what they were sent, and that includes sequences.
    let ours = Targets::new().with_target("fumehood", tracing::Level::INFO);
    tracing_subscriber::registry()
        .with(fmt::layer().with_target(false).with_writer(std::io::stderr))
        .with(ours)
        .init();

    // The work is in the engine and in blocking calls, so more threads would only cost memory.
    let runtime = tokio::runtime::Builder::new_multi_thread()
        .worker_threads(2)
        .max_blocking_threads(64)
        .enable_all()
        .build()?;
    let served = runtime.block_on(web::serve(home, listen));
    // Anything half done is recovered by the next server, as after a crash.
    runtime.shutdown_background();
    match served {
        Err(error) if own_session && error.is::<AlreadyRunning>() => {
            Ok(ExitCode::from(ALREADY_RUNNING as u8))
        }
        served => served.map(|()| ExitCode::SUCCESS),
    }
}

pub fn check(home: &Home, output: Output) -> anyhow::Result<()> {
    let checked =
        service::check(home).map_err(anyhow::Error::from).and_then(|(settings, manifests)| {
            settings.tls.map(|files| web::tls::acceptor(home, &files)).transpose()?;
            Ok(manifests)
        });
    if let Err(problems) = &checked
        && output.json
    {
        let problems = format!("{problems:#}");
        output.report(
            &json!({"valid": false, "problems": problems.lines().collect::<Vec<_>>()}),
            String::new,
        )?;
    }
    let manifests = checked?;
    output.report(&json!({"valid": true, "manifests": manifests}), || {
        format!(
            "The files in {} are valid. Manifests: {}.",
            home.path().display(),
            text::list(&manifests)
        )
    })
}
