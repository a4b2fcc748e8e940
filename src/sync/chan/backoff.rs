//! Letting another core get on, without asking to be woken.

use std::hint;

/// About a microsecond's worth. That is many operations long, so that the other core gets a run of
/// them out of the channel's cache lines before it loses those again.
const SPINS: u32 = 64;

pub(super) fn spin() {
    (0..SPINS).for_each(|_| hint::spin_loop());
}

/// Waits for a lock that has been found held `failures` times before. A holder that outlasts the
/// spins has been preempted, and sleeping lets it run whatever its priority.
#[cfg(not(all(test, loom)))]
pub(super) fn back_off(failures: u64) {
    match failures {
        0..8 => spin(),
        8..16 => std::thread::yield_now(),
        _ => std::thread::sleep(std::time::Duration::from_micros(50)),
    }
}

/// Two threads can fail in turn without end, and a repeated failure shows a model nothing new.
#[cfg(all(test, loom))]
pub(super) fn back_off(failures: u64) {
    if failures > 0 {
        loom::skip_branch();
    }
    loom::thread::yield_now();
}
