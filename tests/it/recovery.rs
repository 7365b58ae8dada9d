//! Jobs outlive their request, their client and the server.

use std::fs;

use serde_json::json;

use crate::lab::{Lab, WAIT, assert_failure, column, until};

fn folders(lab: &Lab) -> usize {
    fs::read_dir(lab.home.join("sandboxes")).unwrap().count() - 1
}

#[test]
fn after_kill_9_no_job_is_lost_or_run_twice_and_logs_are_whole() {
    let mut lab = Lab::with("capacity: {cpus: 2}");
    let script =
        format!("cat /proc/sys/kernel/random/uuid; seq 1 500; {WAIT}; seq 501 1000; touch done");
    let tool = lab.script_tool(&script, json!({}));
    let mut client = lab.client();
    let jobs: Vec<String> = (0..5).map(|_| client.submit(&tool, json!({"rerun": true}))).collect();
    jobs[..2].iter().for_each(|job| client.until_logged(job, "500"));
    let before: Vec<String> = jobs[..2].iter().map(|job| lab.ok(&["logs", job])).collect();
    assert_eq!(client.status(&jobs[2])["state"], "queued");

    // One job ends while the server is down, and the other goes on.
    lab.kill_server();
    let first = lab.busy_sandboxes().remove(0);
    fs::write(first.join("in/go"), "").unwrap();
    until("it has ended", || first.join("out/done").exists());
    lab.start();

    let mut client = lab.client();
    let numbers: String = (1..=1000).map(|number| format!("{number}\n")).collect();
    for (index, job) in jobs.iter().enumerate() {
        until("the job succeeds", || {
            lab.release();
            client.status(job)["state"] == "succeeded"
        });
        let log = lab.ok(&["logs", job]);
        assert_eq!(log.split_once('\n').unwrap().1, numbers);
        assert!(
            before.get(index).is_none_or(|before| log.starts_with(before)),
            "the job ran again"
        );
    }
    lab.stop();
    assert_eq!((lab.containers(), folders(&lab)), (vec![], 5));
}

#[test]
fn kills_at_any_moment_lose_nothing_and_repeat_nothing() {
    let mut lab = Lab::with("capacity: {cpus: 2}");
    let tool = lab.script_tool("echo ran", json!({}));
    let mut jobs = Vec::new();
    for pause in [0, 15, 30, 45, 60, 80, 100, 130, 170, 220] {
        let mut client = lab.client();
        jobs.extend((0..3).map(|_| client.submit(&tool, json!({"rerun": true}))));
        std::thread::sleep(std::time::Duration::from_millis(pause));
        lab.kill_server();
        lab.start();
    }
    let mut client = lab.client();
    for job in &jobs {
        assert_eq!(client.result(job)["log_tail"], "ran");
    }
    until("at most a spare is left", || lab.containers().len() <= 1);
    lab.stop();
    let store = rusqlite::Connection::open(lab.home.join("store.db")).unwrap();
    let runs: usize = store
        .query_row("SELECT count(*) FROM attempts WHERE ending != 'unused'", [], |row| row.get(0))
        .unwrap();
    assert_eq!((runs, folders(&lab), lab.containers()), (jobs.len(), jobs.len(), vec![]));
}

#[test]
fn a_spare_ends_with_its_server_and_the_next_removes_it() {
    let mut lab = Lab::new();
    lab.run_script("true", json!({}));
    let running = |lab: &Lab| {
        lab.docker(&[
            "ps",
            "-q",
            "--filter",
            &format!("label=fumehood.home={}", lab.home.display()),
        ])
        .lines()
        .count()
    };
    until("a spare waits", || {
        lab.busy_sandboxes().is_empty() && lab.containers().len() == 1 && running(&lab) == 1
    });
    let other = Lab::new();
    let others_job = other.client().submit(&other.script_tool(WAIT, json!({})), json!({}));
    other.busy_container();

    lab.kill_server();
    until("the spare has ended", || running(&lab) == 0);
    lab.start();
    until("it is removed", || lab.containers().is_empty() && folders(&lab) == 1);
    other.release();
    assert_eq!(other.client().result(&others_job)["state"], "succeeded");
}

#[test]
fn the_time_limit_holds_while_the_server_is_down() {
    let mut lab = Lab::new();
    let mut client = lab.client();
    let job = client.submit(
        &lab.script_tool("echo up; sleep 1000", json!({"resources": {"timeout": "3s"}})),
        json!({}),
    );
    client.until_logged(&job, "up");
    let container = lab.busy_container();
    lab.kill_server();
    assert_eq!(lab.docker(&["wait", &container]), "0\n");
    lab.start();
    assert_failure(&lab.client().result(&job), "timed_out", "3s");
}

