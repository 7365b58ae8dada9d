use serde_json::{Value, json};

use super::*;

const LIMITS: Limits = Limits { top_n: 20, max_hits: 1000 };

struct Digested {
    result: Value,
    warnings: Vec<String>,
    table: String,
}

fn query(name: &str, residues: &str) -> Record {
    Record { name: name.into(), header: name.into(), residues: residues.into() }
}

fn read(
    text: &str,
    dialect: &dyn Dialect,
    queries: &[Record],
    limits: Limits,
) -> Result<Digested, HitsError> {
    let mut table = Vec::new();
    let summary = digest(io::Cursor::new(text), dialect, queries, limits, &mut table, io::sink())?;
    let (result, warnings) = summary.finish("hits");
    Ok(Digested { result: result.into(), warnings, table: String::from_utf8(table).unwrap() })
}

fn row(query: usize, target: &str, [start, end]: [u32; 2], evalue: f64, title: &str) -> String {
    format!(
        "q{query}\t{target}\t52.899\t9\t{start}\t{end}\t3\t140\t{evalue:e}\t151\t0\t140\t{title}\n"
    )
}

#[test]
fn every_way_of_naming_a_target_gives_one_form() {
    let queries = [query("hbb", &"A".repeat(146))];
    let expected = json!({
        "query": "hbb", "query_length": 146, "target": "P02135", "description": "Hemoglobin",
        "query_range": [9, 146], "target_range": [3, 140], "identity_percent": 52.9,
        "query_coverage_percent": 94.5, "target_coverage_percent": 98.6, "evalue": 3.6e-48, "bits": 151.0,
    });
    for (id, title) in [
        ("sp|P02135|HBB_LITCT", "Hemoglobin "),
        ("sp|P02135|HBB_LITCT", "sp|P02135|HBB_LITCT Hemoglobin"),
        ("P02135", "sp|P02135|HBB_LITCT Hemoglobin\u{1}another title"),
    ] {
        let digested = read(&row(1, id, [9, 146], 3.6e-48, title), &HitTable, &queries, LIMITS);
        assert_eq!(digested.unwrap().result["hits"][0], expected, "{id} {title}");
    }
}

#[test]
fn a_second_domain_shows_behind_hundreds_of_better_hits() {
    let mut text: String =
        (0..300).map(|n| row(1, &format!("k{n}"), [5, 270], 1e-80, "kinase")).collect();
    text += &row(1, "globin", [265, 340], 1e-9, "half a globin");
    let digested = read(&text, &HitTable, &[query("fusion", &"A".repeat(400))], LIMITS).unwrap();
    let summary = &digested.result["queries"][0];
    assert_eq!(summary["regions"][0]["target"], "k0");
    assert_eq!(summary["regions"][1]["target"], "globin");
    assert_eq!(summary["regions"][1]["range"], json!([271, 340]));
    assert_eq!(summary["regions_without_hits"], json!([[341, 400]]));
    assert_eq!(digested.result["hits"].as_array().unwrap().len(), 20);

    let cut = read(
        &text,
        &HitTable,
        &[query("fusion", &"A".repeat(400))],
        Limits { max_hits: 5, ..LIMITS },
    );
    assert_eq!(cut.unwrap().result["queries"][0]["regions"], summary["regions"]);
}

#[test]
fn a_cut_is_reported_only_when_a_target_was_dropped() {
    let text = [("a", 1e-9), ("b", 1e-7), ("a", 1e-5)]
        .map(|(id, evalue)| row(1, id, [1, 9], evalue, ""))
        .concat();
    let queries = [query("x", "AAAAAAAAA")];
    let whole = read(&text, &HitTable, &queries, Limits { max_hits: 2, ..LIMITS }).unwrap();
    assert!(whole.warnings.is_empty());
    let cut = read(&text, &HitTable, &queries, Limits { max_hits: 1, ..LIMITS }).unwrap();
    assert_eq!(cut.result["total_hits"], 2);
    assert!(cut.warnings[0].starts_with("max_hits (1) cut the list for x"));
}

