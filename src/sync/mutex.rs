//! [`Mutex`], and the lock without data that it shares with `Once` and `RwLock`.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;
use std::{fmt, hint};

use super::wait::{Forever, LockWait, TimedOut, WaitLimit, polled};
use crate::runtime::primitives::{self, AtomicU8, UnsafeCell, const_fn};
use crate::runtime::sim::{self, SwitchPoint};
use crate::runtime::{Nanos, Ticket, WaitQueue, WaitReason, Waiter, maybe_yield};

/// A lock that parks the goroutine or thread that waits for it, and so may be held across I/O.
///
/// A std mutex blocks the whole worker, and deadlocks it if the holder is parked there.
///
/// There is no poisoning: a panic unlocks it, and the next holder finds the value as it was left.
/// No waiter starves. Newcomers may overtake one for about a millisecond, after which the lock is
/// handed to it when its turn comes. A goroutine whose worker is stalled is passed over until it
/// can run. The lock is not reentrant. [`lock_timeout`](Self::lock_timeout) and
/// [`lock_context`](Self::lock_context) limit a wait for it, which a context's `run` does not.
///
/// ```
/// use gonet::sync::Mutex;
///
/// static VISITS: Mutex<u32> = Mutex::new(0);
///
/// let visitor = gonet::go(|| *VISITS.lock() += 1);
/// *VISITS.lock() += 1;
/// visitor.join().unwrap();
/// assert_eq!(*VISITS.lock(), 2);
/// ```
///
/// It does not make a value fit to cross threads.
///
/// ```compile_fail,E0277
/// let shared = gonet::sync::Mutex::new(std::rc::Rc::new(1));
/// gonet::runtime::scope(|s| drop(s.go(|| drop(shared.lock()))));
/// ```
#[derive(Default)]
pub struct Mutex<T: ?Sized> {
    raw: RawMutex,
    value: UnsafeCell<T>,
}

// SAFETY: one guard at a time reaches the value, so it is sent between threads but never shared.
unsafe impl<T: ?Sized + Send> Sync for Mutex<T> {}

impl<T> Mutex<T> {
    const_fn! {
        /// Makes an unlocked mutex.
        pub fn new(value: T) -> Self {
            Self {
                raw: RawMutex::new(),
                value: UnsafeCell::new(value),
            }
        }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> Mutex<T> {
    /// Waits for the lock, which is held until the guard is dropped.
    #[inline]
    pub fn lock(&self) -> MutexGuard<'_, T> {
        let Ok(guard) = self.lock_within(&Forever);
        guard
    }

    /// Like [`lock`](Self::lock), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// If the time runs out first.
    pub fn lock_timeout(&self, timeout: Duration) -> Result<MutexGuard<'_, T>, TimedOut> {
        self.lock_within(&Nanos::after(timeout))
    }

    /// Like [`lock`](Self::lock), but the wait ends if `give_up` returns a reason, which it is
    /// asked for before each park. It does not yield, which a conn's call does when it has finished.
    pub(crate) fn lock_unless<E>(
        &self,
        give_up: impl Fn() -> Option<E>,
    ) -> Result<MutexGuard<'_, T>, E> {
        self.raw.lock(&give_up, WaitReason::Mutex)?;
        Ok(MutexGuard::of_locked(self))
    }

    #[inline]
    pub(crate) fn lock_within<L: WaitLimit>(
        &self,
        limit: &L,
    ) -> Result<MutexGuard<'_, T>, L::Error> {
        // This comes first, so that a time slice does not end with the lock just taken.
        maybe_yield();
        self.raw.lock(limit, WaitReason::Mutex)?;
        Ok(MutexGuard::of_locked(self))
    }

    /// Takes the lock if it is free.
    #[doc(alias = "TryLock")]
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        sim::switch_point(SwitchPoint::Try);
        polled(self.lock_if_free())
    }

    /// Reaches the value without locking, which the exclusive borrow makes needless.
    pub fn get_mut(&mut self) -> &mut T {
        // SAFETY: `self` is borrowed exclusively for as long as the result lives.
        self.value.with_mut(|value| unsafe { &mut *value })
    }

    #[inline]
    fn lock_if_free(&self) -> Option<MutexGuard<'_, T>> {
        self.raw.try_lock().then(|| MutexGuard::of_locked(self))
    }
}

impl<T> From<T> for Mutex<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for Mutex<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.lock_if_free() {
            Some(value) => f.debug_tuple("Mutex").field(&value).finish(),
            None => f.write_str("Mutex(<locked>)"),
        }
    }
}

