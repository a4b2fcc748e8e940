//! A user's function that a timer or a context starts.

use std::panic::Location;
use std::sync::Arc;

use crate::runtime::{drop_on_goroutine, go_detached};

/// A function that runs on a goroutine of its own, whose spawn site is where it was registered.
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

    /// Neither parks nor panics.
    pub(crate) fn launch(self: Arc<Self>) {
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
