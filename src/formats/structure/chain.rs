//! One protein chain, and a PDB file of it that every program reads alike.

use std::fmt::Write;

use super::{Residue, Structure, residue::AMINO_ACIDS};
use crate::formats::fasta::Record;

/// Programs that compare shapes need a few residues, and PDB's columns hold only so many.
const USABLE_LENGTHS: std::ops::RangeInclusive<usize> = 6..=9999;

pub struct Chain<'a> {
    pub id: &'a str,
    pub residues: Vec<&'a Residue>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Backbone,
    HeavyAtoms,
}

impl Structure {
    /// Each usable chain with its PDB file, and what is wrong with each other. Where there are
    /// several, a chain's name is `name` and its id.
    pub fn split(&self, name: &str, detail: Detail) -> (Vec<(Record, String)>, Vec<String>) {
        let (chains, mut usable, mut problems) = (self.chains(), Vec::new(), Vec::new());
        for (number, chain) in (1..).zip(&chains) {
            let is_word = (1..=8).contains(&chain.id.len())
                && chain.id.chars().all(|c| c.is_ascii_alphanumeric());
            let name = match chains.len() {
                1 => name.to_owned(),
                _ if is_word => format!("{name}_{}", chain.id),
                _ => format!("{name}_chain-{number}"),
            };
            match chain.to_pdb(&self.title, detail) {
                Ok(pdb) => usable
                    .push((Record { header: name.clone(), name, residues: chain.sequence() }, pdb)),
                Err(problem) => problems.push(problem),
            }
        }
        (usable, problems)
    }
}

impl Chain<'_> {
    pub fn sequence(&self) -> String {
        self.residues.iter().map(|residue| residue.letter()).collect()
    }

    /// It becomes chain A, numbered from 1, of standard residues, and moved near the origin.
    pub fn to_pdb(&self, title: &str, detail: Detail) -> Result<String, String> {
        let length = self.residues.len();
        if !USABLE_LENGTHS.contains(&length) {
            let (least, most) = USABLE_LENGTHS.into_inner();
            return Err(format!(
                "chain {} has {length} residues, and {least} to {most} are needed",
                self.id
            ));
        }
        let name_of = |residue: &Residue| {
            AMINO_ACIDS
                .iter()
                .find(|(_, letter)| *letter == residue.letter())
                .map_or("UNK", |(name, _)| name)
        };
        let title: String =
            title.chars().filter(|c| c.is_ascii_graphic() || *c == ' ').take(70).collect();
        let mut text = format!("TITLE     {title}\n");
        for (line, residues) in self.residues.chunks(13).enumerate() {
            let names = Vec::from_iter(residues.iter().map(|residue| name_of(residue))).join(" ");
            let _ = writeln!(text, "SEQRES{:4} A{length:5}  {names}", line + 1);
        }
        let (origin, mut serial) = (self.residues[0].alpha().place.map(f32::round), 0);
        for (number, residue) in (1..).zip(&self.residues) {
            let name = name_of(residue);
            let with_side_chain = detail == Detail::HeavyAtoms && residue.name == name;
            let kept = residue.heavy_atoms().filter(|atom| {
                with_side_chain || ["N", "CA", "C", "O", "CB"].contains(&atom.name())
            });
            for atom in kept.filter(|atom| (1..=3).contains(&atom.name().len())) {
                let [x, y, z] = [0, 1, 2].map(|axis| atom.place[axis] - origin[axis]);
                if [x, y, z].iter().any(|value| value.abs() > 999.0) {
                    return Err(format!("chain {} is over 999 Å across", self.id));
                }
                serial = serial % 99_999 + 1;
                let (atom, element) = (atom.name(), &atom.name()[..1]);
                let _ = writeln!(
                    text,
                    "ATOM  {serial:5}  {atom:3} {name} A{number:4}    {x:8.3}{y:8.3}{z:8.3}  1.00  0.00           {element}  "
                );
            }
        }
        Ok(text + "TER\nEND\n")
    }
}
