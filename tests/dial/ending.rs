//! Timeouts, deadlines and contexts, and what they leave behind.

use std::net::Shutdown;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::net::{self, DialFn, Dialer, DynConn, Resolver};
use gonet::sync::Chan;
use gonet::time;
use socket2::Socket;

use crate::common::{
    Child, HOUR, LATE, Scenario, also_simulated, blocked, from_both, in_child, ms, on_goroutine,
    open_descriptors, past, spawn, stalled_listener, tcp_listener, tcp_pair,
};

fn dial_under(ctx: &Context, address: impl ToString) -> net::Result<DynConn> {
    Dialer::new().dial_context(ctx, "tcp", &address.to_string())
}

#[test]
fn a_dial_that_gets_no_answer_times_out() {
    also_simulated(|| {
        let mut go = Scenario::new("dial-timeout-backlog");
        let port = stalled_listener();

        let start = Instant::now();
        go.status(&net::dial_timeout("tcp", &port.addr.to_string(), ms(100)));
        assert!((ms(100)..LATE).contains(&start.elapsed()));

        let (ctx, _) = Context::background().with_timeout(ms(100));
        go.status(&dial_under(&ctx, port.addr));
        assert!(ctx.err().is_some());
    });
}

#[test]
fn the_earliest_limit_holds() {
    from_both(|| {
        let port = stalled_listener();
        for limits in [
            [ms(20), HOUR, HOUR],
            [HOUR, ms(20), HOUR],
            [HOUR, HOUR, ms(20)],
        ] {
            let start = Instant::now();
            let dialer = Dialer::new()
                .timeout(limits[0])
                .deadline(time::from_now(limits[1]));
            let (ctx, cancel) = Context::background().with_timeout(limits[2]);
            let error = dialer
                .dial_context(&ctx, "tcp", &port.addr.to_string())
                .unwrap_err();
            assert!(error.is_deadline_exceeded(), "{error}");
            assert!((ms(20)..LATE).contains(&start.elapsed()));
            cancel.cancel();
        }
    });
}

#[test]
fn an_expired_context_is_always_done_by_the_time_of_its_error() {
    from_both(|| {
        let port = stalled_listener();
        for micros in (0..2000).step_by(40) {
            let (ctx, _) = Context::background().with_timeout(Duration::from_micros(micros));
            let error = dial_under(&ctx, port.addr).unwrap_err();
            assert!(ctx.err().is_some());
            assert_eq!(
                error.to_string(),
                format!("dial tcp {}: i/o timeout", port.addr)
            );
        }
    });
}

#[test]
fn cancelling_ends_a_blocked_dial() {
    also_simulated(|| {
        let port = stalled_listener();
        let (ctx, cancel) = Context::background().with_cancel();
        let dial = blocked(move || dial_under(&ctx, port.addr));
        cancel.cancel();
        Scenario::new("dial-cancel-blocked").status(&dial.join().unwrap());
    });
}

#[test]
fn a_cancelled_context_dials_nothing() {
    also_simulated(|| {
        let listener = tcp_listener();
        let (ctx, cancel) = Context::background().with_cancel();
        cancel.cancel_with_cause(std::io::Error::other("a cause of the caller's own"));
        Scenario::new("dial-cancelled-context").status(&dial_under(&ctx, listener.addr()));

        listener.set_deadline(time::from_now(ms(20))).unwrap();
        assert!(listener.accept().unwrap_err().is_timeout());
    });
}

#[test]
fn a_limit_that_has_passed_fails_even_a_dial_that_would_succeed() {
    also_simulated(|| {
        let mut go = Scenario::new("dial-expired");
        let listener = tcp_listener();
        let address = listener.addr().to_string();
        go.status(&dial_under(
            &Context::background().with_deadline(past()).0,
            &address,
        ));
        go.status(&Dialer::new().deadline(past()).dial("tcp", &address));
        go.status(&Dialer::new().timeout(Duration::ZERO).dial("tcp", &address));
    });
}

#[test]
fn a_huge_timeout_is_no_limit() {
    from_both(|| {
        let listener = tcp_listener();
        for timeout in [Duration::MAX, Duration::from_secs(u64::MAX / 10)] {
            net::dial_timeout("tcp", &listener.addr().to_string(), timeout).unwrap();
        }
    });
}

/// Dials with a limit that grows until the machine is quick enough, and waits until it has passed.
fn outlive_the_limit(dial: impl Fn(Duration) -> net::Result<DynConn>) -> DynConn {
    let mut limits = (0..10).map(|doublings| ms(50 << doublings));
    let (conn, limit) = limits
        .find_map(|limit| Some((dial(limit).ok()?, limit)))
        .unwrap();
    time::sleep(limit);
    conn
}

