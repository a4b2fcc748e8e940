//! `gonet::tls`, with certificates made for the run.
#![cfg(feature = "tls")]

#[path = "../common/mod.rs"]
mod common;

mod certificates;
mod closing;
mod config;
mod delivery;
mod dialing;
mod duplex;
mod handshake;
mod handshake_deadlines;
mod liveness;
mod pairs;
mod pki;
mod polling;
mod settings;
mod starttls;
mod timeouts;
mod transports;
