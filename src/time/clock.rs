//! Reading the clock that timers and deadlines follow, and going between durations and deadlines.

use std::time::{Duration, Instant};

use crate::runtime::{Nanos, sim};

/// The current time, on the clock that gonet's timers and deadlines follow.
///
/// That is the monotonic clock of [`Instant::now`], which stands still while the machine is
/// suspended. Code that takes its times from here, and not from std, also follows a simulated clock.
///
/// ```
/// use gonet::time;
/// use std::time::Duration;
///
/// let start = time::now();
/// time::sleep(Duration::from_millis(1));
/// assert!(time::since(start) >= Duration::from_millis(1));
/// ```
#[doc(alias = "Now")]
#[inline]
pub fn now() -> Instant {
    if let Some(simulation) = sim::current() {
        simulation.note_clock_read();
        return Nanos::now().into();
    }
    Instant::now()
}

/// The time that has passed since `earlier`, by [`now`]. It is zero if `earlier` is still to come.
#[doc(alias = "Since", alias = "elapsed")]
#[inline]
pub fn since(earlier: Instant) -> Duration {
    sim::since_real(earlier).unwrap_or_else(|| now().saturating_duration_since(earlier))
}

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
    sim::check_deadline(deadline);
    deadline.saturating_duration_since(now())
}
