//! Channels that yield at intervals.

use std::time::{Duration, Instant};

use crate::runtime::Nanos;
use crate::sync::{Receiver, Ticks};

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
