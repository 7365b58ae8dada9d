//! Who gets what. The first test finds every way in by itself, so a new one can't be forgotten.

use std::collections::BTreeSet;

use regex::Regex;
use serde_json::{Value, json};

use crate::{
    lab::{Client, Lab, WAIT, agent, assert_failure, assert_has, column, id, supplies},
    mcp::{STATELESS, WITH_TASKS},
    search::SEARCH,
};

const SECRET: &str = "unpublished";
const NO_JOB: &str = "0123456789abcdef";

/// For each of the server's handlers, the requests that try for `job`.
fn requests(job: &str) -> Vec<(&'static str, &'static str, Value)> {
    let (task, file) = (json!({"task_id": job}), format!("task://{job}/a"));
    let call = |tool: &str, arguments: &Value| {
        ("call_tool", "tools/call", json!({"name": tool, "arguments": arguments}))
    };
    let by_id = [
        "get_task_status",
        "get_task_result",
        "get_task_log",
        "read_task_file",
        "cancel_task",
        "delete_task",
    ];
    let others = [
        call("read_task_file", &json!({"task_id": job, "path": "a"})),
        call("read_task_file", &json!({"task_id": NO_JOB, "path": file})),
        call("list_tasks", &json!({})),
        call("list_tasks", &json!({"cursor": job})),
        call("list_databases", &json!({})),
        call("check_gpu_status", &json!({})),
        call("reader", &json!({"data": file})),
        call(SEARCH, &json!({"query": file})),
        call("assess_structure", &json!({"structure": file})),
        call("run_structure_prediction", &json!({"sequence": file})),
        ("list_tools", "tools/list", json!({})),
        ("get_task", "tasks/get", json!({"taskId": job})),
        ("update_task", "tasks/update", json!({"taskId": job, "inputResponses": {}})),
        ("cancel_task", "tasks/cancel", json!({"taskId": job})),
        ("list_resources", "resources/list", json!({})),
        ("list_resource_templates", "resources/templates/list", json!({})),
        ("read_resource", "resources/read", json!({"uri": file})),
        ("read_resource", "resources/read", json!({"uri": format!("{file}?offset=0")})),
        ("read_resource", "resources/read", json!({"uri": format!("task://{job}/")})),
    ];
    by_id.map(|tool| call(tool, &task)).into_iter().chain(others).collect()
}

/// These only ever say that the list of tools has changed.
const NOTIFIERS: [&str; 2] = ["listen", "on_initialized"];

/// The status of a GET by nobody, and by a user who is no admin.
const ROUTES: [(&str, [u16; 2]); 5] = [
    ("/mcp", [401, 405]),
    ("/metrics", [401, 403]),
    ("/healthz", [200, 200]),
    ("/.well-known/oauth-protected-resource", [404, 404]),
    ("/.well-known/oauth-protected-resource/mcp", [404, 404]),
];

fn found(pattern: &str, source: &str) -> BTreeSet<String> {
    Regex::new(pattern).unwrap().captures_iter(source).map(|found| found[1].to_owned()).collect()
}

