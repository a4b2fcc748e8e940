//! Starting a user's function from where nobody could be told of a failure.

use std::io::{self, Write};
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use crate::runtime::{Alarm, Builder, Nanos, try_start_timer};

const RETRY_AFTER: Duration = Duration::from_millis(50);

/// A function that a timer or a context runs on a goroutine of its own.
pub(crate) struct Callback {
    registered_at: &'static Location<'static>,
    f: Box<dyn Fn() + Send + Sync>,
}

impl Callback {
    #[track_caller]
    pub(crate) fn new(f: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            registered_at: Location::caller(),
            f: Box::new(f),
        })
    }

    /// Neither parks nor panics. If there is no room for a goroutine, it says so and keeps trying.
    pub(crate) fn launch(self: Arc<Self>) {
        self.ring(0);
    }

    /// Lets go of the function. What it holds may park or panic as it is dropped, and a poller must
    /// do neither.
    pub(super) fn release(self: Arc<Self>) {
        if let Some(last) = Arc::into_inner(self) {
            // With no goroutine to be had, it is dropped here after all.
            let _ = Builder::new().name("after_func").go(move || drop(last));
        }
    }

    fn report(&self, fate: &str, error: &io::Error) {
        let at = self.registered_at;
        let _ = writeln!(
            io::stderr(),
            "gonet: the after_func at {at} is {fate}: {error}"
        );
    }
}

impl Alarm for Callback {
    fn ring(self: Arc<Self>, failures: u64) {
        let callback = Arc::clone(&self);
        let Err(error) = Builder::new().name("after_func").go(move || (callback.f)()) else {
            return self.release();
        };
        match try_start_timer(Nanos::after(RETRY_AFTER), self.clone(), failures + 1) {
            Ok(_) if failures > 0 => {}
            Ok(_) => self.report("delayed", &error),
            Err(_) => self.report("lost", &error),
        }
    }
}
