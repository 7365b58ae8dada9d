//! Where a client's server is. Either kind is reached as one stream of JSON lines.

use std::os::unix::net::UnixStream;

use super::{local, remote::Remote};
use crate::model::{Home, Socket, Url};

pub enum Endpoint {
    Local(Home),
    Remote(Remote),
}

impl Endpoint {
    pub fn new(home: Home, url: Option<Url>) -> anyhow::Result<Self> {
        Ok(match url {
            Some(url) => Self::Remote(Remote::new(&url)?),
            None => Self::Local(home),
        })
    }

    pub fn connect(&self) -> anyhow::Result<UnixStream> {
        match self {
            Self::Local(home) => local::connect(home, Socket::Mcp),
            Self::Remote(remote) => Ok(remote.connect()?),
        }
    }
}
