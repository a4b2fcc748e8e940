//! Channels that yield once, when their time has come.

use std::time::{Duration, Instant};

use crate::sync::{Receiver, Ticks};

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
