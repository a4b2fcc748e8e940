//! Names with several addresses: staggered attempts, their shares of the time, and their errors.

use std::net::IpAddr;
use std::panic::{self, AssertUnwindSafe};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use std::{io, iter};

use gonet::context::Context;
use gonet::net::{self, Addr, Dialer};

use crate::common::{
    HOUR, LATE, eventually, from_both, has_ipv6, in_child, ms, open_descriptors, panic_message,
    skip, spawn, tcp_listener, watchdog,
};
use crate::host::State::{Live, Refusing, Stalled};
use crate::host::{Host, dialer_for};

fn attempts(error: &net::Error) -> Vec<String> {
    error.attempts().iter().map(ToString::to_string).collect()
}

#[test]
fn a_silent_address_holds_up_the_next_for_only_the_delay() {
    from_both(|| {
        let host = Host::new(&[Stalled, Refusing, Live]);
        let start = Instant::now();
        let conn = host.dialer().dial("tcp", &host.address()).unwrap();
        assert!((ms(300)..LATE).contains(&start.elapsed()));
        assert_eq!(conn.remote_addr(), host.addr(2));
    });
}

#[test]
fn a_failure_starts_the_next_attempt_at_once_and_a_success_starts_no_more() {
    from_both(|| {
        for delay in [Some(HOUR), Some(Duration::MAX), None] {
            let host = Host::new(&[Refusing, Refusing, Live, Live]);
            host.dialer()
                .fallback_delay(delay)
                .dial("tcp", &host.address())
                .unwrap();
            assert_eq!(host.attempts(), [0, 1, 2].map(|index| host.addr(index)));
        }
    });
}

#[test]
fn the_error_is_the_first_addresses_and_holds_them_all() {
    from_both(|| {
        for delay in [Some(Duration::ZERO), None] {
            let host = Host::new(&[Refusing; 3]);
            let error = host
                .dialer()
                .fallback_delay(delay)
                .dial("tcp", &host.address())
                .unwrap_err();
            let refusal =
                |index| format!("dial tcp {}: connect: connection refused", host.addr(index));
            assert_eq!(error.to_string(), refusal(0));
            assert_eq!(attempts(&error), [0, 1, 2].map(refusal));
        }
    });
}

#[test]
fn a_cancel_is_the_error_and_an_earlier_refusal_is_still_there() {
    from_both(|| {
        for delay in [Some(HOUR), None] {
            let host = Host::new(&[Refusing, Stalled, Live]);
            let (ctx, cancel) = Context::background().with_cancel();
            let (dialer, address) = (host.dialer().fallback_delay(delay), host.address());
            let dial = spawn(move || ctx.run(|| dialer.dial("tcp", &address)));
            eventually("the second attempt starts", || host.attempts().len() == 2);
            cancel.cancel();

            let error = dial.join().unwrap().unwrap_err();
            let expected = [
                format!("dial tcp {}: connect: connection refused", host.addr(0)),
                format!("dial tcp {}: operation was canceled", host.addr(1)),
            ];
            assert_eq!(attempts(&error), expected);
            assert_eq!(error.to_string(), expected[1]);
        }
    });
}

#[test]
fn a_race_that_runs_out_of_time_is_a_timeout_whoever_set_the_limit() {
    from_both(|| {
        let host = Host::new(&[Stalled, Refusing, Stalled]);
        let dialer = host.dialer().fallback_delay(ms(1));
        let (ctx, _) = Context::background().with_timeout(ms(60));
        for result in [
            dialer.dial_context(&ctx, "tcp", &host.address()),
            dialer.timeout(ms(60)).dial("tcp", &host.address()),
        ] {
            let error = result.unwrap_err();
            assert!(error.is_deadline_exceeded(), "{error}");
        }
    });
}

#[test]
fn the_losers_are_closed_when_the_dial_returns_even_if_they_connected() {
    in_child(|| {
        from_both(|| {
            let host = Host::new(&[Stalled, Live, Live, Stalled, Live]);
            let dialer = host.dialer().fallback_delay(Duration::ZERO);
            // The first dial starts the pollers, whose descriptors stay.
            dialer.dial("tcp", &host.address()).unwrap();
            let before = open_descriptors();
            for _ in 0..20 {
                let _conn = dialer.dial("tcp", &host.address()).unwrap();
                assert_eq!(open_descriptors(), before + 1);
            }
        });
    });
}

