//! A descriptor that changes hands, against the events and timers of its last owner.
//!
//! The waits themselves are modelled through `NetFd`, as sockets make them.

use std::io;
use std::os::fd::AsFd;

use loom::thread::{self, JoinHandle};

use super::{Mode, PollDesc, Poller};
use crate::runtime::Nanos;
use crate::runtime::loom::explore_with;
use crate::runtime::loom::kernel::{DISTANT, SOON, Wire};
use crate::runtime::netpoll::{Block, Events, POLL_CACHE};

fn poller() -> &'static Poller {
    Poller::shared().unwrap()
}

/// Opens the one descriptor that a model has, and leaves it as a reader does that has waited.
fn open(socket: impl AsFd, deadline: Nanos) -> &'static PollDesc {
    let desc = POLL_CACHE.alloc().unwrap();
    desc.set_deadline(Mode::Read, deadline);
    desc.enlist(Mode::Read, socket.as_fd(), poller()).unwrap();
    desc
}

fn close(desc: &PollDesc, socket: impl AsFd) {
    desc.close(socket.as_fd());
    POLL_CACHE.free(desc);
}

fn poll_once(now: Nanos) -> JoinHandle<()> {
    thread::spawn(move || {
        let mut events = Events::new();
        poller().fetch(&mut events, Block::No);
        poller().dispatch(&events, now);
    })
}

// Only the numbers of these matter.
use io::{stderr as second, stdout as first};

#[test]
fn a_hang_up_of_the_last_owner_leaves_no_mark_on_the_next() {
    explore_with(5, || {
        let desc = open(first(), Nanos::NEVER);
        Wire::of(&first()).hang_up();
        let polling = poll_once(Nanos(0));
        close(desc, first());
        let desc = open(second(), Nanos::NEVER);
        polling.join().unwrap();
        assert!(!desc.is_unusual());
        assert!(desc.check(Mode::Read).is_ok());
    });
}

#[test]
fn a_timer_of_the_last_owner_leaves_that_of_the_next_alone() {
    explore_with(5, || {
        let desc = open(first(), SOON);
        let polling = poll_once(SOON);
        close(desc, first());
        let desc = open(second(), DISTANT);
        polling.join().unwrap();
        assert_eq!(poller().timer_count(), 1);
        close(desc, second());
        assert_eq!(poller().timer_count(), 0);
    });
}

#[test]
fn a_timer_that_queues_itself_again_does_not_outlive_a_close() {
    explore_with(5, || {
        let desc = open(first(), SOON);
        desc.set_deadline(Mode::Read, DISTANT);
        let polling = poll_once(SOON);
        close(desc, first());
        polling.join().unwrap();
        assert_eq!(poller().timer_count(), 0);
    });
}

#[test]
fn a_timer_that_fires_as_it_is_replaced_leaves_one_in_the_heap() {
    explore_with(5, || {
        let desc = open(first(), SOON);
        let polling = poll_once(SOON);
        for deadline in [Nanos(1), DISTANT] {
            desc.set_deadline(Mode::Read, deadline);
            desc.enlist(Mode::Read, first().as_fd(), poller()).unwrap();
        }
        polling.join().unwrap();
        assert_eq!(poller().timer_count(), 1);
    });
}
