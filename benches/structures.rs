//! A preloaded model beside `docker run`, and judging a large structure.

#[path = "../tests/it/lab/mod.rs"]
#[allow(dead_code)]
mod lab;
mod timing;

use std::{
    fs,
    thread::sleep,
    time::{Duration, Instant},
};

use fumehood::formats::complex::{Complex, TRASTUZUMAB};
use lab::{Client, Lab, supplies};
use serde_json::json;
use timing::{REVISION, ROUNDS, call, docker_run, megabytes, print_times, race};

fn main() {
    timing::run_cases(&[("preload", preload), ("assess", assess)]);
}

fn preload() {
    supplies::images(&["flashabb"]);
    let lab = Lab::with("capacity: {}");
    fs::write(lab.work.join("fv.fasta"), Complex::from_text(TRASTUZUMAB).unwrap().to_text())
        .unwrap();
    let mount = format!("--volume={}:/in:ro", lab.work.display());
    let script = r#"echo '{"sequence": "/in/fv.fasta"}' | python -m run_flashabb cpu"#;
    let options = [
        "--memory=4g",
        "--memory-swap=4g",
        "--cpus=2",
        "--tmpfs=/tmp",
        "--workdir=/tmp",
        "--env=HOME=/tmp",
        "--env=USER=bench",
        &mount,
    ];
    let (mut stdio, mut http) =
        (Client::stdio(lab.command(&["stdio"]), REVISION), lab.http_client("bench", REVISION));
    let (tool, arguments) = ("run_structure_prediction", json!({"sequence": TRASTUZUMAB}));
    let mut contenders: [&mut dyn FnMut(); 4] = [
        &mut || docker_run(&[&options[..], &["fumehood/flashabb", "sh", "-c", script]].concat()),
        &mut || call(&mut stdio, tool, arguments.clone()),
        &mut || call(&mut http, tool, arguments.clone()),
        &mut || drop(lab.ok(&["run", tool, "sequence=@fv.fasta", "rerun=true"])),
    ];
    let mut times = vec![Vec::new(); contenders.len()];
    for round in 0..=5 {
        for (contender, times) in contenders.iter_mut().zip(&mut times) {
            // For the next spare to load its model.
            sleep(Duration::from_secs(6));
            let start = Instant::now();
            contender();
            times.extend((round > 0).then(|| start.elapsed()));
        }
    }
    print_times(
        &["docker run --rm", "preloaded, stdio", "preloaded, HTTP", "preloaded, command line"],
        times,
    );
}

/// The PAE is in AFDB's form, whose largest models have this many residues.
fn assess() {
    const RESIDUES: usize = 2700;
    let mut lab = Lab::bare("");
    lab.configure(&format!("input_roots: [{{path: {}}}]", lab.work.display()));
    lab.start();
    let row = |row: usize| {
        Vec::from_iter(
            (0..RESIDUES).map(|column| (row.abs_diff(column) / 9 + row * column % 7).min(31)),
        )
    };
    let pae =
        json!([{"predicted_aligned_error": Vec::from_iter((0..RESIDUES).map(row))}]).to_string();
    println!("  the PAE's file has {:.1} MB", pae.len() as f64 / 1e6);
    fs::write(lab.work.join("pae.json"), pae).unwrap();
    fs::write(lab.work.join("model.pdb"), supplies::prediction(RESIDUES)).unwrap();
    let (mut stdio, mut http) =
        (Client::stdio(lab.command(&["stdio"]), REVISION), lab.http_client("bench", REVISION));
    let on_server =
        json!({"structure": lab.work.join("model.pdb"), "confidence": lab.work.join("pae.json")});
    (0..5).for_each(|_| call(&mut http, "assess_structure", on_server.clone()));
    println!("  the server's peak, with files on the server: {:.0} MB", megabytes(&lab, "VmHWM"));
    race(
        ROUNDS,
        vec![
            (
                "files on the server, HTTP",
                Box::new(|| call(&mut http, "assess_structure", on_server.clone())),
            ),
            (
                "files sent, stdio",
                Box::new(|| {
                    call(
                        &mut stdio,
                        "assess_structure",
                        json!({"structure": "model.pdb", "confidence": "pae.json"}),
                    )
                }),
            ),
            (
                "files sent, command line",
                Box::new(|| {
                    drop(lab.ok(&[
                        "run",
                        "assess_structure",
                        "structure=@model.pdb",
                        "confidence=@pae.json",
                    ]))
                }),
            ),
        ],
    );
    println!("  the server's peak, with files sent: {:.0} MB", megabytes(&lab, "VmHWM"));
}