#[test]
fn sixteen_attempts_are_the_most_in_progress() {
    from_both(|| {
        let host = Host::new(&[Stalled; 20]);
        let (ctx, cancel) = Context::background().with_cancel();
        let (dialer, address) = (host.dialer().fallback_delay(Duration::ZERO), host.address());
        let dial = spawn(move || dialer.dial_context(&ctx, "tcp", &address));
        eventually("the attempts start", || host.attempts().len() >= 16);
        gonet::time::sleep(ms(30));
        cancel.cancel();
        assert_eq!(dial.join().unwrap().unwrap_err().attempts().len(), 16);
    });
}

#[test]
fn a_silent_address_gives_way_when_its_share_of_the_time_is_spent() {
    watchdog(|| {
        let states: Vec<_> = iter::once(Stalled).chain([Live; 19]).collect();
        let host = Host::new(&states);
        let dialer = host
            .dialer()
            .fallback_delay(None)
            .timeout(Duration::from_secs(40));
        let start = Instant::now();
        let conn = dialer.dial("tcp", &host.address()).unwrap();
        assert!((Duration::from_secs(2)..LATE).contains(&start.elapsed()));
        assert_eq!(conn.remote_addr(), host.addr(1));
    });
}

/// The IP address and the hours given to each attempt on `ips`, which all fail before connecting.
fn plan(
    ips: &[&str],
    dial: impl FnOnce(Dialer) -> net::Result<net::DynConn>,
) -> Vec<(String, u64)> {
    let plan = Arc::new(Mutex::new(Vec::new()));
    let seen = Arc::clone(&plan);
    let dialer = dialer_for(ips.iter().map(|ip| ip.parse::<IpAddr>().unwrap()));
    let dialer = dialer
        .fallback_delay(HOUR)
        .control_context(move |ctx, _, addr, _| {
            let left = ctx.deadline().unwrap() - Instant::now();
            let ip = addr.socket_addr().unwrap().ip().to_string();
            seen.lock()
                .unwrap()
                .push((ip, left.as_secs().div_ceil(HOUR.as_secs())));
            Err(io::Error::other("only looking"))
        });
    dial(dialer).unwrap_err();
    plan.lock().unwrap().clone()
}

#[test]
fn ip_versions_take_turns_and_each_shares_out_the_whole_time() {
    if !has_ipv6() {
        return skip("no IPv6");
    }
    from_both(|| {
        let ips = ["::1", "::", "127.0.0.1", "127.0.0.2", "127.0.0.3"];
        let expected = [
            ("::1", 6),
            ("127.0.0.1", 4),
            ("::", 12),
            ("127.0.0.2", 6),
            ("127.0.0.3", 12),
        ];
        let expected = expected.map(|(ip, hours)| (ip.to_owned(), hours));
        assert_eq!(
            plan(&ips, |dialer| dialer
                .timeout(12 * HOUR)
                .dial("tcp", "many.test:0")),
            expected
        );

        let (ctx, cancel) = Context::background().with_timeout(12 * HOUR);
        assert_eq!(
            plan(&ips, |dialer| ctx.run(|| dialer.dial("tcp", "many.test:0"))),
            expected
        );
        cancel.cancel();
    });
}

#[test]
fn a_losers_hook_is_told_through_its_context() {
    from_both(|| {
        let host = Host::new(&[Live, Live]);
        let slow = host.addr(0);
        let dialer = host
            .dialer()
            .fallback_delay(ms(1))
            .control_context(move |ctx, _, addr, _| {
                if *addr == slow {
                    ctx.done().recv();
                }
                Ok(())
            });
        assert_eq!(
            dialer.dial("tcp", &host.address()).unwrap().remote_addr(),
            host.addr(1)
        );
    });
}

#[test]
fn a_panic_in_a_racing_hook_reaches_the_caller() {
    from_both(|| {
        let host = Host::new(&[Stalled, Live]);
        let second = host.addr(1);
        let dialer = host
            .dialer()
            .fallback_delay(ms(1))
            .control(move |_, addr, _| {
                assert!(*addr != second, "the hook gave up");
                Ok(())
            });
        let dial = AssertUnwindSafe(|| dialer.dial("tcp", &host.address()));
        assert_eq!(
            panic_message(&panic::catch_unwind(dial).unwrap_err()),
            "the hook gave up"
        );
    });
}

#[test]
fn a_literal_address_is_dialled_with_no_goroutine_and_no_lookup() {
    in_child(|| {
        let listener = tcp_listener();
        let dialer = dialer_for([]).timeout(HOUR).control(|_, _: &Addr, _| {
            assert_eq!(gonet::num_goroutine(), 0);
            Ok(())
        });
        dialer.dial("tcp", &listener.addr().to_string()).unwrap();
    });
}
