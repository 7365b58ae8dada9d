//! A user's own MSA: of one chain, or of a complex as ColabFold writes it.

use super::{complex::as_models_know_it, lines};
use crate::model::text::shorten;

#[derive(Debug)]
pub struct Alignment {
    /// The chains that it aligns to.
    pub queries: Vec<String>,
    /// With each row on one line.
    pub text: String,
}

/// Models read only the first tens of thousands.
const MAX_ROWS: usize = 500_000;
/// HH-suite puts these beside the sequences.
const ANNOTATIONS: [&str; 5] = ["ss_pred", "ss_conf", "ss_dssp", "sa_dssp", "aa_dssp"];

impl Alignment {
    pub fn from_text(input: &str) -> Result<Self, String> {
        let (mut rows, mut lengths) = (Vec::<(&str, String)>::new(), Vec::<usize>::new());
        for line in
            lines(input).map(|line| line.trim_matches(|c: char| c.is_whitespace() || c == '\0'))
        {
            if rows.len() > MAX_ROWS || lengths.len() > 100 {
                return Err(format!("It has over {MAX_ROWS} rows, or over 100 chains."));
            }
            match (line.strip_prefix('>'), rows.last_mut()) {
                (Some(header), _) => rows.push((header, String::new())),
                (None, Some((_, row))) if !line.starts_with('#') => {
                    row.extend(line.chars().filter(|c| *c != '.' && !c.is_whitespace()))
                }
                (None, None) if line.starts_with("# STOCKHOLM") => {
                    return Err("It is in Stockholm format. Convert it to A3M.".into());
                }
                (None, None) => {
                    let first =
                        line.strip_prefix('#').and_then(|line| line.split_whitespace().next());
                    lengths.extend(
                        first
                            .into_iter()
                            .flat_map(|first| first.split(','))
                            .map_while(|length| length.parse::<usize>().ok())
                            .take(101),
                    );
                }
                _ => {}
            }
        }
        rows.retain(|(header, _)| !ANNOTATIONS.iter().any(|name| header.starts_with(name)));
        let (_, query) = rows.first().ok_or("It has no '>' line, so it is not an A3M.")?;
        let is_column = |symbol: &u8| !symbol.is_ascii_lowercase();
        let width = query.bytes().filter(is_column).count();
        if lengths.len() < 2 {
            lengths = vec![width];
        }
        if lengths.iter().try_fold(0usize, |sum, length| sum.checked_add(*length)) != Some(width)
            || lengths.contains(&0)
        {
            return Err("The lengths on its first line don't add up to its first row's.".into());
        }

        let mut text = match &lengths[..] {
            [_] => String::new(),
            _ => format!(
                "#{}\t{}\n",
                Vec::from_iter(lengths.iter().map(usize::to_string)).join(","),
                vec!["1"; lengths.len()].join(",")
            ),
        };
        for (index, (header, row)) in rows.iter().enumerate() {
            let name = shorten(header, 40);
            if let Some(symbol) =
                row.chars().find(|symbol| !symbol.is_ascii_alphabetic() && *symbol != '-')
            {
                return Err(format!(
                    "Row {name:?} has {symbol:?}, which is not a residue or a gap."
                ));
            }
            let columns = row.bytes().filter(is_column).count();
            if columns != width {
                return Err(format!(
                    "Row {name:?} has {columns} aligned columns, and the first has {width}. It must be an alignment, with insertions in lower case."
                ));
            }
            if index == 0 && !row.bytes().all(|symbol| symbol.is_ascii_uppercase()) {
                return Err("Its first row must be the query, in capitals and without gaps.".into());
            }
            text += &format!(">{header}\n{}\n", as_models_know_it(row));
        }
        let first = text.lines().find(|line| !line.starts_with(['#', '>'])).unwrap_or_default();
        let starts =
            lengths.iter().scan(0, |end, length| Some(std::mem::replace(end, *end + length)..*end));
        Ok(Self { queries: starts.map(|range| first[range].to_owned()).collect(), text })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_alignment_reads_alike_however_it_was_saved() {
        for text in [
            ">q\nMKVL\n>h\nM-aVL\n",
            "#4\t1\r\n>ss_pred\r\nCCHH\r\n>q\r\nMK.\r\nVL\r\n\r\n>h\r\nM-aVL\r\n\0",
        ] {
            assert_eq!(Alignment::from_text(text).unwrap().text, ">q\nMKVL\n>h\nM-aVL\n");
        }
        assert_eq!(
            Alignment::from_text("#2,3\t1,2\n>1\t2\nMKVLE\n>h\n--VLD\n").unwrap().queries,
            ["MK", "VLE"]
        );
    }

    #[test]
    fn what_is_not_an_alignment_to_its_first_row_is_refused() {
        for (text, words) in [
            (">q\nMKVL\n>h\nMKV\n", "3 aligned columns"),
            (">q\nMK-L\n", "without gaps"),
            ("#2,3\t1,1\n>q\nMKVL\n", "don't add up"),
            (">q\nMKVé\n", "not a residue"),
            ("MKVL", "not an A3M"),
            ("# STOCKHOLM 1.0\n", "Stockholm"),
        ] {
            assert!(Alignment::from_text(text).unwrap_err().contains(words), "{text}");
        }
    }
}
