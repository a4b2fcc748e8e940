//! One goroutine: its record, its own state, the context switch, parking and its result.
//!
//! This layer knows no scheduler. It reaches the worker that runs a goroutine through [`Host`].

pub(crate) mod cell;
pub(crate) mod coroutine;
pub(super) mod future;
pub(super) mod goroutine;
pub(super) mod hooks;
pub(super) mod locals;
pub(super) mod park;
pub(super) mod roster;
pub(super) mod site;
pub(super) mod slot;
#[cfg_attr(not(feature = "tracing"), path = "no_spans.rs")]
pub(super) mod spans;
pub(super) mod state;
pub(crate) mod stuck;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
mod switch;
pub(super) mod table;
pub(super) mod trace;
pub(super) mod wait_queue;
