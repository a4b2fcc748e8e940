//! [`Cond`]: waiting for the value in a mutex to change.

use std::fmt;

use super::MutexGuard;
use super::line::{call_all, wait_until_called};
use crate::runtime::primitives::{Mutex, const_fn};
use crate::runtime::{WaitQueue, WaitReason, Waiter};

/// A condition variable for a [`Mutex`](super::Mutex), which parks the goroutine or thread.
///
/// As in Go, a wait ends only by [`signal`](Self::signal) or [`broadcast`](Self::broadcast), and
/// neither is kept for a waiter that comes later. To wait with a timeout, use a channel.
///
/// ```
/// use gonet::sync::{Cond, Mutex};
///
/// static JOBS: Mutex<Vec<&str>> = Mutex::new(Vec::new());
/// static ADDED: Cond = Cond::new();
///
/// gonet::go(|| {
///     JOBS.lock().push("resize");
///     ADDED.signal();
/// });
/// let mut jobs = ADDED.wait_while(JOBS.lock(), |jobs| jobs.is_empty());
/// assert_eq!(jobs.pop(), Some("resize"));
/// ```
#[doc(alias = "Condvar")]
#[derive(Default)]
pub struct Cond {
    waiters: Mutex<WaitQueue>,
}

impl Cond {
    const_fn! {
        /// Makes a condition variable with no waiters.
        #[doc(alias = "NewCond")]
        pub fn new() -> Self {
            Self {
                waiters: Mutex::new(WaitQueue::new()),
            }
        }
    }

    /// Unlocks the mutex, waits to be woken, and locks it again.
    ///
    /// Others may have held the mutex since the waker did, so check the condition in a loop, or
    /// use [`wait_while`](Self::wait_while).
    pub fn wait<'a, T: ?Sized>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        // Queued before unlocking, so that whoever changes the value next finds this waiter.
        let ticket = self.waiters.lock().push(Waiter::current());
        let mutex = MutexGuard::unlock(guard);
        wait_until_called(&self.waiters, ticket, WaitReason::Cond);
        mutex.lock()
    }

    /// Waits for as long as `condition` holds of the value.
    pub fn wait_while<'a, T: ?Sized>(
        &self,
        mut guard: MutexGuard<'a, T>,
        mut condition: impl FnMut(&mut T) -> bool,
    ) -> MutexGuard<'a, T> {
        while condition(&mut guard) {
            guard = self.wait(guard);
        }
        guard
    }

    /// Wakes the waiter that has waited longest, if there is one.
    #[doc(alias = "notify_one")]
    pub fn signal(&self) {
        let first = self.waiters.lock().pop();
        first.iter().for_each(Waiter::unpark);
    }

    /// Wakes every waiter.
    #[doc(alias = "notify_all")]
    pub fn broadcast(&self) {
        call_all(self.waiters.lock());
    }
}

impl fmt::Debug for Cond {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Cond").finish_non_exhaustive()
    }
}
