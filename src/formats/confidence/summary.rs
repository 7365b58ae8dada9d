//! The figures of an assessment. What a model doesn't give is left out.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{Confidence, Scored, files::Matrix, mean};
use crate::formats::structure::{Kind, Structure};

/// AlphaFold's bands, by their lower ends.
pub const BANDS: [(&str, f32); 4] =
    [("very_high", 90.0), ("confident", 70.0), ("low", 50.0), ("very_low", 0.0)];
pub const CONFIDENT: f32 = 70.0;
const MOST_CHAINS: usize = 12;
const MOST_REGIONS: usize = 20;
const MOST_SHOWN_RESIDUES: usize = 1500;
/// Neighbouring CA atoms are 3.8 Å apart, or 2.9 across a cis bond.
const SOUND_STEP: std::ops::RangeInclusive<f32> = 2.6..=4.4;

#[derive(Serialize)]
pub struct Region<'a> {
    pub chain: &'a str,
    pub range: [i32; 2],
    pub mean_plddt: f64,
    #[serde(skip)]
    pub length: usize,
}

#[derive(Serialize)]
pub struct Contact<'a> {
    pub chains: [&'a str; 2],
    pub mean: f64,
    pub min: f64,
}

pub struct Summary<'a> {
    pub scored: &'a [Scored<'a>],
    pub residues: usize,
    pub mean_plddt: Option<f64>,
    /// The longest first.
    pub low_regions: Vec<Region<'a>>,
    pub ptm: Option<f64>,
    pub iptm: Option<f64>,
    pub mean_pae: Option<f64>,
    pub pae_within: Vec<f64>,
    /// The worst mean PAE among any one chain's confident residues.
    pub pae_of_confident: f64,
    /// The best placed pair first.
    pub pae_between: Vec<Contact<'a>>,
    pub broken_steps: usize,
    ligands: Vec<&'a str>,
}

fn rounded(value: f64) -> f64 {
    (value * 100.0).round() / 100.0
}

/// The mean and the least of a block, in ångströms.
fn block(pae: &Matrix, rows: &[usize], columns: &[usize]) -> (f64, f64) {
    let (mut sum, mut least) = (0, u16::MAX);
    for row in rows.iter().map(|row| pae.row(*row)) {
        for cell in columns.iter().map(|column| row[*column]) {
            (sum, least) = (sum + u64::from(cell), least.min(cell));
        }
    }
    (sum as f64 / (rows.len() * columns.len()).max(1) as f64 / 100.0, f64::from(least) / 100.0)
}

