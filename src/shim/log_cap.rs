//! Cuts a tool's output into lines, and bounds how much of it leaves the sandbox.
//!
//! The head is sent as it comes. After it, the newest line is sent now and then, and the tail
//! is held back until the end.

use std::{collections::VecDeque, time::Duration};

use super::frame::Frame;

const HEAD_BYTES: usize = 1 << 20;
const TAIL_BYTES: usize = 256 << 10;
/// Under the engine's 16 KiB, at which it splits a line, even if every byte is replaced.
const LINE_BYTES: usize = 4000;
const SAMPLE_BYTES: usize = 300;
/// What a frame and the engine's log add to a line, so that empty lines count too.
const LINE_OVERHEAD: usize = 48;
/// The pause between samples starts at one second and grows by another after this many,
/// so a month-long flood still fits the engine's log.
const SAMPLES_PER_STEP: u64 = 100;

#[derive(Default)]
pub struct LogCap {
    partial: Vec<u8>,
    after_return: bool,
    lines: u64,
    head_bytes: usize,
    tail: VecDeque<Vec<u8>>,
    tail_bytes: usize,
    samples: u64,
    sampled_line: u64,
    next_sample: Duration,
}

impl LogCap {
    /// A carriage return ends a line too, since that is how progress bars are drawn.
    pub fn push(&mut self, bytes: &[u8], frames: &mut Vec<Frame>) {
        for &byte in bytes {
            match byte {
                b'\n' if self.after_return => {}
                b'\r' if self.partial.is_empty() => continue,
                b'\n' | b'\r' => self.end_line(frames),
                _ if self.partial.len() <= LINE_BYTES => self.partial.push(byte),
                _ => {}
            }
            self.after_return = byte == b'\r';
        }
    }

    pub fn sample(&mut self, elapsed: Duration) -> Option<Frame> {
        let newest = self.tail.back()?;
        if elapsed < self.next_sample || self.sampled_line == self.lines {
            return None;
        }
        self.sampled_line = self.lines;
        self.samples += 1;
        self.next_sample = elapsed + Duration::from_secs(1 + self.samples / SAMPLES_PER_STEP);
        Some(frame(self.lines, newest, SAMPLE_BYTES))
    }

    pub fn finish(mut self, frames: &mut Vec<Frame>) {
        if !self.partial.is_empty() {
            self.end_line(frames);
        }
        let first = self.lines + 1 - self.tail.len() as u64;
        let tail = (first..).zip(&self.tail);
        frames.extend(tail.map(|(line, text)| frame(line, text, LINE_BYTES)));
    }

    fn end_line(&mut self, frames: &mut Vec<Frame>) {
        self.lines += 1;
        let cost = self.partial.len() + LINE_OVERHEAD;
        if self.head_bytes < HEAD_BYTES {
            self.head_bytes += cost;
            frames.push(frame(self.lines, &self.partial, LINE_BYTES));
        } else {
            self.tail_bytes += cost;
            self.tail.push_back(self.partial.clone());
            while self.tail_bytes > TAIL_BYTES
                && let Some(oldest) = self.tail.pop_front()
            {
                self.tail_bytes -= oldest.len() + LINE_OVERHEAD;
            }
        }
        self.partial.clear();
    }
}

fn frame(line: u64, bytes: &[u8], limit: usize) -> Frame {
    let mut text = String::from_utf8_lossy(&bytes[..bytes.len().min(limit)]).into_owned();
    if bytes.len() > limit {
        text.push_str(" [line cut]");
    }
    Frame::Log { line, text }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn lines_of(chunks: &[&[u8]]) -> Vec<(u64, String)> {
        let (mut cap, mut frames) = (LogCap::default(), Vec::new());
        chunks.iter().for_each(|chunk| cap.push(chunk, &mut frames));
        cap.finish(&mut frames);
        let line = |frame| match frame {
            Frame::Log { line, text } => (line, text),
            other => panic!("not a log frame: {other:?}"),
        };
        frames.into_iter().map(line).collect()
    }

    #[test]
    fn every_kind_of_line_ending_ends_one_line() {
        let lines = lines_of(&[b"a\r", b"\nb\n\n\r10%\r20%\r\nbad \xff"]);
        let texts: Vec<_> = lines.iter().map(|(_, text)| text.as_str()).collect();
        assert_eq!(texts, ["a", "b", "", "10%", "20%", "bad \u{fffd}"]);
    }

    #[test]
    fn a_flood_keeps_its_head_and_tail() {
        let flood: String = (1..=200_000).map(|n| format!("{n}\n")).collect();
        let lines = lines_of(&[flood.as_bytes()]);
        assert!(lines.len() < 30_000);
        assert!(lines.iter().all(|(line, text)| line.to_string() == *text));
        assert_eq!((lines[0].0, lines[lines.len() - 1].0), (1, 200_000));
    }

    #[test]
    fn an_endless_line_is_cut() {
        let lines = lines_of(&[&vec![b'x'; 1 << 20], b"\nnext"]);
        assert_eq!(lines[0].1, "x".repeat(LINE_BYTES) + " [line cut]");
        assert_eq!(lines[1].1, "next");
    }

    #[test]
    fn a_month_of_flood_never_goes_dark_and_stays_small() {
        let mut cap = LogCap::default();
        cap.push(&vec![b'\n'; HEAD_BYTES], &mut Vec::new());
        let mut samples = Vec::new();
        for second in 0..30 * 24 * 3600 {
            cap.push(b"x\n", &mut Vec::new());
            samples.extend(cap.sample(Duration::from_secs(second)).map(|_| second));
        }
        assert!(samples.len() < 25_000);
        assert!(samples.windows(2).all(|pair| pair[1] - pair[0] < 300));
    }
}