#[test]
fn a_job_whose_container_was_stopped_or_lost_runs_again() {
    let mut lab = Lab::with("spares: {max: 0}");
    let mut client = lab.client();
    let job = client
        .submit(&lab.script_tool(&format!("echo up; {WAIT}; echo done"), json!({})), json!({}));
    client.until_logged(&job, "up");
    let first = lab.busy_container();
    lab.docker(&["stop", &first]);
    until("it has a new sandbox", || {
        lab.busy_sandboxes().len() == 1 && lab.busy_container() != first
    });
    client.until_logged(&job, "up");

    let second = lab.busy_container();
    lab.stop();
    lab.docker(&["rm", "--force", &second]);
    lab.start();
    until("it has a third", || lab.busy_sandboxes().len() == 1 && lab.busy_container() != second);
    lab.release();
    assert_eq!(client.result(&job)["log_tail"], "up\ndone");
}

#[test]
fn a_job_that_finished_unsynced_before_a_reboot_runs_again() {
    let mut lab = Lab::with("spares: {max: 0}");
    let mut client = lab.client();
    let job = client.submit(
        &lab.script_tool(&format!("echo up; {WAIT}; echo whole > a"), json!({})),
        json!({}),
    );
    client.until_logged(&job, "up");
    let (container, folder) = (lab.busy_container(), lab.busy_sandboxes().remove(0));
    lab.kill_server();
    lab.release();
    lab.docker(&["wait", &container]);
    fs::write(folder.join("out/a"), "").unwrap();
    rusqlite::Connection::open(lab.home.join("store.db"))
        .unwrap()
        .execute("UPDATE attempts SET boot = 'earlier'", [])
        .unwrap();
    lab.start();
    let mut client = lab.client();
    until("the job succeeds", || {
        lab.release();
        client.status(&job)["state"] == "succeeded"
    });
    assert_eq!(client.read(&job, "a"), "whole\n");
}

#[test]
fn a_spare_that_was_removed_costs_no_job() {
    let lab = Lab::new();
    let tool = lab.script_tool("echo ran", json!({}));
    let mut client = lab.client();
    client.run(&tool, json!({}));
    until("only a spare is left", || {
        lab.busy_sandboxes().is_empty() && lab.containers().len() == 1
    });
    until("it has started", || lab.docker(&["logs", &lab.containers()[0]]).contains("ready"));
    lab.docker(&["rm", "--force", &lab.containers()[0]]);
    assert_eq!(client.run(&tool, json!({}))["log_tail"], "ran");
}

#[test]
fn a_job_outlives_its_request_and_its_client_and_the_same_call_joins_it() {
    let lab = Lab::new();
    let tool = lab.script_tool(&format!("echo up; {WAIT}"), json!({}));
    let mut client = lab.client();
    let request =
        client.begin("tools/call", json!({"name": tool, "arguments": {"wait_seconds": 600}}));
    while client.receive()["params"]["message"] != "up" {}
    client.send(&json!({"jsonrpc": "2.0", "method": "notifications/cancelled", "params": {"requestId": request}}));
    drop(client);

    let mut client = lab.client();
    let job = client.submit(&tool, json!({}));
    assert_eq!(column(&client.call("list_tasks", json!({}))["tasks"], "state"), ["running"]);
    lab.release();
    assert_eq!(client.result(&job)["state"], "succeeded");
}

#[test]
fn the_bridge_outlasts_its_server_and_starts_another_with_a_clean_environment() {
    let mut lab = Lab::new();
    lab.env.push(("ASSISTANT_KEY", "hunter2".into()));
    let tool = lab.script_tool(&format!("echo up; {WAIT}"), json!({}));
    let mut client = lab.client();
    client.begin("tools/call", json!({"name": tool, "arguments": {"wait_seconds": 600}}));
    while client.receive()["params"]["message"] != "up" {}
    lab.kill_server();
    assert!(client.answer()["error"]["message"].as_str().unwrap().contains("Its tasks go on"));

    let job = column(&client.call("list_tasks", json!({}))["tasks"], "task_id").remove(0);
    drop(client);
    let home = fumehood::model::Home::at(&lab.home);
    let socket = fumehood::model::Socket::Mcp.connect(&home.run()).unwrap();
    let server = rustix::net::sockopt::socket_peercred(&socket).unwrap().pid.as_raw_nonzero();
    assert!(!fs::read_to_string(format!("/proc/{server}/environ")).unwrap().contains("hunter2"));
    assert!(!fs::read_to_string(home.server_log()).unwrap().contains("listening"));
    lab.release();
    assert_eq!(lab.client().result(&job)["state"], "succeeded");
}

#[test]
fn stopping_while_jobs_start_leaves_only_the_containers_that_run_jobs() {
    let mut lab = Lab::with("capacity: {cpus: 2}");
    let tool = lab.script_tool(WAIT, json!({}));
    let mut client = lab.client();
    for _ in 0..4 {
        client.submit(&tool, json!({"rerun": true}));
    }
    let left = lab.json(&["stop"]);
    assert_eq!([&left["running"], &left["queued"]], [2, 2]);
    assert_eq!([lab.containers().len(), lab.busy_sandboxes().len()], [2, 2]);
    lab.kill_server();
}
