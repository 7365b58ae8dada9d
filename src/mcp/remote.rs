//! A server over HTTP, made to look like a socket: each request line becomes one POST.

use std::{
    collections::HashSet,
    env,
    io::{self, BufRead, BufReader, Write},
    net::Shutdown,
    os::unix::net::UnixStream,
    sync::{Arc, Mutex, mpsc},
    thread,
    time::Duration,
};

use anyhow::{Context, bail, ensure};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::Value;

use super::error_line;
use crate::{
    host::http::agent_for,
    model::{MAX_MESSAGE_BYTES, Url, text},
};

pub const TOKEN_VARIABLE: &str = "FUMEHOOD_TOKEN";
/// How long answers may still come after the client's last request.
const LAST_ANSWERS: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub struct Remote {
    url: String,
    authorization: String,
    agent: ureq::Agent,
}

struct Connection {
    remote: Remote,
    client: Mutex<UnixStream>,
    /// The revision that a handshake settled on.
    revision: Mutex<Option<String>>,
    /// The ids of the requests that are neither answered nor cancelled.
    wanted: Mutex<HashSet<String>>,
}

impl Remote {
    pub fn new(url: &Url) -> anyhow::Result<Self> {
        ensure!(
            url.is_private(),
            "plain HTTP would show your token and sequences to the network. Use https://"
        );
        let token = env::var(TOKEN_VARIABLE).ok().filter(|token| !token.trim().is_empty());
        let token = token
            .with_context(|| format!("set {TOKEN_VARIABLE} to a token from the server's admin"))?;
        Ok(Self {
            url: url.of_mcp(),
            authorization: format!("Bearer {}", token.trim()),
            agent: agent_for(url, None),
        })
    }

    pub fn connect(&self) -> io::Result<UnixStream> {
        let (ours, theirs) = UnixStream::pair()?;
        let connection = Connection {
            remote: self.clone(),
            client: Mutex::new(ours.try_clone()?),
            revision: Mutex::default(),
            wanted: Mutex::default(),
        };
        thread::spawn(move || Arc::new(connection).pass_requests(ours));
        Ok(theirs)
    }
}

impl Connection {
    /// The server keeps no session, so it has no use for a notification.
    fn pass_requests(self: Arc<Self>, client: UnixStream) {
        let (under_way, all_answered) = mpsc::channel::<()>();
        for line in BufReader::new(&client).split(b'\n').map_while(Result::ok) {
            let Ok(message) = serde_json::from_slice::<Value>(&line) else {
                if !line.trim_ascii().is_empty() {
                    self.tell(&error_line(&Value::Null, -32700, "The line is not JSON."));
                }
                continue;
            };
            match (message["method"].as_str(), message.get("id")) {
                (Some("notifications/cancelled"), _) => {
                    self.wanted.lock().unwrap().remove(&message["params"]["requestId"].to_string());
                }
                (Some(method), Some(id)) => {
                    self.wanted.lock().unwrap().insert(id.to_string());
                    // A subscription never ends by itself.
                    let under_way = (method != "subscriptions/listen").then(|| under_way.clone());
                    let connection = self.clone();
                    thread::spawn(move || {
                        connection.ask(&message, line);
                        drop(under_way);
                    });
                }
                _ => {}
            }
        }
        drop(under_way);
        let _ = all_answered.recv_timeout(LAST_ANSWERS);
        let _ = client.shutdown(Shutdown::Both);
    }

    fn ask(&self, request: &Value, line: Vec<u8>) {
        let problem = match self.post(request, line) {
            Ok(()) => {
                "It broke off before it answered. Its tasks go on: list_tasks finds them".into()
            }
            Err(error) => advise(format!("{error:#}")),
        };
        if self.wanted.lock().unwrap().remove(&request["id"].to_string()) {
            self.tell(&error_line(
                &request["id"],
                -32603,
                &format!("{}: {problem}", self.remote.url),
            ));
        }
    }

    fn post(&self, request: &Value, line: Vec<u8>) -> anyhow::Result<()> {
        let Remote { url, authorization, agent } = &self.remote;
        let mut post = agent
            .post(url)
            .content_type("application/json")
            .header("Accept", "application/json, text/event-stream")
            .header("Authorization", authorization);
        for (name, value) in self.headers(request) {
            post = post.header(name, value);
        }
        let mut answer = post.send(line)?;
        let (status, body) = (answer.status(), answer.body_mut());
        if body.mime_type() == Some("text/event-stream") {
            for line in BufReader::new(body.as_reader()).lines().map_while(Result::ok) {
                let message =
                    line.strip_prefix("data:").and_then(|data| serde_json::from_str(data).ok());
                if !self.pass_on(request, message) {
                    break;
                }
            }
            return Ok(());
        }
        let bytes = body.with_config().limit(MAX_MESSAGE_BYTES as u64).read_to_vec()?;
        match serde_json::from_slice::<Value>(&bytes)
            .ok()
            .filter(|message| message["id"] == request["id"])
        {
            Some(message) => drop(self.pass_on(request, Some(message))),
            None => {
                bail!("{status}. {}", text::shorten(String::from_utf8_lossy(&bytes).trim(), 300))
            }
        }
        Ok(())
    }

    /// Since 2026-07-28, these must repeat what the body says.
    fn headers(&self, request: &Value) -> Vec<(&'static str, String)> {
        let (params, text) =
            (&request["params"], |value: &Value| value.as_str().map(str::to_owned));
        let revision = text(&params["_meta"]["io.modelcontextprotocol/protocolVersion"]);
        let revision = revision.or_else(|| self.revision.lock().unwrap().clone());
        let name = ["name", "uri", "taskId"].iter().find_map(|key| text(&params[key]));
        let name = name.map(|name| {
            match name.bytes().all(|byte| byte.is_ascii_graphic()) && !name.starts_with("=?") {
                true => name,
                false => format!("=?base64?{}?=", BASE64_STANDARD.encode(name)),
            }
        });
        let headers = [
            ("MCP-Protocol-Version", revision),
            ("Mcp-Method", text(&request["method"])),
            ("Mcp-Name", name),
        ];
        headers.into_iter().filter_map(|(name, value)| Some((name, value?))).collect()
    }

    /// Returns whether to read on. An answer's stream is read to its end, so that its connection
    /// serves the next request.
    fn pass_on(&self, request: &Value, message: Option<Value>) -> bool {
        let Some(message) = message else { return true };
        let id = request["id"].to_string();
        let mut wanted = self.wanted.lock().unwrap();
        let is_wanted =
            if message.get("method").is_some() { wanted.contains(&id) } else { wanted.remove(&id) };
        drop(wanted);
        if request["method"] == "initialize" {
            *self.revision.lock().unwrap() =
                message["result"]["protocolVersion"].as_str().map(str::to_owned);
        }
        is_wanted && self.tell(&format!("{message}\n"))
    }

    fn tell(&self, line: &str) -> bool {
        self.client.lock().unwrap().write_all(line.as_bytes()).is_ok()
    }
}

fn advise(problem: String) -> String {
    let known = [
        (
            "CaUsedAsEndEntity",
            "The server's certificate is an authority's. An admin must make it with basicConstraints=CA:FALSE",
        ),
        (
            "invalid peer certificate",
            "If it is the lab's own, SSL_CERT_FILE must name a readable copy of it",
        ),
        ("invalid HTTP version", "The server may speak only https"),
    ];
    match known.iter().find(|(sign, _)| problem.contains(sign)) {
        Some((_, advice)) => format!("{problem}. {advice}"),
        None => problem,
    }
}
