//! `LockedDirection`: one direction of a socket, and the loop that waits and tries again.

use std::io::{self, ErrorKind};
use std::os::fd::AsFd;
use std::thread;

use super::Kind;
use super::Socket;
use super::fd_mutex::Guard;
use crate::net::{Error, Result};
use crate::runtime::netpoll::{Mode, Next, PollError, Registration};
use crate::runtime::sim::{self, SwitchPoint};
use crate::runtime::{WaitReason, maybe_yield, maybe_yield_before_syscall};

/// What a call wants of a socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    Read,
    Write,
    Accept,
    Connect,
}

impl Intent {
    #[inline]
    pub(super) fn mode(self) -> Mode {
        match self {
            Self::Read | Self::Accept => Mode::Read,
            Self::Write | Self::Connect => Mode::Write,
        }
    }

    #[inline]
    pub(super) fn reason(self) -> WaitReason {
        match self {
            Self::Read => WaitReason::Read,
            Self::Write => WaitReason::Write,
            Self::Accept => WaitReason::Accept,
            Self::Connect => WaitReason::Connect,
        }
    }
}

/// While it lasts the socket stays open, and no other call uses this direction.
pub(crate) struct LockedDirection<'a> {
    pub(super) socket: Guard<'a, Socket>,
    pub(super) poll: &'a Registration,
    pub(super) kind: Kind,
    pub(super) intent: Intent,
    /// It comes last, so that the lock has been released.
    pub(super) _yield: YieldAfterCall,
}

/// Ends a call by yielding if the time slice is over. Were that to come first, a slow neighbour
/// could use up the deadline of a call that has no need to wait.
pub(super) struct YieldAfterCall {
    /// A worker's goroutines share `thread::panicking`, so only a change means that the call unwinds.
    was_panicking: bool,
}

impl YieldAfterCall {
    #[inline]
    pub(super) fn new() -> Self {
        Self {
            was_panicking: thread::panicking(),
        }
    }
}

impl Drop for YieldAfterCall {
    #[inline]
    fn drop(&mut self) {
        if self.was_panicking || !thread::panicking() {
            maybe_yield();
        }
    }
}

impl LockedDirection<'_> {
    /// Calls `attempt` until it gives anything but `WouldBlock` or `Interrupted`, and parks while
    /// the socket is not ready. A close, the deadline or the caller's context ends it, also before
    /// the first attempt.
    ///
    /// `syscall` names the attempt in an error.
    #[inline]
    pub(crate) fn retry<T>(
        &self,
        syscall: &'static str,
        mut attempt: impl FnMut(&Socket) -> io::Result<T>,
    ) -> Result<T> {
        let (mode, reason) = (self.intent.mode(), self.intent.reason());
        let mut next = self.poll.prepare(mode).map_err(poll_error)?;
        if next == Next::Try {
            maybe_yield_before_syscall();
        }
        let mut is_skipped = next == Next::Wait;
        loop {
            let mut failure = None;
            if next == Next::Wait
                && let Err(error) = self.poll.wait(mode, self.socket.as_fd(), reason)
            {
                if !(is_skipped && self.poll.may_have_missed_data()) {
                    return Err(poll_error(error));
                }
                failure = Some(error);
            }
            is_skipped = false;
            next = match attempt(&self.socket) {
                Ok(done) => {
                    if mode == Mode::Write {
                        sim::switch_point(SwitchPoint::Sent);
                    }
                    return Ok(done);
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => Next::Wait,
                Err(error) if error.kind() == ErrorKind::Interrupted => self.start_over()?,
                Err(error) => return Err(Error::syscall(syscall, error)),
            };
            if let Some(error) = failure {
                return Err(poll_error(error));
            }
        }
    }

    /// An attempt that is interrupted every time must still yield and meet its deadline.
    #[cold]
    fn start_over(&self) -> Result<Next> {
        maybe_yield();
        self.poll.prepare(self.intent.mode()).map_err(poll_error)
    }

    /// Notes that a read found nothing more, so that the next one can wait without trying first.
    #[inline]
    pub(crate) fn note_drained(&self) {
        self.poll.note_drained();
    }
}

#[cold]
pub(super) fn poll_error(error: PollError) -> Error {
    match error {
        PollError::Closing => Error::closed(),
        PollError::Timeout => Error::timeout(),
        PollError::Interrupted(interrupt) => Error::interrupted(interrupt),
        PollError::NotPollable(error) => Error::syscall("epoll_ctl", error),
    }
}
