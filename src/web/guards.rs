//! What a request must pass before its body is read.

use std::sync::Arc;

use axum::{
    Extension,
    extract::{Request, State},
    http::{HeaderName, StatusCode, header},
    middleware::Next,
    response::{IntoResponse, Response},
};

use crate::{
    model::{Url, User},
    service::Service,
};

pub struct Site {
    pub service: Arc<Service>,
    /// The address that the server listens on.
    pub own: Url,
}

impl Site {
    /// Where clients reach it.
    pub fn address(&self) -> &Url {
        self.service.settings.public_url.as_ref().unwrap_or(&self.own)
    }
}

pub fn refuse(status: StatusCode, message: &str) -> Response {
    (status, format!("{message}\n")).into_response()
}

fn text_of(request: &Request, name: HeaderName) -> Option<&str> {
    request.headers().get(name).map(|value| value.to_str().unwrap_or_default())
}

/// A web page can point a name of its own at this server, but can't choose these two headers.
/// Any port will do for a loopback host, since it may be forwarded.
pub async fn check_host_and_origin(
    State(site): State<Arc<Site>>,
    request: Request,
    next: Next,
) -> Response {
    let host = text_of(&request, header::HOST)
        .and_then(|host| format!("http://{host}").parse::<Url>().ok());
    if !host.is_some_and(|host| host.is_loopback() || host.host() == site.address().host()) {
        return refuse(
            StatusCode::FORBIDDEN,
            "This server doesn't go by that name. Its admin sets `public_url`.",
        );
    }
    if text_of(&request, header::ORIGIN).is_some_and(|origin| origin != site.address().origin()) {
        return refuse(StatusCode::FORBIDDEN, "Other sites' pages may not call this server.");
    }
    next.run(request).await
}

pub async fn authenticate(
    State(site): State<Arc<Site>>,
    mut request: Request,
    next: Next,
) -> Response {
    let credentials =
        text_of(&request, header::AUTHORIZATION).and_then(|value| value.split_once(' '));
    let token = credentials.filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"));
    let mut challenge = vec![r#"realm="fumehood""#.to_owned()];
    let problem = match token {
        None => "This needs a bearer token. An admin makes one with `fumehood token create USER`."
            .into(),
        Some((_, token)) => match site.service.sign_in(token.trim()).await {
            Ok(Ok(user)) => {
                request.extensions_mut().insert(user);
                return next.run(request).await;
            }
            Ok(Err(problem)) => {
                challenge.push(r#"error="invalid_token""#.into());
                problem
            }
            Err(refusal) => return refuse(StatusCode::SERVICE_UNAVAILABLE, &refusal.message),
        },
    };
    if site.service.settings.oidc.is_some() {
        let origin = site.address().origin();
        challenge.push(format!(
            r#"resource_metadata="{origin}/.well-known/oauth-protected-resource/mcp""#
        ));
    }
    let challenge = [(header::WWW_AUTHENTICATE, format!("Bearer {}", challenge.join(", ")))];
    (challenge, refuse(StatusCode::UNAUTHORIZED, &problem)).into_response()
}

pub async fn only_people(
    Extension(user): Extension<User>,
    request: Request,
    next: Next,
) -> Response {
    match user.is_person() {
        true => next.run(request).await,
        false => refuse(StatusCode::FORBIDDEN, "This token reads only the metrics."),
    }
}
