//! Timing contenders in turn, so that all meet the same machine.

use std::{
    process::Command,
    thread::sleep,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use crate::lab::{Client, Lab, Revision, succeed, supplies};

pub const ROUNDS: usize = 40;
pub const REVISION: Revision = Revision::Stateless { tasks: false };
/// Long enough for a teardown and a spare's start to end, so that no contender pays for another's.
pub const SETTLE: Duration = Duration::from_millis(400);

pub const DOCKER_RUN: &str = "run --rm --network none --read-only --cap-drop ALL --security-opt no-new-privileges \
    --user 61000:61000 --memory 1g --memory-swap 1g --cpus 1 --pids-limit 512";

pub type Contender<'a> = (&'static str, Box<dyn FnMut() + 'a>);

/// Runs those that the command line names, or all.
pub fn run_cases(cases: &[(&str, fn())]) {
    let wanted: Vec<String> =
        std::env::args().skip(1).filter(|word| !word.starts_with('-')).collect();
    supplies::images(&["hmmer"]);
    let engine = succeed(Command::new("docker").args([
        "info",
        "--format",
        "{{.ServerVersion}}, cgroup v{{.CgroupVersion}}, {{.Driver}}, {{.NCPU}} CPUs",
    ]));
    println!("Docker {}", engine.trim());
    for (name, case) in cases {
        if wanted.is_empty() || wanted.iter().any(|word| word == name) {
            println!("\n{name}");
            case();
        }
    }
}

pub fn docker_run(rest: &[&str]) {
    succeed(Command::new("docker").args(DOCKER_RUN.split_whitespace()).args(rest));
}

/// The server's resident memory in MB: `VmRSS` for now, or `VmHWM` for its peak.
pub fn megabytes(lab: &Lab, field: &str) -> f64 {
    let status = std::fs::read_to_string(format!("/proc/{}/status", lab.server_pid())).unwrap();
    let line = status.lines().find(|line| line.starts_with(field)).unwrap();
    line.split_whitespace().nth(1).unwrap().parse::<f64>().unwrap() * 1024.0 / 1e6
}

pub fn call(client: &mut Client, tool: &str, mut arguments: Value) {
    arguments["rerun"] = json!(true);
    arguments["wait_seconds"] = json!(600);
    let result = client.request("tools/call", json!({"name": tool, "arguments": arguments}));
    assert_eq!(result["structuredContent"]["state"], "succeeded", "{result:#}");
}

pub fn race(rounds: usize, mut contenders: Vec<Contender>) {
    let mut times = vec![Vec::new(); contenders.len()];
    for round in 0..=rounds {
        for ((_, contender), times) in contenders.iter_mut().zip(&mut times) {
            sleep(SETTLE);
            let start = Instant::now();
            contender();
            // The first round warms caches, and leaves the first spare.
            times.extend((round > 0).then(|| start.elapsed()));
        }
    }
    print_times(&Vec::from_iter(contenders.iter().map(|(name, _)| *name)), times);
}

/// With each contender's median over the first's.
pub fn print_times(names: &[&str], mut times: Vec<Vec<Duration>>) {
    times.iter_mut().for_each(|times| times.sort());
    let millis =
        |times: &[Duration], percent: usize| times[times.len() * percent / 100].as_secs_f64() * 1e3;
    for (name, own) in names.iter().zip(&times) {
        let (median, slow) = (millis(own, 50), millis(own, 90));
        let ratio = median / millis(&times[0], 50);
        println!("  {name:<34} median {median:9.2} ms   p90 {slow:9.2} ms   ratio {ratio:.3}");
    }
}
