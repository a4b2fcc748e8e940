//! A connection: making one, reading and writing it from a goroutine or a future, and its end.

use std::borrow::Cow;
use std::io::{self, ErrorKind, IoSlice};
use std::net::Shutdown;
use std::os::fd::AsFd;
use std::task::{Poll, ready};
use std::time::Duration;

use rustix::event::PollFlags;
use socket2::{SockAddr, Type};

use super::fd_mutex::Guard;
use super::net_fd::{
    Endpoints, FdKind, Intent, LockedDirection, NetFd, local_addr, poll_error, take_failure,
};
use super::socket::Socket;
use super::sys;
use crate::net::sockaddr::to_addr;
use crate::net::traits::{PollRead, PollWrite, Probe, ProbeRef, concat};
use crate::net::{Addr, Cause, Error, Liveness, Result};
use crate::runtime::maybe_yield;
use crate::runtime::netpoll::{Mode, Next, WatchId, Watcher};

impl NetFd {
    /// Connects under the write deadline, and returns the peer's address.
    pub(crate) fn connect(&self, addr: &SockAddr) -> Result<SockAddr> {
        let locked = self.lock(Intent::Connect)?;
        // Called once: the attempt goes on in the kernel, even after a signal.
        let started = locked.retry("connect", |socket| Ok(socket.connect(addr)))?;
        match started.map_err(|error| (error.raw_os_error(), error)) {
            // A control hook has connected it, or has asked for Fast Open, which leaves the
            // handshake to the first write. Until then the kernel names no peer.
            Ok(()) | Err((Some(libc::EISCONN), _)) => {
                return Ok(locked.socket.peer_addr().unwrap_or_else(|_| addr.clone()));
            }
            Err((Some(libc::EINPROGRESS | libc::EALREADY | libc::EINTR), _)) => {}
            Err((_, error)) => return Err(Error::syscall("connect", error)),
        }
        // A wake proves nothing. Only a connected socket has a peer.
        locked.retry("connect", |socket| {
            socket.peer_addr().or_else(|_| {
                take_failure(socket)?;
                Err(ErrorKind::WouldBlock.into())
            })
        })
    }

    pub(crate) fn accept(&self) -> Result<Self> {
        let locked = self.lock(Intent::Accept)?;
        let (socket, peer) = locked.retry("accept4", |listener| self.try_accept(listener))?;
        drop(locked);
        self.adopt(socket, &peer)
    }

    #[cfg(feature = "http")]
    pub(crate) fn poll_accept(&self, watcher: Watcher<'_>) -> Poll<Result<Self>> {
        let accept = |listener: &Socket| self.try_accept(listener);
        let accepted = self.poll_io(Mode::Read, watcher, "accept4", accept)?;
        accepted.map(|(socket, peer)| self.adopt(socket, &peer))
    }

    /// Makes a conn of a socket that this listener has accepted.
    fn adopt(&self, socket: Socket, peer: &SockAddr) -> Result<Self> {
        let network = self.network();
        let local = match self.local_addr() {
            // With an option such as `IP_TRANSPARENT`, a conn can be for any address.
            Addr::Tcp(bound) if !bound.ip().is_unspecified() && !self.is_exposed() => {
                Addr::Tcp(*bound)
            }
            _ => local_addr(network, &socket),
        };
        let endpoints = Endpoints {
            network,
            local,
            remote: to_addr(network, peer),
        };
        let conn = Self::new(socket, self.domain(), endpoints)?;
        if self.is_exposed() {
            // It has inherited whatever was done to the listener.
            conn.expose();
        }
        Ok(conn)
    }

    fn try_accept(&self, listener: &Socket) -> io::Result<(Socket, SockAddr)> {
        if self.is_exposed() {
            // A duplicate may have cleared `O_NONBLOCK`, and accept has no `MSG_DONTWAIT`.
            sys::check_readable(listener)?;
        }
        let accepted = listener.accept4(libc::SOCK_NONBLOCK | libc::SOCK_CLOEXEC);
        accepted.map_err(|error| match error.kind() {
            // That client has gone, and the next may be waiting.
            ErrorKind::ConnectionAborted => ErrorKind::Interrupted.into(),
            _ => error,
        })
    }
}

impl NetFd {
    #[inline]
    pub(crate) fn read(&self, buf: &mut [u8]) -> Result<usize> {
        let locked = self.lock(Intent::Read)?;
        if buf.is_empty() {
            return Ok(0);
        }
        locked.retry("read", |socket| self.recv(socket, buf))
    }

    /// One attempt at a read, by the holder of the read lock.
    #[inline]
    fn recv(&self, socket: &Socket, buf: &mut [u8]) -> io::Result<usize> {
        let count = self.kind.read(socket, buf)?;
        self.poll.note_read();
        if self.kind == FdKind::Tcp && (1..buf.len()).contains(&count) {
            self.poll.note_drained();
        }
        Ok(count)
    }

    /// Writes all of `buf` under one lock. An empty one is sent too, since it makes a datagram.
    #[inline]
    pub(crate) fn write(&self, buf: &[u8]) -> Result<usize> {
        let locked = self.lock(Intent::Write)?;
        let written = locked.retry("write", |socket| self.kind.write(socket, buf))?;
        locked.write_rest("write", buf, written)
    }

