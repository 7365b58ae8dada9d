//! Real images and real data, made or fetched once and kept under `target`.

use std::{
    fs::{self, File},
    io::Read,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    sync::Mutex,
};

use fumehood::service::{EXAMPLES, Mirror, PinnedPackage, STRUCTURES};

use super::Lab;

const HMMER_EXAMPLES: PinnedPackage = PinnedPackage {
    path: "pool/main/h/hmmer/hmmer-examples_3.3.2+dfsg-1_all.deb",
    sha256: "6786e1e2862f4649ec9216316406b1ecd4e552c220abd26a091281287013b3bc",
};

const BIOPYTHON: PinnedPackage = PinnedPackage {
    path: "pool/main/p/python-biopython/python-biopython-doc_1.80+dfsg-4_all.deb",
    sha256: "350b871fa68e73e7dee78d6affec8a27bcbb31cd690843a82aefe187dab1712f",
};
const MIRROR: &str = "http://deb.debian.org/debian";

/// Also keeps out the tests that run as other processes.
fn lock(name: &str) -> File {
    let file =
        File::create(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{name}.lock"))).unwrap();
    file.lock().unwrap();
    file
}

/// Builds shipped images with the product's own command. A repeated build comes from the engine's cache.
pub fn images(names: &[&'static str]) {
    static BUILT: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    let missing = || {
        names
            .iter()
            .copied()
            .filter(|name| !BUILT.lock().unwrap().contains(name))
            .collect::<Vec<_>>()
    };
    if missing().is_empty() {
        return;
    }
    let _lock = lock("images");
    let missing = missing();
    if !missing.is_empty() {
        Lab::bare("").ok(&[&["image", "build"], &missing[..]].concat());
        BUILT.lock().unwrap().extend(missing);
    }
}

fn fetched(name: &str, package: &PinnedPackage, paths: &[&str]) -> PathBuf {
    let _lock = lock(name);
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !path.exists() {
        let mirror = Mirror::new(MIRROR);
        let mut text = Vec::new();
        for path in paths {
            let bytes = mirror.file_of(package, &format!("usr/share/doc/{path}")).unwrap();
            if path.ends_with(".gz") {
                flate2::read::GzDecoder::new(&bytes[..]).read_to_end(&mut text).unwrap();
            } else {
                text.extend(bytes);
            }
        }
        let partial = path.with_extension("partial");
        fs::write(&partial, text).unwrap();
        fs::set_permissions(&partial, PermissionsExt::from_mode(0o644)).unwrap();
        fs::rename(partial, &path).unwrap();
    }
    path
}

/// A folder that `fill` makes once.
pub fn folder(name: &str, fill: impl FnOnce(&Path)) -> PathBuf {
    let _lock = lock(name);
    let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(name);
    if !path.exists() {
        let partial = tempfile::tempdir_in(path.parent().unwrap()).unwrap();
        fs::set_permissions(&partial, PermissionsExt::from_mode(0o755)).unwrap();
        fill(partial.path());
        fs::rename(partial.keep(), &path).unwrap();
    }
    path
}

fn unpacked(name: &str, package: &PinnedPackage) -> PathBuf {
    let fill = |path: &Path| {
        tar::Archive::new(&Mirror::new(MIRROR).files_of(package).unwrap()[..]).unpack(path).unwrap()
    };
    folder(name, fill).join("usr/share/doc")
}

/// Debian's theseus-examples: cytochromes, dehydrogenases and trypsins.
pub fn structures() -> PathBuf {
    unpacked("theseus", &STRUCTURES).join("theseus/examples")
}

pub fn odd_structures() -> PathBuf {
    unpacked("biopython", &BIOPYTHON).join("python-biopython-doc/Tests/PDB")
}

/// A made-up prediction: one helix, whose pLDDT is 90 but for residues 11 to 20.
pub fn prediction(residues: usize) -> String {
    let mut text = "TITLE     A PREDICTION\n".to_owned();
    for number in 1..=residues {
        let (turn, plddt) = (
            number as f64 * 100f64.to_radians(),
            if (11..=20).contains(&number) { 40.0 } else { 90.0 },
        );
        for (place, name) in ["N", "CA", "C", "O", "CB", "CG", "CD1", "CD2"].into_iter().enumerate()
        {
            let (radius, serial) = (2.0 + 0.3 * place as f64, number * 8 + place);
            let [x, y, z] = [radius * turn.cos(), radius * turn.sin(), number as f64 * 1.5];
            text += &format!(
                "ATOM  {serial:5}  {name:3} LEU A{number:4}    {x:8.3}{y:8.3}{z:8.3}  1.00{plddt:6.2}\n"
            );
        }
    }
    text
}

/// The 20,000 UniProt proteins of Debian's mmseqs2-examples.
pub fn proteins() -> PathBuf {
    fetched("proteins.fasta", &EXAMPLES, &["mmseqs2/example-data/DB.fasta.gz"])
}

pub fn five_hundred_queries() -> PathBuf {
    fetched("queries.fasta", &EXAMPLES, &["mmseqs2/example-data/QUERY.fasta.gz"])
}

/// The globin and protein kinase profiles of HMMER's tutorial.
pub fn profiles() -> PathBuf {
    fetched(
        "profiles.hmm",
        &HMMER_EXAMPLES,
        &["hmmer/examples/tutorial/globins4.hmm", "hmmer/examples/tutorial/Pkinase.hmm"],
    )
}

/// The first of those proteins, and the two globins that a search for haemoglobin must find.
pub fn few_proteins() -> String {
    let all = fs::read_to_string(proteins()).unwrap();
    let records = all.split("\n>").enumerate();
    let kept = records.filter(|(index, record)| {
        *index < 200 || record.contains("|P02135|") || record.contains("|K4G713|")
    });
    kept.map(|(_, record)| record).collect::<Vec<_>>().join("\n>") + "\n"
}

pub fn haemoglobin() -> &'static str {
    include_str!("../../fixtures/fasta/plain.fa")
}
