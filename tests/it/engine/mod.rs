//! Tests that need a dockerd of their own: GPU requests, an engine's restart, and userns-remap.

mod cards;

use std::fs;

use serde_json::json;

use crate::{
    lab::{
        Lab, WAIT, assert_failure, assert_has, column,
        engine::{Engine, start_with_stand_in_gpus},
        supplies, until,
    },
    mcp::STATELESS,
};

/// Checks the engine's own events for two containers on one card at once.
fn count_exclusive_starts(lab: &Lab, since: &str) -> usize {
    let until = (jiff::Timestamp::now().as_second() + 1).to_string();
    let format = "{{.Action}} {{.ID}} {{index .Actor.Attributes \"fumehood.gpu\"}}";
    let events = lab.docker(&[
        "events",
        "--since",
        since,
        "--until",
        &until,
        "--filter",
        "type=container",
        "--format",
        format,
    ]);
    let mut holders = std::collections::HashMap::new();
    let mut starts = 0;
    for event in events.lines().map(|line| line.split(' ').collect::<Vec<_>>()) {
        match event[..] {
            ["start", container, gpu] if gpu.starts_with("GPU") => {
                starts += 1;
                assert_eq!(holders.insert(gpu, container), None, "{events}");
            }
            ["die", container, _] => holders.retain(|_, holder| *holder != container),
            _ => {}
        }
    }
    starts
}

#[test]
#[ignore = "needs root and dockerd"]
fn a_real_engine_is_handed_one_gpus_uuid_and_no_two_containers_share_it() {
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    start_with_stand_in_gpus(&mut lab, 2);
    let script = format!("echo $NVIDIA_VISIBLE_DEVICES $(cat /in/hook 2>/dev/null); {WAIT}");
    let tool = |gpu: &str, memory: &str| {
        lab.script_tool(&script, json!({"resources": {"gpu": gpu, "memory": memory}}))
    };
    let tools = [
        tool("required", "64MiB"),
        tool("optional", "65MiB"),
        tool("required", "66MiB"),
        tool("none", "64MiB"),
    ];
    let mut client = lab.client();
    let jobs = tools.each_ref().map(|tool| client.submit(tool, json!({})));
    for (job, seen) in [
        (0, "GPU-standin-1 NVIDIA_VISIBLE_DEVICES=GPU-standin-1"),
        (1, "GPU-standin-0 NVIDIA_VISIBLE_DEVICES=GPU-standin-0"),
        (3, "void"),
    ] {
        client.until_logged(&jobs[job], "");
        assert_eq!(client.status(&jobs[job])["log_tail"], seen);
    }

    // The cards stay taken across a crash.
    lab.kill_server();
    lab.start();
    let mut client = lab.client();
    assert_eq!(client.status(&jobs[2])["waiting_for"], "a free GPU");
    let gpus = client.call("check_gpu_status", json!({}))["gpus"].take();
    assert_eq!(
        [column(&gpus, "taken"), column(&gpus, "memory_mib"), column(&gpus, "load_percent")],
        [["true", "true"], ["81920", "24576"], ["7", "8"]]
    );

    // Then each of these must first be rid of the spare that the one before left on its card.
    let since = jiff::Timestamp::now().as_second().to_string();
    for job in jobs.into_iter().map(Ok).chain(tools[..3].iter().map(Err)) {
        let job = job.unwrap_or_else(|tool| client.submit(tool, json!({})));
        until("the job succeeds", || {
            lab.release();
            client.status(&job)["state"] == "succeeded"
        });
    }
    until("one spare is left on each card at most", || lab.busy_sandboxes().is_empty());
    lab.stop();
    assert!(count_exclusive_starts(&lab, &since) >= 5);
}

#[test]
#[ignore = "needs a C compiler, and an engine without NVIDIA's toolkit"]
fn an_engine_without_the_toolkit_is_named_in_the_failure() {
    supplies::images(&["hmmer"]);
    let mut lab = Lab::bare("gpus: [0]");
    start_with_stand_in_gpus(&mut lab, 2);
    assert_eq!(
        column(&lab.client().call("check_gpu_status", json!({}))["gpus"], "uuid"),
        ["GPU-standin-0"]
    );
    assert_failure(
        &lab.run_script("true", json!({"resources": {"gpu": "required"}})),
        "infrastructure",
        "NVIDIA Container Toolkit",
    );
    until("its container is gone", || lab.containers().is_empty());
    let report = String::from_utf8(lab.command(&["doctor"]).output().unwrap().stdout).unwrap();
    assert_has(
        report.lines().find(|line| line.starts_with("FAULT    toolkit")).unwrap(),
        "nvidia-ctk",
    );
}

#[test]
#[ignore = "needs root and dockerd"]
fn jobs_wait_out_an_engines_restart() {
    let mut engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    lab.start();
    let mut client = lab.client();
    let tool = lab.script_tool(&format!("echo up; {WAIT}"), json!({}));
    let running = client.submit(&tool, json!({}));
    client.until_logged(&running, "up");
    engine.stop();
    let later = client.submit(&tool, json!({"rerun": true}));
    until("it says why it waits", || {
        client.status(&later)["waiting_for"] == "the Docker engine to answer"
    });
    assert_eq!(lab.get("/healthz", "").0, 503);
    engine.resume();
    until("both succeed", || {
        lab.release();
        [&running, &later].iter().all(|job| client.status(job)["state"] == "succeeded")
    });
}

