//! Pure readers and summaries. They know file formats, and no programs.

pub mod collection;
pub mod fasta;
pub mod hits;
pub mod resources;
pub mod yaml;

const GZIP_MAGIC: [u8; 2] = [0x1f, 0x8b];
