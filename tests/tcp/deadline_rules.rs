//! The rules of a deadline where Go's rows leave off: races, extremes and cost.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

use gonet::net::DynConn;
use gonet::runtime::stats;
use gonet::time::{from_now, sleep};
use gonet::{go, gosched};

use crate::common::{
    Child, HOUR, blocked, dial_to, eventually, from_both, ms, on_goroutine, open_descriptors, past,
    spawn, tcp_listener, tcp_pair,
};
use crate::support::{
    BIG, assert_just_passed, before_a_deadline, blocked_read, blocked_write, pattern, read,
    read_to_end, sleep_past,
};

#[test]
fn a_deadline_never_fires_early_however_near_it_is() {
    from_both(|| {
        let (conn, _peer) = tcp_pair();
        for nanos in [0, 1, 1_000, 20_000, 50_000, 999_999].repeat(30) {
            let deadline = Instant::now() + Duration::from_nanos(nanos);
            conn.set_read_deadline(Some(deadline)).unwrap();
            assert!(read(&conn).unwrap_err().is_deadline_exceeded());
            assert_just_passed(deadline);
        }
    });
}

#[test]
fn traffic_does_not_extend_a_deadline() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let deadline = Instant::now() + ms(50);
        conn.set_read_deadline(Some(deadline)).unwrap();
        loop {
            peer.write(b"x").unwrap();
            let began = Instant::now();
            match read(&conn) {
                Ok(_) => assert!(began < deadline),
                Err(error) => break assert!(error.is_timeout()),
            }
        }
        assert_just_passed(deadline);
    });
}

#[test]
fn a_deadline_that_is_pushed_forward_under_a_read_fires_at_its_last_value() {
    from_both(|| {
        let (first, (call, _peer)) = before_a_deadline(|first| {
            let (conn, peer) = tcp_pair();
            let call = blocked_read(&conn);
            conn.set_read_deadline(Some(first)).unwrap();
            sleep(ms(10));
            conn.set_read_deadline(Some(first + ms(60))).unwrap();
            (call, peer)
        });
        assert!(call.join().unwrap().unwrap_err().is_timeout());
        assert_just_passed(first + ms(60));
    });
}

#[test]
fn a_timer_left_by_an_earlier_read_does_not_end_a_later_one() {
    from_both(|| {
        let (old, (conn, peer)) = before_a_deadline(|old| {
            let (conn, peer) = tcp_pair();
            let first = blocked_read(&conn);
            conn.set_read_deadline(Some(old)).unwrap();
            sleep(ms(10));
            peer.write(b"x").unwrap();
            let _in_time_or_run_again = first.join();
            (conn, peer)
        });
        conn.set_read_deadline(from_now(HOUR)).unwrap();
        let second = blocked_read(&conn);
        sleep_past(old);
        peer.write(b"hello").unwrap();
        assert_eq!(second.join().unwrap().unwrap(), 5);
    });
}

#[test]
fn of_two_deadlines_set_together_each_can_be_moved_alone() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        conn.set_deadline(from_now(HOUR)).unwrap();
        let (reading, writing) = (blocked_read(&conn), blocked_write(&conn));
        conn.set_read_deadline(from_now(ms(10))).unwrap();
        assert!(reading.join().unwrap().unwrap_err().is_timeout());
        assert!(!writing.is_finished());

        conn.set_read_deadline(None).unwrap();
        let reading = blocked_read(&conn);
        conn.set_write_deadline(from_now(ms(10))).unwrap();
        assert!(writing.join().unwrap().unwrap_err().is_timeout());
        peer.write(b"hello").unwrap();
        assert_eq!(reading.join().unwrap().unwrap(), 5);
    });
}

#[test]
fn a_deadline_ends_an_accept_that_is_already_blocked() {
    from_both(|| {
        let listener = tcp_listener();
        let accepting = listener.clone();
        let accept = blocked(move || accepting.accept());
        let deadline = Instant::now() + ms(10);
        listener.set_deadline(Some(deadline)).unwrap();
        assert!(accept.join().unwrap().unwrap_err().is_timeout());
        assert_just_passed(deadline);
    });
}

#[test]
fn a_deadline_that_passes_with_nobody_waiting_still_fails_the_next_call() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let deadline = Instant::now() + ms(10);
        conn.set_deadline(Some(deadline)).unwrap();
        peer.write(b"hello").unwrap();
        sleep_past(deadline);
        assert!(read(&conn).unwrap_err().is_timeout());
        assert!(conn.write(b"lost").unwrap_err().is_timeout());

        conn.set_deadline(None).unwrap();
        assert_eq!(read(&conn).unwrap(), 5);
        conn.write(b"sent").unwrap();
        conn.close().unwrap();
        assert_eq!(read_to_end(&peer), b"sent");
    });
}

#[test]
fn a_deadline_that_is_renewed_before_the_reader_runs_has_never_fired() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let (deadline, (conn, peer, call)) = before_a_deadline(|deadline| {
                let (conn, peer) = tcp_pair();
                let call = blocked_read(&conn);
                conn.set_read_deadline(Some(deadline)).unwrap();
                gosched();
                (conn, peer, call)
            });
            // Holding the worker keeps the reader from running, though its timer fires.
            while stats().timers > 0 {
                thread::sleep(ms(1));
            }
            assert_just_passed(deadline);
            conn.set_read_deadline(from_now(HOUR)).unwrap();
            sleep(ms(10));

            conn.set_read_deadline(past()).unwrap();
            conn.set_read_deadline(None).unwrap();
            sleep(ms(10));
            peer.write(b"hello").unwrap();
            assert_eq!(call.join().unwrap().unwrap(), 5);
        });
    });
}

