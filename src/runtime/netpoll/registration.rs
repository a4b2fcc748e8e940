//! The seam between sockets and the netpoller: open, prepare, wait, set deadline, evict, close.

use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicU8;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io};

use super::poll_cache::POLL_CACHE;
use super::poll_desc::{Label, Mode, PollDesc, PollError, Watch};
use super::poller::Poller;
use super::{WatchId, Watcher};
use crate::runtime::sim;
use crate::runtime::{Nanos, WaitReason, interrupt_source};

/// With less than this left, a read always tries the socket first. Otherwise a busy worker could
/// use up the time that the caller needs for its next calls, though their data was waiting.
const AMPLE_TIME: Duration = Duration::from_secs(1);

// What is known of the socket's receive queue.
const UNKNOWN: u8 = 0;
/// It was empty after the slot's last reset, so any data since has raised an edge.
const DRAINED: u8 = 1;
/// Like `DRAINED`, and no edge from before then can still be on its way, so an edge proves data.
const SETTLED: u8 = 2;

/// What [`Registration::prepare`] advises.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Next {
    Try,
    /// The system call would only get `EAGAIN`.
    Wait,
}

/// One socket's hold on a [`PollDesc`], which goes back to the cache on drop.
///
/// The holder lets one caller at a time prepare and wait in each direction, and calls
/// [`close`](Self::close) before it closes the socket.
#[doc(alias = "runtime_pollOpen")]
pub(crate) struct Registration {
    desc: &'static PollDesc,
    /// `UNKNOWN`, `DRAINED` or `SETTLED`. `Relaxed`, since only the holder of the read lock uses it.
    queue: AtomicU8,
    _simulated: sim::Descriptor,
}

impl Registration {
    /// The socket joins a poller only when a call first has to wait.
    pub(crate) fn open() -> io::Result<Self> {
        // Started now, so that a socket which opens can be waited on when descriptors run out.
        if !sim::is_active() {
            Poller::shared()?;
        }
        Ok(Self {
            desc: POLL_CACHE.alloc()?,
            queue: AtomicU8::new(UNKNOWN),
            _simulated: sim::Descriptor::new(),
        })
    }

    pub(crate) fn edges(&self) -> Edges {
        Edges(self.desc.token())
    }

    pub(crate) fn set_label(&self, label: Label) {
        self.desc.set_label(label);
    }

    /// Comes before the first system call of an operation, and fails if there must be none.
    #[doc(alias = "runtime_pollReset")]
    #[inline]
    pub(crate) fn prepare(&self, mode: Mode) -> Result<Next, PollError> {
        let left = self.desc.check(mode)?;
        let mut next = self.advise(mode, left);
        if next == Next::Wait && is_context_ending() {
            next = Next::Try;
        }
        if mode == Mode::Read {
            self.queue.store(UNKNOWN, Relaxed);
        }
        if let (Next::Wait, Some(poller)) = (next, Poller::of_worker()) {
            self.desc.skipped_read.begin(poller.round());
        }
        Ok(next)
    }

    /// Whether the attempt that [`prepare`](Self::prepare) last advised against might have found
    /// data. If so, the caller must make it before it reports that its wait failed.
    pub(crate) fn may_have_missed_data(&self) -> bool {
        let skipped = &self.desc.skipped_read;
        Poller::of_worker().is_some_and(|poller| skipped.may_have_missed_data(poller.round()))
    }

    /// Like [`prepare`](Self::prepare), for a future. Until an edge arrives, no number of polls of
    /// a drained socket makes a system call.
    #[inline]
    pub(crate) fn prepare_poll(&self, mode: Mode) -> Result<Next, PollError> {
        let next = self.advise(mode, self.desc.time_left(mode)?);
        if mode == Mode::Read && next == Next::Try {
            self.queue.store(UNKNOWN, Relaxed);
        }
        Ok(next)
    }

    /// Resets the slot, and says whether a call with `left` nanoseconds to go can skip its attempt.
    #[inline]
    fn advise(&self, mode: Mode, left: u64) -> Next {
        let had_edge = self.desc.wait_slot(mode).reset();
        let skip = !had_edge
            && mode == Mode::Read
            && self.queue.load(Relaxed) != UNKNOWN
            && !self.desc.is_unusual()
            && Duration::from_nanos(left) >= AMPLE_TIME
            // A plain thread waits through another thread, which costs more than the call would.
            && Poller::of_worker().is_some();
        if skip { Next::Wait } else { Next::Try }
    }

    /// Notes that a read left nothing behind, so that more data means a new edge.
    #[inline]
    pub(crate) fn note_drained(&self) {
        self.queue.store(DRAINED, Relaxed);
    }

    /// Notes that a read took data. The kernel withdraws an edge that has not been fetched by then,
    /// so this wakes the watchers in its place: a layer such as TLS may keep the data for them.
    #[inline]
    pub(crate) fn note_read(&self) {
        self.desc.wake_any_watchers(Mode::Read);
    }

