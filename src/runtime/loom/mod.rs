//! What lets loom run the real runtime: atomics, threads, statics and a way to start a model.
//!
//! The kernel and the clock have their stand-in in [`loom_kernel`](super::netpoll::loom_kernel).

pub(crate) mod atomic;
mod caller;
mod cancel;
mod explore;
pub(crate) mod statics;
pub(crate) mod thread;
pub(super) mod worker;

pub(crate) use caller::{Caller, from_both};
pub(crate) use cancel::Cancel;
pub(crate) use explore::{explore, explore_with};
