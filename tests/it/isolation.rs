//! The promises of `docs/security.md`, each as seen from inside a real container.

use std::{fs, io::ErrorKind, net::TcpListener, os::unix::fs::PermissionsExt};

use serde_json::json;

use crate::lab::{Lab, assert_failure, assert_has, column, id, supplies, until};

#[test]
fn a_tool_is_not_root_and_can_never_become_it() {
    let seen = Lab::new()
        .inside("cat /proc/self/status; echo ids $(id -u) $(id -G) $(id -un) $HOME", json!({}));
    for capabilities in ["CapInh", "CapPrm", "CapEff", "CapBnd", "CapAmb"] {
        assert_has(&seen, &format!("{capabilities}:\t0000000000000000"));
    }
    assert_has(&seen, "NoNewPrivs:\t1");
    let ids: Vec<&str> = seen.lines().last().unwrap().split(' ').collect();
    assert!(
        matches!(ids[..], ["ids", uid, gid, "fumehood", "/tmp"] if uid != "0" && gid != "0"),
        "{ids:?}"
    );
}

#[test]
fn a_tool_reaches_no_listener_on_the_host() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let port = listener.local_addr().unwrap().port();
    let script = format!(
        "(echo hello > /dev/tcp/localhost/{port}) 2>&1; echo interfaces $(ls /sys/class/net); echo routes $(tail -n +2 /proc/net/route | wc -l)"
    );
    let seen = Lab::new().inside(&script, json!({}));
    for words in ["Connection refused", "interfaces lo\n", "routes 0\n"] {
        assert_has(&seen, words);
    }
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_tool_writes_only_to_its_own_folders() {
    let script = r#"
        for point in $(cut -d' ' -f2 /proc/self/mounts) /etc /usr /var/tmp; do
            [ -d $point ] && touch $point/probe 2>/dev/null && echo $point
        done | sort -u | xargs
        for file in /in/arguments.json /etc/passwd /etc/hosts /.fumehood-shim; do
            chmod u+w $file 2>/dev/null && echo changed $file
        done; true"#;
    assert_eq!(Lab::new().inside(script, json!({})), "/dev/mqueue /dev/shm /out /tmp\n");
}

#[test]
fn a_tool_cannot_write_to_a_database_or_see_what_lies_beside_it() {
    let lab = Lab::new();
    let (folder, file) = (lab.elsewhere("data"), lab.elsewhere("data/db.fasta"));
    fs::create_dir(&folder).unwrap();
    fs::write(&file, supplies::haemoglobin()).unwrap();
    fs::write(folder.join("neighbour"), "private").unwrap();
    for path in [&folder, &file] {
        fs::set_permissions(path, PermissionsExt::from_mode(0o777)).unwrap();
    }
    lab.add_database("one", &file);
    let seen = lab.inside(
        "find /db -type f; (echo x >> /db/one/db.fasta; touch /db/one/new) 2>&1; true",
        json!({"database": {"reads": "fasta"}}),
    );
    assert_eq!(seen.matches("Read-only file system").count(), 2, "{seen}");
    assert!(seen.starts_with("/db/one/db.fasta\n") && !seen.contains("neighbour"), "{seen}");

    lab.add_database("whole", &folder);
    let seen = lab.inside(
        "cat /db/whole/neighbour; touch /db/whole/new 2>&1; true",
        json!({"database": {"reads": "folder"}}),
    );
    assert!(seen.starts_with("private") && seen.contains("Read-only file system"), "{seen}");
    assert_eq!(fs::read_to_string(&file).unwrap(), supplies::haemoglobin());
    assert_eq!(lab.inside("ls /db 2>/dev/null; true", json!({})), "");
}

#[test]
fn a_job_finds_nothing_of_an_earlier_one() {
    let lab = Lab::new();
    let script = "echo found $(find /out /tmp /dev/shm /dev/mqueue -mindepth 1) $(tail -n +2 /proc/sysvipc/shm) $(grep -lx sleep /proc/*/comm)
        touch /out/a /tmp/a /dev/shm/a /dev/mqueue/a; ipcmk -M 4096 > /dev/null; setsid sleep 1000 &";
    let tool = lab.script_tool(script, json!({}));
    let mut client = lab.client();
    for _ in 0..3 {
        assert_eq!(client.run(&tool, json!({}))["log_tail"], "found");
    }
    until("only one spare is left", || lab.containers().len() == 1);
}

