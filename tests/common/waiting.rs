//! Times, and waiting for what gives no signal.

use std::time::{Duration, Instant};

/// A wait that no test sits out.
pub const HOUR: Duration = Duration::from_secs(3600);
/// How late something must be, on a loaded machine, to count as lost.
pub const LATE: Duration = Duration::from_secs(20);

pub const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A deadline that has passed.
pub fn past() -> Option<Instant> {
    Some(Instant::now() - ms(1))
}

/// Waits until `condition` holds, and fails if that takes [`LATE`].
#[track_caller]
pub fn eventually(what: &str, mut condition: impl FnMut() -> bool) {
    let start = Instant::now();
    while !condition() {
        assert!(start.elapsed() < LATE, "gave up waiting until {what}");
        gonet::time::sleep((start.elapsed() / 8).clamp(ms(1), ms(50)));
    }
}
