//! What of a search fits in a model's context.

use serde_json::{Map, Value, json};

use super::{Hit, Limits, Record, regions::Region};
use crate::model::text::{self, shorten};

/// For the queries and the hits together. The queries may take up to a third.
const BUDGET_BYTES: usize = 8200;
/// More than the budget could hold.
const MOST_SHOWN: usize = 50;
const MOST_REGIONS: usize = 12;

pub struct Summary {
    limits: Limits,
    total_queries: usize,
    total_hits: usize,
    /// How many hits `top_n` asks for, over all queries.
    wanted: usize,
    without_hits: usize,
    cut: Vec<String>,
    queries: Vec<Value>,
    best_hits: Vec<Vec<Hit>>,
    regions_left_out: bool,
}

impl Summary {
    pub(super) fn new(limits: Limits) -> Self {
        Self {
            limits,
            total_queries: 0,
            total_hits: 0,
            wanted: 0,
            without_hits: 0,
            cut: Vec::new(),
            queries: Vec::new(),
            best_hits: Vec::new(),
            regions_left_out: false,
        }
    }

    pub(super) fn add(&mut self, query: &Record, hits: &[&Hit], regions: &[Region], cut: bool) {
        self.total_queries += 1;
        self.total_hits += hits.len();
        self.wanted += hits.len().min(self.limits.top_n);
        self.cut.extend(cut.then(|| query.name.clone()));
        self.without_hits += usize::from(hits.is_empty());
        if self.queries.len() < MOST_SHOWN {
            self.regions_left_out |= regions.len() > MOST_REGIONS;
            let regions = &regions[..regions.len().min(MOST_REGIONS)];
            self.queries.push(describe(query, hits.len(), regions));
        }
        if self.best_hits.len() < MOST_SHOWN && !hits.is_empty() {
            let best = hits.iter().copied().take(self.limits.top_n.min(MOST_SHOWN));
            self.best_hits.push(best.map(shortened).collect());
        }
    }

    /// The result's fields, and its warnings. `table` is the name of the file with every hit.
    pub fn finish(self, table: &str) -> (Map<String, Value>, Vec<String>) {
        let mut spent = 0;
        let mut fits = |item: &Value, budget: usize| {
            let first = spent == 0;
            spent += item.to_string().len() + 1;
            first || spent <= budget
        };
        let queries = self.queries.iter().take_while(|query| fits(query, BUDGET_BYTES / 3));
        let queries: Vec<&Value> = queries.collect();
        let mut spent = json!(queries).to_string().len();

        // Every query's best hit comes before any query's second.
        let ranks = (0..MOST_SHOWN).flat_map(|rank| {
            let queries = self.best_hits.iter().enumerate();
            queries.filter_map(move |(query, hits)| Some((query, hits.get(rank)?)))
        });
        let ranks = ranks.take_while(|(_, hit)| {
            spent += json!(hit).to_string().len() + 1;
            spent <= BUDGET_BYTES
        });
        let mut hits: Vec<(usize, &Hit)> = ranks.collect();
        hits.sort_by_key(|&(query, _)| query);
        let hits: Vec<&Hit> = hits.into_iter().map(|(_, hit)| hit).collect();

        let mut warnings = Vec::new();
        if !self.cut.is_empty() {
            warnings.push(format!(
                "max_hits ({}) cut the list for {}: there are more homologues, and a region may \
                 seem to have none. Raise max_hits to get them all.",
                self.limits.max_hits,
                text::some_of(&self.cut)
            ));
        }
        if hits.len() < self.wanted || queries.len() < self.total_queries || self.regions_left_out {
            warnings.push(format!(
                "Only {} hits, and the first regions of {} of {} queries, fit here. The files \
                 {table} and {table}_regions have them all.",
                hits.len(),
                queries.len(),
                self.total_queries
            ));
        }
        let fields = [
            ("total_hits", json!(self.total_hits)),
            ("total_queries", json!(self.total_queries)),
            ("queries_without_hits", json!(self.without_hits)),
            ("cut_by_max_hits", json!(!self.cut.is_empty())),
            ("hits", json!(hits)),
            ("queries", json!(queries)),
        ];
        let fields = fields.map(|(name, value)| (name.to_owned(), value));
        (Map::from_iter(fields), warnings)
    }
}

fn shortened(hit: &Hit) -> Hit {
    Hit {
        query: shorten(&hit.query, 100),
        target: shorten(&hit.target, 100),
        description: shorten(&hit.description, 110),
        ..hit.clone()
    }
}

fn describe(query: &Record, hits: usize, regions: &[Region]) -> Value {
    let with_hit = regions.iter().filter_map(|region| {
        let best = region.best?;
        let (key, score) = best
            .evalue
            .map_or(("tm_score", best.shape.tm_score), |evalue| ("evalue", Some(evalue)));
        Some(json!({
            "range": region.range,
            "target": shorten(&best.target, 100),
            "description": shorten(&best.description, 70),
            key: score,
        }))
    });
    let bare = regions.iter().filter(|region| region.best.is_none());
    json!({
        "query": shorten(&query.name, 100),
        "header": shorten(&query.header, 300),
        "length": query.residues.len(),
        "total_hits": hits,
        "regions": with_hit.collect::<Vec<_>>(),
        "regions_without_hits": bare.map(|region| region.range).collect::<Vec<_>>(),
    })
}
