//! What takes root to set up: another user, mounts, and strace.

use std::{fs, os::unix::fs::MetadataExt, path::PathBuf, process::Command};

use serde_json::json;

use crate::{
    isolation::check_closed_outputs,
    lab::{BINARY, Lab, WAIT, assert_failure, assert_has, require_root, succeed, supplies},
    search::GLOBINS,
};

#[test]
#[ignore = "needs root"]
fn under_a_root_server_tools_run_as_a_uid_of_their_own() {
    require_root();
    let mut lab = Lab::new();
    assert_eq!(lab.inside("echo $(id -u) $(id -G)", json!({})), "61000 61000\n");
    check_closed_outputs(&mut lab);
}

#[test]
#[ignore = "needs root"]
fn an_ordinary_users_server_searches_and_cleans_up_with_its_own_uid() {
    require_root();
    let mut lab = Lab::bare("");
    let program = lab.elsewhere("fumehood");
    fs::copy(BINARY, &program).unwrap();
    succeed(Command::new("chown").args(["-R", "54321:54321"]).args([&lab.home, &lab.work]));
    let docker_group = fs::metadata("/var/run/docker.sock").unwrap().gid();
    let as_user = format!(
        "setpriv --reuid 54321 --regid 54321 --groups {docker_group} {}",
        program.display()
    );
    lab.program = as_user.split(' ').map(str::to_owned).collect();
    lab.env.push(("HOME", lab.work.display().to_string()));
    lab.start();
    assert_eq!(lab.inside("echo $(id -u) $(id -G)", json!({})), "54321 54321\n");
    let printed = lab.ok(&["demo"]);
    GLOBINS.iter().for_each(|globin| assert_has(&printed, globin));

    let hidden = "mkdir hidden; for n in $(seq 9); do head -c 1M /dev/zero > hidden/$n; done; chmod 0 hidden /out";
    assert_failure(
        &lab.run_script(hidden, json!({"resources": {"disk": "4MiB"}})),
        "disk_limit",
        "4 MiB",
    );
    check_closed_outputs(&mut lab);
}

struct Tmpfs(PathBuf);

impl Tmpfs {
    fn mount(path: PathBuf, size: &str) -> Self {
        fs::create_dir_all(&path).unwrap();
        succeed(
            Command::new("mount")
                .args(["-t", "tmpfs", "-o", &format!("size={size},mode=777"), "tmpfs"])
                .arg(&path),
        );
        Self(path)
    }
}

impl Drop for Tmpfs {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).status();
    }
}

#[test]
#[ignore = "needs root"]
fn a_databases_submount_can_be_read_and_not_written() {
    require_root();
    let lab = Lab::new();
    let submount = Tmpfs::mount(lab.elsewhere("weights/second disk"), "1m");
    fs::write(submount.0.join("part"), "weights\n").unwrap();
    lab.add_database("weights", &lab.elsewhere("weights"));
    let script = "cd '/db/weights/second disk'; cat part; touch new 2>&1; true";
    let seen = lab.inside(script, json!({"database": {"reads": "folder"}}));
    assert!(seen.starts_with("weights\n") && seen.contains("Read-only file system"), "{seen}");
    assert!(!submount.0.join("new").exists());
}

#[test]
#[ignore = "needs root"]
fn a_job_that_would_fill_the_servers_disk_is_stopped_alone() {
    require_root();
    let mut lab = Lab::bare("");
    let _disk = Tmpfs::mount(lab.home.clone(), "200m");
    fs::create_dir(lab.home.join("tools")).unwrap();
    lab.configure("min_free_disk: 150MiB");
    lab.start();
    let mut client = lab.client();
    let neighbour =
        client.submit(&lab.script_tool(&format!("echo up; {WAIT}"), json!({})), json!({}));
    client.until_logged(&neighbour, "up");
    let job = lab.run_script("while head -c 2M /dev/zero >> a; do sleep 0.05; done", json!({}));
    assert_failure(&job, "disk_limit", "server's disk ran low");
    lab.release();
    assert_eq!(client.result(&neighbour)["state"], "succeeded");
    assert_eq!(lab.inside("echo again", json!({})), "again\n");
    lab.stop();
}

#[test]
#[ignore = "needs strace"]
fn outputs_are_synced_before_the_outcome_is_committed() {
    supplies::images(&["hmmer"]);
    let mut lab = Lab::bare("spares: {max: 0}");
    let trace = lab.elsewhere("trace");
    let strace = format!(
        "strace -f -y -s 8192 -e trace=fsync,fdatasync,pwrite64,write,sendto,writev -o {} {BINARY}",
        trace.display()
    );
    succeed(Command::new("strace").arg("-V"));
    let plain = std::mem::replace(&mut lab.program, strace.split(' ').map(str::to_owned).collect());
    lab.start();
    lab.program = plain;
    lab.inside("echo logged; mkdir inner; echo 1 > inner/answer", json!({}));
    lab.stop();

    let trace = fs::read_to_string(trace).unwrap();
    let lines: Vec<&str> = trace.lines().collect();
    let after = |start: usize, parts: &[&str]| {
        let found =
            lines[start..].iter().position(|line| parts.iter().all(|part| line.contains(part)));
        start + found.unwrap_or_else(|| panic!("no {parts:?} after line {start}"))
    };
    let wal_synced = |start| after(start, &["sync(", "store.db-wal>"]);
    let accepted = wal_synced(after(0, &["pwrite64", "store.db-wal>", "echo logged"]));
    let attempted = wal_synced(after(accepted, &["pwrite64", "store.db-wal>", "running"]));
    assert!(
        attempted < after(0, &["<socket:", "echo logged"]),
        "the job was handed over before its attempt was on disk"
    );

    let written = after(0, &["pwrite64", "store.db-wal>", "out/inner/answer"]);
    for path in ["/out/inner/answer>", "/out/inner>", "/out>", "/log>"] {
        assert!(after(attempted, &["fsync(", path]) < written, "{path} was synced late");
    }
    assert!(
        wal_synced(written) < after(0, &["<socket:", "succeeded"]),
        "the result was sent before it was on disk"
    );
}
