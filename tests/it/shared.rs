//! A shared server as a lab would run it: Unix users, sshd, systemd's files and Prometheus.

use std::{
    fs::{self, File},
    os::unix::fs::{MetadataExt, PermissionsExt},
    process::{Command, Stdio},
};

use serde_json::{Value, json};

use crate::{
    lab::{
        BINARY, Client, Daemon, Lab, agent, assert_failure, assert_has, column,
        engine::start_with_stand_in_gpus, free_port, id, require_root, succeed, until,
    },
    mcp::STATELESS,
};

const ACCOUNTS: [(&str, u32); 3] = [("hood", 54320), ("ada", 54321), ("ben", 54322)];

/// A command prefix that adds [`ACCOUNTS`] to /etc/passwd, for that command alone. A client also
/// gets the lab's `run` as /run, so it finds the server as it would an installed one.
fn with_accounts(lab: &Lab, is_client: bool) -> Vec<String> {
    let top = lab.elsewhere("").display().to_string();
    let run = if is_client { format!("mount --bind {top}/run /run;") } else { String::new() };
    let script = format!("mount --bind {top}/passwd /etc/passwd; {run} exec \"$@\"");
    ["unshare", "--mount", "--propagation", "slave", "sh", "-ec", &script, "sh"]
        .map(String::from)
        .into()
}

fn as_user(lab: &Lab, uid: u32, arguments: &[&str]) -> Command {
    let (prefix, uid) = (with_accounts(lab, true), uid.to_string());
    let mut command = Command::new(&prefix[0]);
    command.args(&prefix[1..]).args([
        "setpriv",
        "--reuid",
        &uid,
        "--regid",
        &uid,
        "--clear-groups",
    ]);
    command.args(arguments).current_dir(&lab.work).env_remove("FUMEHOOD_HOME").stdin(Stdio::null());
    command
}

fn start_shared_server() -> Lab {
    require_root();
    let mut lab = Lab::bare("");
    let line = |(name, uid): (&str, u32)| {
        format!("{name}:*:{uid}:{uid}::{}:/bin/sh\n", lab.work.display())
    };
    fs::write(
        lab.elsewhere("passwd"),
        fs::read_to_string("/etc/passwd").unwrap() + &ACCOUNTS.map(line).concat(),
    )
    .unwrap();
    fs::copy(BINARY, lab.elsewhere("fumehood")).unwrap();
    let sockets = lab.elsewhere("run/fumehood");
    for folder in [&sockets, &lab.elsewhere("run/sshd")] {
        fs::create_dir_all(folder).unwrap();
    }
    succeed(Command::new("chown").args(["-R", "54320:54320"]).args([&lab.home, &sockets]));
    let docker = fs::metadata("/var/run/docker.sock").unwrap().gid();
    let as_service = format!(
        "setpriv --reuid 54320 --regid 54320 --groups {docker} {}",
        lab.elsewhere("fumehood").display()
    );
    lab.program = with_accounts(&lab, false);
    lab.program.extend(as_service.split(' ').map(str::to_owned));
    lab.env.extend([
        ("FUMEHOOD_SOCKETS", sockets.display().to_string()),
        ("HOME", lab.work.display().to_string()),
    ]);
    lab.start();
    until("its shared socket is there", || sockets.join("mcp.sock").exists());
    lab
}

/// Returns it with the `ssh` command that logs in as ben.
fn start_sshd(lab: &Lab) -> (Daemon, Vec<String>) {
    let (top, port) = (lab.elsewhere("").display().to_string(), free_port());
    for key in ["host", "ben"] {
        succeed(
            Command::new("ssh-keygen")
                .args(["-q", "-t", "ed25519", "-N", "", "-f"])
                .arg(lab.elsewhere(key)),
        );
    }
    let settings = format!(
        "ListenAddress 127.0.0.1:{port}\nHostKey {top}/host\nAuthorizedKeysFile {top}/ben.pub\nAllowUsers ben\n\
         StrictModes no\nUsePAM no\nPasswordAuthentication no\nPidFile none\n"
    );
    fs::write(lab.elsewhere("sshd_config"), settings).unwrap();
    let prefix = with_accounts(lab, true);
    let mut sshd = Command::new(&prefix[0]);
    sshd.args(&prefix[1..]).args(["/usr/sbin/sshd", "-D", "-f"]).arg(lab.elsewhere("sshd_config"));
    let mut sshd = Daemon(sshd.spawn().unwrap());
    until("sshd listens", || {
        assert!(sshd.0.try_wait().unwrap().is_none(), "this test needs sshd, from openssh-server");
        std::net::TcpStream::connect(("127.0.0.1", port)).is_ok()
    });
    let ssh = format!(
        "-F none -p {port} -i {top}/ben -o IdentitiesOnly=yes -o BatchMode=yes -o LogLevel=error \
         -o StrictHostKeyChecking=accept-new -o UserKnownHostsFile={top}/known ben@127.0.0.1"
    );
    (sshd, ssh.split_whitespace().map(str::to_owned).collect())
}

