//! Calls that wait their turn behind one whose worker is stuck.

use std::sync::mpsc;
use std::time::Instant;

use gonet::net::DynConn;

use crate::common::{Child, HOUR, blocked, ms, on_goroutine, tcp_pair};
use crate::support::{assert_just_passed, blocked_read, read};

/// Runs `steps` on a plain thread, while a goroutine that cannot run is reading the conn.
#[track_caller]
fn behind_a_stuck_reader(steps: fn(&DynConn)) {
    Child::new().workers(1).run(move || {
        let (conn, _peer) = tcp_pair();
        let held = conn.clone();
        let _holder = on_goroutine(move || blocked_read(&held));
        let (hogging, worker_is_stuck) = mpsc::channel();
        let (_release, released) = mpsc::channel::<()>();
        gonet::go(move || hogging.send(()).map(|()| released.recv()));
        worker_is_stuck.recv().unwrap();
        steps(&conn);
    });
}

#[test]
fn a_queued_read_ends_at_its_deadline() {
    behind_a_stuck_reader(|conn| {
        let deadline = Instant::now() + ms(20);
        conn.set_read_deadline(Some(deadline)).unwrap();
        assert!(read(conn).unwrap_err().is_timeout());
        assert_just_passed(deadline);
    });
}

#[test]
fn queued_reads_end_at_a_deadline_that_moves_earlier() {
    behind_a_stuck_reader(|conn| {
        conn.set_read_deadline(Some(Instant::now() + HOUR)).unwrap();
        let calls = [blocked_read(conn), blocked_read(conn)];
        let deadline = Instant::now() + ms(20);
        conn.set_read_deadline(Some(deadline)).unwrap();
        for call in calls {
            assert!(call.join().unwrap().unwrap_err().is_timeout());
            assert_just_passed(deadline);
        }
    });
}

#[test]
fn a_queued_read_ends_while_the_close_still_waits_for_the_holder() {
    behind_a_stuck_reader(|conn| {
        let (call, closing) = (blocked_read(conn), conn.clone());
        let close = blocked(move || closing.close());
        assert!(call.join().unwrap().unwrap_err().is_closed());
        assert!(!close.is_finished());
    });
}
