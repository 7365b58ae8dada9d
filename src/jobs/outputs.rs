//! A job's files, and the parsing of those that its manifest declares.

use std::io::{self, BufReader, BufWriter, Read, Write};

use anyhow::{Context, ensure};
use cap_std::fs::Dir;
use serde_json::Value;

use crate::{
    formats::{
        confidence::{self, Assessment, Confidence},
        fasta::Record,
        hits::{self, Dialect, DomainTable, HitTable, Limits, StructureTable},
        structure::{self, Origin, Structure},
    },
    host::files::open_regular,
    model::{Failure, FailureKind, JobFile, Name, Outcome, Output, Parser, Plan, text},
    sandbox::{Folder, tree},
};

const MAX_LISTED_FILES: usize = 10_000;
const MAX_PATH_BYTES: usize = 1000;
const MAX_PARSED_BYTES: u64 = 32 << 20;
/// For all parsed JSON and text together. More stays in its file.
const RESULT_BYTES: usize = 8000;

/// The input, beside a `protein_queries` file, that has its records' real names.
pub fn queries_file(argument: &str) -> String {
    format!("{argument}.records.json")
}

/// Seals the job's files and lists them. Declared outputs come first, under their names, and any
/// other file goes by its path.
pub fn list(sandbox: &Dir, plan: &Plan) -> io::Result<Outcome> {
    let mut declared: Vec<Option<JobFile>> = vec![None; plan.outputs.len()];
    let (mut others, mut unlisted) = (Vec::new(), 0);
    tree::seal(sandbox, &mut |path, bytes| {
        let Some(path) = path.to_str().filter(|path| path.len() <= MAX_PATH_BYTES) else {
            return unlisted += 1;
        };
        let file = |name: String| JobFile::new(name, format!("out/{path}"), bytes);
        let mut is_declared = false;
        for ((name, output), slot) in plan.outputs.iter().zip(&mut declared) {
            if slot.is_none() && output.matches(path) {
                (*slot, is_declared) = (Some(file(name.to_string())), true);
            }
        }
        let clashes = plan.outputs.keys().any(|name| name.as_str() == path);
        match is_declared {
            true => {}
            false if others.len() == MAX_LISTED_FILES => unlisted += 1,
            false => others.push(file(format!("{}{path}", if clashes { "./" } else { "" }))),
        }
    })?;
    let warning = format!(
        "{unlisted} of the job's files can't be fetched: at most {MAX_LISTED_FILES} can, with \
         UTF-8 paths of up to {MAX_PATH_BYTES} bytes."
    );
    Ok(Outcome {
        files: declared.into_iter().flatten().chain(others).collect(),
        warnings: Vec::from_iter((unlisted > 0).then_some(warning)),
        ..Outcome::default()
    })
}

pub fn parse(sandbox: &Dir, plan: &Plan, outcome: &mut Outcome) -> Result<(), Failure> {
    outcome.result = plan.chosen.clone();
    for (name, output) in &plan.outputs {
        let Some(index) = outcome.files.iter().position(|file| file.name == name.as_str()) else {
            if output.optional {
                continue;
            }
            let message = format!(
                "{} ended without writing {} as a regular file. Its log may say why.",
                plan.manifest, output.path
            );
            return Err(Failure::new(FailureKind::MissingOutput, message));
        };
        let parsed = match output.parse {
            None => Ok(()),
            Some(parser) if parser.reads_hits() => {
                parse_hits(sandbox, plan, name, output, index, outcome)
            }
            Some(Parser::Prediction) => parse_prediction(sandbox, output, index, outcome),
            Some(parser) => parse_value(sandbox, parser, index, outcome),
        };
        parsed.map_err(|error| {
            let error = text::shorten(&format!("{error:#}"), 500);
            let message = format!(
                "{} wrote {}, but it can't be read: {error}. read_task_file shows it.",
                plan.manifest, output.path
            );
            Failure::new(FailureKind::BadOutput, message)
        })?;
    }
    Ok(())
}

