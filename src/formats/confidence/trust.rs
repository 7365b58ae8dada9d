//! One plain sentence on what to trust, by the thresholds that AlphaFold's makers give.

use super::{plddt::Absence, summary::Summary};
use crate::model::text;

/// Above this mean PAE, in ångströms, parts aren't placed against each other.
const UNPLACED: f64 = 10.0;
/// A shorter low stretch is a frayed end or a turn.
const SHORTEST_NAMED: usize = 3;

pub fn sentence(summary: &Summary, absence: Option<Absence>) -> String {
    let mut clauses = vec![match (summary.mean_plddt, absence) {
        (Some(mean), _) => of_the_fold(summary, mean),
        (_, Some(Absence::Measured)) => return "This structure was measured in an experiment, so its B-factors show motion or disorder, and are not a model's confidence.".into(),
        (_, Some(Absence::Undecided)) => "The file doesn't say whether it is a prediction, so its B-factors weren't read as confidence (if it is one, give its confidence file, or set `predicted`)".into(),
        _ => "No confidence is given for its residues, so nothing here says which parts are right, and loops are the likeliest to be wrong".into(),
    }];
    if summary.pae_of_confident > UNPLACED {
        clauses.push(
            "its confident parts may be wrongly placed against each other, as the PAE plot shows"
                .into(),
        );
    }
    clauses.extend(of_the_interface(summary));
    if summary.mean_plddt.is_some() && summary.broken_steps * 20 > summary.residues {
        clauses.push(format!("its backbone is broken in {} places", summary.broken_steps));
    }
    clauses.join("; ") + "."
}

fn of_the_fold(summary: &Summary, mean: f64) -> String {
    let low: usize = summary.low_regions.iter().map(|region| region.length).sum();
    let named = summary.low_regions.iter().filter(|region| region.length >= SHORTEST_NAMED);
    let named = Vec::from_iter(
        named.map(|region| format!("{} {}-{}", region.chain, region.range[0], region.range[1])),
    );
    let verdict = match low * 100 / summary.residues {
        80.. => {
            return format!(
                "Don't trust this structure (mean pLDDT {mean:.0}): it is disordered, or the model failed"
            );
        }
        40.. => "Trust only parts of this structure",
        _ if mean >= 90.0 => "Trust the backbone and most side chains",
        _ => "Trust the backbone",
    };
    match named.is_empty() {
        true => format!("{verdict} (mean pLDDT {mean:.0})"),
        false => format!(
            "{verdict} (mean pLDDT {mean:.0}), but not residues {}, which may be disordered or wrong",
            text::some_of(&named)
        ),
    }
}

fn of_the_interface(summary: &Summary) -> Option<String> {
    let best = summary.pae_between.first().map(|contact| contact.mean);
    Some(match (summary.iptm, best) {
        (Some(iptm @ 0.8..), _) => format!(
            "its partners are placed with confidence (ipTM {iptm:.2}), which is no measure of affinity"
        ),
        (Some(iptm @ 0.6..), _) => format!("how its partners meet is uncertain (ipTM {iptm:.2})"),
        (Some(iptm), _) => format!("don't trust how its partners meet (ipTM {iptm:.2})"),
        (None, Some(pae)) if pae > UNPLACED => {
            format!("don't trust how its chains meet (mean PAE between them {pae:.0} Å at best)")
        }
        (None, Some(pae)) => format!(
            "its best placed chains have a mean PAE of {pae:.0} Å between them, which supports their contact"
        ),
        (None, None) if summary.scored.len() > 1 && summary.mean_plddt.is_some() => {
            "without an ipTM or a PAE, nothing says whether its chains meet rightly".into()
        }
        (None, None) => return None,
    })
}