#[test]
fn a_conn_outlives_the_context_and_the_timeout_of_its_dial() {
    also_simulated(|| {
        let listener = tcp_listener();
        let conn = outlive_the_limit(|limit| {
            let (ctx, cancel) = Context::background().with_timeout(limit);
            dial_under(&ctx, listener.addr()).inspect(|_| cancel.cancel())
        });
        Scenario::new("dial-context-ends-later").count(conn.write(b"hello"));

        let address = listener.addr().to_string();
        let conn = outlive_the_limit(|limit| net::dial_timeout("tcp", &address, limit));
        assert_eq!(conn.write(b"hello").unwrap(), 5);
    });
}

#[test]
fn an_enclosing_context_ends_every_form_of_dial() {
    from_both(|| {
        let port = stalled_listener();
        let forms: [fn(&str) -> net::Result<()>; 3] = [
            |address| net::dial("tcp", address).map(drop),
            |address| net::dial_tcp("tcp", None, address.parse().unwrap()).map(drop),
            |address| dial_under(&Context::background().with_cancel().0, address).map(drop),
        ];
        for dial in forms {
            let (ctx, cancel) = Context::background().with_cancel();
            let call = blocked(move || ctx.run(|| dial(&port.addr.to_string())));
            cancel.cancel();
            assert!(call.join().unwrap().unwrap_err().is_canceled());
        }
    });
}

#[test]
fn a_dial_function_that_ignores_its_context_still_ends_with_it() {
    from_both(|| {
        let port = stalled_listener();
        let careless = DialFn::new(|_, network, address| net::dial(network, address));
        for dial in [careless, DialFn::default()] {
            let (ctx, _) = Context::background().with_timeout(ms(10));
            assert!(
                dial.dial(&ctx, "tcp", &port.addr.to_string())
                    .unwrap_err()
                    .is_timeout()
            );
        }
    });
}

#[test]
fn the_timeout_covers_the_lookup() {
    from_both(|| {
        let release = Chan::<()>::new(0);
        let released = release.receiver();
        let stuck = Resolver::from_fn(move |_| {
            released.recv();
            Ok(Vec::new())
        });
        let dialer = Dialer::new().resolver(stuck).timeout(ms(30));
        let error = dialer.dial("tcp", "slow.test:80").unwrap_err();
        assert_eq!(error.to_string(), "dial tcp: lookup slow.test: i/o timeout");
        assert!(error.is_timeout());
        release.close();
    });
}

#[test]
fn a_cancel_at_the_instant_of_connecting_gives_a_usable_conn_or_leaves_nothing() {
    in_child(|| {
        // Starts the pollers, whose descriptors stay.
        on_goroutine(|| drop(tcp_pair()));
        let before = open_descriptors();
        from_both(|| {
            for _ in 0..200 {
                let listener = tcp_listener();
                let (ctx, cancel) = Context::background().with_cancel();
                let canceller = spawn(move || cancel.cancel());
                let dialled = dial_under(&ctx, listener.addr());
                canceller.join().unwrap();
                match dialled {
                    Ok(conn) => {
                        conn.write(b"!").unwrap();
                        assert_eq!(listener.accept().unwrap().read(&mut [0; 8]).unwrap(), 1);
                    }
                    Err(error) => assert!(error.is_canceled(), "{error}"),
                }
            }
        });
        assert_eq!(open_descriptors(), before);
    });
}

#[test]
fn a_wake_with_no_error_is_not_taken_for_a_connection() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let port = stalled_listener();
            let copy = Arc::new(OnceLock::new());
            let kept = Arc::clone(&copy);
            let dialer = Dialer::new().control(move |_, _, fd| {
                kept.set(Socket::from(fd.try_clone_to_owned()?)).unwrap();
                Ok(())
            });
            let (ctx, cancel) = Context::background().with_cancel();
            let dial = blocked(move || dialer.dial_context(&ctx, "tcp", &port.addr.to_string()));

            // The dial cannot run between these, so it finds a writable socket with no error.
            let socket = copy.get().unwrap();
            socket.shutdown(Shutdown::Both).unwrap();
            assert!(socket.take_error().unwrap().is_some());

            time::sleep(ms(50));
            cancel.cancel();
            assert!(dial.join().unwrap().unwrap_err().is_canceled());
        });
    });
}
