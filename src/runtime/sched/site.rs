//! What the goroutines of each spawn site have been seen to do, which predicts what the next will.
//!
//! A site has a score. Long time slices lower it, and goroutines that end without one raise it.
//! Scores are hints: every access is `Relaxed`, an update may be lost, and two sites may share one.

use std::cell::Cell;
use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI8, AtomicU8};
use std::time::Duration;

use crate::runtime::clock::Nanos;
use crate::runtime::primitives::thread_local;

/// A time slice this long costs more than waking another core for it would.
pub(super) const LONG_SLICE: Duration = Duration::from_micros(50);

const SITE_BITS: u32 = 12;
pub(super) const SITES: usize = 1 << SITE_BITS;

const MAX_SCORE: i8 = 8;
/// One long slice can be an interrupt or a page fault, so it takes two to make a site compute.
const LONG_SLICE_COST: i8 = 4;
const LIGHT_END_GAIN: i8 = 2;
/// How many light ends it takes to forget that a site has computed. Its work may depend on its
/// input, and keeping a heavy fan-out on one core costs far more than spreading a light one.
const MEMORY: u8 = 128;
/// The least slice that is remembered so. A few system calls with cold caches can make a long one.
const HEAVY_SLICE: Duration = Duration::from_micros(200);

/// For each site, the light ends that are still needed.
static HAS_COMPUTED: [AtomicU8; SITES] = [const { AtomicU8::new(0) }; SITES];
static SCORES: [AtomicI8; SITES] = [const { AtomicI8::new(0) }; SITES];

thread_local! {
    /// What this thread has spent on waking workers since [`take_wake_time`].
    static WAKE_TIME: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

/// Wakes a worker, and keeps the time that it takes from counting against the caller's site.
///
/// The kernel often gives the caller's core to the thread that it wakes. A light site that has been
/// spread once would then look heavy, and stay spread.
#[cold]
pub(super) fn time_wake(wake: impl FnOnce()) {
    let start = Nanos::now();
    wake();
    WAKE_TIME.set(WAKE_TIME.get() + Nanos::now().since(start));
}

#[inline]
pub(super) fn take_wake_time() -> Duration {
    WAKE_TIME.take()
}

/// A call of `go` in the source, together with the type of the closure that it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Site(u16);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Profile {
    /// Its goroutines end without a long slice.
    Light,
    Unknown,
    /// Its goroutines have long slices.
    Computes,
}

impl Site {
    /// `code` tells apart the closures that one helper function starts.
    #[inline]
    pub(crate) fn new(location: &'static Location<'static>, code: usize) -> Self {
        const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;
        let key = ptr::from_ref(location).addr() as u64 ^ (code as u64).rotate_left(24);
        Self((key.wrapping_mul(GOLDEN_RATIO) >> (u64::BITS - SITE_BITS)) as u16)
    }

    #[inline]
    pub(super) fn index(self) -> usize {
        usize::from(self.0) % SITES
    }

    #[inline]
    pub(super) fn profile(self) -> Profile {
        match SCORES[self.index()].load(Relaxed) {
            score if score < -LONG_SLICE_COST => Profile::Computes,
            score if score > LIGHT_END_GAIN => Profile::Light,
            _ => Profile::Unknown,
        }
    }

    #[inline]
    pub(super) fn saw_long_slice(self, length: Duration) {
        self.update(|score| score.min(0) - LONG_SLICE_COST);
        let memory = &HAS_COMPUTED[self.index()];
        if length >= HEAVY_SLICE
            && self.profile() == Profile::Computes
            && memory.load(Relaxed) != MEMORY
        {
            memory.store(MEMORY, Relaxed);
        }
    }

    #[inline]
    pub(super) fn saw_short_slice(self) {
        self.update(|score| score + i8::from(score < 0));
    }

    /// One of its goroutines has ended, and never had a long slice.
    #[inline]
    pub(super) fn saw_light_end(self) {
        let memory = &HAS_COMPUTED[self.index()];
        match memory.load(Relaxed) {
            0 => self.update(|score| score + LIGHT_END_GAIN),
            left => memory.store(left - 1, Relaxed),
        }
    }

    /// A score that stays the same is not written, so its cache line stays shared.
    #[inline]
    fn update(self, change: impl FnOnce(i8) -> i8) {
        let cell = &SCORES[self.index()];
        let old = cell.load(Relaxed);
        let new = change(old).clamp(-MAX_SCORE, MAX_SCORE);
        if new != old {
            cell.store(new, Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_profile_follows_the_evidence_but_not_one_long_slice() {
        let site = Site::new(Location::caller(), 0);
        assert_eq!(site.profile(), Profile::Unknown);
        (0..10).for_each(|_| site.saw_light_end());
        assert_eq!(site.profile(), Profile::Light);
        site.saw_long_slice(HEAVY_SLICE);
        assert_eq!(site.profile(), Profile::Unknown);
        site.saw_short_slice();
        site.saw_long_slice(HEAVY_SLICE);
        assert_eq!(site.profile(), Profile::Computes);
        (0..100).for_each(|_| site.saw_short_slice());
        (0..MEMORY).for_each(|_| site.saw_light_end());
        assert_eq!(site.profile(), Profile::Unknown);
        (0..2).for_each(|_| site.saw_light_end());
        assert_eq!(site.profile(), Profile::Light);
    }

    #[test]
    fn slices_that_are_barely_long_are_soon_forgotten() {
        let site = Site::new(Location::caller(), 1);
        (0..2).for_each(|_| site.saw_long_slice(LONG_SLICE));
        assert_eq!(site.profile(), Profile::Computes);
        (0..6).for_each(|_| site.saw_light_end());
        assert_eq!(site.profile(), Profile::Light);
    }
}
