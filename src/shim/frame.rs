//! What a shim writes: one line for each frame, `VERSION NUMBER KIND FIELDS`.
//!
//! Frames are numbered from 1, so a reader that starts again can skip what it has seen.

use std::io::{self, Write};

const VERSION: &str = "1";

#[derive(Debug, Clone, PartialEq)]
pub enum Frame {
    /// The shim waits for an order. Its sandbox uses this many bytes of memory.
    Ready { memory: u64 },
    /// Written before the tool starts: without this frame, the job never ran here.
    Started,
    /// A line of the tool's output, with its number there. Numbers jump over lines left out,
    /// and step back once if the tail overlaps lines that were already sent as samples.
    Log { line: u64, text: String },
    /// Written last, when every other process in the sandbox is gone.
    Report(Report),
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Report {
    pub end: End,
    pub oom_kills: u64,
    pub refused_forks: u64,
    pub peak_memory: u64,
    pub cpu_millis: u64,
    pub wall_millis: u64,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum End {
    Exited(i32),
    Signalled(i32),
    TimedOut,
    /// Files that were deleted but still open held more than the disk cap.
    DiskLimit,
    /// The host asked the sandbox to stop, as an engine does when it shuts down.
    Interrupted,
}

impl Frame {
    /// Reads one line, without its line break, as a frame and its number.
    pub fn parse(line: &str) -> Option<(u64, Self)> {
        let mut parts = line.splitn(4, ' ');
        if parts.next()? != VERSION {
            return None;
        }
        let number = parts.next()?.parse().ok()?;
        let frame = match (parts.next()?, parts.next()) {
            ("ready", Some(memory)) => Self::Ready { memory: memory.parse().ok()? },
            ("started", None) => Self::Started,
            ("log", Some(rest)) => {
                let (line, text) = rest.split_once(' ')?;
                Self::Log { line: line.parse().ok()?, text: text.to_owned() }
            }
            ("report", Some(rest)) => Self::Report(Report::parse(rest)?),
            _ => return None,
        };
        Some((number, frame))
    }
}

impl Report {
    fn parse(fields: &str) -> Option<Self> {
        let mut fields = fields.split(' ');
        let end = match (fields.next()?, fields.next()?.parse().ok()?) {
            ("exited", status) => End::Exited(status),
            ("signalled", signal) => End::Signalled(signal),
            ("timed_out", _) => End::TimedOut,
            ("disk_limit", _) => End::DiskLimit,
            ("interrupted", _) => End::Interrupted,
            _ => return None,
        };
        let mut number = || fields.next()?.parse().ok();
        Some(Self {
            end,
            oom_kills: number()?,
            refused_forks: number()?,
            peak_memory: number()?,
            cpu_millis: number()?,
            wall_millis: number()?,
        })
    }

    fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let (end, detail) = match self.end {
            End::Exited(status) => ("exited", status),
            End::Signalled(signal) => ("signalled", signal),
            End::TimedOut => ("timed_out", 0),
            End::DiskLimit => ("disk_limit", 0),
            End::Interrupted => ("interrupted", 0),
        };
        writeln!(
            out,
            "report {end} {detail} {} {} {} {} {}",
            self.oom_kills, self.refused_forks, self.peak_memory, self.cpu_millis, self.wall_millis
        )
    }
}

pub struct FrameWriter<W> {
    out: W,
    sent: u64,
}

impl<W: Write> FrameWriter<W> {
    pub fn new(out: W) -> Self {
        Self { out, sent: 0 }
    }

    pub fn send(&mut self, frame: &Frame) -> io::Result<()> {
        self.sent += 1;
        write!(self.out, "{VERSION} {} ", self.sent)?;
        match frame {
            Frame::Ready { memory } => writeln!(self.out, "ready {memory}"),
            Frame::Started => writeln!(self.out, "started"),
            Frame::Log { line, text } => writeln!(self.out, "log {line} {text}"),
            Frame::Report(report) => report.write(&mut self.out),
        }
    }

    pub fn send_now(&mut self, frame: &Frame) -> io::Result<()> {
        self.send(frame)?;
        self.flush()
    }

    pub fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_read_back_as_written_and_numbered() {
        let report = |end| {
            Frame::Report(Report {
                end,
                oom_kills: 1,
                refused_forks: 2,
                peak_memory: 3,
                cpu_millis: 4,
                wall_millis: 5,
            })
        };
        let log = |text: &str| Frame::Log { line: 9, text: text.into() };
        let frames = [
            Frame::Ready { memory: 12 },
            Frame::Started,
            log(""),
            log("  1 4 report exited 0 0 0 0 0 0"),
            report(End::Exited(3)),
            report(End::Signalled(9)),
            report(End::TimedOut),
            report(End::DiskLimit),
            report(End::Interrupted),
        ];
        let mut writer = FrameWriter::new(Vec::new());
        frames.iter().for_each(|frame| writer.send(frame).unwrap());
        let text = String::from_utf8(writer.out).unwrap();
        let read: Vec<_> = text.lines().filter_map(Frame::parse).collect();
        assert_eq!(read, (1..).zip(frames).collect::<Vec<_>>());
    }

    #[test]
    fn a_frame_of_another_version_is_not_guessed_at() {
        assert_eq!(Frame::parse("2 1 started"), None);
    }
}
