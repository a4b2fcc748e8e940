//! How `Context::run` reaches a wait on a socket, through whatever wraps that socket.
//!
//! The caller installs a source and arranges to be unparked when it trips. Waits that can be
//! interrupted ask [`interrupted`] before they start and whenever they wake.

use std::any::Any;
use std::cell::RefCell;
use std::mem::ManuallyDrop;
use std::sync::Arc;

use super::primitives::thread_local;

/// Why the caller's waits must end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interrupt {
    Canceled,
    DeadlineExceeded,
}

pub(crate) trait InterruptSource: Any + Send + Sync {
    fn interrupt(&self) -> Option<Interrupt>;

    /// When it will trip by itself.
    fn deadline(&self) -> Option<std::time::Instant> {
        None
    }
}

type Source = Option<Arc<dyn InterruptSource>>;

thread_local! {
    // A goroutine takes its source with it when it is suspended, and whoever installs one removes
    // it again, so there is nothing for a destructor to do.
    static SOURCE: ManuallyDrop<RefCell<Source>> = const { ManuallyDrop::new(RefCell::new(None)) };
}

#[inline]
pub(crate) fn replace_interrupt_source(source: Source) -> Source {
    SOURCE.with(|current| current.replace(source))
}

#[inline]
pub(crate) fn interrupt_source() -> Source {
    SOURCE.with(|current| current.borrow().clone())
}

#[inline]
pub(crate) fn interrupted() -> Option<Interrupt> {
    interrupt_source()?.interrupt()
}
