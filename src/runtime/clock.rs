//! Monotonic time that fits an atomic and never overflows.

use std::cell::Cell;
use std::ops::Add;
use std::sync::LazyLock;
use std::time::{Duration, Instant};

use super::primitives::thread_local;
use super::{sim, sys};

struct Epoch {
    instant: Instant,
    /// `CLOCK_MONOTONIC` no sooner than `instant`, so that a kernel timer set from it is never early.
    monotonic: Duration,
}

/// The clock is read on the way into a park. `once_cell` would wait for another thread's first
/// reading by parking this one, and so use up the wake that the real park needs.
static EPOCH: LazyLock<Epoch> = LazyLock::new(|| {
    let sample = || Epoch {
        instant: Instant::now(),
        monotonic: sys::monotonic_clock(),
    };
    // Every timer is late by the gap between the two readings, and a preemption can fall there.
    [sample(), sample(), sample()]
        .into_iter()
        .max_by_key(|epoch| epoch.instant.checked_sub(epoch.monotonic))
        .expect("there are three samples")
});

/// Nanoseconds since the process first asked for the time.
///
/// Earlier instants become zero, which has always passed, and those over 584 years away become
/// [`Nanos::NEVER`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Nanos(pub(crate) u64);

impl Nanos {
    pub(crate) const NEVER: Self = Self(u64::MAX);

    #[inline]
    pub(crate) fn now() -> Self {
        if let Some(now) = sim::now() {
            return now;
        }
        #[cfg(all(test, loom))]
        return crate::runtime::loom::kernel::now();
        #[cfg(not(all(test, loom)))]
        return Self(0) + EPOCH.instant.elapsed();
    }

    #[inline]
    pub(crate) fn after(duration: Duration) -> Self {
        Self::now() + duration
    }

    #[inline]
    pub(crate) fn since(self, earlier: Self) -> Duration {
        Duration::from_nanos(self.0.saturating_sub(earlier.0))
    }

    /// The same moment on `CLOCK_MONOTONIC`. It is never zero, which would switch a timerfd off,
    /// and fits even a 32-bit `time_t`.
    #[cfg_attr(all(test, loom), expect(dead_code))]
    pub(crate) fn on_monotonic_clock(self) -> Duration {
        const LATEST: Duration = Duration::from_secs(i32::MAX as u64);
        (EPOCH.monotonic + Duration::from_nanos(self.0)).min(LATEST)
    }
}

thread_local! {
    static RECENT_TIME: Cell<Option<Nanos>> = const { Cell::new(None) };
}

/// Reads the clock for a worker, and keeps the reading for [`recent_time`].
#[inline]
pub(crate) fn refresh_recent_time() -> Nanos {
    let now = Nanos::now();
    RECENT_TIME.set(Some(now));
    now
}

/// The time as a worker last read it, a few switches ago at most. Other threads read the clock.
#[inline]
pub(crate) fn recent_time() -> Nanos {
    RECENT_TIME.get().unwrap_or_else(Nanos::now)
}

/// Runs `f`, and moves a worker's reading on by the time that it took. What a site is told of a time
/// slice is measured from that reading, and so leaves this time out.
#[cold]
pub(crate) fn outside_slice(f: impl FnOnce()) {
    let start = Nanos::now();
    f();
    let taken = Nanos::now().since(start);
    RECENT_TIME.set(RECENT_TIME.get().map(|reading| reading + taken));
}

impl Add<Duration> for Nanos {
    type Output = Self;

    #[inline]
    fn add(self, duration: Duration) -> Self {
        let nanos = u64::try_from(duration.as_nanos()).unwrap_or(u64::MAX);
        Self(self.0.saturating_add(nanos))
    }
}

impl From<Instant> for Nanos {
    #[inline]
    fn from(instant: Instant) -> Self {
        sim::check_deadline(instant);
        Self(0) + instant.saturating_duration_since(EPOCH.instant)
    }
}

impl From<Option<Instant>> for Nanos {
    #[inline]
    fn from(deadline: Option<Instant>) -> Self {
        deadline.map_or(Self::NEVER, Self::from)
    }
}

impl From<Nanos> for Instant {
    #[inline]
    fn from(time: Nanos) -> Self {
        EPOCH.instant + Duration::from_nanos(time.0)
    }
}
