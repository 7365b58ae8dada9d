//! File arguments: the text itself, a path, or an earlier task's file.

use std::{
    io,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use cap_fs_ext::DirExt;
use cap_std::{ambient_authority, fs::Dir};
use serde_json::Value;

use super::{
    Service,
    cleaning::{Inputs, is_ending},
    rules::Rules,
};
use crate::{
    catalog::{Arguments, FileKind, Schema},
    host::files::{check_total, read_below, read_limited},
    model::{Refusal, SentFile, SentFiles, TaskUri, User, text},
};

impl Service {
    /// Reads and cleans each file argument, and leaves its path in the sandbox in its place.
    pub(super) fn read_inputs(
        &self,
        rules: &Rules,
        user: &User,
        schema: &Schema,
        arguments: &mut Arguments,
        mut sent: SentFiles,
    ) -> Result<Inputs, Refusal> {
        let (mut inputs, mut total) = (Inputs::default(), 0);
        for (argument, property) in &schema.properties {
            let Some(kind) = schema.file_kind(argument) else { continue };
            let Some(value) = arguments.get(argument).or(property.get("default")) else { continue };
            let named =
                |refusal: Refusal| Refusal::new(refusal.kind, format!("`{argument}`: {refusal}"));
            let Value::String(text) = value else {
                return Err(named(Refusal::invalid(
                    "Give text, a path or a task:// name, as one string.",
                )));
            };
            let (bytes, origin) =
                self.fetch(rules, user, text, kind, sent.remove(argument)).map_err(named)?;
            total += bytes.len() as u64;
            check_total(total).map_err(Refusal::invalid)?;
            let name = inputs
                .add(argument, kind, bytes, origin.as_deref())
                .map_err(Refusal::invalid)
                .map_err(named)?;
            arguments.insert(argument.clone(), format!("/in/{name}").into());
        }
        inputs.check_alignment().map_err(Refusal::invalid)?;
        Ok(inputs)
    }

    /// Returns the bytes, and the name of the file that they came from if they came from one.
    pub(super) fn fetch(
        &self,
        rules: &Rules,
        user: &User,
        text: &str,
        kind: FileKind,
        sent: Option<SentFile>,
    ) -> Result<(Vec<u8>, Option<PathBuf>), Refusal> {
        let path = Path::new(text.trim());
        let unreadable =
            |error: io::Error| Refusal::invalid(format!("{path:?} can't be read: {error}."));
        let withheld = match sent {
            Some(SentFile::Base64(encoded)) => {
                let bytes = BASE64_STANDARD
                    .decode(encoded)
                    .map_err(io::Error::other)
                    .map_err(unreadable)?;
                check_total(bytes.len() as u64).map_err(Refusal::invalid)?;
                return Ok((bytes, Some(path.to_owned())));
            }
            Some(SentFile::Withheld(reason)) => Some(reason),
            None => None,
        };
        if text.trim_start().starts_with(TaskUri::SCHEME) {
            let uri: TaskUri = text.parse().map_err(Refusal::invalid)?;
            let (file, listed) = self.open_task_file(user, &uri)?;
            return Ok((read_limited(file).map_err(unreadable)?, Some(listed.path.into())));
        }
        if withheld.is_none() && !looks_like_path(text, kind) {
            let bytes = read_limited(text.as_bytes())
                .map_err(|error| Refusal::invalid(format!("The text can't be taken: {error}.")))?;
            return Ok((bytes, None));
        }
        let hint =
            if kind == FileKind::ProteinComplex { " Chains are joined with ':'." } else { "" };
        match (self.read_under_roots(rules, user, path), withheld) {
            (Some(bytes), _) => Ok((bytes.map_err(unreadable)?, Some(path.to_owned()))),
            (None, Some(reason)) => {
                let message = format!("{path:?} was not read: {}.", text::shorten(&reason, 300));
                Err(Refusal::forbidden(message))
            }
            (None, None) => Err(Refusal::invalid(format!(
                "There is no such file as {path:?}. A path is read by the stdio bridge below its \
                 working folder, or by the server under its input roots. Send the file's text \
                 instead. If this is the text, end it with a line break.{hint}"
            ))),
        }
    }

    /// `None` if the path is under none of the user's input roots.
    fn read_under_roots(
        &self,
        rules: &Rules,
        user: &User,
        path: &Path,
    ) -> Option<io::Result<Vec<u8>>> {
        self.settings.input_roots.iter().filter(|root| root.is_open_to(&rules.rights)).find_map(
            |root| {
                let (shared, own) = root.split(user);
                let below = path.strip_prefix(shared.join(&own)).ok()?;
                let read = || {
                    let mut folder = Dir::open_ambient_dir(&shared, ambient_authority())?;
                    // A user may be able to turn their own folder into a link to someone else's.
                    for part in own.components() {
                        folder = folder.open_dir_nofollow(part)?;
                    }
                    read_below(&folder, below)
                };
                Some(read())
            },
        )
    }
}

/// A path that names no file must be refused, and never taken for the file's text.
fn looks_like_path(text: &str, kind: FileKind) -> bool {
    let line = if kind == FileKind::Any { text } else { text.trim() };
    if line.len() > 4096 || line.contains(['\n', '\r']) || line.starts_with('>') {
        return false;
    }
    let rooted = ["/", "./", "../", "~/"].iter().any(|start| line.starts_with(start));
    let has_ending = line.rsplit_once('.').is_some_and(|(_, ending)| is_ending(ending));
    match kind {
        FileKind::Any => rooted || has_ending && !line.contains(char::is_whitespace),
        _ => {
            line.contains(['/', '\\'])
                || has_ending
                    && (line.len() < 60 || line.contains(|c: char| c.is_ascii_lowercase()))
        }
    }
}
