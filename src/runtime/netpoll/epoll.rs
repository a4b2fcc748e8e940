//! The one file that knows the poller is epoll, an eventfd and a timerfd.
//!
//! All are edge-triggered. Each write to the eventfd and each expiry of the timerfd is a new edge,
//! so neither is ever read. For the eventfd that is what Linux does, not what epoll(7) promises.
#![allow(unsafe_code)]

use std::ffi::c_int;
use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use timerfd::{ClockId, SetTimeFlags, TimerFd, TimerState};

use super::poll_cache::Token;
use super::poll_desc::{Interest, Readiness};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{Nanos, os};

const MAX_EVENTS: usize = 256;
/// The token of the eventfd and the timerfd, which only end a wait.
const WAKE_TOKEN: u64 = u64::MAX;

/// Whether to wait for an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(in crate::runtime) enum Block {
    No,
    Yes,
}

/// What one wait fetched.
pub(in crate::runtime) struct Events {
    buffer: Box<[libc::epoll_event]>,
    len: usize,
}

impl Events {
    pub(in crate::runtime) fn new() -> Self {
        Self {
            buffer: vec![libc::epoll_event { events: 0, u64: 0 }; MAX_EVENTS].into(),
            len: 0,
        }
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Token, Readiness)> {
        const BROKEN: c_int = libc::EPOLLHUP | libc::EPOLLERR;
        const UNUSUAL: c_int = BROKEN | libc::EPOLLRDHUP | libc::EPOLLPRI;

        self.buffer[..self.len]
            .iter()
            .filter(|event| event.u64 != WAKE_TOKEN)
            .map(|event| {
                let has = |flags: c_int| event.events & flags as u32 != 0;
                let readiness = Readiness {
                    read: has(libc::EPOLLIN | UNUSUAL),
                    write: has(libc::EPOLLOUT | BROKEN),
                    unusual: has(UNUSUAL),
                };
                (Token::from_bits(event.u64), readiness)
            })
    }
}

#[derive(Debug)]
pub(super) struct Epoll {
    epoll: OwnedFd,
    eventfd: File,
    timerfd: StaticMutex<TimerFd>,
}

impl Epoll {
    pub(super) fn new() -> io::Result<Self> {
        let own = |fd| {
            // SAFETY: each call below returns a new descriptor, which nothing else owns.
            os::check(fd).map(|fd| unsafe { OwnedFd::from_raw_fd(fd) })
        };
        // SAFETY: the call takes no pointer.
        let epoll = own(unsafe { libc::epoll_create1(libc::EPOLL_CLOEXEC) })?;
        // SAFETY: the call takes no pointer.
        let eventfd = own(unsafe { libc::eventfd(0, libc::EFD_CLOEXEC | libc::EFD_NONBLOCK) })?;
        let timerfd = TimerFd::new_custom(ClockId::Monotonic, true, true)?;
        for fd in [eventfd.as_fd(), timerfd.as_fd()] {
            control(&epoll, libc::EPOLL_CTL_ADD, fd, libc::EPOLLIN, WAKE_TOKEN)?;
        }
        Ok(Self {
            epoll,
            eventfd: eventfd.into(),
            timerfd: StaticMutex::new(timerfd),
        })
    }

    /// Changes which directions of `fd` are watched. One that is ready already raises an event.
    pub(super) fn watch(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        let operation = match (old, new) {
            (Interest::NONE, _) => libc::EPOLL_CTL_ADD,
            (_, Interest::NONE) => libc::EPOLL_CTL_DEL,
            _ => libc::EPOLL_CTL_MOD,
        };
        let read = if new.read {
            libc::EPOLLIN | libc::EPOLLRDHUP | libc::EPOLLPRI
        } else {
            0
        };
        let write = if new.write { libc::EPOLLOUT } else { 0 };
        control(&self.epoll, operation, fd, read | write, token.to_bits())
    }

    /// Fetches events. A signal ends the wait with none.
    pub(super) fn wait(&self, events: &mut Events, block: Block) {
        let timeout = if block == Block::Yes { -1 } else { 0 };
        let (buffer, capacity) = (events.buffer.as_mut_ptr(), events.buffer.len() as c_int);
        // SAFETY: the pointer and the length are those of a live slice.
        let fetched =
            unsafe { libc::epoll_wait(self.epoll.as_raw_fd(), buffer, capacity, timeout) };
        events.len = match os::check(fetched) {
            Ok(count) => count as usize,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => 0,
            Err(error) => {
                panic!("epoll_wait failed, so something has closed gonet's epoll: {error}")
            }
        };
    }

    /// Whether a wait would fetch something. It consumes nothing, so any thread may ask.
    pub(super) fn has_events(&self) -> bool {
        let mut entry = libc::pollfd {
            fd: self.epoll.as_raw_fd(),
            events: libc::POLLIN,
            revents: 0,
        };
        // SAFETY: the pointer is to one live `pollfd`.
        unsafe { libc::poll(&raw mut entry, 1, 0) > 0 }
    }

    /// Ends the wait in progress, or the next one.
    pub(super) fn wake(&self) {
        (&self.eventfd)
            .write_all(&1_u64.to_ne_bytes())
            .expect("an eventfd takes 2^64 wakes");
    }

    /// Ends the wait that is in progress at `when`, in place of any earlier request.
    pub(super) fn wake_at(&self, when: Nanos) {
        let state = TimerState::Oneshot(when.on_monotonic_clock());
        self.timerfd.lock().set_state(state, SetTimeFlags::Abstime);
    }
}

fn control(
    epoll: &OwnedFd,
    operation: c_int,
    fd: BorrowedFd<'_>,
    flags: c_int,
    token: u64,
) -> io::Result<()> {
    let mut event = libc::epoll_event {
        events: (flags | libc::EPOLLET) as u32,
        u64: token,
    };
    // SAFETY: both descriptors are open, and `event` is live.
    let status =
        unsafe { libc::epoll_ctl(epoll.as_raw_fd(), operation, fd.as_raw_fd(), &raw mut event) };
    os::check(status).map(drop)
}
