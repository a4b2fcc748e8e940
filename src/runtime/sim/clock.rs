//! Virtual time. The thread-locals have no destructors, since `clock_gettime` reads them.

use std::cell::Cell;
use std::time::{Duration, Instant};

use crate::runtime::Nanos;
use crate::runtime::sys;

/// How often a goroutine may read the clock without a switch before it is taken to be waiting for
/// the clock to move.
const MAX_READS: u32 = 5_000_000;

/// The readings of the kernel's clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Clocks {
    pub(crate) monotonic: Duration,
    /// Since 1970.
    pub(crate) wall: Duration,
}

thread_local! {
    static NOW: Cell<Option<Nanos>> = const { Cell::new(None) };
    static CLOCKS: Cell<Option<Clocks>> = const { Cell::new(None) };
    static READS: Cell<u32> = const { Cell::new(0) };
}

/// The virtual time, on the thread of a simulation.
#[inline]
pub(crate) fn now() -> Option<Nanos> {
    NOW.get()
}

/// Like [`now`], but panics in a loop that waits for the time by reading it.
#[inline]
pub(crate) fn now_for_user() -> Option<Instant> {
    let now = now()?;
    if READS.replace(READS.get().wrapping_add(1)) == MAX_READS {
        panic!("a goroutine keeps reading the clock, but virtual time moves only while all wait");
    }
    Some(now.into())
}

/// What `clock_gettime` should give on this thread, if a simulation runs on it.
pub(crate) fn std_clocks() -> Option<Clocks> {
    CLOCKS.get()
}

/// Stops this thread's clocks, and returns the time.
pub(super) fn start(wall: Duration) -> Nanos {
    // The epoch must be taken from the real clock.
    Nanos::now();
    let monotonic = sys::monotonic_clock();
    CLOCKS.set(Some(Clocks { monotonic, wall }));
    // If std's clocks are virtual, this is `monotonic` exactly, so the two never differ.
    let now = Nanos::from(Instant::now());
    NOW.set(Some(now));
    now
}

pub(super) fn advance_to(time: Nanos) {
    let step = time.since(Nanos::now());
    NOW.set(Some(Nanos::now() + step));
    CLOCKS.set(CLOCKS.get().map(|clocks| Clocks {
        monotonic: clocks.monotonic + step,
        wall: clocks.wall + step,
    }));
}

pub(super) fn begin_slice() {
    READS.set(0);
}

pub(super) fn stop() {
    NOW.set(None);
    CLOCKS.set(None);
}
