//! Atoms and residues, and which residues are a protein's.

pub const AMINO_ACIDS: [(&str, char); 21] = [
    ("ALA", 'A'),
    ("ARG", 'R'),
    ("ASN", 'N'),
    ("ASP", 'D'),
    ("CYS", 'C'),
    ("GLN", 'Q'),
    ("GLU", 'E'),
    ("GLY", 'G'),
    ("HIS", 'H'),
    ("ILE", 'I'),
    ("LEU", 'L'),
    ("LYS", 'K'),
    ("MET", 'M'),
    ("PHE", 'F'),
    ("PRO", 'P'),
    ("SER", 'S'),
    ("THR", 'T'),
    ("TRP", 'W'),
    ("TYR", 'Y'),
    ("VAL", 'V'),
    ("UNK", 'X'),
];
/// Common modifications, and force fields' names for states of charge.
const VARIANTS: [(&str, char); 9] = [
    ("MSE FME", 'M'),
    ("SEC CSO CSD CME OCS CYX CYM", 'C'),
    ("HID HIE HIP HSD HSE HSP", 'H'),
    ("MLY M3L KCX LLP PYL LYN ALY", 'K'),
    ("SEP", 'S'),
    ("TPO", 'T'),
    ("PTR TYS", 'Y'),
    ("HYP", 'P'),
    ("PCA CGU GLH", 'E'),
];
const LONGEST_PEPTIDE_BOND: f32 = 2.0;

#[derive(Debug, Clone, Copy)]
pub struct Atom {
    name: [u8; 4],
    pub place: [f32; 3],
    /// `None` where the column is blank.
    pub b_factor: Option<f32>,
    pub is_hydrogen: bool,
    pub is_partial: bool,
}

impl Atom {
    /// `element` may be blank.
    pub(super) fn new(
        name: &str,
        element: &str,
        place: [f32; 3],
        occupancy: Option<f32>,
        b_factor: Option<f32>,
    ) -> Self {
        let mut short = [b' '; 4];
        short
            .iter_mut()
            .zip(name.bytes().filter(u8::is_ascii_graphic))
            .for_each(|(slot, byte)| *slot = byte);
        let is_hydrogen = match element.trim() {
            element
                if !element.is_empty()
                    && element.bytes().all(|byte| byte.is_ascii_alphabetic()) =>
            {
                ["H", "D"].contains(&element)
            }
            _ => name.trim_start_matches(|c: char| c.is_ascii_digit()).starts_with('H'),
        };
        Self {
            name: short,
            place,
            b_factor,
            is_hydrogen,
            is_partial: occupancy.is_some_and(|part| 0.0 < part && part < 1.0),
        }
    }

    pub fn name(&self) -> &str {
        std::str::from_utf8(self.name.trim_ascii_end()).unwrap_or_default()
    }

    pub fn distance(&self, other: &Self) -> f32 {
        self.place.iter().zip(other.place).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt()
    }
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Kind {
    /// It has a CA atom.
    Amino(char),
    Nucleotide,
    Water,
    Other,
}

#[derive(Debug)]
pub struct Residue {
    pub chain: String,
    /// The author's, by which papers name it.
    pub number: i32,
    pub insertion: String,
    pub name: String,
    pub is_hetero: bool,
    pub kind: Kind,
    pub atoms: Vec<Atom>,
}

impl Residue {
    pub fn atom(&self, name: &str) -> Option<&Atom> {
        self.atoms.iter().find(|atom| atom.name.trim_ascii_end() == name.as_bytes())
    }

    /// Of an amino acid.
    pub fn alpha(&self) -> &Atom {
        self.atom("CA").unwrap_or(&self.atoms[0])
    }

    pub fn letter(&self) -> char {
        if let Kind::Amino(letter) = self.kind { letter } else { 'X' }
    }

    pub fn heavy_atoms(&self) -> impl Iterator<Item = &Atom> {
        self.atoms.iter().filter(|atom| !atom.is_hydrogen)
    }

    fn is_bonded_to(&self, next: &Self) -> bool {
        match self.atom("C").zip(next.atom("N")) {
            Some((carbon, nitrogen)) => carbon.distance(nitrogen) < LONGEST_PEPTIDE_BOND,
            // A trace of CA atoms alone.
            None => self.atom("CA").zip(next.atom("CA")).is_some_and(|(a, b)| a.distance(b) < 4.2),
        }
    }
}

/// An amino acid that is bound as a ligand is no part of a chain, and a modified one is.
pub(super) fn classify(residues: &mut [Residue]) {
    for index in 0..residues.len() {
        let residue = &residues[index];
        let name = residue.name.as_str();
        let mut known = AMINO_ACIDS.iter().chain(&VARIANTS);
        let letter = known
            .find(|(names, _)| names.split(' ').any(|known| known == name))
            .map(|(_, letter)| *letter);
        let has_backbone = || ["N", "C"].iter().all(|name| residue.atom(name).is_some());
        let is_linked = || {
            index > 0 && residues[index - 1].is_bonded_to(residue)
                || residues.get(index + 1).is_some_and(|next| residue.is_bonded_to(next))
        };
        residues[index].kind = if ["HOH", "WAT", "DOD", "H2O", "SOL"].contains(&name) {
            Kind::Water
        } else if residue.atom("CA").is_some()
            && (letter.is_some() || has_backbone())
            && (!residue.is_hetero || is_linked())
        {
            Kind::Amino(letter.unwrap_or('X'))
        } else if ["A", "C", "G", "U", "N", "DA", "DC", "DG", "DT", "DN"].contains(&name) {
            Kind::Nucleotide
        } else {
            Kind::Other
        };
    }
}
