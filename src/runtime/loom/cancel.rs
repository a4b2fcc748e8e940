//! As much of a context as a wait can see.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::thread::{self, JoinHandle};

use crate::runtime::primitives::AtomicBool;
use crate::runtime::{Interrupt, InterruptSource, Waiter, replace_interrupt_source};

/// `Relaxed`, so that only the unpark orders it.
pub(crate) struct Cancel(AtomicBool);

impl Cancel {
    /// Runs `f`, which another thread cancels at any moment.
    pub(crate) fn during<T>(f: impl FnOnce() -> T) -> (T, JoinHandle<()>) {
        let cancel = Arc::new(Self(AtomicBool::new(false)));
        replace_interrupt_source(Some(cancel.clone()));
        let waiter = Waiter::current();
        let canceller = thread::spawn(move || {
            cancel.0.store(true, Relaxed);
            waiter.unpark();
        });
        let result = f();
        replace_interrupt_source(None);
        (result, canceller)
    }
}

impl InterruptSource for Cancel {
    fn interrupt(&self) -> Option<Interrupt> {
        self.0.load(Relaxed).then_some(Interrupt::Canceled)
    }
}
