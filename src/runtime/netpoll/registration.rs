//! The seam between sockets and the netpoller: open, prepare, wait, set deadline, evict, close.

use std::os::fd::BorrowedFd;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{fmt, io};

use super::poll_cache::POLL_CACHE;
use super::poll_desc::{Label, Mode, PollDesc, PollError};
use super::poller::Poller;
use crate::runtime::{Nanos, WaitReason};

/// With less than this left, a read always tries the socket first. Otherwise a busy worker could
/// time it out while the data that it asked for in good time was waiting.
const AMPLE_TIME: Duration = Duration::from_secs(1);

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
    /// Whether the last read emptied the socket. `Relaxed`, since readers take turns under a lock.
    drained: AtomicBool,
}

impl Registration {
    /// The socket joins a poller only when a call first has to wait.
    pub(crate) fn open() -> io::Result<Self> {
        // Started now, so that a socket which opens can be waited on when descriptors run out.
        Poller::shared()?;
        Ok(Self {
            desc: POLL_CACHE.alloc()?,
            drained: AtomicBool::new(false),
        })
    }

    pub(crate) fn set_label(&self, label: Label) {
        self.desc.set_label(label);
    }

    /// Comes before the first system call of an operation, and fails if there must be none.
    #[doc(alias = "runtime_pollReset")]
    #[inline]
    pub(crate) fn prepare(&self, mode: Mode) -> Result<Next, PollError> {
        let left = Duration::from_nanos(self.desc.check(mode)?);
        let had_edge = self.desc.wait_slot(mode).reset();
        if mode == Mode::Write || !self.drained.load(Relaxed) {
            return Ok(Next::Try);
        }
        self.drained.store(false, Relaxed);
        // A plain thread waits through another thread, which costs more than the call would.
        let on_worker = Poller::of_worker().is_some();
        let skip = !had_edge && !self.desc.is_unusual() && left >= AMPLE_TIME && on_worker;
        Ok(if skip { Next::Wait } else { Next::Try })
    }

    /// Notes that a read on plain TCP did not fill its buffer, so that more data means a new edge.
    #[inline]
    pub(crate) fn note_short_read(&self) {
        self.drained.store(true, Relaxed);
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

    /// Fails as [`prepare`](Self::prepare) would, for a caller whose turn has not come.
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
