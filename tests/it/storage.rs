//! What is kept, for how long, and for whom.

use std::process::Command;

use serde_json::{Value, json};

use crate::{
    lab::{Lab, WAIT, assert_failure, assert_has, column, id, until},
    mcp::STATELESS,
};

const SECRET: &str = "MKWVTFISLLNEVERPUBLISHED";

/// Its jobs keep about 600 kB each.
fn keeper(lab: &Lab) -> String {
    let schema = json!({"properties": {"data": {"type": "string", "file": "any"}, "note": {"type": "string"}}});
    let fields =
        json!({"input_schema": schema, "outputs": {"copy": {"path": "a", "parse": "text"}}});
    lab.script_tool("tee a < /in/data_file; head -c 600000 /dev/zero > b", fields)
}

fn secret() -> Value {
    json!({"data": format!("{SECRET}\n"), "note": SECRET, "rerun": true})
}

/// The home's files that hold it.
fn traces(lab: &Lab) -> String {
    String::from_utf8(
        Command::new("grep").args(["-rl", SECRET]).arg(&lab.home).output().unwrap().stdout,
    )
    .unwrap()
}

#[test]
fn results_expire_by_age_say_so_and_leave_no_trace() {
    let mut lab = Lab::new();
    let job = lab.client().run(&keeper(&lab), secret());
    assert_has(&traces(&lab), "store.db");
    lab.stop();
    lab.configure("retention: {max_age: 1s}");
    lab.start();
    let mut client = lab.client();
    until("it has expired", || client.status(id(&job)).get("failure").is_some());
    assert_failure(&client.result(id(&job)), "not_found", "(succeeded) expired at");
    assert_has(&lab.fails(&["get", id(&job)]), "expired");
    assert_has(&lab.ok(&["jobs"]), "succeeded (expired)");
    assert_eq!(client.request("resources/list", json!({}))["resources"], json!([]));
    assert_eq!(lab.json(&["usage", "--since", "2020-01-01"])["usage"][0]["jobs"], 1);
    until("nothing of it is left", || traces(&lab).is_empty());
}

#[test]
fn over_the_size_limit_the_oldest_results_go_but_no_recent_one() {
    let mut lab = Lab::with("retention: {max_size: 1500kB}");
    let (tool, mut client) = (keeper(&lab), lab.client());
    (0..4).for_each(|_| drop(client.run(&tool, secret())));
    let results = |lab: &Lab| column(&lab.json(&["jobs"])["tasks"], "results");
    lab.stop();
    lab.start();
    assert_eq!(results(&lab), ["null"; 4]);
    lab.stop();
    lab.configure("retention: {max_size: 1500kB, min_age: 1ms}");
    lab.start();
    until("two have gone", || results(&lab) == ["null", "null", "expired", "expired"]);
}

#[test]
fn queued_jobs_cannot_overshoot_stored_bytes_and_deleting_makes_room() {
    let lab = Lab::new();
    lab.set_policy("groups: {lab: {members: ['*'], max_storage: 1MiB, max_running: 1}}");
    let (tool, mut ada) = (keeper(&lab), lab.http_client("ada", STATELESS));
    assert_failure(
        &ada.run(&tool, json!({"data": "x\n".repeat(1 << 20)})),
        "quota_exceeded",
        "of your 1 MiB",
    );
    lab.ok(&["drain"]);
    let jobs = [(); 3].map(|()| ada.submit(&tool, secret()));
    assert_failure(
        &ada.call("delete_task", json!({"task_id": jobs[0]})),
        "invalid_input",
        "still queued",
    );
    lab.ok(&["resume"]);
    assert_failure(&ada.result(&jobs[2]), "quota_exceeded", "take 1.2 MiB of your 1 MiB");
    let refused = ada.run(&tool, secret());
    assert_failure(&refused, "quota_exceeded", "delete_task");
    assert_eq!(refused.get("task_id"), None);
    assert_eq!(
        lab.http_client("ben", STATELESS).run(&tool, json!({"data": ""}))["state"],
        "succeeded"
    );

    for job in &jobs {
        assert!(
            ada.call("delete_task", json!({"task_id": job}))["freed_bytes"].as_u64().unwrap() > 0
        );
    }
    assert_eq!(ada.call("check_gpu_status", json!({}))["quota"]["stored_bytes"], 0);
    assert_failure(&ada.status(&jobs[0]), "not_found", "were deleted at");
    let newest = ada.run(&tool, secret());
    ada.call("delete_task", json!({"task_id": id(&newest)}));
    assert_eq!(traces(&lab), "");
}

#[test]
fn a_leavers_results_are_transferred_or_purged_and_their_audit_trail_stays() {
    let lab = Lab::new();
    let (mut ada, mut ben) = (lab.http_client("ada", STATELESS), lab.http_client("ben", STATELESS));
    let job = ada.run(&keeper(&lab), secret());
    ada.submit(&lab.script_tool(WAIT, json!({})), json!({}));
    assert_has(&lab.fails(&["user", "transfer", "ada", "ben"]), "user disable ada");
    lab.ok(&["user", "disable", "ada"]);
    lab.set_policy("groups: {lab: {members: ['*'], max_storage: 1MiB}}");
    let bens = ben.run(&keeper(&lab), secret());
    assert_has(&lab.fails(&["user", "transfer", "ada", "ben"]), "may have 1 MiB");
    ben.call("delete_task", json!({"task_id": id(&bens)}));
    assert_eq!(lab.json(&["user", "transfer", "ada", "ben"])["transferred"], 2);
    assert_has(&ben.read(id(&job), "copy"), SECRET);
    assert!(
        ben.call("check_gpu_status", json!({}))["quota"]["stored_bytes"].as_u64() > Some(600_000)
    );

    assert_has(&lab.fails(&["user", "purge", "ben"]), "--yes");
    assert_eq!(lab.json(&["user", "purge", "ben", "--yes"])["purged"], 2);
    assert_eq!(traces(&lab), "");
    let trail = lab.json(&["audit", "--user", "ada", "--job", id(&job)]);
    assert_eq!(column(&trail["audit"], "event"), ["accepted", "succeeded"]);
    assert_eq!(column(&lab.json(&["usage", "--since", "2020-01-01"])["usage"], "user")[0], "ada");
}
