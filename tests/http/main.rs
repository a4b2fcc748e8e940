//! `gonet::http`, on loopback.
#![cfg(feature = "http")]

mod client;
#[path = "../common/mod.rs"]
mod common;
mod frames;
mod mux;
mod server;
mod web;
