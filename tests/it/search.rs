//! Real searches, on real engines and real proteins.

use std::{fs, path::Path};

use serde_json::{Value, json};

use crate::lab::{Client, Lab, assert_failure, assert_has, column, id, supplies};

pub const SEARCH: &str = "run_homology_search";
pub const ENGINES: [&str; 4] = ["hmmer", "diamond", "mmseqs2", "blast"];
pub const GLOBINS: [&str; 2] = ["P02135", "K4G713"];

pub fn lab_with_demo() -> Lab {
    supplies::images(&ENGINES);
    let lab = Lab::new();
    lab.add_database("demo", &supplies::proteins());
    lab
}

pub fn targets(job: &Value) -> Vec<String> {
    assert_eq!(job["state"], "succeeded", "{job:#}");
    column(&job["result"]["hits"], "target")
}

/// Checks every row of a folder's `expected.tsv`, giving each file by its path.
pub fn check_queries(lab: &Lab, folder: &Path, engine: &str) {
    let mut client = lab.client();
    let expected = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    for row in expected.lines().skip(1) {
        let [file, result, note] = row.split('\t').collect::<Vec<_>>()[..] else {
            panic!("{row:?}")
        };
        let bytes = fs::read(folder.join(file)).unwrap();
        fs::write(lab.work.join(file), &bytes).unwrap();
        let query = if note.contains("as the argument itself") {
            String::from_utf8(bytes).unwrap()
        } else {
            file.to_owned()
        };
        let job = client.run(SEARCH, json!({"query": query, "database": "demo", "tool": engine}));
        let found = &job["result"];
        match result {
            "same" => {
                assert_eq!(targets(&job), GLOBINS, "{file} on {engine}");
                assert_eq!(
                    column(&found["hits"], "query_length"),
                    ["146", "146"],
                    "{file} on {engine}"
                );
                assert!(!note.contains("with a warning") || job["warnings"] != json!([]), "{file}");
            }
            "two queries" => {
                assert_eq!(targets(&job), [GLOBINS, GLOBINS].concat(), "{file} on {engine}");
                let queries = column(&found["hits"], "query");
                assert!(
                    queries[0] == queries[1] && queries[1] != queries[2],
                    "{file}: {queries:?}"
                );
            }
            "no hits" => assert_eq!(targets(&job), [""; 0], "{file} on {engine}"),
            "invalid_input" | "looked up" => assert_failure(&job, "invalid_input", cause_in(file)),
            other => panic!("an unknown result: {other}"),
        }
        if file == "odd_header.fa" {
            assert_eq!(
                found["queries"][0]["header"],
                "sp|P68871|HBB_HUMAN beta/delta-like \"β chain\" ../x; $(id)"
            );
        }
    }
}

fn cause_in(file: &str) -> &'static str {
    match file {
        "coding_dna.fa" => "looks like DNA",
        "internal_stop.fa" => "\"HBB_HUMAN\" has a stop symbol (*) at position 50",
        "empty_record.fa" => "\"first\" has no residues",
        "empty_chain.fa" => "(chain 2) is empty",
        "empty.fa" => "is empty",
        "missing_path.txt" => "no such file",
        "accession.txt" => "accession",
        _ => "",
    }
}

#[test]
fn a_query_however_it_was_saved_gives_the_same_hits_or_a_clear_refusal() {
    let lab = Lab::new();
    lab.add_database("demo", &supplies::proteins());
    check_queries(
        &lab,
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/fasta"),
        "hmmer",
    );
}

#[test]
fn every_engine_finds_both_globins_and_reports_them_in_one_shape() {
    let lab = lab_with_demo();
    let mut client = lab.client();
    for engine in ENGINES {
        let query = format!("{}>linker\nGTGGAG\n", supplies::haemoglobin());
        let job = client.run(SEARCH, json!({"query": query, "database": "demo", "tool": engine}));
        assert_eq!(targets(&job), GLOBINS, "{engine}");
        let (result, hit) = (&job["result"], &job["result"]["hits"][0]);
        assert_eq!(
            [&result["engine"], &result["database"], &hit["query"]],
            [engine, "demo", "HBB_HUMAN"]
        );
        assert_eq!(
            [&result["total_hits"], &result["queries_without_hits"], &hit["target_range"][1]],
            [2, 1, 140]
        );
        assert!(
            hit["description"].as_str().unwrap().starts_with("Hemoglobin subunit beta OS="),
            "{hit}"
        );
        assert!((hit["identity_percent"].as_f64().unwrap() - 52.9).abs() < 0.5, "{hit}");
        assert_eq!(result["queries"][1]["regions_without_hits"], json!([[1, 6]]));
        assert_eq!(client.read(id(&job), "hits").lines().count(), 3);

        let residues: String = supplies::haemoglobin().lines().skip(1).collect();
        let swapped = format!("{}{}", &residues[65..], &residues[..65]);
        let swapped = client.run(SEARCH, json!({"query": swapped, "tool": engine}));
        let regions = &swapped["result"]["queries"][0]["regions"];
        assert_eq!(
            column(regions, "target"),
            ["P02135"; 2],
            "{engine} aligns a target in two parts"
        );

        let cut = client.run(SEARCH, json!({"query": query, "tool": engine, "max_hits": 1}));
        assert_eq!(targets(&cut), ["P02135"], "{engine}");
        assert_has(cut["warnings"][0].as_str().unwrap(), "max_hits (1) cut the list for HBB_HUMAN");
    }
}

