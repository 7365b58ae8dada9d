//! What the sandbox has used, read from its own cgroup (v2, then v1) and from `/proc`.

use std::{collections::HashMap, fs, io, os::unix::fs::MetadataExt, path::PathBuf};

pub fn memory_now() -> u64 {
    counter(["memory.current", "memory/memory.usage_in_bytes"], "").unwrap_or(0)
}

pub fn peak_memory() -> u64 {
    counter(["memory.peak", "memory/memory.max_usage_in_bytes"], "").unwrap_or(0)
}

/// Without this counter a tool whose child was killed could pass for a success.
pub fn oom_kills() -> io::Result<u64> {
    counter(["memory.events", "memory/memory.oom_control"], "oom_kill ")
        .ok_or_else(|| io::Error::other("the cgroup doesn't count OOM kills (Linux 4.13 does)"))
}

pub fn refused_forks() -> u64 {
    counter(["pids.events", "pids/pids.events"], "max ").unwrap_or(0)
}

fn counter(files: [&str; 2], prefix: &str) -> Option<u64> {
    let read = |file: &str| {
        let text = fs::read_to_string(format!("/sys/fs/cgroup/{file}")).ok()?;
        text.lines().find_map(|line| line.strip_prefix(prefix)?.parse().ok())
    };
    files.into_iter().find_map(read)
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