impl<'a> Summary<'a> {
    pub fn of(structure: &'a Structure, scored: &'a [Scored<'a>], confidence: &Confidence) -> Self {
        let others = structure
            .residues
            .iter()
            .filter(|residue| matches!(residue.kind, Kind::Other | Kind::Nucleotide));
        let has_partners = scored.len() > 1 || others.clone().next().is_some();
        let ligands = others
            .filter(|residue| residue.kind == Kind::Other && residue.name.len() <= 8)
            .map(|residue| residue.name.as_str());
        let steps = scored.iter().flat_map(|own| own.chain.residues.windows(2));
        let steps = steps.filter(|pair| pair[0].number.checked_add(1) == Some(pair[1].number));
        let mut low_regions: Vec<Region> = scored.iter().flat_map(low_regions).collect();
        low_regions.sort_by_key(|region| std::cmp::Reverse(region.length));
        let mut summary = Self {
            scored,
            residues: scored.iter().map(|own| own.chain.residues.len()).sum(),
            mean_plddt: scored[0].plddt.as_ref().map(|_| {
                rounded(mean(scored.iter().flat_map(|own| own.plddt.iter().flatten().copied())))
            }),
            low_regions,
            ptm: confidence.ptm,
            // For a lone chain, some models write 0 where they mean none.
            iptm: confidence.iptm.filter(|_| has_partners),
            mean_pae: None,
            pae_within: Vec::new(),
            pae_of_confident: 0.0,
            pae_between: Vec::new(),
            broken_steps: steps
                .filter(|pair| !SOUND_STEP.contains(&pair[0].alpha().distance(pair[1].alpha())))
                .count(),
            ligands: std::collections::BTreeSet::from_iter(ligands).into_iter().take(20).collect(),
        };
        confidence.pae.iter().for_each(|pae| summary.add_pae(pae));
        summary
    }

    fn add_pae(&mut self, pae: &Matrix) {
        let mut sum = 0.0;
        for (place, own) in self.scored.iter().enumerate() {
            let within = block(pae, &own.rows, &own.rows).0;
            self.pae_within.push(rounded(within));
            sum += within * own.rows.len().pow(2) as f64;
            let rows = own.rows.iter().zip(own.plddt.iter().flatten());
            let confident =
                Vec::from_iter(rows.filter(|(_, plddt)| **plddt >= CONFIDENT).map(|(row, _)| *row));
            self.pae_of_confident = self.pae_of_confident.max(block(pae, &confident, &confident).0);
            for other in &self.scored[place + 1..] {
                let (there, back) =
                    (block(pae, &own.rows, &other.rows), block(pae, &other.rows, &own.rows));
                sum += (there.0 + back.0) * (own.rows.len() * other.rows.len()) as f64;
                let chains = [own.chain.id, other.chain.id];
                self.pae_between.push(Contact {
                    chains,
                    mean: rounded((there.0 + back.0) / 2.0),
                    min: there.1.min(back.1),
                });
                if self.pae_between.len() > 1000 {
                    self.keep_best_contacts(500);
                }
            }
        }
        self.mean_pae = Some(rounded(sum / self.residues.pow(2) as f64));
        self.keep_best_contacts(500);
    }

    fn keep_best_contacts(&mut self, count: usize) {
        self.pae_between.sort_by(|a, b| a.mean.total_cmp(&b.mean));
        self.pae_between.truncate(count);
    }

    pub fn fields(&self, warnings: &mut Vec<String>) -> Map<String, Value> {
        let lists = [
            ("first", "chains", self.scored.len(), MOST_CHAINS),
            ("longest", "low-confidence regions", self.low_regions.len(), MOST_REGIONS),
            ("best placed", "pairs of chains", self.pae_between.len(), MOST_CHAINS),
        ];
        for (which, what, _, most) in lists.into_iter().filter(|(.., count, most)| count > most) {
            warnings.push(format!("Only the {which} {most} {what} are listed."));
        }
        let mut regions = Vec::from_iter(self.low_regions.iter().take(MOST_REGIONS));
        regions.sort_by_key(|region| (region.chain, region.range));
        let chains = self.scored.iter().enumerate().take(MOST_CHAINS);
        without_nulls(json!({
            "residues": self.residues,
            "mean_plddt": self.mean_plddt,
            "ptm": self.ptm.map(|score| (score * 1e3).round() / 1e3),
            "iptm": self.iptm.map(|score| (score * 1e3).round() / 1e3),
            "mean_pae": self.mean_pae,
            "chains": Vec::from_iter(chains.map(|(place, own)| self.describe(place, own))),
            "low_confidence_regions": self.mean_plddt.map(|_| regions),
            "pae_between_chains": (!self.pae_between.is_empty()).then(|| Vec::from_iter(self.pae_between.iter().take(MOST_CHAINS))),
            "ligands": (!self.ligands.is_empty()).then_some(&self.ligands),
            "backbone_breaks": self.broken_steps,
        }))
    }

    fn describe(&self, place: usize, own: &Scored) -> Map<String, Value> {
        let residues = &own.chain.residues;
        let bands = |values: &Vec<f32>| {
            let count = |name| values.iter().filter(|value| BANDS[band(**value)].0 == name).count();
            Map::from_iter(BANDS.map(|(name, _)| (name.to_owned(), count(name).into())))
        };
        without_nulls(json!({
            "chain": own.chain.id,
            "residues": residues.len(),
            "range": [residues[0].number, residues[residues.len() - 1].number],
            "mean_plddt": own.plddt.as_ref().map(|values| rounded(mean(values.iter().copied()))),
            "plddt_bands": own.plddt.as_ref().map(bands),
            "mean_pae": self.pae_within.get(place),
            "sequence": (self.residues <= MOST_SHOWN_RESIDUES).then(|| own.chain.sequence()),
        }))
    }
}

pub fn band(plddt: f32) -> usize {
    // 0.7 × 100 falls just short of 70 in binary.
    BANDS.iter().position(|(_, least)| plddt + 1e-3 >= *least).unwrap_or(BANDS.len() - 1)
}

fn low_regions<'a>(own: &'a Scored) -> Vec<Region<'a>> {
    let values = Vec::from_iter(own.chain.residues.iter().zip(own.plddt.iter().flatten()));
    let is_low = |plddt: &f32| BANDS[band(*plddt)].1 < CONFIDENT;
    let runs = values.chunk_by(|a, b| is_low(a.1) == is_low(b.1)).filter(|run| is_low(run[0].1));
    runs.map(|run| Region {
        chain: own.chain.id,
        range: [run[0].0.number, run[run.len() - 1].0.number],
        mean_plddt: rounded(mean(run.iter().map(|(_, plddt)| **plddt))),
        length: run.len(),
    })
    .collect()
}

fn without_nulls(object: Value) -> Map<String, Value> {
    let Value::Object(mut fields) = object else { return Map::new() };
    fields.retain(|_, value| !value.is_null());
    fields
}
