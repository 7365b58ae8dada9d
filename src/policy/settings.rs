//! `fumehood.yaml`: how this server runs. The defaults are all here.

use std::{
    path::{Component, Path, PathBuf},
    time::Duration,
};

use bytesize::ByteSize;
use serde::Deserialize;

use super::{Alerts, Listen, Oidc, Rights, Tls};
use crate::{
    formats::yaml::{Document, Fault, FileError, Period},
    model::{Card, GpuId, Home, Name, Url, User},
};

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Settings {
    pub listen: Listen,
    /// Where clients reach the server, if not at `listen`.
    pub public_url: Option<Url>,
    pub tls: Option<Tls>,
    /// Whether something in front of the server does its TLS.
    pub behind_proxy: bool,
    pub oidc: Option<Oidc>,
    pub alerts: Option<Alerts>,
    pub retention: Retention,
    pub input_roots: Vec<InputRoot>,
    /// All of the host's, if left out.
    pub gpus: Option<Vec<GpuChoice>>,
    /// What other programs may hold of a card that still counts as free.
    pub tolerated_vram: ByteSize,
    pub capacity: Capacity,
    pub spares: Spares,
    pub min_free_disk: ByteSize,
    /// Databases up to this size are prepared for an engine the first time that it is asked for.
    pub auto_prepare: ByteSize,
    /// Who tools run as under a root server.
    pub sandbox_uid: u32,
    pub images: Images,
    /// Where `db fetch` finds NAME/FILE, if not at its makers.
    pub download_mirror: Option<Url>,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            listen: Listen(Some(([127, 0, 0, 1], 7333).into())),
            public_url: None,
            tls: None,
            behind_proxy: false,
            oidc: None,
            alerts: None,
            retention: Retention::default(),
            input_roots: Vec::new(),
            gpus: None,
            tolerated_vram: ByteSize(0),
            capacity: Capacity::default(),
            spares: Spares::default(),
            min_free_disk: ByteSize::gib(1),
            auto_prepare: ByteSize::mib(512),
            // In a range that neither Debian nor systemd hands out.
            sandbox_uid: 61000,
            images: Images::default(),
            download_mirror: None,
        }
    }
}

/// What jobs may use together. By default, what the host has.
#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Capacity {
    pub cpus: Option<u32>,
    pub memory: Option<ByteSize>,
}

#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Spares {
    pub max: usize,
    pub idle: Period,
}

impl Default for Spares {
    fn default() -> Self {
        Self { max: 4, idle: Period(Duration::from_secs(600)) }
    }
}

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Images {
    /// Whether a registry may be asked for a base image.
    pub pull: bool,
    pub debian_mirror: String,
}

impl Default for Images {
    fn default() -> Self {
        Self { pull: true, debian_mirror: "http://deb.debian.org/debian".into() }
    }
}

/// With neither limit, results are kept until someone deletes them.
#[derive(Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Retention {
    pub max_age: Option<Period>,
    /// For all users together. The oldest results go first.
    pub max_size: Option<ByteSize>,
    /// Nothing newer goes for the size's sake, or a large result could go before anyone saw it.
    pub min_age: Period,
}

impl Default for Retention {
    fn default() -> Self {
        Self { max_age: None, max_size: None, min_age: Period(Duration::from_secs(24 * 3600)) }
    }
}

#[derive(Debug, Clone, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum GpuChoice {
    /// As `nvidia-smi` numbers them.
    Index(u32),
    Uuid(GpuId),
}

impl TryFrom<String> for GpuChoice {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let choice = text.parse().map(Self::Index).or_else(|_| text.parse().map(Self::Uuid));
        choice.map_err(|_| "expected a GPU's index or its UUID, as `nvidia-smi -L` shows them")
    }
}

impl GpuChoice {
    pub fn names(&self, card: &Card) -> bool {
        *self == Self::Index(card.index) || matches!(self, Self::Uuid(own) if *own == card.id)
    }
}

impl std::fmt::Display for GpuChoice {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Index(index) => index.fmt(formatter),
            Self::Uuid(id) => id.fmt(formatter),
        }
    }
}

/// A folder of the server's from which callers may name files.
#[derive(Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct InputRoot {
    path: String,
    /// Everyone, if left out.
    groups: Option<Vec<Name>>,
}

