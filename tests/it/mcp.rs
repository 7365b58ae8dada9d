//! The protocol: revisions, transports, progress and tasks.

use serde_json::{Value, json};

use crate::{
    lab::{Client, Lab, Revision, WAIT, assert_failure, assert_has, column, id, supplies, until},
    search::{GLOBINS, SEARCH, targets},
};

pub const STATELESS: Revision = Revision::Stateless { tasks: false };
pub const WITH_TASKS: Revision = Revision::Stateless { tasks: true };

#[test]
fn every_revision_searches_over_stdio_and_http() {
    let lab = Lab::new();
    lab.add_database("demo", &supplies::proteins());
    let older = ["2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25"].map(Revision::Handshake);
    for revision in older.into_iter().chain([STATELESS, WITH_TASKS]) {
        for mut client in
            [Client::stdio(lab.command(&["stdio"]), revision), lab.http_client("ada", revision)]
        {
            // As strings, the way that Claude Desktop sends numbers.
            let job = client.run(
                SEARCH,
                json!({"query": supplies::haemoglobin(), "top_n": "5", "evalue": "1e-5"}),
            );
            assert_eq!(targets(&job), GLOBINS);
            assert_eq!(
                client.call("list_tasks", json!({}))["tasks"][0]["about"],
                "HBB_HUMAN; hmmer; demo"
            );
            let listed = client.request("resources/list", json!({}));
            assert_eq!(listed["resources"][0]["uri"], job["files"][0]["uri"]);
            assert_has(&client.read(id(&job), "hits"), "HBB_HUMAN\tP02135\t52.6\t");
        }
    }
}

#[test]
fn only_what_can_run_is_listed_in_schemas_that_every_client_keeps() {
    let lab = Lab::new();
    lab.hide_structure_tools();
    lab.add_tool("absent", json!({"image": "fumehood-test/absent", "command": ["true"]}));
    lab.add_tool("folding", json!({"command": ["true"], "resources": {"gpu": "required"}}));
    let mut client = lab.client();
    assert_eq!(client.tools().as_array().unwrap().len(), 9);
    assert_failure(&client.run("absent", json!({})), "unavailable", "fumehood-test/absent");
    assert_failure(
        &client.run(SEARCH, json!({"query": "MKVLE"})),
        "unavailable",
        "fumehood db add",
    );
    assert_eq!(
        client.try_request("tools/call", json!({"name": "nothing"}))["error"]["code"],
        -32602
    );

    lab.add_database("demo", &supplies::proteins());
    let tools = client.tools();
    assert_eq!(tools[0]["inputSchema"]["properties"]["database"]["enum"], json!(["demo"]));
    for tool in tools.as_array().unwrap() {
        let (schema, hints) = (&tool["inputSchema"], &tool["annotations"]);
        assert!(
            ["$ref", "oneOf", "anyOf", "\"file\""]
                .iter()
                .all(|word| !schema.to_string().contains(word)),
            "{schema}"
        );
        assert_eq!(hints["openWorldHint"], false);
        assert_eq!(
            hints["destructiveHint"],
            tool["name"] == "cancel_task" || tool["name"] == "delete_task"
        );
        for (name, property) in schema["properties"].as_object().unwrap() {
            let description = property["description"].as_str().unwrap();
            if let Some(default) = property.get("default") {
                assert!(
                    description
                        .contains(&format!("Default {}", default.to_string().trim_matches('"'))),
                    "{name}"
                );
            }
        }
    }
}

#[test]
fn clients_are_told_when_the_tools_change() {
    let lab = Lab::new();
    let mut older = lab.client();
    older.tools();
    let mut newer = Client::stdio(lab.command(&["stdio"]), STATELESS);
    newer.request("server/discover", json!({}));
    newer.begin("subscriptions/listen", json!({"notifications": {"toolsListChanged": true}}));
    assert_has(newer.receive()["method"].as_str().unwrap(), "acknowledged");
    lab.add_tool("new_tool", json!({"command": ["true"]}));
    for client in [&mut older, &mut newer] {
        assert_eq!(client.receive()["method"], "notifications/tools/list_changed");
    }
    assert!(column(&older.tools(), "name").contains(&"new_tool".into()));
}

