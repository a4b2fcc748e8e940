//! Mutual exclusion without the data. Newcomers may overtake a waiter, but not for long.
//!
//! Waiters are kept in a queue, and only the first of them competes for the lock.
//!
//! ```text
//! FREE ── anyone ──▶ HELD ── unlock ──▶ FREE
//! HELD ── first waiter ──▶ WAKE ── unlock, which wakes the first waiter ──▶ FREE
//! HELD ── first waiter, after PATIENCE ──▶ HAND_OVER ── unlock ──▶ HELD or WAKE, by that waiter
//! WAKE or HAND_OVER ── first waiter is withdrawn, and wakes the next ──▶ HELD
//! ```
//!
//! `WAKE` and `HAND_OVER` are entered and left only with the queue locked. While the queue has
//! waiters, either the state is one of those two or the first waiter is on its way to look. So a
//! burst of lock and unlock pairs wakes one waiter once.
//!
//! Every `Acquire` here pairs with the `Release` that makes the state `FREE`. A lock that is handed
//! over is ordered by the queue's own lock, and the `Relaxed` accesses give nobody the lock.

use std::hint;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::wait::{Forever, Wait, WaitLimit, Wake};
use crate::runtime::primitives::{AtomicU8, Mutex, MutexGuard, const_fn};
use crate::runtime::{Nanos, Ticket, WaitQueue, WaitReason, Waiter, sim};

const FREE: u8 = 0;
const HELD: u8 = 1;
const WAKE: u8 = 2;
const HAND_OVER: u8 = 3;

/// How long a waiter lets others overtake it. Under loom, it asks for a hand-over after one
/// failed attempt.
const PATIENCE: Duration = Duration::from_millis(if cfg!(all(test, loom)) { 0 } else { 1 });

/// How often to check a held lock before parking, in case its holder is running on another core.
const LOOKS: u32 = if cfg!(all(test, loom)) { 0 } else { 3 };
const PAUSES_PER_LOOK: u32 = 16;

#[derive(Debug, Default)]
pub(super) struct RawMutex {
    state: AtomicU8,
    queue: Mutex<WaitQueue>,
}

impl RawMutex {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                state: AtomicU8::new(FREE),
                queue: Mutex::new(WaitQueue::new()),
            }
        }
    }

    #[inline]
    pub(super) fn try_lock(&self) -> bool {
        self.state
            .compare_exchange(FREE, HELD, Acquire, Relaxed)
            .is_ok()
    }

    #[inline]
    pub(super) fn lock(&self, reason: WaitReason) {
        if !self.try_lock() {
            let Ok(()) = self.lock_contended(&Forever, reason);
        }
    }

    #[inline]
    pub(super) fn lock_within<L: WaitLimit>(
        &self,
        limit: &L,
        reason: WaitReason,
    ) -> Result<(), L::Error> {
        if self.try_lock() {
            return Ok(());
        }
        self.lock_contended(limit, reason)
    }

    /// Only the holder calls this. It never parks.
    #[inline]
    pub(super) fn unlock(&self) {
        let released = self.state.compare_exchange(HELD, FREE, Release, Relaxed);
        if released.is_err() {
            self.unlock_contended();
        }
    }

    #[cold]
    fn lock_contended<L: WaitLimit>(&self, limit: &L, reason: WaitReason) -> Result<(), L::Error> {
        if self.spin() {
            return Ok(());
        }
        let patient_until = Nanos::after(PATIENCE);
        let (mut wait, mut request) = (Wait::new(limit, reason), WAKE);
        let mut queue = self.queue.lock();
        let ticket = queue.push(Waiter::current());
        loop {
            if is_first(&queue, ticket) && self.lock_or_request(request) {
                queue.pop();
                self.state.store(held_before(&queue), Relaxed);
                return Ok(());
            }
            drop(queue);
            let wake = wait.park(|| self.withdraw(ticket))?;
            // Virtual time stands still for as long as the others keep overtaking.
            if sim::is_active() || Nanos::now() >= patient_until {
                request = HAND_OVER;
            }
            queue = self.queue.lock();
            if wake == Wake::Withdrawn {
                queue.enter(Some(ticket), Waiter::current());
            } else if !queue.contains(ticket) {
                // The lock was handed over.
                return Ok(());
            }
        }
    }

    /// Takes a waiter out of the queue or, if the lock has been handed to it, unlocks.
    fn withdraw(&self, ticket: Ticket) {
        let mut queue = self.queue.lock();
        if !is_first(&queue, ticket) {
            if !queue.remove(ticket) {
                drop(queue);
                self.unlock();
            }
            return;
        }
        queue.pop();
        // The request goes with its maker, and the next waiter is woken to make its own.
        let no_request = |state| (state != FREE).then_some(HELD);
        let _ = self.state.fetch_update(Relaxed, Relaxed, no_request);
        wake_first(queue);
    }

    /// Returns whether a short spin got the lock.
    fn spin(&self) -> bool {
        for _ in 0..LOOKS {
            match self.state.load(Relaxed) {
                FREE if self.try_lock() => return true,
                FREE | HELD => (0..PAUSES_PER_LOOK).for_each(|_| hint::spin_loop()),
                _ => break,
            }
        }
        false
    }

    /// Takes the lock and returns true, or leaves `request` for its holder.
    fn lock_or_request(&self, request: u8) -> bool {
        let next = |state| Some(if state == FREE { HELD } else { request });
        self.state.fetch_update(Acquire, Relaxed, next) == Ok(FREE)
    }

    #[cold]
    fn unlock_contended(&self) {
        let mut queue = self.queue.lock();
        if self.state.load(Relaxed) == HAND_OVER {
            let next = queue.pop();
            self.state.store(held_before(&queue), Relaxed);
            drop(queue);
            next.iter().for_each(Waiter::unpark);
        } else {
            self.state.store(FREE, Release);
            wake_first(queue);
        }
    }
}

fn is_first(queue: &WaitQueue, ticket: Ticket) -> bool {
    queue.first().is_some_and(|(first, _)| first == ticket)
}

fn wake_first(queue: MutexGuard<'_, WaitQueue>) {
    let first = queue.first().map(|(_, waiter)| waiter.clone());
    drop(queue);
    first.iter().for_each(Waiter::unpark);
}

/// The state of a lock whose holder has just left `queue`.
fn held_before(queue: &WaitQueue) -> u8 {
    if queue.is_empty() { HELD } else { WAKE }
}
