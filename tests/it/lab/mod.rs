//! A home of its own for each test, with the real binary serving it on the real engine.

mod client;
pub mod credentials;
pub mod engine;
pub mod peer;
pub mod supplies;

use std::{
    cell::Cell,
    ffi::OsStr,
    fs::{self, File, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::{Child, Command, Output, Stdio},
    time::{Duration, Instant},
};

pub use client::{Client, Revision};
use fumehood::model::Socket;
use serde_json::{Value, json};

pub const BINARY: &str = env!("CARGO_BIN_EXE_fumehood");

/// Jobs are admitted as on a large host, and no test contacts a registry.
const SETTINGS: &str = "listen: 127.0.0.1:0\nimages: {pull: false}\nmin_free_disk: 100MiB\n";
const CAPACITY: &str = "capacity: {cpus: 16, memory: 64GiB}\n";

pub struct Lab {
    pub home: PathBuf,
    /// The working folder of every command and bridge.
    pub work: PathBuf,
    pub env: Vec<(&'static str, String)>,
    /// The program, with anything that runs it, such as strace.
    pub program: Vec<String>,
    server: Option<Child>,
    scripts: Cell<u32>,
    folder: tempfile::TempDir,
}

impl Lab {
    /// With no server yet, and no image ensured.
    pub fn bare(settings: &str) -> Self {
        let folder = tempfile::Builder::new().prefix("fumehood-test-").tempdir().unwrap();
        let top = folder.path().canonicalize().unwrap();
        fs::set_permissions(&top, Permissions::from_mode(0o755)).unwrap();
        let (home, work) = (top.join("home"), top.join("work"));
        fs::create_dir_all(home.join("tools")).unwrap();
        fs::create_dir(&work).unwrap();
        let lab = Self {
            home,
            work,
            env: Vec::new(),
            program: vec![BINARY.into()],
            server: None,
            scripts: Cell::new(0),
            folder,
        };
        lab.configure(settings);
        lab
    }

    pub fn new() -> Self {
        Self::with("")
    }

    pub fn with(settings: &str) -> Self {
        supplies::images(&["hmmer"]);
        let mut lab = Self::bare(settings);
        lab.start();
        lab
    }

    pub fn configure(&self, settings: &str) {
        let is_given = |line: &&str| settings.contains(line.split(' ').next().unwrap());
        let defaults = SETTINGS.lines().chain(CAPACITY.lines()).filter(|line| !is_given(line));
        let defaults: Vec<&str> = defaults.collect();
        fs::write(self.home.join("fumehood.yaml"), format!("{}\n{settings}", defaults.join("\n")))
            .unwrap();
    }

    /// A place outside both the home and the working folder.
    pub fn elsewhere(&self, name: &str) -> PathBuf {
        self.home.with_file_name(name)
    }

    pub fn command(&self, arguments: &[impl AsRef<OsStr>]) -> Command {
        let mut command = Command::new(&self.program[0]);
        command
            .args(&self.program[1..])
            .args(arguments)
            .current_dir(&self.work)
            .stdin(Stdio::null());
        command.env("FUMEHOOD_HOME", &self.home).envs(self.env.iter().cloned());
        command
    }

    pub fn start(&mut self) {
        let log = File::create(self.elsewhere("serve.log")).unwrap();
        let mut server = self.command(&["serve"]).stderr(log).spawn().unwrap();
        until("the server answers", || {
            assert!(server.try_wait().unwrap().is_none(), "{}", self.server_log());
            Socket::Mcp.connect(&self.home.join("run")).is_ok()
        });
        self.server = Some(server);
    }

    pub fn server_pid(&self) -> u32 {
        self.server.as_ref().unwrap().id()
    }

    pub fn kill_server(&mut self) {
        let mut server = self.server.take().unwrap();
        server.kill().unwrap();
        server.wait().unwrap();
    }

    pub fn stop(&mut self) {
        self.ok(&["stop"]);
        if let Some(mut server) = self.server.take() {
            assert!(server.wait().unwrap().success(), "{}", self.server_log());
        }
    }

    pub fn server_log(&self) -> String {
        fs::read_to_string(self.elsewhere("serve.log")).unwrap_or_default()
    }

    pub fn url(&self) -> String {
        let log = self.server_log();
        log.split_whitespace()
            .find(|word| word.starts_with("http") && word.ends_with("/mcp"))
            .unwrap()
            .to_owned()
    }

    /// The standard output of a command that must succeed.
    pub fn ok(&self, arguments: &[&str]) -> String {
        succeed(&mut self.command(arguments))
    }

    /// The standard error of a command that must fail with status 1.
    pub fn fails(&self, arguments: &[&str]) -> String {
        let output = self.command(arguments).output().unwrap();
        assert_eq!(output.status.code(), Some(1), "{arguments:?}: {}", both(&output));
        String::from_utf8_lossy(&output.stderr).into_owned()
    }

    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.ok(&[arguments, &["--json"]].concat())).unwrap()
    }

    pub fn client(&self) -> Client {
        Client::stdio(self.command(&["stdio"]), Revision::Handshake("2025-06-18"))
    }

    pub fn http_client(&self, user: &str, revision: Revision) -> Client {
        Client::http(&self.url(), &self.token(user), revision)
    }

    /// The HTTP status of a request for the list of tools.
    pub fn http_status(&self, token: &str, header: Option<(&str, &str)>) -> u16 {
        let mut request = agent().post(self.url()).content_type("application/json");
        let bearer = format!("Bearer {token}");
        let usual = [("Accept", "application/json, text/event-stream"), ("Authorization", &bearer)];
        for (name, value) in usual.into_iter().chain(header) {
            request = request.header(name, value);
        }
        request
            .send(r#"{"jsonrpc": "2.0", "id": 1, "method": "tools/list"}"#)
            .unwrap()
            .status()
            .as_u16()
    }

    /// The status and the text of a GET.
    pub fn get(&self, path: &str, token: &str) -> (u16, String) {
        let request = agent().get(self.url().replace("/mcp", path));
        let mut answer = request.header("Authorization", format!("Bearer {token}")).call().unwrap();
        (answer.status().as_u16(), answer.body_mut().read_to_string().unwrap())
    }

    pub fn token(&self, user: &str) -> String {
        self.ok(&["token", "create", user]).trim().to_owned()
    }

    pub fn set_policy(&self, text: &str) {
        fs::write(self.elsewhere("policy"), text).unwrap();
        fs::rename(self.elsewhere("policy"), self.home.join("policy.yaml")).unwrap();
    }

    /// For a test of what is listed, since the engine may or may not have these tools' images.
    pub fn hide_structure_tools(&self) {
        self.set_policy("groups: {all: {members: ['*'], tools: ['*', '!tmalign', '!foldseek', '!*structure*']}}");
    }

    /// Adds a tool. `fields` go over those of a manifest that only names an image.
    pub fn add_tool(&self, name: &str, fields: Value) {
        let mut manifest =
            json!({"name": name, "description": "A test's tool.", "image": "fumehood/hmmer"});
        manifest.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        let partial = self.home.join("partial.yaml");
        fs::write(&partial, manifest.to_string()).unwrap();
        fs::rename(partial, self.home.join(format!("tools/{name}.yaml"))).unwrap();
    }

    /// Adds a tool that runs a bash script, and returns its name.
    pub fn script_tool(&self, script: &str, mut fields: Value) -> String {
        let name = format!("script{}", self.scripts.replace(self.scripts.get() + 1));
        fields["command"] = json!(["bash", "-c", script]);
        self.add_tool(&name, fields);
        name
    }

    /// Runs a script to its end, and returns its job.
    pub fn run_script(&self, script: &str, fields: Value) -> Value {
        self.client().run(&self.script_tool(script, fields), json!({}))
    }

    /// What a script that must succeed prints, as seen from inside a sandbox.
    pub fn inside(&self, script: &str, fields: Value) -> String {
        let job = self.run_script(script, fields);
        assert_eq!(job["state"], "succeeded", "{job:#}");
        self.ok(&["logs", id(&job)])
    }

    pub fn add_database(&self, name: &str, path: &Path) -> Value {
        self.json(&["db", "add", name, path.to_str().unwrap()])["databases"][0].take()
    }

    pub fn docker(&self, arguments: &[&str]) -> String {
        succeed(Command::new("docker").args(arguments).envs(self.env.iter().cloned()))
    }

    /// The ids of this home's containers, in any state.
    pub fn containers(&self) -> Vec<String> {
        let ours = format!("label=fumehood.home={}", self.home.display());
        self.docker(&["ps", "--all", "--quiet", "--filter", &ours])
            .lines()
            .map(str::to_owned)
            .collect()
    }

    /// The folders of sandboxes that have been handed a job and not yet cleaned up.
    pub fn busy_sandboxes(&self) -> Vec<PathBuf> {
        let folders =
            fs::read_dir(self.home.join("sandboxes")).unwrap().flatten().map(|entry| entry.path());
        folders.filter(|folder| folder.join("in/arguments.json").exists()).collect()
    }

    /// The container of the one running job.
    pub fn busy_container(&self) -> String {
        until("one job runs", || self.busy_sandboxes().len() == 1);
        format!("fumehood-{}", self.busy_sandboxes()[0].file_name().unwrap().display())
    }

    /// Kills a sandbox from outside, if its tool has printed something.
    pub fn kill_once_logged(&self, folder: &Path) {
        if folder.join("log").metadata().is_ok_and(|log| log.len() > 0) {
            let container = format!("fumehood-{}", folder.file_name().unwrap().display());
            // It may have ended already.
            let _ = Command::new("docker")
                .args(["kill", &container])
                .envs(self.env.iter().cloned())
                .output();
        }
    }

    /// Lets every script that waits with [`WAIT`] go on.
    pub fn release(&self) {
        for folder in self.busy_sandboxes() {
            let _ = fs::write(folder.join("in/go"), "");
        }
    }
}

/// In a script, waits for [`Lab::release`].
pub const WAIT: &str = "until [ -e /in/go ]; do sleep 0.05; done";

impl Drop for Lab {
    fn drop(&mut self) {
        let _ = self.command(&["stop"]).output();
        if let Some(mut server) = self.server.take() {
            let _ = server.kill();
            let _ = server.wait();
        }
        if std::thread::panicking() {
            eprintln!("the server's log:\n{}", self.server_log());
        }
        let docker = |arguments: &[&str]| {
            Command::new("docker").args(arguments).envs(self.env.iter().cloned()).output()
        };
        let ours = format!("label=fumehood.home={}", self.home.display());
        if let Ok(listed) = docker(&["ps", "--all", "--quiet", "--filter", &ours]) {
            for container in String::from_utf8_lossy(&listed.stdout).lines() {
                let _ = docker(&["rm", "--force", container]);
            }
        }
        let _ = Command::new("chmod").arg("-R").arg("u+rwX").arg(self.folder.path()).output();
    }
}

pub fn agent() -> ureq::Agent {
    ureq::Agent::config_builder().http_status_as_error(false).proxy(None).build().into()
}

pub fn require_root() {
    assert!(rustix::process::geteuid().is_root(), "this test needs root");
    supplies::images(&["hmmer"]);
}

/// A process that ends with the test.
pub struct Daemon(pub Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

pub fn id(job: &Value) -> &str {
    job["task_id"].as_str().unwrap_or_else(|| panic!("no task_id in {job:#}"))
}

/// Each item's value of one field.
pub fn column(items: &Value, field: &str) -> Vec<String> {
    let items = items.as_array().unwrap_or_else(|| panic!("not a list: {items:#}"));
    items
        .iter()
        .map(|item| item[field].as_str().map_or_else(|| item[field].to_string(), str::to_owned))
        .collect()
}

#[track_caller]
pub fn assert_failure(answer: &Value, kind: &str, words: &str) {
    assert_eq!(answer["failure"]["kind"], kind, "{answer:#}");
    assert!(
        answer["failure"]["message"].as_str().unwrap().contains(words),
        "no {words:?} in {answer:#}"
    );
}

#[track_caller]
pub fn assert_has(text: &str, words: &str) {
    assert!(text.contains(words), "no {words:?} in:\n{text}");
}

fn both(output: &Output) -> String {
    format!(
        "{}{}",
        String::from_utf8_lossy(&output.stdout),
        String::from_utf8_lossy(&output.stderr)
    )
}

#[track_caller]
pub fn succeed(command: &mut Command) -> String {
    let output = command
        .output()
        .unwrap_or_else(|error| panic!("this test needs {:?}: {error}", command.get_program()));
    assert!(output.status.success(), "{command:?}: {}", both(&output));
    String::from_utf8_lossy(&output.stdout).into_owned()
}

/// The limit is there to end a hang, not to measure anything.
#[track_caller]
pub fn until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}
