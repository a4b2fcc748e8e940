//! `Context::run`, on TCP.

use std::io::{BufRead, BufReader};
use std::panic::catch_unwind;
use std::time::Instant;

use gonet::context::{self, Context, Error};
use gonet::sync::Chan;
use gonet::{net, time};

use crate::common::{Child, HOUR, blocked, from_both, ms, on_goroutine, past, spawn, tcp_pair};

/// Blocks `call` under a context, cancels that, and returns what `call` did.
fn cancelled<T: Send + 'static>(call: impl FnOnce() -> T + Send + 'static) -> T {
    let (ctx, cancel) = Context::background().with_cancel();
    let call = blocked(move || ctx.run(call));
    cancel.cancel();
    call.join().unwrap()
}

#[test]
fn a_cancel_ends_a_blocked_read_and_leaves_the_conn_usable() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let reader = conn.clone();
        let error = cancelled(move || reader.read(&mut [0])).unwrap_err();
        assert!(error.is_canceled() && !error.is_timeout(), "{error}");
        peer.write(b"x").unwrap();
        assert_eq!(conn.read(&mut [0]).unwrap(), 1);
    });
}

#[test]
fn a_cancel_ends_a_blocked_write_which_says_how_far_it_got() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let writer = conn.clone();
        let error = cancelled(move || writer.write(&vec![0; 64 << 20])).unwrap_err();
        assert!(error.is_canceled(), "{error}");
        conn.close_write().unwrap();
        let arrived = std::io::copy(&mut &peer, &mut std::io::sink()).unwrap();
        assert_eq!(arrived, error.bytes_transferred() as u64);
    });
}

#[test]
fn a_cancel_ends_a_blocked_accept_and_leaves_the_listener_usable() {
    from_both(|| {
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        let accepting = listener.clone();
        assert!(
            cancelled(move || accepting.accept())
                .unwrap_err()
                .is_canceled()
        );
        let client = net::dial("tcp", &listener.addr().to_string()).unwrap();
        assert_eq!(
            listener.accept().unwrap().remote_addr(),
            client.local_addr()
        );
    });
}

#[test]
fn a_cancel_reaches_through_a_wrapper_that_retries_interruptions() {
    from_both(|| {
        let (conn, _peer) = tcp_pair();
        let read_line = move || BufReader::new(conn).read_line(&mut String::new());
        assert!(net::Error::from(cancelled(read_line).unwrap_err()).is_canceled());
    });
}

#[test]
fn a_cancel_ends_a_read_that_is_queued_behind_another_and_spares_that_one() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let first = conn.clone();
        let first = blocked(move || first.read(&mut [0]));
        assert!(
            cancelled(move || conn.read(&mut [0]))
                .unwrap_err()
                .is_canceled()
        );
        peer.write(b"x").unwrap();
        assert_eq!(first.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn a_contexts_deadline_ends_a_read_and_leaves_the_conns_own_alone() {
    from_both(|| {
        let (conn, _peer) = tcp_pair();
        let own_deadline = time::from_now(ms(60));
        let (ctx, _cancel) = Context::background().with_timeout(ms(5));
        conn.set_read_deadline(own_deadline).unwrap();
        assert!(ctx.run(|| conn.read(&mut [0])).unwrap_err().is_timeout());
        assert!(Some(Instant::now()) >= ctx.deadline().min(own_deadline));
        assert!(conn.read(&mut [0]).unwrap_err().is_timeout());
        assert!(Some(Instant::now()) >= own_deadline);
    });
}

#[test]
fn an_ended_context_fails_a_read_though_data_is_waiting() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        peer.write(b"xy").unwrap();
        conn.read(&mut [0]).unwrap();
        let (ctx, _cancel) = Context::background().with_timeout(ms(0));
        assert!(ctx.run(|| conn.read(&mut [0])).unwrap_err().is_timeout());
        assert_eq!(conn.read(&mut [0]).unwrap(), 1);
    });
}

#[test]
fn an_inner_run_ends_with_the_outer_context() {
    from_both(|| {
        for inner in [Context::background(), Context::background().with_cancel().0] {
            let (conn, _peer) = tcp_pair();
            let (read, inner_error) =
                cancelled(move || (inner.run(|| conn.read(&mut [0])), inner.err()));
            assert!(read.unwrap_err().is_canceled());
            assert_eq!(inner_error, None);
        }
    });
}

#[test]
fn an_inner_run_ends_with_an_outer_context_that_it_derives_from_however_remotely() {
    from_both(|| {
        for generations in [1, 2, 100] {
            let (conn, _peer) = tcp_pair();
            let read = cancelled(move || {
                let inner = (0..generations).fold(Context::current(), |ctx, _| ctx.with_cancel().0);
                inner.run(|| conn.read(&mut [0]))
            });
            assert!(read.unwrap_err().is_canceled());
        }
    });
}

