//! [`RwLock`], in which readers and writers take turns.
#![allow(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::time::Duration;

use super::mutex::RawMutex;
use super::wait::{Forever, LockWait, TimedOut, WaitLimit, polled};
use crate::runtime::primitives::{AtomicU64, Mutex, UnsafeCell, const_fn};
use crate::runtime::sim::{self, SwitchPoint};
use crate::runtime::{Nanos, Ticket, WaitQueue, WaitReason, Waiter, maybe_yield};

/// A lock for many readers or one writer, which parks the goroutine or thread that waits for it.
///
/// Neither side starves: a waiting writer stops new readers, and those go in before the next
/// writer. So, as in Go, a reader that locks a second time deadlocks if a writer came in between.
/// Like [`Mutex`](super::Mutex), it has no poisoning, may be held across I/O, and passes over a
/// goroutine whose worker is stalled.
///
/// ```
/// use gonet::sync::RwLock;
///
/// static BACKENDS: RwLock<Vec<&str>> = RwLock::new(Vec::new());
///
/// BACKENDS.write().push("127.0.0.1:8080");
/// let mine = BACKENDS.read();
/// let theirs = gonet::go(|| BACKENDS.read().len());
/// assert_eq!(theirs.join().unwrap(), mine.len());
/// ```
///
/// Readers share the value, so it must be `Sync`.
///
/// ```compile_fail,E0277
/// let shared = gonet::sync::RwLock::new(std::cell::Cell::new(1));
/// gonet::runtime::scope(|s| drop(s.go(|| shared.read().set(2))));
/// ```
#[doc(alias = "RWMutex")]
#[derive(Default)]
pub struct RwLock<T: ?Sized> {
    raw: RawRwLock,
    value: UnsafeCell<T>,
}

// SAFETY: readers on several threads share the value, and a writer on any thread can move it out.
unsafe impl<T: ?Sized + Send + Sync> Sync for RwLock<T> {}

impl<T> RwLock<T> {
    const_fn! {
        /// Makes a lock that nobody holds.
        pub fn new(value: T) -> Self {
            Self {
                raw: RawRwLock::new(),
                value: UnsafeCell::new(value),
            }
        }
    }

    /// Takes the value out.
    pub fn into_inner(self) -> T {
        self.value.into_inner()
    }
}

impl<T: ?Sized> RwLock<T> {
    /// Waits until no writer holds the lock or is ahead in the queue, and shares it.
    #[doc(alias = "RLock")]
    #[inline]
    pub fn read(&self) -> RwLockReadGuard<'_, T> {
        let Ok(guard) = self.read_within(&Forever);
        guard
    }

    /// Like [`read`](Self::read), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// If the time runs out first.
    pub fn read_timeout(&self, timeout: Duration) -> Result<RwLockReadGuard<'_, T>, TimedOut> {
        self.read_within(&Nanos::after(timeout))
    }

    #[inline]
    pub(crate) fn read_within<L: WaitLimit>(
        &self,
        limit: &L,
    ) -> Result<RwLockReadGuard<'_, T>, L::Error> {
        maybe_yield();
        if !self.raw.try_read() {
            self.raw.read_contended(limit)?;
        }
        Ok(RwLockReadGuard(self))
    }

    /// Shares the lock if that needs no wait.
    #[doc(alias = "TryRLock")]
    pub fn try_read(&self) -> Option<RwLockReadGuard<'_, T>> {
        polled(self.read_if_free())
    }

    /// Waits until it has the lock to itself.
    #[doc(alias = "Lock")]
    #[inline]
    pub fn write(&self) -> RwLockWriteGuard<'_, T> {
        let Ok(guard) = self.write_within(&Forever);
        guard
    }

    /// Like [`write`](Self::write), but waits no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// If the time runs out first. The readers that it had stopped then go in.
    pub fn write_timeout(&self, timeout: Duration) -> Result<RwLockWriteGuard<'_, T>, TimedOut> {
        self.write_within(&Nanos::after(timeout))
    }

    #[inline]
    pub(crate) fn write_within<L: WaitLimit>(
        &self,
        limit: &L,
    ) -> Result<RwLockWriteGuard<'_, T>, L::Error> {
        maybe_yield();
        if !self.raw.stop_readers(limit)? {
            self.raw.wait_for_readers(limit)?;
        }
        Ok(RwLockWriteGuard(self))
    }

    /// Takes the lock if nobody holds it.
    #[doc(alias = "TryLock")]
    pub fn try_write(&self) -> Option<RwLockWriteGuard<'_, T>> {
        polled(self.raw.try_write().then(|| RwLockWriteGuard(self)))
    }

    /// Reaches the value without locking, which the exclusive borrow makes needless.
    pub fn get_mut(&mut self) -> &mut T {
        // SAFETY: no guard can be in use while `self` is borrowed exclusively.
        self.value.with_mut(|value| unsafe { &mut *value })
    }

    fn read_if_free(&self) -> Option<RwLockReadGuard<'_, T>> {
        self.raw.try_read().then(|| RwLockReadGuard(self))
    }
}

