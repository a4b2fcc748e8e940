//! Reading and writing a connected socket.

use std::borrow::Cow;
use std::io::{self, ErrorKind, IoSlice};

use rustix::event::PollFlags;
use socket2::Type;

use super::Socket;
use super::direction::LockedDirection;
use super::{Intent, Kind, NetFd, sys};
use crate::net::{Liveness, Result};
use crate::runtime::maybe_yield;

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
    pub(super) fn recv(&self, socket: &Socket, buf: &mut [u8]) -> io::Result<usize> {
        let count = self.kind.read(socket, buf)?;
        self.poll.note_read();
        if self.kind == Kind::Tcp && (1..buf.len()).contains(&count) {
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
    pub(super) fn would_split_message(&self, bufs: &[IoSlice<'_>]) -> bool {
        bufs.len() > libc::UIO_MAXIOV as usize && self.network().socket_type() != Type::STREAM
    }

    /// Takes no lock and minds no deadline, so it answers beside a blocked read.
    pub(crate) fn liveness(&self) -> Liveness {
        loop {
            return match self.with_socket(sys::read_events) {
                Ok(Ok(events)) if events.is_empty() => Liveness::Idle,
                Ok(Ok(PollFlags::IN)) => Liveness::Readable,
                Ok(Ok(_)) | Err(_) => Liveness::Dead,
                Ok(Err(error)) if error.kind() == ErrorKind::Interrupted => continue,
                Ok(Err(_)) => Liveness::Unknown,
            };
        }
    }
}

pub(super) fn concat(bufs: &[IoSlice<'_>]) -> Vec<u8> {
    Vec::from_iter(bufs.iter().map(|buf| &**buf)).concat()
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
