//! Waiting for a future from blocking code.

use std::future::{pending, poll_fn};
use std::pin::pin;
use std::task::Poll;
use std::time::Duration;

use crate::context::Context;
use crate::http::Result;
use crate::time;

/// Waits for `future` until `ctx` ends, or the context that the caller is [`run`](Context::run)ning
/// under does.
pub(super) fn under<T>(ctx: &Context, future: impl Future<Output = T>) -> Result<T> {
    let outer = Context::current();
    outer.err().map_or(Ok(()), Err)?;
    let interrupted = async { Err(outer.done_async().await) };
    Ok(ctx.block_on(first(async { Ok(future.await) }, interrupted))??)
}

/// Fails where [`under`] would fail at once.
pub(super) fn check(ctx: &Context) -> Result<()> {
    let ended = ctx.err().or_else(|| Context::current().err());
    Ok(ended.map_or(Ok(()), Err)?)
}

/// The output of whichever future is ready first. `preferred` wins a tie.
pub(super) async fn first<T>(
    preferred: impl Future<Output = T>,
    other: impl Future<Output = T>,
) -> T {
    let (mut preferred, mut other) = (pin!(preferred), pin!(other));
    poll_fn(|cx| match preferred.as_mut().poll(cx) {
        Poll::Pending => other.as_mut().poll(cx),
        ready => ready,
    })
    .await
}

/// Sleeps for `duration`, or for ever.
pub(super) async fn sleep(duration: Option<Duration>) {
    match duration {
        Some(duration) => time::sleep_async(duration).await,
        None => pending().await,
    }
}
