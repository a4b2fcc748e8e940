//! The options of a simulation, and the report of one that fails.

use std::num::NonZero;
use std::panic::Location;
use std::sync::Arc;
use std::time::{Duration, SystemTime};
use std::{env, fmt};

use super::explore::{self, Test};
use super::{interpose, run_loop};
use crate::runtime::off_worker;
use crate::runtime::sim::parts::{coroutine, on_pool_thread};

const TRACE_VARIABLE: &str = "GONET_TRACE";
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
    pub(super) time_limit: Duration,
    pub(super) step_limit: u64,
    pub(super) wall_clock: Duration,
    pub(super) max_delay: Option<Duration>,
    pub(super) prints_trace: bool,
    pub(super) checks_replay: bool,
    pub(super) threads: Option<NonZero<usize>>,
}

impl Config {
    /// The default options, which [`sim::run`](super::run) uses.
    pub fn new() -> Self {
        Self {
            seed: None,
            time_limit: CENTURY,
            step_limit: DEFAULT_STEPS,
            wall_clock: START_OF_2000,
            max_delay: None,
            prints_trace: env::var_os(TRACE_VARIABLE)
                .is_some_and(|text| !text.is_empty() && text != "0"),
            checks_replay: false,
            threads: None,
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

    /// Lets a seed hold back a goroutine that could run while virtual time moves on, as a busy
    /// machine would. That finds the races between events that are not of the same instant.
    ///
    /// Choose more than a round trip, and less than the shortest timeout that must not expire. The
    /// delays together take at most `longest`, plus a tenth of the time that passes. Times are then
    /// no longer exact, so a test must wait for states, as it would on a real machine.
    ///
    /// ```should_panic
    /// use gonet::{go, sim, sync::Mutex, time};
    /// use std::{sync::Arc, time::Duration};
    ///
    /// let config = sim::Config::new().max_delay(Duration::from_millis(100));
    /// config.explore(0..1000, || {
    ///     let is_ready = Arc::new(Mutex::new(false));
    ///     go!([is_ready] *is_ready.lock() = true);
    ///     time::sleep(Duration::from_millis(10));
    ///     assert!(*is_ready.lock(), "a sleep is no way to wait");
    /// });
    /// ```
    ///
    /// Half of the seeds also hold goroutines at calls where a worker never switches but another
    /// core could get in: `try_send`, a channel's `close`, `cancel`, an unlock, `go` and the like.
    /// If the goroutine has a std lock there which another then wants, that order is impossible.
    /// `explore` gives such a seed up, and [`run`](Self::run) hangs, so try seeds with `explore`.
    /// [`no_yield`](crate::runtime::no_yield) around the call avoids both.
    pub fn max_delay(mut self, longest: Duration) -> Self {
        self.max_delay = Some(longest);
        self
    }

    /// Prints each packet, fault and delay on standard error, with its virtual time. By default it
    /// does so if the variable `GONET_TRACE` is 1.
    pub fn trace(mut self, print: bool) -> Self {
        self.prints_trace = print;
        self
    }

    /// Has [`explore`](Self::explore) run each seed twice, and fail if the two runs differ in their
    /// order of goroutines, their packets or their faults. The report says where they part.
    pub fn check_replay(mut self, check: bool) -> Self {
        self.checks_replay = check;
        self
    }

    /// How many seeds [`explore`](Self::explore) runs at a time: by default, one for each core. Use 1
    /// if the runs share state.
    ///
    /// # Panics
    ///
    /// If it is zero.
    #[track_caller]
    pub fn threads(mut self, count: usize) -> Self {
        self.threads = Some(NonZero::new(count).expect("explore needs at least one thread"));
        self
    }

    /// The virtual time after which the simulation fails: 100 years by default.
    pub fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    /// The number of steps after which the simulation fails: five million by default. A step runs
    /// one goroutine until it waits, yields or ends.
    pub fn step_limit(mut self, limit: u64) -> Self {
        self.step_limit = limit;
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
        run_loop::assert_outside();
        let site = Location::caller();
        let run = move || run_loop::run(self, seed, site, &Arc::default(), f).result;
        // The threads of the workers and of the pool belong to the real runtime.
        if coroutine::inside_coroutine() || on_pool_thread() || interpose::is_installed() {
            return off_worker(|| explore::on_new_thread(run));
        }
        run()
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
        run_loop::assert_outside();
        let test = Test {
            config: self.clone(),
            site: Location::caller(),
            body: Arc::new(f),
        };
        let failure = match seed_from_environment() {
            Some(seed) => test.first_failure([seed]),
            None => test.first_failure(seeds),
        };
        if let Some(failure) = failure {
            panic!("{failure}");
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
    has_delays: bool,
    /// The virtual time since the start.
    pub(super) after: Duration,
    pub(super) reason: String,
    /// The stacks of its goroutines, as they are printed.
    pub(super) stacks: String,
    /// How a second run of the seed differed, if one did.
    pub(super) second_run: Option<String>,
}

impl Failure {
    pub(super) fn new(config: &Config, seed: u64, after: Duration, reason: String) -> Self {
        Self {
            seed,
            has_delays: config.max_delay.is_some(),
            after,
            reason,
            stacks: String::new(),
            second_run: None,
        }
    }

    /// The seed with which it fails.
    #[must_use]
    pub fn seed(&self) -> u64 {
        self.seed
    }
}

impl fmt::Display for Failure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (seed, after, reason, stacks) = (self.seed, self.after, &self.reason, &self.stacks);
        write!(
            f,
            "the simulation with seed {seed} failed after {after:?} of virtual time: {reason}\n\n\
             {stacks}"
        )?;
        if let Some(second_run) = &self.second_run {
            return write!(
                f,
                "Seed {seed} did not repeat: {second_run}\n\
                 Something besides the seed steers this test. gonet::sim::virtual_std_clocks!() \
                 seeds HashMap and rand, and makes std's clocks virtual. Otherwise look for a file, a \
                 thread, or state that runs share (see sim::Config::threads)."
            );
        }
        let call = match self.has_delays {
            true => format!("seed({seed}).run(..) on the same sim::Config"),
            false => format!("sim::run_seeded({seed}, ..)"),
        };
        write!(
            f,
            "To replay it, run the test with {SEED_VARIABLE}={seed}, or call {call}. \
             {TRACE_VARIABLE}=1 prints its packets, faults and delays."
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
