//! The commands, and their output for people.

mod admin;
mod arguments;
mod connect;
mod demo;
mod doctor;
#[cfg(server)]
mod install;
mod jobs;
mod people;
mod queue;
mod record;
mod results;
mod run;
#[cfg(server)]
mod serve;
mod show;

use std::{io, process::ExitCode};

use clap::Parser;

use crate::{
    mcp::{Endpoint, bridge, local},
    model::{Home, Url, text::printable},
};
use arguments::{Cli, Command};
use show::Output;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    match execute(cli.command, cli.url, Output { json: cli.json }) {
        Ok(status) => status,
        // As when the output goes to `head`.
        Err(error)
            if error
                .downcast_ref::<io::Error>()
                .is_some_and(|error| error.kind() == io::ErrorKind::BrokenPipe) =>
        {
            ExitCode::FAILURE
        }
        Err(error) => {
            eprintln!("fumehood: {}", printable(&format!("{error:#}")));
            ExitCode::FAILURE
        }
    }
}

fn execute(command: Command, url: Option<Url>, output: Output) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    match command {
        Command::Run(call) => return block_on(run::run(&Endpoint::new(home, url)?, call, output)),
        Command::Job(command) => {
            return block_on(jobs::run(&Endpoint::new(home, url)?, command, output));
        }
        Command::Stdio => bridge::run(&Endpoint::new(home, url)?)?,
        Command::Connect(request) => connect::run(&home, url, &request)?,
        _ if url.is_some() => anyhow::bail!(
            "this command works only on the server itself. Leave out --url and FUMEHOOD_URL"
        ),
        Command::Demo => return block_on(demo::run(home, output)),
        Command::Doctor { alert, fold } => {
            return block_on(doctor::run(
                &home,
                crate::model::admin::Request::Doctor { alert, fold },
                output,
            ));
        }
        #[cfg(server)]
        Command::Serve { listen, own_session } => return serve::serve(&home, listen, own_session),
        #[cfg(server)]
        Command::Check => serve::check(&home, output)?,
        #[cfg(server)]
        Command::Install { home, root } => install::run(home, root, output)?,
        Command::StartInBackground => local::start_in_background(&home)?,
        Command::Stop => admin::stop(&home, output)?,
        Command::Token(command) => people::token(&home, command, output)?,
        Command::User(command) => people::user(&home, command, output)?,
        Command::Drain { gpu } => queue::drain(&home, gpu, true, output)?,
        Command::Resume { gpu } => queue::drain(&home, gpu, false, output)?,
        Command::Parked => queue::parked(&home, output)?,
        Command::Retry { id, .. } => queue::retry(&home, id, output)?,
        Command::Audit { report, event, job, limit } => {
            record::audit(&home, &report, event, job, limit, output)?
        }
        Command::Usage(report) => record::usage(&home, &report, output)?,
        Command::Image(command) => admin::image(&home, command, output)?,
        Command::Db(command) => admin::database(&home, command, output)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
