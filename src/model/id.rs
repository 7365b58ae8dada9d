//! Ids and names. Each is checked once, so it is safe in a path or a label afterwards.

use std::{fmt, str::FromStr};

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
text_id!(User, "a user name (up to 64 letters, digits, '_', '-', '.' or '@')", |text| text
    == SERVER
    || !text.starts_with(['.', '-']) && is_word(text, "_-.@"));

const SERVER: &str = "(server)";

impl User {
    /// Owns the jobs that prepare databases. Nobody can sign in under this name.
    pub fn server() -> Self {
        Self(SERVER.to_owned())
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
}
