//! [`Once`]: running something a single time, while later callers wait for it.

use std::fmt;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::mutex::RawMutex;
use super::wait::Forever;
use crate::runtime::primitives::{AtomicBool, const_fn};
use crate::runtime::{WaitReason, poll_succeeded};

/// Runs one closure, which may block, and parks other callers until it has returned.
///
/// std's `Once`, `OnceLock` and `LazyLock` block the thread instead, and deadlock a worker if the
/// closure parks there.
///
/// ```
/// use gonet::sync::Once;
///
/// static SET_UP: Once = Once::new();
///
/// let mut runs = 0;
/// SET_UP.call_once(|| runs += 1);
/// SET_UP.call_once(|| runs += 1);
/// assert_eq!(runs, 1);
/// ```
#[derive(Default)]
pub struct Once {
    completed: AtomicBool,
    running: RawMutex,
}

impl Once {
    const_fn! {
        /// Makes a `Once` that has run nothing.
        pub fn new() -> Self {
            Self {
                completed: AtomicBool::new(false),
                running: RawMutex::new(),
            }
        }
    }

    /// Runs `f` if this is the first call, and otherwise waits until the first call has ended.
    ///
    /// As in Go, a closure that panics counts as having run, and one that calls the same `Once`
    /// deadlocks.
    #[doc(alias = "Do")]
    #[inline]
    pub fn call_once(&self, f: impl FnOnce()) {
        if self.is_completed() {
            poll_succeeded();
        } else {
            self.run_or_wait(f);
        }
    }

    /// Whether the first call has ended.
    #[inline]
    pub fn is_completed(&self) -> bool {
        // Acquire pairs with the Release in `run_or_wait`.
        self.completed.load(Acquire)
    }

    #[cold]
    fn run_or_wait(&self, f: impl FnOnce()) {
        let Ok(()) = self.running.lock(&Forever, WaitReason::Once);
        scopeguard::defer! {
            self.completed.store(true, Release);
            self.running.unlock();
        }
        if !self.is_completed() {
            f();
        }
    }
}

impl fmt::Debug for Once {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Once")
            .field("completed", &self.is_completed())
            .finish()
    }
}