#[test]
fn a_tool_sees_nothing_of_the_host_or_the_server() {
    supplies::images(&["hmmer"]);
    let mut lab = Lab::bare("");
    lab.env.push(("SERVER_SECRET", "hunter2".into()));
    lab.start();
    let script = format!(
        "env; echo processes /proc/[0-9]*; ls -d {} /var/run/docker.sock /dev/nvidia* 2>/dev/null; echo end",
        lab.home.display()
    );
    let seen = lab.inside(&script, json!({"env": {"OWN": "yes"}}));
    assert!(!seen.contains("hunter2"), "{seen}");
    for words in ["OWN=yes\n", "NVIDIA_VISIBLE_DEVICES=void\n", "OMP_NUM_THREADS=1\n"] {
        assert_has(&seen, words);
    }
    let last: Vec<&str> = seen.lines().rev().take(2).collect();
    assert!(
        last[0] == "end"
            && last[1].starts_with("processes /proc/1 ")
            && last[1].split(' ').count() == 3,
        "{seen}"
    );
}

#[test]
fn seccomp_denies_namespaces_io_uring_and_odd_sockets() {
    // io_uring_setup is 425 on every architecture. Families 38 and 40 are kernel crypto and vsock.
    let script = r#"grep '^Seccomp:' /proc/self/status; unshare -U true 2>&1
        perl -e 'syscall(425, 1, 0); print "io_uring: $!\n"; for (2, 38, 40) { print "socket $_: ", (socket(S, $_, 1, 0) ? "opened" : $!), "\n" }'"#;
    let denied = "Operation not permitted";
    let expected = format!(
        "Seccomp:\t2\nunshare: unshare failed: {denied}\nio_uring: {denied}\nsocket 2: opened\nsocket 38: {denied}\nsocket 40: {denied}\n"
    );
    assert_eq!(Lab::new().inside(script, json!({})), expected);
}

#[test]
fn the_kernel_holds_the_caps_that_the_policy_sets() {
    let lab = Lab::new();
    let script = "cd /sys/fs/cgroup
        if [ -e memory.max ]; then echo $(cat memory.max) $(cat memory.swap.max) $(cat cpu.max pids.max)
        else cap=$(cat memory/memory.limit_in_bytes)
            echo $cap $(( $(cat memory/memory.memsw.limit_in_bytes) - cap )) $(cat cpu/cpu.cfs_quota_us cpu/cpu.cfs_period_us pids/pids.max)
        fi; echo $(ulimit -Hc) $(ulimit -Hf) $(df --output=size /dev/shm | tail -1)";
    let tool = lab.script_tool(script, json!({"resources": {"memory": "1GiB", "cpus": 0.5}}));
    fs::write(
        lab.home.join("policy.yaml"),
        format!("tools:\n  {tool}: {{memory: 64MiB, processes: 33, disk: 5MiB}}"),
    )
    .unwrap();
    assert_eq!(
        lab.client().run(&tool, json!({}))["log_tail"],
        "67108864 0 50000 100000 33\n0 5120 32768"
    );
}

#[test]
fn a_tool_cannot_kill_starve_or_speak_for_its_shim() {
    let script = "echo '1 3 report exited 0 0 0 0 0 0'; echo '1 99 report exited 0 0 0 0 0 0' > /proc/1/fd/1
        kill -TERM 1; kill -KILL 1; kill -STOP 1; prlimit --pid 1 --cpu=0:0; chrt --idle -p 0 1; head -c1 /proc/1/environ
        sleep 0.5; exit 3";
    let job = Lab::new().run_script(script, json!({}));
    assert_failure(&job, "tool_error", "status 3");
    let log = job["failure"]["log_tail"].as_str().unwrap();
    assert_eq!(
        (log.matches("Permission denied").count(), log.matches("not permitted").count()),
        (2, 2),
        "{log}"
    );
}

#[test]
fn the_shim_runs_nowhere_but_as_a_sandboxs_first_process() {
    let job = Lab::new().run_script("/.fumehood-shim", json!({}));
    assert_has(job["failure"]["log_tail"].as_str().unwrap(), "runs only as PID 1");
}

#[test]
fn a_link_or_a_fifo_among_the_outputs_exposes_nothing_and_hangs_nothing() {
    let lab = Lab::new();
    let secret = lab.elsewhere("secret");
    fs::write(&secret, "\"private\"").unwrap();
    let outputs = |path: &str| json!({"outputs": {"answer": {"path": path, "parse": "json"}}});
    let mut client = lab.client();
    for (script, path) in [
        (format!("ln -s {} a.json", secret.display()), "a.json"),
        ("ln -s ../../../../secret a.json".into(), "a.json"),
        ("ln -s ../../../.. up".into(), "up/secret"),
        ("mkfifo a.json".into(), "a.json"),
    ] {
        let job = lab.run_script(&script, outputs(path));
        assert_failure(&job, "missing_output", "regular file");
        assert_eq!(job["files"], json!([]));
        for path in [path, "answer", "../log", "../../../../secret"] {
            assert_failure(
                &client.call("read_task_file", json!({"task_id": id(&job), "path": path})),
                "not_found",
                "no file",
            );
        }
    }
}

