//! Races that a test can stage only by playing the poller and the waiter itself.

use std::io::{Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::time::Duration;

use super::*;
use crate::runtime::netpoll::{Block, Events, POLL_CACHE};

const HOUR: Duration = Duration::from_secs(3600);

/// A socket that a reader has waited on, and a poller that runs only when the test says.
struct Stage {
    desc: &'static PollDesc,
    poller: &'static Poller,
    socket: UnixStream,
    peer: UnixStream,
}

impl Stage {
    fn new() -> Self {
        let (socket, peer) = UnixStream::pair().unwrap();
        let stage = Self {
            desc: POLL_CACHE.alloc().unwrap(),
            poller: Box::leak(Box::new(Poller::new().unwrap())),
            socket,
            peer,
        };
        stage.enlist();
        stage
    }

    fn enlist(&self) {
        let enlisted = self
            .desc
            .enlist(Mode::Read, self.socket.as_fd(), self.poller);
        enlisted.unwrap();
    }

    fn fetch(&self) -> Events {
        let mut events = Events::new();
        self.poller.fetch(&mut events, Block::No);
        events
    }

    fn poll(&self) {
        self.poller.dispatch(&self.fetch(), Nanos::now());
    }

    fn give_to_a_new_owner(&self) {
        self.desc.close(self.socket.as_fd());
        self.desc.recycle();
    }

    /// Arms the read timer, and returns the sequence number that it will fire with.
    fn arm(&self, deadline: Nanos) -> u64 {
        self.desc.set_deadline(Mode::Read, deadline);
        self.enlist();
        self.desc.locked.lock().read.seq
    }

    fn deliver(&self, mode: Mode, count: usize) {
        let readiness = Readiness {
            read: mode == Mode::Read,
            write: mode == Mode::Write,
            unusual: false,
        };
        for _ in 0..count {
            self.desc
                .ready(self.desc.token().generation, readiness, self.poller.round());
        }
    }
}

#[test]
fn a_hang_up_that_was_fetched_before_a_close_does_not_reach_the_next_owner() {
    for recycled in [false, true] {
        let stage = Stage::new();
        stage.peer.shutdown(std::net::Shutdown::Both).unwrap();
        let events = stage.fetch();
        if recycled {
            stage.give_to_a_new_owner();
        }
        stage.poller.dispatch(&events, Nanos::now());

        let desc = stage.desc;
        assert_eq!(
            [desc.rg.reset(), desc.wg.reset(), desc.is_unusual()],
            [!recycled; 3]
        );
    }
}

#[test]
fn a_timer_that_had_left_the_heap_before_a_close_does_not_touch_the_next_owners() {
    let stage = Stage::new();
    let deadline = Nanos::after(HOUR);
    let stale = stage.arm(deadline);
    stage.give_to_a_new_owner();
    assert_eq!(stage.desc.deadline(Mode::Read), Nanos::NEVER);

    let current = stage.arm(deadline);
    assert!(stage.desc.rg.begin());
    stage.desc.timer_fired(Mode::Read, stale, deadline);
    assert!(stage.desc.rg.commit(), "the waiter was turned away");
    stage.desc.timer_fired(Mode::Read, current, deadline);
    assert!(!stage.desc.rg.unblock(), "the waiter is still parked");
}

#[test]
fn no_number_of_edges_between_eagain_and_the_park_is_lost() {
    for count in [1, 256, 65_536] {
        let stage = Stage::new();
        stage.deliver(Mode::Read, count);
        assert!(!stage.desc.rg.begin());
        assert!(stage.desc.rg.reset());

        assert!(stage.desc.rg.begin());
        stage.deliver(Mode::Read, count);
        assert!(!stage.desc.rg.commit());
        assert!(stage.desc.rg.reset());
    }
}

#[test]
fn edges_for_writing_neither_wake_a_reader_nor_keep_it_from_parking() {
    let stage = Stage::new();
    stage.deliver(Mode::Write, 256);
    assert!(stage.desc.rg.begin() && stage.desc.rg.commit());
    stage.deliver(Mode::Write, 65_536);
    assert!(stage.desc.rg.unblock(), "the reader was woken");
    assert!(stage.desc.wg.reset());
}

#[test]
fn an_earlier_deadline_turns_a_waiter_away_without_erasing_its_edge() {
    let mut stage = Stage::new();
    stage.peer.write_all(b"x").unwrap();
    stage.poll();
    stage.desc.set_deadline(Mode::Read, Nanos::after(HOUR));
    assert!(stage.desc.rg.reset());

    stage.socket.read_exact(&mut [0]).unwrap();
    assert!(stage.desc.rg.begin());
    stage.desc.set_deadline(Mode::Read, Nanos::after(HOUR / 2));
    assert!(!stage.desc.rg.commit());
}

#[test]
fn a_later_deadline_leaves_the_waiter_and_the_heap_alone_until_the_old_timer_fires() {
    let stage = Stage::new();
    let (first, last) = (Nanos::after(HOUR), Nanos::after(2 * HOUR));
    stage.arm(first);
    assert!(stage.desc.rg.begin() && stage.desc.rg.commit());
    let due = || {
        stage
            .desc
            .locked
            .lock()
            .read
            .timer
            .as_ref()
            .map(|&(due, _)| due)
    };

    stage.desc.set_deadline(Mode::Read, last);
    assert_eq!(due(), Some(first));
    stage.poller.run_timers(first);
    assert_eq!((due(), stage.poller.timer_count()), (Some(last), 1));
    assert!(stage.desc.rg.unblock(), "the waiter was woken");
}
