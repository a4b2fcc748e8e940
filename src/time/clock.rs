//! Reading the clock that timers and deadlines follow.

use std::time::{Duration, Instant};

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
    #[cfg(feature = "sim")]
    if let Some(now) = crate::runtime::sim::now_for_user() {
        return now;
    }
    Instant::now()
}

/// The time that has passed since `earlier`, by [`now`]. It is zero if `earlier` is still to come.
#[doc(alias = "Since", alias = "elapsed")]
#[inline]
pub fn since(earlier: Instant) -> Duration {
    now().saturating_duration_since(earlier)
}
