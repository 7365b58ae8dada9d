//! What the OIDC issuer says of a user.

/// From someone's newest JWT. Their queued jobs go by it too.
#[derive(Debug, Clone, PartialEq)]
pub struct Claims {
    pub groups: Vec<String>,
    /// In seconds since 1970.
    pub issued_at: i64,
}
