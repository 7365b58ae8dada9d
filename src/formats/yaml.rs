//! Settings files, with errors that name the file and the line.

use std::{fmt, time::Duration};

use jiff::{Span, SpanRelativeTo};
use serde::{Deserialize, de::DeserializeOwned};

#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub struct FileError {
    pub file: String,
    pub line: Option<u64>,
    pub message: String,
}

impl fmt::Display for FileError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.line {
            Some(line) => write!(formatter, "{}:{line}: {}", self.file, self.message),
            None => write!(formatter, "{}: {}", self.file, self.message),
        }
    }
}

/// A value that reads well but breaks a rule. `at` is the chain of keys that leads to it.
#[derive(Debug, PartialEq)]
pub struct Fault {
    pub at: Vec<String>,
    pub message: String,
}

impl Fault {
    pub fn new(at: &[&str], message: impl Into<String>) -> Self {
        Self { at: at.iter().map(|&key| key.to_owned()).collect(), message: message.into() }
    }
}

#[derive(Debug, Clone, PartialEq)]
pub struct Document {
    pub file: String,
    pub text: String,
}

impl Document {
    pub fn new(file: impl Into<String>, bytes: &[u8]) -> Self {
        Self { file: file.into(), text: super::decode(bytes).into_owned() }
    }

    /// `None` for a file that holds only comments.
    pub fn parse<T: DeserializeOwned>(&self) -> Result<Option<T>, FileError> {
        // Otherwise `enum: [yes, no]` and a residue called N turn into booleans.
        let options = serde_saphyr::options! { strict_booleans: true, coerce_quoted_scalars: true };
        serde_saphyr::from_str_with_options(&self.text, options).map_err(|error| {
            let rendered = error.without_snippet().to_string();
            let message = rendered.rsplit_once(" at line ");
            FileError {
                file: self.file.clone(),
                line: error.location().map(|location| location.line()),
                message: message
                    .map_or(&*rendered, |(message, _)| message)
                    .replace("string scalar", "text. Put quotes around any that starts with {")
                    .replace("sequence start", "a list, such as [a, b]")
                    .replace("mapping start", "keys and values")
                    .replace(
                        "cannot deserialize null into string; use Option<String>",
                        "expected text. Put quotes around any that starts with !",
                    ),
            }
        })
    }

    pub fn error(&self, fault: Fault) -> FileError {
        let mut offset = 0;
        for key in &fault.at {
            let key = format!("{key}:");
            let mut found = self.text[offset..].match_indices(&key);
            let real = found.find(|&(start, _)| is_key_start(&self.text[..offset + start]));
            offset += real.map_or(0, |(start, _)| start);
        }
        FileError {
            file: self.file.clone(),
            line: Some(self.text[..offset].matches('\n').count() as u64 + 1),
            message: format!("{}: {}", fault.at.join("."), fault.message),
        }
    }
}

fn is_key_start(before: &str) -> bool {
    let line = before.rsplit('\n').next().unwrap_or("").trim();
    !line.contains('#') && (line.is_empty() || line.ends_with(['{', ',', '-']))
}

/// A length of time, such as `90s`, `5m`, `1h 30m` or `2d`.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Period(pub Duration);

impl TryFrom<String> for Period {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let days = SpanRelativeTo::days_are_24_hours();
        let signed = text.parse().and_then(|span: Span| span.to_duration(days));
        match signed {
            Ok(signed) if signed.is_positive() => Ok(Self(signed.unsigned_abs())),
            _ => Err(format!("expected a time such as 30s, 5m, 1h or 2d, not {text:?}")),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, PartialEq, Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Limits {
        name: String,
        timeout: Period,
    }

    fn parse(bytes: &[u8]) -> Result<Option<Limits>, FileError> {
        Document::new("x.yaml", bytes).parse()
    }

    #[test]
    fn a_file_saved_on_windows_reads_like_a_clean_one() {
        let text = "\u{feff}name: β\r\ntimeout: 1h 30m\r\n";
        let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        for bytes in [text.as_bytes(), &utf16] {
            let limits = parse(bytes).unwrap().unwrap();
            assert_eq!((&*limits.name, limits.timeout.0.as_secs()), ("β", 5400));
        }
        assert_eq!(parse(b"# nothing yet\n"), Ok(None));
    }

    #[test]
    fn errors_name_the_file_the_line_and_what_was_expected() {
        let unknown = parse(b"name: a\ntimout: 5m\n").unwrap_err().to_string();
        assert!(unknown.starts_with("x.yaml:2: ") && unknown.contains("timeout"), "{unknown}");
        let bare = parse(b"name: a\ntimeout: 300\n").unwrap_err().to_string();
        assert!(bare.starts_with("x.yaml:2: ") && bare.contains("such as 30s"), "{bare}");
    }

    #[test]
    fn a_fault_is_placed_on_its_key() {
        let document = Document::new("x.yaml", b"# b: no\nab: 1\na:\n  x: 1\n  b: 2\n");
        let error = document.error(Fault::new(&["a", "b"], "too big"));
        assert_eq!(error.to_string(), "x.yaml:5: a.b: too big");
    }
}
