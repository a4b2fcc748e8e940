//! Tests that run in virtual time, on a simulated network. It needs the `sim` feature.
//!
//! Inside [`run`], the code under test is unchanged. Its goroutines run on the calling thread, in an
//! order that a seed fixes. Its timers and deadlines follow a clock that jumps ahead whenever every
//! goroutine waits. Its TCP and UDP sockets and its name lookups reach a network of [`Host`]s, whose
//! [`Link`]s can be slow, lossy or cut.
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
//! A goroutine that blocks the thread, or never waits, hangs its simulation. After ten seconds of
//! real time, which is ten times the watchdog's threshold, it is named on standard error with the
//! seed.
//!
//! The guide `docs/testing-your-code.md` has more examples, and lists what is not simulated.

mod config;
mod host;
pub(crate) mod kernel;
mod link;
mod std_clocks;

pub use config::{Config, Failure};
pub use host::Host;
pub use link::Link;

#[doc(inline)]
pub use crate::__virtual_std_clocks as virtual_std_clocks;
#[doc(hidden)]
pub use std_clocks::__clock_gettime;

pub(crate) use host::HostTable;

use crate::runtime;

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
/// If `GONET_SEED` is set, that seed is run in their place.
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
    runtime::sim::wait();
}

/// The seed of the caller's simulation, from which a test can make random inputs of its own.
///
/// # Panics
///
/// Outside a simulation.
#[must_use]
#[track_caller]
pub fn seed() -> u64 {
    runtime::sim::seed()
}

/// Whether the caller is inside a simulation.
#[must_use]
pub fn is_active() -> bool {
    runtime::sim::is_active()
}

/// What a library uses in place of a `static` inside a simulation, or `None` outside one.
///
/// A pool or a channel in a `static` would cross from one simulation to another. This returns a clone
/// of the one value of type `T` that the caller's [`Host`] has, and calls `init` to make it the first
/// time. Give it a type of your own. If `init` waits, several callers may run it, and the first result
/// is kept. The value is dropped when the simulation's function has returned.
///
/// ```
/// use gonet::{sim, sync::Chan};
/// use std::sync::LazyLock;
///
/// #[derive(Clone)]
/// struct Queue(Chan<u32>);
///
/// fn queue() -> Queue {
///     let new = || Queue(Chan::new(8));
///     static REAL: LazyLock<Queue> = LazyLock::new(|| Queue(Chan::new(8)));
///     sim::host_local(new).unwrap_or_else(|| REAL.clone())
/// }
///
/// sim::run(|| {
///     queue().0.send(1).unwrap();
///     assert_eq!(queue().0.len(), 1);
///     assert_eq!(sim::Host::new("other").run(queue).0.len(), 0);
/// });
/// assert_eq!(sim::run(|| queue().0.len()), 0);
/// assert_eq!(queue().0.len(), 0);
/// ```
pub fn host_local<T: Clone + Send + Sync + 'static>(init: impl FnOnce() -> T) -> Option<T> {
    /// Keeps these apart from gonet's own values of the same type.
    #[derive(Clone)]
    struct HostLocal<T>(T);

    let host = is_active().then(runtime::sim::host)?;
    runtime::sim::local(host, || HostLocal(init())).map(|local| local.0)
}
