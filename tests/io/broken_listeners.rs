//! `nettest` fails a listener that is broken, and says how.

use std::time::Instant;

use gonet::net::{self, DynConn, Error, Listener, PipeListener};
use gonet::nettest::{Check, Suite};
use gonet::runtime;
use gonet::sync::Mutex;

use crate::common::ms;

/// The failures of a `PipeListener`, `self.0`, that has some methods replaced and keeps conns in
/// `self.1`.
macro_rules! failures {
    ($suite:expr, $(fn $name:ident $args:tt -> $out:ty $body:block $(,)?)+) => {{
        struct Broken(PipeListener, #[allow(dead_code)] Mutex<Vec<DynConn>>);

        impl Listener for Broken {
            gonet::embed!(Listener from self.0, except $($name),+);

            $(fn $name $args -> $out $body)+
        }

        let failures = $suite.run_listener(|| {
            let inner = PipeListener::new(64);
            Ok((Broken(inner.clone(), Mutex::default()), move || inner.dial(), || ()))
        });
        format!("{failures:?}")
    }};
}

fn only(check: Check) -> Suite {
    Suite::new().only(check)
}

#[track_caller]
fn assert_has(failures: &str, reason: &str) {
    assert!(failures.contains(reason), "{failures}");
}

#[test]
fn a_close_that_wakes_nobody_is_caught() {
    for check in [Check::ListenerClose, Check::ListenerQueuedClients] {
        let failures = failures!(
            only(check).patience(ms(300)),
            fn close(&self) -> net::Result<()> {
                Ok(())
            }
        );
        assert_has(&failures, "waited 300ms for ");
    }
}

#[test]
fn a_close_that_accept_does_not_report_as_one_is_caught() {
    let failures = failures!(
        only(Check::ListenerClose),
        fn accept(&self) -> net::Result<DynConn> {
            self.0.accept().map_err(|_| Error::other("session over"))
        }
    );
    assert_has(&failures, "gave `session over`, not `Error::closed`");
}

#[test]
fn a_close_that_ends_accepted_conns_is_caught() {
    let failures = failures!(
        only(Check::ListenerAcceptedConns),
        fn accept(&self) -> net::Result<DynConn> {
            self.0
                .accept()
                .inspect(|conn| self.1.lock().push(conn.clone()))
        },
        fn close(&self) -> net::Result<()> {
            self.1.lock().iter().try_for_each(DynConn::close)?;
            self.0.close()
        }
    );
    assert_has(&failures, "closed");
}

#[test]
fn a_client_that_is_dropped_is_caught() {
    for check in [Check::ListenerAccept, Check::ListenerConcurrentAccepts] {
        let failures = failures!(
            only(check).patience(ms(300)),
            fn accept(&self) -> net::Result<DynConn> {
                self.0.accept().and_then(|_| self.0.accept())
            }
        );
        assert_has(&failures, &format!("{check:?}"));
    }
}

#[test]
fn a_deadline_that_cannot_be_cleared_is_caught() {
    let failures = failures!(
        only(Check::ListenerDeadline),
        fn set_deadline(&self, t: Option<Instant>) -> net::Result<()> {
            self.0.set_deadline(t.or(Some(Instant::now())))
        }
    );
    assert_has(&failures, "ListenerDeadline");
}

#[test]
fn an_accept_that_ignores_the_context_is_caught() {
    let failures = failures!(
        only(Check::ListenerContextRun).patience(ms(300)),
        fn accept(&self) -> net::Result<DynConn> {
            runtime::scope(|scope| scope.go(|| self.0.accept()).join().unwrap())
        }
    );
    assert_has(&failures, "waited 300ms for ");
}

#[test]
fn a_lone_check_for_conns_does_not_pass_a_listener_untested() {
    let failures = failures!(
        only(Check::PingPong),
        fn close(&self) -> net::Result<()> {
            self.0.close()
        }
    );
    assert_has(&failures, "does not apply");
}