#[test]
fn a_close_outranks_a_deadline_that_fired_just_before_it() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let (conn, _peer) = tcp_pair();
            let call = blocked_read(&conn);
            conn.set_deadline(past()).unwrap();
            conn.close().unwrap();
            assert!(call.join().unwrap().unwrap_err().is_closed());
        });
    });
}

#[test]
fn the_farthest_deadlines_neither_wrap_nor_stop_a_nearer_one() {
    from_both(|| {
        let (conn, _peer) = tcp_pair();
        let call = blocked_read(&conn);
        let around_the_clocks_end = [u64::MAX, u64::MAX - 1, 1 << 63].map(Duration::from_nanos);
        let beyond = [Duration::MAX, Duration::from_secs(u64::MAX / 10)];
        for far in beyond.into_iter().chain(around_the_clocks_end) {
            conn.set_deadline(from_now(far)).unwrap();
            sleep(ms(2));
            assert_eq!(conn.write(b"x").unwrap(), 1);
            assert!(!call.is_finished(), "{far:?}");
        }
        conn.set_deadline(from_now(ms(1))).unwrap();
        assert!(call.join().unwrap().unwrap_err().is_timeout());
    });
}

#[test]
fn the_last_setting_rules_after_eight_threads_have_fought_over_a_deadline() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let stop = Arc::new(AtomicBool::new(false));
        let meddle = |seed| {
            let (conn, stop) = (conn.clone(), Arc::clone(&stop));
            let mut random = fastrand::Rng::with_seed(seed);
            thread::spawn(move || {
                while !stop.load(SeqCst) {
                    let near = from_now(Duration::from_micros(random.u64(..300)));
                    let choices = [None, past(), near, near, from_now(HOUR)];
                    conn.set_read_deadline(random.choice(choices).unwrap())
                        .unwrap();
                    thread::sleep(Duration::from_micros(random.u64(..600)));
                }
            })
        };
        let meddlers: Vec<_> = (0..8).map(meddle).collect();
        for byte in 0..100 {
            assert!(read(&conn).unwrap_err().is_timeout());
            peer.write(&[byte]).unwrap();
            let mut buf = [0; 2];
            while let Err(error) = conn.read(&mut buf) {
                assert!(error.is_timeout());
            }
            assert_eq!(buf, [byte, 0]);
        }
        stop.store(true, SeqCst);
        gonet::blocking(|| {
            meddlers
                .into_iter()
                .for_each(|thread| thread.join().unwrap())
        });

        let deadline = Instant::now() + ms(20);
        conn.set_read_deadline(Some(deadline)).unwrap();
        assert!(read(&conn).unwrap_err().is_timeout());
        assert_just_passed(deadline);
    });
}

#[test]
fn a_million_resets_leave_one_timer_a_conn_and_none_keeps_a_socket_open() {
    const CONNS: usize = 250;
    Child::new().workers(2).run(|| {
        let listener = tcp_listener();
        go(|| ()).join().unwrap();
        let descriptors = open_descriptors();
        let connect = |_| (dial_to(&listener), listener.accept().unwrap());
        let pairs: Vec<_> = (0..CONNS).map(connect).collect();
        let start_reading = |(conn, _): &(DynConn, _)| {
            let conn = conn.clone();
            go(move || read(&conn).unwrap())
        };
        let readers: Vec<_> = pairs.iter().map(start_reading).collect();

        let base = Instant::now() + HOUR;
        for round in 0..4000 {
            // A sawtooth that sinks: mostly later, and now and then earlier than ever.
            let deadline = base + ms(round % 100) - ms(round / 100 * 200);
            for (conn, _) in &pairs {
                conn.set_deadline(Some(deadline)).unwrap();
            }
            assert!(stats().timers <= CONNS);
        }
        eventually("each reader has its timer", || stats().timers == CONNS);

        for ((_, peer), reader) in pairs.iter().zip(readers) {
            peer.write(b"x").unwrap();
            assert_eq!(reader.join().unwrap(), 1);
        }
        drop(pairs);
        assert_eq!((stats().timers, stats().poll_descriptors), (0, 1));
        assert_eq!(open_descriptors(), descriptors);
    });
}

#[test]
fn a_write_that_keeps_timing_out_can_be_resumed_with_no_byte_lost_or_repeated() {
    from_both(|| {
        let (conn, peer) = tcp_pair();
        let data = pattern(BIG);
        let (mut rest, mut peer, mut reader) = (&data[..], Some(peer), None);
        loop {
            conn.set_write_deadline(from_now(ms(2))).unwrap();
            let Err(error) = conn.write(rest) else { break };
            assert!(error.is_timeout());
            rest = &rest[error.bytes_transferred()..];
            // The peer starts only when a write has been cut short.
            if let Some(peer) = peer.take_if(|_| rest.len() < BIG) {
                reader = Some(spawn(move || read_to_end(&peer)));
            }
        }
        conn.close().unwrap();
        assert!(reader.unwrap().join().unwrap() == data);
    });
}
