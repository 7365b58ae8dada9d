//! The CUDA images, on a host without a GPU. They take 25 GB, so CI leaves these out.

use std::fs;

use serde_json::{Value, json};

use crate::{
    lab::{Lab, assert_has, id, supplies},
    models::{FOLD, touch},
};

fn lab_for(image: &'static str) -> Lab {
    supplies::images(&[image]);
    let lab = Lab::new();
    lab.set_policy("tools: {boltz: {gpu: none}, colabfold: {gpu: none}, alphafold2: {gpu: none}}");
    lab.add_database("demo", &supplies::proteins());
    fs::copy(
        supplies::structures().join("cytochromes/d1cih__.pdb.gz"),
        lab.work.join("template.pdb.gz"),
    )
    .unwrap();
    lab
}

/// Returns the log of a job that fails for want of real weights, and what it said of its MSAs.
fn attempt(lab: &Lab, arguments: Value) -> (String, Value) {
    let job = lab.client().run(FOLD, arguments);
    assert_eq!(job["state"], "failed", "{job:#}");
    let log = lab.ok(&["logs", id(&job)]);
    eprintln!("{log}");
    (log, serde_json::from_str(&lab.client().read(id(&job), "msa")).unwrap())
}

fn complex() -> String {
    let globin = supplies::haemoglobin().split_once('\n').unwrap().1.replace('\n', "");
    format!("{globin}:{globin}:{CYTOCHROME}")
}

const CYTOCHROME: &str = "TEFKAGSAKKGATLFKTRCLQCHTVEKGGPHKVGPNLHGIFGRHSGQAEGYSYTDANIKKNVLWDENNMSEYLTNPKKYIPGTKMAFGGLKKEKDRNDLITYLKKACE";

#[test]
#[ignore = "builds CUDA images"]
fn each_cuda_image_imports_its_framework_in_a_sandbox() {
    let lab = Lab::new();
    let torch = "import torch; assert torch.version.cuda";
    for (name, code) in [
        ("boltz", format!("{torch}; import boltz.main")),
        ("colabfold", "import jax, jax_cuda12_plugin, colabfold.batch".into()),
        ("esmfold", format!("{torch}; from transformers import EsmForProteinFolding")),
        ("flashabb", format!("{torch}; import flash_abb")),
    ] {
        lab.ok(&["image", "build", "--cuda", name]);
        let fields = json!({"image": format!("fumehood/{name}"), "env": {"NUMBA_CACHE_DIR": "/tmp"}, "resources": {"memory": "4GiB"}});
        assert_has(
            &lab.inside(&format!("python -c '{code}; print(\"imported\")'"), fields),
            "imported",
        );
    }
}

#[test]
#[ignore = "builds CUDA images"]
fn colabfold_takes_its_command_line_and_inputs_as_far_as_its_weights() {
    let lab = lab_for("colabfold");
    let names = (1..=5)
        .flat_map(|model| {
            ["", "_ptm", "_multimer_v3"].map(|kind| format!("params_model_{model}{kind}.npz"))
        })
        .collect::<Vec<_>>();
    touch(&lab.elsewhere("weights"), &Vec::from_iter(names.iter().map(String::as_str)));
    lab.add_database("weights", &lab.elsewhere("weights"));
    for arguments in [
        json!({"sequence": complex(), "model": "colabfold", "seed": 7, "num_recycles": 1}),
        json!({"sequence": CYTOCHROME, "model": "alphafold2", "num_models": 2, "templates": "template.pdb.gz"}),
        json!({"sequence": CYTOCHROME, "model": "colabfold", "msa_database": "none"}),
    ] {
        let (log, msa) = attempt(&lab, arguments);
        assert_has(&log, "get_model_haiku_params");
        assert!(msa["depth"]["A"].as_u64() >= Some(1), "{msa}");
    }
}

#[test]
#[ignore = "builds CUDA images"]
fn boltz_takes_its_command_line_and_inputs_as_far_as_its_weights() {
    let (lab, weights) = (lab_for("boltz"), |lab: &Lab| lab.elsewhere("weights"));
    fs::create_dir(weights(&lab)).unwrap();
    fs::write(weights(&lab).join("boltz2_conf.ckpt"), "not a checkpoint").unwrap();
    // Boltz can't read any input without its library of residues, so a stand-in is made from RDKit's.
    fs::write(weights(&lab).join("make.py"), include_str!("../fixtures/boltz_residues.py"))
        .unwrap();
    lab.docker(&[
        "run",
        "--rm",
        "--network=none",
        &format!("--volume={}:/w", weights(&lab).display()),
        "fumehood/boltz",
        "python",
        "/w/make.py",
        "/w/mols",
    ]);
    lab.add_database("weights", &weights(&lab));
    for arguments in [
        json!({"sequence": complex(), "model": "boltz", "ligands": ["CC(=O)O[C@H]1CC/C=C\\CC1"], "ligand_codes": ["gly"], "seed": 7}),
        json!({"sequence": CYTOCHROME, "model": "boltz", "msa_database": "none", "num_models": 2, "templates": "template.pdb.gz"}),
    ] {
        let (log, _) = attempt(&lab, arguments);
        assert_has(&log, "Running structure prediction for 1 input");
        assert_has(&log, "load_from_checkpoint");
    }
}
