//! The listeners: two Unix sockets and HTTP. Each finds out who is calling before anything else.

mod http;
mod sockets;

use std::sync::Arc;

use anyhow::Context;
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

use crate::{
    model::{Home, Socket},
    policy::Listen,
    service::Service,
};

/// Serves until an admin or a signal stops it.
pub async fn serve(home: &Home, listen: Option<Listen>) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let service = Service::open(home).await?;
    tracing::info!("serving {} with {}", service.home.path().display(), service.describe());
    if let Listen(Some(address)) = listen.unwrap_or(service.settings.listen) {
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| {
            format!("can't listen on {address}. `--listen` names another address")
        })?;
        tracing::info!("listening on http://{}/mcp", listener.local_addr()?);
        tokio::spawn(http::serve(service.clone(), listener));
    }
    let stopped = Arc::new(Notify::new());
    // The MCP socket comes last: clients take it as the sign that the server is ready.
    tokio::spawn(sockets::serve_admins(
        service.clone(),
        sockets::bind(home, Socket::Admin)?,
        stopped.clone(),
    ));
    tokio::spawn(sockets::serve_mcp(service.clone(), sockets::bind(home, Socket::Mcp)?));

    tokio::select! {
        () = stopped.notified() => return Ok(()),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let left = service.jobs.stop().await;
    tracing::info!("stopped; {} jobs go on, and {} stay queued", left.running, left.queued);
    Ok(())
}
