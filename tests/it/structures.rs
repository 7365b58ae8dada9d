//! Judging structures, and searching by shape.

use std::fs;

use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::json;

use crate::{
    lab::{Lab, assert_failure, assert_has, column, id, supplies},
    search::SEARCH,
};

pub const ASSESS: &str = "assess_structure";

#[test]
fn a_prediction_is_judged_and_its_plots_come_back_as_images() {
    let lab = Lab::new();
    fs::write(lab.work.join("helix.pdb"), supplies::prediction(60)).unwrap();
    let (mut client, pae) = (lab.client(), |size: usize| {
        json!({"pae": vec![vec![2.5; size]; size], "ptm": 0.8}).to_string()
    });
    let job = client.run(ASSESS, json!({"structure": "helix.pdb", "confidence": pae(60)}));
    let result = &job["result"];
    assert_eq!(
        [&result["mean_plddt"], &result["ptm"], &result["mean_pae"]],
        [81.67, 0.8, 2.5],
        "{job:#}"
    );
    assert_eq!(result["low_confidence_regions"][0]["range"], json!([11, 20]));
    assert_has(result["trust"].as_str().unwrap(), "but not residues A 11-20");
    for plot in ["plddt_plot", "pae_plot"] {
        let read = client.request(
            "tools/call",
            json!({"name": "read_task_file", "arguments": {"task_id": id(&job), "path": plot}}),
        );
        let bytes = BASE64_STANDARD.decode(read["content"][1]["data"].as_str().unwrap()).unwrap();
        assert!(
            png::Decoder::new(std::io::Cursor::new(bytes)).read_info().unwrap().info().width > 300
        );
    }
    assert_has(&lab.ok(&["run", ASSESS, "structure=@helix.pdb"]), "mean_plddt: 81.67");
    assert_failure(
        &client.run(ASSESS, json!({"structure": "helix.pdb", "pae": pae(59)})),
        "invalid_input",
        "59 by 59",
    );

    lab.set_policy("groups: {lab: {members: ['*'], tools: ['*', '!assess_structure']}}");
    assert!(client.tool(ASSESS).is_null());
    assert_failure(&client.run(ASSESS, json!({"structure": "helix.pdb"})), "forbidden", ASSESS);
}

#[test]
fn a_crystal_structures_b_factors_are_never_called_plddt() {
    let lab = Lab::new();
    fs::copy(
        supplies::structures().join("trypsins/1A0J_A.pdb.gz"),
        lab.work.join("trypsin.pdb.gz"),
    )
    .unwrap();
    let job = lab.client().run(ASSESS, json!({"structure": "trypsin.pdb.gz"}));
    assert_eq!(job["result"]["residues"], 223, "{job:#}");
    assert!(!job.to_string().contains("plddt"), "{job:#}");
}

#[test]
fn the_ten_best_hits_of_a_cytochrome_are_the_ten_cytochromes() {
    supplies::images(&["tmalign"]);
    let (lab, examples) = (Lab::new(), supplies::structures());
    let notes = lab.add_database("examples", &examples)["notes"].to_string();
    assert_has(&notes, "Not used: cytochromes/README");
    assert_has(&notes, "from 427 of");
    fs::copy(examples.join("cytochromes/d1cih__.pdb.gz"), lab.work.join("d1cih__.pdb.gz")).unwrap();
    let job = lab
        .client()
        .run(SEARCH, json!({"query": "d1cih__.pdb.gz", "min_tm_score": 0, "top_n": 11}));
    let (hits, mut best) = (&job["result"]["hits"], column(&job["result"]["hits"], "target"));
    best[..10].sort();
    let files = fs::read_dir(examples.join("cytochromes"))
        .unwrap()
        .flatten()
        .map(|file| file.file_name().into_string().unwrap());
    let mut cytochromes =
        Vec::from_iter(files.filter_map(|name| Some(name.strip_suffix(".pdb.gz")?.to_owned())));
    cytochromes.sort();
    assert_eq!(best[..10], cytochromes, "{job:#}");
    assert_eq!(
        [&hits[0]["target"], &hits[0]["tm_score"], &hits[0]["rmsd"]],
        [&json!("d1cih__"), &json!(1.0), &json!(0.0)]
    );
    assert!(hits[9]["tm_score"].as_f64() > Some(0.8) && hits[10]["tm_score"].as_f64() < Some(0.5));
    assert!(hits[0].get("evalue").is_none());

    assert_failure(
        &lab.client().run(SEARCH, json!({"query": supplies::haemoglobin(), "tool": "tmalign"})),
        "invalid_input",
        "must be a PDB or mmCIF",
    );
    lab.ok(&["db", "remove", "examples"]);
    assert_eq!(fs::read_dir(lab.home.join("structures")).unwrap().count(), 0);
}

#[test]
fn one_structure_is_compared_with_another_or_searched_by_its_sequence() {
    supplies::images(&["tmalign"]);
    let (lab, examples) = (Lab::new(), supplies::structures());
    for name in ["1A0J_A.pdb.gz", "1ABI_H.pdb.gz"] {
        fs::copy(examples.join("trypsins").join(name), lab.work.join(name)).unwrap();
    }
    let job =
        lab.client().run(SEARCH, json!({"query": "1A0J_A.pdb.gz", "target": "1ABI_H.pdb.gz"}));
    assert_eq!(column(&job["result"]["hits"], "target"), ["1ABI_H"]);
    assert!(job["result"]["hits"][0]["tm_score"].as_f64() > Some(0.85), "{job:#}");

    lab.add_database("demo", &supplies::proteins());
    let job = lab.client().run(SEARCH, json!({"query": "1A0J_A.pdb.gz"}));
    assert_eq!(
        [&job["result"]["engine"], &job["result"]["hits"][0]["query"]],
        ["hmmer", "1A0J_A"],
        "{job:#}"
    );
}
