//! Waiting for a future from blocking code.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{self, Poll, Wake, Waker};
use std::time::Duration;

use atomic_waker::AtomicWaker;

use crate::context::Context;
use crate::http::Result;
use crate::http::timer::Timer;
use crate::time;

/// Waits for `future` until `ctx` ends, or the context that the caller is [`run`](Context::run)ning
/// under does.
pub(super) fn under<T>(ctx: &Context, future: impl Future<Output = T>) -> Result<T> {
    let outer = Context::current();
    if let Some(error) = outer.err() {
        return Err(error.into());
    }
    let (mut future, mut interrupted) = (pin!(future), outer.done_async());
    let either = poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Pending => Pin::new(&mut interrupted).poll(cx).map(Err),
        ready => ready.map(Ok),
    });
    Ok(ctx.block_on(either)??)
}

/// Like [`under`], but it returns `None` after `timeout`. The time starts at the first wait, so a
/// future that is ready costs no timer.
pub(super) fn within<T>(
    ctx: &Context,
    timeout: Option<Duration>,
    future: impl Future<Output = T>,
) -> Result<Option<T>> {
    let (mut future, mut timer, mut deadline) = (pin!(future), Timer::default(), None);
    let in_time = poll_fn(|cx| {
        if let Poll::Ready(output) = future.as_mut().poll(cx) {
            return Poll::Ready(Some(output));
        }
        if deadline.is_none() {
            deadline = timeout.and_then(time::from_now);
        }
        match timer.has_reached(deadline, cx) {
            true => Poll::Ready(None),
            false => Poll::Pending,
        }
    });
    under(ctx, in_time)
}

/// Fails where [`under`] would fail at once.
pub(super) fn check(ctx: &Context) -> Result<()> {
    match ctx.err().or_else(|| Context::current().err()) {
        Some(error) => Err(error.into()),
        None => Ok(()),
    }
}

/// A waker that remembers that it was woken, and passes that on to whichever task is watching it.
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
    pub(super) fn poll(&self, cx: &task::Context<'_>) -> Poll<()> {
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