#[test]
fn thousands_of_queries_in_any_order_make_a_small_summary_and_an_ordered_table() {
    let queries: Vec<_> = (1..=2000).map(|n| query(&format!("p{n}"), "AAAAAAAAA")).collect();
    let rows =
        |target| (1..=2000).rev().map(move |n| row(n, target, [1, 9], 1e-9, &"long ".repeat(99)));
    let text: String = rows("a").chain(rows("b")).collect();
    let digested = read(&text, &HitTable, &queries, LIMITS).unwrap();
    assert!(digested.result.to_string().len() < 9000);
    assert_eq!(digested.result["total_hits"], 4000);
    let names: Vec<_> =
        digested.table.lines().map(|line| line.split('\t').next().unwrap()).collect();
    assert_eq!((&names[..4], names[4000]), (&["query", "p1", "p1", "p2"][..], "p2000"));
}

#[test]
fn a_name_is_never_a_formula_in_the_table() {
    let text = row(1, "@t", [1, 9], 1e-9, "=cmd|x\ty");
    let table = read(&text, &HitTable, &[query("=1+1", "AAAAAAAAA")], LIMITS).unwrap().table;
    let cells: Vec<_> = table.lines().nth(1).unwrap().split('\t').collect();
    assert_eq!([cells[0], cells[1], cells[13]], ["'=1+1", "'@t", "'=cmd|x y"]);
}

#[test]
fn a_broken_row_is_an_error_and_never_skipped() {
    let queries = [query("x", "AAAAAAAAA")];
    for text in
        ["q1\tcut short".to_owned(), row(2, "t", [1, 9], 1.0, ""), row(1, "t", [1, 10], 1.0, "")]
    {
        assert!(read(&text, &HitTable, &queries, LIMITS).is_err(), "{text}");
    }
}

fn domain(target: &str, whole: f64, own: f64) -> String {
    format!(
        "{target} - 50 q1 - 6 {whole:e} 40.0 0.1 1 1 1e-9 {own:e} 20.0 0.1 2 6 3 7 1 9 0.9 some  protein\n"
    )
}

#[test]
fn chance_domains_are_dropped_and_no_target_is_lost() {
    let text = [
        domain("a", 1e-30, 2.0),
        domain("a", 1e-30, 1e-29),
        domain("b", 1e-5, 0.1),
        domain("b", 1e-5, 0.2),
    ];
    let table = DomainTable::new(1e-3, true);
    let result = read(&text.concat(), &table, &[query("x", "MKVLEAG")], LIMITS).unwrap().result;
    let hits = result["hits"].as_array().unwrap();
    let evalues: Vec<_> = hits.iter().map(|hit| hit["evalue"].as_f64().unwrap()).collect();
    assert_eq!(evalues, [1e-29, 1e-5]);
    assert_eq!(hits[0]["query_range"], json!([3, 7]));
    assert_eq!(hits[0].get("identity_percent"), None);
}

#[test]
fn identity_is_with_the_query_in_the_last_round() {
    let round = |consensus: &str, target: &str| {
        format!(
            "Scores for complete sequences\n  == domain 1\n  xx.xxx RF\n  q1 2 {consensus} 6\n\n  a 3 {target} 7\n  99*9.9 PP\n"
        )
    };
    let report =
        format!("Query:  q1  [L=6]\n{}{}", round("kv.lea", "WWwWWW"), round("ww.www", "KVlW-A"));
    let queries = [query("x", "MKVLEA")];
    let mut table = DomainTable::new(1e-3, false);
    table.read_alignments(report.as_bytes(), &queries).unwrap();
    let result = read(&domain("a", 1e-9, 1e-9), &table, &queries, LIMITS).unwrap().result;
    assert_eq!(result["hits"][0]["identity_percent"], 50.0);
}
