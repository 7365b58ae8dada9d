//! Tasks of several steps, and tools that start before their job.

use std::fs;

use serde_json::{Value, json};

use crate::lab::{Lab, WAIT, assert_failure, assert_has, column, id, until};

/// A tool with a step on each side. Each of the three prints its name and then runs its script.
pub fn chain(lab: &Lab, [before, main, after]: [&str; 3], mut fields: Value) -> String {
    let outputs = json!({"answer": {"path": "answer.txt", "parse": "text"}});
    for (name, script) in [("first", before), ("last", after)] {
        let command = ["bash", "-ec", &format!("echo {name}; {script}; echo {name} > answer.txt")];
        lab.add_tool(
            name,
            json!({"step_only": true, "command": command, "outputs": outputs, "stage": name}),
        );
    }
    fields["before"] = json!([{"tool": "first"}]);
    fields["after"] = json!([{"tool": "last"}]);
    fields["outputs"] = outputs;
    fields["input_schema"] = json!({"properties": {"data": {"type": "string", "file": "any"}}});
    lab.script_tool(&format!("set -e; echo main; {main}; echo main > answer.txt"), fields)
}

fn kept_folders(lab: &Lab) -> usize {
    let folders = fs::read_dir(lab.home.join("sandboxes")).unwrap().flatten();
    folders.filter(|folder| folder.path().join("out/answer.txt").exists()).count()
}

#[test]
fn steps_run_in_turn_under_one_id_and_each_reads_the_files_of_those_before() {
    let lab = Lab::new();
    let scripts = [
        "cat /in/data_file",
        "cat /in/steps/first/answer.txt; ! touch /in/steps/first/answer.txt 2> /dev/null",
        "cat /in/steps/{first,main}/answer.txt",
    ];
    let tool = chain(&lab, scripts, json!({}));
    lab.set_policy(&format!(
        "groups: {{lab: {{members: ['*'], tools: [{tool}], max_running: 1, max_queued: 1}}}}"
    ));
    let mut client = lab.client();
    assert_eq!([client.tool("first"), client.tool("last")], [Value::Null, Value::Null]);
    let job = client.run(&tool, json!({"data": "given\n"}));
    assert_eq!(job["result"]["answer"], "main\n", "{job:#}");
    assert_eq!(lab.ok(&["logs", id(&job)]), "first\ngiven\nmain\nfirst\nlast\nfirst\nmain\n");
    // The last step's output refines the main one's, and no file is lost.
    assert_eq!(column(&job["files"], "name"), ["answer", "first/answer.txt", "answer.txt"]);
    assert_eq!(
        ["answer", "first/answer.txt", "answer.txt"].map(|file| client.read(id(&job), file)),
        ["last\n", "first\n", "main\n"]
    );
    lab.ok(&["get", id(&job), "saved"]);
    assert_eq!(fs::read_to_string(lab.work.join("saved/last/answer.txt")).unwrap(), "last\n");

    assert_eq!(column(&lab.json(&["jobs"])["tasks"], "task_id"), [id(&job)]);
    let audit = lab.json(&["audit", "--event", "succeeded"])["audit"].take();
    assert_eq!(column(&audit, "action"), ["first", &tool, "last"]);
    assert_eq!(column(&audit, "task_id"), [id(&job); 3]);
    assert_eq!(kept_folders(&lab), 3);
    lab.ok(&["delete", id(&job)]);
    assert_eq!(kept_folders(&lab), 0);
    assert_eq!(client.call("check_gpu_status", json!({}))["quota"]["stored_bytes"], 0);
}

#[test]
fn a_failed_step_stops_the_rest_but_one_after_the_main_step_costs_no_result() {
    let lab = Lab::new();
    let job = lab.client().run(&chain(&lab, ["exit 3", "true", "true"], json!({})), json!({}));
    assert_failure(&job, "tool_error", "first exited with status 3");
    assert_eq!(lab.ok(&["logs", id(&job)]), "first\n");

    let job = lab.client().run(
        &chain(&lab, ["true", "true", "echo half > answer.txt; exit 4"], json!({})),
        json!({}),
    );
    assert_eq!(job["state"], "succeeded");
    assert_has(job["warnings"][0].as_str().unwrap(), "without last, which failed");
    assert_eq!(lab.client().read(id(&job), "answer"), "main\n");
}

#[test]
fn a_task_of_steps_outlives_the_server_and_can_be_cancelled() {
    let mut lab = Lab::new();
    let tool = chain(&lab, [WAIT, WAIT, "true"], json!({}));
    let job = lab.client().submit(&tool, json!({}));
    lab.client().until_logged(&job, "first");
    assert_eq!(lab.client().status(&job)["stage"], "first");
    lab.kill_server();
    lab.release();
    lab.start();
    let mut client = lab.client();
    client.until_logged(&job, "main");
    assert_eq!(client.submit(&tool, json!({})), job);
    assert_eq!(client.call("cancel_task", json!({"task_id": job}))["state"], "cancelled");
    assert_eq!(lab.ok(&["logs", &job]), "first\nmain\n");
    until("nothing runs", || lab.busy_sandboxes().is_empty());
    let status = client.call("check_gpu_status", json!({}));
    assert_eq!([&status["jobs_running"], &status["jobs_queued"]], [0, 0]);
}

