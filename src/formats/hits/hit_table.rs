//! Tab-separated hits: `qseqid sseqid pident length qstart qend sstart send evalue bitscore
//! qlen slen stitle`, in BLAST's names.

use super::{Dialect, Hit, HitsError, Record, Row, bad_line, number};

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

fn read_row(line: &str, query: &Record) -> Option<Hit> {
    let columns: [&str; 13] = line.splitn(13, '\t').collect::<Vec<_>>().try_into().ok()?;
    let (target, description) = split_title(columns[1], columns[12]);
    let row = Row {
        target,
        description,
        identity_percent: Some(number(columns[2])?),
        query_range: [columns[4], columns[5]],
        target_range: [columns[6], columns[7]],
        evalue: columns[8],
        bits: columns[9],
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
