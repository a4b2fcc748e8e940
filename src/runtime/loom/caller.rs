//! The two kinds of caller, which wait in different ways.

use loom::thread::{self, JoinHandle};

use super::explore_with;
use super::worker::on_worker;
use crate::runtime::netpoll::loom_kernel::with_shared_poller;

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
        thread::spawn(move || match self {
            Self::Goroutine => on_worker(f),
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
        with_shared_poller(|| scenario(Caller::Thread));
    });
}
