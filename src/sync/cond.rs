//! [`Cond`]: waiting for the value in a mutex to change.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::wait::Forever;
use super::{MutexGuard, TimedOut, WaitLimit};
use crate::runtime::primitives::{Mutex, const_fn};
use crate::runtime::sim::{self, SwitchPoint};
use crate::runtime::stuck::Withdrawable;
use crate::runtime::{Nanos, Ticket, WaitQueue, WaitReason, Waiter};

/// A condition variable for a [`Mutex`](super::Mutex), which parks the goroutine or thread.
///
/// As in Go, a wait ends only by [`signal`](Self::signal) or [`broadcast`](Self::broadcast), and
/// neither is kept for a waiter that comes later. [`wait_timeout`](Self::wait_timeout) and
/// [`wait_context`](Self::wait_context) can also give up.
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
    waiters: Mutex<CondWaiters>,
}

/// A waiter that is neither `waiting` nor `stuck` has been woken.
#[derive(Default)]
struct CondWaiters {
    waiting: WaitQueue,
    /// Goroutines on a stuck worker, who get a signal only if nobody else is waiting. The monitor
    /// has unparked them, and they return to `waiting` when they run.
    stuck: BTreeSet<Ticket>,
    /// Those who have been signalled and have not run yet, each with the latest arrival at that
    /// time. A waiter that came no later than that can take the signal over.
    signalled: BTreeMap<Ticket, Ticket>,
}

impl CondWaiters {
    /// Signals the first waiter if it came no later than `latest`, and returns whom to wake.
    fn signal(&mut self, latest: Ticket) -> Option<Waiter> {
        let (ticket, _) = self.waiting.first()?;
        if ticket > latest {
            return None;
        }
        if self.waiting.len() > 1 {
            self.signalled.insert(ticket, latest);
        }
        self.waiting.pop()
    }
}

impl Cond {
    const_fn! {
        /// Makes a condition variable with no waiters.
        #[doc(alias = "NewCond")]
        pub fn new() -> Self {
            Self {
                waiters: Mutex::new(CondWaiters {
                    waiting: WaitQueue::new(),
                    stuck: BTreeSet::new(),
                    signalled: BTreeMap::new(),
                }),
            }
        }
    }

    /// Unlocks the mutex, waits to be woken, and locks it again.
    ///
    /// Others may have held the mutex since the waker did, so check the condition in a loop, or
    /// use [`wait_while`](Self::wait_while).
    pub fn wait<'a, T: ?Sized>(&self, guard: MutexGuard<'a, T>) -> MutexGuard<'a, T> {
        self.wait_within(guard, &Forever).0
    }

    /// Like [`wait`](Self::wait), but gives up after `timeout`. Either way it locks the mutex
    /// again, which the timeout does not limit. A waiter that gives up has used no signal.
    pub fn wait_timeout<'a, T: ?Sized>(
        &self,
        guard: MutexGuard<'a, T>,
        timeout: Duration,
    ) -> (MutexGuard<'a, T>, Result<(), TimedOut>) {
        self.wait_within(guard, &Nanos::after(timeout))
    }

    pub(crate) fn wait_within<'a, T: ?Sized, L: WaitLimit>(
        &self,
        guard: MutexGuard<'a, T>,
        limit: &L,
    ) -> (MutexGuard<'a, T>, Result<(), L::Error>) {
        // Queued before unlocking, so that whoever changes the value next finds this waiter.
        let ticket = self.waiters.lock().waiting.push(Waiter::current());
        let mutex = MutexGuard::unlock(guard);
        let woken = self.wait_for_signal(ticket, limit);
        (mutex.lock(), woken)
    }

    fn wait_for_signal<L: WaitLimit>(&self, ticket: Ticket, limit: &L) -> Result<(), L::Error> {
        let mut withdrawable = Withdrawable::default();
        loop {
            let within_limit = limit.check();
            if within_limit.is_ok() {
                withdrawable.park(|| limit.park(WaitReason::Cond), &|| self.pass_over(ticket));
            }
            let mut waiters = self.waiters.lock();
            if waiters.stuck.remove(&ticket) {
                waiters.waiting.enter(Some(ticket), Waiter::current());
            } else if !waiters.waiting.contains(ticket) {
                waiters.signalled.remove(&ticket);
                return Ok(());
            }
            if within_limit.is_err() {
                waiters.waiting.remove(ticket);
                return within_limit;
            }
        }
    }

    /// Marks a waiter as stuck, and passes on its signal if it has had one that another can take.
    fn pass_over(&self, ticket: Ticket) {
        let mut waiters = self.waiters.lock();
        let signal = waiters.signalled.remove(&ticket);
        let next = signal.and_then(|latest| waiters.signal(latest));
        if next.is_some() || waiters.waiting.remove(ticket).is_some() {
            waiters.stuck.insert(ticket);
        }
        drop(waiters);
        if let Some(next) = next {
            next.unpark();
        }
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

    /// Wakes the waiter that has waited longest, if there is one. A goroutine whose worker is stalled
    /// is passed over for another waiter.
    #[doc(alias = "notify_one")]
    pub fn signal(&self) {
        sim::switch_point(SwitchPoint::Try);
        let mut waiters = self.waiters.lock();
        let latest = waiters.waiting.latest();
        let Some(first) = waiters.signal(latest) else {
            waiters.stuck.pop_first();
            return;
        };
        drop(waiters);
        first.unpark();
    }

    /// Wakes every waiter.
    #[doc(alias = "notify_all")]
    pub fn broadcast(&self) {
        sim::switch_point(SwitchPoint::Try);
        let mut waiters = self.waiters.lock();
        waiters.stuck.clear();
        waiters.signalled.clear();
        let all = waiters.waiting.take();
        drop(waiters);
        all.for_each(|waiter| waiter.unpark());
    }
}

opaque_debug!(Cond);
