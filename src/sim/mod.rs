//! Tests that run in virtual time, on a simulated network. It needs the `sim` feature.
//!
//! Use [`Config::max_delay`] with [`Config::explore`] to find races, and [`run`] to assert exact
//! times.
//!
//! The code under test is unchanged. Its goroutines run on one thread, in an order that a seed
//! fixes. Its timers and deadlines follow a clock that jumps ahead whenever every goroutine waits.
//! Its TCP and UDP sockets and its name lookups reach a network of [`Host`]s, whose [`Link`]s can be
//! slow, lossy or cut, and which can crash or pause.
//!
//! ```
//! use gonet::{net, sim, time};
//! use std::time::Duration;
//!
//! sim::run(|| {
//!     let db = sim::Host::new("db");
//!     let _listener = db.run(|| net::listen("tcp", ":5432")).unwrap();
//!     db.disconnect();
//!
//!     let start = time::now();
//!     let error = net::dial_timeout("tcp", "db:5432", Duration::from_secs(30)).unwrap_err();
//!     assert_eq!(error.to_string(), "dial tcp 10.0.0.2:5432: i/o timeout");
//!     assert_eq!(time::since(start), Duration::from_secs(30));
//! });
//! ```
//!
//! Any number of simulations can run at once, beside the real runtime. gonet's objects cannot cross
//! from one to another, so make every channel, context and socket inside the simulation that uses
//! it. The feature changes nothing outside a simulation, so it belongs in `[dev-dependencies]`.
//!
//! The guide `docs/testing-your-code.md` has more examples, and lists what is not simulated.

mod config;
mod delays;
mod explore;
mod hooks;
mod host;
mod interpose;
mod kernel;
mod library;
mod link;
mod run_loop;
mod scheduler;
mod trace;
mod watchdog;

pub use config::{Config, Failure};
pub use host::Host;
pub use library::{host_local, is_active, random};
pub use link::Link;

#[doc(inline)]
pub use crate::__virtual_std_clocks as virtual_std_clocks;
#[doc(hidden)]
pub use interpose::{__clock_gettime, __getrandom};

/// Runs `f` as the first goroutine of a new simulation, and returns its result.
///
/// The seed is the value of the variable `GONET_SEED`, or 0. When `f` returns, the other goroutines
/// run until they have ended or are blocked. Time then passes only for packets that are on their
/// way.
///
/// ```
/// use gonet::{sim, time};
/// use std::time::Duration;
///
/// let slept = sim::run(|| {
///     let start = time::now();
///     time::sleep(Duration::from_secs(3600));
///     time::since(start)
/// });
/// assert_eq!(slept, Duration::from_secs(3600));
/// ```
///
/// # Panics
///
/// With the seed and the stack of each goroutine, if
///
/// - any goroutine panics, whether or not it is joined,
/// - every goroutine is blocked and no timer is set,
/// - a goroutine is still blocked when `f` has returned, or
/// - the simulation reaches a limit of its [`Config`].
///
/// Also if it is called inside a simulation, or if `GONET_SEED` is not a number.
#[doc(alias("synctest", "Test", "bubble"))]
#[track_caller]
pub fn run<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> T {
    Config::new().run(f)
}

/// Like [`run`], with this seed whatever `GONET_SEED` says.
///
/// # Panics
///
/// As `run` does.
#[track_caller]
pub fn run_seeded<T: Send + 'static>(seed: u64, f: impl FnOnce() -> T + Send + 'static) -> T {
    Config::new().seed(seed).run(f)
}

/// Runs `f` in a simulation for each of `seeds`, to find a bug that shows only in some orders.
///
/// The seeds run on all cores, each on a new thread. If `GONET_SEED` is set, that seed is run in
/// their place. A seed that fails is run again, and the report says so if it did not repeat.
///
/// Times stay exact, so this finds the races between events of the same instant. **To find the
/// others, set [`Config::max_delay`].**
///
/// ```
/// use gonet::{go, sim, sync::Mutex};
/// use std::sync::Arc;
///
/// sim::explore(0..100, || {
///     let count = Arc::new(Mutex::new(0));
///     let adders = [1, 2].map(|n| go!([count] *count.lock() += n));
///     adders.into_iter().for_each(|adder| adder.join().unwrap());
///     assert_eq!(*count.lock(), 3);
/// });
/// ```
///
/// # Panics
///
/// As [`run`] does, for the first seed that fails.
#[track_caller]
pub fn explore(seeds: impl IntoIterator<Item = u64>, f: impl Fn() + Send + Sync + 'static) {
    Config::new().explore(seeds, f);
}

/// Waits until every other goroutine of the simulation is blocked. No virtual time passes.
///
/// It is how a test makes sure that something has *not* happened.
///
/// ```
/// use gonet::{go, sim, sync::Chan};
///
/// sim::run(|| {
///     let jobs = Chan::new(0);
///     let worker = go!([jobs] jobs.recv());
///     sim::wait();
///     assert!(!worker.is_finished());
///     jobs.send("job").unwrap();
///     sim::wait();
///     assert!(worker.is_finished());
/// });
/// ```
///
/// # Panics
///
/// Outside a simulation.
#[doc(alias = "Wait")]
#[track_caller]
pub fn wait() {
    scheduler::wait();
}

/// The seed of the caller's simulation, from which a test can make random inputs of its own.
///
/// # Panics
///
/// Outside a simulation.
#[must_use]
#[track_caller]
pub fn seed() -> u64 {
    scheduler::with(|scheduler| scheduler.seed)
}
