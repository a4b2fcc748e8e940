//! `gonet::http`, on loopback.
#![cfg(feature = "http")]

#[path = "../common/mod.rs"]
mod common;
mod mux;
mod server;
