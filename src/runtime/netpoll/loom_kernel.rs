//! The kernel of a loom model: a clock, sockets, and edge-triggered epoll instances.
//!
//! As in Linux, a change of a socket queues the watches that care for it, and a wait reports each
//! queued watch once, if its socket is still ready. Time stands still until a poller has nothing to
//! wait for but its timer, and may then jump to that at any moment.

use std::cell::RefCell;
use std::io;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::epoll::{Block, Events};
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
    state: Mutex<State>,
}

#[derive(Default)]
pub(super) struct State {
    sockets: Vec<Socket>,
    pub(super) epolls: Vec<Instance>,
}

#[derive(Default)]
struct Socket {
    fd: RawFd,
    unread: usize,
    has_room: bool,
    hung_up: bool,
}

#[derive(Default)]
pub(super) struct Instance {
    pub(super) watches: Vec<Watch>,
    pub(super) woken: bool,
    pub(super) timer: Option<Nanos>,
    pub(super) sleeper: Option<loom::thread::Thread>,
}

pub(super) struct Watch {
    pub(super) fd: RawFd,
    pub(super) token: u64,
    pub(super) interest: Interest,
    pub(super) queued: bool,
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

pub(super) fn with_state<R>(f: impl FnOnce(&mut State) -> R) -> R {
    let kernel = KERNEL.with_borrow(Clone::clone).expect("the model booted");
    f(&mut kernel.state.lock())
}

impl State {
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

    pub(super) fn readiness(&mut self, fd: RawFd, interest: Interest) -> Option<Readiness> {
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
    pub(super) fn rouse(&mut self) {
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
