//! Each way to fail gets its true name, and harms no other job.

use serde_json::{Value, json};

use crate::lab::{Lab, WAIT, assert_failure, assert_has, column, id, until};

/// Runs a script beside another job, which must then succeed.
fn beside_a_neighbour(script: &str, fields: Value) -> Value {
    let lab = Lab::new();
    let mut client = lab.client();
    let neighbour = client.submit(
        &lab.script_tool(&format!("echo up; {WAIT}; echo done > out"), json!({})),
        json!({}),
    );
    client.until_logged(&neighbour, "up");
    let job = lab.run_script(script, fields);
    lab.release();
    assert_eq!(column(&client.result(&neighbour)["files"], "name"), ["out"]);
    job
}

const HOG: &str = r#"perl -e '$all .= "x" x 1e6 while 1'"#;

fn small_memory() -> Value {
    json!({"resources": {"memory": "64MiB"}})
}

#[test]
fn a_job_over_its_memory_cap_dies_alone() {
    let job = beside_a_neighbour(&format!("exec {HOG}"), small_memory());
    assert_failure(&job, "out_of_memory", "more than its 64 MiB of memory");
    assert_failure(&job, "out_of_memory", "tools.script1.memory");
}

#[test]
fn a_job_whose_child_ran_out_of_memory_fails_though_it_exits_0() {
    assert_failure(
        &beside_a_neighbour(&format!("{HOG}; exit 0"), small_memory()),
        "out_of_memory",
        "64 MiB",
    );
}

#[test]
fn many_small_children_over_the_cap_are_out_of_memory_too() {
    let script = r#"for n in $(seq 100); do perl -e '$x = "x" x 2e6; sleep 100' & done; wait"#;
    assert_failure(&beside_a_neighbour(script, small_memory()), "out_of_memory", "64 MiB");
}

#[test]
fn status_137_alone_is_not_out_of_memory() {
    let lab = Lab::new();
    assert_failure(&lab.run_script("exit 137", json!({})), "tool_error", "status 137");
    assert_failure(&lab.run_script("kill -9 $$", json!({})), "tool_error", "signal 9");
}

#[test]
fn a_fork_bomb_stops_at_its_cap() {
    let script = "perl -e '1 while defined fork; sleep 1; exit 1'";
    let job = beside_a_neighbour(script, json!({"resources": {"processes": 64}}));
    assert_failure(&job, "tool_error", "cap of 64 processes");
    let job = beside_a_neighbour(
        "perl -e 'fork while 1'",
        json!({"resources": {"processes": 64, "timeout": "2s"}}),
    );
    assert_failure(&job, "timed_out", "cap of 64 processes");
}

#[test]
fn a_full_work_folder_fails_as_disk_limit_however_it_is_filled() {
    for script in [
        "cat /dev/zero > one",
        "for n in $(seq 1000); do head -c 1M /dev/zero > $n; sleep 0.02; done",
        "for n in $(seq 9); do head -c 1M /dev/zero > /tmp/$n; done",
        "for n in $(seq 9); do exec {fd}> $n; rm $n; head -c 1M /dev/zero >&$fd; done; sleep 100",
        "mkdir -p $(printf 'd/%.0s' $(seq 500))",
    ] {
        let job = beside_a_neighbour(script, json!({"resources": {"disk": "4MiB"}}));
        assert_failure(&job, "disk_limit", "4 MiB of disk");
        assert_eq!(job["files"], json!([]), "{script}");
    }
}

#[test]
fn a_hang_fails_as_timed_out_with_its_log() {
    let job = beside_a_neighbour(
        "echo stuck; trap '' TERM; sleep 1000",
        json!({"resources": {"timeout": "1s"}}),
    );
    assert_failure(&job, "timed_out", "time limit of 1s");
    assert_eq!(job["failure"]["log_tail"], "stuck");
}

#[test]
fn the_servers_own_deadline_ends_a_job_whose_shim_is_frozen() {
    let lab = Lab::new();
    let mut client = lab.client();
    let job = client.submit(
        &lab.script_tool("echo up; sleep 1000", json!({"resources": {"timeout": "4s"}})),
        json!({}),
    );
    client.until_logged(&job, "up");
    lab.docker(&["kill", "--signal", "STOP", &lab.busy_container()]);
    let job = client.result(&job);
    assert_failure(&job, "timed_out", "time limit");
    assert_eq!(job.get("usage"), None, "the shim never reported");
}

