//! TCP connections. One that doesn't get to the point is closed.

use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper_util::{
    rt::{TokioIo, TokioTimer},
    service::TowerToHyperService,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpListener,
    time::timeout,
};
use tokio_rustls::TlsAcceptor;

use super::places::Places;

/// For a TLS handshake, and for the next request's headers.
const PATIENCE: Duration = Duration::from_secs(75);

pub async fn accept(listener: TcpListener, tls: Option<TlsAcceptor>, router: Router) {
    let mut places = Places::new();
    loop {
        let (stream, peer) = super::accepted(|| listener.accept()).await;
        let Some(place) = places.take(peer.ip()) else { continue };
        // Nagle's algorithm would hold a result back behind the progress before it.
        let _ = stream.set_nodelay(true);
        let (tls, router) = (tls.clone(), router.clone());
        tokio::spawn(async move {
            let _place = place;
            let Some(tls) = tls else { return serve(stream, router).await };
            if let Ok(Ok(stream)) = timeout(PATIENCE, tls.accept(stream)).await {
                serve(stream, router).await;
            }
        });
    }
}

async fn serve(stream: impl AsyncRead + AsyncWrite + Unpin, router: Router) {
    let mut http = http1::Builder::new();
    http.timer(TokioTimer::new()).header_read_timeout(PATIENCE);
    let _ = http.serve_connection(TokioIo::new(stream), TowerToHyperService::new(router)).await;
}
