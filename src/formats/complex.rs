//! The chains that are folded together, and whether they are an antibody's.

use std::sync::LazyLock;

use regex::Regex;

use super::fasta::ProteinFasta;

/// An antibody's Fv, to try a model on.
pub const TRASTUZUMAB: &str = include_str!("trastuzumab.fa");
/// Each has a letter for its name.
const MAX_CHAINS: usize = 26;

#[derive(Debug)]
pub struct Complex {
    pub name: String,
    /// Of the twenty amino acids and X.
    pub chains: Vec<String>,
    /// If it is an antibody's Fv, the place of its heavy chain.
    pub heavy: Option<usize>,
    pub warnings: Vec<String>,
}

impl Complex {
    pub fn from_text(text: &str) -> Result<Self, String> {
        let (fasta, typed) =
            ProteinFasta::from_joined_text(text).map_err(|error| error.to_string())?;
        let (mut warnings, count) = (fasta.warnings, fasta.records.len());
        let name = fasta.records[0].header.split_whitespace().next().unwrap_or("query");
        let name = if name == "query_chain1" { "query" } else { name }.to_owned();
        let mut chains: Vec<String> =
            fasta.records.into_iter().map(|record| record.residues).collect();
        let heavy = match &chains[..] {
            [first, second] if is_heavy(first) && is_light(second) => Some(0),
            [first, second] if is_light(first) && is_heavy(second) => Some(1),
            _ => None,
        };
        if typed > 1 && heavy.is_none() {
            return Err(format!(
                "It has {typed} records, which could be one complex or {typed} proteins. Join a \
                 complex's chains with ':' in one record, or make one call for each protein."
            ));
        }
        if count > MAX_CHAINS {
            return Err(format!("It has {count} chains, and the limit is {MAX_CHAINS}."));
        }
        if chains.iter().any(|chain| chain.contains(['B', 'J', 'O', 'U', 'Z'])) {
            warnings.push("No model knows B, J, O, U or Z, so U was folded as C, O as K, and the others as unknown (X).".into());
            for chain in &mut chains {
                *chain = as_models_know_it(chain);
            }
        }
        if chains.iter().any(|chain| chain.contains('X')) {
            warnings.push("Most models give an unknown residue (X) no atoms, which leaves a gap in the structure.".into());
        }
        Ok(Self { name, chains, heavy, warnings })
    }

    /// FASTA, with the chains named A, B and so on. An antibody's are also called heavy and light.
    pub fn to_text(&self) -> String {
        let record = |(place, (name, chain)): (usize, (char, &String))| {
            let role =
                self.heavy.map_or("", |heavy| if heavy == place { " heavy" } else { " light" });
            format!(">{name}{role}\n{chain}\n")
        };
        ('A'..).zip(&self.chains).enumerate().map(record).collect()
    }
}

/// An MSA's rows get the same, so that its query still equals its chain.
pub(super) fn as_models_know_it(residues: &str) -> String {
    residues.replace('U', "C").replace('O', "K").replace(['B', 'J', 'Z'], "X")
}

// A variable domain is known by what IMGT numbers 23, 41, 104 and 118 to 121: its two cysteines,
// its tryptophan, and the motif that follows the third loop.
fn is_heavy(chain: &str) -> bool {
    static HEAVY: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^.{12,26}C.{9,19}W[VILFYMAG].{50,68}[YFHSCN].C.{2,70}(WG.G|W[SD].GT|[RLG]G.GT).{2,14}$").expect("it is valid")
    });
    HEAVY.is_match(chain)
}

fn is_light(chain: &str) -> bool {
    static LIGHT: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new("^.{12,26}C.{8,20}W[YFLHVCI].{44,60}[YFHS].C.{4,18}F[GS].G.{2,14}$")
            .expect("it is valid")
    });
    LIGHT.is_match(chain)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_antibody_is_known_in_either_order_as_two_records_or_one() {
        let Complex { chains, heavy, .. } = Complex::from_text(TRASTUZUMAB).unwrap();
        assert_eq!(heavy, Some(0));
        let turned = Complex::from_text(&format!(
            "{}:{}",
            chains[1].to_lowercase(),
            chains[0].to_lowercase()
        ))
        .unwrap();
        assert_eq!(turned.to_text(), format!(">A light\n{}\n>B heavy\n{}\n", chains[1], chains[0]));
        assert_eq!((&*turned.name, turned.warnings), ("query", vec![]));

        let with_constant_region = format!("{}ASTKGPSVFPLAPSSKSTSGG:{}", chains[0], chains[1]);
        for other in [chains[0].clone(), format!("{0}:{0}", chains[0]), with_constant_region] {
            assert_eq!(Complex::from_text(&other).unwrap().heavy, None);
        }
    }

    #[test]
    fn several_records_are_never_guessed_to_be_a_complex() {
        assert!(Complex::from_text(">a\nMKVLE\n>b\nMKVLD").unwrap_err().contains("2 records"));
        assert_eq!(Complex::from_text(">a\nMKULE:MKVLB").unwrap().chains, ["MKCLE", "MKVLX"]);
    }
}
