//! `net::pipe` does what Go's does, and both pipes keep the rules that sockets keep.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::net::{self, DynConn};
use gonet::{go, io, time};

use crate::common::{Child, HOUR, Scenario, blocked, from_both, ms, on_goroutine, past, spawn};
use crate::support::*;

#[test]
fn a_deadline_ends_calls_and_clearing_it_revives_the_pipe() {
    from_both(|| {
        let mut go = Scenario::new("pipe-deadline");
        let (a, b) = net::pipe();
        let deadline = Instant::now() + ms(20);
        a.set_deadline(Some(deadline)).unwrap();
        go.read(a.read(&mut [0; 16]));
        assert!(Instant::now() >= deadline);
        go.count(a.write(b"hello"));
        go.count(a.read(&mut []));
        a.set_deadline(None).unwrap();
        spawn(move || b.write(b"hello"));
        go.read(a.read(&mut [0; 16]));
    });
}

#[test]
fn a_write_that_is_cut_short_counts_what_was_read() {
    from_both(|| {
        let (a, b) = net::pipe();
        let writer = a.clone();
        let write = blocked(move || writer.write(b"0123456789"));
        assert_eq!(b.read(&mut [0; 4]).unwrap(), 4);
        a.set_write_deadline(past()).unwrap();
        Scenario::new("pipe-partial-write").count(write.join().unwrap());
    });
}

fn calls_after_a_close(id: &str, choose: fn(&Pair) -> &DynConn) {
    let (mut go, pair) = (Scenario::new(id), net::pipe());
    choose(&pair).close().unwrap();
    go.read(pair.0.read(&mut [0; 16]));
    go.count(pair.0.write(b"hello"));
    go.status(&pair.0.set_deadline(time::from_now(HOUR)));
    go.status(&pair.0.close());
}

fn a_close_under_blocked_calls(id: &str, choose: fn(&Pair) -> &DynConn) {
    let close_under = |call: fn(DynConn) -> net::Result<usize>| {
        let pair = net::pipe();
        let local = pair.0.clone();
        let call = blocked(move || call(local));
        choose(&pair).close().unwrap();
        call.join().unwrap()
    };
    let mut go = Scenario::new(id);
    go.read(close_under(|conn| conn.read(&mut [0; 16])));
    go.count(close_under(|conn| conn.write(b"hello")));
}

#[test]
fn calls_fail_after_a_local_close() {
    from_both(|| calls_after_a_close("pipe-local-close", |pair| &pair.0));
}

#[test]
fn the_stream_ends_after_a_remote_close() {
    from_both(|| calls_after_a_close("pipe-remote-close", |pair| &pair.1));
}

#[test]
fn a_local_close_ends_blocked_calls() {
    from_both(|| a_close_under_blocked_calls("pipe-local-close-blocked", |pair| &pair.0));
}

#[test]
fn a_remote_close_ends_blocked_calls() {
    from_both(|| a_close_under_blocked_calls("pipe-remote-close-blocked", |pair| &pair.1));
}

#[test]
fn an_empty_write_waits_for_a_read() {
    from_both(|| {
        let mut go = Scenario::new("pipe-zero-length-write");
        let (a, b) = net::pipe();
        let writer = a.clone();
        let write = blocked(move || writer.write(b""));
        go.note(format_args!("blocked={}", !write.is_finished()));
        // A read with room would go on waiting, since its `Ok(0)` is the end of the stream.
        go.count(b.read(&mut []));
        go.count(write.join().unwrap());
    });
}

#[test]
fn an_empty_write_is_not_the_end_of_the_stream() {
    from_both(|| {
        let (producer, consumer) = net::pipe();
        let writes = spawn(move || {
            ["", "a", "", "", "b", ""].map(|s| producer.write(s.as_bytes()).unwrap())
        });
        assert_eq!(std::io::read_to_string(consumer).unwrap(), "ab");
        assert_eq!(writes.join().unwrap(), [0, 1, 0, 0, 1, 0]);
    });
}

#[test]
fn both_addresses_are_pipe() {
    from_both(|| {
        let (a, _b) = net::pipe();
        let (local, remote) = (a.local_addr(), a.remote_addr());
        let network = local.network();
        Scenario::new("pipe-addresses").note(format_args!(
            "network={network} local={local} remote={remote}"
        ));
    });
}

#[test]
fn dropping_an_end_closes_it() {
    from_both(|| {
        for (a, b) in PIPES.map(|pair| pair()) {
            let read = blocked(move || a.read(&mut [0; 16]));
            drop(b);
            assert_eq!(read.join().unwrap().unwrap(), 0);
        }
    });
}

