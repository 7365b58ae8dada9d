//! While it waits, the shim reads the tool's program and libraries into the page cache.
//!
//! On some storage drivers each container starts with a cold cache, and the first start of a
//! program takes ten times as long as the next. The program itself is not run.

use std::{
    env,
    fs::File,
    io::{self, Read},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

/// Of each file. Most of a larger one is never touched.
const MOST_BYTES: u64 = 4 << 20;

/// The libraries, and last the program. Asking the loader for them brings in what a start needs most.
pub fn files_of(program: &str) -> Option<Vec<PathBuf>> {
    let folders = env::var_os("PATH")?;
    let runs = |path: &PathBuf| {
        path.metadata().is_ok_and(|file| file.is_file() && file.mode() & 0o001 != 0)
    };
    let folders = env::split_paths(&folders);
    let candidates = if program.contains('/') {
        vec![program.into()]
    } else {
        Vec::from_iter(folders.map(|folder| folder.join(program)))
    };
    let path = candidates.into_iter().find(runs)?;
    let mut head = Vec::new();
    File::open(&path).ok()?.take(4096).read_to_end(&mut head).ok()?;

    // The loader's path is the first string in a dynamic program.
    let mut strings = head.split(|&byte| byte == 0).filter_map(|bytes| str::from_utf8(bytes).ok());
    let loader = strings.find(|text| text.starts_with("/lib") && text.contains("/ld-"));
    let list =
        |loader| Command::new(loader).arg("--list").arg(&path).stdin(Stdio::null()).output().ok();
    let listed = loader.and_then(list).map(|listed| listed.stdout).unwrap_or_default();
    let listed = String::from_utf8_lossy(&listed);
    let libraries = listed.split_whitespace().filter(|word| word.starts_with('/'));
    Some(libraries.map(PathBuf::from).chain([path]).collect())
}

pub fn read_ahead(path: &Path) {
    if let Ok(file) = File::open(path) {
        let _ = io::copy(&mut file.take(MOST_BYTES), &mut io::sink());
    }
}
