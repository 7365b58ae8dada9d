//! The command line, as a newcomer meets it.

use std::{fs, os::unix::fs::PermissionsExt, process::Stdio};

use serde_json::{Value, json};

use crate::lab::{Lab, WAIT, assert_has, succeed, supplies};

#[test]
fn the_demo_goes_from_an_empty_home_to_real_hits() {
    supplies::images(&["hmmer"]);
    let lab = Lab::bare("");
    for _ in 0..2 {
        let printed = lab.ok(&["demo"]);
        for words in ["P02135", "K4G713", "connect claude-code --write"] {
            assert_has(&printed, words);
        }
    }
    assert_eq!(lab.home.metadata().unwrap().permissions().mode() & 0o777, 0o700);
    lab.ok(&["stop"]);
    assert_eq!(lab.containers(), [""; 0]);
}

#[test]
fn with_no_engine_commands_say_what_to_install() {
    let mut lab = Lab::bare("");
    lab.env.push(("DOCKER_HOST", format!("unix://{}", lab.elsewhere("no.sock").display())));
    for command in ["demo", "serve", "stdio"] {
        assert_has(&lab.fails(&[command]), "Install Docker Engine");
    }
    assert_has(&lab.ok(&["check"]), "valid");
}

#[test]
fn one_server_runs_however_many_start_at_once_and_however_long_the_homes_path() {
    let mut lab = Lab::bare("");
    lab.home = lab.home.join("long".repeat(40));
    let starts: Vec<_> =
        (0..6).map(|_| lab.command(&["jobs"]).stdout(Stdio::null()).spawn().unwrap()).collect();
    assert!(starts.into_iter().all(|mut start| start.wait().unwrap().success()));
    assert_eq!(
        fs::read_to_string(lab.home.join("server.log")).unwrap().matches("serving").count(),
        1
    );
    assert_has(&lab.fails(&["serve"]), "already running");
    assert_eq!([lab.ok(&["stop"]), lab.ok(&["stop"])], ["Stopped.\n", "No server is running.\n"]);
}

#[test]
fn check_reports_every_bad_file_with_its_line() {
    let lab = Lab::bare("");
    for policy in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/policies")).unwrap() {
        fs::copy(policy.unwrap().path(), lab.home.join("policy.yaml")).unwrap();
        assert_eq!(lab.json(&["check"])["valid"], true);
    }
    fs::write(lab.home.join("fumehood.yaml"), "\nlisen: none\n").unwrap();
    fs::write(
        lab.home.join("tools/a.yaml"),
        "name: a\ndescription: d\nimage: i\ncommand: [p]\nresources: {memory: lots}\n",
    )
    .unwrap();
    for command in ["check", "jobs"] {
        let said = lab.fails(&[command]);
        assert_has(&said, "fumehood.yaml:2: unknown field `lisen`");
        assert_has(&said, "a.yaml:5: ");
    }
}

#[test]
fn a_job_is_followed_from_the_command_line_and_its_exit_status_tells_the_outcome() {
    let lab = Lab::new();
    let job = lab.ok(&[
        "run",
        &lab.script_tool(&format!("echo one; {WAIT}; echo two"), json!({})),
        "--detach",
    ]);
    let job = job.trim();
    let follower = lab.command(&["logs", "-f", job]).stdout(Stdio::piped()).spawn().unwrap();
    lab.client().until_logged(job, "one");
    assert_has(&lab.ok(&["status", job]), "running");
    assert_has(&lab.ok(&["jobs"]), job);
    lab.release();
    assert_eq!(follower.wait_with_output().unwrap().stdout, b"one\ntwo\n");
    assert_has(&lab.ok(&["result", job]), "succeeded");

    let status = |arguments: &[&str]| lab.command(arguments).output().unwrap().status.code();
    let failing = lab.script_tool("false", json!({}));
    assert_eq!(
        [&["run", &failing][..], &["run", "nothing"], &["run", &failing, "oops"]].map(status),
        [Some(1), Some(1), Some(2)]
    );
    let endless = lab.ok(&["run", &lab.script_tool(WAIT, json!({})), "--detach"]);
    assert_has(&lab.ok(&["cancel", endless.trim()]), "cancelled");
    assert_eq!(status(&["result", endless.trim()]), Some(1));
}

#[test]
fn a_jobs_escape_sequences_never_reach_the_terminal() {
    let lab = Lab::new();
    let tool = lab.script_tool(
        r"printf '\e]0;title\a \xc2\x9b2J\n'; sleep 0.3; touch $'\e[31mred'",
        json!({}),
    );
    let run = lab.command(&["run", &tool]).output().unwrap();
    let job = lab.json(&["jobs"])["tasks"][0]["task_id"].as_str().unwrap().to_owned();
    let shown = [
        String::from_utf8([run.stdout, run.stderr].concat()).unwrap(),
        lab.ok(&["logs", &job]),
        lab.ok(&["get", &job]),
    ]
    .concat();
    assert!(shown.contains("title") && !shown.contains(['\u{1b}', '\u{7}', '\u{9b}']), "{shown:?}");
}

