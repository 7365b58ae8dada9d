//! The server's own faults are tried again, and then parked with an alert.

use std::fs;

use serde_json::{Value, json};

use crate::{
    lab::{Lab, assert_failure, assert_has, column, id, peer::Peer, until},
    mcp::STATELESS,
};

/// A tool that fails as the server's fault until the returned file exists.
fn flaky_tool(lab: &Lab) -> (String, std::path::PathBuf) {
    fs::create_dir(lab.elsewhere("state")).unwrap();
    lab.add_database("state", &lab.elsewhere("state"));
    let pattern = json!({"pattern": "no licence", "kind": "infrastructure", "message": "The licence file is away."});
    let schema = json!({"properties": {"data": {"type": "string", "file": "any"}}});
    let fields = json!({"database": {"reads": "folder"}, "failure_patterns": [pattern], "input_schema": schema});
    let script = "cat /in/data_file; [ -e /db/state/mended ] || { echo no licence; exit 1; }";
    (lab.script_tool(script, fields), lab.elsewhere("state/mended"))
}

fn attempts(lab: &Lab) -> usize {
    let store = rusqlite::Connection::open(lab.home.join("store.db")).unwrap();
    store.query_row("SELECT count(*) FROM attempts", [], |row| row.get(0)).unwrap()
}

#[test]
fn a_fault_of_the_servers_gets_three_attempts_and_is_then_parked_with_an_alert() {
    let mut statuses = [500].into_iter();
    let webhook = Peer::start(move |_| (statuses.next().unwrap_or(200), String::new()));
    let mut lab = Lab::with(&format!("alerts: {{webhook: '{}/hunter2'}}", webhook.url));
    let (tool, mended) = flaky_tool(&lab);
    let job = lab.http_client("ada", STATELESS).run(&tool, json!({"data": "MSECRET\n"}));
    assert_failure(&job, "infrastructure", "The licence file is away. That was its third attempt");
    assert_eq!(attempts(&lab), 3);

    // The webhook turns it down, and the next server sends it again.
    until("the webhook has refused", || lab.server_log().contains("can't send an alert yet"));
    assert!(!lab.server_log().contains("hunter2"));
    lab.kill_server();
    lab.start();
    until("it is sent again", || webhook.bodies().len() > 1);
    let alert: Value = serde_json::from_str(&webhook.bodies()[1]).unwrap();
    assert_eq!(
        [&alert["alerts"][0]["event"], &alert["alerts"][0]["task_id"]],
        ["job_parked", id(&job)]
    );
    assert!(!alert.to_string().contains("MSECRET"));

    assert_eq!(column(&lab.json(&["parked"])["parked"], "user"), ["ada"]);
    fs::write(mended, "").unwrap();
    let copy = lab.json(&["retry", "--all"])["retried"][0].take();
    let mut ada = lab.http_client("ada", STATELESS);
    assert_eq!(ada.result(id(&copy))["log_tail"], "MSECRET");
    assert_failure(&ada.result(id(&job)), "infrastructure", id(&copy));
    assert_has(&lab.fails(&["retry", id(&job)]), "is not parked");
}

#[test]
fn a_fault_that_passes_costs_only_a_wait_and_a_waiting_job_can_be_cancelled() {
    let lab = Lab::new();
    let (tool, mended) = flaky_tool(&lab);
    let mut client = lab.client();
    let jobs = ["a\n", "b\n"].map(|data| client.submit(&tool, json!({"data": data})));
    until("one rests", || client.waiting_for(&jobs[0]).contains("another attempt"));
    fs::write(mended, "").unwrap();
    assert_eq!(client.call("cancel_task", json!({"task_id": jobs[0]}))["state"], "cancelled");
    assert_eq!(client.result(&jobs[1])["log_tail"], "b");
    assert_eq!(lab.json(&["parked"])["parked"], json!([]));
}

#[test]
fn a_tools_own_failure_is_not_tried_again() {
    let lab = Lab::new();
    assert_failure(&lab.run_script("exit 3", json!({})), "tool_error", "status 3");
    assert_eq!((attempts(&lab), lab.json(&["parked"])["parked"].take()), (1, json!([])));
}

#[test]
fn each_chat_service_gets_its_own_shape_and_its_refusal_is_noticed() {
    for (format, answer, text, verdict) in [
        ("slack", "ok", "/text", "ok       alerts"),
        ("wecom", r#"{"errcode": 0}"#, "/text/content", "ok       alerts"),
        ("feishu", r#"{"code": 0}"#, "/content/text", "ok       alerts"),
        (
            "wecom",
            r#"{"errcode": 93000}"#,
            "/text/content",
            "FAULT    alerts    the webhook answers errcode 93000",
        ),
    ] {
        let webhook = Peer::start(move |_| (200, answer.into()));
        let lab = Lab::with(&format!("alerts: {{webhook: '{}', format: {format}}}", webhook.url));
        let report = lab.command(&["doctor", "--alert"]).output().unwrap().stdout;
        assert_has(&String::from_utf8(report).unwrap(), verdict);
        let sent: Value = serde_json::from_str(&webhook.bodies()[0]).unwrap();
        assert_has(sent.pointer(text).unwrap().as_str().unwrap(), "This is a test");
    }
}
