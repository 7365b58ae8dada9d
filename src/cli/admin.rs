//! The admin socket, and the commands for the server itself, its images and its databases.

use std::{
    io::{self, BufRead, BufReader, IsTerminal, Write},
    os::unix::net::UnixStream,
    time::{Duration, Instant},
};

use anyhow::{bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{
    arguments::{DatabaseCommand, ImageCommand},
    show::{self, Output, remark},
};
use crate::{
    mcp::local,
    model::{
        Home, ImageId, Name, Socket,
        admin::{DatabaseRow, Estimate, ImageRow, Reply, Request},
        text,
    },
};

/// Where there is no terminal to redraw, a long step still shows that it is alive.
const DETAIL_EVERY: Duration = Duration::from_secs(3);

pub fn ask<T: DeserializeOwned>(home: &Home, request: &Request) -> anyhow::Result<T> {
    exchange(local::connect(home, Socket::Admin)?, request)
}

fn exchange<T: DeserializeOwned>(mut server: UnixStream, request: &Request) -> anyhow::Result<T> {
    let line = serde_json::to_string(request)? + "\n";
    server.write_all(line.as_bytes())?;
    let spinner = ProgressBar::new_spinner()
        .with_style(ProgressStyle::with_template("{spinner} {elapsed:>3} {wide_msg}")?);
    let mut last_shown = Instant::now();
    for line in BufReader::new(server).lines() {
        match serde_json::from_str(&line?)? {
            Reply::Step(step) => {
                spinner.suspend(|| remark(&step));
                spinner.enable_steady_tick(Duration::from_millis(120));
                last_shown = Instant::now();
            }
            Reply::Detail(detail) if !spinner.is_hidden() => {
                spinner.set_message(text::printable(&detail))
            }
            Reply::Detail(detail) if last_shown.elapsed() >= DETAIL_EVERY => {
                remark(&format!("  {}", text::shorten(&detail, 100)));
                last_shown = Instant::now();
            }
            Reply::Detail(_) => {}
            Reply::Done(value) => return Ok(serde_json::from_value(value)?),
            Reply::Failed(message) => bail!("{message}"),
        }
    }
    bail!("the server stopped before it answered")
}

pub fn confirm(question: &str, yes: bool) -> anyhow::Result<()> {
    if !yes {
        ensure!(io::stdin().is_terminal(), "nothing was done. Add --yes to go ahead");
        eprint!("{question} [y/N] ");
        let answer = io::stdin().lines().next().transpose()?.unwrap_or_default();
        ensure!(answer.trim().to_lowercase().starts_with('y'), "nothing was done");
    }
    Ok(())
}

pub fn stop(home: &Home, output: Output) -> anyhow::Result<()> {
    let Some(server) = local::try_connect(home, Socket::Admin)? else {
        return output.report(&json!({"stopped": false}), || "No server is running.".into());
    };
    let mut left: Value = exchange(server, &Request::Stop)?;
    // So that `fumehood stop && fumehood serve` works. An assistant may start a new one meanwhile.
    let deadline = Instant::now() + Duration::from_secs(2);
    while local::is_locked(home) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
    left["stopped"] = json!(true);
    output.report(&left, || match (left["running"].as_u64(), left["queued"].as_u64()) {
        (Some(0), Some(0)) => "Stopped.".into(),
        _ => format!(
            "Stopped. {} running jobs go on, and {} stay queued until the next start.",
            left["running"], left["queued"]
        ),
    })
}

pub fn image(home: &Home, command: ImageCommand, output: Output) -> anyhow::Result<()> {
    match command {
        ImageCommand::Build { names, cuda, base } => {
            ask(home, &Request::BuildImages { names, cuda, base })?
        }
        ImageCommand::Pin { image } => drop(ask::<ImageId>(home, &Request::PinImage { image })?),
        ImageCommand::List => {}
    }
    let images: Vec<ImageRow> = ask(home, &Request::ListImages)?;
    let row = |image: &ImageRow| {
        let id = image.pinned.as_ref().map_or("-", ImageId::short);
        [image.image.clone(), id.to_owned(), image.state.clone(), text::list(&image.tools)]
    };
    output.report(&json!({"images": images}), || {
        show::table(["IMAGE", "ID", "STATE", "TOOLS"], images.iter().map(row))
    })
}

pub fn database(home: &Home, command: DatabaseCommand, output: Output) -> anyhow::Result<()> {
    let list = || ask::<Vec<DatabaseRow>>(home, &Request::ListDatabases);
    let databases = match command {
        DatabaseCommand::Add { name, path, description } => {
            let path = std::path::absolute(path)?;
            vec![ask(home, &Request::AddDatabase { name, path, description })?]
        }
        DatabaseCommand::Fetch { name, sha256 } => {
            vec![ask(home, &Request::FetchDatabase { name, sha256 })?]
        }
        DatabaseCommand::Prepare { name, engine, yes } => {
            prepare(home, &name, &engine, yes)?;
            list()?.into_iter().filter(|database| database.name == name).collect()
        }
        DatabaseCommand::List => list()?,
        DatabaseCommand::Remove { name } => {
            ask::<()>(home, &Request::RemoveDatabase { name: name.clone() })?;
            return output.report(&json!({"removed": name}), || {
                format!("Removed {name}. The original is untouched.")
            });
        }
    };
    output.report(&json!({"databases": databases}), || describe_databases(&databases))
}

fn prepare(home: &Home, name: &Name, engine: &Name, yes: bool) -> anyhow::Result<()> {
    let estimate: Estimate =
        ask(home, &Request::EstimatePreparation { name: name.clone(), engine: engine.clone() })?;
    if estimate.bytes > 0 {
        let (needed, free) = (text::size(estimate.bytes), text::size(estimate.free_bytes));
        remark(&format!(
            "Preparing {name} for {engine} takes about {needed} in {}, where {free} is free.",
            home.path().display()
        ));
        confirm("Go ahead?", yes)?;
    }
    ask(home, &Request::PrepareDatabase { name: name.clone(), engine: engine.clone() })
}

fn describe_databases(databases: &[DatabaseRow]) -> String {
    let row = |database: &DatabaseRow| {
        let path = database.path.as_ref().map(|path| path.display().to_string());
        let size = if database.bytes == 0 { "-".into() } else { text::size(database.bytes) };
        [
            database.name.to_string(),
            text::list(&database.formats),
            size,
            text::list(&database.engines),
            path.unwrap_or_default(),
        ]
    };
    let mut lines = vec![show::table(
        ["NAME", "FORMATS", "SIZE", "ENGINES", "PATH"],
        databases.iter().map(row),
    )];
    for DatabaseRow {
        name,
        formats,
        engines,
        engines_needing_preparation: later,
        problem,
        notes,
        ..
    } in databases
    {
        lines.extend(notes.iter().cloned());
        lines.extend(match problem {
            Some(problem) => Some(format!("{name} can't be used: {problem}.")),
            None if !later.is_empty() => Some(format!(
                "`fumehood db prepare {name} ENGINE` would add: {}.",
                text::list(later)
            )),
            None if engines.is_empty() && formats.iter().all(|format| format.as_str() == "folder") => Some(format!("{name} is a plain folder, which only a tool of your own can read. For a search, add one FASTA file.")),
None if engines.is_empty() => Some(format!(
                "No installed tool reads {name}. `fumehood image list` shows which are missing."
            )),
            None => None,
        });
    }
    lines.join("\n")
}