#[test]
fn a_step_that_the_server_fails_has_its_task_parked_and_run_again_whole() {
    let lab = Lab::new();
    fs::create_dir(lab.elsewhere("state")).unwrap();
    lab.add_database("state", &lab.elsewhere("state"));
    let pattern =
        json!({"pattern": "No such file", "kind": "infrastructure", "message": "It is away."});
    let fields = json!({"database": {"reads": "folder"}, "failure_patterns": [pattern]});
    let job = lab.client().run(
        &chain(&lab, ["true", "cat /db/state/mended /in/data_file", "true"], fields),
        json!({"data": "given\n"}),
    );
    assert_failure(&job, "infrastructure", "parked for an admin");
    assert_eq!(column(&lab.json(&["parked"])["parked"], "task_id"), [id(&job)]);

    fs::write(lab.elsewhere("state/mended"), "").unwrap();
    lab.ok(&["retry", id(&job)]);
    let copy = column(&lab.json(&["jobs"])["tasks"], "task_id").remove(0);
    assert_eq!(lab.client().result(&copy)["state"], "succeeded");
    assert_eq!(lab.ok(&["logs", &copy]), "first\nmain\ngiven\nlast\n");
}

/// It notes when it has loaded, and prints its arguments and its card.
pub fn preloading_tool(lab: &Lab, resources: Value) -> String {
    let script = "sleep 2; touch /tmp/loaded; read -r given; echo $given $NVIDIA_VISIBLE_DEVICES";
    let schema = json!({"properties": {"n": {"type": "integer"}}});
    lab.script_tool(
        script,
        json!({"preload": true, "input_schema": schema, "resources": resources}),
    )
}

pub fn until_a_spare_has_loaded(lab: &Lab) {
    until("a spare has loaded", || {
        let mut folders =
            fs::read_dir(lab.home.join("sandboxes")).unwrap().flatten().map(|entry| entry.path());
        folders.any(|folder| {
            folder.join("tmp/loaded").exists() && !folder.join("in/arguments.json").exists()
        })
    });
}

#[test]
fn a_preloaded_spare_serves_one_job_and_gives_its_memory_to_any_other() {
    let lab = Lab::with("capacity: {cpus: 4, memory: 3GiB}");
    let (tool, mut client) = (preloading_tool(&lab, json!({"memory": "2GiB"})), lab.client());
    assert_eq!(client.run(&tool, json!({"n": 1}))["log_tail"], r#"{"n":1} void"#);
    until_a_spare_has_loaded(&lab);
    let loaded =
        fs::read_dir(lab.home.join("sandboxes")).unwrap().flatten().map(|entry| entry.path());
    let loaded = Vec::from_iter(loaded.filter(|folder| folder.join("tmp/loaded").exists()));
    assert_eq!(client.run(&tool, json!({"n": 2}))["log_tail"], r#"{"n":2} void"#);
    assert!(
        loaded.iter().any(|folder| fs::read_to_string(folder.join("log")).unwrap().contains('2'))
    );

    until_a_spare_has_loaded(&lab);
    let other = client.submit(
        &lab.script_tool(&format!("echo on; {WAIT}"), json!({"resources": {"memory": "2GiB"}})),
        json!({}),
    );
    client.until_logged(&other, "on");
    until("the spare has gone", || lab.containers().len() == 1);
}

#[test]
fn progress_names_the_stage_with_its_counts() {
    let lab = Lab::new();
    let fields = json!({"stage": "folding", "progress": [{"pattern": r"^Pass (\d+)/(\d+)", "stage": "pass $1 of $2"}]});
    let (tool, mut client) =
        (lab.script_tool(&format!("echo Pass 2/4; echo other; {WAIT}"), fields), lab.client());
    let job = client.submit(&tool, json!({}));
    client.until_logged(&job, "other");
    until("it names the pass", || client.status(&job)["stage"] == "folding: pass 2 of 4");
    client.begin("tools/call", json!({"name": "get_task_result", "arguments": {"task_id": job}, "_meta": {"progressToken": 1}}));
    until("the client is told", || client.receive().to_string().contains("[folding: pass 2 of 4]"));
}

#[test]
fn a_preloaded_tool_that_dies_fails_only_a_job_that_it_was_started_for() {
    let lab = Lab::new();
    let job = lab.run_script("echo no weights; exit 3", json!({"preload": true}));
    assert_failure(&job, "tool_error", "status 3");

    let tool = lab.script_tool("touch /tmp/loaded; read -rt 1 given", json!({"preload": true}));
    lab.client().run(&tool, json!({}));
    until_a_spare_has_loaded(&lab);
    let ours = format!("label=fumehood.home={}", lab.home.display());
    until("the spare has ended", || lab.docker(&["ps", "--quiet", "--filter", &ours]).is_empty());
    assert_eq!(lab.client().run(&tool, json!({}))["state"], "succeeded");
}