impl<T> From<T> for RwLock<T> {
    fn from(value: T) -> Self {
        Self::new(value)
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLock<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.read_if_free() {
            Some(value) => f.debug_tuple("RwLock").field(&value).finish(),
            None => f.write_str("RwLock(<locked>)"),
        }
    }
}

/// Shares a [`RwLock`] and gives its value, until it is dropped.
#[doc(alias = "RUnlock")]
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct RwLockReadGuard<'a, T: ?Sized>(&'a RwLock<T>);

impl<T: ?Sized> Deref for RwLockReadGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: there is no write guard while this one lives, and the result borrows it.
        self.0.value.with(|value| unsafe { &*value })
    }
}

impl<T: ?Sized> Drop for RwLockReadGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.raw.unlock_read();
        sim::switch_point(SwitchPoint::Unlock);
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLockReadGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

/// Holds a [`RwLock`] alone and gives its value, until it is dropped.
#[must_use = "the lock is released as soon as the guard is dropped"]
pub struct RwLockWriteGuard<'a, T: ?Sized>(&'a RwLock<T>);

impl<T: ?Sized> Deref for RwLockWriteGuard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: there is no other guard while this one lives, and the result borrows it.
        self.0.value.with(|value| unsafe { &*value })
    }
}

impl<T: ?Sized> DerefMut for RwLockWriteGuard<'_, T> {
    #[inline]
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: there is no other guard while this one lives, and the result borrows it
        // exclusively.
        self.0.value.with_mut(|value| unsafe { &mut *value })
    }
}

impl<T: ?Sized> Drop for RwLockWriteGuard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        self.0.raw.unlock_write();
        sim::switch_point(SwitchPoint::Unlock);
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLockWriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}

/// A writer is inside, or is waiting for the readers to leave.
const WRITER: u64 = 1;
/// `stopped_readers` may have waiters. Changed only with that queue locked.
const STOPPED: u64 = 2;
/// The other bits count the readers inside. Leaking a guard each nanosecond fills them in 146
/// years.
const READER: u64 = 4;

/// A readers-writer lock without the data, in which readers and writers take turns.
///
/// Writers queue on a mutex. The one that holds it sets `WRITER`, which stops new readers, and
/// waits for those inside to leave. When it unlocks, it counts in every reader that it stopped
/// before the next writer can begin. So a reader waits for one writer at most, and a writer for one
/// batch of readers after each writer ahead of it. A writer that is withdrawn before it gets in
/// unlocks in the same way.
///
/// Whoever enters does so with `Acquire`, which pairs with the `Release` of all who left. Readers
/// that a writer counts in are ordered by their queue's lock, and the `Relaxed` accesses let
/// nobody in.
#[derive(Debug, Default)]
struct RawRwLock {
    state: AtomicU64,
    writers: RawMutex,
    stopped_readers: Mutex<WaitQueue>,
    /// The writer that the last reader to leave must wake.
    next_writer: Mutex<Option<Waiter>>,
}

