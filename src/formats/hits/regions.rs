//! The best hit for each part of a query. A list of top hits hides a second domain behind
//! hundreds of hits to the first.

use super::{Hit, Record, cell};

/// Shorter stretches are the ragged ends of alignments, not domains.
const SHORTEST: u32 = 30;

#[derive(Debug, PartialEq)]
pub struct Region<'a> {
    pub range: [u32; 2],
    /// `None` where nothing aligns.
    pub best: Option<&'a Hit>,
}

fn length([start, end]: [u32; 2]) -> u32 {
    (end + 1).saturating_sub(start)
}

/// Each hit, best first, claims what it covers of the stretches that no better one has.
pub fn find(query_length: u32, hits: &[Hit]) -> Vec<Region<'_>> {
    let mut regions = Vec::new();
    let mut unclaimed = vec![[1, query_length]];
    for hit in hits {
        let [hit_start, hit_end] = hit.query_range;
        // A small domain, such as a zinc finger, counts if most of it is new.
        let enough = SHORTEST.min(length(hit.query_range) / 2 + 1);
        let mut left = Vec::new();
        for [start, end] in unclaimed {
            let range = [start.max(hit_start), end.min(hit_end)];
            if length(range) < enough {
                left.push([start, end]);
                continue;
            }
            regions.push(Region { range, best: Some(hit) });
            let sides = [[start, range[0] - 1], [range[1] + 1, end]];
            left.extend(sides.into_iter().filter(|&side| length(side) > 0));
        }
        unclaimed = left;
    }
    let bare = unclaimed.into_iter();
    let bare = bare.filter(|&range| hits.is_empty() || length(range) >= SHORTEST);
    regions.extend(bare.map(|range| Region { range, best: None }));
    regions.sort_by_key(|region| region.range);
    regions
}

impl Region<'_> {
    pub(super) fn cells(&self, query: &Record) -> [String; 7] {
        let of_best = |text: fn(&Hit) -> String| self.best.map(text).unwrap_or_default();
        [
            cell(&query.name),
            self.range[0].to_string(),
            self.range[1].to_string(),
            of_best(|hit| cell(&hit.target)),
            of_best(Hit::evalue_cell),
            of_best(|hit| cell(&hit.description)),
            cell(&query.header),
        ]
    }
}
