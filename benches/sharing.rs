//! What sharing costs: signing in, passing a card on, and a long history.
//!
//! `hand-off` starts a dockerd of its own, and so needs root. `docs/performance.md` has the
//! method and the figures.

#[path = "../tests/it/lab/mod.rs"]
#[allow(dead_code)]
mod lab;
mod timing;

use std::{
    fs::File,
    io::{Read, Write},
    net::Shutdown,
    os::unix::net::{UnixListener, UnixStream},
    sync::mpsc,
    thread,
    time::{Duration, Instant},
};

use lab::{
    Client, Lab, column,
    credentials::{Issuer, Key, TLS, certify},
    engine::{Engine, start_with_stand_in_gpus},
    id,
};
use serde_json::json;
use timing::{REVISION, ROUNDS, call, docker_run, megabytes, race};

const QUEUED: usize = 100_000;
const FINISHED: usize = 1_000_000;
const REQUESTS: usize = 2000;
const POLICY: &str = "groups: {lab: {members: ['*'], max_queued: 200000, max_storage: 1TiB, gpu_hours_per_month: 400}}";

fn main() {
    timing::run_cases(&[("sign-in", sign_in), ("hand-off", hand_off), ("backlog", backlog)]);
}

fn print_spread(name: &str, mut times: Vec<Duration>) {
    times.sort();
    let [median, slow] =
        [50, 99].map(|percent| times[times.len() * percent / 100].as_secs_f64() * 1e3);
    println!("  {name:<34} median {median:9.2} ms   p99 {slow:9.2} ms");
}

fn sign_in() {
    let key = Key::rsa();
    let issuer = Issuer::start(json!([key.public("a")]));
    let (plain, mut secure) = (Lab::with(&issuer.settings()), Lab::bare(TLS));
    certify(&mut secure);
    secure.start();
    for lab in [&plain, &secure] {
        lab.add_tool("no_op", json!({"command": ["true"]}));
        lab.set_policy(POLICY);
    }
    let token = secure.token("ada");
    let remotely = |arguments: &[&str]| {
        let mut command = secure.command(arguments);
        command.args(["--url", &secure.url()]).env("FUMEHOOD_TOKEN", &token);
        command
    };
    let over = |mut client: Client| Box::new(move || call(&mut client, "no_op", json!({})));
    race(
        ROUNDS,
        vec![
            ("docker run --rm", Box::new(|| docker_run(&["fumehood/hmmer", "true"]))),
            ("HTTP, token", over(plain.http_client("ada", REVISION))),
            (
                "HTTP, JWT",
                over(Client::http(
                    &plain.url(),
                    &key.sign("a", &issuer.claims(json!({}))),
                    REVISION,
                )),
            ),
            ("stdio --url, TLS", over(Client::stdio(remotely(&["stdio"]), REVISION))),
            (
                "command line --url, TLS",
                Box::new(|| drop(lab::succeed(&mut remotely(&["run", "no_op", "rerun=true"])))),
            ),
        ],
    );
}

/// Passes bytes on, and sends the time at which each `sign` goes by.
fn tap(
    mut from: UnixStream,
    mut to: UnixStream,
    sign: &'static str,
    seen: mpsc::Sender<(&'static str, Instant)>,
) {
    thread::spawn(move || {
        let mut buffer = [0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            if String::from_utf8_lossy(&buffer[..count]).contains(sign) {
                let _ = seen.send((sign, Instant::now()));
            }
            let _ = to.write_all(&buffer[..count]);
        }
        let _ = to.shutdown(Shutdown::Write);
    });
}

/// One card and a queue for it, with a tap on the engine's socket.
fn hand_off() {
    const ENDED: &str = "\"StatusCode\"";
    const ASKED: &str = "/containers/create";
    let engine = Engine::start(&[]);
    let mut lab = engine.lab("");
    let (listener, real) = (UnixListener::bind(lab.elsewhere("tap")).unwrap(), engine.host());
    let (seen, signs) = mpsc::channel();
    thread::spawn(move || {
        for server in listener.incoming().flatten() {
            let engine = UnixStream::connect(&real["unix://".len()..]).unwrap();
            tap(server.try_clone().unwrap(), engine.try_clone().unwrap(), ASKED, seen.clone());
            tap(engine, server, ENDED, seen.clone());
        }
    });
    lab.env.push(("DOCKER_HOST", format!("unix://{}", lab.elsewhere("tap").display())));
    lab.set_policy(POLICY);
    start_with_stand_in_gpus(&mut lab, 1);
    let tool = lab.script_tool("true", json!({"resources": {"gpu": "required"}}));
    lab.ok(&["drain"]);
    let mut clients = ["ada", "ben"].map(|user| lab.http_client(user, REVISION));
    let jobs = clients.each_mut().map(|client| {
        Vec::from_iter((0..100).map(|_| client.submit(&tool, json!({"rerun": true}))))
    });
    lab.ok(&["resume"]);
    for (client, jobs) in clients.iter_mut().zip(jobs) {
        assert_eq!(client.result(&jobs[99])["state"], "succeeded");
    }
    let signs: Vec<_> = signs.try_iter().collect();
    let gaps = signs.windows(2).filter(|pair| [pair[0].0, pair[1].0] == [ENDED, ASKED]);
    let gaps: Vec<Duration> = gaps.map(|pair| pair[1].1 - pair[0].1).collect();
    assert!(gaps.len() >= 199, "{} hand-offs", gaps.len());
    print_spread("card freed to next sandbox asked", gaps);
}

/// Copies a real job's rows. One user in thirty has half of them.
fn multiply(store: &rusqlite::Connection, job: &str, copies: usize) {
    let sql = format!(
        "CREATE TEMP TABLE copies AS
            WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < {copies})
            SELECT n + (SELECT max(number) FROM jobs) AS n, lower(hex(randomblob(8))) AS new_id,
                iif(n % 2, 'ada', 'user' || (n % 29)) AS user FROM counted;
        INSERT INTO jobs (number, id, owner, tool, priority, state, fingerprint, millicpus, memory, gpu, vram,
                bytes, sandbox, created_at, updated_at, plan, outcome)
            SELECT n, new_id, user, tool, priority, state, randomblob(32), millicpus, memory, gpu, vram,
                bytes, iif(sandbox IS NULL, NULL, new_id), created_at, updated_at, plan, outcome
            FROM copies, jobs WHERE id = '{job}';
        INSERT INTO attempts (sandbox, job, owner, gpu, boot, started_at, ended_at, charged, ending)
            SELECT new_id, n, user, attempts.gpu, boot, started_at, ended_at, charged, ending
            FROM copies, attempts JOIN jobs ON number = job WHERE id = '{job}';
        INSERT INTO audit SELECT time, copies.user, event, action, new_id, image, gpu_seconds, detail
            FROM copies, (SELECT * FROM audit WHERE job = '{job}' LIMIT 2);
        DROP TABLE copies;"
    );
    store.execute_batch(&sql).unwrap();
}

