//! The files beside a prediction: JSON from ColabFold, AlphaFold, AFDB, Boltz or Chai, or NumPy's NPZ.

use std::{
    fmt,
    io::{BufReader, Cursor, Read},
};

use serde::{
    Deserialize, Deserializer,
    de::{self, DeserializeSeed, SeqAccess, Visitor},
};

use crate::formats::{decode, unzip};

/// Unzipped.
pub const MAX_BYTES: u64 = 256 << 20;
/// No model folds more.
const MAX_ROWS: usize = 8000;
const MAX_VALUES: usize = 1 << 20;

#[derive(Default)]
pub struct Confidence {
    /// On either scale.
    pub(super) plddt: Option<Vec<f32>>,
    pub(super) pae: Option<Matrix>,
    pub(super) ptm: Option<f64>,
    pub(super) iptm: Option<f64>,
    /// AlphaFold's ranking holds only the scores of all its models.
    is_ranking: bool,
    /// How many chains it has scores for, with ligands.
    pub(super) chains: Option<usize>,
}

#[derive(Default)]
pub(super) struct Matrix {
    pub size: usize,
    /// Hundredths of an ångström, row by row.
    cells: Vec<u16>,
}

impl Matrix {
    pub fn row(&self, row: usize) -> &[u16] {
        &self.cells[row * self.size..][..self.size]
    }

    #[inline(always)]
    fn push(&mut self, error: f64) -> Result<(), &'static str> {
        if !(0.0..=100.0).contains(&error) {
            return Err("a PAE must be from 0 to 100 Å");
        }
        if self.cells.len() == MAX_ROWS * MAX_ROWS {
            return Err("the PAE is over 8,000 by 8,000");
        }
        self.cells.push((error * 100.0 + 0.5) as u16);
        Ok(())
    }

    /// `rows` is how many it came in, unless it came as one list.
    fn squared(mut self, rows: Option<usize>) -> Result<Self, &'static str> {
        self.size = rows.unwrap_or(self.cells.len().isqrt());
        if self.size * self.size == self.cells.len() {
            Ok(self)
        } else {
            Err("the PAE is not square")
        }
    }
}

/// Takes a number, or a row of them, and says whether it was a row.
struct Cells<'a>(&'a mut Matrix);

impl<'de> DeserializeSeed<'de> for Cells<'_> {
    type Value = bool;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<bool, D::Error> {
        deserializer.deserialize_any(self)
    }
}

impl<'de> Visitor<'de> for Cells<'_> {
    type Value = bool;

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("a PAE's rows of numbers")
    }

    #[inline(always)]
    fn visit_u64<E: de::Error>(self, error: u64) -> Result<bool, E> {
        self.visit_f64(error as f64)
    }

    #[inline(always)]
    fn visit_f64<E: de::Error>(self, error: f64) -> Result<bool, E> {
        self.0.push(error).map(|()| false).map_err(E::custom)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<bool, A::Error> {
        let (start, mut rows) = (self.0.cells.len(), 0);
        while let Some(is_row) = items.next_element_seed(Cells(self.0))? {
            rows += usize::from(is_row);
        }
        match (rows, self.0.cells.len() - start) {
            (0, length) if start == 0 => {
                self.0.size = length;
                self.0.cells.reserve_exact(if length <= MAX_ROWS {
                    length * length - length
                } else {
                    0
                });
            }
            (0, length) if length != self.0.size => {
                return Err(de::Error::custom("the PAE's rows differ in length"));
            }
            _ => {}
        }
        // One row by itself is AFDB's older form: the whole matrix as one list.
        if rows > 0 && rows != self.0.size {
            return Err(de::Error::custom("the PAE is not square"));
        }
        Ok(true)
    }
}

impl<'de> Deserialize<'de> for Matrix {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut matrix = Self::default();
        Cells(&mut matrix).deserialize(deserializer)?;
        matrix.squared(None).map_err(de::Error::custom)
    }
}

#[derive(Deserialize)]
struct Written {
    #[serde(default, alias = "confidenceScore", deserialize_with = "few_numbers")]
    plddt: Option<Vec<f32>>,
    #[serde(alias = "predicted_aligned_error", alias = "distance")]
    pae: Option<Matrix>,
    ptm: Option<f64>,
    iptm: Option<f64>,
    order: Option<de::IgnoredAny>,
    #[serde(default, deserialize_with = "count_keys")]
    chains_ptm: Option<usize>,
}

fn count_keys<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<usize>, D::Error> {
    // No more than 65,536 keys fit this type, however many a file has.
    std::collections::BTreeMap::<u16, de::IgnoredAny>::deserialize(deserializer)
        .map(|scores| Some(scores.len()))
}

