//! Between durations and deadlines.

use std::time::{Duration, Instant};

use super::now;

/// The deadline that is `duration` away: Go's `time.Now().Add(d)`.
///
/// Where the sum overflows the result is `None`, which to a connection means no deadline.
///
/// ```
/// use gonet::time;
/// use std::time::Duration;
///
/// assert!(time::from_now(Duration::from_secs(30)) > Some(time::now()));
/// assert_eq!(time::from_now(Duration::MAX), None);
/// ```
#[inline]
#[must_use]
pub fn from_now(duration: Duration) -> Option<Instant> {
    now().checked_add(duration)
}

/// The time left before `deadline`, or zero if it has passed.
#[doc(alias = "Until")]
#[inline]
#[must_use]
pub fn until(deadline: Instant) -> Duration {
    deadline.saturating_duration_since(now())
}
