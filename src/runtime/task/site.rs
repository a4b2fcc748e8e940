//! What the goroutines of each spawn site have been seen to do, which predicts what the next will.
//!
//! A site has two accounts, and each sets what was seen against the cost of another thread.
//!
//! - Its *heat* says whether its goroutines are worth waking another worker for. Long time slices
//!   raise it, and short ones lower it.
//! - Its *debt* says whether they are worth a thread of the pool. It grows by the time for which they
//!   block their thread, or compute for longer than others can wait. Every slice pays off what it
//!   would have cost on the pool. So a site stays there for as long as the *mean* of its slices
//!   holds a thread for more than that, even if only one in hundreds does. Harmless slices also earn
//!   some credit, so that one mishap, such as a lock whose holder has lost its core, is forgiven.
//!
//! All of this is hints: every access is `Relaxed`, an update may be lost, and two sites may share a
//! record.

use std::cell::Cell;
use std::panic::Location;
use std::ptr;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicI8, AtomicI32, AtomicU8, AtomicU32};
use std::time::Duration;

use crate::runtime::clock::Nanos;
use crate::runtime::sys::ThreadUsage;

/// About what it costs to wake another thread and hear back from it. A longer time slice is *long*.
pub(crate) const WAKE_COST: Duration = Duration::from_micros(50);
/// How long a goroutine may keep a thread from others. It is also the monitor's period, and the debt
/// that a site may have on the workers, so that one of the monitor's samples decides nothing.
pub(crate) const TICK: Duration = Duration::from_millis(5);
/// The most credit, and the most debt beyond a tick, that is remembered: 2,000 harmless slices' worth.
const MEMORY: Duration = Duration::from_millis(50);

/// The heat of one long slice. That may be an interrupt or a page fault, so a heavy site has more.
const WARM: i8 = 4;
const COLD: i8 = -2;

/// There are two tables of this size, so that what clients request cannot stand for the program's
/// own sites.
const TABLE_BITS: u32 = 12;

struct SiteRecord {
    heat: AtomicI8,
    /// A [`FirstSlice`], of the latest goroutine to start.
    first_slice: AtomicU8,
    /// How many of its goroutines on the workers have outlasted their first slice, and not ended.
    live: AtomicU32,
    /// In microseconds. Credit is negative.
    debt: AtomicI32,
}

static RECORDS: [SiteRecord; 2 << TABLE_BITS] = [const {
    SiteRecord {
        heat: AtomicI8::new(0),
        first_slice: AtomicU8::new(FirstSlice::Waited as u8),
        live: AtomicU32::new(0),
        debt: AtomicI32::new(0),
    }
}; 2 << TABLE_BITS];

/// Where goroutines of one kind come from: a call of `go` in the source, or an HTTP route.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Site(pub(crate) u16);

/// What a goroutine did when it started.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum FirstSlice {
    Waited,
    Ended,
    Computed,
}

/// What the next goroutine of a site will probably do on a worker.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Profile {
    /// It ends at once.
    Brief,
    /// It waits, has no long slice, and ends. None of its siblings is alive.
    Light,
    Unknown,
    /// It waits, and then has long slices.
    Heavy,
    /// It starts with a long slice.
    HeavyAtOnce,
}

impl Site {
    /// `code` tells apart the closures that one helper function starts.
    #[inline]
    pub(crate) fn in_source(location: &'static Location<'static>, code: usize) -> Self {
        let key = ptr::from_ref(location).addr() as u64 ^ (code as u64).rotate_left(24);
        Self(Self::index_of(key))
    }

    /// The site of the requests that have `key`.
    #[cfg(feature = "http")]
    pub(crate) fn of_route(key: u64) -> Self {
        Self(Self::index_of(key) | 1 << TABLE_BITS)
    }

    #[inline]
    fn index_of(key: u64) -> u16 {
        (key.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (u64::BITS - TABLE_BITS)) as u16
    }

