//! Pausing the caller.

use std::time::Duration;

use crate::runtime::{Nanos, WaitReason, maybe_yield, park_until};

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
