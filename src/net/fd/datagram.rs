//! Reading and writing one datagram, with its peer.

use std::io;

use socket2::SockAddr;

use super::{Intent, NetFd, Peer, sys};
use crate::net::{Addr, Cause, Error, Result};

/// Unlike the rest of `NetFd`'s methods, these name the operation in their errors, since a write's
/// has the destination in it.
impl NetFd {
    /// Takes a datagram even if `buf` is empty.
    #[inline]
    pub(crate) fn read_from<P: Peer>(&self, buf: &mut [u8]) -> Result<(usize, P::Sender)> {
        let (count, from) = self
            .turn(Intent::Read)
            .and_then(|turn| turn.retry("recvfrom", |socket| sys::recv_from(socket, buf)))
            .map_err(|error| self.op_error("read", error))?;
        Ok((count, P::sender(&from, self)))
    }

    #[inline]
    pub(crate) fn write_to<P: Peer>(&self, buf: &[u8], to: &P) -> Result<usize> {
        let send = || {
            let to = self.destination(to)?;
            let turn = self.turn(Intent::Write)?;
            turn.retry("sendto", |socket| sys::send_to(socket, buf, &to))
        };
        send().map_err(|error| self.write_error(to.clone().into_addr(), error))
    }

    /// Like [`write_to`](Self::write_to), for an address that may be of another kind than `P`.
    #[inline]
    pub(crate) fn write_to_addr<P: Peer>(&self, buf: &[u8], to: &Addr) -> Result<usize> {
        let Some(to) = P::within(to) else {
            let error = io::Error::from_raw_os_error(libc::EINVAL);
            return Err(self.write_error(to.clone(), error.into()));
        };
        self.write_to(buf, to)
    }

    #[inline]
    pub(super) fn destination(&self, to: &impl Peer) -> Result<SockAddr> {
        if self.is_connected() {
            return Err(Cause::WriteToConnected.into());
        }
        to.to_raw(self)
    }

    #[inline]
    pub(super) fn is_connected(&self) -> bool {
        !matches!(self.remote_addr(), Addr::Nil)
    }

    #[cold]
    pub(super) fn write_error(&self, to: Addr, error: Error) -> Error {
        let local = self.local_addr().clone();
        error.with_op("write", self.network().name(), local, to)
    }
}
