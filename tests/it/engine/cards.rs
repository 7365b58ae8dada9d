//! Which card a job gets, and what `doctor` says of them.

use std::{fs, process::Command};

use serde_json::json;

use crate::lab::{
    Client, Lab, WAIT, assert_failure, assert_has, column,
    engine::{Engine, start_with_stand_in_gpus},
    peer::Peer,
    succeed, until,
};
use crate::steps::{chain, preloading_tool, until_a_spare_has_loaded};

const NAME_CARD: &str = "echo ${NVIDIA_VISIBLE_DEVICES#GPU-standin-}";

fn gpu_tool(lab: &Lab, script: &str, vram: &str) -> String {
    lab.script_tool(script, json!({"resources": {"gpu": "required", "vram": vram}}))
}

fn states(client: &mut Client) -> Vec<String> {
    column(&client.call("check_gpu_status", json!({}))["gpus"], "state")
}

#[test]
#[ignore = "needs root and dockerd"]
fn a_job_gets_the_smallest_card_with_enough_memory_and_none_that_another_program_uses() {
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    start_with_stand_in_gpus(&mut lab, 2);
    let [small, large, huge] =
        ["8GiB", "40GiB", "81GiB"].map(|vram| gpu_tool(&lab, NAME_CARD, vram));
    let mut client = lab.client();
    assert_eq!(
        [&small, &large].map(|tool| client.run(tool, json!({}))["log_tail"].take()),
        ["1", "0"]
    );
    assert_failure(&client.run(&huge, json!({})), "unavailable", "a GPU with 81 GiB");

    // With a spare on it, and before any survey has noticed.
    fs::write(lab.work.join("busy-1"), "").unwrap();
    assert_eq!(client.run(&small, json!({}))["log_tail"], "0");
    fs::write(lab.work.join("busy-0"), "").unwrap();
    let waiting = client.submit(&small, json!({}));
    until("it says why", || client.waiting_for(&waiting).contains("outside fumehood"));
    assert_eq!(states(&mut client), ["other_program"; 2]);
    fs::remove_file(lab.work.join("busy-1")).unwrap();
    assert_eq!(client.result(&waiting)["log_tail"], "1");

    lab.set_policy("groups: {lab: {members: ['*'], gpus: [1]}}");
    assert_failure(&client.run(&large, json!({})), "forbidden", "a GPU with 40 GiB");
}

#[test]
#[ignore = "needs root and dockerd"]
fn a_card_that_fails_is_set_aside_and_its_job_runs_on_another_for_free() {
    let (engine, webhook) = (Engine::start(&[]), Peer::start(|_| (200, String::new())));
    let mut lab = engine.lab(&format!("alerts: {{webhook: '{}'}}", webhook.url));
    start_with_stand_in_gpus(&mut lab, 3);
    let tool = gpu_tool(&lab, &format!("{NAME_CARD}; {WAIT}; [ $({NAME_CARD}) = 0 ]"), "1GiB");
    let mut client = lab.client();
    let job = client.submit(&tool, json!({}));
    client.until_logged(&job, "1");
    fs::write(lab.work.join("broken-1"), "").unwrap();
    fs::write(lab.work.join("unknown-2"), "").unwrap();
    until("it succeeds", || {
        lab.release();
        client.status(&job)["state"] == "succeeded"
    });
    let charged = lab.json(&["usage", "--since", "2020-01-01"])["usage"][0]["gpu_seconds"].take();
    assert_eq!(charged, client.result(&job)["usage"]["seconds"]);
    until("both are reported", || {
        let told = webhook.bodies().concat();
        told.contains("GPU 1 was set aside") && told.contains("GPU 2 was set aside")
    });

    lab.stop();
    lab.start();
    lab.ok(&["resume"]);
    assert_eq!(states(&mut lab.client())[1..], ["set_aside"; 2]);
    assert_has(&lab.fails(&["resume", "--gpu", "1"]), "still fails");
    fs::remove_file(lab.work.join("broken-1")).unwrap();
    lab.ok(&["resume", "--gpu", "1"]);
    assert_eq!(lab.client().run(&gpu_tool(&lab, NAME_CARD, "1GiB"), json!({}))["log_tail"], "1");

    let taken = gpu_tool(&lab, "echo 'Failed to initialize NVML: Unknown Error'; false", "1GiB");
    assert_failure(&lab.client().run(&taken, json!({})), "infrastructure", "lost its GPU");
}

#[test]
#[ignore = "needs root and dockerd"]
fn doctor_compares_each_images_cuda_with_the_drivers_and_runs_a_job_on_a_card() {
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    // The stand-in hook adds no nvidia-smi, so these images bring one.
    for (name, cuda) in
        [("fumehood/older", "11.8.0"), ("fumehood/newer", "12.10.1"), ("fumehood/next", "13.0.0")]
    {
        let recipe = format!(
            "FROM fumehood/hmmer\nENV CUDA_VERSION={cuda}\nRUN echo 'echo GPU 0: $NVIDIA_VISIBLE_DEVICES' > /bin/nvidia-smi && chmod +x /bin/nvidia-smi"
        );
        fs::write(lab.work.join("Dockerfile"), recipe).unwrap();
        succeed(
            Command::new("docker")
                .args(["-H", &engine.host(), "build", "--network=none", "-t", name])
                .arg(&lab.work),
        );
        lab.add_tool(&name[9..], json!({"image": name, "command": ["true"]}));
    }
    lab.docker(&["rmi", "fumehood/hmmer"]);
    start_with_stand_in_gpus(&mut lab, 2);
    let output = lab.command(&["doctor"]).output().unwrap();
    let report = String::from_utf8(output.stdout).unwrap();
    for line in [
        "ok       driver    NVIDIA 550.0 runs CUDA up to 12.4",
        "ok       cuda      The driver runs fumehood/older",
        "warning  cuda      fumehood/newer has CUDA 12.10",
        "FAULT    cuda      fumehood/next has CUDA 13.0",
        "ok       toolkit   A job saw exactly one GPU",
    ] {
        assert_has(&report, line);
    }
    assert_eq!(output.status.code(), Some(1));
}