/// One job runs and holds the only CPU, so the scheduler looks at the queue after each event.
fn backlog() {
    let mut lab = Lab::with("capacity: {cpus: 1}");
    lab.set_policy(POLICY);
    let (quick, endless) =
        (lab.script_tool("true", json!({})), lab.script_tool("sleep 600", json!({})));
    let mut ada = lab.http_client("ada", REVISION);
    let finished = ada.run(&quick, json!({}));
    let [_, queued] = [(); 2].map(|()| ada.submit(&endless, json!({"rerun": true})));
    let token = lab.token("ada");
    lab.stop();
    let store = rusqlite::Connection::open(lab.home.join("store.db")).unwrap();
    store.execute_batch("PRAGMA cache_size = -2000000").unwrap();
    multiply(&store, id(&finished), FINISHED);
    multiply(&store, &queued, QUEUED);
    let sql = "SELECT id FROM jobs WHERE owner = 'ada' AND state = ? ORDER BY random() LIMIT ?";
    let [finished, queued] = ["succeeded", "queued"].map(|state| {
        let mut query = store.prepare(sql).unwrap();
        let ids = query.query_map((state, REQUESTS), |row| row.get::<_, String>(0)).unwrap();
        Vec::from_iter(ids.map(Result::unwrap))
    });
    drop(store);
    let file = File::open(lab.home.join("store.db")).unwrap();
    println!("  the store takes {} MB", file.metadata().unwrap().len() / 1_000_000);
    rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed).unwrap();

    let start = Instant::now();
    lab.start();
    let mut ada = Client::http(&lab.url(), &token, REVISION);
    assert!(ada.call("check_gpu_status", json!({}))["jobs_queued"].as_u64() > Some(QUEUED as u64));
    println!("  ready, with none of it cached, in {:.0?}", start.elapsed());

    let mut times = [const { Vec::new() }; 6];
    for round in 0..REQUESTS {
        let calls = [
            (&*endless, json!({"rerun": true, "wait_seconds": 0})),
            ("get_task_status", json!({"task_id": queued[round]})),
            ("get_task_status", json!({"task_id": finished[round]})),
            ("list_tasks", json!({})),
            ("list_tasks", json!({"cursor": finished[round], "tool": quick})),
            ("list_tasks", json!({"state": "failed"})),
        ];
        for ((tool, arguments), times) in calls.into_iter().zip(&mut times) {
            let start = Instant::now();
            let answer = ada.call(tool, arguments);
            times.push(start.elapsed());
            assert_eq!(answer.get("failure"), None);
        }
    }
    assert_eq!(column(&ada.call("list_tasks", json!({}))["tasks"], "state"), ["queued"; 20]);
    let names = [
        "submit",
        "status, queued",
        "status, finished",
        "list",
        "list, a deep page",
        "list, nothing matches",
    ];
    names.into_iter().zip(times).for_each(|(name, times)| print_spread(name, times));
    println!("  resident at its peak {:.1} MB", megabytes(&lab, "VmHWM"));
}
