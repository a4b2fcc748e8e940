//! Holding back a goroutine that could run, so that what the others do gets in ahead of it.
//!
//! It follows PCT (probabilistic concurrency testing): most ordering bugs need only one or two
//! goroutines to lose their turn, each at one particular point, for as long as the others can run.
//! PCT must know the length of a run to pick those points. Here the points are counted for each
//! spawn site and kind of call, and the `n`th is picked with a probability of `1 / (odds + n / 4)`,
//! where the seed chooses `odds`. So a rare call is likely to be picked however long the run, a bug
//! that needs `d` particular points has the product of `d` such probabilities, and the number of
//! delays grows only with the logarithm of a run's length.
//!
//! A delay lasts for a number of events and not for a time, so it fits any latency. A few do last
//! for a time, since being late can matter by itself.

use std::collections::BTreeMap;
use std::panic::Location;
use std::time::Duration;

use fastrand::Rng;

use crate::runtime::Nanos;
use crate::runtime::sim::SwitchPoint;
use crate::runtime::sim::parts::SlotIndex;

/// Some bugs need many delays close together, and others one alone.
const ODDS: [u32; 5] = [2, 4, 8, 16, 64];
/// The values of [`Delays::rarity`].
const RARITIES: [u32; 4] = [1, 1, 1, 4];
/// Goroutines are held back for at most one part in this of the time that passes.
const SHARE_OF_TIME: u32 = 10;
/// A delay ends after so many steps at one instant, since the others may be spinning on it.
const MAX_STEPS: u32 = 512;

/// The terms on which a goroutine is held back.
#[derive(Clone, Copy)]
pub(super) struct Delay {
    pub(super) point: SwitchPoint,
    /// How many more times the clock may move. At zero, it ends when nothing else can run.
    advances: u32,
    since: Nanos,
    until: Nanos,
    /// Whether it lasts until `until` even if nothing happens meanwhile.
    is_timed: bool,
}

pub(super) struct Delays {
    /// `None` if this seed holds nothing back.
    odds: Option<u32>,
    /// Of the points at which a worker never switches, this seed uses one in so many, or none. A
    /// seed that leaves out those under a std lock can still find a bug at another.
    rarity: Option<u32>,
    longest: Duration,
    /// For how long the clock may still move while a goroutine is held.
    credit: Duration,
    sites: BTreeMap<&'static Location<'static>, usize>,
    /// By spawn site and kind of point. `None` is a point that this seed does not use.
    visits: Vec<[Option<u32>; SwitchPoint::ALL.len()]>,
    held: Vec<(SlotIndex, Delay)>,
    steps_while_held: u32,
}

/// Whether `seed` also switches where a worker never does, given a `max_delay`.
pub(super) fn switches_everywhere(seed: u64) -> bool {
    seed % 8 >= 4
}

impl Delays {
    /// Without `max_delay` the clock never moves during a delay, and a multiple of 4 has none.
    ///
    /// That has to be the default. A test that writes, cuts the link and expects a loss relies on
    /// the same thing as a bug that writes and then registers for the reply: that no time passes
    /// between two calls. Only the test's author can say which it is.
    pub(super) fn new(seed: u64, max_delay: Option<Duration>, random: &mut Rng) -> Self {
        let is_on = max_delay.is_some() || !seed.is_multiple_of(4);
        let is_everywhere = max_delay.is_some() && switches_everywhere(seed);
        Self {
            odds: random.choice(ODDS).filter(|_| is_on),
            rarity: random.choice(RARITIES).filter(|_| is_everywhere),
            longest: max_delay.unwrap_or_default(),
            credit: max_delay.unwrap_or_default(),
            sites: BTreeMap::new(),
            visits: Vec::new(),
            held: Vec::new(),
            steps_while_held: 0,
        }
    }

    /// The number under which the points of a spawn site's goroutines are counted.
    pub(super) fn site(&mut self, at: &'static Location<'static>, random: &mut Rng) -> usize {
        *self.sites.entry(at).or_insert_with(|| {
            self.visits.push(SwitchPoint::ALL.map(|point| {
                let is_used = !point.may_be_under_std_lock()
                    || self.rarity.is_some_and(|rarity| random.u32(..rarity) == 0);
                is_used.then_some(0)
            }));
            self.visits.len() - 1
        })
    }

    #[inline]
    pub(super) fn is_on(&self) -> bool {
        self.odds.is_some()
    }

    /// Counts a point, and decides whether the goroutine is held back there.
    #[inline]
    pub(super) fn draw(
        &mut self,
        site: usize,
        point: SwitchPoint,
        random: &mut Rng,
    ) -> Option<Delay> {
        let odds = self.odds?;
        let visits = self.visits[site][point as usize].as_mut()?;
        *visits = visits.saturating_add(1);
        if random.u32(..odds + *visits / 4) != 0 {
            return None;
        }
        let mut delay = Delay {
            point,
            advances: 0,
            since: Nanos::now(),
            until: Nanos::after(self.credit),
            is_timed: false,
        };
        match random.u8(..8) {
            0 => {}
            1 => {
                let longest = self.credit / (1 << random.u32(..8));
                delay.until = Nanos::after(longest.mul_f64(random.f64()));
                delay.advances = u32::MAX;
                delay.is_timed = true;
            }
            // With many hosts, many events pass before the one that matters.
            2 | 3 => delay.advances = 1 << random.u32(3..16),
            // A bug that needs two delays needs the first to end at just the right event.
            _ => {
                let most = 1 << random.u32(..4);
                delay.advances = random.u32(1..=most);
            }
        }
        Some(delay)
    }

    pub(super) fn hold(&mut self, slot: SlotIndex, delay: Delay) {
        self.held.push((slot, delay));
    }

    #[inline]
    pub(super) fn held(&self) -> usize {
        self.held.len()
    }

    /// Counts a step during a delay, and returns whether one must end now.
    pub(super) fn has_lasted_too_many_steps(&mut self) -> bool {
        self.steps_while_held += 1;
        self.steps_while_held.is_multiple_of(MAX_STEPS)
    }

    /// The time at which the first delay that lasts for a time ends.
    pub(super) fn next_end(&self) -> Option<Nanos> {
        let timed = self.held.iter().filter(|(_, delay)| delay.is_timed);
        timed.map(|(_, delay)| delay.until).min()
    }

    /// Ends one of the delays that cannot last until the clock has moved to `next`. With `None`,
    /// the clock is not going to move. Returns the goroutine, and how long it was held.
    pub(super) fn release(
        &mut self,
        next: Option<Nanos>,
        random: &mut Rng,
    ) -> Option<(SlotIndex, Duration)> {
        let now = Nanos::now();
        let is_over = |&at: &usize| {
            let delay = &self.held[at].1;
            delay.advances == 0 || delay.until <= now || next.is_none_or(|next| next > delay.until)
        };
        let over = Vec::from_iter((0..self.held.len()).filter(is_over));
        let (slot, delay) = self.held.swap_remove(random.choice(over)?);
        Some((slot, now.since(delay.since)))
    }

    /// Records that the clock moves on by `step`.
    pub(super) fn advance(&mut self, step: Duration) {
        self.steps_while_held = 0;
        if !self.held.is_empty() {
            self.credit = self.credit.saturating_sub(step);
        } else if self.credit < self.longest {
            self.credit = self
                .longest
                .min(self.credit.saturating_add(step / SHARE_OF_TIME));
        }
        for (_, delay) in &mut self.held {
            delay.advances -= 1;
        }
    }
}
