//! Groups, limits, fair share, and what an admin does day to day.

use std::fs;

use serde_json::json;

use crate::{
    lab::{Client, Lab, WAIT, assert_failure, assert_has, column, id, supplies, until},
    mcp::STATELESS,
    search::SEARCH,
};

#[test]
fn a_user_sees_and_runs_only_what_their_groups_allow() {
    let lab = Lab::new();
    lab.add_database("demo", &supplies::proteins());
    lab.add_database("private-designs", &supplies::proteins());
    lab.add_tool("other", json!({"command": ["true"]}));
    lab.set_policy(
        "groups: {lab: {members: [ada], tools: [hmmer], databases: ['*', '!private-*']}}",
    );
    let (mut ada, mut ben) = (lab.http_client("ada", STATELESS), lab.http_client("ben", STATELESS));

    let tools = ada.tools();
    let offered = &tools[0]["inputSchema"]["properties"];
    assert_eq!(
        [&offered["tool"]["enum"], &offered["database"]["enum"]],
        [&json!(["hmmer"]), &json!(["demo"])]
    );
    assert_eq!([tools.as_array().unwrap().len(), ben.tools().as_array().unwrap().len()], [10, 9]);
    let databases = ada.call("list_databases", json!({}))["databases"].take();
    assert_eq!(column(&databases, "engines"), ["[\"hmmer\"]"]);
    assert_eq!(ben.call("list_databases", json!({}))["databases"], json!([]));

    let query = supplies::haemoglobin();
    assert_eq!(ada.run(SEARCH, json!({"query": query}))["result"]["database"], "demo");
    assert_failure(
        &ada.run(SEARCH, json!({"query": query, "tool": "jackhmmer"})),
        "forbidden",
        "jackhmmer",
    );
    assert_failure(
        &ada.run(SEARCH, json!({"query": query, "database": "private-designs"})),
        "not_found",
        "There are: demo.",
    );
    assert_failure(
        &ada.run(SEARCH, json!({"query": query, "priority": "high"})),
        "forbidden",
        "priority",
    );
    assert_failure(&ada.run("other", json!({})), "forbidden", "other");
    assert_failure(&ben.run(SEARCH, json!({"query": query})), "forbidden", "policy");

    // As an editor leaves the file for an instant.
    lab.set_policy("");
    assert_failure(&ben.run("other", json!({})), "forbidden", "policy");
}

#[test]
fn an_input_root_is_only_for_its_groups() {
    supplies::images(&["hmmer"]);
    let mut lab = Lab::bare("");
    fs::write(lab.work.join("a.txt"), "shared").unwrap();
    lab.configure(&format!("input_roots: [{{path: {}, groups: [lab]}}]", lab.work.display()));
    lab.set_policy("groups: {lab: {members: [ada]}, all: {members: ['*']}}");
    lab.start();
    let schema = json!({"properties": {"data": {"type": "string", "file": "any"}}});
    lab.add_tool("show", json!({"input_schema": schema, "command": ["cat", "{{ data }}"]}));
    let show = |user| {
        lab.http_client(user, STATELESS).run("show", json!({"data": lab.work.join("a.txt")}))
    };
    assert_eq!(show("ada")["log_tail"], "shared");
    assert_failure(&show("ben"), "invalid_input", "no such file");
}

#[test]
fn limits_on_running_and_queued_jobs_hold_for_each_member_and_change_while_jobs_run() {
    let lab = Lab::new();
    let tool = lab.script_tool(&format!("echo up; {WAIT}"), json!({}));
    lab.set_policy("groups: {lab: {members: ['*'], max_running: 1, max_queued: 2}}");
    let (mut ada, mut ben) = (lab.http_client("ada", STATELESS), lab.http_client("ben", STATELESS));
    let again = || json!({"rerun": true});
    let first = ada.submit(&tool, again());
    ada.until_logged(&first, "up");
    let queued = [(); 2].map(|()| ada.submit(&tool, again()));
    assert_has(&ada.waiting_for(&queued[1]), "you may run 1 at once (yours ahead of it: 1;");
    assert_failure(&ada.run(&tool, again()), "quota_exceeded", "2 tasks queued");
    let bens = ben.submit(&tool, again());
    ben.until_logged(&bens, "up");

    lab.set_policy("groups: {lab: {members: ['*'], max_running: 3}}");
    ada.until_logged(&queued[1], "up");
    let stranded = ada.submit(&tool, again());
    lab.set_policy("groups: {lab: {members: [ben]}}");
    assert_failure(&ada.result(&stranded), "forbidden", "no longer has you");
}

