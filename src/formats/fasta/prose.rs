//! Every letter is a residue, so words pass for peptides. These checks tell them apart.

use std::sync::LazyLock;

use regex::Regex;

/// Longer runs of letters are sequences, whatever their case.
const LONGEST_WORD: usize = 20;

/// UniProt accessions and entry names, PDB ids, and RefSeq or GenBank accessions.
pub fn is_identifier(line: &str) -> bool {
    static IDENTIFIER: LazyLock<Regex> = LazyLock::new(|| {
        let pattern = r"^([A-Z][0-9][A-Z0-9]{3,7}[0-9](-[0-9]+)?|[A-Z0-9]{1,10}_[A-Z0-9]{1,12}(\.[0-9]+)?|[0-9][A-Z0-9]{3}|[A-Z]{3}[0-9]{5,7}(\.[0-9]+)?)$";
        Regex::new(pattern).expect("the pattern is valid")
    });
    line.len() <= 30 && IDENTIFIER.is_match(&line.to_ascii_uppercase())
}

/// A title, a sentence, or a spreadsheet's row with a name in it. A real sequence keeps to one
/// case, and has its spaces between blocks of one length.
pub fn is_words(line: &str) -> bool {
    let has_letters = |word: &&str| word.contains(|c: char| c.is_ascii_alphabetic());
    let words: Vec<&str> = line.split_whitespace().filter(has_letters).collect();
    let Some((last, blocks)) = words.split_last() else {
        return false;
    };
    if words.iter().any(|word| is_capitalised(word)) {
        return true;
    }
    let block = words[0].len();
    if last.len() <= block && blocks.iter().all(|word| word.len() == block) {
        return false;
    }
    let has_lower = line.contains(|c: char| c.is_ascii_lowercase());
    let has_upper = line.contains(|c: char| c.is_ascii_uppercase());
    line.contains('\t') || (has_lower && has_upper) || words.iter().any(|word| is_name(word))
}

/// Short, with a letter that is none of the twenty amino acids: "insulin", "HBB".
fn is_name(word: &str) -> bool {
    word.len() <= LONGEST_WORD && word.contains(|c: char| "BJOUZ".contains(c.to_ascii_uppercase()))
}

fn is_capitalised(word: &str) -> bool {
    let mut letters = word.bytes();
    (3..=LONGEST_WORD).contains(&word.len())
        && letters.next().is_some_and(|first| first.is_ascii_uppercase())
        && letters.all(|letter| letter.is_ascii_lowercase())
}

/// Such as BRCA1 or seq1: too short to be a sequence with a slip in it.
pub fn is_label(line: &str) -> bool {
    let is_word = line.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let letters = line.bytes().filter(u8::is_ascii_alphabetic).count();
    is_word && letters > 0 && (is_name(line) || letters < line.len() && line.len() <= 12)
}

/// Without a header, only lines that are wrapped to one width are surely one sequence. Others
/// may be a title, or a spreadsheet's column of sequences.
pub fn is_wrapped(line_lengths: &[usize]) -> bool {
    let [width, .., last] = *line_lengths else {
        return true;
    };
    // A paper's lines differ by a few letters.
    let about = width - width / 10..=width + width / 10;
    let full = &line_lengths[..line_lengths.len() - 1];
    (30..=120).contains(&width)
        && full.iter().all(|length| about.contains(length))
        && last <= *about.end()
}

/// A few words in lower case, below residues in capitals.
pub fn is_note(line: &str) -> bool {
    let lower = line.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b' ');
    lower && (line.len() <= LONGEST_WORD || line.contains(' '))
}

pub fn is_three_letter_code(residues: &str) -> bool {
    const CODES: [&[u8; 3]; 20] = [
        b"ALA", b"ARG", b"ASN", b"ASP", b"CYS", b"GLN", b"GLU", b"GLY", b"HIS", b"ILE", b"LEU",
        b"LYS", b"MET", b"PHE", b"PRO", b"SER", b"THR", b"TRP", b"TYR", b"VAL",
    ];
    let (codes, rest) = residues.as_bytes().as_chunks::<3>();
    codes.len() >= 3 && rest.is_empty() && codes.iter().all(|code| CODES.contains(&code))
}
