//! mmCIF. Columns are found by name, since each program orders them in its own way.

use std::iter::Peekable;

use super::{Atom, Origin, Site, Structure, number};

#[derive(Clone, Copy)]
enum Token<'a> {
    Name(&'a str),
    Loop,
    Block,
    /// Empty for `?` and `.`, which stand for none.
    Value(&'a str),
}

struct Tokens<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Iterator for Tokens<'a> {
    type Item = Token<'a>;

    fn next(&mut self) -> Option<Token<'a>> {
        let bytes = self.text.as_bytes();
        let is_break = |byte: u8| byte == b'\n' || byte == b'\r';
        let find = |from: usize, ends: &dyn Fn(usize) -> bool| {
            (from..bytes.len()).find(|&at| ends(at)).unwrap_or(bytes.len())
        };
        loop {
            while bytes.get(self.at)?.is_ascii_whitespace() {
                self.at += 1;
            }
            let start = self.at;
            let end = match bytes[start] {
                b'#' => {
                    self.at = find(start, &|at| is_break(bytes[at]));
                    continue;
                }
                b';' if start == 0 || is_break(bytes[start - 1]) => {
                    find(start + 1, &|at| bytes[at] == b';' && is_break(bytes[at - 1]))
                }
                // A quote ends a value only before white space, so O5' needs no escape.
                quote @ (b'\'' | b'"') => find(start + 1, &|at| {
                    is_break(bytes[at])
                        || bytes[at] == quote
                            && bytes.get(at + 1).is_none_or(u8::is_ascii_whitespace)
                }),
                _ => {
                    self.at += bytes[start..]
                        .iter()
                        .position(u8::is_ascii_whitespace)
                        .unwrap_or(bytes.len() - start);
                    return Some(match &self.text[start..self.at] {
                        "?" | "." => Token::Value(""),
                        "loop_" | "LOOP_" => Token::Loop,
                        word if word.starts_with("data_") => Token::Block,
                        word if word.starts_with('_') => Token::Name(word),
                        word => Token::Value(word),
                    });
                }
            };
            self.at = end + 1;
            return Some(Token::Value(&self.text[start + 1..end]));
        }
    }
}

fn next_value<'a>(tokens: &mut Peekable<Tokens<'a>>) -> Option<&'a str> {
    let Token::Value(value) = *tokens.peek()? else { return None };
    tokens.next().map(|_| value)
}

pub fn read(text: &str, structure: &mut Structure) -> Result<(), String> {
    let mut tokens = Tokens { text, at: 0 }.peekable();
    while let Some(token) = tokens.next() {
        match token {
            Token::Block if !structure.residues.is_empty() => break,
            Token::Name(name) => note(name, next_value(&mut tokens).unwrap_or_default(), structure),
            Token::Loop => {
                let mut names = Vec::new();
                while let Some(&Token::Name(name)) = tokens.peek() {
                    names.push(name);
                    tokens.next();
                }
                if names.first().is_some_and(|name| name.starts_with("_atom_site.")) {
                    read_sites(&names, &mut tokens, structure)?;
                }
                // The first row says enough.
                for name in names {
                    note(name, next_value(&mut tokens).unwrap_or_default(), structure);
                }
            }
            Token::Block | Token::Value(_) => {}
        }
    }
    Ok(())
}

fn note(name: &str, value: &str, structure: &mut Structure) {
    match name {
        _ if value.is_empty() => {}
        "_struct.title" => {
            structure.add_title(value);
            if value.to_lowercase().contains("prediction") {
                structure.claim(Origin::Predicted);
            }
        }
        "_ma_qa_metric.type" | "_ma_qa_metric.name" if value.to_lowercase().contains("plddt") => {
            structure.claim(Origin::Predicted)
        }
        "_exptl.method" if !value.to_uppercase().contains("THEORETICAL") => {
            structure.claim(Origin::Measured)
        }
        "_refine.ls_d_res_high" | "_atom_site_anisotrop.id" => structure.claim(Origin::Measured),
        "_cell.length_a" if number(value) > Some(1.0) => structure.claim(Origin::Measured),
        _ => {}
    }
}

fn read_sites(
    names: &[&str],
    tokens: &mut Peekable<Tokens>,
    structure: &mut Structure,
) -> Result<(), String> {
    let column = |wanted: &str| {
        names.iter().position(|name| {
            name.get("_atom_site.".len()..).is_some_and(|name| name.eq_ignore_ascii_case(wanted))
        })
    };
    let [Some(x), Some(y), Some(z)] = ["Cartn_x", "Cartn_y", "Cartn_z"].map(column) else {
        return Err("Its _atom_site table has no Cartn_x, Cartn_y and Cartn_z.".into());
    };
    let [group, element, alternative, insertion, occupancy, b_factor, model] = [
        "group_PDB",
        "type_symbol",
        "label_alt_id",
        "pdbx_PDB_ins_code",
        "occupancy",
        "B_iso_or_equiv",
        "pdbx_PDB_model_num",
    ]
    .map(column);
    let [chain, sequence, residue, atom] = ["asym_id", "seq_id", "comp_id", "atom_id"]
        .map(|name| ["auth", "label"].map(|kind| column(&format!("{kind}_{name}"))));

    let (mut row, mut first_model) = (Vec::with_capacity(names.len()), None);
    for count in 1.. {
        row.clear();
        row.extend(std::iter::from_fn(|| next_value(tokens)).take(names.len()));
        if row.is_empty() {
            break;
        }
        let broken = || {
            format!(
                "Row {count} of its _atom_site table is cut short, or has no number where one belongs."
            )
        };
        if row.len() < names.len() {
            return Err(broken());
        }
        let cell = |column: Option<usize>| column.map_or("", |column| row[column]);
        let either = |columns: [Option<usize>; 2]| {
            columns.map(cell).into_iter().find(|cell| !cell.is_empty()).unwrap_or_default()
        };
        if *first_model.get_or_insert(cell(model)) != cell(model) {
            structure.has_more_models = true;
            continue;
        }
        let [Some(x), Some(y), Some(z)] = [x, y, z].map(|axis| number(row[axis])) else {
            return Err(broken());
        };
        structure.add(Site {
            chain: Some(either(chain)).filter(|name| (1..=16).contains(&name.len())).unwrap_or("A"),
            // A ligand may have none.
            number: either(sequence).parse().unwrap_or(0),
            insertion: cell(insertion),
            residue: either(residue),
            is_hetero: cell(group) == "HETATM",
            is_alternative: !cell(alternative).is_empty(),
            atom: Atom::new(
                either(atom),
                cell(element),
                [x, y, z],
                number(cell(occupancy)),
                number(cell(b_factor)),
            ),
        })?;
    }
    Ok(())
}
