//! `token` and `user`.

use serde_json::json;

use super::{
    admin::{ask, confirm},
    arguments::{TokenCommand, UserCommand},
    show::{self, Output},
};
use crate::model::{
    Home, User,
    admin::{Request, TokenRow},
};

pub fn token(home: &Home, command: TokenCommand, output: Output) -> anyhow::Result<()> {
    match command {
        TokenCommand::Create { user, expires, .. } => {
            let user = user.unwrap_or_else(User::metrics);
            let token: String = ask(home, &Request::CreateToken { user, expires_at: expires })?;
            output.report(&json!({"token": token}), || token.clone())
        }
        TokenCommand::List => {
            let tokens: Vec<TokenRow> = ask(home, &Request::ListTokens)?;
            let row = |token: &TokenRow| {
                [
                    token.id.clone(),
                    token.user.to_string(),
                    show::local_time(token.created_at),
                    token.expires_at.map_or("never".into(), show::local_time),
                ]
            };
            output.report(&json!({"tokens": tokens}), || {
                show::table(["ID", "USER", "CREATED", "EXPIRES"], tokens.iter().map(row))
            })
        }
        TokenCommand::Revoke { which } => {
            let count: usize = ask(home, &Request::RevokeTokens { which })?;
            output.report(&json!({"revoked": count}), || format!("Revoked {count}."))
        }
    }
}

pub fn user(home: &Home, command: UserCommand, output: Output) -> anyhow::Result<()> {
    let (user, disabled) = match command {
        UserCommand::Grant { user, hours } => {
            let total: f64 = ask(home, &Request::GrantHours { user: user.clone(), hours })?;
            let report = json!({"user": user, "gpu_hours_this_month": total});
            return output.report(&report, || format!("{user} has {total} GPU hours this month."));
        }
        UserCommand::Transfer { from, to } => {
            let jobs: usize =
                ask(home, &Request::TransferResults { from: from.clone(), to: to.clone() })?;
            return output.report(&json!({"transferred": jobs}), || {
                format!("Jobs moved from {from} to {to}: {jobs}.")
            });
        }
        UserCommand::Purge { user, yes } => {
            confirm(&format!("Delete all of {user}'s inputs and results for good?"), yes)?;
            let jobs: usize = ask(home, &Request::PurgeResults { user: user.clone() })?;
            return output.report(&json!({"purged": jobs}), || {
                format!("Jobs of {user} whose results were deleted: {jobs}.")
            });
        }
        UserCommand::Disable { user } => (user, true),
        UserCommand::Enable { user } => (user, false),
    };
    let cancelled: usize = ask(home, &Request::DisableUser { user: user.clone(), disabled })?;
    output.report(&json!({"user": user, "disabled": disabled, "cancelled": cancelled}), || {
        match disabled {
            true => format!("Disabled {user}. Jobs cancelled: {cancelled}."),
            false => format!("Enabled {user}."),
        }
    })
}
