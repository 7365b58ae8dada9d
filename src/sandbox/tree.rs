//! Folders that a job wrote. Everything in them is hostile: links aren't followed, depth and
//! number are bounded, and permissions may have been taken away.

use std::{
    collections::BTreeSet,
    ffi::OsStr,
    io::{self, ErrorKind},
    path::Path,
};

use cap_fs_ext::DirExt;
use cap_std::fs::{Dir, Metadata, MetadataExt, Permissions, PermissionsExt};

use crate::host::files::open_regular;

pub const MAX_DEPTH: usize = 64;
pub const MAX_ENTRIES: u64 = 200_000;

pub fn unless_gone(result: io::Result<()>) -> io::Result<()> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
        other => other,
    }
}

/// Gives the owner access again and clears setuid and setgid, where either is needed.
fn restore_access(parent: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<()> {
    let mode = metadata.mode() & 0o7777;
    let wanted = mode & 0o777 | if metadata.is_dir() { 0o700 } else { 0o400 };
    if wanted == mode {
        return Ok(());
    }
    parent.set_permissions(name, Permissions::from_mode(wanted))
}

fn enter(parent: &Dir, name: &OsStr, metadata: &Metadata) -> io::Result<Dir> {
    restore_access(parent, name, metadata)?;
    parent.open_dir_nofollow(name)
}

/// How much disk these entries of a sandbox's folder take. A tree past [`MAX_DEPTH`] or
/// [`MAX_ENTRIES`] counts as larger than any cap.
pub fn measure(sandbox: &Dir, names: &[&str]) -> u64 {
    fn add(parent: &Dir, name: &OsStr, depth: usize, entries: &mut u64) -> io::Result<u64> {
        let metadata = parent.symlink_metadata(name)?;
        *entries += 1;
        if depth > MAX_DEPTH || *entries > MAX_ENTRIES {
            return Ok(u64::MAX);
        }
        // A sparse file costs its whole length once it is read or copied.
        let mut bytes = metadata.len().max(metadata.blocks() * 512);
        if metadata.is_dir() {
            let folder = enter(parent, name, &metadata)?;
            for entry in folder.entries()?.flatten() {
                // A running job renames and deletes as this looks.
                let inside = add(&folder, &entry.file_name(), depth + 1, entries);
                bytes = bytes.saturating_add(inside.unwrap_or(0));
                if bytes == u64::MAX {
                    break;
                }
            }
        }
        Ok(bytes)
    }
    let mut entries = 0;
    let sizes = names.iter().map(|name| add(sandbox, name.as_ref(), 0, &mut entries).unwrap_or(0));
    sizes.fold(0, u64::saturating_add)
}

/// Makes an ended job's `out` safe and durable, once it has been measured: all but regular files
/// and folders is deleted, and the rest is synced. `found` gets each file's path and size, in order.
pub fn seal(sandbox: &Dir, found: &mut impl FnMut(&Path, u64)) -> io::Result<()> {
    fn visit(
        parent: &Dir,
        name: &OsStr,
        path: &Path,
        found: &mut impl FnMut(&Path, u64),
    ) -> io::Result<()> {
        let metadata = parent.symlink_metadata(name)?;
        if metadata.is_file() {
            restore_access(parent, name, &metadata)?;
            found(path, metadata.len());
            return open_regular(parent, name)?.sync_all();
        }
        if !metadata.is_dir() {
            return parent.remove_file(name);
        }
        let folder = enter(parent, name, &metadata)?;
        let names = folder.entries()?.map(|entry| Ok(entry?.file_name()));
        for name in names.collect::<io::Result<BTreeSet<_>>>()? {
            visit(&folder, &name, &path.join(&name), found)?;
        }
        sync_folder(&folder)
    }
    unless_gone(visit(sandbox, "out".as_ref(), Path::new(""), found))
}

pub fn sync_folder(folder: &Dir) -> io::Result<()> {
    // A `Dir` may be a descriptor of the path alone, which can't be synced.
    folder.open(".")?.sync_all()
}

/// Removes a folder of any depth with a bounded number of descriptors: what lies too deep is
/// moved up to the top, and taken in the next round.
pub fn remove(parent: &Dir, name: &str) -> io::Result<()> {
    fn empty(folder: &Dir, top: &Dir, depth: usize) -> io::Result<()> {
        for entry in folder.entries()? {
            let name = entry?.file_name();
            let metadata = folder.symlink_metadata(&name)?;
            if !metadata.is_dir() {
                folder.remove_file(&name)?;
                continue;
            }
            let inner = enter(folder, &name, &metadata)?;
            if depth < MAX_DEPTH {
                empty(&inner, top, depth + 1)?;
                folder.remove_dir(&name)?;
            } else {
                folder.rename(&name, top, uuid::Uuid::new_v4().to_string())?;
            }
        }
        Ok(())
    }
    unless_gone(parent.symlink_metadata(name).and_then(|metadata| {
        let top = enter(parent, name.as_ref(), &metadata)?;
        while top.entries()?.next().is_some() {
            empty(&top, &top, 0)?;
        }
        parent.remove_dir(name)
    }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tree_of_any_depth_counts_as_too_large_and_can_be_removed() {
        let temporary = tempfile::tempdir().unwrap();
        let sandbox =
            Dir::open_ambient_dir(temporary.path(), cap_std::ambient_authority()).unwrap();
        let mut folder = sandbox.try_clone().unwrap();
        for _ in 0..3000 {
            folder.create_dir("out").unwrap();
            folder = folder.open_dir("out").unwrap();
        }
        assert_eq!(measure(&sandbox, &["out"]), u64::MAX);
        remove(&sandbox, "out").unwrap();
        assert_eq!(sandbox.entries().unwrap().count(), 0);
    }
}
