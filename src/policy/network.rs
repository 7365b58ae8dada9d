//! The settings that say how the server is reached, and what it reaches.

use std::{net::SocketAddr, path::PathBuf, str::FromStr};

use serde::Deserialize;

use super::Settings;
use crate::{formats::yaml::Fault, model::Url};

/// Where HTTP is served, if anywhere.
#[derive(Debug, Clone, Copy, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub struct Listen(pub Option<SocketAddr>);

impl FromStr for Listen {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        if text == "none" {
            return Ok(Self(None));
        }
        let address = text.replacen("localhost:", "127.0.0.1:", 1).parse();
        address
            .map(Some)
            .map(Self)
            .map_err(|_| "expected an address such as 127.0.0.1:7333, or none")
    }
}

impl TryFrom<String> for Listen {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

/// PEM files. A relative path starts at the home.
#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Tls {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Oidc {
    pub issuer: Url,
    pub audience: String,
    #[serde(default = "subject")]
    pub user_claim: String,
    /// A claim's name, or names joined by dots for one that is nested.
    #[serde(default = "groups")]
    pub groups_claim: String,
    /// For clients to ask the issuer for.
    #[serde(default)]
    pub scopes: Vec<String>,
}

fn subject() -> String {
    "sub".into()
}

fn groups() -> String {
    "groups".into()
}

#[derive(Debug, Clone, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Alerts {
    pub webhook: Url,
    #[serde(default)]
    pub format: AlertFormat,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum AlertFormat {
    #[default]
    Json,
    Slack,
    Wecom,
    Feishu,
}

impl Settings {
    /// `listen` may come from the command line.
    pub fn check_network(&self, listen: Listen) -> Result<(), Fault> {
        let is_public = listen.0.is_some_and(|address| !address.ip().is_loopback());
        if is_public && self.tls.is_none() && !self.behind_proxy {
            let message = "beyond this machine, plain HTTP would show tokens and sequences to the \
                network. Set `tls`, or `behind_proxy: true` if a proxy in front does the TLS";
            return Err(Fault::new(&["listen"], message));
        }
        if (is_public || self.behind_proxy) && self.public_url.is_none() {
            let key = if is_public { "listen" } else { "behind_proxy" };
            let message = "this needs `public_url`, such as https://gpu.example.org. Requests for any other host are refused";
            return Err(Fault::new(&[key], message));
        }
        let issuer = self.oidc.as_ref().map(|oidc| &oidc.issuer);
        for (at, url) in
            [(&["public_url"][..], self.public_url.as_ref()), (&["oidc", "issuer"], issuer)]
        {
            if url.is_some_and(|url| !url.is_private()) {
                return Err(Fault::new(at, "expected an https:// address"));
            }
        }
        Ok(())
    }
}
