//! Matches a folder against one of a manifest's `layouts`.

use std::{
    fs::{self, File},
    io::Read,
    path::{Path, PathBuf},
};

use crate::{catalog::Layout, model::text};

/// The paths that a sandbox gets, if the folder has this layout. Each is mounted by itself, so
/// that it may be a link to another disk.
pub fn files(folder: &Path, layout: &Layout) -> Option<Vec<String>> {
    let needed = layout
        .needs
        .iter()
        .map(|pattern| Some(matching(folder, pattern)).filter(|found| !found.is_empty()));
    let mut files = needed.collect::<Option<Vec<_>>>()?.concat();
    for (name, pattern) in &layout.with_text {
        let mut text = String::new();
        File::open(folder.join(name)).ok()?.take(1 << 20).read_to_string(&mut text).ok()?;
        regex::Regex::new(pattern).ok()?.find(&text)?;
    }
    files.extend(layout.takes.iter().flat_map(|pattern| matching(folder, pattern)));
    files.sort();
    files.dedup();
    Some(files)
}

/// Where a new file would change the answer.
pub fn folders(folder: &Path, layout: &Layout) -> impl Iterator<Item = PathBuf> {
    layout
        .needs
        .iter()
        .chain(&layout.takes)
        .filter_map(|pattern| Some(folder.join(pattern.rsplit_once('/')?.0)))
}

fn matching(folder: &Path, pattern: &str) -> Vec<String> {
    let (inner, last) = pattern.split_at(pattern.rfind('/').map_or(0, |slash| slash + 1));
    let names = fs::read_dir(folder.join(inner))
        .into_iter()
        .flatten()
        .filter_map(|entry| entry.ok()?.file_name().into_string().ok());
    names
        .filter(|name| text::matches_pattern(last, name))
        .map(|name| format!("{inner}{name}"))
        .collect()
}
