//! How far to trust a structure: its confidence files, a summary, and plots.

mod files;
mod plddt;
mod plots;
mod summary;
#[cfg(test)]
mod tests;
mod trust;

use serde_json::{Map, Value};

use super::structure::{Kind, Origin, Structure};
pub use files::{Confidence, MAX_BYTES};

pub struct Assessment {
    pub fields: Map<String, Value>,
    pub warnings: Vec<String>,
    /// PNG files, by name.
    pub plots: Vec<(&'static str, Vec<u8>)>,
}

/// A protein chain's residues, with where each stands among the confidence files' rows.
struct Scored<'a> {
    chain: super::structure::Chain<'a>,
    rows: Vec<usize>,
    plddt: Option<Vec<f32>>,
}

pub fn assess(structure: &Structure, confidence: Confidence) -> Result<Assessment, String> {
    if structure.origin == Origin::Measured && !confidence.is_empty() {
        return Err("The structure was measured in an experiment, so a prediction's confidence file can't belong to it.".into());
    }
    let chains = structure.chains();
    let with_ligands = || {
        std::collections::HashSet::<&str>::from_iter(
            structure.residues.iter().map(|residue| &*residue.chain),
        )
        .len()
    };
    if let Some(count) =
        confidence.chains.filter(|count| !(chains.len()..=with_ligands()).contains(count))
    {
        return Err(format!(
            "The confidence file scores {count} chains, and the structure has {}, so they aren't from the same prediction.",
            with_ligands()
        ));
    }
    let pae_rows = confidence
        .pae
        .as_ref()
        .map(|pae| {
            rows_of(structure, pae.size)
                .ok_or_else(|| mismatch(structure, format!("The PAE is {0} by {0}", pae.size)))
        })
        .transpose()?;
    let mut warnings = Vec::new();
    let plddt = plddt::of(structure, confidence.plddt.as_deref())?;
    if structure.has_more_models {
        warnings.push("The file has several models, and this is the first.".into());
    }

    // Both lists are in the file's order, in which a chain may be resumed after another.
    let places: std::collections::HashMap<_, _> =
        structure.amino_acids().map(std::ptr::from_ref).zip(0..).collect();
    let scored: Vec<Scored> = chains
        .into_iter()
        .map(|chain| {
            let own: Vec<usize> = chain
                .residues
                .iter()
                .map(|residue| places[&std::ptr::from_ref(*residue)])
                .collect();
            Scored {
                rows: pae_rows
                    .iter()
                    .flat_map(|rows| own.iter().map(|place| rows[*place]))
                    .collect(),
                plddt: plddt
                    .as_ref()
                    .ok()
                    .map(|values| own.iter().map(|place| values[*place]).collect()),
                chain,
            }
        })
        .collect();

    let summary = summary::Summary::of(structure, &scored, &confidence);
    let mut fields = summary.fields(&mut warnings);
    fields.insert("trust".into(), trust::sentence(&summary, plddt.err()).into());
    let pae_plot = confidence.pae.as_ref().map(|pae| ("pae_plot", plots::pae(&scored, pae)));
    let plots = plots::plddt(&scored).map(|plot| ("plddt_plot", plot)).into_iter().chain(pae_plot);
    Ok(Assessment { fields, warnings, plots: plots.collect() })
}

/// Each amino acid's row in a list of `size`, or `None` if that isn't this structure's size.
/// Models give a row to each residue, and some also to each atom of a ligand or a modified residue.
fn rows_of(structure: &Structure, size: usize) -> Option<Vec<usize>> {
    [(false, false), (true, false), (true, true)].into_iter().find_map(|(ligands, modified)| {
        let (mut rows, mut count) = (Vec::new(), 0);
        for residue in &structure.residues {
            let by_atom = modified && residue.is_hetero;
            let alpha = residue.heavy_atoms().position(|atom| by_atom && atom.name() == "CA");
            rows.extend(
                matches!(residue.kind, Kind::Amino(_)).then_some(count + alpha.unwrap_or(0)),
            );
            count += match residue.kind {
                Kind::Amino(_) if by_atom => residue.heavy_atoms().count().max(1),
                Kind::Amino(_) | Kind::Nucleotide => 1,
                Kind::Other if ligands => residue.heavy_atoms().count(),
                Kind::Other | Kind::Water => 0,
            };
        }
        (count == size).then_some(rows)
    })
}

fn mismatch(structure: &Structure, what: String) -> String {
    format!(
        "{what}, and the structure has {} residues, so they aren't from the same prediction.",
        structure.amino_acids().count()
    )
}

fn mean(values: impl IntoIterator<Item = f32>) -> f64 {
    let (sum, count) = values
        .into_iter()
        .fold((0.0, 0.0), |(sum, count), value| (sum + f64::from(value), count + 1.0));
    sum / count
}
