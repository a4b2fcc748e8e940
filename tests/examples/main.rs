//! The examples, run as programs and spoken to on loopback.
//!
//! `cargo test` builds them. `cargo test --test examples` does not, so precede it with
//! `cargo build --examples` and the same features.

#[path = "../common/mod.rs"]
mod common;
#[path = "../../examples/mux/session/mod.rs"]
mod session;

mod basics;
mod chat;
mod client;
mod exhaustion;
#[cfg(all(feature = "http", feature = "signal"))]
mod http;
mod kv;
mod mux;
mod program;
mod proxy;
#[cfg(feature = "tls")]
mod proxy_tls;
mod udp_ping;
