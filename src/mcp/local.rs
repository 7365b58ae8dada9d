//! Reaching this home's server, and starting a personal one if none is running.

use std::{
    env,
    fs::{self, File, OpenOptions},
    io::{self, ErrorKind},
    os::unix::net::UnixStream,
    process::{Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use anyhow::{Context, bail, ensure};

use crate::model::{Home, Socket};

/// All that a background server gets of the environment. An assistant's holds its keys.
const KEPT_VARIABLES: [&str; 14] = [
    "PATH",
    "HOME",
    "LD_LIBRARY_PATH",
    "DOCKER_HOST",
    "DOCKER_CONTEXT",
    "DOCKER_CONFIG",
    "SSL_CERT_FILE",
    "SSL_CERT_DIR",
    "http_proxy",
    "https_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "NO_PROXY",
];

/// `None` if no server is running.
pub fn try_connect(home: &Home, socket: Socket) -> anyhow::Result<Option<UnixStream>> {
    match socket.connect(&home.sockets()) {
        Ok(stream) => Ok(Some(stream)),
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::ConnectionRefused) =>
        {
            Ok(None)
        }
        Err(error) => Err(error)
            .with_context(|| format!("can't reach the server in {}", home.sockets().display())),
    }
}

pub fn connect(home: &Home, socket: Socket) -> anyhow::Result<UnixStream> {
    if let Some(stream) = try_connect(home, socket)? {
        return Ok(stream);
    }
    ensure!(
        home.shared_sockets.is_none(),
        "the shared server isn't running in {}. An admin starts it with `sudo systemctl start fumehood`, and `sudo fumehood doctor` says what stops it",
        home.sockets().display()
    );
    ensure!(
        cfg!(server),
        "no server is running in {}, and this build has none",
        home.path().display()
    );
    // Through a process that then exits, so the server is no descendant of the assistant, which
    // may kill those when it ends.
    let kept = KEPT_VARIABLES.iter().filter_map(|name| Some((name, env::var_os(name)?)));
    let starter = Command::new(env::current_exe()?)
        .arg("start-in-background")
        .env_clear()
        .envs(kept)
        .env(Home::VARIABLE, home.path())
        .current_dir("/")
        .output()?;
    let complaint = String::from_utf8_lossy(&starter.stderr);
    ensure!(starter.status.success(), "{}", complaint.replace("fumehood: ", "").trim());
    try_connect(home, socket)?.context("the server stopped as soon as it had started")
}

/// Returns once a server answers, whether this one or one that started at the same moment.
pub fn start_in_background(home: &Home) -> anyhow::Result<()> {
    home.create().with_context(|| format!("can't use {} as the home", home.path().display()))?;
    let log = OpenOptions::new().create(true).append(true).open(home.server_log())?;
    let spawn = || {
        let mut command = Command::new(env::current_exe()?);
        command.args(["serve", "--listen", "none", "--own-session"]).stdin(Stdio::null());
        let logged = log.metadata()?.len() as usize;
        io::Result::Ok((command.stdout(log.try_clone()?).stderr(log.try_clone()?).spawn()?, logged))
    };
    let deadline = Instant::now() + Duration::from_secs(150);
    let mut server = None;
    while try_connect(home, Socket::Mcp)?.is_none() {
        ensure!(
            Instant::now() < deadline,
            "the server didn't start. See {}",
            home.server_log().display()
        );
        // A server that holds the lock is either about to answer or about to end.
        match &mut server {
            None if !is_locked(home) => server = Some(spawn()?),
            Some((child, logged)) => {
                if let Some(status) = child.try_wait()? {
                    if status.code() != Some(ALREADY_RUNNING) {
                        let log = fs::read(home.server_log())?;
                        bail!(
                            "{}",
                            String::from_utf8_lossy(log.get(*logged..).unwrap_or_default()).trim()
                        );
                    }
                    server = None;
                }
            }
            None => {}
        }
        sleep(Duration::from_millis(3));
    }
    Ok(())
}

/// The exit status of a background server that found another in its home.
pub const ALREADY_RUNNING: i32 = 75;

pub fn is_locked(home: &Home) -> bool {
    File::open(home.lock()).is_ok_and(|lock| lock.try_lock_shared().is_err())
}
