use std::io::Write;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const PDB: &str = "\
TITLE     A PEPTIDE
MODEL        1
ATOM      1  N   GLY    -1       0.000   0.000   0.000  1.00 11.00      1ABC 205
ATOM      2  CA AGLY    -1       1.400   0.000   0.000  0.50 12.00      1ABC 206
ATOM      3  CA BGLY    -1       1.500   0.000   0.000  0.50 13.00      1ABC 207
ATOM      4  C   GLY    -1       2.500   0.000   0.000  1.00 14.00      1ABC 208
HETATM    5  N   MSE     1A      3.800   0.000   0.000  1.00
HETATM    6  CA  MSE     1A      5.200   0.000   0.000
TER
HETATM    7 CA    CA   101      20.000   0.000   0.000  1.00 20.00          CA
HETATM    8  CA  ALA   102      40.000   0.000   0.000  1.00 20.00           C
ENDMDL
MODEL        2
ATOM      1  CA  TRP     1       0.000   0.000   0.000
";

const CIF: &str = "data_x
_struct.title
;A
PEPTIDE
;
loop_
_atom_site.Cartn_z _atom_site.Cartn_y _atom_site.Cartn_x _atom_site.label_comp_id _atom_site.auth_seq_id
_atom_site.label_atom_id _atom_site.B_iso_or_equiv _atom_site.pdbx_PDB_model_num
0 0 1.4 GLY -1 \"CA\" 12 1 # a comment
0 0 5.2 MSE 1 CA ? 1
0 0 9 A 1 \"O5'\" ? 1
0 0 0 TRP 1 CA ? 2
";

#[test]
fn both_formats_give_the_first_models_protein_however_they_were_saved() {
    for text in [PDB, CIF] {
        let mut gzipped = flate2::write::GzEncoder::new(Vec::new(), Default::default());
        gzipped.write_all(text.as_bytes()).unwrap();
        let utf16 = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
        let texts = [
            text.into(),
            text.replace('\n', "\r\n"),
            text.replace('\n', "\r"),
            format!("\u{feff}{text}"),
        ];
        for bytes in
            texts.map(String::into_bytes).into_iter().chain([gzipped.finish().unwrap(), utf16])
        {
            let structure = Structure::from_bytes(&bytes).unwrap();
            let [chain] = &structure.chains()[..] else { panic!("not one chain") };
            assert_eq!((chain.id, &*chain.sequence(), &*structure.title), ("A", "GM", "A PEPTIDE"));
            let alphas =
                chain.residues.iter().map(|residue| (residue.number, residue.alpha().b_factor));
            assert_eq!(Vec::from_iter(alphas), [(-1, Some(12.0)), (1, None)]);
            assert!(structure.has_more_models && is_structure(text));
        }
    }
    assert!(!is_structure(">ATOM 1.2.3.4\nMKV") && !is_structure("MKVLE"));
}

#[test]
fn a_damaged_file_is_refused_with_its_place() {
    let problem = |text: &str| Structure::from_text(text).unwrap_err();
    assert!(
        problem(&PDB[..PDB.find("0.000  0.50 12").unwrap() + 3]).contains("Line 4 is cut short")
    );
    assert!(problem(&PDB.replace("  1.400", "    nan")).contains("Line 4"));
    assert!(problem(&CIF[..CIF.find("MSE").unwrap()]).contains("Row 2"));
    assert!(problem("MKVLE").contains("no atoms"));
    assert!(problem(&CIF.replace("CA", "P")).contains("no protein"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_edit_to_a_file_makes_its_reader_panic(edits in prop::collection::vec((any::<usize>(), "[ \n;'\"_é.0-9A-Z]{0,2}"), 1..8)) {
        for text in [PDB, CIF] {
            let mut text = text.to_owned();
            for (place, new) in &edits {
                let start = text.floor_char_boundary(place % text.len());
                text.replace_range(start..text.ceil_char_boundary(start + 1), new);
            }
            for chain in Structure::from_text(&text).iter().flat_map(Structure::chains) {
                prop_assert_eq!(chain.sequence().len(), chain.residues.len());
            }
        }
    }
}

#[test]
fn no_atom_is_lost_to_a_no_break_space_or_a_colour_code() {
    let line = |number| {
        format!("ATOM      1  CA  GLY A   {number}       1.000   2.000   3.000  1.00 50.00\n")
    };
    let copied = line(1) + &line(2).replace(' ', "\u{a0}");
    assert_eq!(Structure::from_text(&copied).unwrap().amino_acids().count(), 2);
    assert!(
        Structure::from_text(&format!("{}\x1b[1m{}", line(1), line(2)))
            .unwrap_err()
            .contains("colour")
    );
}
