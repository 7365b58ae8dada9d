//! Carries out an admin's request.

use std::sync::Arc;

use anyhow::ensure;
use serde_json::{Value, json};
use tokio::sync::mpsc::UnboundedSender;

use super::Service;
use crate::{
    model::{
        User,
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
        admin: User,
        request: Request,
        progress: &Progress,
    ) -> anyhow::Result<Value> {
        let change = request.change();
        let answer = self.carry_out(request, progress).await?;
        if let Some((command, detail)) = change {
            self.record(Entry {
                user: admin,
                event: "admin",
                action: command.into(),
                job: None,
                detail,
            })
            .await;
        }
        Ok(answer)
    }

    /// A store that fails is logged, and doesn't undo what was done.
    pub async fn record(self: &Arc<Self>, entry: Entry) {
        if let Err(error) = self.with(move |service| service.store().record(&entry)).await {
            tracing::error!("can't write to the audit log: {error}");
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
            Request::DisableUser { user, disabled } => json!(self.disable(user, disabled).await?),
            Request::Audit { period, user, limit } => json!(
                self.with(move |service| service.store().audit(&period, user.as_ref(), limit))
                    .await?
            ),
            Request::Usage { period, user } => json!(
                self.with(move |service| service.store().usage(&period, user.as_ref())).await?
            ),
            Request::Stop => {
                let left = self.jobs.stop().await;
                json!({"running": left.running, "queued": left.queued})
            }
            Request::CreateToken { user, expires_at } => {
                json!(self.with(move |service| service.create_token(&user, expires_at)).await?)
            }
            Request::GrantHours { user, hours } => {
                json!(self.with(move |service| service.grant_hours(&user, hours)).await?)
            }
            Request::ListTokens => json!(self.with(|service| service.store().tokens()).await?),
            Request::RevokeTokens { which } => {
                let count = self.with(move |service| service.store().revoke_tokens(&which)).await?;
                ensure!(
                    count > 0,
                    "no token has that id or that user. `fumehood token list` shows them"
                );
                json!(count)
            }
            Request::BuildImages { names } => json!(self.build_images(&names, progress).await?),
            Request::PinImage { image } => json!(self.move_pin(&image).await?),
            Request::ListImages => json!(self.list_images().await?),
            Request::AddDatabase { name, path, description } => {
                self.pin_new_images().await;
                let database = Database { name, path, description };
                json!(self.with(|service| service.add_database(database)).await?)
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