#[test]
#[ignore = "needs root and sshd"]
fn two_unix_users_one_by_ssh_see_only_their_own_jobs_and_no_file_of_the_others() {
    let lab = start_shared_server();
    let (_sshd, login) = start_sshd(&lab);
    let program = lab.elsewhere("fumehood").display().to_string();
    let by_ada = |arguments: &[&str]| as_user(&lab, 54321, &[&[&*program], arguments].concat());
    let by_ben = |arguments: &[&str]| {
        let mut ssh = Command::new("ssh");
        ssh.args(&login).arg(&program).args(arguments).stdin(Stdio::null());
        ssh
    };
    let tool = lab.script_tool("echo private > a", json!({}));
    let mut clients =
        [by_ada(&["stdio"]), by_ben(&["stdio"])].map(|bridge| Client::stdio(bridge, STATELESS));
    assert_failure(&clients[1].run(&tool, json!({})), "forbidden", "policy");

    lab.set_policy("admins: [ada]\ngroups: {lab: {members: [ada, ben]}}");
    let jobs = clients.each_mut().map(|client| id(&client.run(&tool, json!({}))).to_owned());
    for (own, client) in clients.iter_mut().enumerate() {
        assert_eq!(
            column(&client.call("list_tasks", json!({}))["tasks"], "task_id"),
            [&*jobs[own]]
        );
        assert_eq!(client.read(&jobs[own], "a"), "private\n");
        assert_failure(&client.status(&jobs[1 - own]), "not_found", "no task");
    }
    let results = succeed(
        Command::new("find").arg(&lab.home).args(["-name", "a", "-o", "-name", "store.db"]),
    );
    assert_eq!(results.lines().count(), 3);
    for (path, uid) in results.lines().flat_map(|path| [(path, 54321), (path, 54322)]) {
        let read = as_user(&lab, uid, &["cat", path]).output().unwrap();
        assert_has(&String::from_utf8_lossy(&read.stderr), "Permission denied");
    }

    let users = |mut command: Command| {
        column(&serde_json::from_str::<Value>(&succeed(&mut command)).unwrap()["usage"], "user")
    };
    let usage = ["usage", "--json", "--since", "2020-01-01"];
    assert_eq!([users(by_ada(&usage)), users(by_ben(&usage))], [vec!["ada", "ben"], vec!["ben"]]);
    for command in [
        &["stop"][..],
        &["audit"],
        &["usage", "--user", "ada"],
        &["token", "create", "ada"],
        &["doctor"],
    ] {
        assert_has(
            &String::from_utf8_lossy(&by_ben(command).output().unwrap().stderr),
            "only an admin",
        );
    }
    succeed(&mut by_ada(&["user", "disable", "ben"]));
    assert_failure(&clients[1].status(&jobs[1]), "forbidden", "disabled");
    assert_has(&lab.ok(&["audit", "--csv"]), ",ben,refused,stop,,,,forbidden");

    // A client never starts a server of its own in a shared one's place, nor root in its home.
    lab.ok(&["stop"]);
    assert_has(
        &String::from_utf8_lossy(&by_ben(&["jobs"]).output().unwrap().stderr),
        "shared server isn't running",
    );
    let by_root =
        Command::new(BINARY).arg("serve").env("FUMEHOOD_HOME", &lab.home).output().unwrap();
    assert_has(&String::from_utf8_lossy(&by_root.stderr), "only they may serve it");
}

