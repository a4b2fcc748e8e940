//! Calls that wait for a direction behind one whose worker is stuck.

use std::sync::{Arc, mpsc};
use std::task::{self, Wake, Waker};
use std::time::Instant;

use gonet::context::Context;
use gonet::net::{self, AsyncConn, DynConn, Liveness};

use crate::common::{
    Child, HOUR, blocked, eventually, ms, on_goroutine, stick_the_worker, tcp_pair,
};
use crate::support::{assert_just_passed, blocked_read, read};

/// Runs `steps` on a plain thread, while a goroutine that cannot run is reading the conn.
#[track_caller]
fn behind_a_stuck_reader(steps: fn(&DynConn)) {
    Child::new().workers(1).run(move || {
        let (conn, _peer) = tcp_pair();
        let held = conn.clone();
        let _holder = on_goroutine(move || blocked_read(&held));
        let _stuck = stick_the_worker(|| ());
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

/// Runs `steps` with a conn and its peer. A plain thread is reading the conn, and will take one
/// byte. Queued behind it is a goroutine that cannot run.
#[track_caller]
fn with_a_stuck_call_in_the_queue(steps: fn(&DynConn, &DynConn)) {
    Child::new().workers(1).run(move || {
        let (conn, peer) = tcp_pair();
        let holder = blocked_read(&conn);
        let queued = conn.clone();
        let _queued = on_goroutine(move || blocked_read(&queued));
        let _stuck = stick_the_worker(|| ());
        steps(&conn, &peer);
        assert_eq!(holder.join().unwrap().unwrap(), 1);
    });
}

/// Sends a byte, and waits until a read has taken it.
fn feed(conn: &DynConn, peer: &DynConn) {
    peer.write(b"x").unwrap();
    eventually("it is read", || conn.liveness() == Liveness::Idle);
}

#[test]
fn calls_pass_a_queued_call_whose_worker_is_stuck() {
    with_a_stuck_call_in_the_queue(|conn, peer| {
        let behind = blocked_read(conn);
        feed(conn, peer);
        feed(conn, peer);
        assert_eq!(behind.join().unwrap().unwrap(), 1);
        for _ in 0..1000 {
            peer.write(b"x").unwrap();
            assert_eq!(read(conn).unwrap(), 1);
        }
    });
}

#[test]
fn calls_that_keep_giving_up_pass_a_queued_call_whose_worker_is_stuck() {
    with_a_stuck_call_in_the_queue(|conn, peer| {
        feed(conn, peer);
        peer.write(b"x").unwrap();
        eventually("a read succeeds", || {
            let (ctx, _cancel) = Context::background().with_timeout(ms(2));
            ctx.run(|| read(conn)).is_ok()
        });
    });
}

#[test]
fn a_poll_passes_a_queued_call_whose_worker_is_stuck() {
    with_a_stuck_call_in_the_queue(|conn, peer| {
        feed(conn, peer);
        peer.write(b"x").unwrap();
        let read = gonet::block_on(AsyncConn::new(conn.clone()).read_async(&mut [0]));
        assert_eq!(read.unwrap(), 1);
    });
}

#[test]
fn a_close_does_not_wait_for_a_queued_call_whose_worker_is_stuck() {
    with_a_stuck_call_in_the_queue(|conn, peer| {
        feed(conn, peer);
        conn.close().unwrap();
    });
}

#[test]
fn waits_without_a_stack_do_not_wait_for_the_worker_that_began_them() {
    Child::new().workers(2).run(|| {
        let ((idle, idle_peer), (polled, polled_peer)) = (tcp_pair(), tcp_pair());
        let (tell, told) = mpsc::channel();
        let (_release, released) = mpsc::channel::<()>();
        let (signal, signals) = mpsc::channel();
        gonet::go(move || {
            net::go_when_readable(idle, move |conn| tell.send(read(&conn)).unwrap());
            let mut polled = AsyncConn::new(polled);
            let waker = Waker::from(Arc::new(Tell(signal.clone())));
            let poll = polled.poll_read(&mut task::Context::from_waker(&waker), &mut [0]);
            assert!(poll.is_pending());
            signal.send(()).unwrap();
            released.recv()
        });
        signals.recv().unwrap();
        idle_peer.write(b"x").unwrap();
        assert_eq!(told.recv().unwrap().unwrap(), 1);
        polled_peer.write(b"x").unwrap();
        signals.recv().unwrap();
    });
}

struct Tell(mpsc::Sender<()>);

impl Wake for Tell {
    fn wake(self: Arc<Self>) {
        let _ = self.0.send(());
    }
}
