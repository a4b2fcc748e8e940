//! Reading and writing a socket from a future.

use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::task::{Poll, ready};

use super::Socket;
use super::direction::poll_error;
use super::fd_mutex::Guard;
use super::stream::concat;
use super::{NetFd, sys};
use crate::net::traits::polled::{PollRead, PollWrite};
use crate::net::{Addr, Cause, Error, Result};
use crate::runtime::netpoll::{Mode, Next, WatchId, Watcher};

impl NetFd {
    #[inline]
    fn poll_lock(&self, mode: Mode, watcher: Watcher<'_>) -> Poll<Result<Guard<'_, Socket>>> {
        self.origin.check("socket");
        let locked = self.socket.poll_lock(mode, &self.poll, watcher);
        let locked = locked.map_err(poll_error).transpose();
        locked.map_or(Poll::Pending, Poll::Ready)
    }

    /// A future's form of the retry loop. It holds the direction only while it runs.
    #[inline]
    pub(super) fn poll_io<T>(
        &self,
        mode: Mode,
        watcher: Watcher<'_>,
        syscall: &'static str,
        attempt: impl FnMut(&Socket) -> io::Result<T>,
    ) -> Poll<Result<T>> {
        let socket = ready!(self.poll_lock(mode, watcher))?;
        self.poll_locked(&socket, mode, watcher, syscall, attempt)
    }

    #[inline]
    fn poll_locked<T>(
        &self,
        socket: &Socket,
        mode: Mode,
        watcher: Watcher<'_>,
        syscall: &'static str,
        mut attempt: impl FnMut(&Socket) -> io::Result<T>,
    ) -> Poll<Result<T>> {
        loop {
            if self.poll.prepare_poll(mode).map_err(poll_error)? == Next::Try {
                match attempt(socket) {
                    Ok(done) => return Poll::Ready(Ok(done)),
                    Err(error) if error.kind() == ErrorKind::Interrupted => continue,
                    Err(error) if error.kind() != ErrorKind::WouldBlock => {
                        return Poll::Ready(Err(Error::syscall(syscall, error)));
                    }
                    Err(_) if mode == Mode::Read => self.poll.note_drained(),
                    Err(_) => {}
                }
            }
            let next = self.poll.watch(mode, socket.as_fd(), watcher);
            if next.map_err(poll_error)? == Next::Wait {
                return Poll::Pending;
            }
        }
    }

    /// Waits until `probe`, which takes nothing from the socket, gives anything but `WouldBlock`.
    fn poll_probe(
        &self,
        watcher: Watcher<'_>,
        probe: impl FnMut(&Socket) -> io::Result<()>,
    ) -> Poll<Result<()>> {
        let socket = ready!(self.poll_lock(Mode::Read, watcher))?;
        if self.poll.is_proved_readable() {
            return Poll::Ready(Ok(()));
        }
        self.poll_locked(&socket, Mode::Read, watcher, "poll", probe)
    }

    fn unwatch(&self, mode: Mode, id: WatchId) {
        self.socket.unwatch(mode, id);
        self.poll.unwatch(mode, id);
    }
}

impl PollRead for NetFd {
    fn poll_read(&self, watcher: Watcher<'_>, buf: &mut [u8]) -> Poll<Result<usize>> {
        let read = match buf {
            [] => Poll::Ready(self.with_socket(|_| 0)),
            _ => self.poll_io(Mode::Read, watcher, "read", |socket| self.recv(socket, buf)),
        };
        read.map_err(|error| self.op_error("read", error))
    }

    fn poll_readable(&self, watcher: Watcher<'_>) -> Poll<()> {
        // The read meets the same failure, and reports it.
        self.poll_probe(watcher, sys::check_readable).map(drop)
    }

    fn unwatch_read(&self, id: WatchId) {
        self.unwatch(Mode::Read, id);
    }
}

impl PollWrite for NetFd {
    fn poll_write(&self, watcher: Watcher<'_>, bufs: &[IoSlice<'_>]) -> Poll<Result<usize>> {
        let op = if bufs.len() == 1 { "write" } else { "writev" };
        let written = self.poll_io(Mode::Write, watcher, op, |socket| match bufs {
            [only] => self.kind.write(socket, only),
            _ if self.would_split_message(bufs) => self.kind.write(socket, &concat(bufs)),
            _ => self.kind.write_vectored(socket, bufs),
        });
        written.map_err(|error| self.op_error(op, error))
    }

    fn poll_flush(&self, _: Watcher<'_>) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_close_write(&self, _: Watcher<'_>) -> Poll<Result<()>> {
        if matches!(
            self.local_addr(),
            Addr::Udp(_) | Addr::Ip(_) | Addr::Custom { .. }
        ) {
            return Poll::Ready(Err(Cause::Unsupported.into()));
        }
        let shut = self.shutdown(Shutdown::Write);
        Poll::Ready(shut.map_err(|error| self.op_error("close", error)))
    }

    fn unwatch_write(&self, id: WatchId) {
        self.unwatch(Mode::Write, id);
    }
}
