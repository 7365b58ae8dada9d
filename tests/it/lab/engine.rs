//! A dockerd of a test's own. There is no GPU: NVML and NVIDIA's hook are stand-ins, and the
//! engine between them is real.

use std::{
    fs::{self, File},
    os::unix::fs::PermissionsExt,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};

use super::{Lab, require_root, succeed, until};

/// dockerd turns its nvidia driver on when it finds this program, and runs it before each
/// container that asks for a GPU. The stand-in leaves the card's name where the job can read it,
/// and fails for card N if the working folder has a file `unknown-N`.
const HOOK: &str = r#"#!/bin/sh
bundle=$(sed 's/.*"bundle":"\([^"]*\)".*/\1/')
inputs=$(grep -o '/[^"]*/sandboxes/[0-9a-f]*/in' "$bundle/config.json")
grep -o 'NVIDIA_VISIBLE_DEVICES=[^"]*' "$bundle/config.json" | sort -u > "$inputs/hook"
if [ -e "$inputs/../../../../work/unknown-$(grep -o '.$' "$inputs/hook")" ]; then
    echo "nvidia-container-cli: device error: unknown device" >&2
    exit 1
fi
"#;

pub struct Engine {
    daemon: Option<Child>,
    options: &'static [&'static str],
    folder: tempfile::TempDir,
}

impl Engine {
    pub fn start(options: &'static [&'static str]) -> Self {
        require_root();
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), PermissionsExt::from_mode(0o755)).unwrap();
        let hook = folder.path().join("nvidia-container-runtime-hook");
        fs::write(&hook, HOOK).unwrap();
        fs::set_permissions(hook, PermissionsExt::from_mode(0o755)).unwrap();
        fs::write(folder.path().join("daemon.json"), "{}").unwrap();
        let mut engine = Self { daemon: None, options, folder };
        engine.resume();
        engine
    }

    pub fn host(&self) -> String {
        format!("unix://{}/docker.sock", self.folder.path().display())
    }

    pub fn resume(&mut self) {
        let folder = self.folder.path().display();
        let driver = succeed(Command::new("docker").args(["info", "--format", "{{.Driver}}"]));
        let name = self.folder.path().file_name().unwrap().to_str().unwrap().replace('.', "");
        let flags = format!(
            "--data-root {folder}/data --exec-root {folder}/run --pidfile {folder}/pid --config-file {folder}/daemon.json \
             --containerd-namespace {name} --bridge none --iptables=false --ip-forward=false --ip-masq=false -H {} --storage-driver {driver}",
            self.host()
        );
        let log = self.folder.path().join("log");
        // With subordinate ids of its own, in a mount namespace that ends with it.
        let start = format!(
            "printf '%s:200000:65536\\n' nobody nogroup > {folder}/ids; for f in subuid subgid; do mount --bind {folder}/ids /etc/$f; done; exec dockerd \"$@\""
        );
        let mut command = Command::new("unshare");
        command.args(["--mount", "--propagation", "slave", "sh", "-ec", &start, "sh"]);
        command
            .args(flags.split_whitespace())
            .args(self.options)
            .stderr(File::create(&log).unwrap());
        let mut daemon = command
            .env("PATH", format!("{folder}:{}", std::env::var("PATH").unwrap()))
            .spawn()
            .expect("this test needs dockerd");
        until("the engine answers", || {
            assert!(daemon.try_wait().unwrap().is_none(), "{}", fs::read_to_string(&log).unwrap());
            Command::new("docker")
                .args(["-H", &self.host(), "info"])
                .output()
                .unwrap()
                .status
                .success()
        });
        self.daemon = Some(daemon);
    }

    pub fn stop(&mut self) {
        if let Some(mut daemon) = self.daemon.take() {
            let _ = kill_process(Pid::from_child(&daemon), Signal::TERM);
            let _ = daemon.wait();
        }
    }

    pub fn lab(&self, settings: &str) -> Lab {
        let copy = format!("docker save fumehood/hmmer | docker -H {} load", self.host());
        succeed(Command::new("sh").args(["-c", &copy]));
        let mut lab = Lab::bare(settings);
        lab.env.push(("DOCKER_HOST", self.host()));
        lab
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.stop();
    }
}

/// A file `busy-N` or `broken-N` in the working folder changes what card N says of itself.
pub fn start_with_stand_in_gpus(lab: &mut Lab, cards: u32) {
    let source = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/nvml.c");
    succeed(
        Command::new("cc")
            .arg(format!("-DFOLDER=\"{}\"", lab.work.display()))
            .args([&format!("-DCARDS={cards}"), "-shared", "-fPIC", source, "-o"])
            .arg(lab.work.join("libnvidia-ml.so.1")),
    );
    lab.env.push(("LD_LIBRARY_PATH", lab.work.display().to_string()));
    lab.start();
}