fn few_numbers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<f32>>, D::Error> {
    struct Numbers;
    impl<'de> Visitor<'de> for Numbers {
        type Value = Vec<f32>;

        fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
            formatter.write_str("a list of pLDDT values")
        }

        fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Vec<f32>, A::Error> {
            // The reader refuses a list that is left unfinished.
            std::iter::from_fn(|| items.next_element().transpose()).take(MAX_VALUES).collect()
        }
    }
    deserializer.deserialize_seq(Numbers).map(Some)
}

impl Confidence {
    /// Adds what one file holds.
    pub fn read(&mut self, bytes: &[u8]) -> Result<(), String> {
        let bytes = unzip(bytes, MAX_BYTES)?;
        let read = if bytes.starts_with(b"PK") { from_npz(&bytes) } else { from_json(&bytes) };
        let new = read
            .map_err(|error| format!("It is not a confidence file, in JSON or NPZ: {error:#}."))?;
        if new.is_empty() && !new.is_ranking {
            return Err(
                "It holds no plddt, pae, ptm or iptm, under any name that the models give them."
                    .into(),
            );
        }
        if [new.ptm, new.iptm].iter().flatten().any(|score| !(0.0..=1.0).contains(score)) {
            return Err("Its ptm or iptm is not from 0 to 1.".into());
        }
        self.plddt = self.plddt.take().or(new.plddt);
        self.pae = self.pae.take().or(new.pae);
        self.chains = self.chains.or(new.chains);
        (self.ptm, self.iptm) = (self.ptm.or(new.ptm), self.iptm.or(new.iptm));
        Ok(())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.plddt.is_none() && self.pae.is_none() && self.ptm.is_none() && self.iptm.is_none()
    }
}

fn from_json(bytes: &[u8]) -> anyhow::Result<Confidence> {
    let text = decode(bytes);
    // AFDB and AlphaFold put their one object inside a list.
    let Written { plddt, pae, ptm, iptm, order, chains_ptm: chains } =
        match text.trim_start().starts_with('[') {
            true => serde_json::from_str(&text).map(|[written]: [Written; 1]| written)?,
            false => serde_json::from_str(&text)?,
        };
    Ok(Confidence { plddt, pae, ptm, iptm, chains, is_ranking: order.is_some() })
}

fn from_npz(bytes: &[u8]) -> anyhow::Result<Confidence> {
    let mut archive = zip::ZipArchive::new(Cursor::new(bytes))?;
    // Returns the array's shape, if it is there.
    let mut read =
        |name: &str, most: usize, each: &mut dyn FnMut(f64) -> Result<(), &'static str>| {
            let Ok(file) = archive.by_name(&format!("{name}.npy")) else { return anyhow::Ok(None) };
            let array = npyz::NpyFile::new(BufReader::new(with_plain_header(file)?))?;
            anyhow::ensure!(array.len() <= most as u64, "its {name} has over {most} values");
            let shape = (array.shape().to_vec(), array.order());
            let mut take = |value: std::io::Result<f64>| each(value?).map_err(anyhow::Error::msg);
            match array.try_data::<f32>() {
                Ok(mut values) => values.try_for_each(|value| take(value.map(f64::from)))?,
                Err(array) => array.data::<f64>()?.try_for_each(take)?,
            }
            Ok(Some(shape))
        };
    let (mut confidence, mut plddt, mut pae) =
        (Confidence::default(), Vec::new(), Matrix::default());
    for (name, score) in [("ptm", &mut confidence.ptm), ("iptm", &mut confidence.iptm)] {
        read(name, 1, &mut |value| {
            *score = Some(value);
            Ok(())
        })?;
    }
    let found = read("plddt", MAX_VALUES, &mut |value| {
        plddt.push(value as f32);
        Ok(())
    })?;
    confidence.plddt = found.map(|_| plddt);
    if let Some((shape, order)) = read("pae", MAX_ROWS * MAX_ROWS, &mut |value| pae.push(value))? {
        let mut pae =
            pae.squared(shape.last().map(|rows| *rows as usize)).map_err(anyhow::Error::msg)?;
        if order == npyz::Order::Fortran {
            let size = pae.size;
            pae.cells =
                (0..size * size).map(|cell| pae.cells[cell % size * size + cell / size]).collect();
        }
        confidence.pae = Some(pae);
    }
    Ok(confidence)
}

/// npyz believes a header's length, and parses it by recursion. NumPy writes 118 bytes for a plain array.
fn with_plain_header(mut file: impl Read) -> anyhow::Result<impl Read> {
    let mut start = Vec::new();
    (&mut file).take(266).read_to_end(&mut start)?;
    let header = match start[..] {
        [_, _, _, _, _, _, 1, _, length, 0, ref rest @ ..] => rest.get(..length.into()),
        _ => None,
    };
    let is_flat = |header: &[u8]| header.iter().filter(|byte| b"([{".contains(byte)).count() <= 2;
    anyhow::ensure!(
        header.is_some_and(is_flat),
        "one of its arrays is not a plain array of numbers"
    );
    Ok(Cursor::new(start).chain(file))
}