#[test]
fn a_killed_shim_fails_its_job_alone() {
    let lab = Lab::new();
    let mut client = lab.client();
    let tool = lab.script_tool(&format!("echo up; {WAIT}"), json!({}));
    let doomed = client.submit(&tool, json!({}));
    client.until_logged(&doomed, "up");
    let container = lab.busy_container();
    let neighbour = client.submit(&tool, json!({"rerun": true}));
    client.until_logged(&neighbour, "up");
    lab.docker(&["kill", &container]);
    let spared = lab
        .busy_sandboxes()
        .into_iter()
        .find(|folder| !container.ends_with(folder.file_name().unwrap().to_str().unwrap()));
    until("it has failed three times", || {
        for folder in
            lab.busy_sandboxes().into_iter().filter(|folder| Some(folder) != spared.as_ref())
        {
            lab.kill_once_logged(&folder);
        }
        client.status(&doomed)["state"] == "failed"
    });
    let job = client.result(&doomed);
    assert_failure(&job, "infrastructure", "killed (status 137)");
    assert_eq!(job["failure"]["log_tail"], "up");
    lab.release();
    assert_eq!(client.result(&neighbour)["state"], "succeeded");
}

#[test]
fn status_0_is_not_success_without_readable_outputs() {
    let outputs = || json!({"outputs": {"answer": {"path": "a.json", "parse": "json"}, "extra": {"path": "b", "optional": true}}});
    assert_failure(&beside_a_neighbour("true", outputs()), "missing_output", "a.json");
    let lab = Lab::new();
    assert_failure(&lab.run_script("echo '{\"cut' > a.json", outputs()), "bad_output", "a.json");
    assert_eq!(lab.run_script("echo [1] > a.json", outputs())["result"], json!({"answer": [1]}));
    let large = lab.run_script("(echo [; seq -s, 9999; echo ]) > a.json", outputs());
    assert_eq!((&large["state"], &large["result"]), (&json!("succeeded"), &json!({})));
    assert_has(large["warnings"][0].as_str().unwrap(), "too large to show");
}

#[test]
fn a_manifests_pattern_names_a_failure_that_the_tool_only_logged() {
    let pattern = json!({"pattern": "CUDA out of memory", "kind": "gpu_out_of_memory", "message": "Split the sequence."});
    let fields = json!({"outputs": {"model": {"path": "a.pdb"}}, "failure_patterns": [pattern]});
    assert_failure(
        &Lab::new().run_script("echo CUDA out of memory, skipping", fields),
        "gpu_out_of_memory",
        "Split",
    );
}

#[test]
fn a_program_that_is_not_in_the_image_is_named() {
    let lab = Lab::new();
    lab.add_tool("lost", json!({"command": ["no-such-program"]}));
    let job = lab.client().run("lost", json!({}));
    assert_failure(&job, "tool_error", "status 127");
    assert_has(job["failure"]["log_tail"].as_str().unwrap(), "could not start no-such-program");
}

#[test]
fn a_log_flood_keeps_its_head_and_tail_and_the_job_succeeds() {
    let lab = Lab::new();
    let job = lab.run_script("seq 3000000; printf 'bad \\xff byte\\n'; head -c 50M /dev/zero | tr '\\0' x; echo; echo last", json!({}));
    assert_eq!(job["state"], "succeeded");
    let log = lab.ok(&["logs", id(&job)]);
    assert!(
        log.len() < 2 << 20
            && log.starts_with("1\n2\n3\n")
            && log.ends_with("x [line cut]\nlast\n")
    );
    assert_has(&log, "2999999\n3000000\nbad \u{fffd} byte\n");

    // Every line is there once and in order, or is counted as left out.
    let mut expected = 1;
    for line in log.lines().take_while(|line| !line.starts_with("bad")) {
        match line.strip_prefix('[').and_then(|line| line.strip_suffix(" lines left out]")) {
            Some(missing) => expected += missing.parse::<u64>().unwrap(),
            None => {
                assert_eq!(line, expected.to_string());
                expected += 1;
            }
        }
    }
    assert_eq!(expected, 3_000_001);
}

#[test]
fn a_job_that_wrote_too_much_leaves_nothing_on_the_disk() {
    let lab = Lab::with("spares: {max: 0}");
    lab.run_script("cat /dev/zero > one", json!({"resources": {"disk": "4MiB"}}));
    until("its files are gone", || {
        let used = crate::lab::succeed(
            std::process::Command::new("du").arg("-sk").arg(lab.home.join("sandboxes")),
        );
        used.split('\t').next().unwrap().parse::<u64>().unwrap() < 100
    });
}
