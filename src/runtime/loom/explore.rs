//! Running a scenario once for each way in which its threads can interleave.
//!
//! Besides a scenario's assertions, loom fails a run that deadlocks, which is how a lost wake
//! shows, and one in which two threads reach a cell with no order between them.

use crate::runtime::netpoll::loom_kernel;

/// Explores the runs that have at most three preemptions.
pub(crate) fn explore(scenario: impl Fn() + Send + Sync + 'static) {
    explore_with(3, scenario);
}

/// `LOOM_MAX_PREEMPTIONS` overrides `preemptions`.
pub(crate) fn explore_with(preemptions: usize, scenario: impl Fn() + Send + Sync + 'static) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(preemptions);
    builder.check(move || loom_kernel::boot(&scenario));
}
