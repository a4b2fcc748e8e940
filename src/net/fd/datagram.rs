//! Reading and writing one datagram or message, with its peer.
//!
//! Unlike most of `NetFd`'s methods, these name the operation in their errors, since a write's has
//! the destination in it.

use std::io::{self, ErrorKind};
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::time::Duration;

use socket2::{Domain, SockAddr, Type};

use super::net_fd::{Intent, LockedDirection, NetFd};
use super::socket::Socket;
use super::sys;
use crate::net::addr::unmap;
use crate::net::error::failed;
use crate::net::message::EncodedControl;
use crate::net::network::Network;
use crate::net::sockaddr::{inet_sockaddr, to_addr, unix_sockaddr};
use crate::net::{Addr, Cause, ControlMessage, Error, Received, Result, UnixAddr, ZonedIp};
use crate::time::sleep;

const FIRST_PAUSE: Duration = Duration::from_micros(20);
/// Also how late a paused send can be to notice its deadline or a close.
const LONGEST_PAUSE: Duration = Duration::from_millis(4);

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

    #[inline]
    fn destination(&self, to: &impl Peer) -> Result<SockAddr> {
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

    pub(crate) fn read_msg<'a, P: Peer>(
        &self,
        buf: &mut [u8],
        control: &'a mut [u8],
    ) -> Result<Received<'a, P::Sender>> {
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
            from: P::sender(&got.from, self),
            fds: got.fds,
            pidfd: got.pidfd,
            truncated: got.flags & libc::MSG_TRUNC != 0 || (takes_filler && got.len > 0),
            control_truncated: got.flags & libc::MSG_CTRUNC != 0,
            control: &control[..got.control_len],
        })
    }

    pub(crate) fn write_msg<P: Peer>(
        &self,
        buf: &[u8],
        control: &[ControlMessage<'_>],
        to: Option<&P>,
    ) -> Result<usize> {
        let send = || {
            let to = self.optional_destination(to)?;
            let control = EncodedControl::new(control, self.domain())?;
            let control = control.as_bytes();
            if buf.is_empty() && !control.is_empty() && self.needs_filler() {
                return self.send_msg(&[0], control, to.as_ref()).map(|_| 0);
            }
            self.send_msg(buf, control, to.as_ref())
        };
        send().map_err(|error| self.write_error(to, error))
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
    pub(crate) fn optional_destination(&self, to: Option<&impl Peer>) -> Result<Option<SockAddr>> {
        match to {
            Some(to) => self.destination(to).map(Some),
            None if self.is_connected() => Ok(None),
            None => Err(Cause::MissingAddress.into()),
        }
    }
}

/// The sender of the empty read that a socket gives once it has been shut down.
const NOBODY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

/// The kind of address that the datagrams of one socket type come from and go to.
pub(crate) trait Peer: Clone {
    /// `Self`, or an `Option` of it where a sender can be nameless.
    type Sender;

    fn sender(raw: &SockAddr, fd: &NetFd) -> Self::Sender;

    /// Spells a destination for `fd`.
    fn to_raw(&self, fd: &NetFd) -> Result<SockAddr>;

    /// Finds one inside `addr`, if that is of this kind.
    fn within(addr: &Addr) -> Option<&Self>;

    fn into_addr(self) -> Addr;
}

impl Peer for SocketAddr {
    type Sender = Self;

    #[inline]
    fn sender(raw: &SockAddr, _: &NetFd) -> Self {
        raw.as_socket().map_or(NOBODY, unmap)
    }

    #[inline]
    fn to_raw(&self, fd: &NetFd) -> Result<SockAddr> {
        inet_sockaddr(fd.domain(), *self)
    }

    #[inline]
    fn within(addr: &Addr) -> Option<&Self> {
        match addr {
            Addr::Udp(addr) => Some(addr),
            _ => None,
        }
    }

    #[inline]
    fn into_addr(self) -> Addr {
        Addr::Udp(self)
    }
}

impl Peer for ZonedIp {
    type Sender = Self;

    fn sender(raw: &SockAddr, fd: &NetFd) -> Self {
        SocketAddr::sender(raw, fd).into()
    }

    fn to_raw(&self, fd: &NetFd) -> Result<SockAddr> {
        self.with_port(0).to_raw(fd)
    }

    fn within(addr: &Addr) -> Option<&Self> {
        match addr {
            Addr::Ip(addr) => Some(addr),
            _ => None,
        }
    }

    fn into_addr(self) -> Addr {
        Addr::Ip(self)
    }
}

impl Peer for UnixAddr {
    type Sender = Option<Self>;

    fn sender(raw: &SockAddr, fd: &NetFd) -> Option<Self> {
        match to_addr(fd.network(), raw) {
            Addr::Unix(addr) => Some(addr),
            _ => None,
        }
    }

    fn to_raw(&self, fd: &NetFd) -> Result<SockAddr> {
        if fd.network() != Network::Unix(self.network) {
            return Err(io::Error::from_raw_os_error(libc::EAFNOSUPPORT).into());
        }
        Ok(unix_sockaddr(&self.name)?)
    }

    fn within(addr: &Addr) -> Option<&Self> {
        match addr {
            Addr::Unix(addr) => Some(addr),
            _ => None,
        }
    }

    fn into_addr(self) -> Addr {
        Addr::Unix(self)
    }
}
