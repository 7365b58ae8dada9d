//! Files from a Debian mirror. Nothing is used before its hash has been checked.

use std::{io::Read, path::Path, time::Duration};

use anyhow::{Context, bail, ensure};
use sha2::{Digest, Sha256};

const MAX_DOWNLOAD_BYTES: u64 = 256 << 20;

pub struct PinnedPackage<'a> {
    /// Below the mirror's root.
    pub path: &'a str,
    pub sha256: &'a str,
}

pub struct Mirror {
    root: String,
    agent: ureq::Agent,
}

impl Mirror {
    pub fn new(root: &str) -> Self {
        let config = ureq::Agent::config_builder()
            .timeout_connect(Some(Duration::from_secs(20)))
            .timeout_global(Some(Duration::from_secs(600)));
        Self { root: root.trim_end_matches('/').to_owned(), agent: config.build().into() }
    }

    pub(super) fn get(&self, path: &str) -> anyhow::Result<Vec<u8>> {
        let url = format!("{}/{path}", self.root);
        let get = || {
            self.agent
                .get(&url)
                .call()?
                .body_mut()
                .with_config()
                .limit(MAX_DOWNLOAD_BYTES)
                .read_to_vec()
        };
        // Mirrors behind a proxy drop a connection now and then.
        get().or_else(|_| get()).with_context(|| {
            format!(
                "can't fetch {url}. `images.debian_mirror` in fumehood.yaml names another mirror"
            )
        })
    }

    pub(super) fn package(&self, package: &PinnedPackage) -> anyhow::Result<Vec<u8>> {
        let bytes = self.get(package.path)?;
        ensure!(
            sha256(&bytes) == package.sha256,
            "{} from {} has the wrong checksum",
            package.path,
            self.root
        );
        Ok(bytes)
    }

    /// As a tar archive.
    pub fn files_of(&self, package: &PinnedPackage) -> anyhow::Result<Vec<u8>> {
        unpack(&self.package(package)?)
    }

    pub fn file_of(&self, package: &PinnedPackage, path: &str) -> anyhow::Result<Vec<u8>> {
        let data = self.files_of(package)?;
        for entry in tar::Archive::new(&data[..]).entries()? {
            let mut entry = entry?;
            if entry.path()? == Path::new(".").join(path) {
                let mut bytes = Vec::new();
                entry.read_to_end(&mut bytes)?;
                return Ok(bytes);
            }
        }
        bail!("{} has no {path}", package.path)
    }
}

pub(super) fn sha256(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub(super) fn unxz(compressed: impl Read) -> std::io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    liblzma::read::XzDecoder::new(compressed).take(MAX_DOWNLOAD_BYTES).read_to_end(&mut bytes)?;
    Ok(bytes)
}

/// A package's files, as a tar archive.
pub(super) fn unpack(package: &[u8]) -> anyhow::Result<Vec<u8>> {
    let mut archive = ar::Archive::new(package);
    while let Some(member) = archive.next_entry().transpose()? {
        if member.header().identifier() == b"data.tar.xz" {
            return Ok(unxz(member)?);
        }
    }
    bail!("a package has no data.tar.xz")
}
