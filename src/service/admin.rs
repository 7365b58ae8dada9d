//! Carries out an admin's request.

use std::sync::Arc;

use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::Service;
use crate::{
    model::{
        Refusal, User,
        admin::{Reply, Request},
    },
    store::{Database, Entry},
};

/// The work goes on if nobody listens.
#[derive(Clone)]
pub struct Progress(pub UnboundedSender<Reply>);

impl Progress {
    pub fn step(&self, text: impl Into<String>) {
        let _ = self.0.send(Reply::Step(text.into()));
    }

    pub fn detail(&self, text: impl Into<String>) {
        let _ = self.0.send(Reply::Detail(text.into()));
    }
}

impl Service {
    pub async fn administer(
        self: &Arc<Self>,
        user: User,
        request: Request,
        progress: &Progress,
    ) -> anyhow::Result<Value> {
        let (command, detail) = request.describe();
        let request = self.authorize(&user, request).await.inspect_err(|refusal| {
            self.note(self.entry(&user, command, None, Some(refusal)));
        })?;
        let only_reads = request.only_reads();
        let answer = self.carry_out(request, progress).await?;
        if !only_reads {
            self.record(Entry { user, event: "admin", action: command.into(), job: None, detail })
                .await;
        }
        Ok(answer)
    }

    /// Anyone may see their own usage. The server's owners are let in even when disabled, or
    /// nobody could enable them.
    async fn authorize(
        self: &Arc<Self>,
        caller: &User,
        request: Request,
    ) -> Result<Request, Refusal> {
        self.with(Self::rules).await;
        let (is_owner, is_admin) = {
            let roster = self.jobs.roster();
            (roster.owners.contains(caller), roster.is_admin(caller))
        };
        match request {
            _ if !is_owner && self.is_disabled(caller) => Err(Refusal::disabled()),
            _ if is_admin => Ok(request),
            Request::Usage { period, user } if user.as_ref().is_none_or(|user| user == caller) => {
                self.admit_request(caller)?;
                Ok(Request::Usage { period, user: Some(caller.clone()) })
            }
            _ => Err(Refusal::forbidden(format!(
                "only an admin may do this. {caller} is not in the policy's `admins`"
            ))),
        }
    }

    async fn carry_out(
        self: &Arc<Self>,
        request: Request,
        progress: &Progress,
    ) -> anyhow::Result<Value> {
        Ok(match request {
            Request::Drain { gpu, drained } => {
                self.with(move |service| service.drain(gpu, drained)).await?;
                json!(self.jobs.snapshot().await.running)
            }
            Request::DisableUser { user, disabled } => {
                let name = user.clone();
                if !self.with(move |service| service.has_met(&name)).await? {
                    progress.step(format!(
                        "Note: {user} has no account, token or job here. Check the spelling."
                    ));
                }
                json!(self.disable(user, disabled).await?)
            }
            Request::TransferResults { from, to } => {
                json!(self.with(move |service| service.transfer(&from, &to)).await?)
            }
            Request::PurgeResults { user } => {
                json!(self.with(move |service| service.purge(&user)).await?)
            }
            Request::Doctor { alert, fold } => json!(self.doctor(alert, fold, progress).await?),
            Request::ListParked => json!(self.with(|service| service.store().parked()).await?),
            Request::Retry { job } => json!(self.with(move |service| service.retry(job)).await?),
            Request::Audit(filter) => {
                self.write_notes().await;
                json!(self.with(move |service| service.store().audit(&filter)).await?)
            }
            Request::Usage { period, user } => json!(
                self.with(move |service| service.store().usage(&period, user.as_ref())).await?
            ),
            Request::Stop => {
                let left = self.stop().await;
                json!({"running": left.running, "queued": left.queued})
            }
            Request::CreateToken { user, expires_at } => {
                let name = user.clone();
                let token =
                    self.with(move |service| service.create_token(&name, expires_at)).await?;
                if user.is_person() && self.jobs.roster().rights(&user).is_in_no_group() {
                    progress.step(format!(
                        "Note: {user} is in none of the policy's groups, and can run nothing yet."
                    ));
                }
                json!(token)
            }
            Request::GrantHours { user, hours } => {
                json!(self.with(move |service| service.grant_hours(&user, hours)).await?)
            }
            Request::ListTokens => json!(self.with(|service| service.store().tokens()).await?),
            Request::RevokeTokens { which } => {
                json!(self.with(move |service| service.revoke_tokens(&which)).await?)
            }
            Request::BuildImages { names, cuda, base } => {
                json!(self.build_images(&names, cuda, base.as_deref(), progress).await?)
            }
            Request::FetchDatabase { name, sha256 } => {
                json!(self.fetch_database(name, sha256, progress).await?)
            }
            Request::PinImage { image } => json!(self.move_pin(&image).await?),
            Request::ListImages => json!(self.list_images().await?),
            Request::AddDatabase { name, path, description } => {
                json!(self.add_database(Database { name, path, description }, progress).await?)
            }
            Request::ListDatabases => json!(self.list_databases(None).await?),
            Request::RemoveDatabase { name } => {
                json!(self.remove_database(name).await?)
            }
            Request::EstimatePreparation { name, engine } => {
                self.pin_new_images().await;
                json!(self.with(move |service| service.estimate_preparation(&name, &engine)).await?)
            }
            Request::PrepareDatabase { name, engine } => {
                json!(self.prepare_database(name, engine, progress).await?)
            }
            Request::SetUpDemo => json!(self.set_up_demo(progress).await?),
        })
    }
}
