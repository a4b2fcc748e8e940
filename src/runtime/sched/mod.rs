//! The scheduler: which worker a goroutine starts on, and when it runs there.
//!
//! Each file imports only from those above it in this list.
//!
//! | file | holds |
//! | --- | --- |
//! | `site` | what the goroutines of each spawn site have been seen to do |
//! | `run_queue`, `remote_queue` | a worker's ready goroutines, and the work that other threads send it |
//! | `worker` | the part of a worker that other threads see |
//! | `slice` | when a running goroutine must yield |
//! | `placement` | choosing a worker, and moving goroutines that have not started |
//! | `monitor` | the thread that acts for a stalled worker |
//! | `run_loop`, `spinning` | what a worker's thread does |
//! | `start` | starting the threads, and spawning onto them |

#[cfg(all(test, loom))]
mod loom_models;
mod monitor;
mod placement;
pub(super) mod remote_queue;
pub(super) mod run_loop;
mod run_queue;
pub(super) mod site;
mod slice;
mod spinning;
mod start;
pub(super) mod worker;

pub use placement::Placement;
pub use slice::gosched;
pub use worker::worker_index;

pub(crate) use placement::note_accept;
pub(crate) use slice::{
    maybe_yield, maybe_yield_before_syscall, poll_failed, poll_succeeded, send_failed,
    slice_is_over,
};

pub(super) use monitor::Watchdog;
#[cfg(feature = "sim")]
pub(crate) use slice::reset_usage;
pub(crate) use start::{Request, Workers};