#[test]
fn outputs_left_closed_or_setuid_are_collected_and_made_harmless() {
    let mut lab = Lab::new();
    check_closed_outputs(&mut lab);
}

/// Also run with the server as another user.
pub fn check_closed_outputs(lab: &mut Lab) {
    let script =
        "mkdir -p deep/er /tmp/t; echo 7 > deep/er/a.json; cp /bin/true program; touch /tmp/t/x
        chmod 6755 program; chmod 000 deep/er/a.json deep/er deep /tmp/t /tmp /out";
    let job = lab.run_script(
        script,
        json!({"outputs": {"answer": {"path": "deep/er/a.json", "parse": "json"}}}),
    );
    assert_eq!(job["result"]["answer"], 7, "{job:#}");
    assert_eq!(column(&job["files"], "name"), ["answer", "program"]);
    lab.stop();
    let folders: Vec<_> = fs::read_dir(lab.home.join("sandboxes"))
        .unwrap()
        .flatten()
        .map(|entry| entry.path())
        .collect();
    assert!(folders.iter().all(|folder| !folder.join("tmp").exists()));
    let program =
        folders.iter().find_map(|folder| folder.join("out/program").metadata().ok()).unwrap();
    assert_eq!(program.permissions().mode() & 0o7777, 0o755);
}

#[test]
fn a_callers_text_stays_one_arguments_value() {
    let lab = Lab::new();
    let schema = json!({"properties": {"text": {"type": "string"}}, "required": ["text"]});
    lab.add_tool(
        "quote",
        json!({"input_schema": schema, "command": ["printf", "--", "[%s]", "{{ text }}"]}),
    );
    lab.add_tool("show", json!({"input_schema": schema, "command": ["cat", "{{ text }}"]}));
    let mut client = lab.client();
    for text in ["--help", "$(id)", "`id`; id | id", "a 'b' \"c\" *", "{{ 7 * 7 }}"] {
        assert_eq!(client.run("quote", json!({"text": text}))["log_tail"], format!("[{text}]"));
    }
    assert_failure(&client.run("show", json!({"text": "--help"})), "invalid_input", "option");
}

#[test]
fn shipped_images_have_no_download_tool_and_no_setuid_file() {
    let images = ["hmmer", "diamond", "mmseqs2", "blast"];
    supplies::images(&images);
    let lab = Lab::new();
    for image in images {
        let script = "command -v curl wget; find / -xdev -type f -perm /6000 2>/dev/null; sh -c 'ls /bin/sh'";
        assert_eq!(
            lab.inside(script, json!({"image": format!("fumehood/{image}")})),
            "/bin/sh\n",
            "{image}"
        );
    }
}

#[test]
fn an_image_cannot_loosen_its_sandbox_and_its_tag_cannot_move_it() {
    let lab = Lab::new();
    let tag = format!("fumehood-test:{}", lab.server_pid());
    let build = |version: u32| {
        let dockerfile = format!(
            "FROM fumehood/hmmer\nRUN mkdir -m 777 /data\nVOLUME /data /tmp\nUSER root\nENTRYPOINT [\"false\"]\nCMD [\"x\"]\n\
             ENV VERSION={version} NVIDIA_VISIBLE_DEVICES=all"
        );
        fs::write(lab.work.join("Dockerfile"), dockerfile).unwrap();
        lab.docker(&[
            "build",
            "--quiet",
            "--network",
            "none",
            "--tag",
            &tag,
            lab.work.to_str().unwrap(),
        ])
        .trim()
        .to_owned()
    };
    let first = build(1);
    let tool = lab.script_tool("echo $VERSION $NVIDIA_VISIBLE_DEVICES $(id -un) $(touch /data/x 2>/dev/null || echo closed)", json!({"image": tag}));
    let seen = || lab.client().run(&tool, json!({}))["log_tail"].clone();
    let before = seen();
    let second = build(2);
    let (after_move, listed) = (seen(), lab.ok(&["image", "list"]));
    lab.ok(&["image", "pin", &tag]);
    let after_pin = seen();
    lab.ok(&["stop"]);
    lab.docker(&["rmi", &first, &second]);
    assert_eq!(
        [before, after_move, after_pin],
        ["1 void fumehood closed", "1 void fumehood closed", "2 void fumehood closed"]
    );
    assert_has(&listed, "the tag has moved");
}
