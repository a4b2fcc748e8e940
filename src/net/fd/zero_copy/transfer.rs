//! The steps of a zero-copy transfer, each under the socket's deadline.

use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::fd::{AsFd, BorrowedFd};

use super::{KernelPipe, Splicer};
use crate::net::Result;
use crate::net::fd::sys::zero_copy as sys;
use crate::net::fd::{Intent, NetFd};
use crate::runtime;

/// The most that one `sendfile` is asked for, so that a deadline is looked at between calls.
const MAX_SENDFILE: usize = 4 << 20;

impl NetFd {
    /// Waits for data, and returns a pipe with from 1 to `limit` bytes of it.
    ///
    /// `splice` stops at urgent data, and then reports the end of the stream or `EAGAIN` although
    /// more is waiting. So the end is left for an ordinary read to find, as is a socket that may
    /// have urgent data.
    pub(crate) fn splice_in(&self, splicer: &Splicer, limit: usize) -> Result<Option<KernelPipe>> {
        self.lock(Intent::Read)?.retry("splice", |socket| {
            let Ok(mut pipe) = splicer.take_pipe() else {
                return Ok(None);
            };
            let filled = self.unless_exposed(|| pipe.fill(socket.as_fd(), limit));
            if pipe.held() > 0 {
                return Ok(Some(pipe));
            }
            splicer.give_back(pipe);
            match filled {
                Some(Err(error)) if error.kind() == ErrorKind::WouldBlock => {
                    self.poll.is_unusual().then_some(None).ok_or(error)
                }
                Some(Err(error)) if !is_unsupported(&error) => Err(error),
                _ => Ok(None),
            }
        })
    }

    /// Writes all that is in `pipe` under one lock. An error or `None` leaves the rest there.
    pub(crate) fn splice_out(&self, pipe: &mut KernelPipe) -> Result<Option<()>> {
        let locked = self.lock(Intent::Write)?;
        while pipe.held() > 0 {
            let poured = locked.retry("splice", |socket| {
                supported(self.unless_exposed(|| pipe.pour(socket.as_fd())))
            });
            if poured?.is_none() {
                return Ok(None);
            }
            runtime::maybe_yield();
        }
        Ok(Some(()))
    }

    /// Waits for room, and sends up to `limit` bytes of `file`. A count of 0 is the file's end.
    pub(crate) fn send_file(&self, file: &File, limit: usize) -> Result<Option<usize>> {
        let len = limit.min(MAX_SENDFILE);
        self.lock(Intent::Write)?.retry("sendfile", |socket| {
            // Whatever the socket's flags, the call waits for the disk.
            runtime::off_worker(|| self.sendfile(socket.as_fd(), file, len))
        })
    }

    /// A future's form of [`send_file`](Self::send_file), whose caller must keep it off a worker if
    /// it may wait for the disk. A count of 0 also means that the call does not suit the file.
    #[cfg(feature = "http")]
    pub(crate) fn poll_send_file(
        &self,
        watcher: runtime::netpoll::Watcher<'_>,
        file: &File,
        len: usize,
    ) -> std::task::Poll<Result<usize>> {
        let sent = self.poll_io(
            runtime::netpoll::Mode::Write,
            watcher,
            "sendfile",
            |socket| self.sendfile(socket.as_fd(), file, len),
        );
        sent.map_ok(|count| count.unwrap_or(0))
    }

    fn sendfile(
        &self,
        socket: BorrowedFd<'_>,
        file: &File,
        len: usize,
    ) -> io::Result<Option<usize>> {
        let call = || sys::without_sigpipe(len, || sys::sendfile(file.as_fd(), socket, len));
        supported(self.unless_exposed(call))
    }
}

fn supported<T>(result: Option<io::Result<T>>) -> io::Result<Option<T>> {
    let refused = |result: &io::Result<T>| result.as_ref().is_err_and(is_unsupported);
    result.filter(|result| !refused(result)).transpose()
}

/// How the kernel, or a sandbox, says that the call does not suit these descriptors.
fn is_unsupported(error: &io::Error) -> bool {
    matches!(
        error.raw_os_error(),
        Some(libc::EINVAL | libc::ENOSYS | libc::EOPNOTSUPP | libc::EPERM | libc::ESPIPE)
    )
}
