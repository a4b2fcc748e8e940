//! Noticing that a goroutine spawns a great many others at once.
//!
//! Sending a goroutine to another core costs several times what it costs to start and finish an
//! empty one. So the tail of a burst is *held* on its spawner's worker, and stays there for as
//! long as its members turn out that cheap. As soon as one parks, or time passes more quickly than
//! they do, the rest are placed as they would have been.

use std::cell::Cell;
use std::time::Duration;

use super::local;
use crate::runtime::Nanos;

/// What takes less than this is not worth sending to another core.
const TRIFLE: Duration = Duration::from_nanos(1500);
/// Spawns between two looks at the clock.
const WINDOW: u32 = 16;

thread_local! {
    static SPAWNS_THIS_TURN: Cell<u32> = const { Cell::new(0) };
    static WINDOW_BEGAN: Cell<Nanos> = const { Cell::new(Nanos(0)) };
    static IS_RAPID: Cell<bool> = const { Cell::new(false) };
}

/// What to do with a spawn.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Verdict {
    Place,
    Hold,
    /// The spawner has slowed down: place this one, and those that were held.
    PlaceAll,
}

/// Whether `count` things were done so quickly that each was a trifle.
#[inline]
pub(super) fn were_trifles(count: u32, time: Duration) -> bool {
    time < TRIFLE * count
}

#[inline]
pub(super) fn begin_turn() {
    SPAWNS_THIS_TURN.set(0);
}

/// Counts a spawn by the running goroutine. The first few are placed, so that a fan-out of heavy
/// work reaches each of the `workers` at once.
#[inline]
pub(super) fn count_spawn(workers: usize) -> Verdict {
    let count = SPAWNS_THIS_TURN.get();
    SPAWNS_THIS_TURN.set(count.wrapping_add(1));
    if count == 0 {
        WINDOW_BEGAN.set(local::recent_time());
        IS_RAPID.set(false);
    } else if count.is_multiple_of(WINDOW) {
        // The worker judges its next turns from this reading, so the spawning does not count.
        let now = local::read_clock();
        let is_rapid = were_trifles(WINDOW, now.since(WINDOW_BEGAN.replace(now)));
        if IS_RAPID.replace(is_rapid) && !is_rapid {
            return Verdict::PlaceAll;
        }
    }
    if IS_RAPID.get() && count as usize >= 2 * workers {
        Verdict::Hold
    } else {
        Verdict::Place
    }
}