    /// Writes all of `bufs` under one lock.
    pub(crate) fn write_vectored(&self, bufs: &[IoSlice<'_>]) -> Result<usize> {
        if self.would_split_message(bufs) {
            return self.write(&concat(bufs));
        }
        let locked = self.lock(Intent::Write)?;
        // The list is copied only if a write stops inside one of its buffers.
        let mut bufs = Cow::Borrowed(bufs);
        let (mut first, mut written) = (0, 0);
        loop {
            let mut count = locked
                .retry("writev", |socket| {
                    self.kind.write_vectored(socket, &bufs[first..])
                })
                .map_err(|error| error.with_bytes_transferred(written))?;
            written += count;
            while let Some(sent) = bufs.get(first).filter(|buf| buf.len() <= count) {
                count -= sent.len();
                first += 1;
            }
            if first == bufs.len() {
                return Ok(written);
            }
            if count > 0 {
                bufs.to_mut()[first].advance(count);
            }
            maybe_yield();
        }
    }

    /// Whether `bufs` need two calls, which on this socket would make two messages.
    fn would_split_message(&self, bufs: &[IoSlice<'_>]) -> bool {
        bufs.len() > libc::UIO_MAXIOV as usize && self.network().socket_type() != Type::STREAM
    }

    /// Takes no lock and minds no deadline, so it answers beside a blocked read.
    pub(crate) fn liveness(&self) -> Liveness {
        match self.with_socket(sys::read_events) {
            Ok(Ok(events)) if events.is_empty() => Liveness::Idle,
            Ok(Ok(PollFlags::IN)) => Liveness::Readable,
            Ok(Ok(_)) | Err(_) => Liveness::Dead,
            Ok(Err(_)) => Liveness::Unknown,
        }
    }

    #[inline]
    fn poll_lock(&self, mode: Mode, watcher: Watcher<'_>) -> Poll<Result<Guard<'_, Socket>>> {
        self.origin.check("socket");
        let locked = self.socket.poll_lock(mode, &self.poll, watcher);
        match locked.map_err(poll_error)? {
            Some(socket) => Poll::Ready(Ok(socket)),
            None => Poll::Pending,
        }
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

    fn unwatch(&self, mode: Mode, id: WatchId) {
        self.socket.unwatch(mode, id);
        self.poll.unwatch(mode, id);
    }

    /// Closes the socket, with a reset if it is TCP.
    pub(crate) fn abort(&self) -> Result<()> {
        if self.kind == FdKind::Tcp {
            // If the socket is closed already, the close below says so.
            let _ = self.with_socket(|socket| socket.set_linger(Some(Duration::ZERO)));
        }
        self.close()
    }

    /// A datagram socket has no connection to probe, and nor has a file.
    pub(crate) fn probe(&self) -> ProbeRef<'_> {
        let is_stream = matches!(self.network().socket_type(), Type::STREAM | Type::SEQPACKET);
        ProbeRef((is_stream && !self.is_file()).then_some(self))
    }
}

impl LockedDirection<'_> {
    /// Finishes a write of `buf` that has sent `written` bytes so far.
    #[inline]
    pub(super) fn write_rest(
        &self,
        syscall: &'static str,
        buf: &[u8],
        mut written: usize,
    ) -> Result<usize> {
        while written < buf.len() {
            maybe_yield();
            written += self
                .retry(syscall, |socket| self.kind.write(socket, &buf[written..]))
                .map_err(|error| error.with_bytes_transferred(written))?;
        }
        Ok(written)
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
        // After a failure, the read meets the same one and reports it.
        let Ok(socket) = ready!(self.poll_lock(Mode::Read, watcher)) else {
            return Poll::Ready(());
        };
        if self.poll.is_proved_readable() {
            return Poll::Ready(());
        }
        self.poll_locked(&socket, Mode::Read, watcher, "poll", sys::check_readable)
            .map(drop)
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
        if self.is_file() || matches!(self.local_addr(), Addr::Udp(_) | Addr::Ip(_)) {
            return Poll::Ready(Err(Cause::Unsupported.into()));
        }
        let shut = self.shutdown(Shutdown::Write);
        Poll::Ready(shut.map_err(|error| self.op_error("close", error)))
    }

    fn unwatch_write(&self, id: WatchId) {
        self.unwatch(Mode::Write, id);
    }
}

impl Probe for NetFd {
    fn has_hung_up(&self) -> bool {
        self.with_socket(has_hung_up).unwrap_or(true)
    }

    fn wait_for_hangup(&self) -> Result<()> {
        let ended = self.lock(Intent::Read).and_then(|lock| {
            lock.retry("read", |socket| match has_hung_up(socket) {
                true => take_failure(socket),
                false => Err(ErrorKind::WouldBlock.into()),
            })
        });
        ended.map_err(|error| self.op_error("read", error))
    }

    fn unacknowledged(&self) -> usize {
        // What a Unix socket has sent is in the peer's queue already.
        if self.kind != FdKind::Tcp {
            return 0;
        }
        self.control("ioctl", sys::unacknowledged).unwrap_or(0)
    }
}

fn has_hung_up(socket: &Socket) -> bool {
    sys::read_events(socket).is_ok_and(|events| events.contains(PollFlags::HUP))
}