#[test]
#[ignore = "needs root and dockerd"]
fn an_outage_costs_no_queued_job_and_no_gpu_hours() {
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("gpus: [0, 1]");
    lab.set_policy(
        "groups: {lab: {members: [ada], gpu_hours_per_month: 1}, other: {members: [ben]}}",
    );
    start_with_stand_in_gpus(&mut lab, 2);
    let [slow, quick] =
        [&format!("echo up; {WAIT}"), "true"].map(|script| gpu_tool(&lab, script, "1GiB"));
    let client = |lab: &Lab, user| lab.http_client(user, crate::mcp::STATELESS);
    let running = client(&lab, "ada").submit(&slow, json!({}));
    client(&lab, "ada").until_logged(&running, "up");
    lab.ok(&["drain"]);
    let [queued, bens] = ["ada", "ben"].map(|user| client(&lab, user).submit(&quick, json!({})));

    // The driver doesn't answer after a restart.
    lab.stop();
    fs::write(lab.work.join("broken-9"), "").unwrap();
    lab.start();
    lab.ok(&["resume"]);
    assert_has(&client(&lab, "ada").waiting_for(&queued), "mend");
    assert_has(&lab.server_log(), "driver doesn't answer");
    lab.set_policy("groups: {lab: {members: [ada], gpu_hours_per_month: 1}}");
    assert_failure(&client(&lab, "ben").result(&bens), "forbidden", "no longer has you");

    // The running job ends, and no server runs for two hours.
    let container = lab.busy_container();
    lab.stop();
    lab.release();
    lab.docker(&["wait", &container]);
    let store = rusqlite::Connection::open(lab.home.join("store.db")).unwrap();
    store.execute("UPDATE attempts SET started_at = started_at - 7200000", []).unwrap();
    fs::remove_file(lab.work.join("broken-9")).unwrap();
    lab.start();
    for job in [running, queued] {
        assert_eq!(client(&lab, "ada").result(&job)["state"], "succeeded");
    }
}

#[test]
#[ignore = "needs root and dockerd"]
fn a_card_is_held_only_for_the_step_that_needs_it() {
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    start_with_stand_in_gpus(&mut lab, 1);
    let first = format!("{NAME_CARD}; {WAIT}");
    let tool =
        chain(&lab, [&first, NAME_CARD, NAME_CARD], json!({"resources": {"gpu": "required"}}));
    let mut client = lab.client();
    let job = client.submit(&tool, json!({}));
    client.until_logged(&job, "void");
    assert_eq!(client.run(&gpu_tool(&lab, NAME_CARD, "1GiB"), json!({}))["log_tail"], "0");

    fs::write(lab.work.join("busy-0"), "").unwrap();
    lab.release();
    until("it says why its next step waits", || {
        client.waiting_for(&job).contains("outside fumehood")
    });
    fs::remove_file(lab.work.join("busy-0")).unwrap();
    assert_eq!(client.result(&job)["state"], "succeeded");
    assert_eq!(lab.ok(&["logs", &job]), "first\nvoid\nmain\n0\nlast\nvoid\n");
}

#[test]
#[ignore = "needs root and dockerd"]
fn a_preloaded_spare_costs_no_hours_and_gives_up_its_card_to_any_other_job() {
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    start_with_stand_in_gpus(&mut lab, 1);
    let (tool, mut client) = (preloading_tool(&lab, json!({"gpu": "required"})), lab.client());
    let hours = |client: &mut Client| {
        client.call("check_gpu_status", json!({}))["quota"]["gpu_hours_used"].take()
    };
    client.run(&tool, json!({}));
    let before = hours(&mut client);
    until_a_spare_has_loaded(&lab);
    assert_eq!((hours(&mut client), states(&mut client)), (before, vec!["free".to_owned()]));

    // The spare's own process is no stranger's.
    fs::write(lab.work.join("busy-0"), "").unwrap();
    assert_eq!(client.run(&tool, json!({"n": 1}))["log_tail"], r#"{"n":1} GPU-standin-0"#);
    fs::remove_file(lab.work.join("busy-0")).unwrap();
    client.run(&tool, json!({}));
    until_a_spare_has_loaded(&lab);
    let other = client.submit(&gpu_tool(&lab, &format!("{NAME_CARD}; {WAIT}"), "1GiB"), json!({}));
    client.until_logged(&other, "0");
    let ours = format!("label=fumehood.home={}", lab.home.display());
    assert_eq!(lab.docker(&["ps", "--quiet", "--filter", &ours]).lines().count(), 1);
}

#[test]
#[ignore = "needs root and dockerd"]
fn an_input_gets_a_card_by_its_length_or_is_refused_if_none_holds_it() {
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    start_with_stand_in_gpus(&mut lab, 2);
    let schema = json!({"properties": {"sequence": {"type": "string", "file": "protein_complex"}}});
    let tool = lab.script_tool(NAME_CARD, json!({"input_schema": schema, "vram_gib": "residues / 10", "resources": {"gpu": "required"}}));
    let run = |repeats| lab.client().run(&tool, json!({"sequence": "MKVLEDFHIP".repeat(repeats)}));
    assert_eq!([8, 40].map(|repeats| run(repeats)["log_tail"].take()), ["1", "0"]);
    assert_failure(&run(90), "invalid_input", "about 90 GiB of GPU memory");
}
