//! The kernel of a loom model: a clock, sockets, and edge-triggered epoll instances. The netpoller
//! is built with this file in place of its `epoll.rs`.
//!
//! As in Linux, a change of a socket queues the watches that care for it, and a wait reports each
//! queued watch once, if its socket is still ready. Time stands still until a poller has nothing to
//! wait for but its timer, and may then jump to that at any moment.

use std::cell::RefCell;
use std::os::fd::{AsRawFd, BorrowedFd, RawFd};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::time::Duration;
use std::{io, mem};

use super::poll_cache::Token;
use super::poll_desc::{Interest, Readiness};
use super::poller::{Poller, SHARED};
use crate::runtime::Nanos;
use crate::runtime::primitives::{AtomicU64, Mutex};

/// Times that come. They are far enough apart for a read to skip its first try.
pub(crate) const SOON: Nanos = Nanos(10_000_000_000);
pub(crate) const LATER: Nanos = Nanos(2 * SOON.0);
/// A time that never does, so that a wait which depends on it is a deadlock.
pub(crate) const DISTANT: Nanos = Nanos(3 * SOON.0);

struct Kernel {
    /// Reached only by read-modify-writes, which see the latest time. They order nothing, except
    /// that their `Acquire` pairs with the fence in [`done_by`].
    clock: AtomicU64,
    state: Mutex<Tables>,
}

#[derive(Default)]
struct Tables {
    sockets: Vec<Socket>,
    epolls: Vec<Instance>,
}

#[derive(Default)]
struct Socket {
    fd: RawFd,
    unread: usize,
    has_room: bool,
    hung_up: bool,
}

#[derive(Default)]
struct Instance {
    watches: Vec<Watch>,
    woken: bool,
    timer: Option<Nanos>,
    sleeper: Option<loom::thread::Thread>,
}

struct Watch {
    fd: RawFd,
    token: u64,
    interest: Interest,
    queued: bool,
}

std::thread_local! {
    // std's, so all of a model's threads share it, and reaching it orders nothing.
    static KERNEL: RefCell<Option<Rc<Kernel>>> = const { RefCell::new(None) };
}

/// Runs `scenario` on a new kernel, with a shared poller that nobody drives yet.
pub(crate) fn boot(scenario: impl FnOnce()) {
    KERNEL.set(Some(Rc::new(Kernel {
        clock: AtomicU64::new(0),
        state: Mutex::default(),
    })));
    SHARED.get_or_init(|| Box::leak(Box::new(Poller::new().unwrap())));
    scenario();
    KERNEL.set(None);
}

/// Drives the shared poller for as long as `scenario` runs.
pub(crate) fn with_shared_poller(scenario: impl FnOnce()) {
    let poller = Poller::shared().unwrap();
    let running = Rc::new(());
    let still_running = Rc::downgrade(&running);
    let thread = loom::thread::spawn(move || {
        let mut events = Events::new();
        while still_running.strong_count() > 0 {
            poller.fetch(&mut events, Block::Yes);
            poller.dispatch(&events, Nanos::now());
        }
    });
    scenario();
    drop(running);
    poller.wake();
    thread.join().unwrap();
}

/// In a model that has no kernel, it is always zero.
pub(crate) fn now() -> Nanos {
    advance_to(Nanos(0))
}

/// The time now. Whoever reads a later one sees what the caller has done.
pub(crate) fn done_by() -> Nanos {
    loom::sync::atomic::fence(Release);
    now()
}

/// Returns the time before.
pub(crate) fn advance_to(time: Nanos) -> Nanos {
    let kernel = KERNEL.with_borrow(Clone::clone);
    Nanos(kernel.map_or(0, |kernel| kernel.clock.fetch_max(time.0, Acquire)))
}

fn with_state<R>(f: impl FnOnce(&mut Tables) -> R) -> R {
    let kernel = KERNEL.with_borrow(Clone::clone).expect("the model booted");
    f(&mut kernel.state.lock())
}

impl Tables {
    /// Sockets start with nothing to read and no room to write.
    fn socket(&mut self, fd: RawFd) -> &mut Socket {
        let at = self.sockets.iter().position(|socket| socket.fd == fd);
        let at = at.unwrap_or_else(|| {
            self.sockets.push(Socket {
                fd,
                ..Socket::default()
            });
            self.sockets.len() - 1
        });
        &mut self.sockets[at]
    }

    fn readiness(&mut self, fd: RawFd, interest: Interest) -> Option<Readiness> {
        let socket = self.socket(fd);
        let readiness = Readiness {
            read: interest.read && (socket.unread > 0 || socket.hung_up),
            write: interest.write && socket.has_room,
            unusual: interest.read && socket.hung_up,
        };
        (readiness.read || readiness.write).then_some(readiness)
    }
}

impl Instance {
    fn rouse(&mut self) {
        self.sleeper.take().inspect(loom::thread::Thread::unpark);
    }
}