#[test]
#[ignore = "needs root and systemd's programs"]
fn install_makes_a_user_a_closed_home_and_a_unit_that_systemd_accepts() {
    require_root();
    let lab = Lab::bare("");
    let root = lab.elsewhere("system");
    fs::create_dir_all(root.join("data/taken")).unwrap();
    let install = |home: &str| {
        let mut command =
            lab.command(&["install", "--root", root.to_str().unwrap(), "--home", home]);
        command.env("SUDO_USER", "ada").output().unwrap()
    };
    for (home, words) in [("/data", "isn't empty"), ("/data/a b%n", "only letters")] {
        assert_has(&String::from_utf8_lossy(&install(home).stderr), words);
    }
    assert!(install("/data/hood").status.success());
    let home = root.join("data/hood");
    let policy = fs::read_to_string(home.join("policy.yaml")).unwrap();
    assert_has(&policy, "admins: [ada]");
    let edited = policy.replace("#g", "g").replace("#  ", "  ");
    fs::write(home.join("policy.yaml"), &edited).unwrap();
    succeed(
        Command::new(root.join("usr/local/bin/fumehood")).arg("check").env("FUMEHOOD_HOME", &home),
    );
    assert!(install("/data/hood/").status.success());
    assert_eq!(fs::read_to_string(home.join("policy.yaml")).unwrap(), edited);

    let folder = home.metadata().unwrap();
    assert_has(
        &fs::read_to_string(root.join("etc/passwd")).unwrap(),
        &format!("fumehood:x:{}:", folder.uid()),
    );
    assert_eq!(folder.permissions().mode() & 0o777, 0o700);
    assert!(root.join("etc/systemd/system/multi-user.target.wants/fumehood.service").is_symlink());

    // The unit is checked among systemd's own.
    succeed(Command::new("cp").args(["-r", "--parents", "/lib/systemd/system"]).arg(&root));
    let analyze = |arguments: &[&str]| {
        let mut command = Command::new("systemd-analyze");
        command.args(arguments).arg(format!("--root={}", root.display())).arg("fumehood.service");
        command.output().expect("this test needs systemd-analyze")
    };
    let verified = analyze(&["verify"]);
    assert_eq!(
        (verified.status.code(), &*String::from_utf8_lossy(&verified.stderr)),
        (Some(0), "")
    );
    let rated = analyze(&["security", "--offline=true", "--threshold=30"]);
    assert!(rated.status.success(), "{}", String::from_utf8_lossy(&rated.stdout));
}

#[test]
#[ignore = "needs Prometheus and a C compiler"]
fn promtool_accepts_the_metrics_and_every_dashboard_query_has_data_in_prometheus() {
    require_root();
    let mut lab = Lab::bare("");
    start_with_stand_in_gpus(&mut lab, 2);
    let token = lab.token("--metrics");
    fs::write(lab.elsewhere("token"), format!("{token}\n")).unwrap();
    fs::write(lab.elsewhere("metrics"), lab.get("/metrics", &token).1).unwrap();
    succeed(
        Command::new("promtool")
            .args(["check", "metrics"])
            .stdin(File::open(lab.elsewhere("metrics")).unwrap()),
    );

    let settings = include_str!("../../compose/prometheus.yaml")
        .replace("127.0.0.1:7333", lab.url().split('/').nth(2).unwrap())
        .replace("/token/metrics", lab.elsewhere("token").to_str().unwrap())
        .replace("15s", "1s");
    fs::write(lab.work.join("prometheus.yml"), settings).unwrap();
    let address = format!("127.0.0.1:{}", free_port());
    let mut prometheus = Command::new("prometheus");
    prometheus.args([
        "--config.file=prometheus.yml",
        "--storage.tsdb.path=data",
        "--log.level=error",
    ]);
    let prometheus =
        prometheus.arg(format!("--web.listen-address={address}")).current_dir(&lab.work).spawn();
    let _prometheus = Daemon(prometheus.expect("this test needs prometheus"));

    let dashboard: Value =
        serde_json::from_str(include_str!("../../compose/grafana/dashboards/fumehood.json"))
            .unwrap();
    let panels = dashboard["panels"].as_array().unwrap();
    let queries: Vec<String> =
        panels.iter().flat_map(|panel| column(&panel["targets"], "expr")).collect();
    assert!(queries.len() > 10);
    let (tool, mut client) = (lab.script_tool("false", json!({})), lab.client());
    for query in queries {
        until(&format!("{query} has data"), || {
            client.run(&tool, json!({}));
            let request =
                agent().get(format!("http://{address}/api/v1/query")).query("query", &query);
            let text = request.call().and_then(|mut answer| answer.body_mut().read_to_string());
            let answer: Value = serde_json::from_str(&text.unwrap_or_default()).unwrap_or_default();
            assert_ne!(answer["status"], "error", "{answer}");
            answer["data"]["result"][0]["value"][1].as_str().is_some_and(|value| value != "NaN")
        });
    }
}
