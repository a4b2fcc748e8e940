//! The runtime's counters.

use crate::runtime::netpoll::{POLL_CACHE, Poller};
use crate::runtime::sched::Workers;
use crate::runtime::{blocking, num_goroutine, stack};

/// The runtime's counters, each read at a slightly different moment.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Stats {
    /// Goroutines that have been spawned and have not finished.
    pub goroutines: usize,
    /// Worker threads: none until a goroutine needs them.
    pub workers: usize,
    /// The live goroutines of each worker.
    pub goroutines_by_worker: Vec<usize>,
    /// Sockets that still have a handle, closed or not.
    pub poll_descriptors: usize,
    /// Entries in the timer heaps: timers, sleeps, and deadlines that a call has waited under.
    pub timers: usize,
    /// Goroutine stacks that are mapped, in use or pooled.
    pub stacks: usize,
    /// Threads in the pool behind [`blocking`](crate::blocking), busy or idle.
    pub blocking_threads: usize,
}

/// Reads the runtime's counters. It does not start the runtime.
pub fn stats() -> Stats {
    let workers = Workers::started();
    let pollers = workers
        .iter()
        .map(|worker| &worker.poller)
        .chain(Poller::shared_if_started());
    Stats {
        goroutines: num_goroutine(),
        workers: workers.len(),
        goroutines_by_worker: workers.iter().map(|worker| worker.load()).collect(),
        poll_descriptors: POLL_CACHE.in_use(),
        timers: pollers.map(Poller::timer_count).sum(),
        stacks: stack::mapped_count(),
        blocking_threads: blocking::thread_count(),
    }
}
