//! Admission by CPUs and memory, priority, cancelling, and spares.

use std::fs;

use serde_json::json;

use crate::lab::{Lab, WAIT, assert_failure, assert_has, until};

#[test]
fn jobs_wait_for_memory_or_cpus_and_say_so() {
    let lab = Lab::with("capacity: {cpus: 2, memory: 3GiB}");
    let tool = |cpus: u32, memory: &str| {
        lab.script_tool(
            &format!("echo up; {WAIT}"),
            json!({"resources": {"cpus": cpus, "memory": memory}}),
        )
    };
    let mut client = lab.client();
    let running = client.submit(&tool(1, "2GiB"), json!({}));
    client.until_logged(&running, "up");
    let waiting = [tool(1, "2GiB"), tool(2, "64MiB"), tool(1, "64MiB")]
        .map(|tool| client.submit(&tool, json!({})));
    for (job, reason) in waiting.iter().zip(["free memory", "free CPUs", "an earlier job"]) {
        assert_has(client.status(job)["waiting_for"].as_str().unwrap(), reason);
    }
    let status = client.call("check_gpu_status", json!({}));
    assert_eq!(
        [&status["jobs_running"], &status["jobs_queued"], &status["memory_free_mib"]],
        [1, 3, 1024]
    );
    assert_failure(
        &client.run(&tool(1, "4GiB"), json!({})),
        "unavailable",
        "this server has 3 GiB",
    );
    until("all have run", || {
        lab.release();
        waiting.iter().all(|job| client.status(job)["state"] == "succeeded")
    });
}

#[test]
fn a_higher_priority_starts_first() {
    let lab = Lab::with("capacity: {cpus: 1}");
    let mut client = lab.client();
    let blocker =
        client.submit(&lab.script_tool(&format!("echo up; {WAIT}"), json!({})), json!({}));
    client.until_logged(&blocker, "up");
    let clock = lab.script_tool("date +%s%N", json!({}));
    let jobs = ["low", "normal", "high"]
        .map(|priority| client.submit(&clock, json!({"priority": priority, "rerun": true})));
    lab.release();
    let [low, normal, high] = jobs.map(|job| client.result(&job)["log_tail"].to_string());
    assert!(high < normal && normal < low, "{high} {normal} {low}");
}

#[test]
fn cancelling_ends_a_queued_or_running_job_and_leaves_a_finished_one() {
    let lab = Lab::with("capacity: {cpus: 1}\nspares: {max: 0}");
    let tool = lab.script_tool("echo up; sleep 1000", json!({}));
    let mut client = lab.client();
    let [running, queued] = [(); 2].map(|()| client.submit(&tool, json!({"rerun": true})));
    client.until_logged(&running, "up");
    for job in [&queued, &running, &running] {
        assert_eq!(client.call("cancel_task", json!({"task_id": job}))["state"], "cancelled");
    }
    until("its container is gone", || lab.containers().is_empty());
    assert_eq!(
        (lab.ok(&["logs", &running]), lab.ok(&["logs", &queued])),
        ("up\n".into(), String::new())
    );
    let done = lab.run_script("true", json!({}));
    assert_eq!(
        client.call("cancel_task", json!({"task_id": done["task_id"]}))["state"],
        "succeeded"
    );
}

#[test]
fn the_next_job_takes_the_spare_and_spares_are_few_and_expire() {
    let lab = Lab::with("spares: {max: 2, idle: 10s}");
    let mut client = lab.client();
    let tool = lab.script_tool(WAIT, json!({}));
    lab.run_script("true", json!({}));
    until("only a spare is left", || {
        lab.busy_sandboxes().is_empty() && lab.containers().len() == 1
    });
    let spare = lab.containers().remove(0);
    let job = client.submit(&tool, json!({}));
    assert!(
        lab.docker(&["inspect", "--format", "{{.Id}}", &lab.busy_container()]).starts_with(&spare)
    );
    lab.release();
    client.result(&job);

    for memory in ["65MiB", "66MiB", "67MiB"] {
        lab.run_script("true", json!({"resources": {"memory": memory}}));
    }
    until("two spares are left", || lab.busy_sandboxes().is_empty() && lab.containers().len() == 2);
    until("they have expired", || lab.containers().is_empty());
}

#[test]
fn a_spare_gives_way_to_a_job_that_needs_its_memory() {
    let lab = Lab::with("capacity: {memory: 1GiB}");
    lab.run_script("true", json!({"resources": {"memory": "64MiB"}}));
    lab.client()
        .submit(&lab.script_tool(WAIT, json!({"resources": {"memory": "1GiB"}})), json!({}));
    until("only that job's sandbox is left", || {
        lab.busy_sandboxes().len() == 1 && lab.containers().len() == 1
    });
}

#[test]
fn an_accepted_job_keeps_its_manifest_and_a_bad_edit_keeps_the_old_one() {
    let lab = Lab::with("capacity: {cpus: 1}");
    let mut client = lab.client();
    let blocker =
        client.submit(&lab.script_tool(&format!("echo up; {WAIT}"), json!({})), json!({}));
    client.until_logged(&blocker, "up");
    lab.add_tool("say", json!({"command": ["echo", "one"]}));
    let first = client.submit("say", json!({}));
    lab.add_tool("say", json!({"command": ["echo", "two"]}));
    let second = client.submit("say", json!({}));
    fs::write(lab.home.join("tools/say.yaml"), "name: say\ncomand: [echo]\n").unwrap();
    let third = client.submit("say", json!({"rerun": true}));
    lab.release();
    assert_eq!(
        [first, second, third].map(|job| client.result(&job)["log_tail"].clone()),
        ["one", "two", "two"]
    );
    assert_has(client.run("say", json!({}))["warnings"][0].as_str().unwrap(), "fumehood check");
    assert_has(&lab.server_log(), "say.yaml:2: unknown field `comand`");
}

#[test]
fn new_work_is_refused_when_the_disk_is_under_its_floor() {
    let lab = Lab::with("min_free_disk: 900TiB");
    assert_failure(
        &lab.run_script("true", json!({})),
        "unavailable",
        "900 TiB is kept for the store",
    );
}
