//! `fumehood stdio`: passes lines between an assistant and its server.
//!
//! It adds the files that a call names, and it outlasts a restart of the server.

mod files;

use std::{
    io::{self, BufRead, BufReader, Read, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Arc, Mutex},
    thread::{self, JoinHandle},
};

use serde::Deserialize;
use serde_json::Value;

use super::{Endpoint, error_line};
use crate::model::{MAX_MESSAGE_BYTES, text};

const INVALID_REQUEST: i32 = -32600;
const INTERNAL_ERROR: i32 = -32603;

/// The requests that await an answer. `None` once the server has gone.
type Awaited = Arc<Mutex<Option<Vec<Value>>>>;

struct Link {
    server: UnixStream,
    awaited: Awaited,
    answers: JoinHandle<()>,
}

pub fn run(endpoint: &Endpoint) -> anyhow::Result<()> {
    let mut link = Link::open(endpoint, &[])?;
    let mut handshake = Vec::new();
    let mut input = io::stdin().lock();
    loop {
        let mut line = Vec::new();
        if (&mut input).take(MAX_MESSAGE_BYTES as u64).read_until(b'\n', &mut line)? == 0 {
            break;
        }
        if line.len() == MAX_MESSAGE_BYTES {
            input.skip_until(b'\n')?;
            let limit = text::size(MAX_MESSAGE_BYTES as u64);
            refuse(&Value::Null, INVALID_REQUEST, &format!("The message is over {limit}."));
            continue;
        }
        // What isn't JSON is passed on, for the server to answer.
        let mut message: Value = serde_json::from_slice(&line).unwrap_or_default();
        let method = message["method"].as_str().unwrap_or_default().to_owned();
        let id = message.get("id").filter(|_| !method.is_empty()).cloned();
        let mut pass_on = || {
            if method == "tools/call" && files::attach(endpoint, &mut message["params"])? {
                line = message.to_string().into_bytes();
            }
            if !line.ends_with(b"\n") {
                line.push(b'\n');
            }
            while !link.send(&line, id.as_ref()) && id.is_some() {
                link = Link::open(endpoint, &handshake)?;
            }
            anyhow::Ok(())
        };
        if let (Err(error), Some(id)) = (pass_on(), &id) {
            refuse(id, INTERNAL_ERROR, &format!("{error:#}"));
        }
        match method.as_str() {
            "initialize" => handshake = line,
            "notifications/initialized" if !handshake.is_empty() => handshake.extend(line),
            "notifications/cancelled" => forget(&link.awaited, &message["params"]["requestId"]),
            _ => {}
        }
    }
    let _ = link.server.shutdown(Shutdown::Write);
    let _ = link.answers.join();
    Ok(())
}

impl Link {
    /// An older client shakes hands only once, so a new server is told what the first was.
    fn open(endpoint: &Endpoint, handshake: &[u8]) -> anyhow::Result<Self> {
        let mut server = endpoint.connect()?;
        let mut answers = BufReader::new(server.try_clone()?);
        if !handshake.is_empty() {
            server.write_all(handshake)?;
            answers.skip_until(b'\n')?;
        }
        let awaited = Arc::new(Mutex::new(Some(Vec::new())));
        let shared = awaited.clone();
        let answers = thread::spawn(move || pass_answers(answers, &shared));
        Ok(Self { server, awaited, answers })
    }

    /// Returns false if the server had gone already. If it goes now, the request is answered
    /// with an error.
    fn send(&mut self, line: &[u8], id: Option<&Value>) -> bool {
        match &mut *self.awaited.lock().unwrap() {
            Some(awaited) => awaited.extend(id.cloned()),
            None => return false,
        }
        let _ = self.server.write_all(line);
        true
    }
}

fn forget(awaited: &Awaited, id: &Value) {
    if let Some(awaited) = &mut *awaited.lock().unwrap() {
        awaited.retain(|other| other != id);
    }
}

fn pass_answers(mut server: impl BufRead, awaited: &Awaited) {
    #[derive(Deserialize)]
    struct Envelope {
        id: Value,
    }
    let mut line = Vec::new();
    while server.read_until(b'\n', &mut line).is_ok() && line.ends_with(b"\n") {
        emit(&line);
        if let Ok(Envelope { id }) = serde_json::from_slice(&line) {
            forget(awaited, &id);
        }
        line.clear();
    }
    let unanswered = awaited.lock().unwrap().take();
    for id in unanswered.unwrap_or_default() {
        refuse(
            &id,
            INTERNAL_ERROR,
            "The server stopped before it answered. Its tasks go on: list_tasks finds them.",
        );
    }
}

fn refuse(id: &Value, code: i32, message: &str) {
    emit(error_line(id, code, message).as_bytes());
}

fn emit(line: &[u8]) {
    // If the assistant has gone, its input ends too, and that ends the bridge.
    let _ = io::stdout().lock().write_all(line);
}
