//! A sandbox's frames, each exactly once, however often the engine's stream breaks.

use std::{sync::Arc, time::Duration};

use futures_util::{
    StreamExt,
    stream::{self, BoxStream},
};

use super::{Backend, Exit, RETRY_PAUSE};
use crate::{
    model::{SandboxId, text},
    shim::frame::Frame,
};

#[derive(Debug)]
pub enum Event {
    Frame(Frame),
    /// The last event. `complaint` is the last line that wasn't a frame, such as the runtime's
    /// reason for not starting the shim.
    Ended {
        exit: Exit,
        complaint: String,
    },
}

pub type Events = BoxStream<'static, Event>;

struct Reader {
    backend: Arc<dyn Backend>,
    id: SandboxId,
    output: Option<BoxStream<'static, Vec<u8>>>,
    buffer: Vec<u8>,
    seen: u64,
    complaint: String,
    exit: Option<Exit>,
}

/// Asks the engine nothing until it is first polled.
pub fn events(backend: Arc<dyn Backend>, id: SandboxId) -> Events {
    let reader = Reader {
        backend,
        id,
        output: None,
        buffer: Vec::new(),
        seen: 0,
        complaint: String::new(),
        exit: None,
    };
    let next = |reader: Option<Reader>| async {
        let mut reader = reader?;
        let event = reader.next().await;
        let more = matches!(event, Event::Frame(_));
        Some((event, more.then_some(reader)))
    };
    stream::unfold(Some(reader), next).fuse().boxed()
}

impl Reader {
    async fn next(&mut self) -> Event {
        loop {
            if let Some(frame) = self.buffered_frame() {
                return Event::Frame(frame);
            }
            let output = self.output.get_or_insert_with(|| self.backend.follow(&self.id));
            if let Some(bytes) = output.next().await {
                self.buffer.extend(bytes);
                continue;
            }
            self.output = None;
            self.buffer.clear();
            match self.backend.exit(&self.id).await {
                Ok(Some(exit)) if self.exit.is_some() => {
                    return Event::Ended { exit, complaint: self.complaint.clone() };
                }
                // A followed log can end before its last lines, so it is read once more.
                Ok(Some(exit)) => self.exit = Some(exit),
                Ok(None) => tokio::time::sleep(Duration::from_millis(100)).await,
                Err(_) => {
                    self.exit = None;
                    tokio::time::sleep(RETRY_PAUSE).await;
                }
            }
        }
    }

    fn buffered_frame(&mut self) -> Option<Frame> {
        loop {
            let end = self.buffer.iter().position(|&byte| byte == b'\n')?;
            let line: Vec<u8> = self.buffer.drain(..=end).collect();
            let line = String::from_utf8_lossy(&line[..end]);
            match Frame::parse(&line) {
                Some((number, frame)) if number > self.seen => {
                    self.seen = number;
                    return Some(frame);
                }
                Some(_) => {}
                None => self.complaint = text::shorten(&line, 300),
            }
        }
    }
}
