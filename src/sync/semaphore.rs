//! [`Semaphore`]: a budget that callers take weighted shares of.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use super::wait::{Forever, LockWait, TimedOut, WaitLimit, polled};
use crate::runtime::primitives::{Mutex, MutexGuard};
use crate::runtime::sim::{self, SwitchPoint};
use crate::runtime::{Nanos, Ticket, WaitQueue, WaitReason, Waiter, maybe_yield};

/// Limits how much of something is in use at once: Go's `semaphore.Weighted`.
///
/// Each caller takes a weight, and gives it back by dropping its [`Permit`]. Waiters are served in
/// order of arrival, so a heavy one holds up lighter ones behind it and does not starve. A goroutine
/// whose worker is stalled is passed over. Clones are handles to one semaphore.
///
/// ```
/// use gonet::context::Context;
/// use gonet::sync::Semaphore;
///
/// let (ctx, workers) = (Context::background(), Semaphore::new(4));
/// for job in 0..100 {
///     let permit = workers.acquire_context(&ctx, 1)?;
///     gonet::go(move || {
///         let _permit = permit;
///         job * 2
///     });
/// }
/// // Taking all of it waits for the last jobs.
/// let _all = workers.acquire(4);
/// # Ok::<(), gonet::context::Error>(())
/// ```
#[doc(alias = "Weighted")]
#[derive(Clone)]
pub struct Semaphore {
    size: usize,
    budget: Arc<Mutex<Budget>>,
}

/// The first waiter always asks for more than is available. One that has left the queue without
/// being withdrawn holds its weight.
struct Budget {
    available: usize,
    waiters: WaitQueue<(Waiter, usize)>,
}

impl Semaphore {
    /// A semaphore whose permits may weigh up to `size` in all.
    #[doc(alias = "NewWeighted")]
    #[must_use]
    pub fn new(size: usize) -> Self {
        let budget = Arc::new(Mutex::new(Budget {
            available: size,
            waiters: WaitQueue::new(),
        }));
        Self { size, budget }
    }

    /// Waits until `weight` is available, and takes it.
    ///
    /// # Panics
    ///
    /// If `weight` is more than the semaphore's size, since the wait could never end.
    #[track_caller]
    pub fn acquire(&self, weight: usize) -> Permit {
        let size = self.size;
        assert!(
            weight <= size,
            "cannot acquire {weight} from a semaphore of size {size}"
        );
        let Ok(permit) = self.acquire_within(weight, &Forever);
        permit
    }

    /// Like [`acquire`](Self::acquire), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// If the time runs out first. A `weight` above the semaphore's size always times out, and does
    /// not delay other callers.
    pub fn acquire_timeout(&self, weight: usize, timeout: Duration) -> Result<Permit, TimedOut> {
        self.acquire_within(weight, &Nanos::after(timeout))
    }

    /// Takes `weight` if it is available and nobody is waiting.
    #[doc(alias = "TryAcquire")]
    #[must_use]
    pub fn try_acquire(&self, weight: usize) -> Option<Permit> {
        polled(self.acquire_if_free(weight))
    }

    pub(crate) fn acquire_within<L: WaitLimit>(
        &self,
        weight: usize,
        limit: &L,
    ) -> Result<Permit, L::Error> {
        maybe_yield();
        if let Some(permit) = self.acquire_if_free(weight) {
            return Ok(permit);
        }
        let (mut wait, mut place) = (LockWait::new(limit, WaitReason::Semaphore), None);
        loop {
            if weight > self.size {
                wait.park(|| ())?;
                continue;
            }
            let mut budget = self.budget.lock();
            let ticket = budget.waiters.enter(place, (Waiter::current(), weight));
            place = Some(ticket);
            serve(budget);
            let is_served = || !self.budget.lock().waiters.contains(ticket);
            if wait.until(is_served, || self.withdraw(ticket, weight))? {
                return Ok(self.permit(weight));
            }
        }
    }

    fn acquire_if_free(&self, weight: usize) -> Option<Permit> {
        let mut budget = self.budget.lock();
        if weight > budget.available || !budget.waiters.is_empty() {
            return None;
        }
        budget.available -= weight;
        drop(budget);
        Some(self.permit(weight))
    }

    fn withdraw(&self, ticket: Ticket, weight: usize) {
        let mut budget = self.budget.lock();
        if budget.waiters.remove(ticket).is_none() {
            budget.available += weight;
        }
        serve(budget);
    }

    fn permit(&self, weight: usize) -> Permit {
        Permit {
            semaphore: self.clone(),
            weight,
        }
    }
}

/// Gives the first waiters their weights for as long as those are available, unlocks and wakes them.
fn serve(mut budget: MutexGuard<'_, Budget>) {
    let mut served = Vec::new();
    while let Some((_, &(_, weight))) = budget.waiters.first()
        && weight <= budget.available
    {
        budget.available -= weight;
        served.extend(budget.waiters.pop());
    }
    drop(budget);
    for (waiter, _) in served {
        waiter.unpark();
    }
}

impl fmt::Debug for Semaphore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let available = self.budget.lock().available;
        f.debug_struct("Semaphore")
            .field("size", &self.size)
            .field("available", &available)
            .finish()
    }
}

/// A share of a [`Semaphore`]. Dropping it gives the share back, from any goroutine or thread.
#[doc(alias = "Release")]
#[derive(Debug)]
#[must_use = "the weight is given back as soon as the permit is dropped"]
pub struct Permit {
    semaphore: Semaphore,
    weight: usize,
}

impl Drop for Permit {
    fn drop(&mut self) {
        let mut budget = self.semaphore.budget.lock();
        budget.available += self.weight;
        serve(budget);
        sim::switch_point(SwitchPoint::Unlock);
    }
}
