//! A wait against data, a hang-up, a close and a context.

use std::time::Duration;

use super::conn::Conn;
use crate::net::fd::Intent;
use crate::runtime::loom::kernel::DISTANT;
use crate::runtime::loom::{Cancel, from_both};
use crate::runtime::{Nanos, WaitReason, park_until};

/// Lets a goroutine's worker poll, and uses up any wake that the caller has been given.
fn pause() {
    park_until(Nanos::after(Duration::from_millis(1)), WaitReason::Sleep);
}

#[test]
fn data_ends_a_wait_whenever_it_arrives() {
    from_both(4, |caller| {
        let conn = Conn::open();
        let reader = caller.spawn(conn.call(Conn::read));
        conn.wire.send_byte();
        assert_eq!(reader.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn a_short_read_misses_neither_the_next_byte_nor_the_end() {
    from_both(3, |caller| {
        let conn = Conn::open();
        let reader = caller.spawn(conn.call(|conn| {
            let counts = std::iter::repeat_with(|| conn.read().unwrap());
            counts.take_while(|&count| count > 0).sum::<usize>()
        }));
        conn.wire.send_byte();
        conn.wire.send_byte();
        conn.wire.hang_up();
        assert_eq!(reader.join().unwrap(), 2);
    });
}

#[test]
fn a_short_read_misses_no_edge_that_is_delivered_between_reads() {
    from_both(3, |caller| {
        let conn = Conn::open();
        let reader = caller.spawn(conn.call(|conn| {
            let mut total = 0;
            while total < 2 {
                total += conn.read().unwrap();
                pause();
            }
        }));
        conn.wire.send_byte();
        conn.wire.send_byte();
        reader.join().unwrap();
    });
}

#[test]
fn a_close_ends_a_wait_and_leaves_the_socket_on_no_poller() {
    from_both(3, |caller| {
        let conn = Conn::open();
        conn.set_read_deadline(DISTANT);
        let reader = caller.spawn(conn.call(Conn::read));
        conn.fd.close().unwrap();
        assert!(!conn.wire.is_watched());
        assert!(reader.join().unwrap().unwrap_err().is_closed());
    });
}

#[test]
fn a_close_ends_the_waits_of_both_directions() {
    from_both(2, |caller| {
        let conn = Conn::open();
        let reader = caller.spawn(conn.call(|conn| conn.read().unwrap_err()));
        let writer = caller.spawn(conn.call(|conn| conn.write().unwrap_err()));
        conn.fd.close().unwrap();
        assert!(!conn.wire.is_watched());
        assert!(reader.join().unwrap().is_closed());
        assert!(writer.join().unwrap().is_closed());
    });
}

#[test]
fn a_cancel_ends_a_wait() {
    from_both(3, |caller| {
        let conn = Conn::open();
        let reader = caller.spawn(conn.call(|conn| Cancel::during(|| conn.read())));
        let (read, canceller) = reader.join().unwrap();
        assert!(read.unwrap_err().is_canceled());
        canceller.join().unwrap();
    });
}

#[test]
fn a_cancel_ends_a_wait_although_the_attempt_used_up_its_wake() {
    from_both(2, |caller| {
        let conn = Conn::open();
        let reader = caller.spawn(conn.call(|conn| {
            let locked = conn.fd.lock(Intent::Read).unwrap();
            Cancel::during(|| {
                locked.retry("read", |_| {
                    pause();
                    conn.wire.read()
                })
            })
        }));
        let (read, canceller) = reader.join().unwrap();
        assert!(read.unwrap_err().is_canceled());
        canceller.join().unwrap();
    });
}
