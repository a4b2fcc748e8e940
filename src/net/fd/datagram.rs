//! Reading and writing one datagram, with its peer.

use std::io::{self, ErrorKind};
use std::time::Duration;

use socket2::{Domain, SockAddr};

use super::Socket;
use super::direction::LockedDirection;
use super::{Intent, NetFd, Peer, sys};
use crate::net::{Addr, Cause, Error, Result};
use crate::time::sleep;

const FIRST_PAUSE: Duration = Duration::from_micros(20);
/// Also how late a paused send can be to notice its deadline or a close.
const LONGEST_PAUSE: Duration = Duration::from_millis(4);

/// Unlike most of `NetFd`'s methods, the reads and writes here name the operation in their errors,
/// since a write's has the destination in it.
impl NetFd {
    /// Takes a datagram even if `buf` is empty.
    #[inline]
    pub(crate) fn read_from<P: Peer>(&self, buf: &mut [u8]) -> Result<(usize, P::Sender)> {
        let (count, from) = self
            .lock(Intent::Read)
            .and_then(|locked| locked.retry("recvfrom", |socket| sys::recv_from(socket, buf)))
            .map_err(|error| self.op_error("read", error))?;
        Ok((count, P::sender(&from, self)))
    }

    #[inline]
    pub(crate) fn write_to<P: Peer>(&self, buf: &[u8], to: &P) -> Result<usize> {
        let send = || {
            let to = self.destination(to)?;
            let locked = self.lock(Intent::Write)?;
            self.send(&locked, "sendto", |socket| sys::send_to(socket, buf, &to))
        };
        send().map_err(|error| self.write_error(Some(to), error))
    }

    /// Like [`write_to`](Self::write_to), for an address that may be of another kind than `P`.
    #[inline]
    pub(crate) fn write_to_addr<P: Peer>(&self, buf: &[u8], to: &Addr) -> Result<usize> {
        let Some(to) = P::within(to) else {
            let error = io::Error::from_raw_os_error(libc::EINVAL);
            return Err(self.error_towards(to.clone(), error.into()));
        };
        self.write_to(buf, to)
    }

    /// [`LockedDirection::retry`] for a send that may name its destination.
    ///
    /// An unconnected Unix socket is reported writable however full the receiver's queue is, and
    /// nothing tells it when there is room. So it pauses between attempts, where waiting would spin.
    #[inline]
    pub(super) fn send(
        &self,
        locked: &LockedDirection<'_>,
        syscall: &'static str,
        attempt: impl Fn(&Socket) -> io::Result<usize>,
    ) -> Result<usize> {
        if self.domain() != Domain::UNIX || self.is_connected() {
            return locked.retry(syscall, attempt);
        }
        let mut pause = FIRST_PAUSE;
        loop {
            match locked.retry(syscall, |socket| Ok(attempt(socket)))? {
                Err(error) if error.kind() == ErrorKind::WouldBlock => sleep(pause),
                sent => return sent.map_err(|error| Error::syscall(syscall, error)),
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    #[inline]
    pub(super) fn destination(&self, to: &impl Peer) -> Result<SockAddr> {
        if self.is_connected() {
            return Err(Cause::WriteToConnected.into());
        }
        to.to_raw(self)
    }

    #[inline]
    pub(crate) fn is_connected(&self) -> bool {
        !matches!(self.remote_addr(), Addr::Nil)
    }

    /// Names a write to `to`, or else to the connected peer.
    #[cold]
    pub(crate) fn write_error(&self, to: Option<&impl Peer>, error: Error) -> Error {
        let to = to.cloned().map(Peer::into_addr);
        self.error_towards(to.unwrap_or_else(|| self.remote_addr().clone()), error)
    }

    fn error_towards(&self, to: Addr, error: Error) -> Error {
        let local = self.local_addr().clone();
        error.with_op("write", self.network().name(), local, to)
    }
}
