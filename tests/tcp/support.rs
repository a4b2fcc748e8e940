//! Steps that many scenarios share.

use std::io::Read;
use std::time::{Duration, Instant};

use gonet::net::{self, DynConn};
use gonet::runtime::JoinHandle;
use gonet::time;

use crate::common::{LATE, Scenario, also_simulated, blocked, ms, tcp, tcp_pair, wait_readable};

/// More than a socket's buffers hold.
pub(crate) const BIG: usize = 32 << 20;

pub(crate) type Call = JoinHandle<net::Result<usize>>;

/// Plays the row `id` of Go's behaviour on a new conn and its peer, from both kinds of caller and in
/// a simulation.
pub(crate) fn row(id: &'static str, steps: fn(&mut Scenario, DynConn, DynConn)) {
    also_simulated(move || {
        let (conn, peer) = tcp_pair();
        steps(&mut Scenario::new(id), conn, peer);
    });
}

pub(crate) fn read(conn: &DynConn) -> net::Result<usize> {
    conn.read(&mut [0; 16])
}

pub(crate) fn read_to_end(mut conn: &DynConn) -> Vec<u8> {
    let mut bytes = Vec::new();
    conn.read_to_end(&mut bytes).unwrap();
    bytes
}

/// Sends five bytes, and returns when they are waiting at `to`.
pub(crate) fn deliver(from: &DynConn, to: &DynConn) {
    from.write(b"hello").unwrap();
    wait_readable(tcp(to));
}

/// Closes `conn` so that its peer gets a reset.
pub(crate) fn reset(conn: &DynConn) {
    tcp(conn).set_linger(Some(Duration::ZERO)).unwrap();
    conn.close().unwrap();
}

pub(crate) fn blocked_read(conn: &DynConn) -> Call {
    let conn = conn.clone();
    blocked(move || read(&conn))
}

/// A write of [`BIG`] bytes that has filled the buffers, or waits behind one that has.
pub(crate) fn blocked_write(conn: &DynConn) -> Call {
    let conn = conn.clone();
    blocked(move || conn.write(&vec![0; BIG]))
}

/// Bytes in which a loss, a repeat or a swap shows.
pub(crate) fn pattern(len: usize) -> Vec<u8> {
    let period: Vec<u8> = (0..251).collect();
    let mut bytes = period.repeat(len.div_ceil(period.len()));
    bytes.truncate(len);
    bytes
}

pub(crate) fn sleep_past(deadline: Instant) {
    time::sleep(deadline.saturating_duration_since(Instant::now()) + ms(20));
}

/// Fails if `deadline` is still to come, or long gone.
#[track_caller]
pub(crate) fn assert_just_passed(deadline: Instant) {
    let late = Instant::now().checked_duration_since(deadline);
    assert!(late.is_some_and(|late| late < LATE), "late by {late:?}");
}

/// Runs steps that must be over before a near deadline. If a busy machine makes them miss it,
/// they are run again with a later one.
pub(crate) fn before_a_deadline<T>(mut steps: impl FnMut(Instant) -> T) -> (Instant, T) {
    let mut allowance = ms(100);
    loop {
        let deadline = Instant::now() + allowance;
        let outcome = steps(deadline);
        if Instant::now() < deadline {
            return (deadline, outcome);
        }
        allowance *= 2;
        assert!(allowance < LATE, "the steps never beat the deadline");
    }
}
