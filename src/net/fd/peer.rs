//! `Peer`: the kind of address that the datagrams of one socket type come from and go to.

use std::io;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};

use socket2::SockAddr;

use super::NetFd;
use crate::net::addr::sockaddr::{inet_sockaddr, to_addr, unix_sockaddr};
use crate::net::addr::{Network, unmap};
use crate::net::{Addr, Result, UnixAddr, ZonedIp};

/// The sender of the empty read that a socket gives once it has been shut down.
const NOBODY: SocketAddr = SocketAddr::new(IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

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
