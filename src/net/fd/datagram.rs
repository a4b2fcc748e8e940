//! Reading and writing one datagram or message, with its peer.
//!
//! Unlike most of `NetFd`'s methods, these name the operation in their errors, since a write's has
//! the destination in it.

use std::io::{self, ErrorKind};
use std::time::Duration;

use socket2::{Domain, SockAddr, Type};

use super::net_fd::{Intent, LockedDirection, NetFd};
use super::socket::Socket;
use super::sys;
use crate::net::error::failed;
use crate::net::message::EncodedControl;
use crate::net::network::Network;
use crate::net::sockaddr::{inet_sockaddr, unix_sockaddr};
use crate::net::{Addr, Cause, ControlMessage, Error, Received, Result};
use crate::time::sleep;

const FIRST_PAUSE: Duration = Duration::from_micros(20);
/// Also how late a paused send can be to notice its deadline or a close.
const LONGEST_PAUSE: Duration = Duration::from_millis(4);

impl NetFd {
    /// Takes a datagram even if `buf` is empty.
    #[inline]
    pub(crate) fn read_from(&self, buf: &mut [u8]) -> Result<(usize, SockAddr)> {
        self.lock(Intent::Read)
            .and_then(|locked| locked.retry("recvfrom", |socket| sys::recv_from(socket, buf)))
            .map_err(|error| self.op_error("read", error))
    }

    #[inline]
    pub(crate) fn write_to(&self, buf: &[u8], to: &Addr) -> Result<usize> {
        let send = || {
            let to = self.destination(to)?;
            let locked = self.lock(Intent::Write)?;
            self.send(&locked, "sendto", |socket| sys::send_to(socket, buf, &to))
        };
        send().map_err(|error| self.write_error(Some(to), error))
    }

    /// [`LockedDirection::retry`] for a send that may name its destination.
    ///
    /// An unconnected Unix socket is reported writable however full the receiver's queue is, and
    /// nothing tells it when there is room. So it pauses between attempts, where waiting would spin.
    #[inline]
    fn send(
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
                sent => return sent.map_err(failed(syscall)),
            }
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }

    /// Spells `to` for the kernel, if this socket can send there.
    #[inline]
    fn destination(&self, to: &Addr) -> Result<SockAddr> {
        let refuse = |errno| Err(io::Error::from_raw_os_error(errno).into());
        match to {
            _ if !self.network().has_addrs_like(to) => refuse(libc::EINVAL),
            _ if self.is_connected() => Err(Cause::WriteToConnected.into()),
            Addr::Udp(to) => inet_sockaddr(self.domain(), *to),
            Addr::Ip(to) => inet_sockaddr(self.domain(), to.with_port(0)),
            Addr::Unix(to) if self.network() == Network::Unix(to.network) => {
                Ok(unix_sockaddr(&to.name)?)
            }
            _ => refuse(libc::EAFNOSUPPORT),
        }
    }

    #[inline]
    pub(crate) fn is_connected(&self) -> bool {
        !matches!(self.remote_addr(), Addr::Nil)
    }

    /// Names a write to `to`, or else to the connected peer.
    #[cold]
    pub(crate) fn write_error(&self, to: Option<&Addr>, error: Error) -> Error {
        let (local, to) = (self.local_addr(), to.unwrap_or(self.remote_addr()));
        error.with_op("write", self.network().name(), local.clone(), to.clone())
    }

    /// `sender` reads the socket's kind of address.
    pub(crate) fn read_msg<'a, A>(
        &self,
        buf: &mut [u8],
        control: &'a mut [u8],
        sender: impl FnOnce(&SockAddr) -> A,
    ) -> Result<Received<'a, A>> {
        // The filler of a write without data must be taken, or it would hide what comes after it.
        let takes_filler = buf.is_empty() && !control.is_empty() && self.needs_filler();
        let buf = if takes_filler { &mut [0] } else { buf };
        let got = self
            .lock(Intent::Read)
            .and_then(|locked| {
                locked.retry("recvmsg", |socket| sys::recv_msg(socket, buf, control))
            })
            .map_err(|error| self.op_error("read", error))?;
        Ok(Received {
            len: if takes_filler { 0 } else { got.len },
            from: sender(&got.from),
            fds: got.fds,
            pidfd: got.pidfd,
            truncated: got.flags & libc::MSG_TRUNC != 0 || (takes_filler && got.len > 0),
            control_truncated: got.flags & libc::MSG_CTRUNC != 0,
            control: &control[..got.control_len],
        })
    }

    pub(crate) fn write_msg(
        &self,
        buf: &[u8],
        control: &[ControlMessage<'_>],
        to: Option<Addr>,
    ) -> Result<usize> {
        let send = || {
            let to = self.optional_destination(to.as_ref())?;
            let control = EncodedControl::new(control, self.domain())?;
            let control = control.as_bytes();
            if buf.is_empty() && !control.is_empty() && self.needs_filler() {
                return self.send_msg(&[0], control, to.as_ref()).map(|_| 0);
            }
            self.send_msg(buf, control, to.as_ref())
        };
        send().map_err(|error| self.write_error(to.as_ref(), error))
    }

    /// Writes all of `buf` under one lock. The control messages go once, with the first bytes.
    fn send_msg(&self, buf: &[u8], control: &[u8], to: Option<&SockAddr>) -> Result<usize> {
        let locked = self.lock(Intent::Write)?;
        let written = self.send(&locked, "sendmsg", |socket| {
            sys::send_msg(socket, buf, control, to)
        })?;
        locked.write_rest("sendmsg", buf, written)
    }

    /// Control messages need a byte to travel with on a socket where no data means the end.
    fn needs_filler(&self) -> bool {
        matches!(self.network().socket_type(), Type::STREAM | Type::SEQPACKET)
    }

    /// A connected socket takes no destination, and any other needs one.
    pub(crate) fn optional_destination(&self, to: Option<&Addr>) -> Result<Option<SockAddr>> {
        match to {
            Some(to) => self.destination(to).map(Some),
            None if self.is_connected() => Ok(None),
            None => Err(Cause::MissingAddress.into()),
        }
    }
}
