//! Deadlines that are huge, fought over, or moved very often.

use std::io::{ErrorKind, Read, Write};
use std::thread;
use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::runtime::stats;
use gonet::time::{from_now, sleep};

use crate::common::{Child, HOUR, blocked, eventually, from_both, ms, past, spawn};
use crate::kinds::{blocked_read, conns, handed_on, pass_a_byte, read, servers};

/// Beyond the clock, and on either side of where its nanoseconds overflow 63 and 64 bits.
const HUGE: [Duration; 5] = [
    Duration::MAX,
    Duration::from_secs(u64::MAX / 10),
    Duration::from_nanos(u64::MAX),
    Duration::from_nanos(u64::MAX - 1),
    Duration::from_nanos(1 << 63),
];

#[test]
fn a_huge_deadline_neither_ends_a_read_nor_stops_a_nearer_one() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            for huge in HUGE {
                conn.set_deadline(from_now(huge)).unwrap();
                let (ctx, _cancel) = Context::background().with_timeout(huge);
                ctx.run(|| pass_a_byte(&conn, &peer));
                pass_a_byte(&peer, &conn);
            }
            let reading = blocked_read(&conn);
            conn.set_deadline(from_now(ms(1))).unwrap();
            assert!(reading.join().unwrap().unwrap_err().is_timeout());
        }
    });
}

#[test]
fn a_huge_deadline_neither_ends_an_accept_nor_stops_a_nearer_one() {
    from_both(|| {
        for server in servers() {
            let listener = server.listener.clone();
            let accepting = blocked(move || listener.accept());
            for huge in HUGE {
                server.listener.set_deadline(from_now(huge)).unwrap();
                sleep(ms(1));
                assert!(!accepting.is_finished(), "{huge:?}");
            }
            server.listener.set_deadline(from_now(ms(1))).unwrap();
            assert!(accepting.join().unwrap().unwrap_err().is_timeout());
        }
    });
}

#[test]
fn the_last_setting_rules_after_eight_threads_have_fought_over_a_deadline() {
    from_both(|| {
        for kind in conns() {
            let (conn, peer) = (kind.open)();
            let reader = conn.clone();
            let reading = spawn(
                move || {
                    while read(&reader).is_err_and(|error| error.is_timeout()) {}
                },
            );
            let meddle = |seed| {
                let mut random = fastrand::Rng::with_seed(seed);
                for _ in 0..50 {
                    let near = from_now(Duration::from_micros(random.u64(..300)));
                    let choice = random.choice([None, past(), near, from_now(HOUR)]);
                    conn.set_read_deadline(choice.unwrap()).unwrap();
                    thread::sleep(Duration::from_micros(random.u64(..200)));
                }
            };
            gonet::blocking(|| {
                thread::scope(|scope| {
                    (0..8).for_each(|seed| drop(scope.spawn(move || meddle(seed))))
                });
            });
            conn.set_read_deadline(None).unwrap();
            peer.write(b"x").unwrap();
            reading.join().unwrap();

            let deadline = Instant::now() + ms(5);
            conn.set_read_deadline(Some(deadline)).unwrap();
            assert!(read(&conn).unwrap_err().is_timeout() && Instant::now() >= deadline);
        }
    });
}

#[test]
fn resets_pile_up_no_timers_and_a_timer_keeps_no_conn_open() {
    Child::new().workers(2).run(|| {
        from_both(|| {
            let goroutines = stats().goroutines;
            for kind in conns() {
                let (conn, peer) = (kind.open)();
                let reading = blocked_read(&conn);
                let base = Instant::now() + HOUR;
                for round in 0..5000 {
                    let deadline = base + ms(round % 100) - ms(round / 100 * 200);
                    conn.set_deadline(Some(deadline)).unwrap();
                    assert!(stats().timers <= 2);
                }
                peer.write(b"x").unwrap();
                assert_eq!(reading.join().unwrap().unwrap(), 1);
                drop((conn, peer));
                // A dropped TLS conn is closed by a goroutine, which may not have set its timers yet.
                eventually("the goroutines have ended", || {
                    stats().goroutines <= goroutines
                });
                eventually("nothing is left", || {
                    let left = stats();
                    (left.timers, left.poll_descriptors) == (0, 0)
                });
            }
        });
    });
}

#[test]
fn through_std_a_deadline_is_timed_out_and_nothing_is_retried_as_interrupted() {
    from_both(|| {
        for kind in conns() {
            let (conn, _peer) = (kind.open)();
            // These two loop for as long as they get `Interrupted`.
            let kinds = || {
                let mut conn = &conn;
                let failures = [conn.read_exact(&mut [0]), conn.write_all(b"x")];
                failures.map(|failure| failure.unwrap_err().kind())
            };
            let (ctx, cancel) = Context::background().with_cancel();
            cancel.cancel();
            assert_eq!(ctx.run(kinds), [ErrorKind::Other; 2]);
            conn.set_deadline(past()).unwrap();
            assert_eq!(kinds(), [ErrorKind::TimedOut; 2]);
            conn.close().unwrap();
            assert!(!kinds().contains(&ErrorKind::TimedOut));
        }
    });
}

#[test]
fn bytes_that_a_buf_reader_handed_on_wait_out_a_deadline_and_an_ended_context() {
    from_both(|| {
        let (conn, _peer) = handed_on(b"kept");
        let (ctx, cancel) = Context::background().with_cancel();
        cancel.cancel();
        assert!(ctx.run(|| read(&conn)).unwrap_err().is_canceled());
        conn.set_deadline(past()).unwrap();
        assert!(read(&conn).unwrap_err().is_timeout());
        conn.set_deadline(None).unwrap();
        assert_eq!(read(&conn).unwrap(), 4);
    });
}
