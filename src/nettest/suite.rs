//! The list of checks: choosing among them, running them, and saying what failed.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::conn;
use super::listener::{self, Server};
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
        if bodies.is_empty()
            && self.checks.len() == 1
            && let Some(&check) = self.checks.first()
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

macro_rules! checks {
    (
        conns { $($(#[$doc:meta])* $name:ident => $body:path,)* }
        listeners { $($(#[$l_doc:meta])* $l_name:ident => $l_body:path,)* }
    ) => {
        /// One thing that a conn must do, or a listener if its name begins with `Listener`.
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Check {
            $($(#[$doc])* $name,)*
            $($(#[$l_doc])* $l_name,)*
        }

        impl Check {
            pub(super) const ALL: &[Self] = &[$(Self::$name,)* $(Self::$l_name,)*];

            pub(super) fn of_conn(self) -> Option<fn(&Rig) -> Outcome> {
                match self {
                    $(Self::$name => Some($body),)*
                    _ => None,
                }
            }

            pub(super) fn of_listener(self) -> Option<fn(&Rig<Server>) -> Outcome> {
                match self {
                    $(Self::$l_name => Some($l_body),)*
                    _ => None,
                }
            }
        }
    };
}

checks! {
    conns {
        /// What is written before a close arrives unchanged, and then the stream ends.
        BasicIo => conn::basic_io,
        /// Small messages go back and forth, with none left in a buffer.
        PingPong => conn::ping_pong,
        /// A vectored write sends all of its buffers, in order.
        VectoredWrite => conn::vectored_write,
        /// Writes that are made at the same time are not interleaved.
        WholeWrites => conn::whole_writes,
        /// Readers that race with short deadlines get only timeouts, and lose no byte.
        RacyRead => conn::racy_read,
        /// Writers that race with short deadlines get only timeouts.
        RacyWrite => conn::racy_write,
        /// A deadline that has passed fails every call, even with data waiting. Clearing it lets
        /// reads succeed again.
        PastDeadline => conn::past_deadline,
        /// Setting the deadline to now ends calls that are blocked.
        PresentDeadline => conn::present_deadline,
        /// A deadline ends blocked calls when it comes, and never before.
        FutureDeadline => conn::future_deadline,
        /// Extending or clearing a deadline keeps a blocked read waiting.
        ExtendedDeadline => conn::extended_deadline,
        /// The deadline of one direction does not affect the other.
        SeparateDeadlines => conn::separate_deadlines,
        /// A write that times out says exactly how far it got, and can be resumed from there.
        ResumedWrite => conn::resumed_write,
        /// A close fails blocked and later calls, and is reported in place of a passed deadline.
        Close => conn::close,
        /// `close_write` is unsupported, or ends the peer's stream and lets the peer reply.
        HalfClose => conn::half_close,
        /// All methods can be called at once.
        ConcurrentMethods => conn::concurrent_methods,
        /// [`Context::run`](crate::context::Context::run) ends blocked calls, and reading goes on
        /// afterwards. It runs only if it is [included](Suite::include).
        ContextRun => conn::context_run,
        /// A read that fails has read nothing: data comes first, and the error with a later call.
        FailedRead => conn::failed_read,
        /// An abort fails blocked and later calls, as a close does.
        Abort => conn::abort,
    }
    listeners {
        /// Clients are accepted one after another, each on a conn that is connected to it.
        ListenerAccept => listener::accept,
        /// With many accepts and dials at once, each client is accepted exactly once.
        ListenerConcurrentAccepts => listener::concurrent_accepts,
        /// A close fails all blocked and later accepts with an error that
        /// [`is_closed`](crate::net::Error::is_closed), even after the deadline.
        ListenerClose => listener::close,
        /// Conns that were accepted stay open after the listener's close.
        ListenerAcceptedConns => listener::accepted_conns,
        /// A close ends the wait of a client that has not been accepted.
        ListenerQueuedClients => listener::queued_clients,
        /// `set_deadline` is unsupported, or ends blocked and later accepts, never early, and loses
        /// no client.
        ListenerDeadline => listener::deadline,
        /// [`Context::run`](crate::context::Context::run) ends a blocked accept, and accepting goes on
        /// afterwards. It runs only if it is [included](Suite::include).
        ListenerContextRun => listener::context_run,
    }
}
