//! One record, from its raw lines to clean chains.

use std::collections::BTreeMap;

use super::{
    FastaError, MAX_RECORDS, MAX_RESIDUES, Record, is_invisible, looks_like_nucleotides, prose,
};
use crate::model::text;

/// A name is copied into every chain and every hit. The header keeps the whole of it.
const MAX_NAME_CHARACTERS: usize = 200;

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Repair {
    Stop,
    Dot,
    Gaps,
    Numbers,
    Chains,
    Joined,
}

/// The names of the records that had each repair, so that thousands make one warning.
#[derive(Default)]
pub struct Repairs {
    made: BTreeMap<Repair, Vec<String>>,
    chains_stay_together: bool,
}

impl Repairs {
    pub fn of_a_complex() -> Self {
        Self { chains_stay_together: true, ..Self::default() }
    }

    pub fn warnings(&self) -> Vec<String> {
        let warning = |(repair, names): (&Repair, &Vec<String>)| {
            let names = text::some_of(names);
            match repair {
                Repair::Stop => format!("Removed a stop symbol (*) from the end of {names}."),
                Repair::Dot => format!("Removed a full stop (.) from the end of {names}."),
                Repair::Gaps => format!("Removed alignment gaps (- or .) from {names}."),
                Repair::Numbers => format!("Removed position numbers from {names}."),
                Repair::Joined => {
                    "Read the lines as one sequence, since no '>' line parts them.".into()
                }
                Repair::Chains => format!("Split {names} at ':', and took each chain alone."),
            }
        };
        self.made.iter().map(warning).collect()
    }
}

pub struct Draft {
    header: Option<String>,
    name: String,
    /// Capital letters, and the symbols `* . - :` whose meaning depends on what follows.
    symbols: String,
    letters: usize,
    numbered: bool,
    lower_case: bool,
    /// Kept only where there is no header.
    line_lengths: Vec<usize>,
}

impl Draft {
    pub fn new(header: Option<&str>) -> Self {
        let name = header.and_then(|header| header.split_whitespace().next());
        Self {
            header: header.map(str::to_owned),
            name: text::shorten(name.unwrap_or("query"), MAX_NAME_CHARACTERS),
            symbols: String::new(),
            letters: 0,
            numbered: false,
            lower_case: false,
            line_lengths: Vec::new(),
        }
    }

    fn refuse(&self, problem: impl std::fmt::Display) -> FastaError {
        match self.header {
            Some(_) => FastaError(format!("Record {:?} {problem}", text::shorten(&self.name, 60))),
            None => FastaError(format!("The sequence {problem}")),
        }
    }

    pub fn push_line(&mut self, line: &str, line_number: usize) -> Result<(), FastaError> {
        if self.header.is_none() && self.letters == 0 {
            if prose::is_identifier(line) {
                return Err(FastaError(format!(
                    "{line:?} looks like an accession or an id, and this server doesn't look \
                     them up. Give the sequence itself."
                )));
            }
            if prose::is_label(line) {
                return Err(self.refuse_words(line, line_number));
            }
        }
        if prose::is_words(line) || self.letters > 0 && !self.lower_case && prose::is_note(line) {
            return Err(self.refuse_words(line, line_number));
        }
        self.lower_case |= line.contains(|c: char| c.is_ascii_lowercase());
        let (letters_before, symbols_before) = (self.letters, self.symbols.len());
        for word in line.split(is_invisible) {
            // A number below the count so far is no position: it is part of a label, as in "seq 1".
            if word.parse().is_ok_and(|position: usize| position >= self.letters) {
                self.numbered = true;
                continue;
            }
            for character in word.chars() {
                match character {
                    'A'..='Z' | 'a'..='z' => self.letters += 1,
                    '*' | '.' | '-' | ':' => {}
                    _ if self.header.is_none()
                        && (character.is_control() || "{,;".contains(character)) =>
                    {
                        return Err(FastaError(format!(
                            "It has {character:?} on line {line_number}, like a document or a table. Save it as plain FASTA text."
                        )));
                    }
                    _ => {
                        return Err(self.refuse(format_args!(
                            "has {character:?} at position {} (line {line_number}), which is not \
                             an amino acid. Correct it, or use X for an unknown residue.",
                            self.letters + 1
                        )));
                    }
                }
                self.symbols.push(character.to_ascii_uppercase());
            }
        }
        if self.header.is_none() && self.letters > letters_before {
            self.line_lengths.push(self.symbols.len() - symbols_before);
        }
        Ok(())
    }

