//! Bearer tokens. The store has only their hashes.

use std::sync::Arc;

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Service;
use crate::model::{Refusal, User};

impl Service {
    /// A token is 244 random bits, so a plain hash is as strong as a slow one.
    pub(super) fn create_token(
        &self,
        user: &User,
        expires_at: Option<jiff::Timestamp>,
    ) -> anyhow::Result<String> {
        anyhow::ensure!(*user != User::server(), "that name is the server's own");
        let token = format!("fh_{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let hash = Sha256::digest(&token);
        self.store().add_token(&hex::encode(&hash[..6]), &hash, user, expires_at)?;
        Ok(token)
    }

    /// Asked of the store on every request, so a revoked token stops working at once.
    pub async fn token_user(self: &Arc<Self>, token: &str) -> Result<Option<User>, Refusal> {
        let hash = Sha256::digest(token);
        Ok(self.with(move |service| service.store().token_user(&hash)).await?)
    }
}
