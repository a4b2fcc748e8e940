//! Timers that run a function.

use std::fmt;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use super::Callback;
use crate::runtime::primitives::Mutex;
use crate::runtime::sim::Origin;
use crate::runtime::{Alarm, Nanos, TimerHandle, prepare_timers, start_timer};

/// Runs `f` on a goroutine of its own, `duration` from now, even if the handle is dropped.
///
/// The timer keeps `f` for as long as it has a handle, so that it can be reset. If `f` holds the
/// struct that holds the handle, read the warning on [`FuncTimer`].
///
/// ```
/// use gonet::{sync::Chan, time};
/// use std::time::Duration;
///
/// let expired = Chan::<()>::new(0);
/// let signal = expired.clone();
/// time::after_func(Duration::from_millis(1), move || {
///     signal.close();
/// });
/// assert_eq!(expired.recv(), None);
/// ```
///
/// # Panics
///
/// If the system refuses the runtime the thread or the descriptors that its first timer needs.
#[doc(alias = "AfterFunc")]
#[track_caller]
pub fn after_func<R>(duration: Duration, f: impl Fn() -> R + Send + Sync + 'static) -> FuncTimer {
    let timer = FuncTimer(Arc::new(Shared {
        callback: Callback::new(move || drop(f())),
        setting: Mutex::default(),
        origin: Origin::here(),
    }));
    timer.reset(duration);
    timer
}

/// Stops or resets the timer of an [`after_func`]. Clones are handles to one timer.
///
/// <div class="warning">
///
/// A handle keeps the function alive, even after [`stop`](Self::stop). If the function holds an
/// `Arc` of the struct that holds the handle, neither is ever freed. Give the function a `Weak`, or
/// use [`after_func_once`](super::after_func_once), which drops its function when it
/// stops or fires.
///
/// </div>
#[derive(Clone)]
pub struct FuncTimer(Arc<Shared>);

struct Shared {
    callback: Arc<Callback>,
    setting: Mutex<Setting>,
    origin: Origin,
}

#[derive(Default)]
struct Setting {
    /// Whoever takes this decides whether the function runs.
    pending: Option<TimerHandle>,
    /// Counts the resets, so that a timer which had left the heap before one does nothing.
    seq: u64,
}

impl FuncTimer {
    /// Keeps the function from running. Returns `false` if it has been started or was stopped
    /// already. It does not wait for a run to finish.
    #[doc(alias = "Stop")]
    pub fn stop(&self) -> bool {
        let pending = self.0.setting.lock().pending.take();
        pending.map(TimerHandle::cancel).is_some()
    }

    /// Sets the function to run `duration` from now. Returns `true` if that moves a run that was
    /// to come, and `false` if it adds one, which may overlap the last.
    ///
    /// # Panics
    ///
    /// As [`after_func`] does.
    #[doc(alias = "Reset")]
    pub fn reset(&self, duration: Duration) -> bool {
        self.0.origin.check("timer");
        // The first timer may start a thread, which is too slow for a spin lock.
        _ = prepare_timers();
        let mut setting = self.0.setting.lock();
        let timer = start_timer(Nanos::after(duration), self.0.clone(), setting.seq + 1);
        setting.seq += 1;
        let earlier = setting.pending.replace(timer);
        earlier.map(TimerHandle::cancel).is_some()
    }
}

impl Alarm for Shared {
    fn ring(self: Arc<Self>, seq: u64) {
        let mut setting = self.setting.lock();
        let fires = setting.seq == seq && setting.pending.take().is_some();
        drop(setting);
        let callback = Arc::clone(&self.callback);
        drop(self);
        if fires {
            callback.launch();
        } else {
            callback.release();
        }
    }
}

impl UnwindSafe for FuncTimer {}
impl RefUnwindSafe for FuncTimer {}

impl fmt::Debug for FuncTimer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("FuncTimer").finish_non_exhaustive()
    }
}
