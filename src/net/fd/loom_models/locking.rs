//! `FdMutex` and `Lease`: users against each other, a context and a close.

use std::os::fd::AsRawFd;
use std::sync::Arc;

use loom::thread::{self, JoinHandle};

use super::waiting::idle_socket;
use crate::net::fd::fd_mutex::{FdMutex, Guard};
use crate::net::fd::lease::Lease;
use crate::runtime::WaitReason;
use crate::runtime::loom::{Cancel, explore, explore_with};
use crate::runtime::netpoll::{Mode, Registration};

/// Counts the uses of each direction and of plain references. Loom fails two uses of one counter,
/// or a use and the closer's look at it, that have no order between them.
#[derive(Default)]
struct Socket([loom::cell::Cell<u8>; 3]);

struct Shared {
    mutex: FdMutex<Socket>,
    poll: Registration,
}

impl Socket {
    fn touch(&self, counter: usize) {
        self.0[counter].set(self.0[counter].get() + 1);
    }
}

fn open() -> Arc<Shared> {
    Arc::new(Shared {
        mutex: FdMutex::new(Socket::default()),
        poll: Registration::open().unwrap(),
    })
}

impl Shared {
    fn lock(&self, mode: Mode) -> Option<Guard<'_, Socket>> {
        self.mutex.lock(mode, WaitReason::Read, &self.poll).ok()
    }
}

/// Returns how many uses it made, as the next two do.
fn use_direction(fd: &Arc<Shared>, mode: Mode) -> u8 {
    let socket = fd.lock(mode);
    socket
        .map(|socket| socket.touch(mode as usize))
        .is_some()
        .into()
}

fn read(fd: &Arc<Shared>) -> u8 {
    use_direction(fd, Mode::Read)
}

fn refer(fd: &Arc<Shared>) -> u8 {
    fd.mutex
        .reference()
        .map(|socket| socket.touch(2))
        .is_ok()
        .into()
}

fn beside<T: 'static>(fd: &Arc<Shared>, f: fn(&Arc<Shared>) -> T) -> JoinHandle<T> {
    let fd = Arc::clone(fd);
    thread::spawn(move || f(&fd))
}

/// Returns how many uses there were.
fn close(fd: &Arc<Shared>) -> Option<u8> {
    // SAFETY: it has no descriptor.
    #[allow(unsafe_code)]
    let socket = unsafe { fd.mutex.close(&fd.poll) }?;
    Some(socket.0.iter().map(loom::cell::Cell::get).sum())
}

fn total<const N: usize>(users: [JoinHandle<u8>; N]) -> u8 {
    users.map(|user| user.join().unwrap()).iter().sum()
}

#[test]
fn readers_exclude_each_other_and_none_is_left_waiting() {
    explore(|| {
        let fd = open();
        let others = [beside(&fd, read), beside(&fd, read)];
        assert_eq!(read(&fd) + total(others), 3);
        assert_eq!(close(&fd), Some(3));
    });
}

#[test]
fn a_writer_does_not_wait_for_a_reader() {
    explore(|| {
        let fd = open();
        let _reading = fd.lock(Mode::Read).unwrap();
        let write = |fd: &Arc<Shared>| use_direction(fd, Mode::Write);
        assert_eq!(total([beside(&fd, write), beside(&fd, write)]), 2);
    });
}

#[test]
fn a_close_comes_after_every_reader_queued_or_not() {
    explore(|| {
        let fd = open();
        let users = [beside(&fd, read), beside(&fd, read)];
        assert_eq!(close(&fd), Some(total(users)));
    });
}

#[test]
fn a_close_comes_after_a_writer_and_a_reference() {
    explore(|| {
        let fd = open();
        let writer = beside(&fd, |fd| use_direction(fd, Mode::Write));
        let users = [writer, beside(&fd, refer)];
        assert_eq!(close(&fd), Some(total(users)));
    });
}

#[test]
fn one_of_two_closers_gets_the_socket() {
    explore(|| {
        let fd = open();
        let (user, rival) = (beside(&fd, read), beside(&fd, close));
        let closes = [close(&fd), rival.join().unwrap()];
        assert_eq!(
            Vec::from_iter(closes.into_iter().flatten()),
            [total([user])]
        );
    });
}

#[test]
fn a_reader_that_is_cancelled_in_the_queue_does_not_take_the_lock_with_it() {
    explore(|| {
        let fd = open();
        let holder = beside(&fd, read);
        let (uses, canceller) = Cancel::during(|| read(&fd));
        let uses = uses + read(&fd) + total([holder]);
        canceller.join().unwrap();
        assert_eq!(close(&fd), Some(uses));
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
        drop(lease.close(&Registration::open().unwrap()));
        let lent = lender.join().unwrap();
        assert_eq!(lent == number, lease.lend().as_raw_fd() == number);
    });
}
