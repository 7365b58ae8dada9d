//! Hits and structures, as tables for people.

use serde_json::{Map, Value};

use super::show::{plain, table};
use crate::model::text;

fn range(value: &Value) -> String {
    format!("{}-{}", value[0], value[1])
}

fn evalue(value: &Value) -> String {
    format!("{:.1e}", value.as_f64().unwrap_or_default())
}

/// The sentence on what to trust, then each figure on a line.
pub fn describe_structure(result: &Map<String, Value>) -> Vec<String> {
    fn words(value: &Value) -> String {
        match value {
            Value::Object(fields) => text::list(fields.iter().map(|(name, value)| match value {
                Value::Object(_) => format!("{name} ({})", words(value)),
                _ => format!("{name} {}", words(value)),
            })),
            Value::Array(items) if items.iter().any(Value::is_object) => {
                items.iter().map(|item| format!("\n  {}", words(item))).collect()
            }
            Value::Array(items) if items.is_empty() => "none".into(),
            other => plain(other),
        }
    }
    let figures = result
        .iter()
        .filter(|(name, _)| *name != "trust")
        .map(|(name, value)| format!("{name}: {}", words(value)).replace(" \n", "\n"));
    vec![plain(&result["trust"]), figures.collect::<Vec<_>>().join("\n")]
}

pub fn describe_hits(result: &Map<String, Value>) -> Vec<String> {
    let result = Value::from(result.clone());
    let items = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let [total, engine, database] =
        ["total_hits", "engine", "database"].map(|key| plain(&result[key]));
    let hits = if total == "1" { "hit" } else { "hits" };
    let place =
        if result["database"].is_null() { String::new() } else { format!(" in {database}") };
    let mut parts = vec![format!("{total} {hits} from {engine}{place}")];
    let has_evalues = !result["hits"][0]["evalue"].is_null();
    let (score, heading) = if result["hits"][0]["tm_score"].is_null() {
        ("bits", "BITS")
    } else {
        ("tm_score", "TM-SCORE")
    };
    let hits = items(&result["hits"]).into_iter().map(|hit| {
        [
            plain(&hit["query"]),
            plain(&hit["target"]),
            if has_evalues { evalue(&hit["evalue"]) } else { plain(&hit["rmsd"]) },
            plain(&hit[score]),
            plain(&hit["identity_percent"]),
            range(&hit["query_range"]),
            text::shorten(&plain(&hit["description"]), 60),
        ]
    });
    if total != "0" {
        parts.push(table(
            [
                "QUERY",
                "TARGET",
                if has_evalues { "E-VALUE" } else { "RMSD" },
                heading,
                "IDENTITY%",
                "RANGE",
                "DESCRIPTION",
            ],
            hits,
        ));
    }
    let mut regions = Vec::new();
    for query in items(&result["queries"]) {
        let row = |range: &Value, best: String, description: String| {
            [plain(&query["query"]), self::range(range), best, description]
        };
        for region in items(&query["regions"]) {
            regions.push(row(
                &region["range"],
                plain(&region["target"]),
                text::shorten(&plain(&region["description"]), 60),
            ));
        }
        regions.extend(
            items(&query["regions_without_hits"])
                .iter()
                .map(|range| row(range, "none".into(), String::new())),
        );
    }
    parts.push(table(["QUERY", "REGION", "BEST HIT", "DESCRIPTION"], regions));
    parts
}
