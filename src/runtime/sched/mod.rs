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
pub(crate) use family::spread_children;
pub use local::{gosched, worker_index};
pub(crate) use local::{spend_budget, yield_if_overdue};

pub(super) use census::Request;
pub(super) use family::Family;
pub(super) use local::{current_poller, recent_time};
pub(super) use own_thread::{records_on_threads, spawn_on_thread};
pub(super) use placement::spawn_on_worker;
pub(super) use seat::Seat;
pub(super) use worker::Workers;
