//! An MCP server that runs each science tool call in its own hardened container.
//!
//! `docs/architecture.md` explains the layers. The library exists for the binary and its tests,
//! and its API is not stable.

pub mod cli;
pub mod host;
pub mod mcp;
pub mod model;

#[cfg(server)]
pub mod catalog;
#[cfg(server)]
pub mod formats;
#[cfg(server)]
pub mod jobs;
#[cfg(server)]
pub mod policy;
#[cfg(server)]
pub mod sandbox;
#[cfg(server)]
pub mod schedule;
#[cfg(server)]
pub mod service;
#[cfg(server)]
pub mod shim;
#[cfg(server)]
pub mod store;
#[cfg(server)]
pub mod web;
