//! Channels, `select!`, `go!` and `defer!`.

#[path = "../common/mod.rs"]
mod common;

mod allocation;
mod chan;
mod concurrency;
mod macros;
mod model;
mod select;
mod select_syntax;
mod unwinding;
