//! `fumehood install`: the program, a service user, a home and a systemd unit. It may be repeated.

use std::{
    env,
    fs::{self, Permissions},
    io::Write,
    os::unix::fs::{MetadataExt, PermissionsExt, chown, symlink},
    path::{self, Component, Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use anyhow::{Context, ensure};
use serde_json::json;

use super::show::{Output, remark};
use crate::model::{Home, Socket, User};

const USER: &str = "fumehood";
const DEFAULT_HOME: &str = "/var/lib/fumehood";
const PROGRAM: &str = "/usr/local/bin/fumehood";
const UNIT: &str = "/etc/systemd/system/fumehood.service";
const ACCOUNTS: &str = "/etc/sysusers.d/fumehood.conf";

/// The system that is installed into: this one, or an image of one under `root`.
struct System {
    root: PathBuf,
}

pub fn run(home: Option<PathBuf>, root: Option<PathBuf>, output: Output) -> anyhow::Result<()> {
    ensure!(
        rustix::process::geteuid().is_root(),
        "this makes a user and a service, so run it with sudo"
    );
    let is_live = root.is_none();
    ensure!(
        !is_live || Path::new("/run/systemd/system").exists(),
        "systemd isn't running here. compose/ in fumehood's source runs a shared server without it"
    );
    ensure!(
        !is_live || uzers::get_group_by_name("docker").is_some(),
        "there is no docker group. Install Docker Engine first, as with `sudo apt install docker.io`"
    );
    let system = System { root: path::absolute(root.unwrap_or("/".into()))? };
    let home = system.choose_home(home)?;

    system.put(PROGRAM, &fs::read(env::current_exe()?)?, 0o755)?;
    system.add_user_and_home(&home)?;
    let unit = include_str!("fumehood.service").replace("@HOME@", &home);
    // A reload takes the GPUs from running containers, so it is done only when it must be.
    if system.put(UNIT, unit.as_bytes(), 0o644)? {
        system.call("systemctl", &["enable", "fumehood.service"])?;
        is_live.then(|| system.call("systemctl", &["daemon-reload"])).transpose()?;
    }
    if is_live {
        remark("Starting the service");
        system.call("systemctl", &["restart", "fumehood.service"])?;
        wait_for_server()?;
    }
    output.report(
        &json!({"program": PROGRAM, "home": home, "unit": UNIT, "running": is_live}),
        || {
            format!(
                "Installed {PROGRAM} and {UNIT}. The home is {home}, and {link} leads to it.

Next:
    fumehood demo                        builds a tool, and runs a search
    fumehood doctor                      tests the engine and the GPUs
    sudoedit {home}/policy.yaml    lets people in",
                link = Home::SYSTEM_LINK
            )
        },
    )
}

impl System {
    fn at(&self, path: &str) -> PathBuf {
        self.root.join(path.trim_start_matches('/'))
    }

    fn choose_home(&self, asked: Option<PathBuf>) -> anyhow::Result<String> {
        let link = self.at(Home::SYSTEM_LINK);
        let installed = fs::read_link(&link).ok();
        let home = asked
            .map(path::absolute)
            .transpose()?
            .or(installed.clone())
            .unwrap_or(DEFAULT_HOME.into());
        let text = home.components().collect::<PathBuf>().to_string_lossy().into_owned();
        // So it needs no quoting in a unit.
        ensure!(
            text.chars().all(|c| c.is_ascii_alphanumeric() || "/_-.".contains(c))
                && !home.components().any(|part| part == Component::ParentDir),
            "expected a home whose path has only letters, digits, '/', '_', '-' and '.'"
        );
        match installed {
            Some(installed) => ensure!(
                installed == home,
                "fumehood is installed with the home {}. To start afresh, remove the link {}",
                installed.display(),
                link.display()
            ),
            None => {
                ensure!(!link.exists(), "{} is in the way of a link to the home", link.display());
                let entries = fs::read_dir(self.at(&text)).map_or(0, Iterator::count);
                ensure!(
                    entries == 0 || self.is_the_services(&text),
                    "{text} isn't empty. Name a new folder, such as {text}/fumehood"
                );
            }
        }
        Ok(text)
    }

    fn is_the_services(&self, path: &str) -> bool {
        self.ids()
            .is_ok_and(|(uid, _)| self.at(path).metadata().is_ok_and(|folder| folder.uid() == uid))
    }

    /// The service user's uid and gid.
    fn ids(&self) -> anyhow::Result<(u32, u32)> {
        let accounts = fs::read_to_string(self.at("/etc/passwd"))?;
        let mut accounts = accounts.lines().map(|line| Vec::from_iter(line.split(':')));
        let account = accounts.find(|fields| fields.len() > 3 && fields[0] == USER);
        let account = account.with_context(|| format!("/etc/passwd has no user {USER}"))?;
        Ok((account[2].parse()?, account[3].parse()?))
    }

    fn add_user_and_home(&self, home: &str) -> anyhow::Result<()> {
        self.put(ACCOUNTS, format!("u {USER} - \"fumehood server\" {home}\n").as_bytes(), 0o644)?;
        self.call("systemd-sysusers", &["fumehood.conf"])?;
        let (uid, gid) = self.ids()?;
        let (policy, tools) = (format!("{home}/policy.yaml"), format!("{home}/tools"));
        if !self.at(Home::SYSTEM_LINK).is_symlink() {
            make_folder(&self.at(&tools))?;
            fs::set_permissions(self.at(home), Permissions::from_mode(0o700))?;
            if !self.at(&policy).exists() {
                let admin = env::var("SUDO_USER").ok().and_then(|name| User::local(&name));
                let admin = admin.map_or("root".into(), |admin| admin.to_string());
                self.put(
                    &policy,
                    include_str!("policy.yaml").replace("@ADMIN@", &admin).as_bytes(),
                    0o644,
                )?;
            }
            chown(self.at(home), Some(uid), Some(gid))?;
            symlink(home, self.at(Home::SYSTEM_LINK))?;
        }
        Ok(())
    }

    /// Replaces a file in one step. Returns whether it changed.
    fn put(&self, path: &str, bytes: &[u8], mode: u32) -> anyhow::Result<bool> {
        let path = self.at(path);
        let put = || {
            let folder = path.parent().unwrap_or(&path);
            make_folder(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(bytes)?;
            file.as_file().set_permissions(Permissions::from_mode(mode))?;
            file.as_file().sync_all()?;
            anyhow::Ok(file.persist(&path)?)
        };
        let changed = fs::read(&path).ok().is_none_or(|old| old != bytes);
        changed.then(put).transpose().with_context(|| format!("can't write {}", path.display()))?;
        Ok(changed)
    }

    fn call(&self, program: &str, arguments: &[&str]) -> anyhow::Result<()> {
        let root = (self.root != Path::new("/")).then(|| format!("--root={}", self.root.display()));
        let output = Command::new(program).args(root).args(arguments).output();
        let output = output.with_context(|| format!("can't run {program}"))?;
        ensure!(
            output.status.success(),
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
        Ok(())
    }
}

/// Whatever root's umask is, the service must be able to pass through.
fn make_folder(path: &Path) -> std::io::Result<()> {
    let missing: Vec<&Path> = path.ancestors().take_while(|folder| !folder.exists()).collect();
    fs::create_dir_all(path)?;
    missing.iter().try_for_each(|folder| fs::set_permissions(folder, Permissions::from_mode(0o755)))
}

fn wait_for_server() -> anyhow::Result<()> {
    let deadline = Instant::now() + Duration::from_secs(20);
    while Socket::Mcp.connect(Home::SYSTEM_SOCKETS.as_ref()).is_err() {
        ensure!(
            Instant::now() < deadline,
            "it is installed, but the server didn't start. `sudo fumehood doctor` or `journalctl -u fumehood` says why"
        );
        std::thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
