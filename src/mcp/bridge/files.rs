//! Reads the files that a call names, on the user's side.
//!
//! A model chooses these paths, so only declared file arguments are read, only below the working
//! folder, and nothing hidden.

use std::{
    env, io,
    path::{Component, Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use serde_json::{Value, json};

use crate::{
    host::files::{check_total, read_below},
    mcp::{Endpoint, client::Client},
    model::{FILES_KEY, SentFile, SentFiles},
};

/// Returns whether it changed the call.
pub fn attach(endpoint: &Endpoint, call: &mut Value) -> anyhow::Result<bool> {
    let arguments = call["arguments"].as_object().into_iter().flatten();
    let paths: Vec<(&String, PathBuf)> =
        arguments.filter_map(|(name, value)| Some((name, as_path(value)?))).collect();
    if paths.is_empty() || !matches!(call["_meta"], Value::Null | Value::Object(_)) {
        return Ok(false);
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let tool = call["name"].as_str().unwrap_or_default();
    let declared = runtime
        .block_on(async { Client::connect(endpoint, |_| ()).await?.file_arguments(tool).await })?;

    let mut files = SentFiles::new();
    let mut total = 0;
    for (name, path) in paths.into_iter().filter(|(name, _)| declared.contains(name)) {
        let read = read(&path).inspect(|bytes| total += bytes.len() as u64);
        let file = match read {
            Ok(bytes) => {
                check_total(total).map_or_else(SentFile::Withheld, |()| SentFile::of(&bytes))
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => continue,
            Err(error) => SentFile::Withheld(error.to_string()),
        };
        files.insert(name.clone(), file);
    }
    call["_meta"][FILES_KEY] = json!(files);
    Ok(true)
}

/// A path that may lead elsewhere counts whether or not it exists, so answers don't map the disk.
fn as_path(value: &Value) -> Option<PathBuf> {
    let text = value.as_str().filter(|text| text.len() <= 4096 && !text.contains('\n'))?.trim();
    let path = match text.strip_prefix("~/") {
        Some(rest) => env::home_dir()?.join(rest),
        None => PathBuf::from(text),
    };
    let leads_out =
        path.is_absolute() || path.components().any(|part| part == Component::ParentDir);
    (leads_out || path.is_file() || path.is_symlink()).then_some(path)
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    let folder = env::current_dir()?;
    let outside = || {
        io::Error::other(format!(
            "only files below the working folder, {}, are read. Copy it there, or send its text",
            folder.display()
        ))
    };
    if folder.parent().is_none() {
        return Err(io::Error::other(
            "the assistant's working folder is /, so no local file is read. Send its text",
        ));
    }
    // An assistant may know the folder by a name that leads through a link.
    let real =
        path.parent().filter(|_| path.is_absolute()).and_then(|parent| parent.canonicalize().ok());
    let real =
        real.zip(path.file_name()).map_or(path.to_owned(), |(parent, name)| parent.join(name));
    let below =
        if real.is_absolute() { real.strip_prefix(&folder).map_err(|_| outside())? } else { &real };
    read_below(&Dir::open_ambient_dir(&folder, ambient_authority())?, below)
}
