//! A future's wait against data, a deadline, a close and other calls.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};

use super::conn::Conn;
use crate::net::Result;
use crate::net::fd::Intent;
use crate::runtime::loom::from_both;
use crate::runtime::loom::kernel::{DISTANT, SOON};
use crate::runtime::netpoll::{Mode, WatchId, Watcher};
use crate::runtime::primitives::Mutex;
use crate::runtime::{Nanos, WaitReason, Waiter, park};

/// A task that is polled again only when it is woken.
struct Task {
    is_woken: Mutex<bool>,
    waiter: Waiter,
}

impl Wake for Task {
    fn wake(self: Arc<Self>) {
        *self.is_woken.lock() = true;
        self.waiter.unpark();
    }
}

fn block_on<T>(mut poll: impl FnMut(Watcher<'_>) -> Poll<T>) -> T {
    let task = Arc::new(Task {
        is_woken: Mutex::new(false),
        waiter: Waiter::current(),
    });
    let (id, waker) = (WatchId::unique(), &Waker::from(Arc::clone(&task)));
    loop {
        if let Poll::Ready(output) = poll(Watcher { id, waker }) {
            return output;
        }
        while !std::mem::take(&mut *task.is_woken.lock()) {
            park(WaitReason::Future);
        }
    }
}

/// Every read is short, as in [`Conn::read`].
fn poll_read(conn: &Conn) -> Result<usize> {
    let read = |_: &_| conn.wire.read().inspect(|_| conn.fd.poll.note_drained());
    block_on(|watcher| conn.fd.poll_io(Mode::Read, watcher, "read", read))
}

#[test]
fn a_pending_read_misses_no_byte() {
    from_both(3, |caller| {
        let conn = Conn::open();
        let reader = caller.spawn(conn.call(|conn| {
            let mut total = 0;
            while total < 2 {
                total += poll_read(conn).unwrap();
            }
        }));
        conn.wire.send_byte();
        conn.wire.send_byte();
        reader.join().unwrap();
    });
}

#[test]
fn a_pending_read_ends_at_a_deadline_that_is_set_at_any_moment() {
    for first in [Nanos::NEVER, DISTANT] {
        from_both(2, move |caller| {
            let conn = Conn::open();
            conn.set_read_deadline(first);
            let reader = caller.spawn(conn.call(poll_read));
            conn.set_read_deadline(SOON);
            assert!(reader.join().unwrap().unwrap_err().is_timeout());
            assert!(Nanos::now() >= SOON);
        });
    }
}

#[test]
fn a_pending_read_ends_at_a_close() {
    from_both(3, |caller| {
        let conn = Conn::open();
        let reader = caller.spawn(conn.call(poll_read));
        conn.fd.close().unwrap();
        assert!(!conn.wire.is_watched());
        assert!(reader.join().unwrap().unwrap_err().is_closed());
    });
}

#[test]
fn a_poll_that_found_the_lock_taken_is_woken_when_it_is_free() {
    from_both(3, |caller| {
        let conn = Conn::open();
        conn.wire.send_byte();
        let held = conn.fd.lock(Intent::Read).unwrap();
        let reader = caller.spawn(conn.call(poll_read));
        drop(held);
        assert_eq!(reader.join().unwrap().unwrap(), 1);
    });
}

#[test]
fn a_poll_behind_a_stuck_holder_ends_at_its_deadline() {
    from_both(2, |caller| {
        let conn = Conn::open();
        let _stuck = conn.fd.lock(Intent::Read).unwrap();
        let reader = caller.spawn(conn.call(poll_read));
        conn.set_read_deadline(SOON);
        assert!(reader.join().unwrap().unwrap_err().is_timeout());
    });
}

#[test]
fn a_poll_behind_a_stuck_holder_ends_at_a_close() {
    from_both(2, |caller| {
        let conn = Conn::open();
        let stuck = conn.fd.lock(Intent::Read).unwrap();
        let reader = caller.spawn(conn.call(poll_read));
        let closer = loom::thread::spawn(conn.call(|conn| conn.fd.close().unwrap()));
        assert!(reader.join().unwrap().unwrap_err().is_closed());
        drop(stuck);
        closer.join().unwrap();
    });
}