impl RawRwLock {
    const_fn! {
        fn new() -> Self {
            Self {
                state: AtomicU64::new(0),
                writers: RawMutex::new(),
                stopped_readers: Mutex::new(WaitQueue::new()),
                next_writer: Mutex::new(None),
            }
        }
    }

    #[inline]
    fn try_read(&self) -> bool {
        let enter = |state| (state & WRITER == 0).then_some(state + READER);
        self.state.fetch_update(Acquire, Relaxed, enter).is_ok()
    }

    #[cold]
    fn read_contended<L: WaitLimit>(&self, limit: &L) -> Result<(), L::Error> {
        let mut wait = LockWait::new(limit, WaitReason::RwLock);
        while let Some(ticket) = self.enter_or_stop() {
            let is_admitted = || !self.stopped_readers.lock().contains(ticket);
            if wait.until(is_admitted, || self.withdraw_reader(ticket))? {
                break;
            }
        }
        Ok(())
    }

    /// Returns the reader's place if a writer has stopped it.
    fn enter_or_stop(&self) -> Option<Ticket> {
        let mut stopped = self.stopped_readers.lock();
        let enter_or_stop = |state| match state & WRITER {
            0 => Some(state + READER),
            _ => Some(state | STOPPED),
        };
        let before = self.state.fetch_update(Acquire, Relaxed, enter_or_stop);
        let is_stopped = before.is_ok_and(|state| state & WRITER != 0);
        is_stopped.then(|| stopped.push(Waiter::current()))
    }

    /// `STOPPED` may stay set for an empty queue, which only sends the writer the slow way out.
    fn withdraw_reader(&self, ticket: Ticket) {
        let was_admitted = self.stopped_readers.lock().remove(ticket).is_none();
        if was_admitted {
            self.unlock_read();
        }
    }

    #[inline]
    fn unlock_read(&self) {
        if self.state.fetch_sub(READER, Release) & !STOPPED == READER | WRITER {
            self.wake_writer();
        }
    }

    /// Leaves the waiter in place, since a late call may find the writer that came next there.
    #[cold]
    fn wake_writer(&self) {
        let writer = self.next_writer.lock().clone();
        if let Some(writer) = writer {
            writer.unpark();
        }
    }

    fn try_write(&self) -> bool {
        if !self.writers.try_lock() {
            return false;
        }
        let entered = self.state.compare_exchange(0, WRITER, Acquire, Relaxed);
        if entered.is_err() {
            self.writers.unlock();
        }
        entered.is_ok()
    }

    /// Makes the caller the next writer, and returns whether no reader is inside.
    #[inline]
    fn stop_readers<L: WaitLimit>(&self, limit: &L) -> Result<bool, L::Error> {
        self.writers.lock(limit, WaitReason::RwLock)?;
        Ok(self.state.fetch_or(WRITER, Acquire) < READER)
    }

    #[cold]
    fn wait_for_readers<L: WaitLimit>(&self, limit: &L) -> Result<(), L::Error> {
        let mut wait = LockWait::new(limit, WaitReason::RwLock);
        let withdraw = || {
            *self.next_writer.lock() = None;
            self.unlock_write();
        };
        loop {
            *self.next_writer.lock() = Some(Waiter::current());
            if wait.until(|| self.state.load(Acquire) < READER, withdraw)? {
                *self.next_writer.lock() = None;
                return Ok(());
            }
            if self.stop_readers(limit)? {
                return Ok(());
            }
        }
    }

    #[inline]
    fn unlock_write(&self) {
        let released = self.state.compare_exchange(WRITER, 0, Release, Relaxed);
        if released.is_err() {
            self.admit_stopped_readers();
        }
        self.writers.unlock();
    }

    /// Readers are still inside if the writer was withdrawn, so their count is kept.
    #[cold]
    fn admit_stopped_readers(&self) {
        let mut stopped = self.stopped_readers.lock();
        let admitted = stopped.len() as u64 * READER;
        let admit = |state| Some((state & !(WRITER | STOPPED)) + admitted);
        let _ = self.state.fetch_update(Release, Relaxed, admit);
        let readers = stopped.take();
        drop(stopped);
        readers.for_each(|reader| reader.unpark());
    }
}
