//! The scheduler: which thread a goroutine starts on, and when it runs there.
//!
//! Each file imports only from those above it in this list.
//!
//! | file | holds |
//! | --- | --- |
//! | `queues` | a worker's ready goroutines, and the work that other threads can reach |
//! | `worker` | the part of a worker that other threads see |
//! | `slice` | when a running goroutine must yield |
//! | `placement` | choosing a worker or the pool, and moving what has not started |
//! | `monitor` | the thread that acts for a stalled worker |
//! | `run_loop` | what a worker's thread does |
//! | `start` | starting the threads, and spawning onto them |

#[cfg(all(test, loom))]
mod loom_models;
mod monitor;
pub(super) mod placement;
pub(super) mod queues;
pub(super) mod run_loop;
pub(super) mod slice;
mod start;
pub(super) mod worker;

pub use placement::Placement;
pub(crate) use start::{Kind, Request, Workers};
