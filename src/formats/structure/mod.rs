//! Structures in PDB and mmCIF files. Only the first model, and each atom's first place, are read.

mod chain;
mod cif;
pub mod compare;
mod pdb;
mod residue;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

pub use chain::{Chain, Detail};
pub use residue::{Atom, Kind, Residue};

use super::{decode, lines, unzip};

/// Unzipped. A whole ribosome takes a quarter of it.
pub const MAX_BYTES: u64 = 128 << 20;
/// With water. A file of tiny rows would otherwise take gigabytes.
const MAX_RESIDUES: usize = 300_000;
const MAX_ATOMS: usize = 2_000_000;

/// What a file says of where its coordinates came from.
#[derive(Debug, Clone, Copy, Default, PartialEq, PartialOrd)]
pub enum Origin {
    #[default]
    Unstated,
    Predicted,
    Measured,
}

#[derive(Debug, Default)]
pub struct Structure {
    pub title: String,
    pub origin: Origin,
    pub has_more_models: bool,
    /// In the file's order, with ligands and water.
    pub residues: Vec<Residue>,
    atoms: usize,
}

/// One line of either format.
struct Site<'a> {
    chain: &'a str,
    number: i32,
    insertion: &'a str,
    residue: &'a str,
    is_hetero: bool,
    is_alternative: bool,
    atom: Atom,
}

/// For text that could also be FASTA.
pub fn is_structure(text: &str) -> bool {
    let is_sign = |line: &str| {
        let line = line.trim_start();
        line.starts_with("_atom_site.") || pdb::is_atom(line) && line.matches('.').count() >= 3
    };
    !text.trim_start().starts_with('>') && lines(text).any(is_sign)
}

impl Structure {
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, String> {
        Self::from_text(&decode(&unzip(bytes, MAX_BYTES)?))
    }

    pub fn from_text(text: &str) -> Result<Self, String> {
        // Text that was copied from a page has these, and PDB's columns are counted in bytes.
        if text.contains('\u{a0}') {
            return Self::from_text(&text.replace('\u{a0}', " "));
        }
        if text.contains('\x1b') {
            return Err("It has a terminal's colour codes in it. Give the file itself.".into());
        }
        let mut structure = Self::default();
        if text.bytes().take(4096).any(|byte| byte == 0) {
            return Err("It is a binary file, and only PDB and mmCIF text can be read. Convert it to one of those.".into());
        } else if lines(text).any(|line| line.trim_start().starts_with("_atom_site.")) {
            cif::read(text, &mut structure)?;
        } else {
            pdb::read(text, &mut structure)?;
        }
        if structure.residues.is_empty() {
            return Err("It has no atoms: there is no ATOM line, as in PDB, and no _atom_site table, as in mmCIF.".into());
        }
        residue::classify(&mut structure.residues);
        if structure.amino_acids().next().is_none() {
            let part = if structure.has_more_models {
                "Its first model, the only one that is read,"
            } else {
                "It"
            };
            return Err(format!("{part} has no protein: no chain of amino acids with CA atoms."));
        }
        Ok(structure)
    }

    pub fn amino_acids(&self) -> impl Iterator<Item = &Residue> {
        self.residues.iter().filter(|residue| matches!(residue.kind, Kind::Amino(_)))
    }

    /// The protein chains, in the order in which they begin.
    pub fn chains(&self) -> Vec<Chain<'_>> {
        let (mut chains, mut places) = (Vec::new(), HashMap::new());
        for residue in self.amino_acids() {
            let place = *places.entry(&residue.chain).or_insert_with(|| {
                chains.push(Chain { id: &residue.chain, residues: Vec::new() });
                chains.len() - 1
            });
            chains[place].residues.push(residue);
        }
        chains
    }

    fn claim(&mut self, origin: Origin) {
        if origin > self.origin {
            self.origin = origin;
        }
    }

    fn add_title(&mut self, words: &str) {
        for word in words.split_whitespace().take(100usize.saturating_sub(self.title.len() / 4)) {
            self.title += if self.title.is_empty() { "" } else { " " };
            self.title += &crate::model::text::shorten(word, 100);
        }
    }

    fn add(&mut self, site: Site) -> Result<(), String> {
        self.atoms += 1;
        if self.atoms > MAX_ATOMS || self.residues.len() > MAX_RESIDUES {
            return Err(format!(
                "It has over {MAX_RESIDUES} residues or {MAX_ATOMS} atoms. Give it fewer chains."
            ));
        }
        let is_same = |last: &&mut Residue| {
            (last.number, &*last.insertion, &*last.chain) == (site.number, site.insertion, site.chain)
                && (last.name == site.residue || site.is_alternative)
                // No residue is larger, and each atom is compared with those before it.
                && last.atoms.len() < 1000
        };
        match self.residues.last_mut().filter(is_same) {
            Some(last) if last.name != site.residue => {}
            Some(last) if site.is_alternative && last.atom(site.atom.name()).is_some() => {}
            Some(last) => last.atoms.push(site.atom),
            None => self.residues.push(Residue {
                chain: site.chain.into(),
                number: site.number,
                insertion: site.insertion.into(),
                name: site.residue.into(),
                is_hetero: site.is_hetero,
                kind: Kind::Other,
                atoms: vec![site.atom],
            }),
        }
        Ok(())
    }
}

fn number(text: &str) -> Option<f32> {
    text.trim().parse().ok().filter(|number: &f32| number.is_finite())
}