/// The far end of a socket, and the system calls on the near one.
#[derive(Clone, Copy)]
pub(crate) struct Wire(RawFd);

impl Wire {
    pub(crate) fn of(socket: &impl AsRawFd) -> Self {
        Self(socket.as_raw_fd())
    }

    pub(crate) fn send_byte(self) {
        self.change(|interest| interest.read, |socket| socket.unread += 1);
    }

    pub(crate) fn hang_up(self) {
        self.change(|interest| interest.read, |socket| socket.hung_up = true);
    }

    pub(crate) fn make_room(self) {
        self.change(|interest| interest.write, |socket| socket.has_room = true);
    }

    fn change(self, cares: fn(Interest) -> bool, change: fn(&mut Socket)) {
        with_state(|state| {
            change(state.socket(self.0));
            for epoll in &mut state.epolls {
                let concerned = |watch: &&mut Watch| watch.fd == self.0 && cares(watch.interest);
                if let Some(watch) = epoll.watches.iter_mut().find(concerned) {
                    watch.queued = true;
                    epoll.rouse();
                }
            }
        });
    }

    /// Takes all that has arrived.
    pub(crate) fn read(self) -> io::Result<usize> {
        with_state(|state| match state.socket(self.0) {
            socket if socket.unread > 0 || socket.hung_up => Ok(std::mem::take(&mut socket.unread)),
            _ => Err(io::ErrorKind::WouldBlock.into()),
        })
    }

    pub(crate) fn write(self) -> io::Result<()> {
        let has_room = with_state(|state| state.socket(self.0).has_room);
        has_room
            .then_some(())
            .ok_or(io::ErrorKind::WouldBlock.into())
    }

    pub(crate) fn is_watched(self) -> bool {
        with_state(|state| {
            let mut watches = state.epolls.iter().flat_map(|epoll| &epoll.watches);
            watches.any(|watch| watch.fd == self.0)
        })
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Block {
    No,
    Yes,
}

pub(crate) struct Events(Vec<(Token, Readiness)>);

impl Events {
    pub(crate) fn new() -> Self {
        Self(Vec::new())
    }

    pub(super) fn is_full(&self) -> bool {
        false
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = (Token, Readiness)> {
        self.0.iter().copied()
    }
}

/// The number of an instance.
#[derive(Debug)]
pub(super) struct Epoll(usize);

impl Epoll {
    pub(super) fn new() -> io::Result<(Self, WakeTimer)> {
        with_state(|state| {
            let number = state.epolls.len();
            state.epolls.push(Instance::default());
            Ok((Self(number), WakeTimer(Self(number))))
        })
    }

    fn change(&self, change: impl FnOnce(&mut Instance)) {
        with_state(|state| {
            change(&mut state.epolls[self.0]);
            state.epolls[self.0].rouse();
        });
    }

    pub(super) fn watch(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        let fd = fd.as_raw_fd();
        self.change(|epoll| {
            let known = epoll.watches.extract_if(.., |watch| watch.fd == fd).next();
            assert_eq!(known.map_or(Interest::NONE, |watch| watch.interest), old);
            epoll
                .watches
                .extend((new != Interest::NONE).then_some(Watch {
                    fd,
                    token: token.to_bits(),
                    interest: new,
                    queued: true,
                }));
        });
        Ok(())
    }

    pub(super) fn wait(&self, events: &mut Events, block: Block) {
        loop {
            let (mut ended, mut due) = (block == Block::No, None);
            with_state(|state| {
                events.0 = self.fetch(state);
                let epoll = &mut state.epolls[self.0];
                ended |= mem::take(&mut epoll.woken) || !events.0.is_empty();
                due = epoll.timer.take_if(|due| !ended && *due < DISTANT);
                if !ended && due.is_none() {
                    epoll.sleeper = Some(loom::thread::current());
                }
            });
            if let Some(due) = due {
                advance_to(due);
            } else if !ended {
                loom::thread::park();
                continue;
            }
            return;
        }
    }

    fn fetch(&self, state: &mut Tables) -> Vec<(Token, Readiness)> {
        let mut watches = mem::take(&mut state.epolls[self.0].watches);
        let queued = watches.iter_mut().filter_map(|watch| {
            mem::take(&mut watch.queued).then_some(())?;
            let readiness = state.readiness(watch.fd, watch.interest)?;
            Some((Token::from_bits(watch.token), readiness))
        });
        let fetched = queued.collect();
        state.epolls[self.0].watches = watches;
        fetched
    }

    pub(super) fn wait_any<'a>(_: impl Iterator<Item = &'a Self>, _: Duration) -> bool {
        unreachable!("only the monitor asks, and no model has one")
    }

    pub(super) fn wake(&self) {
        self.change(|epoll| epoll.woken = true);
    }
}

pub(super) struct WakeTimer(Epoll);

impl WakeTimer {
    pub(super) fn set(&mut self, when: Nanos) {
        self.0.change(|epoll| epoll.timer = Some(when));
    }
}
