//! The random choices, all of which follow from one seed.

use std::ops::{Deref, DerefMut};
use std::time::{Duration, Instant};

use fastrand::Rng;
use gonet::runtime::{Builder, JoinHandle};

pub(crate) struct Dice(Rng);

impl Dice {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub(crate) fn one_in(&mut self, count: u32) -> bool {
        self.u32(..count) == 0
    }

    /// A number from 1 to `most`, with each order of magnitude as likely as the next.
    pub(crate) fn up_to(&mut self, most: usize) -> usize {
        let ceiling = most >> self.u32(..=most.ilog2());
        self.usize(ceiling.div_ceil(2)..=ceiling)
    }

    /// A time of the same order as a wake, so that the two race.
    pub(crate) fn moment(&mut self) -> Duration {
        Duration::from_micros(self.up_to(4000) as u64)
    }

    pub(crate) fn soon(&mut self) -> Instant {
        Instant::now() + self.moment()
    }

    /// Sleeps, yields, or most often does nothing.
    pub(crate) fn dawdle(&mut self) {
        match self.u8(..8) {
            0 => gonet::time::sleep(self.moment()),
            1 => gonet::gosched(),
            _ => {}
        }
    }

    /// Runs `f` with dice of its own, on a worker or on a thread.
    #[track_caller]
    pub(crate) fn spawn<T: Send + 'static>(
        &mut self,
        name: String,
        f: impl FnOnce(&mut Self) -> T + Send + 'static,
    ) -> JoinHandle<T> {
        let mut builder = Builder::new().name(name);
        if self.one_in(4) {
            builder = builder.own_thread();
        }
        let mut dice = Self(self.fork());
        builder.go(move || f(&mut dice)).unwrap()
    }
}

impl Deref for Dice {
    type Target = Rng;

    fn deref(&self) -> &Rng {
        &self.0
    }
}

impl DerefMut for Dice {
    fn deref_mut(&mut self) -> &mut Rng {
        &mut self.0
    }
}
