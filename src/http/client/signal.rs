//! A waker that remembers that it was woken.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Poll, Wake, Waker};

use atomic_waker::AtomicWaker;

/// A flag that a [`Waker`] sets, and that one task at a time waits for.
#[derive(Default)]
pub(super) struct Signal {
    woken: AtomicBool,
    task: AtomicWaker,
}

impl Signal {
    pub(super) fn set(&self) {
        self.woken.store(true, SeqCst);
        self.task.wake();
    }

    pub(super) fn is_set(&self) -> bool {
        self.woken.load(SeqCst)
    }

    /// Clears the flag, and says whether it was set.
    pub(super) fn take(&self) -> bool {
        self.woken.swap(false, SeqCst)
    }

    /// Has the next [`set`](Self::set) wake `task`, and says whether the flag is set already.
    pub(super) fn watch(&self, task: &Waker) -> bool {
        self.task.register(task);
        self.is_set()
    }

    pub(super) fn unwatch(&self) {
        self.task.take();
    }

    /// Waits for the flag, and clears it.
    pub(super) fn poll(&self, cx: &Context<'_>) -> Poll<()> {
        self.task.register(cx.waker());
        if self.take() {
            Poll::Ready(())
        } else {
            Poll::Pending
        }
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.set();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        self.set();
    }
}