    fn refuse_words(&self, line: &str, line_number: usize) -> FastaError {
        self.refuse(format_args!(
            "has words rather than one-letter residues on line {line_number}: {:?}. \
             Give each residue as one letter. A name goes on a line of its own that starts with '>'.",
            text::shorten(line, 40)
        ))
    }

    pub fn finish(
        self,
        records: &mut Vec<Record>,
        repairs: &mut Repairs,
    ) -> Result<(), FastaError> {
        if self.letters == 0 {
            return Err(self.refuse("has no residues. They go on the lines below the '>' line."));
        }
        let chains = self.symbols.matches(':').count() + 1;
        if records.len() + chains > MAX_RECORDS {
            return Err(FastaError(format!("It has over {MAX_RECORDS} sequences. Split it.")));
        }
        let mut made = Vec::new();
        if !self.numbered && self.line_lengths.len() > 1 {
            if !prose::is_wrapped(&self.line_lengths) {
                return Err(FastaError(
                    "Its lines could be one sequence, several, or a title and a sequence. Put a line \
                     with '>' and a name above each sequence."
                        .into(),
                ));
            }
            made.push(Repair::Joined);
        }
        made.extend(self.numbered.then_some(Repair::Numbers));
        made.extend((chains > 1 && !repairs.chains_stay_together).then_some(Repair::Chains));
        for (index, symbols) in self.symbols.split(':').enumerate() {
            let (name, place) = match (chains, index + 1) {
                (1, _) => (self.name.clone(), String::new()),
                (_, n) => (format!("{}_chain{n}", self.name), format!("(chain {n}) ")),
            };
            let residues = clean_chain(symbols, &mut made)
                .map_err(|problem| self.refuse(format_args!("{place}{problem}")))?;
            // The first chain keeps the header, so that many chains can't multiply its size.
            let header = self.header.as_ref().filter(|_| index == 0);
            records.push(Record { header: header.unwrap_or(&name).clone(), name, residues });
        }
        made.sort_unstable();
        made.dedup();
        for repair in made {
            repairs.made.entry(repair).or_default().push(self.name.clone());
        }
        Ok(())
    }
}

fn clean_chain(symbols: &str, made: &mut Vec<Repair>) -> Result<String, String> {
    let body = symbols.trim_end_matches(['*', '.', '-']);
    let ending = &symbols[body.len()..];
    made.extend(ending.contains('*').then_some(Repair::Stop));
    if ending == "." && !body.contains('.') {
        made.push(Repair::Dot);
    } else if ending.contains('.') {
        made.push(Repair::Gaps);
    }
    made.extend((body.contains('.') || symbols.contains('-')).then_some(Repair::Gaps));

    let residues = body.replace(['.', '-'], "");
    if residues.is_empty() {
        return Err("is empty. Put one ':' between chains, and none at either end.".into());
    }
    if let Some(index) = residues.find('*') {
        return Err(format!(
            "has a stop symbol (*) at position {}. Cut the sequence there, or check its \
             reading frame.",
            index + 1
        ));
    }
    if looks_like_nucleotides(&residues) {
        return Err("looks like DNA or RNA. Translate it to protein first.".into());
    }
    if prose::is_three_letter_code(&residues) {
        return Err("is in three-letter codes. Use one letter for each residue.".into());
    }
    if residues.len() > MAX_RESIDUES {
        let length = residues.len();
        return Err(format!("has {length} residues, and the limit is {MAX_RESIDUES}."));
    }
    Ok(residues)
}
