//! Choosing checks, running them, and saying what failed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::Check;
use super::listening::Server;
use super::rig::{Fault, Outcome, Pair, Rig, Round};
use crate::net::{Conn, DynConn, DynListener, Error, Listener, Result};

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

/// Runs the default [`Suite`] on listeners from `listen`, which returns a new listener and a
/// function that connects to it.
///
/// ```
/// use gonet::{net, nettest};
///
/// nettest::test_listener(|| {
///     let listener = net::listen("tcp", "127.0.0.1:0")?;
///     let address = listener.addr().to_string();
///     Ok((listener, move || net::dial("tcp", &address)))
/// });
/// ```
///
/// # Panics
///
/// If a check fails. The message names each that did, and what went wrong.
#[track_caller]
pub fn test_listener<L, D, C>(mut listen: impl FnMut() -> Result<(L, D)>)
where
    L: Listener,
    D: Fn() -> Result<C> + Send + Sync + 'static,
    C: Conn,
{
    Suite::new().test_listener(|| listen().map(|(listener, dial)| (listener, dial, || ())));
}

/// A choice of [`Check`]s. A run on conns takes those for conns, and a run on listeners the others.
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
    /// Every check but [`Check::ContextRun`] and [`Check::ListenerContextRun`].
    pub fn new() -> Self {
        let all = Self {
            checks: Check::ALL.iter().copied().collect(),
            patience: Duration::from_secs(30),
        };
        all.skip(Check::ContextRun).skip(Check::ListenerContextRun)
    }

    /// Adds `check`.
    pub fn include(mut self, check: Check) -> Self {
        self.checks.insert(check);
        self
    }

    /// Leaves `check` out, for a conn or a listener that does not promise what it asks.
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
        self.run_with_teardown(|| make_pair().map(|(first, second)| (first, second, || ())))
    }

    /// Like [`run`](Self::run), for a `#[test]`.
    ///
    /// # Panics
    ///
    /// If a check fails. The message names each that did, and what went wrong.
    #[track_caller]
    pub fn test<A: Conn, B: Conn>(&self, make_pair: impl FnMut() -> Result<(A, B)>) {
        assert_none("conn", &self.run(make_pair));
    }

    /// Like [`run`](Self::run), with a third value beside each pair: a function that releases what
    /// the pair is built on, such as the session of two multiplexed streams.
    ///
    /// It is called once, before the next pair is made, whether or not the check passed. After a
    /// check that passed, both ends have been closed by then. If it panics or hangs, the check fails.
    #[doc(alias("MakePipe", "stop"))]
    #[must_use]
    pub fn run_with_teardown<A: Conn, B: Conn, T: FnOnce() + Send + 'static>(
        &self,
        mut make_pair: impl FnMut() -> Result<(A, B, T)>,
    ) -> Vec<Failure> {
        self.run_each(Check::of_conn, |check, round| {
            let (first, second, teardown) = make_pair().map_err(cannot_make("pair"))?;
            let (first, second) = (DynConn::new(first), DynConn::new(second));
            let (conn, peer, name) = match round {
                Round::Goroutines => (first, second, "the first end from goroutines"),
                Round::Threads => (second, first, "the second end from threads"),
            };
            let rig = Rig::new(round, Pair { conn, peer });
            let checked = rig.supervise(self.patience, move |rig| rig.check_conn(check));
            if checked.is_err() {
                rig.start_closing(rig.ends());
            }
            checked.and(self.tear_down(teardown)).map_err(testing(name))
        })
    }

    /// Like [`run_with_teardown`](Self::run_with_teardown), for a `#[test]`.
    ///
    /// # Panics
    ///
    /// If a check fails. The message names each that did, and what went wrong.
    #[track_caller]
    pub fn test_with_teardown<A: Conn, B: Conn, T: FnOnce() + Send + 'static>(
        &self,
        make_pair: impl FnMut() -> Result<(A, B, T)>,
    ) {
        assert_none("conn", &self.run_with_teardown(make_pair));
    }

    /// Runs the checks for listeners, and returns those that failed.
    ///
    /// `listen` returns a new listener, a function that connects to it, and a function for the
    /// [teardown](Self::run_with_teardown), which can be `|| ()`.
    #[must_use]
    pub fn run_listener<L, D, C, T>(
        &self,
        mut listen: impl FnMut() -> Result<(L, D, T)>,
    ) -> Vec<Failure>
    where
        L: Listener,
        D: Fn() -> Result<C> + Send + Sync + 'static,
        C: Conn,
        T: FnOnce() + Send + 'static,
    {
        self.run_each(Check::of_listener, |check, round| {
            let (listener, dial, teardown) = listen().map_err(cannot_make("listener"))?;
            let server = Server {
                listener: DynListener::new(listener),
                dial: Arc::new(move || dial().map(DynConn::new)),
            };
            let name = match round {
                Round::Goroutines => "from goroutines",
                Round::Threads => "from threads",
            };
            let rig = Rig::new(round, server);
            let checked = rig.supervise(self.patience, move |rig| rig.check_listener(check));
            if checked.is_err() {
                rig.close_listener();
            }
            checked.and(self.tear_down(teardown)).map_err(testing(name))
        })
    }

    /// Like [`run_listener`](Self::run_listener), for a `#[test]`.
    ///
    /// # Panics
    ///
    /// If a check fails. The message names each that did, and what went wrong.
    #[track_caller]
    pub fn test_listener<L, D, C, T>(&self, listen: impl FnMut() -> Result<(L, D, T)>)
    where
        L: Listener,
        D: Fn() -> Result<C> + Send + Sync + 'static,
        C: Conn,
        T: FnOnce() + Send + 'static,
    {
        assert_none("listener", &self.run_listener(listen));
    }

    /// Runs both rounds of each chosen check that `body_of` has a body for.
    fn run_each<B: Copy>(
        &self,
        body_of: fn(Check) -> Option<B>,
        mut run_round: impl FnMut(B, Round) -> std::result::Result<(), Fault>,
    ) -> Vec<Failure> {
        let bodies = self
            .checks
            .iter()
            .filter_map(|&check| Some((check, body_of(check)?)));
        let bodies = Vec::from_iter(bodies);
        // Otherwise `only` with a check of the other kind would pass without testing anything.
        if let (true, 1, Some(&check)) = (bodies.is_empty(), self.checks.len(), self.checks.first())
        {
            let reason = "it does not apply to what is being tested".to_owned();
            return vec![Failure { check, reason }];
        }
        let mut failures = Vec::new();
        for (check, body) in bodies {
            let mut rounds = Round::BOTH.into_iter();
            if let Err(fault) = rounds.try_for_each(|round| run_round(body, round)) {
                failures.push(Failure {
                    check,
                    reason: fault.what,
                });
                if fault.hung {
                    break;
                }
            }
        }
        failures
    }

    /// It has a thread, since a check that hung may be holding up a worker.
    fn tear_down(
        &self,
        teardown: impl FnOnce() + Send + 'static,
    ) -> std::result::Result<(), Fault> {
        let rig = Rig::new(Round::Threads, ());
        rig.awaiting("the teardown to return");
        rig.supervise(self.patience, |_| -> Outcome {
            teardown();
            Ok(())
        })
    }
}

fn cannot_make(subject: &str) -> impl Fn(Error) -> Fault {
    move |error| Fault {
        what: format!("cannot make a {subject}: {error}"),
        hung: false,
    }
}

fn testing(round: &str) -> impl Fn(Fault) -> Fault {
    move |fault| Fault {
        what: format!("{} (testing {round})", fault.what),
        ..fault
    }
}

#[track_caller]
fn assert_none(subject: &str, failures: &[Failure]) {
    let lines = Vec::from_iter(failures.iter().map(Failure::to_string));
    assert!(
        lines.is_empty(),
        "the {subject} fails nettest:\n  {}",
        lines.join("\n  ")
    );
}

impl Default for Suite {
    fn default() -> Self {
        Self::new()
    }
}

/// A check that a conn or a listener did not pass.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{check:?}: {reason}")]
#[non_exhaustive]
pub struct Failure {
    /// Which check.
    pub check: Check,
    /// What went wrong, and in which round.
    pub reason: String,
}
