//! Pausing the caller.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::runtime::{Nanos, WaitReason, maybe_yield, park_until};
use crate::sync::{OwnedRecvFuture, Receiver, Ticks};

/// Pauses the calling goroutine or thread for at least `duration`.
///
/// Unlike [`std::thread::sleep`], it leaves the worker free for other goroutines. A context does
/// not cut it short: for that, select on [`after`](super::after) and the context's `done`.
#[doc(alias = "Sleep")]
pub fn sleep(duration: Duration) {
    let end = Nanos::after(duration);
    while Nanos::now() < end {
        park_until(end, WaitReason::Sleep);
    }
    // A loop of sleeps too short to park must still let its neighbours run.
    maybe_yield();
}

/// Like [`sleep`], for async code on any executor. The time counts from this call.
///
/// ```
/// use std::time::Duration;
///
/// gonet::block_on(async {
///     gonet::time::sleep_async(Duration::from_millis(1)).await;
/// });
/// ```
///
/// # Panics
///
/// Polling it panics if the system refuses the runtime the thread or the descriptors that its first
/// timer needs.
pub fn sleep_async(duration: Duration) -> Sleep {
    // A period of zero keeps the tick due, so the future stays ready.
    let ticks = Ticks {
        next: Nanos::after(duration),
        period: Some(Duration::ZERO),
    };
    Sleep(Receiver::scheduled(ticks).into_recv_future())
}

/// The future of [`sleep_async`]. It has a timer only from its first poll until it is dropped.
#[must_use = "a future does nothing until it is awaited"]
pub struct Sleep(OwnedRecvFuture<Instant>);

impl Future for Sleep {
    type Output = ();

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<()> {
        Pin::new(&mut self.0).poll(cx).map(drop)
    }
}

impl fmt::Debug for Sleep {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Sleep").finish_non_exhaustive()
    }
}
