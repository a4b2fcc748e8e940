//! Choosing checks, running them, and saying what failed.

use std::collections::BTreeSet;
use std::time::Duration;

use super::Check;
use super::rig::{Rig, Round};
use crate::net::{Conn, DynConn, Result};

/// Runs the default [`Suite`] on pairs from `make_pair`.
///
/// # Panics
///
/// If a check fails. The message names each that did, and what went wrong.
#[doc(alias = "TestConn")]
#[track_caller]
pub fn test_conn<A: Conn, B: Conn>(make_pair: impl FnMut() -> Result<(A, B)>) {
    Suite::new().test(make_pair);
}

/// A choice of [`Check`]s.
///
/// ```
/// use gonet::net;
/// use gonet::nettest::{Check, Suite};
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let failures = Suite::new().only(Check::PingPong).include(Check::ContextRun).run(|| {
///     let dialled = net::dial("tcp", &listener.addr().to_string())?;
///     Ok((dialled, listener.accept()?))
/// });
/// assert_eq!(failures, []);
/// # Ok::<(), net::Error>(())
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Suite {
    checks: BTreeSet<Check>,
    patience: Duration,
}

impl Suite {
    /// Every check but [`Check::ContextRun`].
    pub fn new() -> Self {
        let all = Self {
            checks: Check::ALL.iter().copied().collect(),
            patience: Duration::from_secs(30),
        };
        all.skip(Check::ContextRun)
    }

    /// Adds `check`.
    pub fn include(mut self, check: Check) -> Self {
        self.checks.insert(check);
        self
    }

    /// Leaves `check` out, for a conn that does not promise what it asks.
    pub fn skip(mut self, check: Check) -> Self {
        self.checks.remove(&check);
        self
    }

    /// Leaves out all but `check`.
    pub fn only(mut self, check: Check) -> Self {
        self.checks = [check].into();
        self
    }

    /// How long a check may take before it counts as hung: 30 seconds, unless it is set here.
    pub fn patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    /// Runs the checks on pairs from `make_pair`, and returns those that failed.
    ///
    /// A panic in a conn is a failure. A check that hangs is the last to run, since its calls may
    /// be holding up a worker.
    #[must_use]
    pub fn run<A: Conn, B: Conn>(
        &self,
        mut make_pair: impl FnMut() -> Result<(A, B)>,
    ) -> Vec<Failure> {
        let mut failures = Vec::new();
        for &check in &self.checks {
            let outcome = Round::BOTH.into_iter().try_for_each(|round| {
                let (first, second) =
                    make_pair().map_err(|error| (format!("cannot make a pair: {error}"), false))?;
                Rig::new(round, DynConn::new(first), DynConn::new(second))
                    .supervise(check.body(), self.patience)
                    .map_err(|fault| (format!("{} ({round})", fault.what), fault.hung))
            });
            if let Err((reason, hung)) = outcome {
                failures.push(Failure { check, reason });
                if hung {
                    break;
                }
            }
        }
        failures
    }

    /// Like [`run`](Self::run), for a `#[test]`.
    ///
    /// # Panics
    ///
    /// If a check fails. The message names each that did, and what went wrong.
    #[track_caller]
    pub fn test<A: Conn, B: Conn>(&self, make_pair: impl FnMut() -> Result<(A, B)>) {
        let failures: Vec<_> = self.run(make_pair).iter().map(Failure::to_string).collect();
        assert!(
            failures.is_empty(),
            "the conn fails nettest:\n  {}",
            failures.join("\n  ")
        );
    }
}

impl Default for Suite {
    fn default() -> Self {
        Self::new()
    }
}

/// A check that a conn did not pass.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{check:?}: {reason}")]
#[non_exhaustive]
pub struct Failure {
    /// Which check.
    pub check: Check,
    /// What went wrong, on which end.
    pub reason: String,
}
