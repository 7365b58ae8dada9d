//! Requests to other servers. Certificates are checked against the system's authorities.

use std::{sync::Arc, time::Duration};

use ureq::{
    Agent, Proxy,
    tls::{RootCerts, TlsConfig},
};

use crate::model::Url;

/// It follows no redirect, so what is sent goes only to `url`'s host. Any status is an answer.
pub fn agent_for(url: &Url, limit: Option<Duration>) -> Agent {
    let tls = TlsConfig::builder()
        .root_certs(RootCerts::PlatformVerifier)
        .unversioned_rustls_crypto_provider(
            Arc::new(rustls::crypto::aws_lc_rs::default_provider()),
        );
    Agent::config_builder()
        .tls_config(tls.build())
        .proxy(Proxy::try_from_env().filter(|_| !url.is_loopback()))
        .user_agent(concat!("fumehood/", env!("CARGO_PKG_VERSION")))
        .max_redirects(0)
        .http_status_as_error(false)
        .timeout_connect(Some(Duration::from_secs(15)))
        .timeout_global(limit)
        .build()
        .into()
}
