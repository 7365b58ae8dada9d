//! MCP: the server's side of it, the command line's client, and the bridge for assistants.

pub mod bridge;
pub mod client;
pub mod local;
#[cfg(server)]
pub mod server;
