//! Tells from its first megabyte whether a database file is protein FASTA or HMMER profiles.

use std::io::{self, BufReader, Read, Seek};

use flate2::bufread::MultiGzDecoder;

use super::{GZIP_MAGIC, fasta};

const HEAD_BYTES: u64 = 1 << 20;

#[derive(Debug, PartialEq)]
pub struct Collection {
    /// `fasta` or `hmm`. With `_raw` after it, the file is gzipped or needs tidying, as one
    /// with a byte order mark, carriage returns or alignment gaps does.
    pub format: &'static str,
    /// How much larger its text is than the file.
    pub expansion: f64,
}

#[derive(Debug, thiserror::Error)]
pub enum CollectionError {
    #[error("it holds DNA or RNA, and searches need proteins. Translate it first")]
    Nucleotides,
    #[error("it has names but no sequences")]
    NoSequences,
    #[error("it is saved as UTF-16. Save it as UTF-8")]
    Utf16,
    #[error("line {0} holds {1:?}, which is not a residue")]
    Character(usize, char),
    #[error(transparent)]
    Read(#[from] io::Error),
}

/// `None` if the file is neither.
pub fn recognise(file: impl Read + Seek) -> Result<Option<Collection>, CollectionError> {
    let mut file = BufReader::new(file);
    let mut head = Vec::new();
    let gzipped = io::BufRead::fill_buf(&mut file)?.starts_with(&GZIP_MAGIC);
    if gzipped {
        MultiGzDecoder::new(&mut file).take(HEAD_BYTES).read_to_end(&mut head)?;
    } else {
        (&mut file).take(HEAD_BYTES).read_to_end(&mut head)?;
    }
    let expansion = head.len() as f64 / file.stream_position()?.max(1) as f64;

    let (text, encoding, _) = encoding_rs::UTF_8.decode(&head);
    let text = text.trim_start();
    if encoding != encoding_rs::UTF_8 && text.starts_with('>') {
        return Err(CollectionError::Utf16);
    }
    let plain = !gzipped && head.first() == text.as_bytes().first() && !text.contains('\r');
    let format = if text.starts_with("HMMER3") {
        check_profiles(text)?;
        if plain { "hmm" } else { "hmm_raw" }
    } else if text.starts_with('>') {
        let tidy = check_sequences(text)?;
        if plain && tidy { "fasta" } else { "fasta_raw" }
    } else {
        return Ok(None);
    };
    Ok(Some(Collection { format, expansion }))
}

fn check_profiles(text: &str) -> Result<(), CollectionError> {
    let alphabet = text.lines().find_map(|line| line.strip_prefix("ALPH "));
    match alphabet.map(str::trim) {
        Some("DNA" | "RNA") => Err(CollectionError::Nucleotides),
        _ => Ok(()),
    }
}

/// Returns whether every engine would read the text the same way as it is.
fn check_sequences(text: &str) -> Result<bool, CollectionError> {
    let mut tidy = true;
    let mut residues = String::new();
    for (index, line) in super::lines(text).enumerate() {
        if let Some(header) = line.strip_prefix('>') {
            tidy &= !header.starts_with(' ') && !header.contains('\t');
            continue;
        }
        for character in line.chars() {
            match character {
                'A'..='Z' | '*' => residues.push(character),
                'a'..='z' => {
                    tidy = false;
                    residues.push(character.to_ascii_uppercase());
                }
                '-' | '.' | ' ' | '\t' | '0'..='9' => tidy = false,
                _ => return Err(CollectionError::Character(index + 1, character)),
            }
        }
    }
    if residues.is_empty() {
        return Err(CollectionError::NoSequences);
    }
    if fasta::looks_like_nucleotides(&residues) {
        return Err(CollectionError::Nucleotides);
    }
    Ok(tidy)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn format(bytes: &[u8]) -> Result<Option<&'static str>, String> {
        let found = recognise(io::Cursor::new(bytes)).map_err(|error| error.to_string())?;
        Ok(found.map(|collection| collection.format))
    }

    #[test]
    fn only_a_clean_file_is_read_as_it_lies() {
        assert_eq!(format(b">a\nMKVLE*\n"), Ok(Some("fasta")));
        assert_eq!(format(b"HMMER3/f\nALPH  amino\n"), Ok(Some("hmm")));
        assert_eq!(format(b"HMMER3/f\r\nALPH  amino\r\n"), Ok(Some("hmm_raw")));
        let gzipped = include_bytes!("../../tests/fixtures/fasta/gzipped.fa.gz");
        let untidy: [&[u8]; 5] =
            [b">a\rMKVLE\r", b"\xef\xbb\xbf>a\nMKV\n", b">a\nMK--V\n", b"\n>a\nMKV\n", gzipped];
        for bytes in untidy {
            assert_eq!(format(bytes), Ok(Some("fasta_raw")));
        }
    }

    #[test]
    fn what_is_not_a_protein_collection_is_told_apart() {
        let dna = include_bytes!("../../tests/fixtures/fasta/coding_dna.fa");
        assert!(format(dna).unwrap_err().contains("DNA"));
        assert!(format(b"HMMER3/f\nALPH  DNA\n").unwrap_err().contains("DNA"));
        assert!(format(b">a\nMK?V\n").unwrap_err().contains("line 2"));
        assert_eq!(format(b"id,sequence\n"), Ok(None));
        assert_eq!(format(b""), Ok(None));
    }
}
