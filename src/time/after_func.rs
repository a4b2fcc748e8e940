//! Timers that run a function.

use std::panic::{Location, RefUnwindSafe, UnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use crate::runtime::primitives::Mutex;
use crate::runtime::sim::{self, Origin, SwitchPoint};
use crate::runtime::{
    Alarm, Nanos, TimerHandle, drop_on_goroutine, go_detached, prepare_timers, queue_timer,
};

/// Runs `f` on a goroutine of its own, `duration` from now, even if the handle is dropped.
///
/// If `f` holds the struct that holds the handle, read the warning on [`FuncTimer`].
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
#[doc(alias = "AfterFunc")]
#[track_caller]
pub fn after_func<R>(duration: Duration, f: impl Fn() -> R + Send + Sync + 'static) -> FuncTimer {
    let function = CallbackFn::Repeated(Box::new(move || drop(f())));
    FuncTimer::start(duration, Callback::new(function))
}

/// Stops or resets the timer of an [`after_func`]. Clones are handles to one timer.
///
/// <div class="warning">
///
/// A handle keeps the function alive for a reset, even after [`stop`](Self::stop). If the function
/// holds an `Arc` of the struct that holds the handle, neither is ever freed. Give the function a
/// `Weak`, or use [`after_func_once`].
///
/// </div>
#[derive(Clone)]
pub struct FuncTimer(Arc<CallbackTimer>);

struct CallbackTimer {
    callback: Arc<Callback>,
    next_run: Mutex<NextRun>,
    origin: Origin,
}

#[derive(Default)]
struct NextRun {
    /// Whoever takes this decides whether the function runs.
    pending: Option<TimerHandle>,
    /// Counts the resets, so that a timer which had left the heap before one does nothing.
    seq: u64,
}

impl FuncTimer {
    fn start(duration: Duration, callback: Arc<Callback>) -> Self {
        let timer = Self(Arc::new(CallbackTimer {
            callback,
            next_run: Mutex::default(),
            origin: Origin::here(),
        }));
        timer.reset(duration);
        sim::switch_point(SwitchPoint::Spawn);
        timer
    }

    /// Keeps the function from running. Returns `false` if it has been started or was stopped
    /// already. It does not wait for a run to finish.
    #[doc(alias = "Stop")]
    pub fn stop(&self) -> bool {
        sim::switch_point(SwitchPoint::Try);
        let pending = self.0.next_run.lock().pending.take();
        pending.map(TimerHandle::cancel).is_some()
    }

    /// Sets the function to run `duration` from now. Returns `true` if that moves a run that was
    /// to come, and `false` if it adds one, which may overlap the last.
    #[doc(alias = "Reset")]
    pub fn reset(&self, duration: Duration) -> bool {
        self.0.origin.check("timer");
        // The first timer may start a thread, which is too slow for a spin lock.
        _ = prepare_timers();
        let mut next_run = self.0.next_run.lock();
        let (timer, rearm) = queue_timer(Nanos::after(duration), self.0.clone(), next_run.seq + 1);
        next_run.seq += 1;
        let earlier = next_run.pending.replace(timer);
        drop(next_run);
        drop(rearm);
        earlier.map(TimerHandle::cancel).is_some()
    }
}

impl Alarm for CallbackTimer {
    fn ring(self: Arc<Self>, seq: u64) {
        let mut next_run = self.next_run.lock();
        let fires = next_run.seq == seq && next_run.pending.take().is_some();
        drop(next_run);
        let callback = Arc::clone(&self.callback);
        drop(self);
        if fires {
            callback.launch();
        } else if let Some(last) = Arc::into_inner(callback) {
            // What it holds may park or panic as it is dropped, and a poller must do neither.
            drop_on_goroutine(last);
        }
    }
}

impl UnwindSafe for FuncTimer {}
impl RefUnwindSafe for FuncTimer {}

opaque_debug!(FuncTimer);

/// Runs `f` once on a goroutine of its own, `duration` from now, even if the handle is dropped.
///
/// The timer keeps `f` only until it fires or is stopped. So, unlike with
/// [`after_func`], a struct that `f` holds can keep the handle without leaking.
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
#[doc(alias = "AfterFunc")]
#[track_caller]
pub fn after_func_once<R>(duration: Duration, f: impl FnOnce() -> R + Send + 'static) -> OnceTimer {
    OnceTimer(FuncTimer::start(duration, Callback::once(f)))
}

/// Stops or postpones the timer of an [`after_func_once`]. Clones are handles to one timer.
#[derive(Clone)]
pub struct OnceTimer(FuncTimer);

impl OnceTimer {
    /// Drops the function without running it. Returns `false` if it has been started or was stopped
    /// already. It does not wait for the function to finish.
    #[doc(alias = "Stop")]
    pub fn stop(&self) -> bool {
        let was_pending = self.0.stop();
        if was_pending {
            drop(self.0.0.callback.take_once());
        }
        was_pending
    }

    /// Moves the run to `duration` from now. Returns `false`, and does nothing, if the function has
    /// been started or the timer was stopped.
    #[doc(alias = "Reset")]
    pub fn reset(&self, duration: Duration) -> bool {
        let shared = &self.0.0;
        shared.origin.check("timer");
        let due = Nanos::after(duration);
        let mut next_run = shared.next_run.lock();
        let NextRun { pending, seq } = &mut *next_run;
        let Some(timer) = pending else {
            return false;
        };
        *seq += 1;
        let rearm = timer.restart(due, shared.clone(), *seq);
        drop(next_run);
        drop(rearm);
        true
    }
}

opaque_debug!(OnceTimer);

/// A user's function that a timer or a context starts. Its goroutine's spawn site is where it was
/// registered.
pub(crate) struct Callback {
    registered_at: &'static Location<'static>,
    /// In a simulation, it runs on the host where it was registered.
    host: Option<sim::Boot>,
    function: CallbackFn,
}

enum CallbackFn {
    Repeated(Box<dyn Fn() + Send + Sync>),
    Once(Mutex<Option<Box<dyn FnOnce() + Send>>>),
}

impl Callback {
    #[track_caller]
    pub(crate) fn once<R>(f: impl FnOnce() -> R + Send + 'static) -> Arc<Self> {
        let f = Box::new(move || drop(f()));
        Self::new(CallbackFn::Once(Mutex::new(Some(f))))
    }

    #[track_caller]
    fn new(function: CallbackFn) -> Arc<Self> {
        Arc::new(Self {
            registered_at: Location::caller(),
            host: sim::host(),
            function,
        })
    }

    /// Neither parks nor panics.
    pub(crate) fn launch(self: Arc<Self>) {
        let _caller = self.host.map(sim::enter_host);
        go_detached(Some("after_func"), self.registered_at, move || self.run());
    }

    fn run(&self) {
        if let CallbackFn::Repeated(f) = &self.function {
            f();
        } else if let Some(f) = self.take_once() {
            f();
        }
    }

    fn take_once(&self) -> Option<Box<dyn FnOnce() + Send>> {
        match &self.function {
            CallbackFn::Repeated(_) => None,
            CallbackFn::Once(f) => f.lock().take(),
        }
    }
}