/// A kinase domain from the database, a stretch like nothing, and half of haemoglobin.
fn fusion(client: &mut Client) -> String {
    let proteins = fs::read_to_string(supplies::proteins()).unwrap();
    let kinases = proteins
        .split("\n>")
        .filter(|record| record.contains("Cyclin-dependent kinase") && record.contains("HRDLKP"));
    let kinase = kinases
        .map(|record| record.lines().nth(1).unwrap())
        .min_by_key(|residues| residues.len().abs_diff(290))
        .unwrap();
    let alone = client.run(SEARCH, json!({"query": kinase, "database": "demo"}));
    assert!(alone["result"]["total_hits"].as_u64().unwrap() > 200);
    let globin: String = supplies::haemoglobin().lines().skip(1).collect();
    format!("{kinase}{}{}", "X".repeat(60), &globin[..80])
}

#[test]
fn a_second_domain_shows_though_the_top_hits_all_match_the_first() {
    let lab = lab_with_demo();
    lab.add_database("profiles", &supplies::profiles());
    let mut client = lab.client();
    let query = fusion(&mut client);
    for engine in ["hmmer", "blast"] {
        let job = client.run(SEARCH, json!({"query": query, "database": "demo", "tool": engine}));
        assert_eq!(targets(&job).len(), 20);
        assert!(!targets(&job).contains(&"P02135".into()));
        let summary = &job["result"]["queries"][0];
        assert_eq!(column(&summary["regions"], "target").last().unwrap(), "P02135", "{summary:#}");
        assert_eq!(summary["regions_without_hits"].as_array().unwrap().len(), 1, "{summary:#}");
    }
    let job = client.run(SEARCH, json!({"query": query, "database": "profiles"}));
    assert_eq!(job["result"]["engine"], "hmmscan");
    assert_eq!(column(&job["result"]["queries"][0]["regions"], "target"), ["Pkinase", "globins4"]);
    assert_eq!(job["result"]["hits"][0].get("identity_percent"), None);
}

#[test]
fn jackhmmer_finds_remote_globins_that_one_round_misses() {
    let lab = Lab::new();
    lab.add_database("demo", &supplies::proteins());
    let mut client = lab.client();
    let job = client.run(SEARCH, json!({"query": supplies::haemoglobin(), "iterations": 3}));
    assert_eq!(job["result"]["engine"], "jackhmmer");
    assert!(targets(&job).contains(&"Q8WPB1".into()));
    let frog = job["result"]["hits"]
        .as_array()
        .unwrap()
        .iter()
        .find(|hit| hit["target"] == "P02135")
        .unwrap();
    assert!((frog["identity_percent"].as_f64().unwrap() - 52.5).abs() < 1.5, "{frog}");
    let refused = client.run(SEARCH, json!({"query": "MKVLE", "iterations": 3, "tool": "hmmer"}));
    assert_failure(&refused, "invalid_input", "`iterations` is only for jackhmmer");
}

#[test]
fn many_queries_go_to_a_fast_engine_and_the_whole_table_is_a_file() {
    let lab = lab_with_demo();
    fs::copy(supplies::five_hundred_queries(), lab.work.join("many.fasta")).unwrap();
    let mut client = lab.client();
    let job = client.run(SEARCH, json!({"query": "many.fasta"}));
    let result = &job["result"];
    assert_eq!(
        (&result["engine"], &result["total_queries"]),
        (&json!("diamond"), &json!(500)),
        "{job:#}"
    );
    assert_has(job["warnings"][0].as_str().unwrap(), "hits and hits_regions have them all");
    lab.ok(&["get", id(&job), "saved"]);
    let table = fs::read_to_string(lab.work.join("saved/hits.tsv")).unwrap();
    assert_eq!(result["total_hits"], table.lines().count() - 1);
}