fn assert_nothing_is_unchecked(client: &mut Client) {
    let requests = requests(NO_JOB);
    let called =
        requests.iter().filter_map(|(_, _, params)| Some(params["name"].as_str()?.to_owned()));
    assert_eq!(BTreeSet::from_iter(column(&client.tools(), "name")), called.collect());

    let handlers =
        include_str!("../../src/mcp/server/mod.rs").split_once("impl ServerHandler").unwrap().1;
    let checked = requests.iter().map(|(handler, ..)| *handler).chain(NOTIFIERS);
    assert_eq!(found(r"async fn (\w+)", handlers), checked.map(str::to_owned).collect());

    let templates =
        client.request("resources/templates/list", json!({}))["resourceTemplates"].take();
    assert_eq!(column(&templates, "uriTemplate"), ["task://{task_id}/{+file}{?offset}"]);

    let web = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/src/web")).unwrap();
    let web: String =
        web.map(|file| std::fs::read_to_string(file.unwrap().path()).unwrap()).collect();
    let routes =
        found(r#"\.(?:route|route_service|nest|nest_service|fallback\w*)\(\s*"?([^",]*)"#, &web);
    assert_eq!(routes, ROUTES.map(|(path, _)| path.to_owned()).into());
}

#[test]
fn no_tool_resource_task_method_or_route_gives_anything_to_a_stranger_or_another_user() {
    let lab = Lab::new();
    lab.add_database("demo", &supplies::proteins());
    let schema = json!({"properties": {"data": {"type": "string", "file": "any"}}});
    let script = format!("tee a < /in/data_file; grep -q wait a || exit 0; {WAIT}");
    lab.add_tool("model", json!({"behind": "run_structure_prediction", "command": ["true"]}));
    lab.add_tool("reader", json!({"input_schema": schema, "command": ["bash", "-c", script]}));
    let (mut ada, bens_token) = (lab.http_client("ada", STATELESS), lab.token("ben"));
    let mut ben = Client::http(&lab.url(), &bens_token, WITH_TASKS);
    assert_nothing_is_unchecked(&mut ben);

    let finished = id(&ada.run("reader", json!({"data": format!("{SECRET}\n")}))).to_owned();
    let waits = json!({"data": format!("{SECRET} wait\n")});
    let running = ada.submit("reader", waits.clone());
    ada.until_logged(&running, SECRET);
    for job in [&finished, &running] {
        for ((_, method, params), (_, _, for_none)) in
            requests(job).into_iter().zip(requests(NO_JOB))
        {
            let request = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
            let anonymous =
                agent().post(lab.url()).content_type("application/json").send(request.to_string());
            assert_eq!(anonymous.unwrap().status(), 401, "{request}");

            let mut ask = |params, job: &str| {
                let answer = ben.try_request(method, params);
                format!("{} {}", answer["result"], answer["error"]).replace(job, NO_JOB)
            };
            let answer = ask(params, job);
            assert_eq!(answer, ask(for_none, NO_JOB), "{request}");
            for private in [SECRET, "\"ada", &finished, &running] {
                assert!(!answer.contains(private), "{request}: {answer}");
            }
            assert!(!answer.contains("-32601"), "{request} reached no handler");
        }
    }
    assert_eq!(ben.call("list_tasks", json!({}))["tasks"], json!([]));
    assert_eq!(ben.request("resources/list", json!({}))["resources"], json!([]));
    for (path, statuses) in ROUTES {
        assert_eq!(["", &bens_token].map(|token| lab.get(path, token).0), statuses, "{path}");
    }
    assert_eq!(lab.get("/healthz", "").1, "ok\n");

    assert_eq!(ada.status(&running)["state"], "running");
    assert_has(&ada.read(&finished, "a"), SECRET);
    assert_ne!(lab.http_client("ben", STATELESS).submit("reader", waits), running);
}

#[test]
fn http_needs_a_live_token_and_refuses_web_pages() {
    let lab = Lab::new();
    let token = lab.ok(&["token", "create", "ada"]).trim().to_owned();
    let status = |token: &str, header| lab.http_status(token, header);
    let plain = None;
    assert_eq!(
        [status(&token, plain), status("", plain), status(&token[1..], plain)],
        [200, 401, 401]
    );
    assert_eq!(
        [
            status(&token, Some(("Origin", "http://page.example"))),
            status(&token, Some(("Host", "page.example")))
        ],
        [403, 403]
    );

    for file in ["store.db", "store.db-wal"] {
        assert!(
            !String::from_utf8_lossy(&std::fs::read(lab.home.join(file)).unwrap()).contains(&token)
        );
    }
    let listed = lab.json(&["token", "list"]);
    lab.ok(&["token", "revoke", listed["tokens"][0]["id"].as_str().unwrap()]);
    assert_eq!(status(&token, plain), 401);
}

#[test]
fn the_metrics_name_nobody_and_their_token_reads_nothing_else() {
    let lab = Lab::new();
    lab.set_policy("admins: [boss]");
    let mut ada = lab.http_client("ada", STATELESS);
    let tool = lab.script_tool("false", json!({}));
    assert_failure(&ada.run(&tool, json!({})), "tool_error", "status 1");
    let token = lab.token("--metrics");
    let (status, metrics) = lab.get("/metrics", &token);
    assert_eq!(
        [status, lab.http_status(&token, None), lab.get("/metrics", &lab.token("boss")).0],
        [200, 403, 200]
    );
    assert_has(&metrics, "\nfumehood_job_failures_total{kind=\"tool_error\"} 1\n");
    assert_has(&metrics, "\nfumehood_job_wait_seconds_count 1\n");
    assert!(!metrics.contains("ada") && !metrics.contains(&tool), "{metrics}");
}
