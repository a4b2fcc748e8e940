//! [`RwLock`]: a value behind a [`RawRwLock`].
#![allow(unsafe_code)]

use std::fmt;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::raw_rwlock::RawRwLock;
use super::wait::Forever;
use super::{TimedOut, WaitLimit, polled};
use crate::runtime::primitives::{UnsafeCell, const_fn};
use crate::runtime::{Nanos, maybe_yield};

/// A lock for many readers or one writer, which parks the goroutine or thread that waits for it.
///
/// Neither side starves: a waiting writer stops new readers, and those go in before the next
/// writer. So, as in Go, a reader that locks a second time deadlocks if a writer came in between.
/// Like [`Mutex`](super::Mutex), it has no poisoning and may be held across I/O.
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
        self.raw.read(limit)?;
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
        self.raw.write(limit)?;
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
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for RwLockWriteGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
