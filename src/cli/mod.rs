//! The commands, and their output for people.

mod admin;
mod arguments;
mod connect;
mod demo;
mod jobs;
mod record;
mod run;
#[cfg(server)]
mod serve;
mod show;

use std::{io, process::ExitCode};

use clap::Parser;

use crate::{
    mcp::{bridge, local},
    model::{Home, text::printable},
};
use arguments::{Cli, Command};
use show::Output;

pub fn main() -> ExitCode {
    let cli = Cli::parse();
    match execute(cli.command, Output { json: cli.json }) {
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

fn execute(command: Command, output: Output) -> anyhow::Result<ExitCode> {
    let home = Home::locate()?;
    match command {
        Command::Demo => return block_on(demo::run(&home, output)),
        Command::Run(call) => return block_on(run::run(&home, call, output)),
        Command::Job(command) => return block_on(jobs::run(&home, command, output)),
        #[cfg(server)]
        Command::Serve { listen, own_session } => return serve::serve(&home, listen, own_session),
        #[cfg(server)]
        Command::Check => serve::check(&home, output)?,
        Command::StartInBackground => local::start_in_background(&home)?,
        Command::Stdio => bridge::run(&home)?,
        Command::Stop => admin::stop(&home, output)?,
        Command::Connect(request) => connect::run(&home, &request)?,
        Command::Token(command) => admin::token(&home, command, output)?,
        Command::User(command) => admin::user(&home, command, output)?,
        Command::Drain { gpu } => admin::drain(&home, gpu, true, output)?,
        Command::Resume { gpu } => admin::drain(&home, gpu, false, output)?,
        Command::Audit { report, limit } => record::audit(&home, &report, limit, output)?,
        Command::Usage(report) => record::usage(&home, &report, output)?,
        Command::Image(command) => admin::image(&home, command, output)?,
        Command::Db(command) => admin::database(&home, command, output)?,
    }
    Ok(ExitCode::SUCCESS)
}

fn block_on(command: impl Future<Output = anyhow::Result<ExitCode>>) -> anyhow::Result<ExitCode> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(command)
}
