//! Runs the tool until it exits or passes a limit, then ends everything that it left behind.

use std::{
    io::{self, PipeReader, Read, Write},
    os::unix::process::{CommandExt, ExitStatusExt},
    path::Path,
    process::{Command, Stdio},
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

pub fn run(
    order: &Order,
    program: &Path,
    meters: &Meters,
    signals: &mut Signals,
    frames: &mut FrameWriter<impl Write>,
) -> io::Result<Report> {
    let started = Instant::now();
    let (pipe, mut writer) = io::pipe()?;
    let mut output = Output { pipe, cap: LogCap::default(), pending: Vec::new() };
    let mut command = Command::new(program);
    command
        .arg0(&order.command[0])
        .args(&order.command[1..])
        .envs(order.env.iter().cloned())
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer.try_clone()?);
    sys::prepare_as_tool(&mut command);
    let spawned = command.spawn();
    drop(command);

    // `writer` stays open meanwhile, so a tool that closes its output doesn't wake the loop.
    let end = match spawned {
        Ok(tool) => watch(tool.id(), order, meters, started, signals, &mut output, frames)?,
        Err(error) => {
            writeln!(writer, "could not start {}: {error}", order.command[0])?;
            End::Exited(127)
        }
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
    loop {
        let pause = next_check.min(order.timeout);
        let pause = pause.saturating_sub(started.elapsed());
        let [wrote, signalled] = sys::wait_readable([&output.pipe, &*signals], pause)?;
        if signalled {
            let stop = signals.host_asked_to_stop();
            while let Some((process, status)) = sys::reap() {
                if process == tool {
                    let signal = End::Signalled(status.signal().unwrap_or(0));
                    return Ok(status.code().map_or(signal, End::Exited));
                }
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
