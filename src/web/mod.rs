//! The listeners: two Unix sockets and HTTP. Each finds out who is calling before anything else.

mod connections;
mod guards;
mod http;
mod places;
mod sockets;
pub mod tls;

use std::sync::Arc;

use anyhow::{Context, anyhow};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
    sync::Notify,
};

use crate::{
    model::{Home, Socket, Url},
    policy::Listen,
    service::{self, Service},
};

/// Serves until an admin or a signal stops it.
pub async fn serve(home: &Home, listen: Option<Listen>) -> anyhow::Result<()> {
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // All that can be refused is looked at before any job is started.
    let (settings, _) = service::check(home)?;
    let listen = listen.unwrap_or(settings.listen);
    settings.check_network(listen).map_err(|fault| anyhow!("--listen: {}", fault.message))?;
    let tls = settings.tls.as_ref().map(|files| tls::acceptor(home, files)).transpose()?;

    let service = Service::open(home).await?;
    tracing::info!("serving {} with {}", service.home.path().display(), service.describe());
    if let Listen(Some(address)) = listen {
        let listener = TcpListener::bind(address).await;
        let listener = listener.with_context(|| {
            format!("can't listen on {address}. `--listen` names another address")
        })?;
        let (scheme, address) =
            (if tls.is_some() { "https" } else { "http" }, listener.local_addr()?);
        let own: Url = format!("{scheme}://{address}").parse().map_err(anyhow::Error::msg)?;
        tracing::info!("listening on {own}/mcp");
        tokio::spawn(connections::accept(listener, tls, http::router(service.clone(), own)));
    }
    let stopped = Arc::new(Notify::new());
    // The home's own folder lets in its owner alone.
    for folder in [Some(home.run()), home.shared_sockets.clone()].into_iter().flatten() {
        // The MCP socket comes last: clients take it as the sign that the server is ready.
        let [admin, mcp] =
            [sockets::bind(&folder, Socket::Admin)?, sockets::bind(&folder, Socket::Mcp)?];
        tokio::spawn(sockets::serve_admins(service.clone(), admin, stopped.clone()));
        tokio::spawn(sockets::serve_mcp(service.clone(), mcp));
    }

    tokio::select! {
        () = stopped.notified() => return Ok(()),
        _ = terminate.recv() => {}
        _ = interrupt.recv() => {}
    }
    let left = service.stop().await;
    tracing::info!("stopped; {} jobs go on, and {} stay queued", left.running, left.queued);
    Ok(())
}

/// Waits out a failure, such as a lack of descriptors.
async fn accepted<T, F: Future<Output = std::io::Result<T>>>(accept: impl Fn() -> F) -> T {
    loop {
        match accept().await {
            Ok(connection) => return connection,
            Err(error) => tracing::warn!("can't accept a connection: {error}"),
        }
        tokio::time::sleep(std::time::Duration::from_millis(100)).await;
    }
}
