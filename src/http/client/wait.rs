//! Waiting for a future from blocking code.

use std::future::poll_fn;
use std::pin::{Pin, pin};
use std::task::{self, Poll};

use crate::context::Context;
use crate::http::Result;

/// Waits for `future` until `ctx` ends, or the context that the caller is [`run`](Context::run)ning
/// under does.
pub(super) fn under<T>(ctx: &Context, future: impl Future<Output = T>) -> Result<T> {
    let outer = Context::current();
    outer.err().map_or(Ok(()), Err)?;
    let (mut future, mut interrupted) = (pin!(future), outer.done_async());
    let either = poll_fn(|cx| match future.as_mut().poll(cx) {
        Poll::Pending => Pin::new(&mut interrupted).poll(cx).map(Err),
        ready => ready.map(Ok),
    });
    Ok(ctx.block_on(either)??)
}

/// Fails where [`under`] would fail at once.
pub(super) fn check(ctx: &Context) -> Result<()> {
    let ended = ctx.err().or_else(|| Context::current().err());
    Ok(ended.map_or(Ok(()), Err)?)
}

/// Polls a timeout, where `None` never ends.
pub(super) fn poll_timeout(
    timeout: &mut Option<impl Future<Output = ()> + Unpin>,
    cx: &mut task::Context<'_>,
) -> Poll<()> {
    let timeout = timeout.as_mut();
    timeout.map_or(Poll::Pending, |timeout| Pin::new(timeout).poll(cx))
}
