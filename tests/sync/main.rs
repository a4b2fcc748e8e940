//! Channels, their futures, signals, `select!`, `go!` and `defer!`.

#[path = "../common/mod.rs"]
mod common;

mod allocation;
mod chan;
mod concurrency;
mod ends;
mod futures;
mod macros;
mod model;
mod select;
mod select_list;
mod select_syntax;
#[cfg(feature = "signal")]
mod signal;
mod unwinding;
