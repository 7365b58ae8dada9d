//! Tokens, and what the OIDC issuer last said of each of its users.

use std::collections::HashMap;

use jiff::Timestamp;
use rusqlite::{params, types::FromSqlError};

use super::{
    Result, Store,
    columns::{now, time},
    execute,
};
use crate::model::{Claims, User, admin::TokenRow};

impl Store {
    pub fn put_claims(&self, user: &User, claims: &Claims, announce: impl FnOnce()) -> Result<()> {
        let sql = "INSERT INTO claims (user, groups, issued_at) VALUES (?1, ?2, ?3)
            ON CONFLICT DO UPDATE SET groups = ?2, issued_at = ?3 WHERE issued_at <= ?3";
        let values = params![user, serde_json::json!(claims.groups).to_string(), claims.issued_at];
        self.write_then(
            |transaction| execute(transaction, sql, values),
            |changed| {
                if changed > 0 {
                    announce()
                }
            },
        )
    }

    pub fn claims(&self) -> Result<HashMap<User, Claims>> {
        let claims = self.read("SELECT user, groups, issued_at FROM claims", [], |row| {
            let groups =
                serde_json::from_str(row.get_ref(1)?.as_str()?).map_err(FromSqlError::other)?;
            Ok((row.get(0)?, Claims { groups, issued_at: row.get(2)? }))
        });
        Ok(claims?.into_iter().collect())
    }

    pub fn add_token(
        &self,
        id: &str,
        hash: &[u8],
        user: &User,
        expires_at: Option<Timestamp>,
    ) -> Result<()> {
        let sql =
            "INSERT INTO tokens (id, hash, user, created_at, expires_at) VALUES (?, ?, ?, ?, ?)";
        let expires_at = expires_at.map(Timestamp::as_millisecond);
        self.write(|transaction| {
            execute(transaction, sql, params![id, hash, user, now(), expires_at]).map(drop)
        })
    }

    pub fn token_user(&self, hash: &[u8]) -> Result<Option<User>> {
        let sql =
            "SELECT user FROM tokens WHERE hash = ? AND (expires_at IS NULL OR expires_at > ?)";
        Ok(self.read(sql, params![hash, now()], |row| row.get(0))?.pop())
    }

    pub fn tokens(&self) -> Result<Vec<TokenRow>> {
        self.read("SELECT * FROM tokens ORDER BY user, created_at", [], |row| {
            let expires = row.get::<_, Option<i64>>("expires_at")?.is_some();
            Ok(TokenRow {
                id: row.get("id")?,
                user: row.get("user")?,
                created_at: time(row, "created_at")?,
                expires_at: expires.then(|| time(row, "expires_at")).transpose()?,
            })
        })
    }

    /// With the time at which the last of each one's tokens expires.
    pub fn token_holders(&self) -> Result<HashMap<User, Timestamp>> {
        let sql = "SELECT user, max(coalesce(expires_at, ?)) AS until FROM tokens GROUP BY user";
        let holders = self.read(sql, [Timestamp::MAX.as_second() * 1000], |row| {
            Ok((row.get(0)?, time(row, "until")?))
        });
        Ok(holders?.into_iter().collect())
    }

    /// Returns how many tokens had this id or this user.
    pub fn revoke_tokens(&self, which: &str) -> Result<usize> {
        let sql = "DELETE FROM tokens WHERE id = ?1 OR user = ?1";
        self.write(|transaction| execute(transaction, sql, [which]))
    }
}
