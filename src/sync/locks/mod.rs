//! Locks whose waiters park, so that the other goroutines of a worker keep running.

mod cond;
#[cfg(all(test, loom))]
mod loom_models;
mod mutex;
mod once;
mod raw_mutex;
mod raw_rwlock;
mod rwlock;
mod semaphore;
mod wait;
mod wait_group;

pub use cond::Cond;
pub use mutex::{Mutex, MutexGuard};
pub use once::Once;
pub use rwlock::{RwLock, RwLockReadGuard, RwLockWriteGuard};
pub use semaphore::{Permit, Semaphore};
pub use wait::TimedOut;
pub use wait_group::WaitGroup;

pub(crate) use wait::WaitLimit;

/// Tells the scheduler how an attempt to lock without waiting went, so that a loop of failed
/// attempts lets the holder run.
#[inline]
fn polled<G>(guard: Option<G>) -> Option<G> {
    match guard {
        Some(_) => crate::runtime::poll_succeeded(),
        None => crate::runtime::poll_failed(),
    }
    guard
}
