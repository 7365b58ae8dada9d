//! Real models' output files. They are other people's, so they lie outside the project.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use serde_json::{Value, json};

use crate::{
    lab::{Lab, assert_failure},
    structures::ASSESS,
};

/// Each pattern names one file under `folder`.
fn assess(lab: &Lab, folder: &Path, patterns: &[&str]) -> Value {
    let mut arguments = json!({});
    for (argument, pattern) in ["structure", "confidence", "pae"].into_iter().zip(patterns) {
        let (inner, pattern) = pattern.rsplit_once('/').unwrap_or(("", pattern));
        let mut files = fs::read_dir(folder.join(inner)).unwrap().flatten();
        let file = files.find(|file| {
            fumehood::model::text::matches_pattern(pattern, file.file_name().to_str().unwrap())
        });
        fs::copy(
            file.unwrap_or_else(|| panic!("no {pattern}")).path(),
            lab.work.join(format!("{argument}.dat")),
        )
        .unwrap();
        arguments[argument] = json!(format!("{argument}.dat"));
    }
    lab.client().run(ASSESS, arguments)
}

#[test]
#[ignore = "needs FUMEHOOD_CORPUS"]
fn each_models_real_output_gives_its_known_values() {
    let corpus = env::var_os("FUMEHOOD_CORPUS")
        .expect("FUMEHOOD_CORPUS must name the folder that holds `outputs`");
    let (lab, folder) = (Lab::new(), PathBuf::from(corpus).join("outputs"));
    let cases: [(&[&str], Option<u64>, &str); 12] = [
        (&["colabfold/pdl1*.pdb", "colabfold/pdl1*.json"], Some(209), "96.99"),
        (&["colabfold/ERR*.pdb"], Some(130), "90.92"),
        (&["colabfold/ERR*.cif"], Some(130), "90.92"),
        (&["boltz/pdl1*", "boltz/confidence*", "boltz/pae*"], Some(209), "95.21"),
        (
            &["boltz/monomer/0*", "boltz/monomer/confidence*", "boltz/monomer/plddt*"],
            Some(413),
            "93.44",
        ),
        (&["alphafold2/ranked*", "alphafold2/ranking*"], Some(36), "85.93"),
        (&["afdb/AF*"], Some(16), "72.08"),
        (&["afdb/P9*"], Some(199), "82.23"),
        (&["esmfold/*short.pdb"], None, "74"),
        (&["esmfold/*medium.pdb"], None, "72"),
        (&["esmfold/multimer*"], Some(286), "83"),
        (&["chai1/pred*", "chai1/scores*"], None, "72.46"),
    ];
    for (files, residues, plddt) in cases {
        let job = assess(&lab, &folder, files);
        let (result, digits) = (&job["result"], plddt.split('.').nth(1).map_or(0, str::len));
        assert_eq!(
            format!("{:.digits$}", result["mean_plddt"].as_f64().unwrap_or_default()),
            plddt,
            "{files:?}: {job:#}"
        );
        assert!(residues.is_none_or(|count| result["residues"] == count), "{files:?}: {job:#}");
        let chains = result["chains"].as_array().unwrap().len();
        assert!(residues != Some(209) && residues != Some(286) || chains == 2, "{files:?}");
        assert_eq!(
            result.get("iptm").is_some(),
            chains > 1 && files.len() > 1,
            "{files:?}: {job:#}"
        );
    }
    assert_failure(
        &assess(&lab, &folder, &["boltz/monomer/0*", "boltz/confidence*"]),
        "invalid_input",
        "scores 2 chains",
    );
    for structure in ["afdb/AF*", "afdb/P9*"] {
        assert_failure(
            &assess(&lab, &folder, &[structure, "afdb/sample*"]),
            "invalid_input",
            "146 by 146",
        );
    }
}
