//! The locks of `gonet::sync`, used from goroutines, from plain threads and from both at once.

#[path = "../common/mod.rs"]
mod common;

mod cond;
mod crowd;
mod errgroup;
mod giving_up;
mod mutex;
mod once;
mod one_worker;
mod rwlock;
mod semaphore;
mod stuck_worker;
mod wait_group;
