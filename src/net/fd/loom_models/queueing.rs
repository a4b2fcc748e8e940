//! Calls that are queued behind a holder which never runs again.

use loom::thread::{self, JoinHandle};

use super::conn::Conn;
use super::deadlines::time_out;
use crate::net::fd::Intent;
use crate::runtime::Nanos;
use crate::runtime::loom::kernel::{DISTANT, LATER, SOON};
use crate::runtime::loom::{Caller, explore_with};

/// Explores `scenario` while the reading direction is held. `deadline` is the first.
fn behind_a_stuck_reader(deadline: Nanos, scenario: fn(&Conn, Caller) -> Option<JoinHandle<()>>) {
    for caller in [Caller::Goroutine, Caller::Thread] {
        explore_with(2, move || {
            let conn = Conn::open();
            conn.set_read_deadline(deadline);
            let stuck = conn.fd.lock(Intent::Read).unwrap();
            let waits_for_holder = scenario(&conn, caller);
            drop(stuck);
            if let Some(thread) = waits_for_holder {
                thread.join().unwrap();
            }
        });
    }
}

#[test]
fn an_earlier_deadline_ends_a_queued_call() {
    behind_a_stuck_reader(Nanos::NEVER, |conn, caller| {
        let reader = caller.spawn(conn.call(time_out));
        conn.set_read_deadline(DISTANT);
        conn.set_read_deadline(SOON);
        assert!(reader.join().unwrap() >= SOON);
        None
    });
}

#[test]
fn a_later_deadline_ends_a_queued_call() {
    behind_a_stuck_reader(SOON, |conn, caller| {
        let reader = caller.spawn(conn.call(time_out));
        conn.set_read_deadline(Nanos::NEVER);
        conn.set_read_deadline(LATER);
        assert!(reader.join().unwrap() >= SOON);
        None
    });
}

#[test]
fn an_earlier_deadline_ends_every_call_in_a_queue_that_is_forming() {
    behind_a_stuck_reader(Nanos::NEVER, |conn, caller| {
        let readers = [caller, Caller::Thread].map(|caller| caller.spawn(conn.call(time_out)));
        conn.set_read_deadline(Nanos(0));
        for reader in readers {
            reader.join().unwrap();
        }
        None
    });
}

#[test]
fn a_close_ends_a_queued_call_while_it_waits_for_the_holder() {
    behind_a_stuck_reader(Nanos::NEVER, |conn, caller| {
        let reader = caller.spawn(conn.call(Conn::read));
        let closer = thread::spawn(conn.call(|conn| conn.fd.close().unwrap()));
        assert!(reader.join().unwrap().unwrap_err().is_closed());
        Some(closer)
    });
}
