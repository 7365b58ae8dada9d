//! Runs the tool until it exits or passes a limit, then ends everything that it left behind.

use std::{
    io::{self, PipeReader, PipeWriter, Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Child, Command, Stdio},
    time::{Duration, Instant},
};

use super::{
    frame::{End, Frame, FrameWriter, Report},
    log_cap::LogCap,
    meters::{self, Meters},
    order::Order,
    sys::{self, Signals},
};

const CHECK_EVERY: Duration = Duration::from_millis(250);
const SIGKILL: i32 = 9;

pub struct Tool {
    /// `None` if it couldn't be started.
    process: Option<Child>,
    output: Output,
    /// Stays open while it runs, so a tool that closes its output doesn't wake the loop.
    writer: PipeWriter,
}

impl Tool {
    /// Its output waits in a pipe until [`Self::run`] reads it.
    pub fn start(order: &Order, program: &Path) -> io::Result<Self> {
        let (pipe, mut writer) = io::pipe()?;
        let mut command = Command::new(program);
        command
            .arg0(&order.command[0])
            .args(&order.command[1..])
            .envs(order.env.iter().cloned())
            .stdin(if order.ahead { Stdio::piped() } else { Stdio::null() })
            .stdout(writer.try_clone()?)
            .stderr(writer.try_clone()?);
        sys::prepare_as_tool(&mut command);
        let process = command.spawn();
        if let Err(error) = &process {
            writeln!(writer, "could not start {}: {error}", order.command[0])?;
        }
        Ok(Self {
            process: process.ok(),
            output: Output { pipe, cap: LogCap::default(), pending: Vec::new() },
            writer,
        })
    }

    pub fn has_ended(&mut self) -> bool {
        self.process
            .as_mut()
            .is_some_and(|process| process.try_wait().is_ok_and(|status| status.is_some()))
    }

    pub fn run(
        self,
        order: &Order,
        started: Instant,
        meters: &Meters,
        signals: &mut Signals,
        frames: &mut FrameWriter<impl Write>,
    ) -> io::Result<Report> {
        let Self { process, mut output, writer } = self;
        let end = match process {
            Some(mut tool) => {
                // A tool that has ended, or doesn't read it, is judged by its exit.
                if let Some(mut input) = tool.stdin.take() {
                    let _ = sys::never_block(&input)
                        .and_then(|()| input.write_all(order.input.as_bytes()));
                }
                watch(tool.id(), order, meters, started, signals, &mut output, frames)?
            }
            None => End::Exited(127),
        };
        sys::end_all_other_processes();
        drop(writer);
        while output.read()? {}
        output.cap.finish(&mut output.pending);
        for frame in &output.pending {
            frames.send(frame)?;
        }
        Ok(Report {
            end,
            oom_kills: meters.oom_kills.read(),
            refused_forks: meters.refused_forks.read(),
            peak_memory: meters.peak_memory.read(),
            cpu_millis: sys::cpu_time_of_children().as_millis() as u64,
            wall_millis: started.elapsed().as_millis() as u64,
        })
    }
}

fn watch(
    tool: u32,
    order: &Order,
    meters: &Meters,
    started: Instant,
    signals: &mut Signals,
    output: &mut Output,
    frames: &mut FrameWriter<impl Write>,
) -> io::Result<End> {
    let mut next_check = CHECK_EVERY;
    // One that was started ahead may have ended already, and its signal been taken.
    if let Some(end) = reap(tool) {
        return Ok(end);
    }
    loop {
        let pause = next_check.min(order.timeout);
        let pause = pause.saturating_sub(started.elapsed());
        let [wrote, signalled] = sys::wait_readable([&output.pipe, &*signals], pause)?;
        if signalled {
            let stop = signals.host_asked_to_stop();
            if let Some(end) = reap(tool) {
                return Ok(end);
            }
            if stop {
                return Ok(End::Interrupted);
            }
        }
        if wrote {
            output.read()?;
        }

        let elapsed = started.elapsed();
        if elapsed >= order.timeout {
            return Ok(End::TimedOut);
        }
        if elapsed >= next_check {
            next_check = elapsed + CHECK_EVERY;
            // The job has failed once any of its processes is killed for memory.
            if meters.oom_kills.read() > 0 {
                return Ok(End::Signalled(SIGKILL));
            }
            if meters::unlinked_bytes() > order.disk_bytes {
                return Ok(End::DiskLimit);
            }
        }
        output.pending.extend(output.cap.sample(elapsed));
        for frame in output.pending.drain(..) {
            frames.send(&frame)?;
        }
        frames.flush()?;
    }
}

/// Collects the processes that have ended, up to the tool itself.
fn reap(tool: u32) -> Option<End> {
    let (_, status) = std::iter::from_fn(sys::reap).find(|(process, _)| *process == tool)?;
    Some(status.code().map_or(End::Signalled(status.signal().unwrap_or(0)), End::Exited))
}

struct Output {
    pipe: PipeReader,
    cap: LogCap,
    pending: Vec<Frame>,
}

impl Output {
    /// Returns false at the end of the output.
    fn read(&mut self) -> io::Result<bool> {
        let mut buffer = [0; 32 << 10];
        let count = self.pipe.read(&mut buffer)?;
        self.cap.push(&buffer[..count], &mut self.pending);
        Ok(count > 0)
    }
}
