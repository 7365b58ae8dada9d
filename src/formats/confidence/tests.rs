use serde_json::json;

use super::*;

/// Straight chains, so that a residue is the more buried the nearer it lies to the middle.
fn pdb(header: &str, chains: &[&[f32]]) -> String {
    let mut text = header.to_owned();
    for (chain, values) in ('A'..).zip(chains) {
        for (index, value) in values.iter().enumerate() {
            for (name, shift) in [("CA", 0.0), ("C", 1.0)] {
                let (number, x, y) =
                    (index + 11, index as f32 * 3.8 + shift, f32::from(chain as u8) * 12.0);
                text += &format!(
                    "ATOM      1  {name:3} ALA {chain}{number:4}    {x:8.3}{y:8.3}   0.000  1.00{value:6.2}\n"
                );
            }
        }
    }
    text
}

const PEAKED: [f32; 8] = [40.0, 45.0, 60.0, 95.0, 95.0, 90.0, 70.0, 65.0];

fn assessed(text: &str, files: &[Value]) -> Result<Value, String> {
    let mut confidence = Confidence::default();
    files.iter().try_for_each(|file| confidence.read(file.to_string().as_bytes()))?;
    Ok(assess(&Structure::from_text(text)?, confidence)?.fields.into())
}

#[test]
fn plddt_on_either_scale_gives_the_same_bands_and_regions_by_residue_number() {
    let result = assessed(&pdb("", &[&PEAKED]), &[json!({"ptm": 0.5, "iptm": 0.0})]).unwrap();
    assert_eq!(
        [&result["mean_plddt"], &result["ptm"], &result["iptm"]],
        [&json!(70.0), &json!(0.5), &Value::Null]
    );
    assert_eq!(
        result["chains"][0]["plddt_bands"],
        json!({"very_high": 3, "confident": 1, "low": 2, "very_low": 2})
    );
    assert_eq!(
        result["low_confidence_regions"][0],
        json!({"chain": "A", "range": [11, 13], "mean_plddt": 48.33})
    );
    assert!(result["trust"].as_str().unwrap().contains("but not residues A 11-13"));
    let fractions =
        assessed(&pdb("", &[&PEAKED.map(|value| value / 100.0)]), &[json!({"ptm": 0.5})]);
    assert_eq!(fractions.unwrap(), result);
}

#[test]
fn b_factors_are_never_called_plddt() {
    let water = "HETATM    1  O   HOH A 101       0.000   0.000   0.000  1.00 30.00\n";
    for (text, words) in [
        (
            pdb("EXPDTA    X-RAY DIFFRACTION\nTITLE     A PREDICTION, TESTED\n", &[&PEAKED]),
            "measured",
        ),
        (pdb("", &[&PEAKED]) + water, "measured"),
        (pdb("", &[&PEAKED.map(|value| 100.0 - value)]), "doesn't say"),
        (pdb("", &[&PEAKED]).replacen("40.00", "41.00", 1), "doesn't say"),
        (pdb("TITLE     A PREDICTION\n", &[&[0.0; 8]]), "No confidence"),
    ] {
        let result = assessed(&text, &[]).unwrap();
        assert!(result["trust"].as_str().unwrap().contains(words), "{result}");
        assert!(!result.to_string().contains("plddt"), "{result}");
    }
}

#[test]
fn pae_is_averaged_within_and_between_chains_past_a_ligands_rows() {
    let ligand = "HETATM    1  C1  LIG A 101       0.000   0.000   0.000  1.00 30.00\n";
    let text = pdb("TITLE     A PREDICTION\n", &[&[90.0], &[80.0]]).replacen(
        "ATOM      1  CA  ALA B",
        &format!("{ligand}ATOM      1  CA  ALA B"),
        1,
    );
    let matrix = json!([[1, 9, 20.5], [9, 9, 9], [24.5, 9, 3]]);
    let flat = json!([1, 9, 20.5, 9, 9, 9, 24.5, 9, 3]);
    for file in [
        json!({"pae": matrix}),
        json!([{"predicted_aligned_error": matrix}]),
        json!([{"distance": flat}]),
    ] {
        let result = assessed(&text, &[file]).unwrap();
        assert_eq!(
            [
                &result["chains"][0]["mean_pae"],
                &result["chains"][1]["mean_pae"],
                &result["mean_pae"]
            ],
            [1.0, 3.0, 12.25]
        );
        assert_eq!(
            result["pae_between_chains"],
            json!([{"chains": ["A", "B"], "mean": 22.5, "min": 20.5}])
        );
        assert!(result["trust"].as_str().unwrap().contains("don't trust how its chains meet"));
    }
}

#[test]
fn a_confidence_file_of_another_prediction_is_refused() {
    for (file, words) in [
        (json!({"pae": [[1, 2], [3, 4]]}), "2 by 2, and the structure has 8"),
        (json!({"pae": [[1, 2, 3, 4]]}), "not square"),
        (json!({"pae": [[1, 2], [3]]}), "differ in length"),
        (json!({"plddt": [90, 80]}), "2 pLDDT values"),
        (json!({"plddt": vec![90; 8]}), "differs from the structure's own"),
        (json!({"score": 1}), "holds no plddt"),
    ] {
        let problem = assessed(&pdb("", &[&PEAKED]), &[file]).unwrap_err();
        assert!(problem.contains(words), "{problem}");
    }
}

#[test]
fn an_npz_whose_header_is_nested_or_huge_is_refused() {
    use std::io::Write;
    for (version, length) in [(1, 200), (1, 60_000), (2, u32::MAX)] {
        let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
        archive.start_file("pae.npy", zip::write::SimpleFileOptions::default()).unwrap();
        let length = &length.to_le_bytes()[..2 * version as usize];
        archive
            .write_all(&[b"\x93NUMPY", &[version, 0][..], length, &[b'['; 60_000]].concat())
            .unwrap();
        let problem = Confidence::default().read(archive.finish().unwrap().get_ref()).unwrap_err();
        assert!(problem.contains("not a plain array"), "{problem}");
    }
}
