//! Noticing that a goroutine spawns a great many others at once.
//!
//! Sending a goroutine to another core costs several times what it costs to start and finish an
//! empty one. So the tail of a burst is *held* on its spawner's worker, and stays there for as
//! long as its members are that cheap. As soon as one of them parks, or the spawning or the
//! running of them is slow, the rest are placed as they would have been.

use std::cell::Cell;
use std::time::Duration;

use super::local;

/// A dozen spawns or turns that take longer than this together are worth another core.
const PATIENCE: Duration = Duration::from_micros(20);
/// Spawns between two looks at the clock.
const WINDOW: usize = 16;
/// The first this many for each worker are never held, so that heavy work fans out at once.
const PROMPT_SPAWNS: usize = 2;

thread_local! {
    static SPAWNS_THIS_TURN: Cell<usize> = const { Cell::new(0) };
    static LAST_WAS_SLOW: Cell<bool> = const { Cell::new(false) };
}

#[inline]
pub(super) fn begin_turn() {
    SPAWNS_THIS_TURN.set(0);
}

/// Counts a spawn by the running goroutine, and returns whether to hold it. If the spawner is
/// slow, it first calls `place_held`.
#[inline]
pub(super) fn should_hold(workers: usize, place_held: impl FnOnce()) -> bool {
    let count = SPAWNS_THIS_TURN.replace(SPAWNS_THIS_TURN.get() + 1);
    match count.checked_sub(PROMPT_SPAWNS * workers) {
        None => return false,
        Some(0) => _ = local::read_clock(),
        Some(held) if held.is_multiple_of(WINDOW) && is_slow() => {
            place_held();
            local::read_clock();
        }
        Some(_) => {}
    }
    true
}

/// Reads the worker's clock, and returns whether it is slow for the second time in a row. Once
/// can be an interrupt or a page fault.
#[inline]
pub(super) fn is_slow() -> bool {
    let before = local::recent_time();
    let slow = local::read_clock().since(before) > PATIENCE;
    LAST_WAS_SLOW.replace(slow) && slow
}
