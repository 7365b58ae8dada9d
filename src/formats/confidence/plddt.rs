//! Whether a structure's B-factor column holds pLDDT. In a measured structure a high value means
//! the opposite, so the column is taken for pLDDT only on good evidence.

use super::{mean, mismatch, rows_of};
use crate::formats::structure::{Kind, Origin, Residue, Structure};

/// How far a confidence file's values may lie from the column's, on average, by their rounding.
const AGREEMENT: f64 = 1.0;

/// Why there is no pLDDT.
#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    Measured,
    NoneGiven,
    Undecided,
}

/// For each amino acid, on 0 to 100.
pub fn of(
    structure: &Structure,
    listed: Option<&[f32]>,
) -> Result<Result<Vec<f32>, Absence>, String> {
    let from_column = from_column(structure);
    let Some(listed) = listed else { return Ok(from_column) };
    let rows = rows_of(structure, listed.len());
    let rows = rows.ok_or_else(|| {
        mismatch(structure, format!("The confidence file has {} pLDDT values", listed.len()))
    })?;
    let values = scaled(rows.into_iter().map(|row| listed[row]).collect())
        .ok_or("The confidence file's pLDDT is not from 0 to 100.")?;
    match from_column {
        Ok(column) if mean(column.iter().zip(&values).map(|(a, b)| (a - b).abs())) > AGREEMENT => {
            Err("The confidence file's pLDDT differs from the structure's own, so they aren't from the same model.".into())
        }
        Ok(column) => Ok(Ok(column)),
        Err(_) => Ok(Ok(values)),
    }
}

/// Some programs write it on 0 to 1.
fn scaled(values: Vec<f32>) -> Option<Vec<f32>> {
    let fits = |most: f32| values.iter().all(|value| (0.0..=most).contains(value));
    let factor = if fits(1.0) { 100.0 } else { fits(100.0).then_some(1.0)? };
    Some(values.into_iter().map(|value| value * factor).collect())
}

fn from_column(structure: &Structure) -> Result<Vec<f32>, Absence> {
    // No model places water, or gives an atom part of a place.
    let is_of_a_crystal = |residue: &Residue| {
        residue.kind == Kind::Water || residue.atoms.iter().any(|atom| atom.is_partial)
    };
    if structure.origin == Origin::Measured
        || structure.origin == Origin::Unstated && structure.residues.iter().any(is_of_a_crystal)
    {
        return Err(Absence::Measured);
    }
    let residues: Vec<&Residue> = structure.amino_acids().collect();
    let column: Vec<f32> = residues
        .iter()
        .map(|residue| residue.alpha().b_factor)
        .collect::<Option<_>>()
        .ok_or(Absence::NoneGiven)?;
    if column.iter().all(|value| *value == column[0])
        && (structure.origin == Origin::Unstated || column[0] == 0.0)
    {
        return Err(Absence::NoneGiven);
    }
    let is_shown = structure.origin == Origin::Predicted || bears_the_marks(&residues, &column);
    scaled(column).filter(|_| is_shown).ok_or(Absence::Undecided)
}

/// For a file that doesn't say what it is. A prediction lacks no residue. Its values are on 0 to 1,
/// or else the same for all of a residue's atoms, and unlike B-factors they don't fall towards the core.
fn bears_the_marks(residues: &[&Residue], column: &[f32]) -> bool {
    let is_whole = residues.windows(2).all(|pair| {
        pair[0].chain != pair[1].chain || pair[0].number.checked_add(1) == Some(pair[1].number)
    });
    let is_even = |residue: &&Residue| {
        residue.atom("C").is_some()
            && residue.heavy_atoms().all(|atom| atom.b_factor == residue.alpha().b_factor)
    };
    let is_fraction = column.iter().all(|value| *value <= 1.0);
    is_whole
        && (is_fraction || residues.iter().all(is_even))
        && correlation_with_burial(residues, column) > 0.0
}

fn correlation_with_burial(residues: &[&Residue], column: &[f32]) -> f64 {
    let alphas = Vec::from_iter(residues.iter().map(|residue| *residue.alpha()));
    let sampled = || (0..alphas.len()).step_by(alphas.len() / 300 + 1);
    let neighbours = |index: usize| {
        alphas.iter().filter(|other| other.distance(&alphas[index]) < 10.0).count() as f32
    };
    let usual = mean(sampled().map(|index| column[index])) as f32;
    // Only its sign counts.
    mean(sampled().map(|index| neighbours(index) * (column[index] - usual)))
}
