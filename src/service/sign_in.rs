//! Who a bearer token or a JWT stands for. The store has only the tokens' hashes.

use std::sync::Arc;

use anyhow::ensure;
use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::Service;
use crate::model::{Claims, Refusal, User};

const PREFIX: &str = "fh_";

/// The error says what is wrong with the token.
pub type SignIn = Result<User, String>;

impl Service {
    /// A token is 244 random bits, so a plain hash is as strong as a slow one.
    pub(super) fn create_token(
        &self,
        user: &User,
        expires_at: Option<jiff::Timestamp>,
    ) -> anyhow::Result<String> {
        ensure!(*user != User::server(), "that name is the server's own");
        let token = format!("{PREFIX}{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple());
        let hash = Sha256::digest(&token);
        self.store().add_token(&hex::encode(&hash[..6]), &hash, user, expires_at)?;
        self.count_token_holders()?;
        Ok(token)
    }

    pub(super) fn revoke_tokens(&self, which: &str) -> anyhow::Result<usize> {
        let count = self.store().revoke_tokens(which)?;
        ensure!(count > 0, "no token has that id or that user. `fumehood token list` shows them");
        self.count_token_holders()?;
        Ok(count)
    }

    fn count_token_holders(&self) -> anyhow::Result<()> {
        // Read under the roster's lock, so that the later of two changes wins.
        let mut roster = self.jobs.roster();
        roster.token_holders = self.store().token_holders()?;
        Ok(())
    }

    /// Asked on every request, so a revoked token or a disabled user stops at once.
    pub async fn sign_in(self: &Arc<Self>, token: &str) -> Result<SignIn, Refusal> {
        let found = match self.issuer.as_ref().filter(|_| !token.starts_with(PREFIX)) {
            Some(issuer) => match issuer.verify(token).await? {
                Ok((user, claims)) => Ok(self.take_claims(user, claims).await?),
                Err(problem) => Err(format!("The JWT is refused: {problem}.")),
            },
            None => {
                let hash = Sha256::digest(token);
                let user = self.with(move |service| service.store().token_user(&hash)).await?;
                user.ok_or_else(|| "The token is unknown, revoked or expired.".to_owned())
            }
        };
        let enabled = |user| match self.is_disabled(&user) {
            true => Err(self.refuse_request(&user, Refusal::disabled()).message),
            false => Ok(user),
        };
        Ok(found.and_then(enabled).inspect_err(|_| self.jobs.metrics.failed_sign_ins.inc()))
    }

    /// An older JWT that is still valid can't bring back a group that a newer one has dropped.
    async fn take_claims(self: &Arc<Self>, user: User, claims: Claims) -> Result<User, Refusal> {
        let is_news = |known: &Claims| known.issued_at <= claims.issued_at && *known != claims;
        if !self.jobs.roster().claims.get(&user).is_none_or(is_news) {
            return Ok(user);
        }
        self.with(move |service| {
            let keep = || {
                service.jobs.change_roster(|roster| {
                    drop(roster.claims.insert(user.clone(), claims.clone()))
                })
            };
            service.store().put_claims(&user, &claims, keep)?;
            Ok(user)
        })
        .await
    }
}
