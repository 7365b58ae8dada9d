//! The PDB format, by its columns. Old files have a serial number where new ones have the element.

use std::collections::HashSet;

use super::{Atom, Origin, Site, Structure, lines, number};
use crate::model::text::shorten;

pub fn is_atom(line: &str) -> bool {
    line.starts_with("ATOM ") || line.starts_with("HETATM")
}

/// Columns count from 1, as the format's description does.
fn columns(line: &str, first: usize, last: usize) -> &str {
    line.get(first - 1..last.min(line.len())).unwrap_or_default().trim()
}

pub fn read(text: &str, structure: &mut Structure) -> Result<(), String> {
    // Chains that aren't named are parted only by TER and a new count.
    let (mut unnamed, mut after_end, mut named) = (String::from("A"), false, HashSet::new());
    let mut first_model_is_over = false;
    for (index, line) in lines(text).enumerate() {
        let line = line.trim_start();
        if !is_atom(line) {
            after_end |= line.starts_with("TER");
            let parts_models = ["ENDMDL", "MODEL "].iter().any(|word| line.starts_with(word));
            first_model_is_over |= parts_models && !structure.residues.is_empty();
            read_header(line, structure);
            continue;
        }
        if first_model_is_over {
            structure.has_more_models = true;
            break;
        }
        let mut site = read_site(line).ok_or_else(|| {
            format!(
                "Line {} is cut short, or its numbers aren't in the PDB format's columns: {:?}.",
                index + 1,
                shorten(line, 60)
            )
        })?;
        let counts_anew = structure.residues.last().is_some_and(|last| site.number < last.number);
        if !site.chain.is_empty() {
            named.insert(columns(line, 22, 22));
        } else {
            if after_end && counts_anew && !site.is_hetero || named.contains(&*unnamed) {
                let later = ('A'..='Z')
                    .map(String::from)
                    .find(|name| *name > unnamed && !named.contains(&**name));
                unnamed = later.unwrap_or(unnamed);
            }
            site.chain = &unnamed;
        }
        after_end = false;
        structure.add(site)?;
    }
    Ok(())
}

fn read_site(line: &str) -> Option<Site<'_>> {
    let value = |first, last| number(columns(line, first, last));
    let place = [value(31, 38)?, value(39, 46)?, value(47, 54).filter(|_| line.len() >= 54)?];
    Some(Site {
        chain: columns(line, 22, 22),
        number: columns(line, 23, 26).parse().ok()?,
        insertion: columns(line, 27, 27),
        residue: columns(line, 18, 20),
        is_hetero: line.starts_with('H'),
        is_alternative: !columns(line, 17, 17).is_empty(),
        atom: Atom::new(
            columns(line, 13, 16),
            columns(line, 77, 78),
            place,
            value(55, 60),
            value(61, 66).filter(|_| line.len() >= 66),
        ),
    })
}

fn read_header(line: &str, structure: &mut Structure) {
    let rest = columns(line, 11, 80);
    match columns(line, 1, 6) {
        "TITLE" => {
            structure.add_title(rest);
            if rest.to_uppercase().contains("PREDICTION") {
                structure.claim(Origin::Predicted);
            }
        }
        "EXPDTA" if !rest.contains("THEORETICAL") => structure.claim(Origin::Measured),
        "ANISOU" => structure.claim(Origin::Measured),
        "HEADER" if rest.starts_with("SCOP") => structure.claim(Origin::Measured),
        // Files with no crystal give a cell of 1 Å.
        "CRYST1" if number(columns(line, 7, 15)) > Some(1.0) => structure.claim(Origin::Measured),
        _ => {}
    }
}
