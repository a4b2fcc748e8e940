//! A direction that moves between pollers, with the one that it leaves running or stopped.

use super::conn::Conn;
use super::deadlines::time_out;
use crate::runtime::Nanos;
use crate::runtime::loom::Caller::{Goroutine, Thread};
use crate::runtime::loom::explore_with;
use crate::runtime::loom::kernel::{LATER, SOON, with_shared_poller};

/// A conn whose reading was last waited for on the shared poller, where time has reached `SOON`.
fn on_the_shared_poller() -> Conn {
    let conn = Conn::open();
    conn.set_read_deadline(SOON);
    time_out(&conn);
    conn.set_read_deadline(Nanos::NEVER);
    conn
}

#[test]
fn a_byte_finds_a_reader_that_is_leaving_a_running_poller() {
    explore_with(2, || {
        with_shared_poller(|| {
            let conn = on_the_shared_poller();
            let reader = Goroutine.spawn(conn.call(Conn::read));
            conn.wire.send_byte();
            assert_eq!(reader.join().unwrap().unwrap(), 1);
            conn.fd.close().unwrap();
            assert!(!conn.wire.is_watched());
        });
    });
}

#[test]
fn a_writer_stays_on_the_poller_that_the_reader_leaves() {
    explore_with(2, || {
        with_shared_poller(|| {
            let conn = on_the_shared_poller();
            let writer = Thread.spawn(conn.call(Conn::write));
            let reader = Goroutine.spawn(conn.call(Conn::read));
            conn.wire.send_byte();
            assert_eq!(reader.join().unwrap().unwrap(), 1);
            conn.wire.make_room();
            writer.join().unwrap().unwrap();
        });
    });
}

#[test]
fn readers_on_two_workers_take_the_direction_in_turn() {
    explore_with(2, || {
        let conn = Conn::open();
        let readers = [(); 2].map(|()| Goroutine.spawn(conn.call(Conn::read)));
        conn.wire.send_byte();
        conn.wire.hang_up();
        let counts = readers.map(|reader| reader.join().unwrap().unwrap());
        assert_eq!(counts.iter().sum::<usize>(), 1);
    });
}

#[test]
fn a_deadline_follows_its_direction_from_a_worker_that_has_stopped() {
    explore_with(3, || {
        let conn = Conn::open();
        conn.set_read_deadline(SOON);
        let first = Goroutine.spawn(conn.call(Conn::read));
        conn.wire.send_byte();
        if first.join().unwrap().is_ok() {
            conn.set_read_deadline(LATER);
            assert_eq!(Goroutine.spawn(conn.call(time_out)).join().unwrap(), LATER);
        }
    });
}
