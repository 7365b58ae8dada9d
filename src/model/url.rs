//! An HTTP or HTTPS address.

use std::{fmt, net::IpAddr, str::FromStr};

use serde::Deserialize;
use ureq::http::Uri;

#[derive(Debug, Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Url {
    /// As it was written, since an issuer is compared letter by letter.
    text: String,
    parts: Uri,
}

impl Url {
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// In lower case, and with brackets if it is an IPv6 address.
    pub fn host(&self) -> String {
        self.parts.host().unwrap_or_default().to_lowercase()
    }

    fn is_https(&self) -> bool {
        self.parts.scheme_str() == Some("https")
    }

    pub fn is_loopback(&self) -> bool {
        let host = self.host();
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|ip: IpAddr| ip.is_loopback())
    }

    /// Whether what is sent there is hidden from the network.
    pub fn is_private(&self) -> bool {
        self.is_https() || self.is_loopback()
    }

    /// As a browser writes it.
    pub fn origin(&self) -> String {
        let (scheme, usual) = if self.is_https() { ("https", 443) } else { ("http", 80) };
        match self.parts.port_u16().filter(|port| *port != usual) {
            Some(port) => format!("{scheme}://{}:{port}", self.host()),
            None => format!("{scheme}://{}", self.host()),
        }
    }

    /// A server's address, with `/mcp` unless it has a path of its own.
    pub fn of_mcp(&self) -> String {
        match self.parts.path().trim_end_matches('/') {
            "" => format!("{}/mcp", self.origin()),
            path => format!("{}{path}", self.origin()),
        }
    }
}

impl FromStr for Url {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_web = |parts: &Uri| {
            matches!(parts.scheme_str(), Some("http" | "https"))
                && parts.host().is_some_and(|host| !host.is_empty())
        };
        let parts = text.parse().ok().filter(is_web);
        Ok(Self {
            text: text.to_owned(),
            parts: parts.ok_or("expected a URL, such as https://gpu.example.org")?,
        })
    }
}

impl TryFrom<String> for Url {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse()
    }
}

impl fmt::Display for Url {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_http_is_private_on_loopback_alone() {
        let private = |text: &str| text.parse::<Url>().unwrap().is_private();
        assert!(
            ["https://a.example", "http://localhost:1", "http://[::1]/", "http://127.0.0.2"]
                .into_iter()
                .all(private)
        );
        assert!(
            !["http://a.example", "http://localhost.example", "http://127.0.0.1@a.example"]
                .into_iter()
                .any(private)
        );
        assert_eq!(
            "https://GPU.example:443/".parse::<Url>().unwrap().of_mcp(),
            "https://gpu.example/mcp"
        );
    }
}
