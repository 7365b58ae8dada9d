//! Pure readers and summaries. They know file formats, and no programs.

pub mod a3m;
pub mod collection;
pub mod complex;
pub mod confidence;
pub mod fasta;
pub mod hits;
pub mod resources;
pub mod structure;
pub mod yaml;

use std::{borrow::Cow, io::Read};

use crate::model::text;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];

/// Bytes that aren't gzipped come back as they are.
pub fn unzip(bytes: &[u8], limit: u64) -> Result<Cow<'_, [u8]>, String> {
    if !bytes.starts_with(&GZIP_MAGIC) {
        return Ok(Cow::Borrowed(bytes));
    }
    let mut plain = Vec::new();
    let read = flate2::read::MultiGzDecoder::new(bytes).take(limit + 1).read_to_end(&mut plain);
    read.map_err(|error| format!("The gzip file is damaged: {error}."))?;
    if plain.len() as u64 > limit {
        return Err(format!("It unzips to more than {}. Split it.", text::size(limit)));
    }
    Ok(Cow::Owned(plain))
}

/// As UTF-8, or as its byte order mark says.
pub fn decode(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

/// Lines that end as Unix, Windows or old Macs end them.
fn lines(text: &str) -> impl Iterator<Item = &str> {
    text.lines().flat_map(|line| line.split(['\r', '\u{2028}']))
}
