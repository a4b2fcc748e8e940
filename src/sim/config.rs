//! The options of a simulation, and the report of one that fails.

use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, fmt};

use super::kernel::Running;
use crate::runtime::sim::{self, Aborted, Limits};

const SEED_VARIABLE: &str = "GONET_SEED";
const CENTURY: Duration = Duration::from_secs(36_525 * 24 * 3600);
const DEFAULT_STEPS: u64 = 5_000_000;
/// Since 1970.
const START_OF_2000: Duration = Duration::from_secs(946_684_800);

/// Runs a simulation with options.
///
/// ```
/// use gonet::{sim, time};
/// use std::time::Duration;
///
/// let config = sim::Config::new().seed(7).time_limit(Duration::from_secs(60));
/// let failure = config.try_run(|| time::sleep(Duration::from_secs(61))).unwrap_err();
/// assert_eq!(failure.seed(), 7);
/// ```
#[derive(Clone, Debug)]
#[must_use = "nothing runs until `run`"]
pub struct Config {
    seed: Option<u64>,
    limits: Limits,
    wall_clock: Duration,
}

impl Config {
    /// The default options, which [`sim::run`](super::run) uses.
    pub fn new() -> Self {
        Self {
            seed: None,
            limits: Limits {
                time: CENTURY,
                steps: DEFAULT_STEPS,
            },
            wall_clock: START_OF_2000,
        }
    }

    /// Fixes the order of goroutines, the choices of `select!` and every fault. By default it is
    /// the value of the variable `GONET_SEED`, or 0.
    ///
    /// With a seed that is a multiple of 4, goroutines switch about as seldom as on a worker. With
    /// any other, they also switch at random in calls that could wait but do not have to.
    pub fn seed(mut self, seed: u64) -> Self {
        self.seed = Some(seed);
        self
    }

    /// The virtual time after which the simulation fails: 100 years by default.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.limits.time = limit;
        self
    }

    /// The number of steps after which the simulation fails: five million by default. A step runs
    /// one goroutine until it waits, yields or ends.
    pub fn step_limit(mut self, limit: u64) -> Self {
        self.limits.steps = limit;
        self
    }

    /// What `SystemTime::now` gives at the start, in a binary that has
    /// [`virtual_std_clocks!`](super::virtual_std_clocks). As in Go, the default is the start of the
    /// year 2000, in UTC. A time before 1970 counts as the start of 1970.
    pub fn wall_clock(mut self, start: SystemTime) -> Self {
        self.wall_clock = (start.duration_since(SystemTime::UNIX_EPOCH)).unwrap_or_default();
        self
    }

    /// Like [`sim::run`](super::run), with these options.
    ///
    /// # Panics
    ///
    /// If the simulation fails, and in the other cases that `sim::run` lists.
    #[track_caller]
    pub fn run<T: Send + 'static>(&self, f: impl FnOnce() -> T + Send + 'static) -> T {
        match self.try_run(f) {
            Ok(result) => result,
            Err(failure) => panic!("{failure}"),
        }
    }

    /// Like [`run`](Self::run), for a test that expects the simulation to fail.
    ///
    /// # Errors
    ///
    /// The simulation failed. Its goroutines never run again, and what they own is leaked.
    ///
    /// # Panics
    ///
    /// If it is called inside a simulation, or if `GONET_SEED` is needed and is not a number.
    #[track_caller]
    pub fn try_run<T: Send + 'static>(
        &self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Failure> {
        let seed = self.seed.or_else(seed_from_environment).unwrap_or(0);
        sim::run::<Running, T>(seed, self.limits, self.wall_clock, Location::caller(), f)
            .map_err(|aborted| Failure { seed, aborted })
    }

    /// Like [`sim::explore`](super::explore), with these options except the [`seed`](Self::seed).
    ///
    /// # Panics
    ///
    /// As [`run`](Self::run) does, for the first seed that fails.
    #[track_caller]
    pub fn explore(
        &self,
        seeds: impl IntoIterator<Item = u64>,
        f: impl Fn() + Send + Sync + 'static,
    ) {
        if let Some(seed) = seed_from_environment() {
            return self.clone().seed(seed).run(f);
        }
        let f = Arc::new(f);
        for seed in seeds {
            let f = Arc::clone(&f);
            self.clone().seed(seed).run(move || f());
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self::new()
    }
}

fn seed_from_environment() -> Option<u64> {
    let text = env::var_os(SEED_VARIABLE).filter(|text| !text.is_empty())?;
    let seed = text.to_str().and_then(|text| text.parse().ok());
    assert!(
        seed.is_some(),
        "{SEED_VARIABLE} is {text:?}, but must be a number from 0 to {}",
        u64::MAX
    );
    seed
}

/// Why a simulation failed.
///
/// It prints as the seed, the reason, the stack of each goroutine and how to run it again. That text
/// is for people to read, and its form may change.
#[derive(Clone)]
pub struct Failure {
    seed: u64,
    aborted: Aborted,
}

impl Failure {
    /// The seed with which it fails.
    #[must_use]
    pub fn seed(&self) -> u64 {
        self.seed
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { seed, aborted } = self;
        let (after, reason, stacks) = (aborted.after, &aborted.reason, &aborted.stacks);
        write!(
            f,
            "the simulation with seed {seed} failed after {after:?} of virtual time: {reason}\n\n\
             {stacks}\
             To replay it, run the test with {SEED_VARIABLE}={seed}, or call \
             sim::run_seeded({seed}, ..)."
        )
    }
}

/// The same as `Display`, since `unwrap` prints this.
impl fmt::Debug for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl std::error::Error for Failure {}