#[test]
fn log_lines_stream_as_progress_and_a_silent_job_has_a_heartbeat() {
    let lab = Lab::new();
    let tool = lab.script_tool(&format!("echo one; {WAIT}; echo two >&2"), json!({}));
    let mut clients = [lab.client(), lab.http_client("ada", Revision::Handshake("2025-06-18"))];
    for client in &mut clients {
        client.begin("tools/call", json!({"name": tool, "arguments": {"wait_seconds": 600}}));
        while client.receive()["params"]["message"] != "one" {}
    }
    for client in &mut clients {
        while client.receive()["params"]["message"] != "[running]" {}
    }
    lab.release();
    for client in &mut clients {
        assert_eq!(client.answer()["result"]["structuredContent"]["state"], "succeeded");
        let progress = client
            .notifications
            .iter()
            .filter(|message| message["method"] == "notifications/progress");
        let progress: Vec<&Value> = progress.map(|message| &message["params"]).collect();
        assert_eq!(progress.last().unwrap()["message"], "two");
        assert!(
            progress
                .windows(2)
                .all(|pair| pair[0]["progress"].as_f64() < pair[1]["progress"].as_f64())
        );
    }
}

#[test]
fn a_long_job_becomes_a_task_for_clients_that_declare_them() {
    let mut lab = Lab::new();
    let tool = lab.script_tool(&format!("echo up; {WAIT}; exit 3"), json!({}));
    let call = json!({"name": tool, "arguments": {"wait_seconds": 0.1, "rerun": true}});
    let mut client = Client::stdio(lab.command(&["stdio"]), WITH_TASKS);
    let [failing, cancelled] = [(); 2].map(|()| client.request("tools/call", call.clone()));
    assert_eq!([&failing["resultType"], &failing["status"]], ["task", "working"]);
    let [failing, cancelled] = [failing, cancelled].map(|task| json!({"taskId": task["taskId"]}));
    until("it says what it does", || {
        client.request("tasks/get", failing.clone())["statusMessage"] == "running: up"
    });
    client.request("tasks/cancel", cancelled.clone());

    lab.kill_server();
    lab.start();
    let mut client = Client::stdio(lab.command(&["stdio"]), WITH_TASKS);
    lab.release();
    until("it completes", || client.request("tasks/get", failing.clone())["status"] == "completed");
    let result = client.request("tasks/get", failing)["result"].take();
    assert_eq!(result["isError"], true);
    assert_failure(&result["structuredContent"], "tool_error", "status 3");
    assert_eq!(client.request("tasks/get", cancelled)["status"], "cancelled");

    let plain = lab.http_client("ada", STATELESS).request("tools/call", call);
    assert_has(plain["structuredContent"]["next"].as_str().unwrap(), "get_task_result");
}

#[test]
fn tasks_are_listed_newest_first_in_pages() {
    let lab = Lab::new();
    let (good, bad) = (lab.script_tool("true", json!({})), lab.script_tool("false", json!({})));
    let mut client = lab.client();
    let jobs = [&good, &bad, &good].map(|tool| id(&client.run(tool, json!({}))).to_owned());
    let first = client.call("list_tasks", json!({"limit": 2}));
    let second = client.call("list_tasks", json!({"limit": 2, "cursor": first["next_cursor"]}));
    assert_eq!(column(&first["tasks"], "task_id"), [&*jobs[2], &*jobs[1]]);
    assert_eq!(
        (column(&second["tasks"], "task_id"), second.get("next_cursor")),
        (vec![jobs[0].clone()], None)
    );
    for filter in [json!({"state": "failed"}), json!({"tool": bad})] {
        assert_eq!(column(&client.call("list_tasks", filter)["tasks"], "task_id"), [&*jobs[1]]);
    }
}
