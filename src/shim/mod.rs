//! PID 1 of every sandbox: waits for one job, runs it, and reports in frames.
//!
//! `build.rs` compiles this folder by itself, so it uses the standard library alone.
//! It has one thread, so a tool that uses up its processes can't stall it.

pub mod frame;
mod log_cap;
mod meters;
pub mod order;
mod rehearse;
mod supervise;
#[allow(unsafe_code)]
mod sys;

use std::{
    fs::File,
    io::{self, BufReader, BufWriter},
    os::fd::AsFd,
    path::Path,
    process::ExitCode,
    time::{Duration, Instant},
};

use frame::{Frame, FrameWriter};
use order::Order;

/// How long the shim stays after its report, so that the engine's teardown doesn't take the
/// CPU from the server while it delivers the result. The server ends the wait by closing the input.
const LINGER: Duration = Duration::from_secs(2);

/// A sandbox that was started for a job has its order by now.
const SURELY_A_SPARE: Duration = Duration::from_millis(25);

pub fn main() -> ExitCode {
    // It ends a job with kill(-1), which anywhere else would end the user's other programs.
    if std::process::id() != 1 {
        eprintln!("the fumehood shim runs only as PID 1 of a sandbox");
        return ExitCode::from(2);
    }
    match serve_one_job() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("the fumehood shim failed: {error}");
            ExitCode::FAILURE
        }
    }
}

fn serve_one_job() -> io::Result<()> {
    sys::set_dumpable(false)?;
    let mut signals = sys::Signals::open()?;
    let mut frames = FrameWriter::new(BufWriter::new(io::stdout().lock()));
    let meters = meters::Meters::open()?;
    let memory = meters.memory_now.read();
    frames.send_now(&Frame::Ready { memory })?;

    let stdin = io::stdin();
    let expected = std::env::args().nth(1).unwrap_or_default();
    let files = rehearse::files_of(&expected);
    if sys::wait_readable([&stdin], SURELY_A_SPARE)? == [false] {
        files.iter().flatten().for_each(|file| rehearse::read_ahead(file));
    }
    let start = |order: &Order| {
        let as_expected =
            order.command[0] == expected && order.env.iter().all(|(name, _)| name != "PATH");
        let found = files.as_ref().and_then(|files| files.last()).filter(|_| as_expected);
        supervise::Tool::start(order, found.map_or(Path::new(&order.command[0]), |path| path))
    };
    let mut started_ahead = None;
    let order = loop {
        match next_order(&mut signals, started_ahead.as_mut())? {
            Some(order) if order.ahead => started_ahead = Some(start(&order)?),
            Some(order) => break order,
            None => return Ok(()),
        }
    };
    frames.send_now(&Frame::Started)?;
    let began = Instant::now();
    let tool = started_ahead.map_or_else(|| start(&order), Ok)?;
    let report = tool.run(&order, began, &meters, &mut signals, &mut frames)?;
    frames.send_now(&Frame::Report(report))?;
    sys::wait_readable([&stdin], LINGER)?;
    Ok(())
}

/// `None` if the server has gone, the host asks the sandbox to stop, or a tool that was started
/// ahead has ended. A job that takes a new sandbox then meets that failure, or doesn't, by itself.
fn next_order(
    signals: &mut sys::Signals,
    mut ahead: Option<&mut supervise::Tool>,
) -> io::Result<Option<Order>> {
    let stdin = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    while !sys::wait_readable([&stdin, signals], Duration::MAX)?[0] {
        if signals.host_asked_to_stop() || ahead.as_mut().is_some_and(|tool| tool.has_ended()) {
            return Ok(None);
        }
    }
    // A larger buffer could swallow the order after this one.
    Ok(Order::read(&mut BufReader::with_capacity(1, stdin)))
}