#[test]
fn connect_merges_into_a_clients_file_and_keeps_the_rest() {
    let mut lab = Lab::bare("");
    lab.env.extend([
        ("HOME", lab.work.display().to_string()),
        ("CODEX_HOME", lab.work.display().to_string()),
    ]);
    let read = |path: &str| fs::read_to_string(lab.work.join(path)).unwrap();
    fs::write(lab.work.join(".mcp.json"), "\u{feff}{\"mcpServers\": {\"other\": {}}, \"x\": 1}")
        .unwrap();
    fs::write(lab.work.join("config.toml"), "# mine\nmodel = \"m\"\n").unwrap();
    for client in ["claude-code", "claude-desktop", "cursor", "vscode", "codex", "codex"] {
        lab.ok(&["connect", client, "--write"]);
    }
    for (path, key) in [
        (".mcp.json", "mcpServers"),
        (".cursor/mcp.json", "mcpServers"),
        (".vscode/mcp.json", "servers"),
        (".config/Claude/claude_desktop_config.json", "mcpServers"),
    ] {
        let entry = serde_json::from_str::<Value>(&read(path)).unwrap()[key]["fumehood"].take();
        assert_has(
            &succeed(
                std::process::Command::new(entry["command"].as_str().unwrap()).arg("--version"),
            ),
            "fumehood",
        );
        assert_eq!(entry["env"]["FUMEHOOD_HOME"], json!(lab.home));
    }
    assert_has(&read(".mcp.json"), "\"other\": {}");
    assert!(read("config.toml").starts_with("# mine\nmodel = \"m\"\n"));
    assert_eq!(read("config.toml").matches("[mcp_servers.fumehood]").count(), 1);
    assert_has(&lab.ok(&["connect", "cursor", "--url", "http://127.0.0.1:7333"]), ":7333/mcp\"");
    assert_has(
        &lab.ok(&["connect", "cursor", "--url", "http://127.0.0.1:7333/mcp"]),
        "Bearer ${env:FUMEHOOD_TOKEN}",
    );

    fs::write(lab.work.join(".vscode/mcp.json"), "// mine\n{}").unwrap();
    assert_has(&lab.fails(&["connect", "vscode", "--write"]), "comments");
    assert_eq!(read(".vscode/mcp.json"), "// mine\n{}");
}

#[test]
fn the_manuals_example_tool_works_as_written() {
    let manual = include_str!("../../docs/tools.md");
    let manifest = manual.split("```yaml\n").nth(1).unwrap().split("```").next().unwrap();
    let lab = Lab::new();
    fs::write(lab.home.join("tools/count.yaml"), manifest).unwrap();
    fs::write(lab.work.join("hbb.fasta"), format!("{}>short\nMKV\n", supplies::haemoglobin()))
        .unwrap();
    let job = lab.json(&["run", "count_residues", "sequences=@hbb.fasta", "min_length=10"]);
    assert_eq!(job["result"]["counts"], json!({"proteins": 1, "residues": 146}));
}

#[test]
fn doctor_runs_a_probe_job_and_gives_the_fix_for_each_fault() {
    let report = |lab: &Lab| {
        let output = lab.command(&["doctor"]).output().unwrap();
        (output.status.code().unwrap(), String::from_utf8(output.stdout).unwrap())
    };
    let mut lab = Lab::new();
    lab.set_policy("groups: {lab: {members: [ada], databases: ['*', '!privat'], gpus: [99]}}");
    let (_, healthy) = report(&lab);
    for words in [
        "ok       engine",
        "ok       probe",
        "groups.lab.databases: !privat matches nothing",
        "groups.lab.gpus: 99",
    ] {
        assert_has(&healthy, words);
    }
    lab.ok(&["drain"]);
    lab.set_policy("groups: {lab: {member: []}}");
    let (status, unwell) = report(&lab);
    assert_eq!(status, 1);
    for words in ["FAULT    files", "The earlier one is in force", "waiting for an admin to resume"]
    {
        assert_has(&unwell, words);
    }

    lab.stop();
    lab.set_policy("");
    lab.configure("min_free_disk: 900TiB");
    assert_has(&report(&lab).1, "FAULT    disk");
    lab.stop();
    lab.env.push(("DOCKER_HOST", "unix:///nonexistent".into()));
    assert_has(&report(&lab).1, "Install Docker Engine");
}
