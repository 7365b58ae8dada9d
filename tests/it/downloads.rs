//! `db fetch`, from a server on loopback.

use std::{
    fs,
    io::{BufRead, BufReader, Write},
    net::TcpListener,
    sync::{Arc, Mutex},
};

use serde_json::json;
use sha2::{Digest, Sha256};

use crate::{
    lab::{Lab, assert_has, supplies},
    search::SEARCH,
};

#[derive(Default)]
struct Served {
    bytes: Vec<u8>,
    /// How many bytes each of the next answers gets to send. `None` is an error status.
    cuts: Vec<Option<usize>>,
    /// Where each answer started.
    starts: Vec<usize>,
}

fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

/// It redirects each path to one file, and honours `Range` while `If-Range` holds.
fn lab_with_mirror(bytes: Vec<u8>) -> (Lab, Arc<Mutex<Served>>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let lab = Lab::with(&format!("download_mirror: http://{}", listener.local_addr().unwrap()));
    let served = Arc::new(Mutex::new(Served { bytes, ..Served::default() }));
    let shared = served.clone();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let head = Vec::from_iter(
                BufReader::new(&stream)
                    .lines()
                    .map_while(Result::ok)
                    .take_while(|line| !line.is_empty()),
            );
            let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name));
            let Served { bytes, cuts, starts } = &mut *shared.lock().unwrap();
            if !head[0].contains("/file ") {
                let _ = write!(
                    stream,
                    "HTTP/1.1 302 -\r\nlocation: /file\r\ncontent-length: 0\r\n\r\n"
                );
                continue;
            }
            let Some(cut) = cuts.pop().unwrap_or(Some(usize::MAX)) else {
                let _ = write!(stream, "HTTP/1.1 404 -\r\ncontent-length: 0\r\n\r\n");
                continue;
            };
            let (tag, length) = (format!("\"{}\"", &sha256(bytes)[..8]), bytes.len());
            let range = header("range: bytes=").filter(|_| header("if-range: ") == Some(&tag));
            let start: usize =
                range.map_or(0, |range| range.trim_end_matches('-').parse().unwrap());
            starts.push(start);
            let status = range.map_or("200 -".into(), |_| {
                format!("206 -\r\ncontent-range: bytes {start}-{}/{length}", length - 1)
            });
            let _ = write!(
                stream,
                "HTTP/1.1 {status}\r\netag: {tag}\r\ncontent-length: {}\r\n\r\n",
                length - start
            );
            let _ = stream.write_all(&bytes[start..][..cut.min(length - start)]);
        }
    });
    (lab, served)
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), Default::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_broken_transfer_is_resumed_and_its_checksum_recorded() {
    let bytes = gzip(supplies::few_proteins().as_bytes());
    let (lab, served) = lab_with_mirror(bytes.clone());
    served.lock().unwrap().cuts = vec![None, Some(3001), Some(2000)];
    assert_has(&lab.fails(&["db", "fetch", "swissprot"]), "answered 404");
    assert_eq!(lab.json(&["db", "list"])["databases"], json!([]));

    assert_has(
        &lab.ok(&["db", "fetch", "swissprot", "--sha256", &sha256(&bytes)]),
        &sha256(&bytes),
    );
    assert_eq!(served.lock().unwrap().starts, [0, 1999, 4999]);
    let sums = fs::read_to_string(lab.home.join("downloads/swissprot/SHA256SUMS")).unwrap();
    assert_eq!(sums, format!("{}  uniprot_sprot.fasta.gz\n", sha256(&bytes)));
    assert_eq!(
        lab.client().run(SEARCH, json!({"query": supplies::haemoglobin()}))["result"]["hits"][0]["target"],
        "P02135"
    );
    lab.ok(&["db", "fetch", "swissprot"]);
    assert_eq!(served.lock().unwrap().starts.len(), 3);
}

#[test]
fn a_wrong_checksum_or_a_damaged_file_adds_nothing_and_two_versions_are_never_joined() {
    let bytes = gzip(supplies::few_proteins().as_bytes());
    let (lab, served) = lab_with_mirror(bytes.clone());
    assert_has(
        &lab.fails(&["db", "fetch", "swissprot", "--sha256", &sha256(b"other")]),
        "It was deleted",
    );
    served.lock().unwrap().bytes[9000] ^= 1;
    assert_has(&lab.fails(&["db", "fetch", "swissprot"]), "can't unpack");
    assert!(!lab.home.join("downloads/swissprot").exists());

    served.lock().unwrap().cuts = vec![None, Some(10_000)];
    lab.fails(&["db", "fetch", "swissprot"]);
    served.lock().unwrap().bytes = bytes.clone();
    assert_has(&lab.ok(&["db", "fetch", "swissprot"]), &sha256(&bytes));
    assert_has(&lab.fails(&["db", "fetch", "uniref"]), "is not one of alphafold, boltz");
}

#[test]
fn weights_are_unpacked_for_sandboxes_to_read() {
    let mut archive = tar::Builder::new(Vec::new());
    for name in ["params_model_1_ptm.npz", "params_model_1_multimer_v3.npz"] {
        let mut header = tar::Header::new_gnu();
        header.set_size(1);
        header.set_mode(0o600);
        archive.append_data(&mut header, name, &b"x"[..]).unwrap();
    }
    let (lab, _served) = lab_with_mirror(archive.into_inner().unwrap());
    let added = &lab.json(&["db", "fetch", "alphafold"])["databases"][0];
    assert_eq!(
        [&added["formats"][0], &added["notes"][0]],
        ["alphafold_parameters", "A sandbox has read each of its files."]
    );
    assert_eq!(lab.client().call("list_databases", json!({}))["databases"], json!([]));
}
