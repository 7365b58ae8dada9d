//! The folding models that run on a CPU, with PyTorch.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
};

use fumehood::formats::complex::{Complex, TRASTUZUMAB};
use serde_json::json;

use crate::{
    lab::{Lab, assert_failure, assert_has, column, id, succeed, supplies},
    models::FOLD,
    search::SEARCH,
};

/// Between consecutive CA atoms of a chain, by the PDB format's columns.
fn steps(pdb: &str) -> Vec<f64> {
    let alphas = Vec::from_iter(
        pdb.lines().filter(|line| line.starts_with("ATOM") && &line[12..16] == " CA "),
    );
    let place = |line: &str, start: usize| line[start..start + 8].trim().parse::<f64>().unwrap();
    let pairs = alphas.windows(2).filter(|pair| pair[0][21..22] == pair[1][21..22]);
    pairs
        .map(|pair| {
            [30, 38, 46]
                .map(|start| (place(pair[0], start) - place(pair[1], start)).powi(2))
                .iter()
                .sum::<f64>()
                .sqrt()
        })
        .collect()
}

#[test]
#[ignore = "builds PyTorch images"]
fn flashabb_folds_trastuzumab_and_openmm_relaxes_it_for_a_structure_search() {
    supplies::images(&["flashabb", "openmm", "tmalign"]);
    let lab = Lab::new();
    let mut client = lab.client();
    let (job, told) = client.run_with_progress(
        FOLD,
        json!({"sequence": TRASTUZUMAB, "use_relax": true, "jobname": "Herceptin"}),
    );
    let result = &job["result"];
    assert_eq!(result["model"], "flashabb", "{job:#}");
    assert_eq!(
        column(&result["chains"], "sequence"),
        Complex::from_text(TRASTUZUMAB).unwrap().chains
    );
    assert!(!job.to_string().contains("plddt"), "{job:#}");
    assert!(told.contains("[folding]") && told.contains("[relaxing]"), "{told}");
    let energy =
        |when: &str| result["relaxation"][format!("energy_{when}_kj_per_mol")].as_i64().unwrap();
    assert!(energy("after") < energy("before").min(0), "{job:#}");

    let [folded, relaxed] =
        ["Herceptin_rank1.pdb", "structure"].map(|file| client.read(id(&job), file));
    assert_ne!(steps(&folded), steps(&relaxed));
    for (steps, least) in [(steps(&folded), 215), (steps(&relaxed), 223)] {
        // The light chain has two cis prolines.
        let near = steps.iter().filter(|step| (**step - 3.8).abs() < 0.25).count();
        assert!(
            steps.len() == 225
                && near >= least
                && steps.iter().all(|step| (2.7..4.2).contains(step)),
            "{steps:?}"
        );
    }

    fs::create_dir(lab.elsewhere("mine")).unwrap();
    fs::write(lab.elsewhere("mine/unrelaxed.pdb"), folded).unwrap();
    fs::copy(
        supplies::structures().join("trypsins/1A0J_A.pdb.gz"),
        lab.elsewhere("mine/trypsin.pdb.gz"),
    )
    .unwrap();
    lab.add_database("mine", &lab.elsewhere("mine"));
    let found = client
        .run(SEARCH, json!({"query": format!("task://{}/structure", id(&job)), "tool": "tmalign"}));
    let hits = &found["result"]["hits"];
    assert_eq!(
        column(hits, "target"),
        ["unrelaxed_H", "unrelaxed_L", "unrelaxed_L", "unrelaxed_H"],
        "{found:#}"
    );
    assert!(hits[0]["tm_score"].as_f64() > Some(0.98));

    assert_failure(
        &client.run(FOLD, json!({"sequence": supplies::haemoglobin()})),
        "invalid_input",
        "this isn't one",
    );
    assert_has(&lab.ok(&["doctor", "--fold"]), "flashabb folded trastuzumab's Fv");
}

fn tiny_esmfold() -> PathBuf {
    supplies::folder("tiny-esmfold", |folder: &Path| {
        for file in ["config.json", "model.safetensors"] {
            let url =
                format!("https://huggingface.co/facebook/esm2_t6_8M_UR50D/resolve/main/{file}");
            succeed(
                Command::new("curl")
                    .args(["-fsSL", "--retry", "3", "--create-dirs", &url, "-o"])
                    .arg(folder.join("esm2").join(file)),
            );
        }
        fs::write(folder.join("make.py"), include_str!("../fixtures/tiny_esmfold.py")).unwrap();
        let mount = format!("--volume={}:/w", folder.display());
        let script = "python /w/make.py /w/esm2 /w && chmod -R a+rX /w";
        succeed(Command::new("docker").args([
            "run",
            "--rm",
            "--network=none",
            &mount,
            "fumehood/esmfold",
            "sh",
            "-c",
            script,
        ]));
    })
}

#[test]
#[ignore = "builds PyTorch images"]
fn the_esmfold_runner_runs_a_tiny_model_and_doctor_sees_that_it_folds_wrongly() {
    supplies::images(&["esmfold", "flashabb"]);
    let lab = Lab::new();
    let mut client = lab.client();
    let complex = json!({"sequence": "MKTAYIAKQRQISFVKSHFSRQ:GSHMLEDPVXAFQE", "num_recycles": 1, "model": "esmfold"});
    assert_failure(
        &client.run(FOLD, complex.clone()),
        "unavailable",
        "`fumehood db fetch esmfold`",
    );
    lab.add_database("tiny", &tiny_esmfold());

    let (job, told) = client.run_with_progress(FOLD, complex);
    let result = &job["result"];
    assert_eq!(job["state"], "succeeded", "{job:#}");
    assert_eq!(
        column(&result["chains"], "sequence"),
        ["MKTAYIAKQRQISFVKSHFSRQ", "GSHMLEDPVAFQE"],
        "{job:#}"
    );
    assert!(result["mean_plddt"].as_f64() > Some(1.0) && result["ptm"].is_f64(), "{job:#}");
    assert_eq!(
        [&result["msa"]["source"], &result["pae_between_chains"][0]["chains"][1]],
        ["none", "B"]
    );
    assert_has(&told, "Pass 2 of 2");
    assert_eq!(
        client.run(FOLD, json!({"sequence": supplies::haemoglobin()}))["result"]["model"],
        "esmfold"
    );
    assert_failure(
        &client.run(FOLD, json!({"sequence": "MKVLEDFHIP".repeat(61)})),
        "invalid_input",
        "600 residues without a GPU",
    );

    let antibody = client.run(FOLD, json!({"sequence": TRASTUZUMAB, "num_recycles": 0}));
    assert_has(
        &antibody["warnings"].to_string(),
        "flashabb wasn't chosen, since it doesn't take `num_recycles`",
    );

    let doctor = lab.command(&["doctor", "--fold"]).output().unwrap();
    assert_has(
        &String::from_utf8_lossy(&doctor.stdout),
        "FAULT    fold      esmfold folded trypsin to an lDDT of 0.",
    );
}
