//! Conns of one's own, in-memory pipes, the `io` helpers and `nettest`.

#[path = "../common/mod.rs"]
mod common;

#[cfg(feature = "nettest")]
mod conformance;
