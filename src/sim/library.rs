//! What a library calls to behave well inside a simulation.
//!
//! These functions exist without the feature `sim`, which adds the simulations themselves.

use crate::runtime::sim;

/// Whether the caller is inside a simulation. It exists without the feature `sim`.
#[must_use]
pub fn is_active() -> bool {
    sim::is_active()
}

/// A random number, which is not fit for secrets. It exists without the feature `sim`.
///
/// Inside a simulation the seed fixes it, and each host has a sequence of its own, which starts
/// afresh with other numbers after a crash. Use it for jitter, or to seed a generator.
#[must_use]
pub fn random() -> u64 {
    match sim::current() {
        Some(simulation) => simulation.random(),
        None => fastrand::u64(..),
    }
}

/// What a library uses in place of a `static` inside a simulation, or `None` outside one. It exists
/// without the feature `sim`.
///
/// A pool or a channel in a `static` would cross from one simulation to another. This returns a clone
/// of the one value of type `T` that the caller's host has, and calls `init` to make it the first
/// time. Give it a type of your own. If `init` waits, several callers may run it, and the first result
/// is kept. The value is lost if the host crashes, and otherwise dropped when the simulation's
/// function has returned.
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
/// # #[cfg(feature = "sim")]
/// sim::run(|| {
///     queue().0.send(1).unwrap();
///     assert_eq!(queue().0.len(), 1);
///     assert_eq!(sim::Host::new("other").run(queue).0.len(), 0);
/// });
/// assert_eq!(queue().0.len(), 0);
/// ```
pub fn host_local<T: Clone + Send + Sync + 'static>(init: impl FnOnce() -> T) -> Option<T> {
    /// Keeps these apart from gonet's own values of the same type.
    #[derive(Clone)]
    struct HostLocal<T>(T);

    sim::host_local(0, || HostLocal(init())).map(|local| local.0)
}
