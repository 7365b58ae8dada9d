//! Reaching the server from another machine: TLS, a proxy, and `--url`.

use std::{fs, process::Command};

use serde_json::json;

use crate::{
    lab::{
        Client, Lab, Revision, WAIT, assert_has, column,
        credentials::{TLS, certify},
        id, succeed, supplies, until,
    },
    mcp::{STATELESS, WITH_TASKS},
    search::{GLOBINS, SEARCH, targets},
};

fn over_tls() -> Lab {
    supplies::images(&["hmmer"]);
    let mut lab = Lab::bare(TLS);
    certify(&mut lab);
    lab.start();
    lab
}

/// With a home in which no server runs.
fn remotely(lab: &Lab, token: &str, arguments: &[&str]) -> Command {
    let mut command = lab.command(&[arguments, &["--url", &lab.url()]].concat());
    command.env("FUMEHOOD_TOKEN", token).env("FUMEHOOD_HOME", lab.elsewhere("laptop"));
    command
}

fn complaint(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn the_bridge_and_the_command_line_work_over_tls_with_local_files() {
    let lab = over_tls();
    lab.add_database("demo", &supplies::proteins());
    fs::write(lab.work.join("query.fa"), supplies::haemoglobin()).unwrap();
    let token = lab.token("ada");
    for revision in
        [Revision::Handshake("2024-11-05"), Revision::Handshake("2025-11-25"), STATELESS]
    {
        let mut client = Client::stdio(remotely(&lab, &token, &["stdio"]), revision);
        let job = client.run(SEARCH, json!({"query": "query.fa"}));
        assert_eq!(targets(&job), GLOBINS);
        assert_has(&client.read(id(&job), "hits"), GLOBINS[0]);
        assert_eq!(
            client.try_request("tools/call", json!({"name": "β "}))["error"]["code"],
            -32602
        );
    }
    let job = succeed(&mut remotely(&lab, &token, &["run", SEARCH, "query=@query.fa", "--detach"]));
    assert_has(&succeed(&mut remotely(&lab, &token, &["result", job.trim()])), GLOBINS[1]);
    succeed(&mut remotely(&lab, &token, &["get", job.trim(), "saved"]));
    assert_has(&fs::read_to_string(lab.work.join("saved/hits.tsv")).unwrap(), GLOBINS[1]);

    assert_has(
        &complaint(&mut remotely(&lab, "fh_wrong", &["jobs"])),
        "unknown, revoked or expired",
    );
    assert_has(&complaint(&mut remotely(&lab, "", &["jobs"])), "set FUMEHOOD_TOKEN");
    assert_has(&complaint(&mut remotely(&lab, &token, &["drain"])), "only on the server");
    assert!(!lab.elsewhere("laptop").exists());
}

#[test]
fn a_remote_bridge_streams_progress_follows_tasks_and_outlasts_its_server() {
    let mut lab = Lab::with(&format!("listen: 127.0.0.1:{}", crate::lab::free_port()));
    let tool = lab.script_tool(&format!("echo up; {WAIT}"), json!({}));
    let mut client = Client::stdio(remotely(&lab, &lab.token("ada"), &["stdio"]), WITH_TASKS);
    client.begin("tools/call", json!({"name": tool, "arguments": {"wait_seconds": 600}}));
    while client.receive()["params"]["message"] != "up" {}
    let job = column(&client.call("list_tasks", json!({}))["tasks"], "task_id").remove(0);
    lab.kill_server();
    assert_has(client.answer()["error"]["message"].as_str().unwrap(), "Its tasks go on");
    lab.start();
    lab.release();
    until("it completes", || {
        client.request("tasks/get", json!({"taskId": job}))["status"] == "completed"
    });
}

#[test]
fn a_certificate_is_checked_and_a_renewed_one_is_picked_up() {
    let mut lab = over_tls();
    let token = lab.token("ada");
    fs::copy(lab.elsewhere("authority.pem"), lab.elsewhere("earlier.pem")).unwrap();
    fs::write(lab.home.join("key.pem"), "half written").unwrap();
    succeed(&mut remotely(&lab, &token, &["jobs"]));
    assert_has(&lab.fails(&["check"]), "not an unencrypted PEM key");

    certify(&mut lab);
    succeed(&mut remotely(&lab, &token, &["jobs"]));
    let mut distrustful = remotely(&lab, &token, &["jobs"]);
    assert_has(
        &complaint(distrustful.env("SSL_CERT_FILE", lab.elsewhere("earlier.pem"))),
        "certificate",
    );
}

#[test]
fn plain_http_never_leaves_the_machine_unless_a_proxy_is_declared() {
    let mut lab = Lab::bare("");
    assert_has(&lab.fails(&["serve", "--listen", "0.0.0.0:0"]), "behind_proxy");
    assert_has(&lab.fails(&["stdio", "--url", "http://gpu.example"]), "Use https://");

    lab.configure("behind_proxy: true\npublic_url: https://gpu.example");
    lab.start();
    let token = lab.token("ada");
    let headers = [
        ("Host", "GPU.example"),
        ("Origin", "https://gpu.example"),
        ("Host", "gpu.example.other.example"),
        ("Origin", "http://gpu.example"),
        ("Origin", "null"),
    ];
    assert_eq!(
        headers.map(|header| lab.http_status(&token, Some(header))),
        [200, 200, 403, 403, 403]
    );
}
