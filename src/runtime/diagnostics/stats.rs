//! The runtime's counters.

use std::time::Duration;

use crate::runtime::netpoll::{POLL_CACHE, Poller};
use crate::runtime::sched::Workers;
use crate::runtime::sim;
use crate::runtime::task::goroutine::latest_id;
use crate::runtime::task::roster;
use crate::runtime::task::slot::Host;
use crate::runtime::{stack, threads};

/// How many goroutines have been spawned and have not finished.
///
/// Unlike Go's count, this leaves out the main thread, which is not a goroutine.
#[doc(alias = "NumGoroutine")]
pub fn num_goroutine() -> usize {
    if let Some(simulation) = sim::current() {
        return simulation.stats().goroutines;
    }
    // Finishes are read first, so a goroutine that lives throughout the call is never missed.
    let on_workers: u64 = Workers::started().iter().map(|w| w.finished()).sum();
    let finished = on_workers + roster::finished();
    (latest_id() - finished) as usize
}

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
    /// Goroutines that run on the pool's threads, because their spawn site or route blocks, or
    /// because every worker was stalled. A [`dump`](super::dump) names them.
    pub goroutines_on_pool: usize,
    /// Sockets that still have a handle, closed or not.
    pub poll_descriptors: usize,
    /// Entries in the timer heaps: timers, sleeps, and deadlines that a call has waited under.
    pub timers: usize,
    /// Goroutine stacks that are mapped, in use or pooled.
    pub stacks: usize,
    /// Threads in the pool behind [`blocking`](crate::blocking), busy or idle.
    pub blocking_threads: usize,
    /// Calls of [`blocking`](crate::blocking) that wait for a thread.
    pub blocking_queued: usize,
    /// Goroutines that are ready to run, started or not, and wait for their worker.
    pub runnable: usize,
    /// Workers that one goroutine is now seen to block, or to keep with a long computation.
    pub stalled_workers: usize,
    /// The longest that a goroutine has kept a worker without a switch, since the process began. It
    /// includes any time for which the system ran another thread instead.
    pub longest_slice: Duration,
}

/// Reads the runtime's counters. It does not start the runtime.
///
/// Inside a simulation, this and the other diagnostics answer for that simulation alone.
pub fn stats() -> Stats {
    if let Some(simulation) = sim::current() {
        return simulation.stats();
    }
    let workers = Workers::started();
    let pollers = workers
        .iter()
        .map(|worker| &worker.poller)
        .chain(Poller::shared_if_started());
    let pool = threads::stats();
    Stats {
        goroutines: num_goroutine(),
        workers: workers.len(),
        goroutines_by_worker: workers.iter().map(|worker| worker.goroutines()).collect(),
        poll_descriptors: POLL_CACHE.in_use().saturating_sub(sim::Descriptor::total()),
        timers: pollers.map(Poller::timer_count).sum(),
        stacks: stack::mapped_count(),
        blocking_threads: pool.threads,
        blocking_queued: pool.queued,
        goroutines_on_pool: pool.goroutines,
        runnable: workers.iter().map(|worker| worker.runnable()).sum(),
        stalled_workers: workers.iter().filter(|worker| worker.is_stalled()).count(),
        longest_slice: workers
            .iter()
            .map(|worker| worker.longest_slice())
            .max()
            .unwrap_or_default(),
    }
}
