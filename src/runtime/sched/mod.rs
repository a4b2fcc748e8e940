//! The scheduler: which worker a goroutine lands on, and when it runs there.

mod burst;
mod census;
mod coroutine;
mod family;
mod inbox;
mod local;
#[cfg(all(test, loom))]
mod loom_models;
#[cfg(all(test, loom))]
pub(super) mod loom_worker;
mod mail;
mod monitor;
mod own_thread;
mod placement;
mod run_loop;
mod run_queue;
mod seat;
mod spinning;
mod worker;

pub use census::num_goroutine;
pub(crate) use family::note_accept;
pub use local::{gosched, worker_index};
pub(crate) use local::{
    maybe_yield, maybe_yield_before_syscall, poll_failed, poll_succeeded, send_failed,
};

pub(super) use census::Request;
pub(super) use family::Family;
pub(super) use local::recent_time;
pub(super) use own_thread::{records_on_threads, spawn_on_thread};
pub(super) use placement::spawn_on_worker;
pub(super) use seat::Seat;
pub(super) use worker::Workers;
