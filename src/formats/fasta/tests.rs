use std::io::Write;

use proptest::{prelude::*, test_runner::RngSeed};

use super::*;

const SEQUENCE: &str = "VHLTPEEKSAVTALWGKVNVDEVGGEALGR";

fn residues(text: &str) -> Vec<String> {
    let fasta = ProteinFasta::from_text(text).unwrap_or_else(|error| panic!("{text:?}: {error}"));
    fasta.records.into_iter().map(|record| record.residues).collect()
}

fn refusal(text: &str) -> String {
    ProteinFasta::from_text(text).expect_err(text).to_string()
}

#[test]
fn pastes_from_chats_papers_and_spreadsheets_give_the_same_residues() {
    for text in [
        "```fasta\n>x\nVHLTPEEKSAVTALWGKVNVDEVGGEALGR\n```",
        "`VHLTPEEKSAVTALWGKVNVDEVGGEALGR`",
        "\">x\"\r\n\"VHLTPEEKSAVTALWGKVNVDEVGGEALGR\"\r\n",
        "VHLTPEEKSA\u{a0}VTALWGKVNV\u{200b}DEVGG\u{ad}EALGR",
        "ORIGIN\n  1 vhltpeeksa vtalwgkvnv\n 21 devggealgr\n//",
        "        10         20\nVHLTPEEKSA VTALWGKVNV\n        30\nDEVGGEALGR",
        "VHLTPEEKSA VTALWGKVNV 20\nDEVGGEALGR 30",
        "; a comment\n>x\tnote\t\t\nVHLT PEEKSAVTALWGKVNVDEVGGEALGR\t\t\n",
        "  >x\n  VHLTPEEKSAvtalwgkvnvDEVGGEALGR*.\n",
    ] {
        assert_eq!(residues(text), [SEQUENCE], "{text:?}");
    }
}

#[test]
fn a_utf16_file_reads_like_a_clean_one() {
    let text = format!("\u{feff}>β\r\n{SEQUENCE}\r\n");
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let fasta = ProteinFasta::from_bytes(&bytes).unwrap();
    assert_eq!(fasta.to_text(), format!(">β\n{SEQUENCE}\n"));
}

#[test]
fn words_are_never_searched_as_residues() {
    for text in [
        "insulin".to_owned(),
        "human hemoglobin beta".to_owned(),
        format!("Keratin\n{SEQUENCE}"),
        format!("HBB\n{SEQUENCE}"),
        format!("GFP\t{SEQUENCE}"),
        format!("gfp {SEQUENCE}"),
        format!(">x\n{SEQUENCE}\nplease search for this one"),
        "Met Val His Leu".to_owned(),
        "BRCA1".to_owned(),
        format!("TP53\n{SEQUENCE}"),
        format!(">x\n{SEQUENCE}\nwild type"),
    ] {
        assert!(refusal(&text).contains("words rather than"), "{text:?}");
    }
    assert!(refusal("MET-VAL-HIS-LEU").contains("three-letter"));
    assert!(refusal(&format!("seq 1\n{SEQUENCE}")).contains("'1' at position 4"));
    for id in ["P02135", "a0a0m3i6t8", "HBB_HUMAN", "1A0J", "NP_000509.1"] {
        assert!(refusal(id).contains("accession"), "{id}");
    }
}

#[test]
fn lines_without_a_header_are_joined_only_if_they_are_wrapped() {
    let long = SEQUENCE.repeat(5);
    for text in [
        format!("EGFR\n{long}"),
        format!("HEAVY CHAIN\n{SEQUENCE}"),
        format!("{long}\n\n{long}"),
        format!("{SEQUENCE}\n{long}\n{SEQUENCE}"),
        "SIINFEKL\nGILGFVFT".to_owned(),
    ] {
        assert!(refusal(&text).contains("one sequence, several"), "{text:?}");
    }
    let wrapped =
        ProteinFasta::from_text(&format!("{}\n{}\n{}", &long[..60], &long[60..122], &long[122..]))
            .unwrap();
    assert_eq!((&wrapped.records[0].residues, wrapped.warnings.len()), (&long, 1));
    assert!(refusal("id,sequence\na,MKV").contains("plain FASTA"));
}

#[test]
fn an_unknown_character_is_refused_with_its_record_and_position() {
    let message = refusal(">a\nMKV\n>b\nMK\nV?L");
    assert!(message.starts_with("Record \"b\" has '?' at position 4 (line 5)"), "{message}");
}

#[test]
fn repeats_and_short_peptides_are_not_taken_for_dna() {
    for peptide in ["GTGGAG", "GAGAGAGAGAGAGAGAGAGAGAGAGA", "ACDC"] {
        assert_eq!(residues(peptide), [peptide]);
    }
    assert!(refusal("AUGGUGCACCUGACUCCUGAGGAGAAG").contains("DNA or RNA"));
}

#[test]
fn a_new_name_never_takes_one_that_is_in_use() {
    let fasta = ProteinFasta::from_text(">a\nMK\n>a\nMK\n>a_2\nMK\n>a\nMK").unwrap();
    let names: Vec<_> = fasta.records.iter().map(|record| &record.name).collect();
    assert_eq!(names, ["a", "a_3", "a_2", "a_4"]);
}

#[test]
fn a_long_name_is_not_multiplied_by_its_chains() {
    let fasta = ProteinFasta::from_text(&format!(">{}\nMK:MK", "n".repeat(9000))).unwrap();
    assert!(fasta.records[1].name.len() < 220 && fasta.records[1].header.len() < 220);
    assert_eq!(fasta.records[0].header.len(), 9000);
}

#[test]
fn many_repairs_make_one_warning() {
    let text: String = (1..=500).map(|n| format!(">p{n}\nMKV*\n")).collect();
    let warnings = ProteinFasta::from_text(&text).unwrap().warnings;
    assert_eq!(warnings, ["Removed a stop symbol (*) from the end of p1, p2, p3 and 497 more."]);
}

#[test]
fn input_past_a_limit_is_refused() {
    let mut bomb = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    bomb.write_all(&vec![b'M'; 1 << 20]).unwrap();
    let bomb = bomb.finish().unwrap().repeat(1000);
    let message = ProteinFasta::from_bytes(&bomb).unwrap_err().to_string();
    assert!(message.contains("more than 32 MiB"), "{message}");
    assert!(refusal(&"M".repeat(MAX_RESIDUES + 1)).contains("the limit is 100000"));
    assert!(refusal(&"M:".repeat(MAX_RECORDS + 1)).contains("over 100000 sequences"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn no_letter_is_ever_dropped_or_added(body in "[A-Za-z]{25}[A-Za-z0-9 \n*.:?-]{0,40}") {
        prop_assume!(!body.contains("ORIGIN"));
        if let Ok(fasta) = ProteinFasta::from_text(&format!(">x\n{body}")) {
            let kept: String = fasta.records.iter().map(|record| &*record.residues).collect();
            let letters: String = body.chars().filter(char::is_ascii_alphabetic).collect();
            prop_assert_eq!(kept, letters.to_ascii_uppercase());
            prop_assert!(ProteinFasta::from_text(&fasta.to_numbered_text()).unwrap().warnings.is_empty());
        }
    }
}
