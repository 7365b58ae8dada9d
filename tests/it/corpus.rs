//! The slow checks of the search engines: every query file on each, and 500 queries against the
//! bare programs.

use std::{env, fs, path::PathBuf, process::Command};

use serde_json::json;

use crate::{
    lab::{Lab, id, succeed, supplies},
    search::{ENGINES, SEARCH, check_queries, lab_with_demo},
};

#[test]
#[ignore = "takes minutes"]
fn every_query_file_gives_its_expected_result_on_every_engine() {
    let fixtures = PathBuf::from(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures");
    let corpus = env::var_os("FUMEHOOD_CORPUS").map_or(fixtures, PathBuf::from);
    let lab = lab_with_demo();
    for engine in ENGINES {
        check_queries(&lab, &corpus.join("fasta"), engine);
    }
}

const COLUMNS: &str =
    "6 qseqid sseqid pident length qstart qend sstart send evalue bitscore qlen slen stitle";

/// Runs the bare program on the host, on the original files. Returns fumehood's table, its copy
/// of the engine's own with the queries' names put back, and the bare program's.
fn tables(engine: &str, bare: &str) -> [Vec<Vec<String>>; 3] {
    let lab: Lab = lab_with_demo();
    fs::copy(supplies::five_hundred_queries(), lab.work.join("queries.fa")).unwrap();
    let job = lab.client().run(SEARCH, json!({"query": "queries.fa", "tool": engine}));
    assert_eq!(job["result"]["cut_by_max_hits"], false, "{job:#}");
    lab.ok(&["get", id(&job), "ours"]);
    succeed(
        Command::new("bash")
            .args(["-ec", bare])
            .env("DB", supplies::proteins())
            .env("BLAST_USAGE_REPORT", "false")
            .current_dir(&lab.work),
    );

    let (raw, query_column) =
        if engine == "hmmer" { ("ours/hits.domtbl", 3) } else { ("ours/hits.m8", 0) };
    let rows = |path: &str| -> Vec<Vec<String>> {
        let text = fs::read_to_string(lab.work.join(path)).unwrap();
        let rows =
            text.lines().filter(|line| !line.starts_with('#') && !line.starts_with("query\t"));
        rows.map(|line| line.split_whitespace().map(str::to_owned).collect()).collect()
    };
    let queries = fs::read_to_string(lab.work.join("queries.fa")).unwrap();
    let names: Vec<&str> =
        queries.lines().filter_map(|line| line.strip_prefix('>')?.split(' ').next()).collect();
    let mut raw = rows(raw);
    for row in &mut raw {
        row[query_column] = names[row[query_column][1..].parse::<usize>().unwrap() - 1].to_owned();
    }
    let mut tables = [rows("ours/hits.tsv"), raw, rows("bare")];
    for row in tables.iter_mut().flatten() {
        // Each engine shortens `sp|P02135|HBB_LITCT` in its own way.
        row.iter_mut()
            .take(4)
            .for_each(|cell| *cell = cell.split('|').nth(1).unwrap_or(cell).to_owned());
    }
    tables.iter_mut().for_each(|table| table.sort());
    assert!(tables[2].len() > 10_000);
    assert!(tables[1] == tables[2], "{engine}'s own table differs from the bare program's");
    tables
}

/// The rows' names and numbers in these columns, in one order.
fn picked(table: &[Vec<String>], columns: &[usize]) -> Vec<Vec<String>> {
    let cell =
        |text: &String| text.parse::<f64>().map_or(text.clone(), |number| format!("{number:e}"));
    let mut rows: Vec<Vec<String>> = table
        .iter()
        .map(|row| columns.iter().map(|&column| cell(&row[column])).collect())
        .collect();
    rows.sort();
    rows
}

fn check_hit_table(engine: &str, bare: &str) {
    let [ours, _, bare] = tables(engine, bare);
    assert!(
        picked(&ours, &[0, 1, 3, 4, 5, 6, 7, 8, 9, 10])
            == picked(&bare, &[0, 1, 4, 5, 6, 7, 8, 9, 10, 11])
    );
}

#[test]
#[ignore = "takes minutes, and needs Debian's diamond-aligner"]
fn diamonds_table_for_500_queries_equals_the_bare_programs() {
    let search = "diamond blastp --very-sensitive --ignore-warnings -e 0.001 -k 1001 --max-hsps 0 -q queries.fa -d db -o bare";
    check_hit_table(
        "diamond",
        &format!("diamond makedb --in $DB -d db; {search} --outfmt {COLUMNS}"),
    );
}

#[test]
#[ignore = "takes minutes, and needs Debian's ncbi-blast+"]
fn blasts_table_for_500_queries_equals_the_bare_programs() {
    let search = "blastp -num_threads 2 -evalue 0.001 -max_target_seqs 1001 -query queries.fa -db db -out bare";
    check_hit_table(
        "blast",
        &format!("makeblastdb -dbtype prot -in $DB -out db; {search} -outfmt '{COLUMNS}'"),
    );
}

#[test]
#[ignore = "takes minutes, and needs Debian's mmseqs2"]
fn mmseqs2s_table_for_500_queries_equals_the_bare_programs() {
    let columns =
        "query,target,pident,alnlen,qstart,qend,tstart,tend,evalue,bits,qlen,tlen,theader";
    let search = "mmseqs easy-search queries.fa db bare tmp -s 7.5 --dbtype 1 -e 0.001 --max-seqs 5000 --alt-ali 10";
    check_hit_table(
        "mmseqs2",
        &format!(
            "mmseqs createdb $DB db; mmseqs createindex db tmp -s 7.5; {search} --format-output {columns}"
        ),
    );
}

#[test]
#[ignore = "takes minutes, and needs Debian's hmmer"]
fn hmmers_table_for_500_queries_equals_the_bare_programs() {
    let [ours, _, bare] = tables(
        "hmmer",
        "phmmer --cpu 2 -E 0.001 --notextw -o /dev/null --domtblout bare queries.fa $DB",
    );
    // The common table has every target, and every domain that passes the cutoff by itself.
    let pairs = |table, columns| {
        picked(table, columns).into_iter().collect::<std::collections::BTreeSet<_>>()
    };
    assert!(pairs(&ours, &[0, 1]) == pairs(&bare, &[3, 0]));
    let passed: Vec<_> =
        bare.iter().filter(|row| row[12].parse::<f64>().unwrap() <= 0.001).cloned().collect();
    assert!(
        pairs(&passed, &[3, 0, 15, 16, 17, 18, 12, 13])
            .is_subset(&pairs(&ours, &[0, 1, 3, 4, 5, 6, 7, 8]))
    );
    assert!(pairs(&ours, &[0, 1, 3, 4, 5, 6]).is_subset(&pairs(&bare, &[3, 0, 15, 16, 17, 18])));
}

#[test]
#[ignore = "takes minutes"]
fn every_real_structure_is_read_or_refused_with_a_true_reason_and_none_gets_a_plddt() {
    let lab = Lab::new();
    let mut client = lab.client();
    let mut refused = std::collections::BTreeMap::new();
    let folders =
        ["", "cytochromes", "ldh", "trypsins"].map(|name| supplies::structures().join(name));
    let files = folders
        .into_iter()
        .chain([supplies::odd_structures()])
        .flat_map(|folder| fs::read_dir(folder).unwrap().flatten());
    let mut read = 0;
    for file in files {
        let name = file.file_name().into_string().unwrap();
        if ![".pdb", ".cif", ".ent"]
            .iter()
            .any(|ending| name.trim_end_matches(".gz").ends_with(ending))
        {
            continue;
        }
        fs::copy(file.path(), lab.work.join(&name)).unwrap();
        let job = client.run("assess_structure", json!({"structure": name}));
        assert!(job["result"].get("mean_plddt").is_none(), "{name}: {job:#}");
        match job["failure"]["message"].as_str() {
            Some(reason) => drop(refused.insert(name, reason.to_owned())),
            None => read += 1,
        }
    }
    // These are headers alone, ions, lone N atoms, and a first model of one modified residue.
    let expected = [
        ("1MOM_min.cif", "no atoms"),
        ("1SSU_mod.cif", "no protein"),
        ("1SSU_mod.pdb", "no protein"),
        ("4Q9R_min.cif", "no atoms"),
        ("a_structure.pdb.gz", "first model"),
        ("d256ba_.ent", "no atoms"),
        ("header.pdb", "no atoms"),
        ("ions.pdb", "no protein"),
    ];
    assert_eq!((read, refused.len()), (449, expected.len()), "{refused:#?}");
    for (name, reason) in expected {
        assert!(refused[name].contains(reason), "{refused:#?}");
    }
}
