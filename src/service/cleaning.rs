//! Turns a call's files into the ones that its tool gets, and notes what they hold.

use std::path::Path;

use crate::{
    catalog::{Facts, FileKind},
    formats::{
        a3m::Alignment,
        complex::Complex,
        decode,
        fasta::{ProteinFasta, Record},
        structure::{self, Detail, Structure},
        unzip,
    },
    jobs::queries_file,
    model::{Input, MAX_FILE_BYTES, text},
};

/// Each becomes a file. A ribosome has under a hundred.
const MAX_CHAINS: usize = 1000;

#[derive(Default)]
pub struct Inputs {
    pub files: Vec<Input>,
    pub warnings: Vec<String>,
    pub facts: Facts,
    subjects: Vec<String>,
    /// Those of a complex.
    chains: Vec<String>,
    /// The argument that holds an A3M, and the chains that it aligns to.
    aligned: Option<(String, Vec<String>)>,
}

impl Inputs {
    pub fn subject(&self) -> Option<String> {
        (!self.subjects.is_empty()).then(|| text::some_of(&self.subjects))
    }

    /// Returns its name under `/in`.
    pub fn add(
        &mut self,
        argument: &str,
        kind: FileKind,
        bytes: Vec<u8>,
        origin: Option<&Path>,
    ) -> Result<String, String> {
        if kind == FileKind::Any {
            self.subjects
                .extend(origin.and_then(Path::file_name).map(|name| name.display().to_string()));
            // Programs tell formats apart by their endings. `arguments.json` is taken.
            return Ok(self.put(
                format!("{argument}_file{}", origin.map(endings).unwrap_or_default()),
                bytes,
            ));
        }
        let plain = unzip(&bytes, MAX_FILE_BYTES)?;
        let text = decode(&plain);
        let name = origin.map_or_else(|| argument.to_owned(), name_of);
        match kind {
            FileKind::ProteinComplex => self.add_complex(argument, &text),
            FileKind::A3m => {
                let Alignment { queries, text } = Alignment::from_text(&text)?;
                self.aligned = Some((argument.to_owned(), queries));
                Ok(self.put(format!("{argument}.a3m"), text))
            }
            FileKind::Structure => {
                for (record, pdb) in self.chains_of(&name, &text)? {
                    self.put(format!("{argument}/{}.pdb", record.name), pdb);
                }
                Ok(argument.to_owned())
            }
            FileKind::ProteinQueries if structure::is_structure(&text) => {
                let (records, files): (Vec<_>, Vec<_>) =
                    self.chains_of(&name, &text)?.into_iter().unzip();
                for (number, pdb) in (1..).zip(files) {
                    self.put(format!("{argument}/q{number}.pdb"), pdb);
                }
                self.facts.structures += records.len();
                Ok(self.add_records(argument, kind, ProteinFasta { records, warnings: Vec::new() }))
            }
            _ => Ok(self.add_records(
                argument,
                kind,
                ProteinFasta::from_text(&text).map_err(|error| error.to_string())?,
            )),
        }
    }

    fn put(&mut self, name: String, bytes: impl Into<Vec<u8>>) -> String {
        self.files.push(Input { name: name.clone(), bytes: bytes.into() });
        name
    }

    fn add_records(&mut self, argument: &str, kind: FileKind, mut fasta: ProteinFasta) -> String {
        self.facts.sequences += fasta.records.len();
        self.subjects.extend(fasta.records.iter().map(|record| record.name.clone()));
        self.warnings.append(&mut fasta.warnings);
        let text = if kind == FileKind::ProteinQueries {
            self.put(
                queries_file(argument),
                serde_json::to_vec(&fasta.records).unwrap_or_default(),
            );
            fasta.to_numbered_text()
        } else {
            fasta.to_text()
        };
        self.put(format!("{argument}.fasta"), text)
    }

    fn add_complex(&mut self, argument: &str, text: &str) -> Result<String, String> {
        let complex = Complex::from_text(text)?;
        let name = self.put(format!("{argument}.fasta"), complex.to_text());
        let Complex { name: subject, chains, heavy, warnings } = complex;
        let residues = chains.iter().map(String::len).sum();
        self.facts =
            Facts { chains: chains.len(), residues, antibody: heavy.is_some(), ..self.facts };
        self.subjects.push(subject);
        self.warnings.extend(warnings);
        self.chains = chains;
        Ok(name)
    }

    /// Each usable chain, with its PDB file.
    fn chains_of(&mut self, name: &str, text: &str) -> Result<Vec<(Record, String)>, String> {
        let structure = Structure::from_text(text)?;
        let count = structure.chains().len();
        if count > MAX_CHAINS {
            return Err(format!("It has {count} chains, and the limit is {MAX_CHAINS}."));
        }
        let (chains, problems) = structure.split(name, Detail::HeavyAtoms);
        if chains.is_empty() {
            return Err(format!("It has no usable chain: {}.", text::some_of(&problems)));
        }
        if !problems.is_empty() {
            self.warnings.push(format!(
                "Some chains of {name} were left out: {}.",
                text::some_of(&problems)
            ));
        }
        Ok(chains)
    }

    pub fn check_alignment(&self) -> Result<(), String> {
        let Some((argument, queries)) = self.aligned.as_ref().filter(|_| !self.chains.is_empty())
        else {
            return Ok(());
        };
        if queries.iter().all(|query| self.chains.contains(query)) {
            return Ok(());
        }
        Err(format!(
            "`{argument}`: Its first row is not a chain that is being folded, so it is another protein's MSA."
        ))
    }
}

/// A file's name without its endings, as one word that any program takes.
pub fn name_of(path: &Path) -> String {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let stem = name.strip_suffix(&endings(path)).unwrap_or(&name);
    let word: String = stem
        .chars()
        .take(80)
        .map(|c| if c.is_ascii_alphanumeric() || "-.".contains(c) { c } else { '_' })
        .collect();
    if word.starts_with(['-', '.']) || word.is_empty() { format!("_{word}") } else { word }
}

pub fn is_ending(text: &str) -> bool {
    (1..=8).contains(&text.len())
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric())
}

/// Such as `.csv` or `.pdb.gz`. Nothing else of a caller's file name reaches a sandbox.
fn endings(path: &Path) -> String {
    let ending =
        path.extension().and_then(|ending| ending.to_str()).filter(|ending| is_ending(ending));
    match ending {
        Some("gz") if path.with_extension("").extension().is_some_and(|inner| inner != "gz") => {
            endings(&path.with_extension("")) + ".gz"
        }
        Some(ending) => format!(".{ending}"),
        None => String::new(),
    }
}
