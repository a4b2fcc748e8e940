//! `RawConn`: system calls of the user's own, with gonet's waiting.

use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use crate::net::fd::{Intent, NetFd, sys};
use crate::net::{Error, Result};

/// Access to the descriptor of a socket, under its deadlines and its close.
///
/// The descriptor stays open while a closure runs, so a close waits for that closure, which must
/// therefore neither block nor close the socket itself.
///
/// ```
/// use gonet::net::{UnixConn, UnixNetwork};
/// use socket2::SockRef;
/// use std::mem::MaybeUninit;
///
/// let (a, b) = UnixConn::pair(UnixNetwork::Stream)?;
/// a.write(b"look")?;
///
/// let mut buf = [MaybeUninit::uninit(); 16];
/// let peeked = b.syscall_conn().read(|fd| SockRef::from(&fd).peek(&mut buf))?;
/// assert_eq!(peeked, 4);
/// assert_eq!(b.read(&mut [0; 16])?, 4);
/// # Ok::<(), gonet::net::Error>(())
/// ```
#[derive(Clone, Copy, Debug)]
pub struct RawConn<'a> {
    fd: &'a NetFd,
}

impl<'a> RawConn<'a> {
    pub(crate) fn new(fd: &'a NetFd) -> Self {
        Self { fd }
    }

    /// Calls `f` once, without waiting for reads and writes that are in progress. It suits socket
    /// options.
    ///
    /// # Errors
    ///
    /// The socket is closed, or `f` failed.
    #[doc(alias = "Control")]
    pub fn control<T>(self, f: impl FnOnce(BorrowedFd<'_>) -> io::Result<T>) -> Result<T> {
        self.fd.expose();
        let called = (self.fd.check_descriptor())
            .and_then(|()| self.fd.with_socket(|socket| f(socket.as_fd())));
        called
            .and_then(|result| Ok(result?))
            .map_err(|error| self.fd.local_op_error("raw-control", error))
    }

    /// Takes the place of a read: calls `f`, and whenever that fails with
    /// [`WouldBlock`](ErrorKind::WouldBlock), parks until the socket is readable and calls it again.
    ///
    /// Readiness is edge-triggered, so `f` should give `WouldBlock` only when a system call did.
    /// After [`Interrupted`](ErrorKind::Interrupted) it is called again at once.
    ///
    /// # Errors
    ///
    /// The socket is closed, the read deadline has passed, the caller's context ended, or `f`
    /// failed in any other way.
    #[doc(alias = "Read")]
    pub fn read<T>(self, f: impl FnMut(BorrowedFd<'_>) -> io::Result<T>) -> Result<T> {
        self.retry("raw-read", Intent::Read, f)
    }

    /// Like [`read`](Self::read), in the place of a write.
    ///
    /// # Errors
    ///
    /// The errors of `read`, with the write deadline.
    #[doc(alias = "Write")]
    pub fn write<T>(self, f: impl FnMut(BorrowedFd<'_>) -> io::Result<T>) -> Result<T> {
        self.retry("raw-write", Intent::Write, f)
    }

    /// Parks until a read or an accept would not have to wait: there is data, an end, an error or a
    /// client.
    ///
    /// It takes none of them, so an idle conn needs no buffer until data arrives.
    ///
    /// # Errors
    ///
    /// The socket is closed, the read deadline has passed, or the caller's context ended.
    #[doc(alias = "readable")]
    pub fn wait_readable(self) -> Result<()> {
        let locked = self.fd.lock(Intent::Read);
        locked
            .and_then(|locked| locked.retry("poll", sys::check_readable))
            .map_err(|error| self.fd.op_error("raw-read", error))
    }

    fn retry<T>(
        self,
        op: &'static str,
        intent: Intent,
        mut f: impl FnMut(BorrowedFd<'_>) -> io::Result<T>,
    ) -> Result<T> {
        self.fd.expose();
        let mut call = || {
            self.fd.check_descriptor()?;
            // The error of `f` is kept from `retry`, which would name a system call in it.
            let outcome = self
                .fd
                .lock(intent)?
                .retry(op, |socket| match f(socket.as_fd()) {
                    Err(error) if is_retried(&error) => Err(error),
                    outcome => Ok(outcome),
                })?;
            outcome.map_err(Error::from)
        };
        call().map_err(|error| self.fd.op_error(op, error))
    }
}

fn is_retried(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted)
}
