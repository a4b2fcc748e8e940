//! Name lookups, against mocks and servers that the tests run themselves.

#[path = "../common/mod.rs"]
mod common;

mod callers;
#[cfg(feature = "dns")]
mod dns;
mod fixtures;
mod server;
mod sources;
mod system;
mod wire;