#[test]
fn a_newcomer_goes_ahead_of_anothers_backlog() {
    let lab = Lab::with("capacity: {cpus: 1}");
    let tool = lab.script_tool(&format!("echo up; {WAIT}"), json!({}));
    let (mut ada, mut ben) = (lab.http_client("ada", STATELESS), lab.http_client("ben", STATELESS));
    let backlog = [(); 20].map(|()| ada.submit(&tool, json!({"rerun": true})));
    ada.until_logged(&backlog[0], "up");
    let newcomer = ben.submit(&tool, json!({}));
    assert_has(&ben.waiting_for(&newcomer), "other users waiting: 1");
    lab.release();
    ben.until_logged(&newcomer, "up");
    assert_eq!(ada.status(&backlog[1])["state"], "queued");
}

#[test]
fn a_user_over_their_request_rate_is_told_when_to_try_again() {
    let lab = Lab::new();
    lab.set_policy("groups: {lab: {members: ['*'], requests_per_minute: 2}}");
    until("the policy is read", || lab.server_log().contains("read the changed"));
    let mut ada = lab.http_client("ada", STATELESS);
    let answers = [(); 3].map(|()| ada.call("list_tasks", json!({})));
    assert_eq!(answers[1]["tasks"], json!([]));
    assert_failure(&answers[2], "quota_exceeded", "2 requests a minute. Try again in");
    assert_eq!(lab.http_client("ben", STATELESS).call("list_tasks", json!({}))["tasks"], json!([]));
}

#[test]
fn the_command_line_waits_out_the_request_rate() {
    let lab = Lab::new();
    lab.set_policy("groups: {lab: {members: ['*'], requests_per_minute: 120}}");
    let job = lab.run_script("for n in $(seq 122); do echo $n > $n; done", json!({}));
    assert_eq!(lab.ok(&["get", id(&job)]).lines().count(), 122);
}

#[test]
fn a_drained_server_queues_says_why_and_stays_drained_across_a_restart() {
    let mut lab = Lab::new();
    let mut client = lab.client();
    let running =
        client.submit(&lab.script_tool(&format!("echo up; {WAIT}"), json!({})), json!({}));
    client.until_logged(&running, "up");
    assert_eq!(lab.json(&["drain"])["running"], 1);
    let queued = client.submit(&lab.script_tool("true", json!({})), json!({}));
    lab.release();
    assert_eq!(client.result(&running)["state"], "succeeded");
    until("no container is left", || lab.containers().is_empty());
    lab.kill_server();
    lab.start();
    let mut client = lab.client();
    assert_has(&client.waiting_for(&queued), "drained");
    lab.ok(&["resume"]);
    assert_eq!(client.result(&queued)["state"], "succeeded");
}

#[test]
fn a_disabled_user_is_shut_out_at_once_even_under_a_wildcard() {
    let lab = Lab::new();
    lab.set_policy("groups: {lab: {members: ['*'], max_running: 1}}");
    let tool = lab.script_tool(&format!("echo up; {WAIT}"), json!({}));
    let mut connected = lab.client();
    let jobs = [(); 2].map(|()| connected.submit(&tool, json!({"rerun": true})));
    connected.until_logged(&jobs[0], "up");
    let me = lab.json(&["audit"])["audit"][0]["user"].as_str().unwrap().to_owned();
    let token = lab.ok(&["token", "create", &me]);

    assert_eq!(lab.json(&["user", "disable", &me])["cancelled"], 2);
    assert_failure(&connected.call("list_tasks", json!({})), "forbidden", "disabled");
    assert!(connected.try_request("resources/list", json!({})).get("error").is_some());
    assert_eq!(lab.http_status(token.trim(), None), 401);
    lab.ok(&["user", "enable", &me]);
    assert_eq!(jobs.map(|job| connected.result(&job)["state"].clone()), ["cancelled"; 2]);
    assert_eq!(lab.http_status(token.trim(), None), 200);
}

