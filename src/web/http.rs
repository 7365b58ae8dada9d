//! The routes. Each is behind [`guards`], but for those that say nothing of anyone's work.

use std::sync::Arc;

use axum::{
    Extension, Router,
    extract::State,
    http::{StatusCode, header},
    middleware::from_fn_with_state,
    response::{IntoResponse, Response},
    routing::get,
};
use rmcp::transport::streamable_http_server::{
    StreamableHttpServerConfig, StreamableHttpService, session::never::NeverSessionManager,
};
use serde_json::json;

use super::guards::{self, Site};
use crate::{
    mcp::server::Server,
    model::{MAX_MESSAGE_BYTES, RefusalKind, Url, User},
    service::Service,
};

/// `own` is the address that the server listens on.
pub fn router(service: Arc<Service>, own: Url) -> Router {
    // With no sessions there is none to steal or to lose in a restart.
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .disable_allowed_hosts()
        .with_max_request_body_bytes(MAX_MESSAGE_BYTES);
    let server = Server::new(service.clone(), None);
    let mcp = StreamableHttpService::new(
        move || Ok(server.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let site = Arc::new(Site { service, own });
    Router::new()
        .route_service("/mcp", mcp)
        .route_layer(axum::middleware::from_fn(guards::only_people))
        .route("/metrics", get(metrics))
        .route_layer(from_fn_with_state(site.clone(), guards::authenticate))
        .route("/.well-known/oauth-protected-resource", get(protected_resource))
        .route("/.well-known/oauth-protected-resource/mcp", get(protected_resource))
        .route_layer(from_fn_with_state(site.clone(), guards::check_host_and_origin))
        // A load balancer asks for this by any address.
        .route("/healthz", get(health))
        .with_state(site)
}

async fn health(State(site): State<Arc<Site>>) -> Response {
    match site.service.is_healthy().await {
        true => "ok\n".into_response(),
        false => (StatusCode::SERVICE_UNAVAILABLE, "The engine or the store doesn't answer.\n")
            .into_response(),
    }
}

async fn metrics(State(site): State<Arc<Site>>, Extension(user): Extension<User>) -> Response {
    match site.service.metrics(&user).await {
        Ok(text) => ([(header::CONTENT_TYPE, prometheus::TEXT_FORMAT)], text).into_response(),
        Err(refusal) if refusal.kind == RefusalKind::Forbidden => {
            guards::refuse(StatusCode::FORBIDDEN, &refusal.message)
        }
        Err(refusal) => guards::refuse(StatusCode::SERVICE_UNAVAILABLE, &refusal.message),
    }
}

/// RFC 9728. Some clients ignore their configured token if this is there, so it needs an issuer.
async fn protected_resource(State(site): State<Arc<Site>>) -> Response {
    let Some(oidc) = &site.service.settings.oidc else {
        return StatusCode::NOT_FOUND.into_response();
    };
    let mut metadata = json!({
        "resource": site.address().of_mcp(),
        "resource_name": "fumehood",
        "authorization_servers": [oidc.issuer.as_str()],
        "bearer_methods_supported": ["header"],
    });
    if !oidc.scopes.is_empty() {
        metadata["scopes_supported"] = json!(oidc.scopes);
    }
    ([(header::CONTENT_TYPE, "application/json")], metadata.to_string()).into_response()
}