#[test]
fn a_context_ends_a_call_that_waits_behind_another_and_spares_that_one() {
    from_both(|| {
        for (a, b) in PIPES.map(|pair| pair()) {
            let (ctx, cancel) = Context::background().with_cancel();
            let (first, second) = (a.clone(), a);
            let first = blocked(move || first.write(&noise(20_000)));
            let second = blocked(move || ctx.run(|| second.write(b"never")));
            cancel.cancel();
            let error = second.join().unwrap().unwrap_err();
            assert_eq!(error.to_string(), "write pipe: operation was canceled");
            assert_eq!(error.bytes_transferred(), 0);
            assert_same(&read_to_end(&b), &noise(20_000));
            first.join().unwrap().unwrap();
        }
    });
}

#[test]
fn an_expired_context_is_a_timeout_and_takes_no_data() {
    from_both(|| {
        for (a, b) in PIPES.map(|pair| pair()) {
            let (ctx, _) = Context::background().with_timeout(ms(5));
            assert!(ctx.run(|| a.read(&mut [0])).unwrap_err().is_timeout());
            spawn(move || b.write(b"kept"));
            assert!(ctx.run(|| a.read(&mut [0])).unwrap_err().is_timeout());
            assert_eq!(read_to_end(&a), b"kept");
        }
    });
}

#[test]
fn a_write_resumes_from_its_count_after_each_timeout() {
    from_both(|| {
        for (a, b) in PIPES.map(|pair| pair()) {
            let data = noise(200_000);
            let (mut sent, mut received) = (0, Vec::new());
            while sent < 100_000 {
                let (writer, rest) = (a.clone(), data[sent..].to_vec());
                let write = spawn(move || writer.write(&rest));
                let mut chunk = [0; 20_001];
                io::read_full(&b, &mut chunk).unwrap();
                received.extend(chunk);
                a.set_write_deadline(past()).unwrap();
                sent += write.join().unwrap().unwrap_err().bytes_transferred();
                a.set_write_deadline(None).unwrap();
            }
            drop(a);
            received.extend(read_to_end(&b));
            assert_same(&received, &data[..sent]);
        }
    });
}

#[test]
fn the_latest_deadline_rules_a_parked_read() {
    from_both(|| {
        for (a, b) in PIPES.map(|pair| pair()) {
            let reader = a.clone();
            // Only data ends it, so that it is parked again after every expiry.
            let read =
                blocked(
                    move || {
                        while reader.read(&mut [0]).is_err_and(|error| error.is_timeout()) {}
                    },
                );
            let setters = (0..8).map(|setter| {
                let a = a.clone();
                std::thread::spawn(move || {
                    for lap in 0..100 {
                        let wait = [Duration::ZERO, ms(1) / 20, HOUR, Duration::MAX];
                        a.set_deadline(time::from_now(wait[(setter + lap) % 4]))?;
                        std::thread::yield_now();
                    }
                    a.set_deadline(None)
                })
            });
            for setter in setters.collect::<Vec<_>>() {
                gonet::blocking(|| setter.join().unwrap().unwrap());
            }
            b.write(b"x").unwrap();
            read.join().unwrap();

            // No timer of those is left to end a later call, and moving one side spares the other.
            let (reader, deadline) = (a.clone(), Instant::now() + ms(20));
            a.set_deadline(time::from_now(HOUR)).unwrap();
            let read = blocked(move || reader.read(&mut [0]));
            a.set_write_deadline(past()).unwrap();
            a.set_read_deadline(Some(deadline)).unwrap();
            assert!(read.join().unwrap().unwrap_err().is_timeout());
            assert!(Instant::now() >= deadline);
        }
    });
}

/// Repeats `call`, which never has to wait, until a neighbour on the worker has ticked thrice.
fn spin_beside_a_ticker(mut call: impl FnMut()) {
    let ticked = Arc::new(AtomicBool::new(false));
    go!([ticked] {
        (0..3).for_each(|_| time::sleep(ms(1)));
        ticked.store(true, SeqCst);
    });
    while !ticked.load(SeqCst) {
        call();
    }
}

#[test]
fn an_always_ready_pipe_does_not_starve_the_worker() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let (a, b) = small_pipe();
            spin_beside_a_ticker(|| {
                a.write(b"x").unwrap();
                b.read(&mut [0]).unwrap();
            });
            for (a, b) in PIPES.map(|pair| pair()) {
                a.set_deadline(past()).unwrap();
                spin_beside_a_ticker(|| assert!(a.read(&mut [0]).is_err()));
                a.set_deadline(None).unwrap();
                drop(b);
                spin_beside_a_ticker(|| assert_eq!(a.read(&mut [0]).unwrap(), 0));
            }
            for (a, b) in PIPES.map(|pair| pair()) {
                go(move || while b.write(&[0; 64]).is_ok() {});
                spin_beside_a_ticker(|| assert!(a.read(&mut [0; 64]).is_ok()));
                a.set_read_deadline(time::from_now(ms(5))).unwrap();
                let error = std::iter::repeat_with(|| a.read(&mut [0; 64])).find_map(Result::err);
                assert!(error.unwrap().is_timeout());
            }
        });
    });
}
