//! `FdMutex` and `Lease`: users against each other, a context and a close.

use std::os::fd::AsRawFd;
use std::sync::Arc;

use loom::thread::{self, JoinHandle};

use super::conn::idle_socket;
use crate::net::fd::fd_mutex::FdMutex;
use crate::net::fd::lease::Lease;
use crate::runtime::WaitReason;
use crate::runtime::model::{Cancel, explore, explore_with};
use crate::runtime::netpoll::Mode;

/// Counts the uses of each direction and of plain references. Loom fails two uses of one counter,
/// or a use and the closer's look at it, that have no order between them.
#[derive(Default)]
struct Socket([loom::cell::Cell<u8>; 3]);

type Mutex = Arc<FdMutex<Socket>>;

impl Socket {
    fn touch(&self, counter: usize) {
        self.0[counter].set(self.0[counter].get() + 1);
    }
}

fn open() -> Mutex {
    Arc::new(FdMutex::new(Socket::default()))
}

/// Returns how many uses it made, as the next two do.
fn use_direction(mutex: &Mutex, mode: Mode) -> u8 {
    let socket = mutex.lock(mode, WaitReason::Read);
    socket
        .map(|socket| socket.touch(mode as usize))
        .is_ok()
        .into()
}

fn read(mutex: &Mutex) -> u8 {
    use_direction(mutex, Mode::Read)
}

fn refer(mutex: &Mutex) -> u8 {
    mutex
        .reference()
        .map(|socket| socket.touch(2))
        .is_ok()
        .into()
}

fn beside<T: 'static>(mutex: &Mutex, f: fn(&Mutex) -> T) -> JoinHandle<T> {
    let mutex = Arc::clone(mutex);
    thread::spawn(move || f(&mutex))
}

/// Returns how many uses there were.
fn close(mutex: &Mutex) -> Option<u8> {
    let socket = mutex.close(|| ())?;
    Some(socket.0.iter().map(loom::cell::Cell::get).sum())
}

fn total<const N: usize>(users: [JoinHandle<u8>; N]) -> u8 {
    users.map(|user| user.join().unwrap()).iter().sum()
}

#[test]
fn readers_take_turns_and_none_is_left_waiting() {
    explore(|| {
        let mutex = open();
        let others = [beside(&mutex, read), beside(&mutex, read)];
        assert_eq!(read(&mutex) + total(others), 3);
        assert_eq!(close(&mutex), Some(3));
    });
}

#[test]
fn a_writer_does_not_wait_for_a_reader() {
    explore(|| {
        let mutex = open();
        let _reading = mutex.lock(Mode::Read, WaitReason::Read).unwrap();
        let write = |mutex: &Mutex| use_direction(mutex, Mode::Write);
        assert_eq!(total([beside(&mutex, write), beside(&mutex, write)]), 2);
    });
}

#[test]
fn a_close_comes_after_every_reader_queued_or_not() {
    explore(|| {
        let mutex = open();
        let users = [beside(&mutex, read), beside(&mutex, read)];
        assert_eq!(close(&mutex), Some(total(users)));
    });
}

#[test]
fn a_close_comes_after_a_writer_and_a_reference() {
    explore(|| {
        let mutex = open();
        let writer = beside(&mutex, |mutex| use_direction(mutex, Mode::Write));
        let users = [writer, beside(&mutex, refer)];
        assert_eq!(close(&mutex), Some(total(users)));
    });
}

#[test]
fn one_of_two_closers_gets_the_socket() {
    explore(|| {
        let mutex = open();
        let (user, rival) = (beside(&mutex, read), beside(&mutex, close));
        let closes = [close(&mutex), rival.join().unwrap()];
        assert_eq!(
            Vec::from_iter(closes.into_iter().flatten()),
            [total([user])]
        );
    });
}

#[test]
fn a_reader_that_is_cancelled_in_the_queue_does_not_take_the_lock_with_it() {
    explore(|| {
        let mutex = open();
        let holder = beside(&mutex, read);
        let (uses, canceller) = Cancel::during(|| read(&mutex));
        let uses = uses + read(&mutex) + total([holder]);
        canceller.join().unwrap();
        assert_eq!(close(&mutex), Some(uses));
    });
}

#[test]
fn a_number_that_is_lent_during_a_close_stays_reserved() {
    explore_with(10, || {
        let socket = idle_socket();
        let number = socket.as_raw_fd();
        let lease = Arc::new(Lease::reserve().unwrap()(socket));
        let lender = Arc::clone(&lease);
        let lender = thread::spawn(move || lender.lend().as_raw_fd());
        drop(lease.close(|| ()));
        let lent = lender.join().unwrap();
        assert_eq!(lent == number, lease.lend().as_raw_fd() == number);
    });
}
