//! How gonet's own conns are read and written without waiting.
//!
//! A poll never parks and minds no context. When it returns `Pending`, the watcher is woken once
//! the call is worth repeating, which includes the direction's deadline and a close.

use std::fmt;
use std::io::IoSlice;
use std::task::Poll;

use crate::net::{DynConn, Result};
use crate::runtime::netpoll::{WatchId, Watcher};

pub(crate) trait PollRead: Sync {
    fn poll_read(&self, watcher: Watcher<'_>, buf: &mut [u8]) -> Poll<Result<usize>>;

    /// Ready once a read would not wait, whatever it would return.
    fn poll_readable(&self, watcher: Watcher<'_>) -> Poll<()>;

    /// Whether a poll may compute for long, as one that does a handshake does.
    fn is_costly(&self) -> bool {
        false
    }

    /// Forgets a watcher that will poll no more.
    fn unwatch_read(&self, id: WatchId);
}

pub(crate) trait PollWrite: Sync {
    /// Takes the start of `bufs`, or all of them if the conn carries datagrams.
    fn poll_write(&self, watcher: Watcher<'_>, bufs: &[IoSlice<'_>]) -> Poll<Result<usize>>;

    /// Ready once nothing that a write has taken is held back.
    fn poll_flush(&self, watcher: Watcher<'_>) -> Poll<Result<()>>;

    /// Flushes, and then does what [`close_write`](super::Conn::close_write) does.
    fn poll_close_write(&self, watcher: Watcher<'_>) -> Poll<Result<()>>;

    /// Forgets a watcher that will poll no more.
    fn unwatch_write(&self, id: WatchId);
}

/// The directions of a conn that can be polled. A conn gives the same answer for all its life.
///
/// It is public only so that [`embed!`](crate::embed) can pass it on.
#[doc(hidden)]
#[derive(Clone, Copy, Default)]
pub struct Polled<'a> {
    pub(crate) read: Option<&'a dyn PollRead>,
    pub(crate) write: Option<&'a dyn PollWrite>,
    /// The conn that this one stands in for, if it exists only so that that one can be polled.
    pub(crate) original: Option<&'a DynConn>,
}

impl<'a> Polled<'a> {
    #[inline]
    pub(crate) fn both(conn: &'a (impl PollRead + PollWrite)) -> Self {
        Self {
            read: Some(conn),
            write: Some(conn),
            original: None,
        }
    }

    /// Withholds each direction in which a poll would go around one of a wrapper's `own` methods.
    #[inline]
    #[must_use]
    pub fn except(mut self, own: &[&str]) -> Self {
        self.original = None;
        for &method in own {
            match method {
                "read" => self.read = None,
                "write" | "write_vectored" | "close_write" => self.write = None,
                _ => {}
            }
        }
        self
    }

    /// The reading side of a conn that is known to have one.
    #[inline]
    pub(crate) fn reader(self) -> &'a dyn PollRead {
        self.read.expect("a conn that could be polled still can")
    }

    /// The writing side of a conn that is known to have one.
    #[inline]
    pub(crate) fn writer(self) -> &'a dyn PollWrite {
        self.write.expect("a conn that could be polled still can")
    }
}

impl fmt::Debug for Polled<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Polled")
            .field("read", &self.read.is_some())
            .field("write", &self.write.is_some())
            .finish_non_exhaustive()
    }
}
