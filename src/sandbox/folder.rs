//! A sandbox's folder: `in`, `out` and `tmp`, which it mounts, and its log, which it doesn't.
//!
//! A folder never moves. From before it is made until it is settled, a marker names it, so
//! recovery finds leftovers without listing every finished job.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, PermissionsExt, chown},
    path::{Path, PathBuf},
    sync::Arc,
};

use cap_std::{ambient_authority, fs::Dir};
use rustix::process::{getegid, geteuid};

use super::{backend::Mount, tree};
use crate::{
    host::machine,
    model::{Bind, Home, Input, SandboxId},
};

pub const SHIM_PATH: &str = "/.fumehood-shim";
const SHIM: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/shim"));

/// Who tools run as: never root, and in no group but one.
#[derive(Debug, Clone, Copy)]
pub struct ToolUser {
    pub uid: u32,
    pub gid: u32,
}

impl ToolUser {
    /// A server that isn't root can't read or delete another user's files, so it lends its own uid.
    pub fn choose(dedicated: u32) -> Self {
        match (geteuid().as_raw(), getegid().as_raw()) {
            (0, _) => Self { uid: dedicated, gid: dedicated },
            (uid, 0) => Self { uid, gid: dedicated },
            (uid, gid) => Self { uid, gid },
        }
    }
}

#[derive(Clone)]
pub struct Folders {
    home: Arc<Home>,
    pub user: ToolUser,
}

impl Folders {
    /// Writes the files that every sandbox mounts.
    pub fn open(home: &Home, user: ToolUser) -> io::Result<Self> {
        let folders = Self { home: Arc::new(home.clone()), user };
        DirBuilder::new().recursive(true).mode(0o700).create(folders.markers())?;
        File::open(home.path())?.sync_all()?;
        let ToolUser { uid, gid } = user;
        let passwd =
            format!("root:x:0:0::/root:/usr/sbin/nologin\nfumehood:x:{uid}:{gid}::/tmp:/bin/sh\n");
        let hosts = "127.0.0.1 localhost sandbox\n::1 localhost\n";
        for (name, bytes) in
            [("shim", SHIM), ("passwd", passwd.as_bytes()), ("hosts", hosts.as_bytes())]
        {
            // Running sandboxes keep the file that they mounted.
            let mut file = tempfile::NamedTempFile::new_in(home.run())?;
            file.write_all(bytes)?;
            file.as_file().set_permissions(Permissions::from_mode(0o555))?;
            file.persist(home.run().join(name))?;
        }
        Ok(folders)
    }

    pub fn of(&self, id: &SandboxId) -> Folder {
        Folder {
            path: self.home.sandboxes().join(id.as_str()),
            marker: self.markers().join(id.as_str()),
            folders: self.clone(),
        }
    }

    pub fn unsettled(&self) -> io::Result<Vec<SandboxId>> {
        let markers = fs::read_dir(self.markers())?.flatten();
        Ok(markers.filter_map(|marker| marker.file_name().to_str()?.parse().ok()).collect())
    }

    pub fn free_disk(&self) -> io::Result<u64> {
        machine::free_disk(&self.home.sandboxes())
    }

    fn markers(&self) -> PathBuf {
        self.home.sandboxes().join("unsettled")
    }
}

#[derive(Clone)]
pub struct Folder {
    path: PathBuf,
    marker: PathBuf,
    folders: Folders,
}

impl Folder {
    pub const LOG: &str = "log";
    /// For the files that the server makes from a job's outputs.
    pub const PARSED: &str = "parsed";

    pub fn open(&self) -> io::Result<Dir> {
        Dir::open_ambient_dir(&self.path, ambient_authority())
    }

    pub fn out(&self) -> PathBuf {
        self.path.join("out")
    }

    /// What counts against a job's disk cap.
    pub fn written_bytes(&self) -> u64 {
        self.open().map_or(0, |folder| tree::measure(&folder, &["out", "tmp"]))
    }