    #[inline]
    fn record(self) -> &'static SiteRecord {
        &RECORDS[usize::from(self.0) % RECORDS.len()]
    }

    #[inline]
    pub(crate) fn profile(self) -> Profile {
        let record = self.record();
        let began_so = |first: FirstSlice| record.first_slice.load(Relaxed) == first as u8;
        match record.heat.load(Relaxed) {
            heat if heat > WARM && began_so(FirstSlice::Computed) => Profile::HeavyAtOnce,
            heat if heat > WARM => Profile::Heavy,
            COLD if record.live.load(Relaxed) > 0 => Profile::Unknown,
            COLD if began_so(FirstSlice::Ended) => Profile::Brief,
            COLD => Profile::Light,
            _ => Profile::Unknown,
        }
    }

    /// Whether its goroutines should start on the pool.
    #[inline]
    pub(crate) fn holds_threads(self) -> bool {
        self.record().debt.load(Relaxed) > micros(TICK)
    }

    #[inline]
    pub(crate) fn saw_first_slice(self, first: FirstSlice, has_ended: bool) {
        let record = self.record();
        if record.first_slice.load(Relaxed) != first as u8 {
            record.first_slice.store(first as u8, Relaxed);
        }
        if !has_ended {
            record.live.fetch_add(1, Relaxed);
        }
    }

    /// A goroutine that outlasted its first slice has ended.
    #[inline]
    pub(crate) fn saw_later_end(self) {
        self.record().live.fetch_sub(1, Relaxed);
    }

    /// The longer the slice, the longer it is remembered. A site's work may depend on its input, and
    /// keeping a heavy fan-out on one core costs far more than spreading a light one.
    pub(crate) fn saw_long_slice(self, length: Duration) {
        let gain = length.as_micros() / WAKE_COST.as_micros() * WARM as u128;
        let gain = i8::try_from(gain).unwrap_or(i8::MAX);
        self.change_heat(|heat| match heat {
            ..=0 => WARM,
            _ => heat.saturating_add(gain),
        });
    }

    /// A short slice has ended. If `is_light_end`, so has a goroutine that never had a long one.
    #[inline]
    pub(crate) fn saw_short_slice(self, is_light_end: bool) {
        let floor = if is_light_end { COLD } else { 0 };
        self.change_heat(|heat| if heat > floor { heat - 1 } else { heat });
        self.repay();
    }

    /// A value that stays the same is not written, so its cache line stays shared.
    #[inline]
    fn change_heat(self, change: impl FnOnce(i8) -> i8) {
        let heat = &self.record().heat;
        let old = heat.load(Relaxed);
        let new = change(old);
        if new != old {
            heat.store(new, Relaxed);
        }
    }

    /// One of its goroutines has held its thread for `time`. However many do so, only a few such
    /// times are remembered, so that the site soon returns to the workers once they stop.
    pub(crate) fn charge(self, time: Duration) {
        let debt = &self.record().debt;
        let (owed, most) = (debt.load(Relaxed), micros(TICK + MEMORY.min(4 * time)));
        if owed < most {
            debt.store(owed.saturating_add(micros(time)).min(most), Relaxed);
        }
    }

    /// This site's goroutines were those of `former` until now. If that one is on the pool, the first
    /// few from here start there too, where they do no harm while they are measured.
    #[cfg(feature = "http")]
    pub(crate) fn take_after(self, former: Self) {
        if former.holds_threads() && !self.holds_threads() {
            (self.record().debt).store(micros(TICK + 4 * WAKE_COST), Relaxed);
        }
    }

    #[inline]
    fn repay(self) {
        let debt = &self.record().debt;
        let owed = debt.load(Relaxed);
        if owed > -micros(MEMORY) {
            debt.store(owed - micros(WAKE_COST / 2), Relaxed);
        }
    }
}

#[inline]
fn micros(time: Duration) -> i32 {
    i32::try_from(time.as_micros()).unwrap_or(i32::MAX)
}

/// A time slice on a thread of the pool, which lasts from one wait in gonet to the next.
///
/// The monitor does not watch those threads, so each measures its own slices.
#[derive(Clone, Copy)]
pub(crate) struct PooledSlice {
    site: Site,
    began: Nanos,
    usage: ThreadUsage,
}

thread_local! {
    static POOLED_SLICE: Cell<Option<PooledSlice>> = const { Cell::new(None) };
}

impl PooledSlice {
    pub(crate) fn begin(site: Site) {
        let (usage, began) = (ThreadUsage::now(), Nanos::now());
        POOLED_SLICE.set(Some(Self { site, began, usage }));
    }

