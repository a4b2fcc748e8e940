//! A wait against its timer, and against a deadline that moves.

use super::conn::Conn;
use crate::runtime::Nanos;
use crate::runtime::loom::kernel::{DISTANT, LATER, SOON, advance_to, done_by};
use crate::runtime::loom::{Caller, from_both};

/// Reads until it times out, and returns when that was.
pub(super) fn time_out(conn: &Conn) -> Nanos {
    assert!(conn.read().unwrap_err().is_timeout());
    Nanos::now()
}

/// Moves the deadline under a read. Returns when the move was over, and when the read was.
fn move_deadline(caller: Caller, from: Nanos, to: Nanos) -> (Nanos, Nanos) {
    let conn = Conn::open();
    conn.set_read_deadline(from);
    let reader = caller.spawn(conn.call(time_out));
    conn.set_read_deadline(to);
    let moved = done_by();
    // The old deadline comes, if it ever does, even while the reader is awake.
    if from < DISTANT {
        advance_to(from);
    }
    (moved, reader.join().unwrap())
}

#[test]
fn a_first_deadline_reaches_a_wait() {
    from_both(2, |caller| {
        assert_eq!(move_deadline(caller, Nanos::NEVER, SOON).1, SOON);
    });
}

#[test]
fn an_earlier_deadline_replaces_the_timer() {
    from_both(2, |caller| {
        assert_eq!(move_deadline(caller, DISTANT, SOON).1, SOON);
    });
}

#[test]
fn a_deadline_in_the_past_ends_a_wait_at_once() {
    from_both(2, |caller| {
        assert_eq!(move_deadline(caller, DISTANT, Nanos(0)).1, Nanos(0));
    });
}

#[test]
fn a_deadline_that_is_extended_in_time_ends_the_wait_later() {
    from_both(2, |caller| {
        let (moved, ended) = move_deadline(caller, SOON, LATER);
        assert!(ended >= SOON);
        assert!(moved >= SOON || ended == LATER, "the old deadline fired");
    });
}

#[test]
fn a_deadline_that_is_cleared_and_set_again_still_fires() {
    from_both(2, |caller| {
        let conn = Conn::open();
        conn.set_read_deadline(SOON);
        let reader = caller.spawn(conn.call(time_out));
        conn.set_read_deadline(Nanos::NEVER);
        conn.set_read_deadline(LATER);
        assert!(reader.join().unwrap() >= SOON);
    });
}

#[test]
fn a_byte_that_races_with_the_deadline_goes_to_this_read_or_the_next() {
    from_both(3, |caller| {
        let conn = Conn::open();
        conn.set_read_deadline(SOON);
        let reader = caller.spawn(conn.call(|conn| {
            conn.read().or_else(|error| {
                assert!(error.is_timeout() && Nanos::now() == SOON);
                conn.set_read_deadline(DISTANT);
                conn.read()
            })
        }));
        conn.wire.send_byte();
        advance_to(SOON);
        assert_eq!(reader.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn an_earlier_deadline_erases_no_edge() {
    from_both(3, |caller| {
        let conn = Conn::open();
        let reader = caller.spawn(conn.call(Conn::read));
        conn.wire.send_byte();
        conn.set_read_deadline(DISTANT);
        assert_eq!(reader.join().unwrap().unwrap(), 1);
    });
}
