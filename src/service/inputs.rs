//! File arguments: the text itself, a path, or an earlier task's file.

use std::{
    io,
    path::{Path, PathBuf},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use cap_fs_ext::DirExt;
use cap_std::{ambient_authority, fs::Dir};
use serde_json::Value;

use super::{Service, rules::Rules};
use crate::{
    catalog::{Arguments, FileKind, Schema},
    formats::fasta::ProteinFasta,
    host::files::{check_total, read_below, read_limited},
    jobs::queries_file,
    model::{Input, Refusal, SentFile, SentFiles, TaskUri, User, text},
};

#[derive(Default)]
pub struct Inputs {
    pub files: Vec<Input>,
    pub warnings: Vec<String>,
    pub sequences: usize,
    pub subjects: Vec<String>,
}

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
            let name = inputs.add(argument, kind, bytes, origin).map_err(named)?;
            arguments.insert(argument.clone(), format!("/in/{name}").into());
        }
        Ok(inputs)
    }

    /// Returns the bytes, and the name of the file that they came from if they came from one.
    fn fetch(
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
                let bytes = BASE64_STANDARD.decode(encoded).map_err(io::Error::other);
                let bytes = bytes.and_then(|bytes| read_limited(&bytes[..])).map_err(unreadable)?;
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
        match (self.read_under_roots(rules, user, path), withheld) {
            (Some(bytes), _) => Ok((bytes.map_err(unreadable)?, Some(path.to_owned()))),
            (None, Some(reason)) => {
                let message = format!("{path:?} was not read: {}.", text::shorten(&reason, 300));
                Err(Refusal::forbidden(message))
            }
            (None, None) => Err(Refusal::invalid(format!(
                "There is no such file as {path:?}. A path is read by the stdio bridge below its \
                 working folder, or by the server under its input roots. Send the file's text \
                 instead. If this is the text, end it with a line break."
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

impl Inputs {
    /// Returns the file's name under `/in`.
    fn add(
        &mut self,
        argument: &str,
        kind: FileKind,
        bytes: Vec<u8>,
        origin: Option<PathBuf>,
    ) -> Result<String, Refusal> {
        if kind == FileKind::Any {
            // Programs tell formats apart by their endings. `arguments.json` is taken.
            let name =
                format!("{argument}_file{}", origin.as_deref().map(endings).unwrap_or_default());
            self.subjects.extend(
                origin.iter().filter_map(|path| Some(path.file_name()?.display().to_string())),
            );
            self.files.push(Input { name: name.clone(), bytes });
            return Ok(name);
        }
        let mut fasta = ProteinFasta::from_bytes(&bytes)
            .map_err(|error| Refusal::invalid(error.to_string()))?;
        self.sequences += fasta.records.len();
        self.subjects.extend(fasta.records.iter().map(|record| record.name.clone()));
        self.warnings.append(&mut fasta.warnings);
        let text = if kind == FileKind::ProteinQueries {
            let bytes = serde_json::to_vec(&fasta.records).unwrap_or_default();
            self.files.push(Input { name: queries_file(argument), bytes });
            fasta.to_numbered_text()
        } else {
            fasta.to_text()
        };
        let name = format!("{argument}.fasta");
        self.files.push(Input { name: name.clone(), bytes: text.into_bytes() });
        Ok(name)
    }
}

fn is_ending(text: &str) -> bool {
    (1..=8).contains(&text.len())
        && text.starts_with(|c: char| c.is_ascii_alphabetic())
        && text.chars().all(|c| c.is_ascii_alphanumeric())
}

/// Such as `.csv` or `.pdb.gz`. Nothing else of a caller's file name reaches a sandbox.
fn endings(path: &Path) -> String {
    let ending =
        path.extension().and_then(|ending| ending.to_str()).filter(|ending| is_ending(ending));
    match ending {
        Some("gz") if path.with_extension("").extension().is_some_and(|inner| inner != "gz") => {
            endings(&path.with_extension("")) + ".gz"
        }
        Some(ending) => format!(".{ending}"),
        None => String::new(),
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
