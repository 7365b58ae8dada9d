//! MCP over Streamable HTTP, behind bearer tokens.

use std::sync::Arc;

use axum::{
    Router,
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    serve::ListenerExt,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use tokio::net::TcpListener;

use crate::{mcp::server::Server, model::MAX_MESSAGE_BYTES, service::Service};

pub async fn serve(service: Arc<Service>, listener: TcpListener) -> std::io::Result<()> {
    // With no sessions there is none to steal or to lose in a restart. A web page, which always
    // sends an Origin, is refused.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_allowed_hosts(["localhost".to_owned(), listener.local_addr()?.ip().to_string()])
        .enforce_origin_validation()
        .with_max_request_body_bytes(MAX_MESSAGE_BYTES);
    let server = Server::new(service.clone(), None);
    let mcp = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let router = Router::new()
        .route_service("/mcp", mcp)
        .route_layer(middleware::from_fn_with_state(service, authenticate));
    // Nagle's algorithm would hold a result back behind the progress before it.
    axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), router).await
}

async fn authenticate(
    State(service): State<Arc<Service>>,
    mut request: Request,
    next: Next,
) -> Response {
    let credentials = request
        .headers()
        .get(header::AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '));
    let user = match credentials {
        Some((scheme, token)) if scheme.eq_ignore_ascii_case("bearer") => {
            service.token_user(token.trim()).await
        }
        _ => Ok(None),
    };
    match user.map(|user| user.filter(|user| !service.is_disabled(user))) {
        Ok(Some(user)) => {
            request.extensions_mut().insert(user);
            next.run(request).await
        }
        Ok(None) => {
            let message = "This needs a bearer token. An admin makes one with `fumehood token create USER`.\n";
            (StatusCode::UNAUTHORIZED, [(header::WWW_AUTHENTICATE, "Bearer")], message)
                .into_response()
        }
        Err(_) => StatusCode::SERVICE_UNAVAILABLE.into_response(),
    }
}
