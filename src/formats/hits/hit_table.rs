//! Tab-separated hits: `qseqid sseqid pident length qstart qend sstart send evalue bitscore
//! qlen slen stitle`, in BLAST's names. Hits of structures have `qtmscore ttmscore rmsd lddt` before
//! the title, and `-` for any score that the engine lacks.

use super::{Dialect, Hit, HitsError, Record, Row, Shape, bad_line, number};

pub struct HitTable;

impl Dialect for HitTable {
    fn query_name<'a>(&self, line: &'a str) -> Option<&'a str> {
        line.split('\t').next()
    }

    fn hits(&self, _: usize, query: &Record, lines: &[&str]) -> Result<Vec<Hit>, HitsError> {
        let problem = "expected 13 columns, with ranges inside the query and the target";
        let hit = |line: &&str| read_row(line, query).ok_or_else(|| bad_line(problem, line));
        lines.iter().map(hit).collect()
    }
}

pub struct StructureTable;

impl Dialect for StructureTable {
    fn query_name<'a>(&self, line: &'a str) -> Option<&'a str> {
        HitTable.query_name(line)
    }

    fn has_shapes(&self) -> bool {
        true
    }

    fn hits(&self, _: usize, query: &Record, lines: &[&str]) -> Result<Vec<Hit>, HitsError> {
        let problem = "expected 17 columns, with ranges inside the query and the target";
        lines
            .iter()
            .map(|line| read_structure_row(line, query).ok_or_else(|| bad_line(problem, line)))
            .collect()
    }
}

fn read_row(line: &str, query: &Record) -> Option<Hit> {
    let columns: [&str; 13] = line.splitn(13, '\t').collect::<Vec<_>>().try_into().ok()?;
    read_columns(&columns, query).filter(|hit| hit.evalue.is_some() && hit.bits.is_some())
}

fn read_structure_row(line: &str, query: &Record) -> Option<Hit> {
    let columns: [&str; 17] = line.splitn(17, '\t').collect::<Vec<_>>().try_into().ok()?;
    let [tm_score, target_tm_score, rmsd, lddt] =
        [12, 13, 14, 15].map(|column| number(columns[column]));
    // Foldseek's estimate of a TM-score can pass 1.
    let [tm_score, target_tm_score] =
        [tm_score, target_tm_score].map(|score| score.map(|score| score.min(1.0)));
    Some(Hit {
        shape: Shape { tm_score, target_tm_score, rmsd, lddt },
        ..read_columns(&columns, query)?
    })
}

fn read_columns(columns: &[&str], query: &Record) -> Option<Hit> {
    let (target, description) = split_title(columns[1], columns.last()?);
    let row = Row {
        target,
        description,
        identity_percent: Some(number(columns[2])?),
        query_range: [columns[4], columns[5]],
        target_range: [columns[6], columns[7]],
        evalue: number(columns[8]),
        bits: number(columns[9]),
        target_length: columns[11],
    };
    row.check(query)
}

/// A title may start with the whole id, of which the id column may hold only a part.
fn split_title<'a>(id: &'a str, title: &'a str) -> (&'a str, &'a str) {
    let (word, rest) = title.split_once(char::is_whitespace).unwrap_or((title, ""));
    let prefixed = word.strip_suffix(id).is_some_and(|prefix| prefix.ends_with(['_', '|']));
    if word == id || prefixed || word.split('|').any(|part| part == id) {
        return (word, rest);
    }
    (id, title)
}
