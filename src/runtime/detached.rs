//! Starting goroutines from where nobody could be told of a failure, such as a poller.

use std::collections::VecDeque;
use std::io;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::config::{Scheduler, Settings};
use super::primitives::StaticMutex;
use super::sched::{Kind, Workers};
use super::{Alarm, Builder, Nanos, try_start_timer, watchdog};

const RETRY_AFTER: Duration = Duration::from_millis(10);

/// Starts a goroutine, and neither parks nor panics. `site` is the user's line that asked for it.
///
/// The goroutine has no stack until it starts, and waits for one if it must. If it needs a thread
/// that the system refuses, that is reported once, and tried again until it succeeds.
#[inline]
pub(crate) fn go_detached(
    name: Option<&'static str>,
    site: &'static Location<'static>,
    f: impl FnOnce() + Send + 'static,
) {
    let on_workers = |settings: &Settings| settings.scheduler == Scheduler::Workers;
    if (Settings::if_fixed().is_some_and(on_workers) && !Workers::started().is_empty())
        || super::sim::is_active()
    {
        launch(name, site, f).expect("running workers take any goroutine");
        return;
    }
    let f = Arc::new(StaticMutex::new(Some(Box::new(f) as Box<_>)));
    let goroutine = Delayed { name, site, f };
    if DELAYED.lock().is_empty() && goroutine.launch().is_ok() {
        return;
    }
    let mut delayed = DELAYED.lock();
    delayed.push_back(goroutine);
    if delayed.len() == 1 {
        drop(delayed);
        Arc::new(Retry).ring(0);
    }
}

/// Drops a user's value where its destructor may park or panic.
#[track_caller]
pub(crate) fn drop_on_goroutine(value: impl Send + 'static) {
    go_detached(Some("drop"), Location::caller(), move || drop(value));
}

#[inline]
fn launch(
    name: Option<&'static str>,
    site: &'static Location<'static>,
    f: impl FnOnce() + Send + 'static,
) -> io::Result<()> {
    let builder = name.map_or_else(Builder::new, |name| Builder::new().name(name));
    builder.kind(Kind::Detached).go_from(site, f).map(drop)
}

/// A goroutine whose function outlives a failure to start it.
#[derive(Clone)]
struct Delayed {
    name: Option<&'static str>,
    site: &'static Location<'static>,
    f: Arc<StaticMutex<Option<Function>>>,
}

type Function = Box<dyn FnOnce() + Send>;

/// Whoever makes this non-empty runs [`Retry`], which goes on until it is empty again.
static DELAYED: StaticMutex<VecDeque<Delayed>> = StaticMutex::new(VecDeque::new());

impl Delayed {
    fn launch(&self) -> io::Result<()> {
        let shared = Arc::clone(&self.f);
        launch(self.name, self.site, move || {
            let f = shared.lock().take();
            f.expect("only one launch succeeds")();
        })
    }
}

struct Retry;

impl Alarm for Retry {
    fn ring(self: Arc<Self>, failures: u64) {
        let mut next = DELAYED.lock().front().cloned();
        while let Some(goroutine) = next {
            if let Err(error) = goroutine.launch() {
                let retry = try_start_timer(Nanos::after(RETRY_AFTER), self, failures + 1);
                let fate = if retry.is_ok() { "delayed" } else { "lost" };
                if failures == 0 || retry.is_err() {
                    let (name, at) = (goroutine.name.unwrap_or("goroutine"), goroutine.site);
                    watchdog::warn(format!("the {name} at {at} is {fate}: {error}"));
                }
                if retry.is_err() {
                    // Their destructors are the user's code, which must not run here.
                    std::mem::forget(std::mem::take(&mut *DELAYED.lock()));
                }
                return;
            }
            let mut delayed = DELAYED.lock();
            delayed.pop_front();
            next = delayed.front().cloned();
        }
    }
}
