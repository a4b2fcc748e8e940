//! What lets loom run the real runtime: stand-ins for atomics, threads, statics and the kernel, and
//! a way to run a scenario once for each order in which its threads can interleave.
//!
//! Besides a scenario's assertions, loom fails a run that deadlocks, which is how a lost wake
//! shows, and one in which two threads reach a cell with no order between them.

pub(crate) mod atomic;
pub(crate) mod statics;
pub(crate) mod thread;
pub(super) mod worker;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread::{JoinHandle, spawn};

pub(crate) use super::netpoll::epoll as kernel;

use super::primitives::AtomicBool;
use super::{Interrupt, InterruptSource, Waiter, replace_interrupt_source};

/// Explores the runs that have at most three preemptions.
pub(crate) fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    explore_with(3, scenario);
}

/// `LOOM_MAX_PREEMPTIONS` overrides `preemptions`.
pub(crate) fn explore_with(preemptions: usize, scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || kernel::boot(&scenario));
}

/// The two kinds of caller, which wait in different ways.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Caller {
    /// It has a worker to itself, which stops polling when it has finished.
    Goroutine,
    /// It waits through the shared poller.
    Thread,
}

impl Caller {
    pub(crate) fn spawn<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> JoinHandle<T> {
        spawn(move || match self {
            Self::Goroutine => worker::on_worker(f),
            Self::Thread => f(),
        })
    }
}

/// Explores `scenario` for each kind of caller.
pub(crate) fn from_both(
    preemptions: usize,
    scenario: impl Fn(Caller) + Copy + Send + Sync + 'static,
) {
    explore_with(preemptions, move || scenario(Caller::Goroutine));
    explore_with(preemptions, move || {
        kernel::with_shared_poller(|| scenario(Caller::Thread));
    });
}

/// As much of a context as a wait can see. `Relaxed`, so that only the unpark orders it.
pub(crate) struct Cancel(AtomicBool);

impl Cancel {
    /// Runs `f`, which another thread cancels at any moment.
    pub(crate) fn during<T>(f: impl FnOnce() -> T) -> (T, JoinHandle<()>) {
        let cancel = Arc::new(Self(AtomicBool::new(false)));
        replace_interrupt_source(Some(cancel.clone()));
        let waiter = Waiter::current();
        let canceller = spawn(move || {
            cancel.0.store(true, Relaxed);
            waiter.unpark();
        });
        let result = f();
        replace_interrupt_source(None);
        (result, canceller)
    }
}

impl InterruptSource for Cancel {
    fn interrupt(&self) -> Option<Interrupt> {
        self.0.load(Relaxed).then_some(Interrupt::Canceled)
    }
}