#[test]
#[ignore = "needs root and dockerd"]
fn a_userns_remap_engine_is_refused_by_name() {
    let engine = Engine::start(&["--userns-remap", "nobody:nogroup"]);
    let mut lab = Lab::bare("");
    lab.env.push(("DOCKER_HOST", engine.host()));
    assert_has(&lab.fails(&["serve"]), "it is a userns-remap engine");
}

#[test]
#[ignore = "needs root and dockerd"]
fn two_hundred_jobs_of_five_users_keep_to_their_cards_across_a_crash_and_usage_adds_up() {
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    let policy = "groups:
  left: {members: [u0, u1], gpus: [0, 1]}
  right: {members: [u2, u3], gpus: [2, GPU-standin-3], max_running: 1}
  wide: {members: [u4], gpus: [1, 2]}";
    fs::write(lab.home.join("policy.yaml"), policy).unwrap();
    start_with_stand_in_gpus(&mut lab, 4);
    // Each job prints the card that the engine's hook was given, and when it began and ended.
    let tool = lab.script_tool(
        "echo $(cut -d= -f2 /in/hook) $(date +%s%N); sleep 0.05; date +%s%N",
        json!({"resources": {"gpu": "required"}}),
    );
    let users = ["u0", "u1", "u2", "u3", "u4"];
    let clients = |lab: &Lab| users.map(|user| lab.http_client(user, STATELESS));
    let jobs = clients(&lab).map(|mut client| {
        Vec::from_iter((0..40).map(|_| client.submit(&tool, json!({"rerun": true}))))
    });
    clients(&lab)[4].result(&jobs[4][10]);
    lab.kill_server();
    lab.start();

    let mut runs = Vec::new();
    let sets = [["0", "1"], ["0", "1"], ["2", "3"], ["2", "3"], ["1", "2"]];
    for (((mut client, jobs), set), user) in
        clients(&lab).into_iter().zip(jobs).zip(sets).zip(users)
    {
        let mut seconds = 0.0;
        for job in jobs {
            let job = client.result(&job);
            let words: Vec<String> =
                job["log_tail"].as_str().unwrap().split_whitespace().map(str::to_owned).collect();
            assert!(set.contains(&&words[0]["GPU-standin-".len()..]), "{user} got {words:?}");
            seconds += job["usage"]["seconds"].as_f64().unwrap();
            runs.push(words);
        }
        let usage =
            lab.json(&["usage", "--user", user, "--since", "2020-01-01"])["usage"][0].take();
        assert_eq!(usage["jobs"], 40);
        assert!(
            (usage["gpu_seconds"].as_f64().unwrap() - seconds).abs() < 1e-6,
            "{usage} against {seconds}"
        );
    }
    runs.sort();
    assert!(
        runs.windows(2).all(|pair| pair[0][0] != pair[1][0] || pair[0][2] < pair[1][1]),
        "two jobs shared a card"
    );
}

#[test]
#[ignore = "needs root and dockerd"]
fn queued_jobs_cannot_overshoot_gpu_hours_and_a_drained_card_starts_none() {
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    fs::write(
        lab.home.join("policy.yaml"),
        "groups: {lab: {members: [ada], gpu_hours_per_month: 0.001}}",
    )
    .unwrap();
    start_with_stand_in_gpus(&mut lab, 2);
    let tool = |script| lab.script_tool(script, json!({"resources": {"gpu": "required"}}));
    let (endless, quick) = (tool("sleep 1000"), tool("echo $NVIDIA_VISIBLE_DEVICES"));
    let mut ada = lab.http_client("ada", STATELESS);
    let jobs =
        [(); 5].map(|()| ada.submit(&endless, json!({"rerun": true}))).map(|job| ada.result(&job));
    jobs[..2].iter().for_each(|job| assert_failure(job, "quota_exceeded", "ran out"));
    jobs[2..].iter().for_each(|job| assert_failure(job, "quota_exceeded", "They reset at"));
    let refused = ada.run(&quick, json!({}));
    assert_failure(&refused, "quota_exceeded", "of your 0.001 GPU hours");
    assert_eq!(refused.get("task_id"), None);
    let optional =
        lab.script_tool("echo $NVIDIA_VISIBLE_DEVICES", json!({"resources": {"gpu": "optional"}}));
    assert_eq!(ada.run(&optional, json!({}))["log_tail"], "void");

    assert_has(&lab.ok(&["user", "grant", "ada", "2"]), "2.001");
    assert_eq!(ada.call("check_gpu_status", json!({}))["quota"]["gpu_hours_per_month"], 2.001);
    lab.ok(&["drain", "--gpu", "1"]);
    assert_eq!(ada.run(&quick, json!({}))["log_tail"], "GPU-standin-0");
    lab.ok(&["drain", "--gpu", "GPU-standin-0"]);
    let waiting = ada.submit(&quick, json!({}));
    assert_has(ada.status(&waiting)["waiting_for"].as_str().unwrap(), "resume a GPU");
    lab.ok(&["resume"]);
    assert_eq!(ada.result(&waiting)["log_tail"], "GPU-standin-1");
}
