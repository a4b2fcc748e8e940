//! A read that follows a short read waits without trying first. That must not change its result.

use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::net::{self, DynConn};
use gonet::runtime::no_yield;
use gonet::time::sleep;

use crate::common::{Child, blocked, ms, on_goroutine, past, tcp_pair};
use crate::support::read;

/// Runs `steps` on the only worker, with a conn whose last read was short, and its peer.
#[track_caller]
fn after_a_short_read(steps: fn(DynConn, DynConn)) {
    Child::new().workers(1).run(move || {
        on_goroutine(move || {
            let (conn, peer) = tcp_pair();
            peer.write(b"x").unwrap();
            assert_eq!(conn.read(&mut [0; 16]).unwrap(), 1);
            steps(conn, peer);
        });
    });
}

/// Starts a neighbour that runs `first` as soon as the caller waits, and then keeps the worker.
fn neighbour(busy: Duration, first: impl FnOnce() + Send + 'static) {
    gonet::go(move || {
        first();
        let start = Instant::now();
        while start.elapsed() < busy {}
    });
}

/// Reads a reply that has arrived, beside a neighbour that runs `end` if the read waits.
#[track_caller]
fn assert_reads_what_was_there(
    conn: &DynConn,
    peer: &DynConn,
    end: impl FnOnce() + Send + 'static,
) {
    peer.write(b"reply").unwrap();
    neighbour(Duration::ZERO, end);
    assert_eq!(no_yield(|| conn.read(&mut [0; 16])).unwrap(), 5);
}

#[test]
fn a_reply_that_was_there_beats_the_deadline_of_a_context() {
    after_a_short_read(|conn, peer| {
        peer.write(b"headbody").unwrap();
        let (ctx, _cancel) = Context::background().with_timeout(ms(200));
        neighbour(ms(250), || ());
        let read_both = || Ok(conn.read(&mut [0; 4])? + conn.read(&mut [0; 4])?);
        let both: net::Result<_> = no_yield(|| ctx.run(read_both));
        assert_eq!(both.unwrap(), 8);
    });
}

#[test]
fn a_reply_that_was_there_beats_a_later_cancel() {
    after_a_short_read(|conn, peer| {
        let (ctx, cancel) = Context::background().with_cancel();
        ctx.run(|| assert_reads_what_was_there(&conn, &peer, move || cancel.cancel()));
    });
}

#[test]
fn a_reply_that_was_there_beats_a_deadline_that_is_set_later() {
    after_a_short_read(|conn, peer| {
        let same = conn.clone();
        assert_reads_what_was_there(&conn, &peer, move || same.set_deadline(past()).unwrap());
    });
}

#[test]
fn a_reply_that_was_there_beats_a_later_close() {
    after_a_short_read(|conn, peer| {
        let same = conn.clone();
        assert_reads_what_was_there(&conn, &peer, move || same.close().unwrap());
    });
}

#[test]
fn a_reply_that_was_there_beats_a_distant_deadline_that_a_neighbour_uses_up() {
    after_a_short_read(|conn, peer| {
        peer.write(b"reply").unwrap();
        conn.set_deadline(gonet::time::from_now(ms(1100))).unwrap();
        neighbour(ms(1150), || ());
        assert_eq!(no_yield(|| conn.read(&mut [0; 16])).unwrap(), 5);
    });
}

#[test]
fn data_that_comes_after_a_blocked_read_has_timed_out_is_left_for_the_next() {
    after_a_short_read(|conn, peer| {
        let same = conn.clone();
        let reading = blocked(move || read(&same));
        sleep(ms(2));
        conn.set_deadline(past()).unwrap();
        peer.write(b"late").unwrap();
        assert!(reading.join().unwrap().unwrap_err().is_timeout());
        conn.set_deadline(None).unwrap();
        assert_eq!(conn.read(&mut [0; 16]).unwrap(), 4);
    });
}