#[test]
fn a_token_stops_working_when_it_expires() {
    let lab = Lab::new();
    let [brief, lasting] =
        ["1s", "90d"].map(|time| lab.ok(&["token", "create", "ada", "--expires", time]));
    until("it has expired", || lab.http_status(brief.trim(), None) == 401);
    assert_eq!(lab.http_status(lasting.trim(), None), 200);
}

#[test]
fn the_audit_log_says_who_ran_what_and_holds_no_sequence_or_secret() {
    let lab = Lab::new();
    lab.add_database("demo", &supplies::proteins());
    let token = lab.ok(&["token", "create", "ada"]);
    let mut ada = Client::http(&lab.url(), token.trim(), STATELESS);
    let job = ada.run(SEARCH, json!({"query": supplies::haemoglobin()}));
    ada.run(SEARCH, json!({"query": "VHLTPEEKSA\nwild type"}));
    ada.read(id(&job), "hits");
    (0..50).for_each(|_| drop(ada.status(id(&job))));
    lab.http_client("ben", STATELESS).status(id(&job));

    let entries = lab.json(&["audit", "--user", "ada"])["audit"].take();
    assert_eq!(
        column(&entries, "event")[..5],
        ["accepted", "succeeded", "refused", "called", "called"]
    );
    let actions = column(&entries, "action");
    assert_eq!(actions[..5], ["hmmer", "hmmer", SEARCH, "resources/read", "get_task_status"]);
    assert!(actions.len() <= 6, "a poll is recorded once a minute: {actions:?}");
    let filtered = lab.json(&["audit", "--event", "refused", "--job", id(&job)]);
    assert_eq!(column(&filtered["audit"], "user"), ["ben"]);
    assert_eq!(
        entries[1]["image"],
        lab.docker(&["inspect", "--format", "{{.Id}}", "fumehood/hmmer"]).trim()
    );
    let csv = lab.ok(&["audit", "--csv"]);
    for words in [
        &format!(",ben,refused,get_task_status,{},,,not_found\n", id(&job)),
        ",admin,token create,,,,ada\n",
    ] {
        assert_has(&csv, words);
    }
    assert!(
        ["VHLT", "wild", "HBB", token.trim()].iter().all(|secret| !csv.contains(secret)),
        "{csv}"
    );
    assert_eq!(lab.json(&["audit", "--until", "2020-01-01"])["audit"], json!([]));
    assert_has(&lab.ok(&["usage", "--csv", "--since", "2020-01-01"]), "\nada,hmmer,1,");

    let store = rusqlite::Connection::open(lab.home.join("store.db")).unwrap();
    assert_has(&store.execute("DELETE FROM audit", []).unwrap_err().to_string(), "append-only");
}

#[test]
fn fair_share_remembers_recent_use_across_a_restart() {
    let mut lab = Lab::with("capacity: {cpus: 1}");
    let tool = lab.script_tool(&format!("echo up; {WAIT}"), json!({}));
    lab.http_client("ada", STATELESS).run(&lab.script_tool("sleep 1", json!({})), json!({}));
    lab.ok(&["drain"]);
    let [adas, bens] =
        ["ada", "ben"].map(|user| lab.http_client(user, STATELESS).submit(&tool, json!({})));
    lab.stop();
    lab.start();
    lab.ok(&["resume"]);
    lab.http_client("ben", STATELESS).until_logged(&bens, "up");
    assert_eq!(lab.http_client("ada", STATELESS).status(&adas)["state"], "queued");
}