fn read(sandbox: &Dir, file: &JobFile, most: u64) -> anyhow::Result<Vec<u8>> {
    ensure!(file.bytes <= most, "{} is over {}", file.filename(), text::size(most));
    let mut bytes = Vec::with_capacity(file.bytes as usize);
    open_regular(sandbox, &file.path)?.take(most).read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn parse_prediction(
    sandbox: &Dir,
    output: &Output,
    index: usize,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    let judge = || {
        let mut structure = Structure::from_bytes(
            &read(sandbox, &outcome.files[index], structure::MAX_BYTES)
                .map_err(|error| error.to_string())?,
        )?;
        structure.origin = Origin::Predicted;
        let mut scores = Confidence::default();
        for file in outcome
            .files
            .iter()
            .filter(|file| output.confidence.iter().any(|name| name.as_str() == file.name))
        {
            scores.read(
                &read(sandbox, file, confidence::MAX_BYTES).map_err(|error| error.to_string())?,
            )?;
        }
        confidence::assess(&structure, scores)
    };
    let assessment =
        judge().map_err(|message| anyhow::anyhow!("{}", message.trim_end_matches('.')))?;
    Ok(add_assessment(sandbox, assessment, index + 1, outcome)?)
}

/// Saves its plots, and lists them from `place` on.
pub fn add_assessment(
    sandbox: &Dir,
    assessment: Assessment,
    place: usize,
    outcome: &mut Outcome,
) -> io::Result<()> {
    for (name, png) in assessment.plots.into_iter().rev() {
        let path = format!("{}/{name}.png", Folder::PARSED);
        let mut file = sandbox.create(&path)?;
        file.write_all(&png)?;
        file.sync_all()?;
        outcome.files.insert(place, JobFile::new(name.into(), path, png.len() as u64));
    }
    outcome.result.extend(assessment.fields);
    outcome.warnings.extend(assessment.warnings);
    tree::sync_folder(&sandbox.open_dir(Folder::PARSED)?)
}

fn parse_value(
    sandbox: &Dir,
    parser: Parser,
    index: usize,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    let file = &outcome.files[index];
    let bytes = read(sandbox, file, MAX_PARSED_BYTES)?;
    // A file many times the size of a result is checked without being held as values.
    let value = match parser {
        Parser::Json if bytes.len() > 100 * RESULT_BYTES => {
            serde_json::from_slice(&bytes).map(|_: serde::de::IgnoredAny| None)?
        }
        Parser::Json => Some(serde_json::from_slice(&bytes)?),
        _ => Some(Value::from(String::from_utf8_lossy(&bytes))),
    };
    let room = RESULT_BYTES.saturating_sub(serde_json::to_string(&outcome.result)?.len());
    match value.filter(|value| value.to_string().len() <= room && depth(value) <= 32) {
        Some(value) => drop(outcome.result.insert(file.name.clone(), value)),
        None => outcome
            .warnings
            .push(format!("{} is too large to show here. read_task_file gives it.", file.name)),
    }
    Ok(())
}

/// A result is wrapped in more JSON, by the store and by MCP, and readers bound their nesting.
fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(fields) => 1 + fields.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

/// The engine's own table becomes `NAME_raw`, and `NAME` is the same hits in the common shape.
fn parse_hits(
    sandbox: &Dir,
    plan: &Plan,
    name: &Name,
    output: &Output,
    index: usize,
    outcome: &mut Outcome,
) -> anyhow::Result<()> {
    let open = |path: String| open_regular(sandbox, &path).map(BufReader::new).context(path);
    let queries = queries_file(output.queries.as_deref().unwrap_or_default());
    let queries: Vec<Record> = serde_json::from_reader(open(format!("in/{queries}"))?)?;
    let number = |argument: &str| plan.arguments.get(argument).and_then(Value::as_f64);
    let limits = Limits {
        top_n: number("top_n").map_or(20, |top_n| top_n as usize),
        max_hits: number("max_hits").map_or(usize::MAX, |most| most as usize),
    };
    let dialect: Box<dyn Dialect> = if output.parse == Some(Parser::HitTable) {
        Box::new(HitTable)
    } else if output.parse == Some(Parser::StructureTable) {
        Box::new(StructureTable)
    } else {
        let profiles = output.parse == Some(Parser::ProfileDomainTable);
        let mut table = DomainTable::new(number("evalue").unwrap_or(f64::INFINITY), profiles);
        if let Some(report) = &output.alignments {
            table.read_alignments(open(format!("out/{report}"))?, &queries)?;
        }
        Box::new(table)
    };

    let names = [name.to_string(), format!("{name}_regions")];
    // `fumehood get` saves these beside the tool's own files.
    let is_taken =
        |name: &String| outcome.files.iter().any(|file| file.filename() == format!("{name}.tsv"));
    let ending = if names.iter().any(is_taken) { "parsed.tsv" } else { "tsv" };
    let path = |name: &str| format!("{}/{name}.{ending}", Folder::PARSED);
    let files = [sandbox.create(path(&names[0]))?, sandbox.create(path(&names[1]))?];
    let [table, regions] = files.each_ref().map(BufWriter::new);
    let summary = hits::digest(
        open(outcome.files[index].path.clone())?,
        &*dialect,
        &queries,
        limits,
        table,
        regions,
    )?;

    outcome.files[index].name += "_raw";
    for (name, file) in names.into_iter().zip(files).rev() {
        file.sync_all()?;
        let bytes = file.metadata()?.len();
        outcome.files.insert(index, JobFile::new(name.clone(), path(&name), bytes));
    }
    tree::sync_folder(&sandbox.open_dir(Folder::PARSED)?)?;
    let (fields, warnings) = summary.finish(name.as_str());
    outcome.result.extend(fields);
    outcome.warnings.extend(warnings);
    Ok(())
}
