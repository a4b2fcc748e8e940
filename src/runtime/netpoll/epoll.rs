//! The one file that knows the poller is epoll, an eventfd and a timerfd.
//!
//! All are edge-triggered. Each write to the eventfd and each expiry of the timerfd is a new edge,
//! so neither is ever read. For the eventfd that is what Linux does, not what epoll(7) promises.

use std::io;
use std::os::fd::{BorrowedFd, OwnedFd};
use std::time::Duration;

use rustix::buffer::spare_capacity;
use rustix::event::epoll::{self, CreateFlags, Event, EventData, EventFlags};
use rustix::event::{EventfdFlags, PollFd, PollFlags, Timespec, eventfd, poll};
use rustix::io::Errno;
use timerfd::{ClockId, SetTimeFlags, TimerFd, TimerState};

use super::poll_cache::Token;
use super::poll_desc::{Interest, Readiness};
use crate::runtime::Nanos;

const MAX_EVENTS: usize = 256;
/// The tokens of the eventfd and the timerfd, which only end a wait. No socket's is as large.
const WAKE_TOKEN: u64 = u64::MAX;
const TIMER_TOKEN: u64 = u64::MAX - 1;
const ZERO: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 0,
};

/// Whether to wait for an event.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Block {
    No,
    Yes,
}

/// What one wait fetched.
pub(crate) struct Events(Vec<Event>);

impl Events {
    pub(crate) fn new() -> Self {
        Self(Vec::with_capacity(MAX_EVENTS))
    }

    /// Whether the kernel may have had more.
    pub(super) fn is_full(&self) -> bool {
        self.0.len() == self.0.capacity()
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Token, Readiness)> {
        const BROKEN: EventFlags = EventFlags::HUP.union(EventFlags::ERR);
        const UNUSUAL: EventFlags = BROKEN.union(EventFlags::RDHUP).union(EventFlags::PRI);

        let of_sockets = self.0.iter().filter(|event| event.data.u64() < TIMER_TOKEN);
        of_sockets.map(|&Event { flags, data, .. }| {
            let readiness = Readiness {
                read: flags.intersects(EventFlags::IN | UNUSUAL),
                write: flags.intersects(EventFlags::OUT | BROKEN),
                unusual: flags.intersects(UNUSUAL),
            };
            (Token::from_bits(data.u64()), readiness)
        })
    }
}

#[derive(Debug)]
pub(super) struct Epoll {
    epoll: OwnedFd,
    eventfd: OwnedFd,
}

impl Epoll {
    pub(super) fn new() -> io::Result<(Self, WakeTimer)> {
        let epoll = epoll::create(CreateFlags::CLOEXEC)?;
        let eventfd = eventfd(0, EventfdFlags::CLOEXEC | EventfdFlags::NONBLOCK)?;
        let (nonblocking, cloexec) = (true, true);
        let timerfd = TimerFd::new_custom(ClockId::Monotonic, nonblocking, cloexec)?;
        let flags = EventFlags::IN | EventFlags::ET;
        epoll::add(&epoll, &eventfd, EventData::new_u64(WAKE_TOKEN), flags)?;
        epoll::add(&epoll, &timerfd, EventData::new_u64(TIMER_TOKEN), flags)?;
        Ok((Self { epoll, eventfd }, WakeTimer(timerfd)))
    }

    /// Changes which directions of `fd` are watched. One that is ready already raises an event.
    pub(super) fn watch(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        let mut flags = EventFlags::ET;
        flags.set(
            EventFlags::IN | EventFlags::RDHUP | EventFlags::PRI,
            new.read,
        );
        flags.set(EventFlags::OUT, new.write);
        let data = EventData::new_u64(token.to_bits());
        Ok(match (old, new) {
            (Interest::NONE, _) => epoll::add(&self.epoll, fd, data, flags),
            (_, Interest::NONE) => epoll::delete(&self.epoll, fd),
            _ => epoll::modify(&self.epoll, fd, data, flags),
        }?)
    }

    /// Fetches events. A signal ends the wait with none.
    pub(super) fn wait(&self, events: &mut Events, block: Block) {
        let timeout = (block == Block::No).then_some(&ZERO);
        events.0.clear();
        match epoll::wait(&self.epoll, spare_capacity(&mut events.0), timeout) {
            Ok(_) | Err(Errno::INTR) => {}
            Err(error) => {
                panic!("epoll_wait failed, so something has closed gonet's epoll: {error}")
            }
        }
    }

    /// Waits until a wait on one of `epolls` would fetch something, and returns whether one would.
    /// It consumes nothing, so any thread may call it.
    pub(super) fn wait_any<'a>(epolls: impl Iterator<Item = &'a Self>, timeout: Duration) -> bool {
        let mut entries = Vec::from_iter(epolls.map(|one| PollFd::new(&one.epoll, PollFlags::IN)));
        let timeout = Timespec::try_from(timeout).ok();
        poll(&mut entries, timeout.as_ref()).is_ok_and(|ready| ready > 0)
    }

    /// Ends the wait in progress, or the next one.
    pub(super) fn wake(&self) {
        rustix::io::write(&self.eventfd, &1_u64.to_ne_bytes())
            .expect("an eventfd takes 2^64 wakes");
    }
}

/// The timer that ends the waits of an [`Epoll`].
pub(super) struct WakeTimer(TimerFd);

impl WakeTimer {
    /// Ends the wait that is in progress at `when`, in place of any earlier request.
    pub(super) fn set(&mut self, when: Nanos) {
        let once = TimerState::Oneshot(when.on_monotonic_clock());
        self.0.set_state(once, SetTimeFlags::Abstime);
    }
}
