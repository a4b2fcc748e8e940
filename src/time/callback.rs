//! A user's function that a timer or a context starts.

use std::panic::Location;
use std::sync::Arc;

#[cfg(feature = "sim")]
use crate::runtime::sim;
use crate::runtime::{drop_on_goroutine, go_detached};

/// A function that runs on a goroutine of its own, whose spawn site is where it was registered.
pub(crate) struct Callback {
    registered_at: &'static Location<'static>,
    /// In a simulation, it runs on the host where it was registered.
    #[cfg(feature = "sim")]
    host: Option<usize>,
    f: Box<dyn Fn() + Send + Sync>,
}

impl Callback {
    #[track_caller]
    pub(crate) fn new(f: impl Fn() + Send + Sync + 'static) -> Arc<Self> {
        Arc::new(Self {
            registered_at: Location::caller(),
            #[cfg(feature = "sim")]
            host: sim::is_active().then(sim::host),
            f: Box::new(f),
        })
    }

    /// Neither parks nor panics.
    pub(crate) fn launch(self: Arc<Self>) {
        #[cfg(feature = "sim")]
        let _caller = self.host.filter(|_| sim::is_active()).map(sim::enter_host);
        go_detached(Some("after_func"), self.registered_at, move || (self.f)());
    }

    /// Lets go of the function. What it holds may park or panic as it is dropped, and a poller must
    /// do neither.
    pub(super) fn release(self: Arc<Self>) {
        if let Some(last) = Arc::into_inner(self) {
            drop_on_goroutine(last);
        }
    }
}
