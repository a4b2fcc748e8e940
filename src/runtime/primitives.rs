//! The loom switch: shared state is built from these types, so the models run the real code.

use std::sync::{PoisonError, TryLockError};
#[cfg(not(all(test, loom)))]
pub(crate) use std::{
    sync::atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize},
    thread, thread_local,
};

#[cfg(all(test, loom))]
pub(crate) use crate::runtime::loom::{
    atomic::{AtomicBool, AtomicU8, AtomicU64, AtomicUsize},
    statics::{model_statics as statics, model_thread_local as thread_local},
    thread,
};

/// Declares statics that each run of a loom model has afresh.
#[cfg(not(all(test, loom)))]
macro_rules! statics {
    ($($item:item)*) => { $($item)* };
}
#[cfg(not(all(test, loom)))]
pub(crate) use statics;

/// Evaluates `$body` with a thread-local, on a hot path. `LocalKey::with` is often
/// not inlined, and then finds the value through a function pointer.
macro_rules! with_inline {
    ($key:ident, |$value:ident| $body:expr) => {
        $key.try_with(
            #[inline(always)]
            |$value| $body,
        )
        .expect("the thread has not begun to exit")
    };
}
pub(crate) use with_inline;

/// Declares a function that is `const` except under loom, whose constructors are not.
macro_rules! const_fn {
    ($(#[$attr:meta])* $vis:vis fn $($rest:tt)*) => {
        #[cfg(not(all(test, loom)))]
        $(#[$attr])* $vis const fn $($rest)*
        #[cfg(all(test, loom))]
        $(#[$attr])* $vis fn $($rest)*
    };
}
pub(crate) use const_fn;

#[cfg(not(all(test, loom)))]
pub(crate) use super::spin_lock::{Mutex, MutexGuard};
#[cfg(all(test, loom))]
pub(crate) use loom::sync::MutexGuard;

/// Loom's mutex behind the interface of the real one, whose spinning a model cannot explore.
#[cfg(all(test, loom))]
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(loom::sync::Mutex<T>);

#[cfg(all(test, loom))]
impl<T> Mutex<T> {
    pub(crate) fn new(value: T) -> Self {
        Self(loom::sync::Mutex::new(value))
    }

    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut().unwrap_or_else(PoisonError::into_inner)
    }
}

/// std's mutex, for longer sections and for statics, which outlive a loom model.
///
/// It ignores poison: a worker's goroutines share `thread::panicking()`, so one that parks while
/// it unwinds would poison the locks of its neighbours.
#[derive(Debug, Default)]
pub(crate) struct StaticMutex<T>(std::sync::Mutex<T>);

impl<T> StaticMutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::sync::Mutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> std::sync::MutexGuard<'_, T> {
        let locked = self.0.try_lock().or_else(|error| match error {
            TryLockError::WouldBlock => super::sys::wait_for_gonet(|| self.0.lock()),
            TryLockError::Poisoned(poisoned) => Err(poisoned),
        });
        locked.unwrap_or_else(PoisonError::into_inner)
    }
}

/// A lock for a system call or other slow work, whose waiters sleep where those of [`Mutex`] spin.
#[cfg(not(all(test, loom)))]
pub(crate) type SleepingMutex<T> = StaticMutex<T>;
#[cfg(all(test, loom))]
pub(crate) type SleepingMutex<T> = Mutex<T>;

#[cfg(all(test, loom))]
pub(crate) use loom::cell::UnsafeCell;

/// `std::cell::UnsafeCell` behind loom's interface, which marks where each access starts and ends.
#[cfg(not(all(test, loom)))]
#[derive(Debug, Default)]
pub(crate) struct UnsafeCell<T: ?Sized>(std::cell::UnsafeCell<T>);

#[cfg(not(all(test, loom)))]
impl<T> UnsafeCell<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(std::cell::UnsafeCell::new(value))
    }

    pub(crate) fn into_inner(self) -> T {
        self.0.into_inner()
    }
}

#[cfg(not(all(test, loom)))]
impl<T: ?Sized> UnsafeCell<T> {
    #[inline]
    pub(crate) fn with<R>(&self, f: impl FnOnce(*const T) -> R) -> R {
        f(self.0.get())
    }

    #[inline]
    pub(crate) fn with_mut<R>(&self, f: impl FnOnce(*mut T) -> R) -> R {
        f(self.0.get())
    }
}

/// Keeps a value off its neighbours' cache lines, for fields that different cores write.
#[derive(Debug, Default)]
#[repr(align(128))]
pub(crate) struct CacheLine<T>(pub(crate) T);

impl<T> std::ops::Deref for CacheLine<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}
