//! Waiting for a time: sleeps, and the channels of timers and tickers.

use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use crate::runtime::{Nanos, WaitReason, maybe_yield, park_until};
use crate::sync::{OwnedRecvFuture, Receiver, Ticks};

/// Pauses the calling goroutine or thread for at least `duration`.
///
/// Unlike [`std::thread::sleep`], it leaves the worker free for other goroutines. A context does
/// not cut it short: for that, select on [`after`] and the context's `done`.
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

opaque_debug!(Sleep);

/// A channel that yields the time once, `duration` from now.
///
/// Dropping it frees everything, so it is fine to make one on each iteration of a loop. Async
/// code awaits it, like the channel of a [`Timer`] or a ticker, with [`Receiver::recv_async`].
#[doc(alias = "After")]
#[must_use]
pub fn after(duration: Duration) -> Receiver<Instant> {
    Receiver::scheduled(Ticks::once(duration))
}

/// Like [`after`], but it can be stopped and reset.
///
/// As since Go 1.23, a receive after [`stop`](Self::stop) or [`reset`](Self::reset) never gets the
/// value of an earlier setting, so there is no channel to drain. Clones are handles to one timer,
/// which runs for as long as it or its channel has a handle.
///
/// ```
/// use gonet::time::Timer;
/// use std::time::Duration;
///
/// let idle = Timer::new(Duration::from_secs(3600));
/// assert!(idle.reset(Duration::from_millis(1)));
/// idle.chan().recv();
/// assert!(!idle.stop());
/// ```
#[derive(Clone, Debug)]
pub struct Timer(Receiver<Instant>);

impl Timer {
    /// A timer that expires `duration` from now.
    #[doc(alias = "NewTimer")]
    #[must_use]
    pub fn new(duration: Duration) -> Self {
        Self(after(duration))
    }

    /// The channel that yields the time at which the timer expired. It is never closed.
    #[doc(alias = "C")]
    #[must_use]
    pub fn chan(&self) -> &Receiver<Instant> {
        &self.0
    }

    /// Stops the timer. Returns `false` if it was stopped already or its value has been received.
    #[doc(alias = "Stop")]
    pub fn stop(&self) -> bool {
        self.0.reschedule(None)
    }

    /// Makes the timer expire `duration` from now, and returns what [`stop`](Self::stop) would have.
    #[doc(alias = "Reset")]
    pub fn reset(&self, duration: Duration) -> bool {
        self.0.check_origin();
        self.0.reschedule(Some(Ticks::once(duration)))
    }
}

/// A channel that yields the time once in every period.
///
/// Ticks do not drift, and a slow receiver gets one for all those that it missed. Clones are handles
/// to one ticker, which needs no [`stop`](Self::stop) before it is dropped.
///
/// ```
/// use gonet::time::Ticker;
/// use std::time::Duration;
///
/// let period = Duration::from_millis(2);
/// let ticks: Vec<_> = Ticker::new(period).chan().iter().take(2).collect();
/// assert!(ticks[1] - ticks[0] >= period);
/// ```
#[doc(alias = "Tick")]
#[derive(Clone, Debug)]
pub struct Ticker(Receiver<Instant>);

impl Ticker {
    /// A ticker whose first tick is one `period` from now.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[doc(alias = "NewTicker")]
    #[must_use]
    #[track_caller]
    pub fn new(period: Duration) -> Self {
        assert!(!period.is_zero(), "non-positive interval for NewTicker");
        Self(Receiver::scheduled(every(period)))
    }

    /// The channel that yields the time at which each tick was due. It is never closed.
    #[doc(alias = "C")]
    #[must_use]
    pub fn chan(&self) -> &Receiver<Instant> {
        &self.0
    }

    /// Ends the ticks, including one that is due and has not been received.
    #[doc(alias = "Stop")]
    pub fn stop(&self) {
        self.0.reschedule(None);
    }

    /// Starts afresh, stopped or not, with the next tick one `period` from now.
    ///
    /// # Panics
    ///
    /// If `period` is zero.
    #[doc(alias = "Reset")]
    #[track_caller]
    pub fn reset(&self, period: Duration) {
        assert!(!period.is_zero(), "non-positive interval for Ticker.Reset");
        self.0.check_origin();
        self.0.reschedule(Some(every(period)));
    }
}

fn every(period: Duration) -> Ticks {
    Ticks {
        next: Nanos::after(period),
        period: Some(period),
    }
}
