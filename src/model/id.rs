//! Ids and names. Each is checked once, so it is safe in a path or a label afterwards.

use std::{fmt, str::FromStr};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde::{Deserialize, Serialize};

macro_rules! text_id {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $valid:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl $name {
            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let valid: fn(&str) -> bool = $valid;
                if valid(&text) {
                    return Ok(Self(text));
                }
                Err(format!("{:?} is not {}", super::text::shorten(&text, 80), $expected))
            }
        }

        impl FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                text.to_owned().try_into()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
                formatter.pad(&self.0)
            }
        }
    };
}

text_id!(JobId, "a task id (16 hex digits)", |text| is_hex(text, 16));
text_id!(SandboxId, "a sandbox id", |text| is_hex(text, 16));
text_id!(ImageId, "an image ID", |text| {
    text.strip_prefix("sha256:").is_some_and(|digest| is_hex(digest, 64))
});
text_id!(
    /// A card's UUID. Indexes differ between CUDA and NVML, so they never name a card here.
    GpuId,
    "a GPU's UUID",
    |text| text.starts_with("GPU-") && is_word(text, "-")
);
text_id!(
    /// The name of a tool, an output, a database or a database format.
    Name,
    "a name (a letter or digit, then up to 63 letters, digits, '_', '-' or '.')",
    |text| text.starts_with(|first: char| first.is_ascii_alphanumeric()) && is_word(text, "_-.")
);
text_id!(
    User,
    "a user name (up to 64 letters, digits, '_', '-', '.' or '@') or oidc:SUBJECT",
    |text| match text.strip_prefix(OIDC) {
        Some(subject) => {
            let allowed = |c: char| c.is_ascii_alphanumeric() || "_-.@|:+%".contains(c);
            (1..=765).contains(&subject.len()) && subject.chars().all(allowed)
        }
        None => [SERVER, METRICS].contains(&text) || is_local_name(text),
    }
);

const SERVER: &str = "(server)";
const METRICS: &str = "(metrics)";
const OIDC: &str = "oidc:";
/// A name goes into paths and spreadsheets.
const ESCAPED_IN_SUBJECTS: &AsciiSet = &NON_ALPHANUMERIC
    .remove(b'_')
    .remove(b'-')
    .remove(b'.')
    .remove(b'@')
    .remove(b'|')
    .remove(b':')
    .remove(b'+');

fn is_local_name(text: &str) -> bool {
    !text.starts_with(['.', '-', '@']) && is_word(text, "_-.@")
}

impl User {
    /// Owns the jobs that prepare databases. Nobody can sign in under this name.
    pub fn server() -> Self {
        Self(SERVER.to_owned())
    }

    /// Whose tokens read the metrics, and nothing else.
    pub fn metrics() -> Self {
        Self(METRICS.to_owned())
    }

    /// Whether someone could own jobs under this name.
    pub fn is_person(&self) -> bool {
        ![SERVER, METRICS].contains(&self.as_str())
    }

    /// A Unix or token user. It is never one of the other kinds.
    pub fn local(name: &str) -> Option<Self> {
        is_local_name(name).then(|| Self(name.to_owned()))
    }

    /// Whoever the OIDC issuer calls this. No two subjects are one user.
    pub fn of_subject(subject: &str) -> Option<Self> {
        format!("{OIDC}{}", utf8_percent_encode(subject, ESCAPED_IN_SUBJECTS)).parse().ok()
    }
}

impl JobId {
    pub fn random() -> Self {
        Self(random_hex())
    }
}

impl SandboxId {
    pub fn random() -> Self {
        Self(random_hex())
    }
}

impl ImageId {
    /// The twelve digits that `docker images` shows.
    pub fn short(&self) -> &str {
        &self.0["sha256:".len()..][..12]
    }
}

fn random_hex() -> String {
    // Each half has a few fixed bits, in different places.
    let (high, low) = uuid::Uuid::new_v4().as_u64_pair();
    format!("{:016x}", high ^ low)
}

fn is_hex(text: &str, length: usize) -> bool {
    text.len() == length && text.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
}

fn is_word(text: &str, others: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || others.contains(c);
    (1..=64).contains(&text.len()) && text.chars().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_leave_a_folder_or_pass_for_an_option() {
        for text in ["", ".", "..", "../x", "a/b", "-rf", "a b", "a\0"] {
            assert!(text.parse::<Name>().is_err(), "{text:?}");
            assert!(text.parse::<User>().is_err(), "{text:?}");
            assert!(text.parse::<JobId>().is_err(), "{text:?}");
        }
        assert!("uniref90_2024.1".parse::<Name>().is_ok());
        assert!(JobId::random().as_str().parse::<JobId>().is_ok());
    }

    #[test]
    fn any_subject_is_a_user_of_its_own_and_safe_in_a_path_or_a_spreadsheet() {
        let names = ["ada", "auth0|12", "../a,=b", "..%2Fa"]
            .map(|subject| User::of_subject(subject).unwrap().0);
        assert_eq!(names, ["oidc:ada", "oidc:auth0|12", "oidc:..%2Fa%2C%3Db", "oidc:..%252Fa"]);
        assert_eq!(
            [User::of_subject(""), User::local("oidc:ada"), User::local(SERVER)],
            [None, None, None]
        );
    }
}
