//! All that surrounds a folding model: its weights, its MSA, and what it is refused.

use std::{fs, os::unix::fs::symlink, path::Path};

use serde_json::{Value, json};

use crate::{
    lab::{Lab, assert_failure, assert_has, column, id, supplies},
    structures::ASSESS,
};

pub const FOLD: &str = "run_structure_prediction";

/// Stands behind the real tool, with the real MSA step. It lists what it was given, and "predicts" a helix.
fn add_model(lab: &Lab, fields: Value) {
    let script = format!(
        "find /db /in/steps -type f | sort\ncat > a_rank1.pdb << END\n{}END",
        supplies::prediction(30)
    );
    let mut manifest = json!({
        "behind": FOLD,
        "preference": "1000",
        "command": ["sh", "-c", script],
        "input_schema": {"properties": {"msa": {"type": "string", "file": "a3m"}, "msa_database": {"type": "string"}}},
        "before": [{"tool": "find_msa", "when": "not msa", "database": "msa_database"}],
        "outputs": {"structure": {"path": "*_rank1.pdb", "parse": "prediction"}},
    });
    manifest.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    lab.add_tool("stand_in", manifest);
}

pub fn touch(folder: &Path, names: &[&str]) {
    for name in names {
        fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
        fs::write(folder.join(name), "").unwrap();
    }
}

#[test]
fn the_msa_step_makes_a_real_a3m_from_a_local_database() {
    let (lab, sequence) = (Lab::new(), supplies::haemoglobin());
    add_model(&lab, json!({}));
    let mut client = lab.client();
    assert_has(
        &client.run(FOLD, json!({"sequence": sequence}))["warnings"].to_string(),
        "No database here suits it",
    );

    lab.add_database("demo", &supplies::proteins());
    assert_eq!(
        client.tool(FOLD)["inputSchema"]["properties"]["msa_database"]["enum"],
        json!(["demo", "none"])
    );
    fs::write(lab.work.join("hbb.fa"), sequence).unwrap();
    let (job, told) =
        client.run_with_progress(FOLD, json!({"fasta_path": "hbb.fa", "jobname": "my globin"}));
    assert_eq!(
        ["model", "msa_engine", "msa_database"].map(|key| &job["result"][key]),
        ["stand_in", "jackhmmer_msa", "demo"],
        "{job:#}"
    );
    assert_has(&told, "[searching for an MSA");
    assert_has(&lab.ok(&["logs", id(&job)]), "/in/steps/find_msa/chain_A.a3m");
    assert_has(&lab.ok(&["jobs"]), "my globin");
    let a3m = client.read(id(&job), "alignment");
    assert!(
        a3m.contains("P02135") && a3m.contains("\n----------INKVWAKVEEDLAGnGqTVLLRLF"),
        "{a3m}"
    );
    let again = client.run(ASSESS, json!({"structure": format!("task://{}/structure", id(&job))}));
    assert_eq!(again["result"]["trust"], job["result"]["trust"]);

    // It is a true alignment to the query, or it would be refused here.
    for own in [
        json!({"sequence": sequence, "msa": a3m}),
        json!({"sequence": sequence, "msa_database": "none"}),
    ] {
        let job = client.run(FOLD, own);
        assert_eq!(job["state"], "succeeded", "{job:#}");
        assert_eq!(column(&job["files"], "name"), ["structure", "plddt_plot"], "{job:#}");
    }
    assert_failure(
        &client.run(FOLD, json!({"sequence": "MKVLEDFHIP", "msa": a3m})),
        "invalid_input",
        "another protein's MSA",
    );
    lab.set_policy("groups: {lab: {members: ['*'], databases: []}}");
    assert_failure(
        &client.run(FOLD, json!({"sequence": sequence, "msa_database": "demo"})),
        "invalid_input",
        "is not one of none",
    );
}