/// Holds a [`Mutex`] and gives its value. Dropping it unlocks, from any goroutine or thread.
///
/// It can be shared only if the value can.
///
/// ```compile_fail,E0277
/// let mutex = gonet::sync::Mutex::new(std::cell::Cell::new(1));
/// let guard = mutex.lock();
/// gonet::runtime::scope(|s| drop(s.go(|| guard.set(2))));
/// ```
#[doc(alias = "Unlock")]
#[must_use = "the mutex is unlocked as soon as the guard is dropped"]
pub struct MutexGuard<'a, T: ?Sized> {
    mutex: &'a Mutex<T>,
    /// Makes the guard `Sync` only if `T` is.
    access: PhantomData<&'a mut T>,
}

impl<'a, T: ?Sized> MutexGuard<'a, T> {
    #[inline]
    fn of_locked(mutex: &'a Mutex<T>) -> Self {
        Self {
            mutex,
            access: PhantomData,
        }
    }

    /// Unlocks, and returns the mutex so that it can be locked again.
    pub(super) fn unlock(guard: Self) -> &'a Mutex<T> {
        guard.mutex
    }
}

impl<T: ?Sized> Deref for MutexGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: this is the only guard, and the result borrows it.
        self.mutex.value.with(|value| unsafe { &*value })
    }
}

impl<T: ?Sized> DerefMut for MutexGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: this is the only guard, and the result borrows it exclusively.
        self.mutex.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T: ?Sized> Drop for MutexGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.mutex.raw.unlock();
        sim::switch_point(SwitchPoint::Unlock);
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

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

/// Mutual exclusion without the data. Newcomers may overtake a waiter, but not for long.
///
/// Waiters are kept in a queue, and only the first of them competes for the lock.
///
/// ```text
/// FREE ── anyone ──▶ HELD ── unlock ──▶ FREE
/// HELD ── first waiter ──▶ WAKE ── unlock, which wakes the first waiter ──▶ FREE
/// HELD ── first waiter, after PATIENCE ──▶ HAND_OVER ── unlock ──▶ HELD or WAKE, by that waiter
/// WAKE or HAND_OVER ── first waiter is withdrawn, and wakes the next ──▶ HELD
/// ```
///
/// `WAKE` and `HAND_OVER` are entered and left only with the queue locked. While the queue has
/// waiters, either the state is one of those two or the first waiter is on its way to look. So a
/// burst of lock and unlock pairs wakes one waiter once.
///
/// Every `Acquire` here pairs with the `Release` that makes the state `FREE`. A lock that is handed
/// over is ordered by the queue's own lock, and the `Relaxed` accesses give nobody the lock.
#[derive(Debug, Default)]
pub(super) struct RawMutex {
    state: AtomicU8,
    queue: primitives::Mutex<WaitQueue>,
}

impl RawMutex {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                state: AtomicU8::new(FREE),
                queue: primitives::Mutex::new(WaitQueue::new()),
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
    pub(super) fn lock<L: WaitLimit>(&self, limit: &L, reason: WaitReason) -> Result<(), L::Error> {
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
        let (mut wait, mut request) = (LockWait::new(limit, reason), WAKE);
        let mut queue = self.queue.lock();
        let ticket = queue.push(Waiter::current());
        loop {
            if queue.is_first(ticket) && self.lock_or_request(request) {
                queue.pop();
                self.state.store(held_before(&queue), Relaxed);
                return Ok(());
            }
            drop(queue);
            let was_withdrawn = wait.park(|| self.withdraw(ticket))?;
            // Virtual time stands still for as long as the others keep overtaking.
            if sim::is_active() || Nanos::now() >= patient_until {
                request = HAND_OVER;
            }
            queue = self.queue.lock();
            if was_withdrawn {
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
        if !queue.is_first(ticket) {
            if queue.remove(ticket).is_none() {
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
            if let Some(next) = next {
                next.unpark();
            }
        } else {
            self.state.store(FREE, Release);
            wake_first(queue);
        }
    }
}

fn wake_first(queue: primitives::MutexGuard<'_, WaitQueue>) {
    let first = queue.first().map(|(_, waiter)| waiter.clone());
    drop(queue);
    if let Some(first) = first {
        first.unpark();
    }
}

/// The state of a lock whose holder has just left `queue`.
fn held_before(queue: &WaitQueue) -> u8 {
    if queue.is_empty() { HELD } else { WAKE }
}
