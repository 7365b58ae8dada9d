//! An MCP client that shares no code with the server: JSON-RPC, on stdio or HTTP.

use std::{
    io::{BufRead, BufReader, Write},
    process::{Child, ChildStdin, Command, Stdio},
};

use serde_json::{Value, json};

#[derive(Clone, Copy)]
pub enum Revision {
    /// One that starts with `initialize`.
    Handshake(&'static str),
    /// 2026-07-28.
    Stateless { tasks: bool },
}

enum Transport {
    Stdio { bridge: Child, input: Option<ChildStdin> },
    Http { agent: ureq::Agent, url: String, token: String },
}

pub struct Client {
    transport: Transport,
    incoming: Box<dyn BufRead + Send>,
    revision: Revision,
    last_id: u64,
    /// Every notification so far.
    pub notifications: Vec<Value>,
}

impl Client {
    pub fn stdio(mut command: Command, revision: Revision) -> Self {
        let mut bridge = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let incoming = Box::new(BufReader::new(bridge.stdout.take().unwrap()));
        Self::open(Transport::Stdio { input: bridge.stdin.take(), bridge }, incoming, revision)
    }

    pub fn http(url: &str, token: &str, revision: Revision) -> Self {
        let agent = super::agent();
        Self::open(
            Transport::Http { agent, url: url.into(), token: token.into() },
            Box::new(std::io::empty()),
            revision,
        )
    }

    fn open(transport: Transport, incoming: Box<dyn BufRead + Send>, revision: Revision) -> Self {
        let mut client =
            Self { transport, incoming, revision, last_id: 0, notifications: Vec::new() };
        if let Revision::Handshake(version) = revision {
            let hello = json!({"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}});
            assert_eq!(client.request("initialize", hello)["protocolVersion"], version);
            client.send(&json!({"jsonrpc": "2.0", "method": "notifications/initialized"}));
        }
        client
    }

    pub fn send(&mut self, message: &Value) {
        let (agent, url, token) = match &mut self.transport {
            Transport::Stdio { input, .. } => {
                return input
                    .as_ref()
                    .unwrap()
                    .write_all(format!("{message}\n").as_bytes())
                    .unwrap();
            }
            Transport::Http { agent, url, token } => (agent, url, token),
        };
        // A connection is used again only once its answer has been read to the end.
        std::io::copy(&mut self.incoming, &mut std::io::sink()).unwrap();
        let version = match self.revision {
            Revision::Handshake(version) => version,
            Revision::Stateless { .. } => "2026-07-28",
        };
        let mut request = agent
            .post(&*url)
            .content_type("application/json")
            .header("Accept", "application/json, text/event-stream")
            .header("Authorization", format!("Bearer {token}"))
            .header("MCP-Protocol-Version", version)
            .header("Mcp-Method", message["method"].as_str().unwrap());
        if let Some(name) =
            ["name", "uri", "taskId"].iter().find_map(|key| message["params"][key].as_str())
        {
            request = request.header("Mcp-Name", name);
        }
        self.incoming = Box::new(BufReader::new(
            request.send(message.to_string()).unwrap().into_body().into_reader(),
        ));
    }

    /// Sends a request, and returns its id.
    pub fn begin(&mut self, method: &str, mut params: Value) -> u64 {
        self.last_id += 1;
        params["_meta"]["progressToken"] = json!(self.last_id);
        if let Revision::Stateless { tasks } = self.revision {
            let extensions =
                if tasks { json!({"io.modelcontextprotocol/tasks": {}}) } else { json!({}) };
            params["_meta"]["io.modelcontextprotocol/protocolVersion"] = json!("2026-07-28");
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                json!({"extensions": extensions});
        }
        self.send(
            &json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}),
        );
        self.last_id
    }

    pub fn receive(&mut self) -> Value {
        loop {
            let mut line = String::new();
            assert!(self.incoming.read_line(&mut line).unwrap() > 0, "the server said no more");
            if let Ok(message) = serde_json::from_str::<Value>(line.trim_start_matches("data:")) {
                self.notifications.extend(message.get("method").map(|_| message.clone()));
                return message;
            }
        }
    }

    /// The next message that is not a notification.
    pub fn answer(&mut self) -> Value {
        std::iter::repeat_with(|| self.receive())
            .find(|message| message.get("method").is_none())
            .unwrap()
    }

    /// The whole answer, with its `result` or its `error`.
    pub fn try_request(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        let answer = self.answer();
        assert_eq!(answer["id"], id, "{answer}");
        answer
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let mut answer = self.try_request(method, params);
        assert!(answer.get("result").is_some(), "{method}: {answer:#}");
        answer["result"].take()
    }

    /// The structured result, once it has been checked against the text and the error flag.
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let mut result = self.request("tools/call", json!({"name": tool, "arguments": arguments}));
        let (text, structured) =
            (result["content"][0]["text"].take(), result["structuredContent"].take());
        let text = text.as_str().unwrap();
        assert_eq!(serde_json::from_str::<Value>(text).unwrap(), structured);
        assert_eq!(result["isError"], structured.get("failure").is_some());
        assert!(text.len() < 11_000, "a result of {} bytes", text.len());
        structured
    }

    /// Runs a tool to its end.
    pub fn run(&mut self, tool: &str, mut arguments: Value) -> Value {
        arguments["wait_seconds"] = json!(1800);
        self.call(tool, arguments)
    }

    /// Starts a job, and returns its id.
    pub fn submit(&mut self, tool: &str, mut arguments: Value) -> String {
        arguments["wait_seconds"] = json!(0);
        super::id(&self.call(tool, arguments)).to_owned()
    }

    pub fn result(&mut self, job: &str) -> Value {
        self.run("get_task_result", json!({"task_id": job}))
    }

    pub fn status(&mut self, job: &str) -> Value {
        self.call("get_task_status", json!({"task_id": job}))
    }

    pub fn waiting_for(&mut self, job: &str) -> String {
        self.status(job)["waiting_for"].as_str().unwrap_or_default().to_owned()
    }

    pub fn until_logged(&mut self, job: &str, words: &str) {
        super::until(&format!("the job logs {words:?}"), || {
            self.status(job)["log_tail"].as_str().is_some_and(|log| log.contains(words))
        });
    }

    pub fn tools(&mut self) -> Value {
        self.request("tools/list", json!({}))["tools"].take()
    }

    /// As `run`, with all that it was told of progress.
    pub fn run_with_progress(&mut self, tool: &str, mut arguments: Value) -> (Value, String) {
        arguments["wait_seconds"] = json!(1800);
        self.begin(
            "tools/call",
            json!({"name": tool, "arguments": arguments, "_meta": {"progressToken": 1}}),
        );
        let mut told = String::new();
        loop {
            let mut message = self.receive();
            if message.get("id").is_some() {
                return (message["result"]["structuredContent"].take(), told);
            }
            told += message["params"]["message"].as_str().unwrap_or_default();
        }
    }

    /// A tool as the list has it, or null.
    pub fn tool(&mut self, name: &str) -> Value {
        self.tools()
            .as_array()
            .unwrap()
            .iter()
            .find(|tool| tool["name"] == name)
            .cloned()
            .unwrap_or_default()
    }

    pub fn read(&mut self, job: &str, file: &str) -> String {
        let read = self.request("resources/read", json!({"uri": format!("task://{job}/{file}")}));
        read["contents"][0]["text"].as_str().unwrap().to_owned()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        if let Transport::Stdio { bridge, input } = &mut self.transport {
            input.take();
            let _ = bridge.kill();
            let _ = bridge.wait();
        }
    }
}
