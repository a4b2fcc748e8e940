//! Timers that run a function at most once.

use std::fmt;
use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use crate::runtime::primitives::Mutex;
use crate::runtime::sim::Origin;
use crate::runtime::{Alarm, Nanos, TimerHandle, go_detached, prepare_timers, start_timer};

/// Runs `f` once on a goroutine of its own, `duration` from now, even if the handle is dropped.
///
/// The timer keeps `f` only until it fires or is stopped. So, unlike with
/// [`after_func`](super::after_func), a struct that `f` holds can keep the handle without leaking.
///
/// ```
/// use gonet::time;
/// use std::sync::Arc;
/// use std::time::Duration;
///
/// let stream = Arc::new("stream");
/// let held = Arc::clone(&stream);
/// let idle = time::after_func_once(Duration::from_secs(3600), move || drop(held));
/// assert!(idle.stop());
/// assert_eq!(Arc::strong_count(&stream), 1);
/// ```
///
/// # Panics
///
/// If the system refuses the runtime the thread or the descriptors that its first timer needs.
#[doc(alias = "AfterFunc")]
#[track_caller]
pub fn after_func_once<R>(duration: Duration, f: impl FnOnce() -> R + Send + 'static) -> OnceTimer {
    let (f, due) = (Box::new(move || drop(f())), Nanos::after(duration));
    let shared = Arc::new(Shared {
        site: Location::caller(),
        origin: Origin::here(),
        pending: Mutex::new(None),
    });
    // The first timer may start a thread, which is too slow for a spin lock.
    _ = prepare_timers();
    let mut pending = shared.pending.lock();
    let timer = start_timer(due, shared.clone(), 0);
    *pending = Some(Pending { f, timer, seq: 0 });
    drop(pending);
    OnceTimer(shared)
}

/// Stops or postpones the timer of an [`after_func_once`]. Clones are handles to one timer.
#[derive(Clone)]
pub struct OnceTimer(Arc<Shared>);

struct Shared {
    site: &'static Location<'static>,
    origin: Origin,
    /// Whoever takes this decides whether the function runs.
    pending: Mutex<Option<Pending>>,
}

struct Pending {
    f: Box<dyn FnOnce() + Send>,
    timer: TimerHandle,
    /// Counts the resets, so that a timer which had left the heap before one does nothing.
    seq: u64,
}

impl OnceTimer {
    /// Drops the function without running it. Returns `false` if it has been started or was stopped
    /// already. It does not wait for the function to finish.
    #[doc(alias = "Stop")]
    pub fn stop(&self) -> bool {
        let pending = self.0.pending.lock().take();
        pending.map(|pending| pending.timer.cancel()).is_some()
    }

    /// Moves the run to `duration` from now. Returns `false`, and does nothing, if the function has
    /// been started or the timer was stopped.
    #[doc(alias = "Reset")]
    pub fn reset(&self, duration: Duration) -> bool {
        self.0.origin.check("timer");
        let due = Nanos::after(duration);
        let mut pending = self.0.pending.lock();
        let Some(pending) = &mut *pending else {
            return false;
        };
        pending.seq += 1;
        pending.timer.restart(due, self.0.clone(), pending.seq);
        true
    }
}

impl Alarm for Shared {
    fn ring(self: Arc<Self>, seq: u64) {
        let due = self.pending.lock().take_if(|pending| pending.seq == seq);
        if let Some(due) = due {
            go_detached(Some("after_func"), self.site, due.f);
        }
    }
}

impl UnwindSafe for OnceTimer {}
impl RefUnwindSafe for OnceTimer {}

impl fmt::Debug for OnceTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("OnceTimer").finish_non_exhaustive()
    }
}
