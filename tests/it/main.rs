//! Tests of the real binary on the real engine. Those marked `ignore` need more than Rust and
//! Docker, or take minutes, and `.ci/run` runs each such module by itself.

mod access;
mod commands;
mod corpus;
mod cuda;
mod databases;
mod downloads;
mod engine;
mod failures;
mod files;
mod fold;
mod isolation;
mod lab;
mod layers;
mod mcp;
mod models;
mod oidc;
mod outputs;
mod policy;
mod queue;
mod recovery;
mod remote;
mod retries;
mod root;
mod search;
mod shared;
mod steps;
mod storage;
mod structures;
