//! [`Mutex`]: a value behind a [`RawMutex`].
#![allow(unsafe_code)]

use std::fmt;
use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::time::Duration;

use super::raw_mutex::RawMutex;
use super::{TimedOut, WaitLimit, polled};
use crate::runtime::primitives::{UnsafeCell, const_fn};
use crate::runtime::{Nanos, WaitReason, maybe_yield};

/// A lock that parks the goroutine or thread that waits for it, and so may be held across I/O.
///
/// A std mutex blocks the whole worker, and deadlocks it if the holder is parked there.
///
/// There is no poisoning: a panic unlocks it, and the next holder finds the value as it was left.
/// No waiter starves. Newcomers may overtake one for about a millisecond, after which the lock is
/// handed to it when its turn comes. A goroutine whose worker is stuck is passed over until it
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
        // This comes first, so that a time slice does not end with the lock just taken.
        maybe_yield();
        self.raw.lock(WaitReason::Mutex);
        MutexGuard::of_locked(self)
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
    /// asked for before each park.
    pub(crate) fn lock_unless<E>(
        &self,
        give_up: impl Fn() -> Option<E>,
    ) -> Result<MutexGuard<'_, T>, E> {
        self.lock_within(&give_up)
    }

    pub(crate) fn lock_within<L: WaitLimit>(
        &self,
        limit: &L,
    ) -> Result<MutexGuard<'_, T>, L::Error> {
        maybe_yield();
        self.raw.lock_within(limit, WaitReason::Mutex)?;
        Ok(MutexGuard::of_locked(self))
    }

    /// Takes the lock if it is free.
    #[doc(alias = "TryLock")]
    #[inline]
    pub fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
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
    }
}

impl<T: ?Sized + fmt::Debug> fmt::Debug for MutexGuard<'_, T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        T::fmt(self, f)
    }
}
