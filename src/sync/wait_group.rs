//! [`WaitGroup`]: waiting for a count of tasks to reach zero.
//!
//! The count and a flag for waiters share one word. With the flag set, the count reaches zero only
//! with `awaited` locked, so the waiters on the channel that is then closed are
//! exactly those who came before that.
//!
//! Lowering the count is `AcqRel` and finding it at zero is `Acquire`, so a waiter sees the work of
//! every task, directly or through the last one. Raising it publishes nothing, and is `Relaxed`.

use std::fmt;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};
use std::time::Duration;

use super::TimedOut;
use crate::runtime::primitives::{AtomicU64, Mutex};
use crate::runtime::sim::{self, SwitchPoint};
use crate::runtime::{self, WaitReason, maybe_yield};
use crate::sync::{Chan, Receiver, RecvTimeoutError};

const AWAITED: u64 = 1;
const TASK: u64 = 2;
const LAST_AWAITED_TASK: u64 = TASK | AWAITED;

/// Counts unfinished tasks, and parks goroutines or threads until there are none.
///
/// Clones share one count, which cloning and dropping leave alone. A group can be used again at
/// any time.
///
/// ```
/// use gonet::sync::{Mutex, WaitGroup};
///
/// static TOTAL: Mutex<u32> = Mutex::new(0);
///
/// let wg = WaitGroup::new();
/// for n in 1..=4 {
///     wg.go(move || *TOTAL.lock() += n);
/// }
/// wg.wait();
/// assert_eq!(*TOTAL.lock(), 10);
/// ```
#[derive(Clone, Default)]
pub struct WaitGroup(Arc<TaskCount>);

#[derive(Default)]
struct TaskCount {
    state: AtomicU64,
    /// What to close when the count reaches zero. It is `Some` exactly while `AWAITED` is set.
    awaited: Mutex<Option<Chan<()>>>,
}

impl WaitGroup {
    /// Makes a group with a count of zero.
    pub fn new() -> Self {
        Self::default()
    }

    /// Raises the count by `n`. Call it before starting the tasks, or a wait may not see them.
    ///
    /// # Panics
    ///
    /// If the count would reach 2<sup>63</sup>.
    #[inline]
    #[track_caller]
    pub fn add(&self, n: usize) {
        sim::switch_point(SwitchPoint::Try);
        let raise = |state: u64| state.checked_add((n as u64).checked_mul(TASK)?);
        let raised = self.0.state.fetch_update(Relaxed, Relaxed, raise);
        assert!(raised.is_ok(), "WaitGroup counter overflow");
    }

    /// Lowers the count by one. It never parks, so a destructor may call it.
    ///
    /// # Panics
    ///
    /// If the count is zero.
    #[inline]
    #[track_caller]
    pub fn done(&self) {
        let lower = |state: u64| state.checked_sub(TASK).filter(|&rest| rest != AWAITED);
        if self.0.state.fetch_update(AcqRel, Relaxed, lower).is_err() {
            self.finish_last();
        }
        sim::switch_point(SwitchPoint::Unlock);
    }

    #[cold]
    #[track_caller]
    fn finish_last(&self) {
        let mut awaited = self.0.awaited.lock();
        let lower = |state: u64| match state {
            LAST_AWAITED_TASK => Some(0),
            _ => state.checked_sub(TASK),
        };
        let before = self.0.state.fetch_update(AcqRel, Relaxed, lower);
        let finished = awaited.take_if(|_| before == Ok(LAST_AWAITED_TASK));
        drop(awaited);
        assert!(before.is_ok(), "negative WaitGroup counter");
        if let Some(finished) = finished {
            finished.close();
        }
    }

    /// Runs `f` on a new goroutine, which counts as a task until `f` returns or panics.
    ///
    /// What `f` owns and what it returns are dropped before the count is lowered.
    ///
    /// # Panics
    ///
    /// Where [`go`](fn@crate::go) does. The count is then as it was.
    #[inline]
    #[track_caller]
    pub fn go<T>(&self, f: impl FnOnce() -> T + Send + 'static) {
        self.add(1);
        let task = scopeguard::guard(self.clone(), |group| group.done());
        runtime::go(move || {
            let _task = task;
            // If a panic is to end the process, `wait` must not return first.
            let on_panic = scopeguard::guard((), |()| runtime::unjoined_panic());
            f();
            scopeguard::ScopeGuard::into_inner(on_panic);
        });
    }

    /// Waits until the count is zero.
    pub fn wait(&self) {
        match self.unfinished() {
            Some(finished) => finished.wait_for_close(WaitReason::WaitGroup),
            None => maybe_yield(),
        }
    }

    /// Like [`wait`](Self::wait), but no longer than `timeout`.
    ///
    /// # Errors
    ///
    /// If the time runs out first. The tasks run on.
    pub fn wait_timeout(&self, timeout: Duration) -> Result<(), TimedOut> {
        match self.finished().recv_timeout(timeout) {
            Err(RecvTimeoutError::Timeout) => Err(TimedOut),
            _ => Ok(()),
        }
    }

    /// A channel that is closed when the count is next zero, or at once if it is zero now.
    ///
    /// It lets a `select!` or async code wait for the group.
    ///
    /// ```
    /// use gonet::sync::{Chan, WaitGroup};
    ///
    /// let (wg, failures) = (WaitGroup::new(), Chan::<String>::new(1));
    /// wg.go(|| ());
    /// gonet::select! {
    ///     recv(wg.finished()) => {}
    ///     recv(failures) -> failure => panic!("{failure:?}"),
    /// }
    /// ```
    #[must_use]
    pub fn finished(&self) -> Receiver<()> {
        self.unfinished().unwrap_or_else(|| {
            let finished = Chan::new(0);
            finished.close();
            finished.into()
        })
    }

    /// Like [`finished`](Self::finished), but `None` if the count is zero.
    fn unfinished(&self) -> Option<Receiver<()>> {
        let mut awaited = self.0.awaited.lock();
        let flag = |state| (state != 0).then_some(state | AWAITED);
        self.0.state.fetch_update(Acquire, Acquire, flag).ok()?;
        Some(awaited.get_or_insert_with(|| Chan::new(0)).receiver())
    }
}

impl fmt::Debug for WaitGroup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("WaitGroup")
            .field("count", &(self.0.state.load(Relaxed) / TASK))
            .finish()
    }
}
