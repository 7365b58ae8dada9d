//! Measures of a structure's CA trace.

use super::{Residue, Structure};

fn distance(a: &Residue, b: &Residue) -> f32 {
    a.alpha().distance(b.alpha())
}

/// The share of consecutive residues that lie as far apart as a trans or a cis peptide puts them.
pub fn sound_share(structure: &Structure) -> f64 {
    let chains = structure.chains();
    let steps = Vec::from_iter(
        chains
            .iter()
            .flat_map(|chain| chain.residues.windows(2))
            .map(|pair| distance(pair[0], pair[1])),
    );
    let sound =
        steps.iter().filter(|step| (3.5..4.1).contains(*step) || (2.7..3.2).contains(*step));
    sound.count() as f64 / steps.len().max(1) as f64
}

/// lDDT over CA atoms (Mariani et al. 2013), from 0 to 1. `None` if their sequences differ.
pub fn lddt(model: &Structure, known: &Structure) -> Option<f64> {
    let [model, known] = [model, known].map(|structure| Vec::from_iter(structure.amino_acids()));
    if !model
        .iter()
        .map(|residue| residue.letter())
        .eq(known.iter().map(|residue| residue.letter()))
    {
        return None;
    }
    let (mut kept, mut tried) = (0, 0);
    for (a, b) in (0..known.len()).flat_map(|a| (0..a).map(move |b| (a, b))) {
        let apart = distance(known[a], known[b]);
        if apart < 15.0 {
            let error = (distance(model[a], model[b]) - apart).abs();
            kept += [0.5, 1.0, 2.0, 4.0].iter().filter(|tolerance| error < **tolerance).count();
            tried += 4;
        }
    }
    Some(kept as f64 / f64::from(tried.max(1)))
}
