//! What a sandbox costs, from an MCP client's call to its result, beside `docker run`.
//!
//! Each round times every contender once, so all meet the same machine. `docs/performance.md`
//! has the method and the figures.

#[path = "../tests/it/lab/mod.rs"]
#[allow(dead_code)]
mod lab;
mod timing;

use std::{
    fs,
    io::Write,
    process::{Command, Stdio},
    thread::sleep,
    time::Instant,
};

use lab::{Client, Lab, succeed, supplies, until};
use serde_json::json;
use timing::{
    DOCKER_RUN, REVISION, ROUNDS, SETTLE, call, docker_run, megabytes, print_times, race,
};

const BURST: usize = 200;

fn main() {
    timing::run_cases(&[
        ("no-op", no_op),
        ("burst", burst),
        ("search", search),
        ("batch", batch),
        ("rest", rest),
    ]);
}

/// With the host's real capacity, and a tool that does nothing.
fn open_lab(settings: &str) -> Lab {
    let lab = Lab::with(&format!("capacity: {{}}\n{settings}"));
    lab.add_tool("no_op", json!({"command": ["true"]}));
    lab
}

/// Every job must have had a sandbox of its own. Each leaves one folder.
fn count_sandboxes(lab: &mut Lab, jobs: usize) {
    lab.stop();
    let folders = fs::read_dir(lab.home.join("sandboxes")).unwrap().flatten();
    let sandboxes = folders.filter(|folder| folder.path().join("log").exists()).count();
    assert_eq!(sandboxes, jobs);
    println!("  {jobs} jobs ran in {sandboxes} sandboxes");
}

fn no_op() {
    let (mut warm, mut cold) = (open_lab(""), open_lab("spares: {max: 0}"));
    let over = |mut client: Client| Box::new(move || call(&mut client, "no_op", json!({})));
    race(
        ROUNDS,
        vec![
            ("docker run --rm", Box::new(|| docker_run(&["fumehood/hmmer", "true"]))),
            ("spare waiting, stdio", over(Client::stdio(warm.command(&["stdio"]), REVISION))),
            ("spare waiting, HTTP", over(warm.http_client("bench", REVISION))),
            (
                "spare waiting, command line",
                Box::new(|| drop(warm.ok(&["run", "no_op", "rerun=true"]))),
            ),
            ("cold, stdio", over(Client::stdio(cold.command(&["stdio"]), REVISION))),
            ("cold, HTTP", over(cold.http_client("bench", REVISION))),
        ],
    );
    count_sandboxes(&mut warm, 3 * (ROUNDS + 1));
    count_sandboxes(&mut cold, 2 * (ROUNDS + 1));
}

fn burst() {
    const BURSTS: usize = 5;
    let mut lab = open_lab("");
    let mut client = lab.client();
    let xargs = || {
        let mut command = Command::new("xargs");
        command
            .args(["-P2", "-n1", "docker"])
            .args(DOCKER_RUN.split_whitespace())
            .args(["fumehood/hmmer"]);
        let mut xargs = command.stdin(Stdio::piped()).spawn().unwrap();
        xargs.stdin.take().unwrap().write_all("true\n".repeat(BURST).as_bytes()).unwrap();
        assert!(xargs.wait().unwrap().success());
    };
    let mut all_at_once = || {
        for _ in 0..BURST {
            client.begin(
                "tools/call",
                json!({"name": "no_op", "arguments": {"rerun": true, "wait_seconds": 600}}),
            );
        }
        for _ in 0..BURST {
            assert_eq!(client.answer()["result"]["structuredContent"]["state"], "succeeded");
        }
    };
    let mut times = [const { Vec::new() }; 3];
    for round in 0..=BURSTS {
        sleep(SETTLE);
        let start = Instant::now();
        xargs();
        let baseline = start.elapsed();
        sleep(SETTLE);
        let start = Instant::now();
        all_at_once();
        let answered = start.elapsed();
        until("only a spare is left", || lab.containers().len() <= 1);
        for (times, time) in times.iter_mut().zip([baseline, answered, start.elapsed()]) {
            times.extend((round > 0).then_some(time));
        }
    }
    let names =
        ["200 by xargs -P2 docker run", "200 at once, stdio", "the same, until all are removed"];
    print_times(&names, times.into());
    count_sandboxes(&mut lab, BURST * (BURSTS + 1));
}

fn search() {
    phmmer(ROUNDS, supplies::haemoglobin());
}

fn batch() {
    let queries = fs::read_to_string(supplies::five_hundred_queries()).unwrap();
    phmmer(3, &queries.lines().take(2 * 50).collect::<Vec<_>>().join("\n"));
}

fn phmmer(rounds: usize, query: &str) {
    let mut lab = open_lab("");
    let database = supplies::proteins();
    lab.add_database("demo", &database);
    fs::write(lab.work.join("query.fa"), query).unwrap();
    let cpus = std::thread::available_parallelism().unwrap().get().min(4);
    let flags =
        format!("--cpu {cpus} -E 0.001 --notextw -o alignments.txt --domtblout hits.domtbl");
    let bare = || {
        let mut phmmer = Command::new("phmmer");
        succeed(
            phmmer.args(flags.split(' ')).arg("query.fa").arg(&database).current_dir(&lab.work),
        );
    };
    let in_docker = || {
        let (work, database) = (lab.work.display(), database.display());
        let rest = format!(
            "--cpus {cpus} --tmpfs /tmp -w /tmp -v {work}:/in:ro -v {database}:/db:ro fumehood/hmmer phmmer {flags} /in/query.fa /db"
        );
        docker_run(&rest.split(' ').collect::<Vec<_>>());
    };
    let arguments = json!({"query": query, "database": "demo", "tool": "hmmer"});
    let over = |mut client: Client| {
        let arguments = arguments.clone();
        Box::new(move || call(&mut client, "run_homology_search", arguments.clone()))
    };
    race(
        rounds,
        vec![
            ("bare phmmer", Box::new(bare)),
            ("spare waiting, stdio", over(lab.client())),
            ("spare waiting, HTTP", over(lab.http_client("bench", REVISION))),
            ("docker run --rm", Box::new(in_docker)),
        ],
    );
    count_sandboxes(&mut lab, 2 * (rounds + 1));
}

fn rest() {
    let lab = open_lab("");
    lab.add_database("demo", &supplies::proteins());
    let resident = |when: &str| {
        sleep(SETTLE);
        println!("  resident {when:<25} {:.1} MB", megabytes(&lab, "VmRSS"));
    };
    resident("after its start");
    let mut client = lab.client();
    for _ in 0..20 {
        call(&mut client, "run_homology_search", json!({"query": supplies::haemoglobin()}));
    }
    resident("after 20 searches");
    let first = || {
        drop(Client::stdio(lab.command(&["stdio"]), REVISION).request("server/discover", json!({})))
    };
    let listed = || drop(Client::stdio(lab.command(&["stdio"]), REVISION).tools());
    race(
        ROUNDS,
        vec![
            ("start stdio, first answer", Box::new(first)),
            ("start stdio, list tools", Box::new(listed)),
        ],
    );
}
