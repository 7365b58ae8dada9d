//! MCP: the server's side of it, the command line's client, and the bridge for assistants.

pub mod bridge;
pub mod client;
mod endpoint;
pub mod local;
mod remote;
#[cfg(server)]
pub mod server;

pub use endpoint::Endpoint;
pub use remote::TOKEN_VARIABLE;

/// An answer that is given in the server's stead.
fn error_line(id: &serde_json::Value, code: i32, message: &str) -> String {
    let answer = serde_json::json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}});
    format!("{answer}\n")
}