#[test]
fn an_outer_run_goes_on_after_the_inner_context_has_ended() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let (outer, _cancel) = Context::background().with_timeout(HOUR);
        outer.run(|| {
            let (inner, _cancel) = Context::background().with_timeout(ms(2));
            assert!(inner.run(|| conn.read(&mut [0])).unwrap_err().is_timeout());
            assert_eq!(Context::current().deadline(), outer.deadline());
            assert_eq!(peer.write(b"x").unwrap(), 1);
        });
    });
}

#[test]
fn the_current_context_has_the_inner_values_and_the_earlier_deadline() {
    let (outer, cancel) = Context::background().with_value(1_u8).with_timeout(HOUR);
    let (inner, _cancel) = Context::background()
        .with_value(2_u8)
        .with_timeout(HOUR * 2);
    let current = outer.run(|| inner.run(Context::current));
    assert_eq!(
        (current.value(), current.deadline()),
        (Some(&2_u8), outer.deadline())
    );
    cancel.cancel();
    assert_eq!((current.err(), inner.err()), (Some(Error::Canceled), None));
}

#[test]
fn a_panic_ends_the_run() {
    let (ctx, _cancel) = Context::background().with_timeout(HOUR);
    assert!(catch_unwind(|| ctx.run(|| panic!("inside"))).is_err());
    assert_eq!(Context::current().deadline(), None);
}

#[test]
fn channels_are_not_interrupted() {
    from_both(|| {
        let ch = Chan::new(0);
        let (ctx, cancel) = Context::background().with_cancel();
        let view = ch.receiver();
        let receiver = blocked(move || ctx.run(|| view.recv()));
        cancel.cancel();
        time::sleep(ms(5));
        ch.send(1).unwrap();
        assert_eq!(receiver.join().unwrap(), Some(1));
    });
}

#[test]
fn a_run_does_not_cover_other_goroutines_on_its_worker() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let (ctx, _cancel) = Context::background().with_timeout(ms(0));
            ctx.run(|| {
                assert_eq!(spawn(|| Context::current().err()).join().unwrap(), None);
                assert_eq!(Context::current().err(), Some(Error::DeadlineExceeded));
            });
        });
    });
}

#[test]
fn a_shield_keeps_every_outer_run_from_a_call_and_keeps_the_values() {
    from_both(|| {
        let (c, peer) = tcp_pair();
        let (ctx, cancel) = Context::background().with_value(7_u8).with_cancel();
        let reader = blocked(move || {
            ctx.run(|| {
                let shielded = context::shield(|| {
                    assert_eq!(Context::current().value(), Some(&7_u8));
                    let read = c.read(&mut [0]);
                    let (inner, _cancel) = Context::current().with_timeout(ms(1));
                    assert!(inner.run(|| c.read(&mut [0])).unwrap_err().is_timeout());
                    read
                });
                assert!(c.read(&mut [0]).unwrap_err().is_canceled());
                shielded
            })
        });
        cancel.cancel();
        peer.write(b"x").unwrap();
        assert_eq!(reader.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn a_net_error_tells_the_end_of_a_context_from_a_conns_deadline() {
    let (cancelled, cancel) = Context::background().with_cancel();
    cancel.cancel();
    let (expired, _cancel) = Context::background().with_timeout(ms(0));
    let ((socket, _peer), (pipe, _other)) = (tcp_pair(), net::pipe());
    for ctx in [cancelled, expired] {
        let converted = net::Error::from(ctx.err().unwrap());
        let errors = [
            net::Error::other(converted.clone()),
            net::DnsError::new("localhost", converted.clone()).into(),
            std::io::Error::from(converted.clone()).into(),
            converted,
            ctx.run(|| socket.read(&mut [0])).unwrap_err(),
            ctx.run(|| pipe.read(&mut [0])).unwrap_err(),
            ctx.run(|| net::dial("tcp", &socket.remote_addr().to_string()))
                .unwrap_err(),
            ctx.run(|| net::lookup_host("localhost")).unwrap_err(),
        ];
        for error in errors {
            assert_eq!(error.downcast_ref().copied(), ctx.err(), "{error}");
            assert_eq!(
                error.is_timeout(),
                ctx.err().unwrap().is_timeout(),
                "{error}"
            );
        }
    }
    socket.set_deadline(past()).unwrap();
    let error = socket.read(&mut [0]).unwrap_err();
    assert_eq!(error.downcast_ref::<context::Error>(), None);
}