    /// What stays once it is settled.
    pub fn kept_bytes(&self) -> u64 {
        let measure = |name| self.open().map_or(0, |folder| tree::measure(&folder, &[name]));
        ["out", Self::PARSED, Self::LOG].map(measure).into_iter().fold(0, u64::saturating_add)
    }

    pub fn is_settled(&self) -> bool {
        !self.marker.exists()
    }

    pub fn mark_unsettled(&self) -> io::Result<()> {
        File::create(&self.marker).map(drop)
    }

    /// Makes the folder, and returns all that its sandbox sees of the host.
    pub(super) fn create(&self, databases: &[Bind]) -> io::Result<Vec<Mount>> {
        self.mark_unsettled()?;
        DirBuilder::new().mode(0o700).create(&self.path)?;
        let mount = |source: PathBuf, target: &Path, writable| Mount {
            bind: Bind { source, target: target.to_owned() },
            writable,
        };
        let mut mounts = Vec::new();
        for (name, writable) in [("in", false), ("out", true), ("tmp", true)] {
            let path = self.path.join(name);
            fs::create_dir(&path)?;
            fs::set_permissions(&path, Permissions::from_mode(0o755))?;
            if writable && geteuid().is_root() {
                chown(&path, Some(self.folders.user.uid), Some(self.folders.user.gid))?;
            }
            mounts.push(mount(path, &Path::new("/").join(name), writable));
        }
        File::create(self.path.join(Self::LOG))?;
        fs::create_dir(self.path.join(Self::PARSED))?;
        // Synced now, so that a spare's job doesn't wait for it.
        File::open(&self.path)?.sync_all()?;
        File::open(self.folders.home.sandboxes())?.sync_all()?;

        for (name, target) in
            [("shim", SHIM_PATH), ("passwd", "/etc/passwd"), ("hosts", "/etc/hosts")]
        {
            mounts.push(mount(self.folders.home.run().join(name), target.as_ref(), false));
        }
        for Bind { source, target } in databases {
            mounts.push(mount(source.clone(), target, false));
            if !source.is_dir() {
                continue;
            }
            // A read-only mount leaves its submounts writable, so each is mounted by itself.
            for submount in machine::submounts(source)? {
                let below = submount.strip_prefix(source).map_err(io::Error::other)?;
                mounts.push(mount(submount.clone(), &target.join(below), false));
            }
        }
        Ok(mounts)
    }

    /// The store has these too, so they needn't be synced.
    pub fn write_inputs(&self, inputs: &[Input]) -> io::Result<()> {
        for input in inputs {
            let mut file = File::create(self.place_input(input.name.as_ref())?)?;
            file.set_permissions(Permissions::from_mode(0o444))?;
            file.write_all(&input.bytes)?;
        }
        Ok(())
    }

    /// Puts a sealed file of an earlier step's under `/in`.
    pub fn link_input(&self, name: &Path, from: &Folder, path: &str) -> io::Result<()> {
        self.place_input(name)?;
        from.open()?.hard_link(path, &self.open()?, Path::new("in").join(name))
    }

    /// Makes the folders that it lies in, whatever the server's umask.
    fn place_input(&self, name: &Path) -> io::Result<PathBuf> {
        let mut path = self.path.join("in");
        for part in name.parent().into_iter().flatten() {
            path.push(part);
            fs::create_dir_all(&path)?;
            fs::set_permissions(&path, Permissions::from_mode(0o755))?;
        }
        Ok(self.path.join("in").join(name))
    }

    /// Removes all but the log and the results, or else everything.
    pub fn settle(&self, keep_results: bool) -> io::Result<()> {
        let doomed: &[&str] = if keep_results { &["in", "tmp"] } else { &["out", "tmp"] };
        let removed = self.open().and_then(|folder| {
            doomed.iter().try_for_each(|name| tree::remove(&folder, name))?;
            if keep_results { Ok(()) } else { fs::remove_dir_all(&self.path) }
        });
        tree::unless_gone(removed)?;
        tree::unless_gone(fs::remove_file(&self.marker))
    }
}
