//! HMMER's `--domtblout`. It gives no identities, so those come from the report's alignments.

use std::io::BufRead;

use super::{Dialect, Hit, HitsError, Record, Row, bad_line, fasta, number, read_line};

const TARGET: usize = 0;
const ACCESSION: usize = 1;
const TARGET_LENGTH: usize = 2;
const QUERY: usize = 3;
const WHOLE_EVALUE: usize = 6;
const WHOLE_BITS: usize = 7;
const DOMAIN_EVALUE: usize = 12;
const DOMAIN_BITS: usize = 13;
const PROFILE_RANGE: usize = 15;
const SEQUENCE_RANGE: usize = 17;
const DESCRIPTION: usize = 22;

pub struct DomainTable {
    cutoff: f64,
    targets_are_profiles: bool,
    /// For each query, the identity of each of its rows.
    identities: Option<Vec<Vec<f32>>>,
}

impl DomainTable {
    pub fn new(cutoff: f64, targets_are_profiles: bool) -> Self {
        Self { cutoff, targets_are_profiles, identities: None }
    }

    /// Reads a report written with `--notextw`, where each alignment is four lines: the query's
    /// profile, the matches, the target, and the posterior probabilities.
    pub fn read_alignments(
        &mut self,
        mut report: impl BufRead,
        queries: &[Record],
    ) -> Result<(), HitsError> {
        let mut identities = vec![Vec::new(); queries.len()];
        let mut query = None;
        let mut recent: [Vec<u8>; 4] = Default::default();
        let mut in_alignment = false;
        loop {
            recent.rotate_left(1);
            if !read_line(&mut report, &mut recent[3])? {
                self.identities = Some(identities);
                return Ok(());
            }
            let line = String::from_utf8_lossy(&recent[3]);
            if let Some(rest) = line.strip_prefix("Query:") {
                let index = rest.split_whitespace().next().and_then(fasta::numbered_index);
                query = index.filter(|&index| index < queries.len());
            }
            let Some(index) = query else { continue };
            if line.starts_with("Scores for complete") {
                // The table has only the last round of an iterated search.
                identities[index].clear();
            } else if line.starts_with("  == domain ") {
                in_alignment = true;
            } else if in_alignment && line.split_whitespace().skip(1).eq(["PP"]) {
                in_alignment = false;
                let [profile, target] =
                    [&recent[0], &recent[2]].map(|line| String::from_utf8_lossy(line));
                let identity = identity(&queries[index], &profile, &target);
                identities[index]
                    .push(identity.ok_or_else(|| bad_line("expected an alignment", &target))?);
            }
        }
    }

    fn read_row(
        &self,
        columns: &[&str],
        query: &Record,
        identity: Option<f32>,
        whole: bool,
    ) -> Option<Hit> {
        let range = |start: usize| [columns[start], columns[start + 1]];
        let (mut query_range, mut target_range) = (range(PROFILE_RANGE), range(SEQUENCE_RANGE));
        if self.targets_are_profiles {
            (query_range, target_range) = (target_range, query_range);
        }
        let words = [&[columns[ACCESSION]][..], &columns[DESCRIPTION..]].map(|words| match words {
            ["-"] => String::new(),
            words => words.join(" "),
        });
        let row = Row {
            target: columns[TARGET],
            description: &words.join(" "),
            query_range,
            target_range,
            target_length: columns[TARGET_LENGTH],
            identity_percent: identity.map(f64::from),
            evalue: Some(number(columns[if whole { WHOLE_EVALUE } else { DOMAIN_EVALUE }])?),
            bits: Some(number(columns[if whole { WHOLE_BITS } else { DOMAIN_BITS }])?),
        };
        row.check(query)
    }
}

impl Dialect for DomainTable {
    fn query_name<'a>(&self, line: &'a str) -> Option<&'a str> {
        line.split_whitespace().nth(QUERY)
    }

    /// HMMER's cutoff is on whole targets, and it lists their chance domains too. So a domain is
    /// a hit if it passes the cutoff alone. A target with no such domain passed as a sum, and is
    /// given as its best domain with the whole target's scores.
    fn hits(&self, index: usize, query: &Record, lines: &[&str]) -> Result<Vec<Hit>, HitsError> {
        let identities = self.identities.as_ref().map(|all| &all[index]);
        if identities.is_some_and(|identities| identities.len() != lines.len()) {
            return Err(HitsError::File("its rows don't match the report's alignments"));
        }
        let problem = "expected HMMER's 23 columns, with ranges inside the query and the target";
        let mut rows = Vec::new();
        for (row, line) in lines.iter().enumerate() {
            let columns: Vec<&str> = line.split_whitespace().collect();
            let evalue = columns.get(DESCRIPTION).and_then(|_| number(columns[DOMAIN_EVALUE]));
            rows.push((row, evalue.ok_or_else(|| bad_line(problem, line))?, columns));
        }
        let mut hits = Vec::new();
        for domains in rows.chunk_by_mut(|a, b| a.2[TARGET] == b.2[TARGET]) {
            domains.sort_by(|a, b| a.1.total_cmp(&b.1));
            let passed = domains.partition_point(|domain| domain.1 <= self.cutoff);
            for (row, _, columns) in &domains[..passed.max(1)] {
                let identity = identities.map(|identities| identities[*row]);
                let hit = self.read_row(columns, query, identity, passed == 0);
                hits.push(hit.ok_or_else(|| bad_line(problem, lines[*row]))?);
            }
        }
        Ok(hits)
    }
}

/// Identical residues over alignment columns, as BLAST counts. The query's own residues are
/// used, since an iterated search prints its profile's consensus in their place.
fn identity(query: &Record, profile: &str, target: &str) -> Option<f32> {
    let [profile, target] =
        [profile, target].map(|line| line.split_whitespace().collect::<Vec<_>>());
    let ([_, start, columns, _], [_, _, aligned, _]) = (&profile[..], &target[..]) else {
        return None;
    };
    let mut residues = query.residues.bytes().skip(start.parse::<usize>().ok()?.checked_sub(1)?);
    let identical = columns
        .bytes()
        .zip(aligned.bytes())
        .filter(|&(column, residue)| column != b'.' && residues.next() == Some(residue));
    Some(identical.count() as f32 * 100.0 / columns.len() as f32)
}
