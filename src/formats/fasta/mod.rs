//! Protein sequences, as people paste and save them.
//!
//! A repair is made only where the meaning is certain, and each one that drops a symbol is
//! reported. Anything else is refused with the record and the position.

mod prose;
mod record;
#[cfg(test)]
mod tests;

use std::{
    collections::{HashMap, HashSet},
    fmt::Write,
};

use serde::{Deserialize, Serialize};

use super::{decode, lines, unzip};
use crate::model::{MAX_FILE_BYTES, text};
use record::{Draft, Repairs};

pub const MAX_RECORDS: usize = 100_000;
/// HMMER's own limit, and three times the length of titin.
pub const MAX_RESIDUES: usize = 100_000;
const MAX_HEADER_CHARACTERS: usize = 10_000;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct FastaError(String);

/// At least one record. Each has a name of its own, and one chain of capital letters.
#[derive(Debug, PartialEq)]
pub struct ProteinFasta {
    pub records: Vec<Record>,
    pub warnings: Vec<String>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    /// As it was typed, without the `>`.
    pub header: String,
    pub residues: String,
}

impl ProteinFasta {
    /// Reads a file, gzipped or not.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, FastaError> {
        Self::from_text(&decode(&unzip(bytes, MAX_FILE_BYTES).map_err(FastaError)?))
    }

    pub fn from_text(input: &str) -> Result<Self, FastaError> {
        Self::read(input, Repairs::default()).map(|(fasta, _)| fasta)
    }

    /// For text in which ':' is meant to join chains. Also returns how many records were typed.
    pub(super) fn from_joined_text(input: &str) -> Result<(Self, usize), FastaError> {
        Self::read(input, Repairs::of_a_complex())
    }

    fn read(input: &str, mut repairs: Repairs) -> Result<(Self, usize), FastaError> {
        let (mut records, mut typed) = (Vec::new(), 1);
        let mut draft: Option<Draft> = None;
        for (index, line) in lines(input).enumerate() {
            let line = unwrap_line(line);
            if is_decoration(line) {
                continue;
            }
            if let Some(header) = line.strip_prefix('>') {
                let next = Draft::new(check_header(header.trim(), index + 1)?);
                if let Some(done) = draft.replace(next) {
                    typed += 1;
                    done.finish(&mut records, &mut repairs)?;
                }
            } else {
                let draft = draft.get_or_insert_with(|| Draft::new(None));
                draft.push_line(line, index + 1)?;
            }
        }
        let empty = "It is empty. Give a protein sequence, or FASTA text.";
        let last = draft.ok_or_else(|| FastaError(empty.into()))?;
        last.finish(&mut records, &mut repairs)?;

        let mut warnings = repairs.warnings();
        warnings.extend(make_names_unique(&mut records));
        Ok((Self { records, warnings }, typed))
    }

    pub fn to_text(&self) -> String {
        self.write(|_, record| {
            let description = record.header.split_once(char::is_whitespace);
            match description {
                Some((_, description)) => format!("{} {description}", record.name),
                None => record.name.clone(),
            }
        })
    }

    /// With the names `q1`, `q2` and so on, since each search engine rewrites real names in its own way.
    pub fn to_numbered_text(&self) -> String {
        self.write(|index, _| format!("q{}", index + 1))
    }

    fn write(&self, header: impl Fn(usize, &Record) -> String) -> String {
        let mut out = String::new();
        for (index, record) in self.records.iter().enumerate() {
            let _ = writeln!(out, ">{}\n{}", header(index, record), record.residues);
        }
        out
    }
}

/// The index of the record that [`ProteinFasta::to_numbered_text`] gave this name.
pub fn numbered_index(name: &str) -> Option<usize> {
    name.strip_prefix('q')?.parse::<usize>().ok()?.checked_sub(1)
}

/// Short peptides and repeats of glycine and alanine are spelled with these letters too,
/// so it takes some length and all four bases.
pub fn looks_like_nucleotides(residues: &str) -> bool {
    let bases = residues.bytes().filter(|byte| b"ACGTUN".contains(byte));
    let has_all = ["A", "C", "G", "TU"].map(|base| residues.contains(|c| base.contains(c)));
    residues.len() >= 18 && bases.count() * 10 >= residues.len() * 9 && has_all == [true; 4]
}

fn is_invisible(character: char) -> bool {
    character.is_whitespace() || matches!(character, '\u{feff}' | '\u{200b}' | '\u{ad}')
}

/// Takes off white space, and the quotes that a spreadsheet or a chat puts around a line.
fn unwrap_line(line: &str) -> &str {
    let line = line.trim_matches(is_invisible);
    let inside = |quote| line.strip_prefix(quote)?.strip_suffix(quote);
    match inside('"').or_else(|| inside('`')) {
        Some(inside) if !line.starts_with("```") => inside.trim(),
        _ => line,
    }
}

/// Lines that hold no residues: comments, a chat's code fence, and GenBank's markers.
fn is_decoration(line: &str) -> bool {
    let fence = line.strip_prefix("```");
    matches!(line, "" | "ORIGIN" | "//")
        || line.starts_with([';', '#'])
        || fence.is_some_and(|language| language.len() <= 9 && !language.contains('`'))
}

fn check_header(header: &str, line: usize) -> Result<Option<&str>, FastaError> {
    if header.chars().nth(MAX_HEADER_CHARACTERS).is_some() {
        return Err(FastaError(format!(
            "The header on line {line} is over {MAX_HEADER_CHARACTERS} characters long. \
             The sequence belongs on a line of its own."
        )));
    }
    Ok(Some(header))
}

fn make_names_unique(records: &mut [Record]) -> Option<String> {
    let mut taken: HashSet<String> = records.iter().map(|record| record.name.clone()).collect();
    let mut copies: HashMap<String, usize> = HashMap::new();
    let mut renamed = Vec::new();
    for record in records {
        let copy = copies.entry(record.name.clone()).or_default();
        *copy += 1;
        if *copy == 1 {
            continue;
        }
        while !taken.insert(format!("{}_{copy}", record.name)) {
            *copy += 1;
        }
        record.name = format!("{}_{copy}", record.name);
        renamed.push(record.name.clone());
    }
    let names = text::some_of(&renamed);
    (!renamed.is_empty()).then(|| format!("Records that repeated a name are now called {names}."))
}
