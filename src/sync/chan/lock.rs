//! A lock whose guard does not name the type that it guards.
//!
//! `select!` holds the locks of channels of many types at once, and two of its arms may share one.
#![allow(unsafe_code)]

use std::ptr;

use crate::runtime::primitives::{Mutex, MutexGuard, UnsafeCell};
use crate::runtime::sim::Origin;

/// For short sections that neither park nor run user code.
pub(super) struct ChannelLock(Mutex<()>, Origin);

impl ChannelLock {
    /// Every select takes its locks in this order, so that no two can deadlock. In a simulation it is
    /// the same in every run.
    #[inline]
    pub(super) fn rank(&self) -> impl Ord + use<> {
        (self.1, ptr::from_ref(self))
    }

    /// Panics if the channel has crossed into or out of a simulation.
    #[inline]
    pub(super) fn check_origin(&self) {
        self.1.check("channel, timer or context");
    }

    #[inline]
    pub(super) fn acquire(&self) -> Key<'_> {
        Key {
            lock: self,
            _guard: self.0.lock(),
        }
    }
}

/// Proof that a [`ChannelLock`] is held. Dropping it releases the lock.
pub(super) struct Key<'a> {
    lock: &'a ChannelLock,
    _guard: MutexGuard<'a, ()>,
}

impl Key<'_> {
    #[inline]
    fn opens(&self, lock: &ChannelLock) -> bool {
        ptr::eq(self.lock, lock)
    }
}

/// A value, and the lock that guards it.
pub(super) struct Guarded<T> {
    lock: ChannelLock,
    value: UnsafeCell<T>,
}

// SAFETY: as with a mutex, the value is reached by one thread at a time.
unsafe impl<T: Send> Sync for Guarded<T> {}

impl<T> Guarded<T> {
    pub(super) fn new(value: T, origin: Origin) -> Self {
        Self {
            lock: ChannelLock(Mutex::default(), origin),
            value: UnsafeCell::new(value),
        }
    }

    #[inline]
    pub(super) fn lock(&self) -> &ChannelLock {
        &self.lock
    }

    /// Panics if `key` is that of another lock.
    #[inline(always)]
    pub(super) fn open<R>(&self, key: &mut Key<'_>, f: impl FnOnce(&mut T) -> R) -> R {
        assert!(key.opens(&self.lock));
        // SAFETY: a lock has one key at a time, and this one is borrowed for as long as `f` runs.
        self.value.with_mut(|value| f(unsafe { &mut *value }))
    }

    #[inline(always)]
    pub(super) fn with<R>(&self, f: impl FnOnce(&mut T) -> R) -> R {
        self.open(&mut self.lock.acquire(), f)
    }
}