    /// Ends the calling thread's slice, if it has one, and returns its site.
    pub(crate) fn end() -> Option<Site> {
        let Self { site, began, usage } = POOLED_SLICE.take()?;
        let length = Nanos::now().since(began);
        if length < WAKE_COST {
            site.repay();
            return Some(site);
        }
        // A slice is long also if the system has given its core to others, which is nobody's fault.
        // And a sleep proves nothing beside a wait of gonet's own, or beside a page fault: starting a
        // thread makes others' faults wait.
        let now = ThreadUsage::now();
        let has_computed = now.processor_time >= usage.processor_time + TICK;
        let has_slept = now.sleeps > usage.sleeps;
        let has_excuse = now.page_faults != usage.page_faults || now.own_waits != usage.own_waits;
        if has_computed || has_slept && !has_excuse {
            site.charge(length);
        } else if !has_slept {
            site.repay();
        }
        Some(site)
    }

    /// Runs `wait`, in which a goroutine on a worker would have been parked, between two slices.
    pub(crate) fn exclude<T>(wait: impl FnOnce() -> T) -> T {
        let site = Self::end();
        let result = wait();
        if let Some(site) = site {
            Self::begin(site);
        }
        result
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use super::*;

    const MILLISECOND: Duration = Duration::from_millis(1);

    /// Tests that name different numbers share no record.
    fn site(number: u16) -> Site {
        Site((2 << TABLE_BITS) - 1 - number)
    }

    fn run_brief(site: Site, count: usize) {
        for _ in 0..count {
            site.saw_first_slice(FirstSlice::Ended, true);
            site.saw_short_slice(true);
        }
    }

    #[test]
    fn a_profile_follows_the_evidence_but_not_one_long_slice() {
        let site = site(0);
        assert_eq!(site.profile(), Profile::Unknown);
        run_brief(site, 2);
        assert_eq!(site.profile(), Profile::Brief);
        site.saw_long_slice(MILLISECOND);
        assert_eq!(site.profile(), Profile::Unknown);
        site.saw_short_slice(false);
        site.saw_long_slice(MILLISECOND);
        assert_eq!(site.profile(), Profile::Heavy);
        site.saw_first_slice(FirstSlice::Computed, true);
        assert_eq!(site.profile(), Profile::HeavyAtOnce);
        run_brief(site, 50);
        assert_eq!(site.profile(), Profile::Heavy);
        run_brief(site, 50);
        assert_eq!(site.profile(), Profile::Brief);
    }

    #[test]
    fn slices_that_are_barely_long_are_soon_forgotten() {
        let site = site(1);
        site.saw_long_slice(WAKE_COST);
        site.saw_long_slice(WAKE_COST);
        assert_eq!(site.profile(), Profile::Heavy);
        run_brief(site, 10);
        assert_eq!(site.profile(), Profile::Brief);
    }

    #[test]
    fn a_site_is_not_light_while_one_of_its_goroutines_lives_on() {
        let site = site(2);
        run_brief(site, 2);
        site.saw_first_slice(FirstSlice::Waited, false);
        assert_eq!(site.profile(), Profile::Unknown);
        site.saw_later_end();
        assert_eq!(site.profile(), Profile::Light);
    }

    #[test]
    fn one_sample_does_not_send_a_site_to_the_pool() {
        let site = site(3);
        for _ in 0..10 {
            site.charge(TICK);
            assert!(!site.holds_threads());
            run_brief(site, 200);
        }
    }

    #[test]
    fn a_long_run_of_harmless_slices_excuses_one_mishap_but_not_a_habit() {
        let site = site(6);
        run_brief(site, 100_000);
        for _ in 0..11 {
            site.charge(TICK);
            assert!(!site.holds_threads());
        }
        site.charge(TICK);
        assert!(site.holds_threads());
    }

    #[test]
    fn short_holds_are_forgotten_soon_however_many_there_were() {
        let site = site(5);
        for _ in 0..1000 {
            site.charge(MILLISECOND);
        }
        run_brief(site, 159);
        assert!(site.holds_threads());
        run_brief(site, 1);
        assert!(!site.holds_threads());
    }

    #[test]
    fn a_site_stays_on_the_pool_while_one_slice_in_hundreds_blocks_and_then_returns() {
        let site = site(4);
        for _ in 0..10 {
            site.charge(100 * MILLISECOND);
            run_brief(site, 500);
            assert!(site.holds_threads());
        }
        run_brief(site, 1500);
        assert!(!site.holds_threads());
    }
}
