//! CPUs, memory, disk and mounts.

use std::{
    ffi::OsString,
    fs, io,
    os::unix::ffi::OsStringExt,
    path::{Path, PathBuf},
};

use sysinfo::{CpuRefreshKind, MemoryRefreshKind, RefreshKind, System};

use crate::model::User;

#[derive(Debug, Clone, Copy)]
pub struct Machine {
    pub cpus: u64,
    /// Less a tenth, up to 8 GiB, which is left to the system and the engine.
    pub memory_for_jobs: u64,
}

impl Machine {
    pub fn measure() -> Result<Self, sysinfo::Error> {
        let wanted = RefreshKind::nothing()
            .with_cpu(CpuRefreshKind::nothing())
            .with_memory(MemoryRefreshKind::nothing().with_ram());
        let system = System::new_with_specifics(wanted)?;
        let memory = system.total_memory();
        Ok(Self {
            cpus: system.cpus().len().max(1) as u64,
            memory_for_jobs: memory - (memory / 10).min(8 << 30),
        })
    }
}

pub fn free_disk(path: &Path) -> io::Result<u64> {
    let disk = rustix::fs::statvfs(path)?;
    Ok(disk.f_bavail * disk.f_frsize)
}

/// Changes at each boot. Files that weren't synced before it changed can't be trusted.
pub fn boot_id() -> io::Result<String> {
    Ok(fs::read_to_string("/proc/sys/kernel/random/boot_id")?.trim().to_owned())
}

/// The mount points strictly below `folder`, outermost first.
pub fn submounts(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let table = fs::read("/proc/self/mountinfo")?;
    let mut points: Vec<PathBuf> = table
        .split(|&byte| byte == b'\n')
        .filter_map(|line| line.split(|&byte| byte == b' ').nth(4))
        .map(unescape)
        // A mount point may be covered by a later mount above it.
        .filter(|point| point != folder && point.starts_with(folder) && point.exists())
        .collect();
    points.sort();
    points.dedup();
    Ok(points)
}

/// The kernel writes a space, a tab, a line break or a backslash as `\` and three octal digits.
fn unescape(field: &[u8]) -> PathBuf {
    let mut parts = field.split(|&byte| byte == b'\\');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for (digits, rest) in parts.filter_map(|part| part.split_at_checked(3)) {
        path.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        path.extend(rest);
    }
    OsString::from_vec(path).into()
}

/// Blocks, since the name may come from a directory server. A uid with no name goes by its number.
pub fn unix_user(uid: u32) -> User {
    let name = uzers::get_user_by_uid(uid).and_then(|user| User::local(user.name().to_str()?));
    name.unwrap_or_else(|| uid.to_string().parse().expect("a number is a valid name"))
}