#[test]
fn alphafolds_folder_is_recognised_across_disks_and_read_from_a_sandbox() {
    let lab = Lab::new();
    let (tree, disk) = (lab.elsewhere("alphafold"), lab.elsewhere("disk2"));
    touch(
        &tree,
        &[
            "params/params_model_1_ptm.npz",
            "params/params_model_1_multimer_v3.npz",
            "bfd/bfd_a3m.ffdata",
        ],
    );
    touch(&disk, &["uniref90/uniref90.fasta"]);
    fs::write(disk.join("uniref90/uniref90.fasta"), supplies::few_proteins()).unwrap();
    symlink(disk.join("uniref90"), tree.join("uniref90")).unwrap();

    let layouts = json!([{"needs": ["params/params_model_*_ptm.npz", "params/params_model_*_multimer_v3.npz"]}]);
    add_model(
        &lab,
        json!({"weights": {"format": "alphafold_parameters", "fetch": "alphafold", "layouts": layouts}}),
    );
    let (mut client, call) =
        (lab.client(), json!({"sequence": supplies::haemoglobin(), "model": "stand_in"}));
    assert_failure(&client.run(FOLD, call.clone()), "unavailable", "`fumehood db fetch alphafold`");
    assert!(!client.tools().to_string().contains("stand_in"));
    assert_has(&lab.ok(&["doctor"]), "`fumehood db fetch alphafold`");

    let added = lab.add_database("alphafold", &tree);
    assert_has(&added["formats"].to_string(), "alphafold_databases");
    assert_eq!(added["notes"], json!(["A sandbox has read each of its files."]));
    let job = client.run(FOLD, call);
    assert_has(&client.read(id(&job), "alignment"), "P02135");
    let log = lab.ok(&["logs", id(&job)]);
    assert!(
        log.contains("/db/alphafold/params/params_model_1_ptm.npz") && !log.contains("bfd"),
        "{log}"
    );
}

#[test]
fn colabfolds_folder_and_a_foldseek_database_are_recognised() {
    let lab = Lab::new();
    touch(
        &lab.elsewhere("colabfold"),
        &[
            "uniref30_2302_db.dbtype",
            "uniref30_2302_db_seq.dbtype",
            "colabfold_envdb_202108_db.dbtype",
        ],
    );
    assert_eq!(
        lab.add_database("colabfold", &lab.elsewhere("colabfold"))["formats"],
        json!(["colabfold_databases", "folder"])
    );
    touch(&lab.elsewhere("pdb"), &["pdb", "pdb_ca"]);
    for name in ["pdb", "pdb_ss", "pdb_seq", "pdb_seq_ss"] {
        fs::write(lab.elsewhere("pdb").join(format!("{name}.dbtype")), [0; 4]).unwrap();
    }
    assert_eq!(lab.add_database("pdb", &lab.elsewhere("pdb"))["formats"][0], "foldseek");
}

#[test]
fn an_input_that_a_model_cannot_take_is_refused_before_it_queues() {
    let lab = Lab::new();
    add_model(
        &lab,
        json!({"checks": [{"holds": "residues <= 20", "message": "It takes 20, and this has {{ residues }}."}]}),
    );
    let refused = |mut arguments: Value, words| {
        arguments["model"] = json!("stand_in");
        assert_failure(&lab.client().run(FOLD, arguments), "invalid_input", words);
    };
    refused(json!({"sequence": "MKVLEDFHIPMK:VLEDFHIPMK"}), "this has 22");
    refused(json!({"sequence": ">a\nMKVLE\n>b\nMKVLD\n"}), "2 records");
    refused(json!({"sequence": "MKVLE", "fasta_path": "MKVLE"}), "not both");
    refused(json!({"sequence": "MKVLE", "ligands": ["CCO"]}), "only for boltz");
    assert_eq!(lab.json(&["jobs"])["tasks"], json!([]));
}

#[test]
fn a_model_that_runs_out_of_gpu_memory_and_exits_0_has_failed() {
    let lab = Lab::new();
    let pattern = json!({"pattern": "ran out of memory", "kind": "gpu_out_of_memory", "message": "Fold less."});
    add_model(
        &lab,
        json!({"command": ["echo", "| WARNING: ran out of memory, skipping batch"], "failure_patterns": [pattern]}),
    );
    assert_failure(
        &lab.client().run(FOLD, json!({"sequence": "MKVLEDFHIP"})),
        "gpu_out_of_memory",
        "Fold less.",
    );
}