    /// Whether the socket is known to be readable without asking the kernel. It consumes no edge.
    #[inline]
    pub(crate) fn is_proved_readable(&self) -> bool {
        self.queue.load(Relaxed) == SETTLED
            && self.desc.wait_slot(Mode::Read).is_ready()
            && !self.desc.is_unusual()
    }

    /// From now on a short read proves nothing, because others can reach the socket.
    pub(crate) fn distrust_short_reads(&self) {
        self.desc.mark_unusual();
    }

    /// Whether the socket has had a hang-up, an error or urgent data, or others can reach it.
    pub(crate) fn is_unusual(&self) -> bool {
        self.desc.is_unusual()
    }

    /// Parks until the system call is worth another try.
    #[doc(alias = "runtime_pollWait")]
    #[inline]
    pub(crate) fn wait(
        &self,
        mode: Mode,
        fd: BorrowedFd<'_>,
        reason: WaitReason,
    ) -> Result<(), PollError> {
        let poller = Poller::current().map_err(PollError::NotPollable)?;
        self.desc.wait(mode, fd, poller, reason)
    }

    /// Arranges for `watcher` to be woken when the system call is worth another try, unless it is
    /// worth one now. The caller has the direction to itself, and may release it afterwards.
    pub(crate) fn watch(
        &self,
        mode: Mode,
        fd: BorrowedFd<'_>,
        watcher: Watcher<'_>,
    ) -> Result<Next, PollError> {
        let poller = Poller::current().map_err(PollError::NotPollable)?;
        let Watch::Waiting { moved } = self.desc.watch(mode, fd, poller, watcher)? else {
            return Ok(Next::Try);
        };
        // A worker delivers what it has fetched before it runs anything. Another thread could still
        // be holding an edge for data that has been read since. So could the monitor, for an instant
        // after a stall, which at worst starts a goroutine whose read has to wait.
        let is_settled = !moved && Poller::of_worker().is_some();
        if mode == Mode::Read && self.queue.load(Relaxed) != UNKNOWN {
            let known = if is_settled { SETTLED } else { DRAINED };
            self.queue.store(known, Relaxed);
        }
        Ok(Next::Wait)
    }

    /// Arranges for `watcher`, which is waiting for the direction's lock, to be woken by the
    /// deadline or a close. Fails if either has come.
    pub(crate) fn watch_limits(&self, mode: Mode, watcher: Watcher<'_>) -> Result<(), PollError> {
        self.desc.time_left(mode)?;
        let poller = Poller::current().map_err(PollError::NotPollable)?;
        self.desc.watch_limits(mode, poller, watcher)
    }

    pub(crate) fn unwatch(&self, mode: Mode, id: WatchId) {
        self.desc.unwatch(mode, id);
    }

    /// Returns whether the deadline has moved earlier.
    #[doc(alias = "runtime_pollSetDeadline")]
    #[inline]
    pub(crate) fn set_deadline(&self, mode: Mode, deadline: Nanos) -> bool {
        self.desc.set_deadline(mode, deadline)
    }

    /// The deadline, for a caller that waits elsewhere. Whoever sets the next one sees all that the
    /// caller has done.
    pub(crate) fn watch_deadline(&self, mode: Mode) -> Nanos {
        self.desc.watch_deadline(mode)
    }

    /// Fails as [`prepare`](Self::prepare) would, for a caller that is queued for the direction.
    pub(crate) fn check(&self, mode: Mode) -> Result<(), PollError> {
        self.desc.check(mode).map(drop)
    }

    #[doc(alias = "runtime_pollUnblock")]
    pub(crate) fn evict(&self) {
        self.desc.evict();
    }

    #[doc(alias = "runtime_pollClose")]
    pub(crate) fn close(&self, fd: BorrowedFd<'_>) {
        self.desc.close(fd);
    }
}

/// Whether the caller's context has less than [`AMPLE_TIME`] left.
#[inline]
fn is_context_ending() -> bool {
    let deadline = interrupt_source().and_then(|source| source.deadline());
    deadline.is_some_and(|deadline| Nanos::from(deadline) < Nanos::after(AMPLE_TIME))
}

impl Drop for Registration {
    fn drop(&mut self) {
        POLL_CACHE.free(self.desc);
    }
}

impl fmt::Debug for Registration {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.desc.token().fmt(f)
    }
}

/// What a simulated socket has in place of an entry in an epoll instance.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Edges(super::poll_cache::Token);

#[cfg_attr(not(feature = "sim"), allow(dead_code))]
impl Edges {
    /// Wakes whoever waits on one direction. It may run a `Waker`.
    pub(crate) fn raise(self, mode: Mode) {
        let readiness = super::poll_desc::Readiness {
            read: mode == Mode::Read,
            write: mode == Mode::Write,
            unusual: false,
        };
        let poller = Poller::of_worker().expect("a simulation has a poller");
        let desc = POLL_CACHE.get(self.0.slot);
        desc.ready(self.0.generation, readiness, poller.round());
    }
}
