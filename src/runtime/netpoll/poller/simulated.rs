//! The poller of a simulation. It has the real timer heap and no epoll instance: the scheduler runs
//! the timers, and a simulated socket raises its own edges.

use std::io;
use std::os::fd::BorrowedFd;

use super::{OF_WORKER, Poller};
use crate::runtime::Nanos;
use crate::runtime::netpoll::epoll::{self, Block, Events};
use crate::runtime::netpoll::poll_cache::{POLL_CACHE, Token};
use crate::runtime::netpoll::poll_desc::{Interest, Mode, Readiness};

/// The kernel's side of a poller, which a simulation's does not have.
#[derive(Debug)]
pub(in crate::runtime::netpoll) struct Epoll(Option<epoll::Epoll>);

impl Epoll {
    pub(super) fn new() -> io::Result<Self> {
        Ok(Self(Some(epoll::Epoll::new()?)))
    }

    pub(in crate::runtime::netpoll) fn watch(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        (self.0.as_ref()).map_or(Ok(()), |epoll| epoll.watch(fd, token, old, new))
    }

    pub(super) fn wait(&self, events: &mut Events, block: Block) {
        if let Some(epoll) = &self.0 {
            epoll.wait(events, block);
        }
    }

    pub(super) fn has_events(&self) -> bool {
        self.0.as_ref().is_some_and(epoll::Epoll::has_events)
    }

    pub(super) fn wake(&self) {
        if let Some(epoll) = &self.0 {
            epoll.wake();
        }
    }

    pub(super) fn wake_at(&self, when: Nanos) {
        if let Some(epoll) = &self.0 {
            epoll.wake_at(when);
        }
    }
}

impl Poller {
    pub(crate) fn simulated() -> Self {
        Self::on(Epoll(None))
    }

    pub(crate) fn unbind_from_thread() {
        OF_WORKER.set(None);
    }

    pub(crate) fn next_timer(&self) -> Option<Nanos> {
        self.timers.lock().earliest()
    }

    /// Removes every timer without firing it.
    pub(crate) fn clear_timers(&self) {
        // Each is dropped outside the lock, since an alarm's destructor may cancel other timers.
        while self.pop_due_or_rearm(Nanos::NEVER).is_some() {}
    }
}

/// What a simulated socket has in place of an entry in an epoll instance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edges(pub(in crate::runtime::netpoll) Token);

impl Edges {
    /// Wakes whoever waits on one direction. It may run a `Waker`.
    pub(crate) fn raise(self, mode: Mode) {
        let readiness = Readiness {
            read: mode == Mode::Read,
            write: mode == Mode::Write,
            unusual: false,
        };
        let poller = Poller::of_worker().expect("a simulation has a poller");
        (POLL_CACHE.get(self.0.slot)).ready(self.0.generation, readiness, poller.round());
    }
}
