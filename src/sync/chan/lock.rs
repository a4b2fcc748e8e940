//! A lock whose guard does not name the type that it guards.
//!
//! `select!` holds the locks of channels of many types at once, and two of its arms may share one.
#![allow(unsafe_code)]

use std::ptr;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::backoff::back_off;
use crate::runtime::primitives::{AtomicBool, UnsafeCell};

/// For sections of a few dozen instructions that neither park nor run user code.
///
/// Nobody is woken on release, which is therefore a plain store. That halves the atomic operations
/// of a mutex, and they are most of what a channel costs.
#[derive(Default)]
pub(super) struct Lock(AtomicBool);

impl Lock {
    #[inline]
    pub(super) fn acquire(&self) -> Key<'_> {
        if !self.try_take() {
            self.contend();
        }
        Key(self)
    }

    #[inline]
    fn try_take(&self) -> bool {
        // Acquire pairs with the store in the last key's `drop`. A failure reads nothing.
        self.0
            .compare_exchange(false, true, Acquire, Relaxed)
            .is_ok()
    }

    #[cold]
    fn contend(&self) {
        for round in 0.. {
            back_off(round);
            // Relaxed: a look that leaves the cache line shared. `try_take` does the acquiring.
            if !self.0.load(Relaxed) && self.try_take() {
                return;
            }
        }
    }
}

/// Proof that a [`Lock`] is held. Dropping it releases the lock.
pub(super) struct Key<'a>(&'a Lock);

impl Key<'_> {
    #[inline]
    fn opens(&self, lock: &Lock) -> bool {
        ptr::eq(self.0, lock)
    }
}

impl Drop for Key<'_> {
    #[inline]
    fn drop(&mut self) {
        // Release pairs with the exchange in `try_take`.
        self.0.0.store(false, Release);
    }
}

/// A value, and the lock that guards it.
pub(super) struct Guarded<T> {
    lock: Lock,
    value: UnsafeCell<T>,
}

// SAFETY: as with a mutex, the value is reached by one thread at a time.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub(super) fn new(value: T) -> Self {
        Self {
            lock: Lock::default(),
            value: UnsafeCell::new(value),
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> &Lock {
        &self.lock
    }

    /// Panics if `key` is that of another lock.
    #[inline]
    pub(super) fn open<R>(&self, key: &mut Key<'_>, f: impl FnOnce(&mut T) -> R) -> R {
        assert!(key.opens(&self.lock));
        // SAFETY: a lock has one key at a time, and this one is borrowed for as long as `f` runs.
        self.value.with_mut(|value| f(unsafe { &mut *value }))
    }

    #[inline]
    pub(super) fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        self.open(&mut self.lock.acquire(), f)
    }
}
