//! The lock of the hot paths.
//!
//! A futex lock needs a second atomic instruction to unlock, to learn whether anyone sleeps. For
//! sections of a few nanoseconds that is a third of the cost of a channel operation. This lock
//! unlocks with a plain store, and so its waiters must poll. They spin briefly, then yield, then
//! sleep, so that a holder which was preempted gets a core back whatever its priority.

use std::time::Duration;
use std::{hint, thread};

use spin::mutex::SpinMutex;
pub(crate) use spin::mutex::SpinMutexGuard as MutexGuard;

use super::sys;

/// Each round spins twice as long as the one before.
const SPIN_ROUNDS: u32 = 7;
const YIELD_ROUNDS: u32 = 32;
const NAP: Duration = Duration::from_micros(50);

/// A lock that blocks the thread, for short sections that neither park nor run user code.
#[derive(Debug, Default)]
pub(crate) struct Mutex<T>(SpinMutex<T>);

// It has no poison, and no section that holds it can be left half done by a panic.
impl<T> std::panic::UnwindSafe for Mutex<T> {}
impl<T> std::panic::RefUnwindSafe for Mutex<T> {}

impl<T> Mutex<T> {
    pub(crate) const fn new(value: T) -> Self {
        Self(SpinMutex::new(value))
    }

    #[inline]
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        self.try_lock().unwrap_or_else(|| self.lock_contended())
    }

    #[inline]
    pub(crate) fn try_lock(&self) -> Option<MutexGuard<'_, T>> {
        self.0.try_lock()
    }

    #[cold]
    fn lock_contended(&self) -> MutexGuard<'_, T> {
        let mut round = 0;
        loop {
            if round < SPIN_ROUNDS {
                (0..1 << round).for_each(|_| hint::spin_loop());
            } else if round < SPIN_ROUNDS + YIELD_ROUNDS {
                thread::yield_now();
            } else {
                sys::wait_for_gonet(|| thread::sleep(NAP));
            }
            if !self.0.is_locked()
                && let Some(guard) = self.try_lock()
            {
                return guard;
            }
            round = round.saturating_add(1);
        }
    }

    #[cfg_attr(all(test, loom), expect(dead_code))]
    pub(crate) fn get_mut(&mut self) -> &mut T {
        self.0.get_mut()
    }
}