impl InputRoot {
    pub fn is_open_to(&self, rights: &Rights) -> bool {
        self.groups.as_ref().is_none_or(|groups| groups.iter().any(|group| rights.is_in(group)))
    }

    /// The part of the path that is the same for everyone, and the rest for this user.
    pub fn split(&self, user: &User) -> (PathBuf, PathBuf) {
        let personal = |part: &Component| part.as_os_str().to_string_lossy().contains("{user}");
        let parts = Path::new(&self.path).components();
        let shared: PathBuf = parts.take_while(|part| !personal(part)).collect();
        let whole = PathBuf::from(self.path.replace("{user}", user.as_str()));
        let own = whole.components().skip(shared.components().count()).collect();
        (shared, own)
    }

    fn check(&self, home: &Home) -> Result<(), String> {
        let path = Path::new(&self.path);
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return Err(format!("expected an absolute path without '..', not {path:?}"));
        }
        let (shared, own) = self.split(&User::server());
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let (root, home) = (real(&shared).join(own), real(home.path()));
        // Paths are compared as far as the shorter goes, and any name may be some user's.
        let mut pairs = root.components().zip(home.components());
        let anyone =
            |part: Component| part.as_os_str().to_string_lossy().contains(User::server().as_str());
        if pairs.all(|(ours, homes)| ours == homes || anyone(ours)) {
            return Err(format!("{path:?} overlaps fumehood's home, where every user's jobs lie"));
        }
        Ok(())
    }
}

impl Settings {
    pub fn read(document: &Document, home: &Home) -> Result<Self, FileError> {
        let settings: Self = document.parse()?.unwrap_or_default();
        settings.check(home).map_err(|fault| document.error(fault))?;
        Ok(settings)
    }

    fn check(&self, home: &Home) -> Result<(), Fault> {
        self.check_network(self.listen)?;
        if self.retention.max_size.is_some_and(|size| size.0 < bytesize::MIB) {
            return Err(Fault::new(
                &["retention", "max_size"],
                "expected a size from 1MiB, such as 500GiB",
            ));
        }
        for root in &self.input_roots {
            root.check(home).map_err(|message| Fault::new(&["input_roots"], message))?;
        }
        if self.sandbox_uid == 0 {
            return Err(Fault::new(&["sandbox_uid"], "expected any uid but root's"));
        }
        if self.capacity.cpus == Some(0) {
            return Err(Fault::new(&["capacity", "cpus"], "expected 1 or more"));
        }
        if !self.images.debian_mirror.starts_with("http://") {
            let expected =
                "expected an http:// address. Debian's signatures protect what it serves";
            return Err(Fault::new(&["images", "debian_mirror"], expected));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(text: &str) -> Result<Settings, FileError> {
        Settings::read(&Document::new("f.yaml", text.as_bytes()), &Home::at("/nowhere/ada/hood"))
    }

    #[test]
    fn an_input_root_never_overlaps_the_home() {
        let root = |path| read(&format!("input_roots: [{{path: '{path}'}}]"));
        for path in [
            "/",
            "/nowhere",
            "/nowhere/{user}",
            "/nowhere/ada/hood/sandboxes",
            "data",
            "/a/../nowhere",
        ] {
            assert!(root(path).is_err(), "{path}");
        }
        assert!(root("/nowhere/{user}/inbox").is_ok());
    }

    #[test]
    fn plain_http_stays_on_loopback_and_tools_are_never_root() {
        let public = "listen: 0.0.0.0:7333\npublic_url: https://gpu.example";
        assert!(read(public).unwrap_err().message.contains("behind_proxy"));
        assert!(read(&format!("{public}\nbehind_proxy: true")).is_ok());
        assert!(
            read("listen: 0.0.0.0:7333\nbehind_proxy: true")
                .unwrap_err()
                .message
                .contains("public_url")
        );
        assert!(read("oidc: {issuer: 'http://sso.example', audience: a}").is_err());
        assert!(read("sandbox_uid: 0").is_err());
        let settings = read("listen: none\ngpus: [1, GPU-ab-12]").unwrap();
        assert_eq!(settings.listen, Listen(None));
        assert_eq!(settings.gpus.unwrap()[0], GpuChoice::Index(1));
    }
}
