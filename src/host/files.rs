//! Opening files whose names or contents someone else chose.

use std::{
    fs::File,
    io::{self, Read},
    path::{Component, Path},
};

use cap_fs_ext::{FollowSymlinks, OpenOptionsFollowExt, OpenOptionsSyncExt};
use cap_std::fs::{Dir, OpenOptions};

use crate::model::{MAX_FILE_BYTES, text};

/// Opens a regular file inside `folder`. A link isn't followed, and a FIFO doesn't block.
pub fn open_regular(folder: &Dir, path: impl AsRef<Path>) -> io::Result<File> {
    let mut options = OpenOptions::new();
    options.read(true).follow(FollowSymlinks::No).nonblock(true);
    let file = folder.open_with(path, &options)?.into_std();
    if !file.metadata()?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    Ok(file)
}

/// Reads a caller's file below `folder`. Links may lead anywhere inside it but to a hidden file.
pub fn read_below(folder: &Dir, path: &Path) -> io::Result<Vec<u8>> {
    check_visible(path)?;
    let real = folder.canonicalize(path).map_err(|error| match error.raw_os_error() {
        None => io::Error::other("it leads outside the folder"),
        Some(_) => error,
    })?;
    check_visible(&real)?;
    read_limited(open_regular(folder, real)?)
}

/// Hidden files are where keys and tokens are kept.
fn check_visible(path: &Path) -> io::Result<()> {
    let hidden =
        |part| matches!(part, Component::Normal(name) if name.as_encoded_bytes().starts_with(b"."));
    if path.components().any(hidden) {
        return Err(io::Error::other("it is hidden, or in a hidden folder"));
    }
    Ok(())
}

/// For all the files of one call.
pub fn check_total(bytes: u64) -> Result<(), String> {
    if bytes > MAX_FILE_BYTES {
        return Err(format!(
            "a call's files are over the limit of {} together",
            text::size(MAX_FILE_BYTES)
        ));
    }
    Ok(())
}

pub fn read_limited(file: impl Read) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        let limit = text::size(MAX_FILE_BYTES);
        return Err(io::Error::other(format!("it is over the limit of {limit}")));
    }
    Ok(bytes)
}

#[cfg(test)]
mod tests {
    use std::{fs, os::unix::fs::symlink};

    use super::*;

    #[test]
    fn only_visible_files_inside_the_folder_are_read() {
        let top = tempfile::tempdir().unwrap();
        let work = top.path().join("work");
        fs::create_dir_all(work.join(".keys")).unwrap();
        for file in ["outside", "work/a.fa", "work/.env", "work/.keys/id"] {
            fs::write(top.path().join(file), "x").unwrap();
        }
        for (target, link) in [("a.fa", "alias"), ("../outside", "out"), (".keys/id", "key")] {
            symlink(target, work.join(link)).unwrap();
        }
        let folder = Dir::open_ambient_dir(&work, cap_std::ambient_authority()).unwrap();
        let read =
            |path: &str| read_below(&folder, path.as_ref()).map_err(|error| error.to_string());
        assert_eq!(read("./alias").unwrap(), b"x");
        for path in ["../outside", "out"] {
            assert!(read(path).unwrap_err().contains("outside"), "{path}");
        }
        for path in [".env", ".keys/id", "key"] {
            assert!(read(path).unwrap_err().contains("hidden"), "{path}");
        }
    }
}
