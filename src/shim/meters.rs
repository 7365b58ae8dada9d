//! What the sandbox has used, read from its own cgroup (v2, then v1) and from `/proc`.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    os::unix::fs::{FileExt, MetadataExt},
    path::PathBuf,
};

/// Opened before the job arrives, since each path's first step goes through the storage driver.
pub struct Meters {
    pub memory_now: Counter,
    pub peak_memory: Counter,
    pub oom_kills: Counter,
    pub refused_forks: Counter,
}

impl Meters {
    pub fn open() -> io::Result<Self> {
        let meters = Self {
            memory_now: Counter::open(["memory.current", "memory/memory.usage_in_bytes"], ""),
            peak_memory: Counter::open(["memory.peak", "memory/memory.max_usage_in_bytes"], ""),
            oom_kills: Counter::open(["memory.events", "memory/memory.oom_control"], "oom_kill "),
            refused_forks: Counter::open(["pids.events", "pids/pids.events"], "max "),
        };
        // Without it, a tool whose child was killed could pass for a success.
        match meters.oom_kills.try_read() {
            Some(_) => Ok(meters),
            None => Err(io::Error::other("the cgroup doesn't count OOM kills (Linux 4.13 does)")),
        }
    }
}

pub struct Counter {
    file: Option<File>,
    prefix: &'static str,
}

impl Counter {
    fn open(names: [&str; 2], prefix: &'static str) -> Self {
        let file = names.iter().find_map(|name| File::open(format!("/sys/fs/cgroup/{name}")).ok());
        Self { file, prefix }
    }

    fn try_read(&self) -> Option<u64> {
        let mut bytes = [0; 512];
        let count = self.file.as_ref()?.read_at(&mut bytes, 0).ok()?;
        let mut lines = str::from_utf8(&bytes[..count]).ok()?.lines();
        lines.find_map(|line| line.strip_prefix(self.prefix)?.parse().ok())
    }

    /// Zero where the kernel doesn't keep it.
    pub fn read(&self) -> u64 {
        self.try_read().unwrap_or(0)
    }
}

/// Disk held by files that are deleted but still open, which no walk of a folder can see.
pub fn unlinked_bytes() -> u64 {
    let Ok(out) = fs::metadata("/out") else {
        return 0;
    };
    let sizes: HashMap<u64, u64> = entries("/proc".into())
        .flat_map(|process| entries(process.join("fd")))
        .filter_map(|descriptor| fs::metadata(descriptor).ok())
        .filter(|file| file.nlink() == 0 && file.dev() == out.dev())
        .map(|file| (file.ino(), file.blocks() * 512))
        .collect();
    sizes.values().sum()
}

fn entries(folder: PathBuf) -> impl Iterator<Item = PathBuf> {
    let listing = fs::read_dir(folder).into_iter().flatten().flatten();
    listing.map(|entry| entry.path())
}
