//! Search hits: every engine's table read into one shape, written whole, and summarised.
//!
//! A table is read one query at a time, so memory follows the query with the most hits.

mod domain_table;
mod hit_table;
mod regions;
mod summary;
#[cfg(test)]
mod tests;

use std::{
    collections::HashSet,
    io::{self, BufRead, Read, Seek, SeekFrom, Write},
    ops::Range,
};

use serde::Serialize;

use super::fasta::{self, Record};
pub use domain_table::DomainTable;
pub use hit_table::{HitTable, StructureTable};
pub use summary::Summary;

/// NCBI's nr joins the titles of identical proteins into lines of megabytes.
const MAX_LINE_BYTES: u64 = 32 << 20;
const MAX_BYTES_PER_QUERY: u64 = 128 << 20;
/// Engines write a query's rows together, or in a few runs.
const MAX_RUNS_OF_ROWS: usize = 2_000_000;

/// One alignment. Ranges count from 1 and include both ends.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Hit {
    pub query: String,
    pub query_length: u32,
    pub target: String,
    pub description: String,
    pub query_range: [u32; 2],
    pub target_range: [u32; 2],
    /// A profile has no residues to be identical to.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub identity_percent: Option<f64>,
    pub query_coverage_percent: f64,
    pub target_coverage_percent: f64,
    /// An alignment of shapes alone has neither of these.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub evalue: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bits: Option<f64>,
    #[serde(flatten)]
    pub shape: Shape,
    #[serde(skip)]
    pub target_length: u32,
}

/// How well two structures fit, as far as the engine says.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize)]
pub struct Shape {
    /// By the query's length.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tm_score: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target_tm_score: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rmsd: Option<f64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lddt: Option<f64>,
}

