//! `Kind`: which system calls move a descriptor's bytes. Each function here is one attempt.

use std::io::{self, ErrorKind, IoSlice};

use super::Socket;
use super::sys::{self, zero_copy::without_sigpipe};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// A socket on which a read that does not fill its buffer has left nothing behind.
    Tcp,
    /// Any other socket. As on TCP, its calls never block, whatever `O_NONBLOCK` says.
    Socket,
    /// A pipe or a FIFO, whose writes can raise `SIGPIPE`.
    Pipe,
    /// A terminal, a device, an eventfd or the like.
    Other,
}

impl Kind {
    #[inline]
    fn is_socket(self) -> bool {
        matches!(self, Self::Tcp | Self::Socket)
    }

    #[inline]
    pub(super) fn read(self, fd: &Socket, buf: &mut [u8]) -> io::Result<usize> {
        if self.is_socket() {
            return sys::recv(fd, buf);
        }
        Ok(rustix::io::read(fd, buf)?)
    }

    #[inline]
    pub(super) fn write(self, fd: &Socket, buf: &[u8]) -> io::Result<usize> {
        if self.is_socket() {
            return sys::send(fd, buf);
        }
        self.write_file(buf.len(), || rustix::io::write(fd, buf))
    }

    /// Writes from as many of `bufs` as one call can take.
    pub(super) fn write_vectored(self, fd: &Socket, bufs: &[IoSlice<'_>]) -> io::Result<usize> {
        // A call that was given only empty ones would make no progress.
        let bufs = &bufs[bufs.iter().take_while(|buf| buf.is_empty()).count()..];
        if self.is_socket() {
            return sys::send_vectored(fd, bufs);
        }
        let len = bufs.iter().map(|buf| buf.len()).sum();
        self.write_file(len, || rustix::io::writev(fd, bufs))
    }

    fn write_file(
        self,
        len: usize,
        write: impl FnOnce() -> rustix::io::Result<usize>,
    ) -> io::Result<usize> {
        let written = match self {
            Self::Pipe => without_sigpipe(len, || Ok(write()?))?,
            _ => write()?,
        };
        if written == 0 && len > 0 {
            return Err(ErrorKind::WriteZero.into());
        }
        Ok(written)
    }
}
