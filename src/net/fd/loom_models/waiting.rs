//! The waits of goroutines, threads and futures against data, a deadline, a close and a context:
//! on one poller, on the way to another, and behind a holder that never runs again.

use std::sync::Arc;
use std::task::{Poll, Wake, Waker};
use std::time::Duration;

use loom::thread::{self, JoinHandle};
use socket2::{Domain, Type};

use crate::net::fd::net_fd::{Endpoints, Intent, NetFd};
use crate::net::fd::socket::Socket;
use crate::net::network::{Family, Network};
use crate::net::{Addr, Result};
use crate::runtime::loom::Caller::{self, Goroutine, Thread};
use crate::runtime::loom::kernel::{
    DISTANT, LATER, SOON, Wire, advance_to, done_by, with_shared_poller,
};
use crate::runtime::loom::{Cancel, explore_with, from_both};
use crate::runtime::netpoll::{Mode, WatchId, Watcher};
use crate::runtime::primitives::Mutex;
use crate::runtime::{Nanos, WaitReason, Waiter, park, park_until};

#[derive(Clone)]
struct Conn {
    fd: Arc<NetFd>,
    wire: Wire,
}

/// A descriptor to own and to close. Nothing passes through it.
pub(super) fn idle_socket() -> Socket {
    Socket::new(Domain::UNIX, Type::DGRAM, None).unwrap()
}

impl Conn {
    fn open() -> Self {
        let socket = idle_socket();
        let wire = Wire::of(&socket);
        let endpoints = Endpoints {
            network: Network::Tcp(Family::Any),
            local: Addr::Nil,
            remote: Addr::Nil,
        };
        let fd = Arc::new(NetFd::new(socket, Domain::UNIX, endpoints).unwrap());
        Self { fd, wire }
    }

    /// Every read is short, so a goroutine's next one waits without trying first.
    fn read(&self) -> Result<usize> {
        let locked = self.fd.lock(Intent::Read)?;
        let count = locked.retry("read", |_| self.wire.read())?;
        self.fd.poll.note_drained();
        Ok(count)
    }

    fn write(&self) -> Result<()> {
        let locked = self.fd.lock(Intent::Write)?;
        locked.retry("write", |_| self.wire.write())
    }

    fn set_read_deadline(&self, deadline: Nanos) {
        self.fd.move_deadline(Mode::Read, deadline);
    }

    /// `f` with a clone of this conn, for another thread to run.
    fn call<T>(&self, f: fn(&Self) -> T) -> impl FnOnce() -> T + use<T> {
        let conn = self.clone();
        move || f(&conn)
    }
}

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

/// Reads until it times out, and returns when that was.
fn time_out(conn: &Conn) -> Nanos {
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

/// A task that is polled again only when it is woken.
struct PolledTask {
    is_woken: Mutex<bool>,
    waiter: Waiter,
}

impl Wake for PolledTask {
    fn wake(self: Arc<Self>) {
        *self.is_woken.lock() = true;
        self.waiter.unpark();
    }
}

fn block_on<T>(mut poll: impl FnMut(Watcher<'_>) -> Poll<T>) -> T {
    let task = Arc::new(PolledTask {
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