#[derive(Debug, thiserror::Error)]
pub enum HitsError {
    #[error("{problem}, in the line {line:?}")]
    Line { problem: &'static str, line: String },
    #[error("{0}")]
    File(&'static str),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Write(#[from] csv::Error),
}

fn bad_line(problem: &'static str, line: &str) -> HitsError {
    let line = crate::model::text::shorten(line, 120);
    HitsError::Line { problem, line }
}

/// One engine's way of writing rows.
pub trait Dialect {
    fn query_name<'a>(&self, line: &'a str) -> Option<&'a str>;

    fn has_shapes(&self) -> bool {
        false
    }

    /// Reads all the rows of the query at `index`.
    fn hits(&self, index: usize, query: &Record, lines: &[&str]) -> Result<Vec<Hit>, HitsError>;
}

#[derive(Debug, Clone, Copy)]
pub struct Limits {
    pub top_n: usize,
    /// Targets kept for each query. Engines are asked for one more, which proves a cut.
    pub max_hits: usize,
}

/// Writes every hit to `table` and every query's regions to `regions`, in the queries' order.
pub fn digest(
    mut input: impl BufRead + Seek,
    dialect: &dyn Dialect,
    queries: &[Record],
    limits: Limits,
    table: impl Write,
    regions: impl Write,
) -> Result<Summary, HitsError> {
    let places = locate_queries(&mut input, dialect, queries.len())?;
    let width = HIT_COLUMNS.len() - if dialect.has_shapes() { 0 } else { 4 };
    let mut table = tab_separated(table, &HIT_COLUMNS[..width])?;
    let mut region_table = tab_separated(regions, &REGION_COLUMNS)?;
    let mut summary = Summary::new(limits);
    for (index, (query, places)) in queries.iter().zip(places).enumerate() {
        let text = read_places(&mut input, &places)?;
        let text = String::from_utf8_lossy(&text);
        let mut hits = dialect.hits(index, query, &text.lines().collect::<Vec<_>>())?;
        let rank = |hit: &Hit| {
            (hit.evalue, hit.bits.map(|bits| -bits), hit.shape.tm_score.map(|score| -score))
        };
        hits.sort_by(|a, b| rank(a).partial_cmp(&rank(b)).unwrap_or(std::cmp::Ordering::Equal));
        // From every hit that the engine gave, since the cut is what hides a second domain.
        let regions = regions::find(query.residues.len() as u32, &hits);
        let kept = best_targets(&hits, limits.max_hits);
        for hit in &kept {
            table.write_record(&hit.cells()[..width])?;
        }
        for region in &regions {
            region_table.write_record(region.cells(query))?;
        }
        summary.add(query, &kept, &regions, kept.len() < hits.len());
    }
    table.flush()?;
    region_table.flush()?;
    Ok(summary)
}

/// Returns false at the end of the input.
fn read_line(input: &mut impl BufRead, line: &mut Vec<u8>) -> Result<bool, HitsError> {
    line.clear();
    let count = input.take(MAX_LINE_BYTES).read_until(b'\n', line)?;
    if count as u64 == MAX_LINE_BYTES {
        return Err(HitsError::File("a line is over 32 MiB long"));
    }
    Ok(count > 0)
}

/// Finds the bytes of each query's rows, since engines with threads write queries in any order.
fn locate_queries(
    input: &mut impl BufRead,
    dialect: &dyn Dialect,
    queries: usize,
) -> Result<Vec<Vec<Range<u64>>>, HitsError> {
    let mut places = vec![Vec::<Range<u64>>::new(); queries];
    let (mut bytes, mut end, mut runs) = (Vec::new(), 0, 0);
    while read_line(input, &mut bytes)? {
        let start = end;
        end += bytes.len() as u64;
        let line = String::from_utf8_lossy(&bytes);
        if line.starts_with('#') || line.trim().is_empty() {
            continue;
        }
        let index = dialect.query_name(&line).and_then(fasta::numbered_index);
        let places = index.and_then(|index| places.get_mut(index));
        let places = places.ok_or_else(|| bad_line("no query has this name", &line))?;
        match places.last_mut() {
            Some(last) if last.end == start => last.end = end,
            _ if runs == MAX_RUNS_OF_ROWS => {
                return Err(HitsError::File("its rows aren't grouped by query"));
            }
            _ => {
                runs += 1;
                places.push(start..end);
            }
        }
    }
    Ok(places)
}

fn read_places(
    input: &mut (impl Read + Seek),
    places: &[Range<u64>],
) -> Result<Vec<u8>, HitsError> {
    if places.iter().map(|place| place.end - place.start).sum::<u64>() > MAX_BYTES_PER_QUERY {
        return Err(HitsError::File("one query's rows are over 128 MiB. Lower `evalue`"));
    }
    let mut text = Vec::new();
    for place in places {
        input.seek(SeekFrom::Start(place.start))?;
        input.take(place.end - place.start).read_to_end(&mut text)?;
    }
    Ok(text)
}

/// The hits of the first `most` targets.
fn best_targets(hits: &[Hit], most: usize) -> Vec<&Hit> {
    let mut kept = HashSet::new();
    let hits = hits.iter();
    hits.filter(|hit| kept.contains(&hit.target) || kept.len() < most && kept.insert(&hit.target))
        .collect()
}

/// What a row says, before it is checked.
struct Row<'a> {
    target: &'a str,
    description: &'a str,
    query_range: [&'a str; 2],
    target_range: [&'a str; 2],
    target_length: &'a str,
    identity_percent: Option<f64>,
    evalue: Option<f64>,
    bits: Option<f64>,
}

fn number(text: &str) -> Option<f64> {
    text.trim().parse().ok().filter(|number: &f64| number.is_finite())
}

impl Row<'_> {
    fn check(&self, query: &Record) -> Option<Hit> {
        let span = |[start, end]: [&str; 2], length: u32| {
            let (start, end): (u32, u32) = (start.parse().ok()?, end.parse().ok()?);
            let within = 1 <= start && start <= end && end <= length;
            within.then(|| ([start, end], f64::from(end - start + 1) * 100.0 / f64::from(length)))
        };
        let tenths = |percent: f64| (percent * 10.0).round() / 10.0;
        let query_length = query.residues.len() as u32;
        let target_length = self.target_length.parse().ok()?;
        let (query_range, query_coverage) = span(self.query_range, query_length)?;
        let (target_range, target_coverage) = span(self.target_range, target_length)?;
        // nr separates the titles of identical proteins with control-A.
        let description = self.description.split('\u{1}').next()?;
        Some(Hit {
            query: query.name.clone(),
            query_length,
            target: accession(self.target),
            description: description.trim().to_owned(),
            query_range,
            target_range,
            identity_percent: self.identity_percent.map(tenths),
            query_coverage_percent: tenths(query_coverage),
            target_coverage_percent: tenths(target_coverage),
            evalue: self.evalue,
            bits: self.bits,
            shape: Shape::default(),
            target_length,
        })
    }
}

/// `sp|P02135|HBB_LITCT` is `P02135`. An id of no known form stays as it is.
fn accession(id: &str) -> String {
    match id.split('|').collect::<Vec<_>>()[..] {
        ["pdb", entry, chain] if !chain.is_empty() => format!("{entry}_{chain}"),
        ["sp" | "tr" | "ref" | "gb" | "emb" | "dbj" | "lcl" | "pdb", accession, ..]
            if !accession.is_empty() =>
        {
            accession.to_owned()
        }
        _ => id.to_owned(),
    }
}

/// The last four are only for structures.
const HIT_COLUMNS: [&str; 18] = [
    "query",
    "target",
    "identity_percent",
    "query_start",
    "query_end",
    "target_start",
    "target_end",
    "evalue",
    "bits",
    "query_length",
    "target_length",
    "query_coverage_percent",
    "target_coverage_percent",
    "description",
    "tm_score",
    "target_tm_score",
    "rmsd",
    "lddt",
];
const REGION_COLUMNS: [&str; 7] =
    ["query", "start", "end", "target", "evalue", "description", "query_header"];

impl Hit {
    fn evalue_cell(&self) -> String {
        self.evalue.map_or(String::new(), |evalue| format!("{evalue:e}"))
    }

    fn cells(&self) -> [String; 18] {
        let plain = |value: Option<f64>| value.map_or(String::new(), |value| value.to_string());
        [
            cell(&self.query),
            cell(&self.target),
            plain(self.identity_percent),
            self.query_range[0].to_string(),
            self.query_range[1].to_string(),
            self.target_range[0].to_string(),
            self.target_range[1].to_string(),
            self.evalue_cell(),
            plain(self.bits),
            self.query_length.to_string(),
            self.target_length.to_string(),
            self.query_coverage_percent.to_string(),
            self.target_coverage_percent.to_string(),
            cell(&self.description),
            plain(self.shape.tm_score),
            plain(self.shape.target_tm_score),
            plain(self.shape.rmsd),
            plain(self.shape.lddt),
        ]
    }
}

/// Text that a spreadsheet won't run as a formula, on one line and in one column.
fn cell(text: &str) -> String {
    let guard = if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    format!("{guard}{}", text.replace(char::is_control, " "))
}

fn tab_separated<W: Write>(out: W, columns: &[&str]) -> csv::Result<csv::Writer<W>> {
    let mut writer = csv::WriterBuilder::new().delimiter(b'\t').from_writer(out);
    writer.write_record(columns)?;
    Ok(writer)
}
