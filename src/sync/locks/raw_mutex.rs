//! Mutual exclusion without the data. Newcomers may overtake a waiter, but not for long.
//!
//! Waiters stand in a queue, and only the first of them competes for the lock.
//!
//! ```text
//! FREE ── anyone ──▶ HELD ── unlock ──▶ FREE
//! HELD ── first waiter ──▶ WAKE ── unlock, which wakes the first waiter ──▶ FREE
//! HELD ── first waiter, out of patience ──▶ HAND_OVER ── unlock ──▶ HELD or WAKE, by that waiter
//! WAKE or HAND_OVER ── first waiter gives up, and wakes the next ──▶ HELD
//! ```
//!
//! `WAKE` and `HAND_OVER` are entered and left only with the queue locked. While the queue has
//! waiters, either the state is one of those two or the first waiter is on its way to look. So a
//! burst of lock and unlock pairs wakes one waiter once.
//!
//! Every `Acquire` here pairs with the `Release` that makes the state `FREE`. A lock that is handed
//! over is ordered by the queue's own lock, and the `Relaxed` accesses give nobody the lock.

use std::convert::Infallible;
use std::hint;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use crate::runtime::primitives::{AtomicU8, Mutex, MutexGuard, const_fn};
use crate::runtime::{Nanos, Ticket, WaitQueue, WaitReason, Waiter, park};

const FREE: u8 = 0;
const HELD: u8 = 1;
const WAKE: u8 = 2;
const HAND_OVER: u8 = 3;

/// How long a waiter lets others overtake it. A model has no time, so there it is one defeat.
const PATIENCE: Duration = Duration::from_millis(if cfg!(all(test, loom)) { 0 } else { 1 });

/// Looks at a held lock before parking, in case its holder is running on another core.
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
            let Ok(()) = self.lock_contended(reason, || None::<Infallible>);
        }
    }

    /// Like `lock`, but gives up if it would have to wait on when `give_up` returns a reason to.
    /// Whoever makes that so must unpark the caller.
    #[cfg(any(feature = "tls", all(test, loom)))]
    #[inline]
    pub(super) fn lock_unless<E>(&self, give_up: impl Fn() -> Option<E>) -> Result<(), E> {
        if self.try_lock() {
            return Ok(());
        }
        self.lock_contended(WaitReason::Mutex, give_up)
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
    fn lock_contended<E>(
        &self,
        reason: WaitReason,
        give_up: impl Fn() -> Option<E>,
    ) -> Result<(), E> {
        if self.spin() {
            return Ok(());
        }
        let patient_until = Nanos::after(PATIENCE);
        let mut request = WAKE;
        let mut queue = self.queue.lock();
        let ticket = queue.push(Waiter::current());
        loop {
            if is_first(&queue, ticket) && self.lock_or_request(request) {
                queue.pop();
                self.state.store(held_before(&queue), Relaxed);
                return Ok(());
            }
            drop(queue);
            if let Some(why) = give_up() {
                return if self.leave(ticket) { Err(why) } else { Ok(()) };
            }
            park(reason);
            if Nanos::now() >= patient_until {
                request = HAND_OVER;
            }
            queue = self.queue.lock();
            let was_handed_over = !queue.contains(ticket);
            if was_handed_over {
                return Ok(());
            }
        }
    }

    /// Leaves the queue, or returns false if the lock has been handed over already.
    fn leave(&self, ticket: Ticket) -> bool {
        let mut queue = self.queue.lock();
        if !is_first(&queue, ticket) {
            return queue.remove(ticket);
        }
        queue.pop();
        // The request goes with its maker, and the next waiter is woken to make its own.
        let withdraw = |state| (state != FREE).then_some(HELD);
        let _ = self.state.fetch_update(Relaxed, Relaxed, withdraw);
        wake_first(queue);
        true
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
            let heir = queue.pop();
            self.state.store(held_before(&queue), Relaxed);
            drop(queue);
            heir.iter().for_each(Waiter::unpark);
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
