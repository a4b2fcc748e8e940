//! The addresses of conns and listeners.

use std::ffi::OsString;
use std::fmt;
use std::net::{IpAddr, SocketAddr};

use super::network::{Network, UnixNetwork};
use crate::net::{ZonedIp, join_host_port};

/// One end of a conn. It prints as Go's `String` does.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Addr {
    /// A TCP address.
    #[doc(alias("TCPAddr", "TCPAddrFromAddrPort"))]
    Tcp(SocketAddr),
    /// A UDP address.
    #[doc(alias("UDPAddr", "UDPAddrFromAddrPort"))]
    Udp(SocketAddr),
    /// The address of a raw IP socket.
    Ip(ZonedIp),
    /// The address of a Unix socket.
    Unix(UnixAddr),
    /// An address on any other network, such as that of a conn of your own.
    Custom {
        /// The name of the network.
        network: String,
        /// The address as text.
        address: String,
    },
    /// No address, where Go has `nil`: the peer of an unconnected socket, for example.
    Nil,
}

impl Addr {
    /// The name of the network, such as `"tcp"`. That of [`Addr::Nil`] is empty.
    pub fn network(&self) -> &str {
        match self {
            Self::Tcp(_) => "tcp",
            Self::Udp(_) => "udp",
            Self::Ip(_) => "ip",
            Self::Unix(addr) => Network::Unix(addr.network).name(),
            Self::Custom { network, .. } => network,
            Self::Nil => "",
        }
    }

    /// The IP address and port of a TCP or UDP address.
    #[doc(alias = "AddrPort")]
    pub fn socket_addr(&self) -> Option<SocketAddr> {
        match *self {
            Self::Tcp(addr) | Self::Udp(addr) => Some(addr),
            _ => None,
        }
    }

    /// Like [`socket_addr`](Self::socket_addr), but a raw IP address counts too, with port 0.
    pub(crate) fn inet(&self) -> Option<SocketAddr> {
        match self {
            Self::Ip(addr) => Some(addr.with_port(0)),
            _ => self.socket_addr(),
        }
    }

    /// Whether it has an IPv6 address that is not an IPv4-mapped one.
    pub(crate) fn is_ipv6(&self) -> bool {
        self.inet().is_some_and(|addr| unmap(addr).is_ipv6())
    }

    pub(crate) fn is_unspecified(&self) -> bool {
        self.inet()
            .is_some_and(|addr| unmap(addr).ip().is_unspecified())
    }

    pub(crate) fn non_nil(&self) -> Option<&Self> {
        (*self != Self::Nil).then_some(self)
    }
}

impl fmt::Display for Addr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Tcp(addr) | Self::Udp(addr) => {
                let host = ZonedIp::from(*addr).to_string();
                f.pad(&join_host_port(&host, addr.port()))
            }
            Self::Ip(addr) => addr.fmt(f),
            Self::Unix(addr) => addr.fmt(f),
            Self::Custom { address, .. } => f.pad(address),
            Self::Nil => f.pad("<nil>"),
        }
    }
}

/// Spells an IPv4-mapped address as plain IPv4.
pub(crate) fn unmap(addr: SocketAddr) -> SocketAddr {
    match addr.ip().to_canonical() {
        ip @ IpAddr::V4(_) => SocketAddr::new(ip, addr.port()),
        IpAddr::V6(_) => addr,
    }
}

/// The address of a Unix socket. It prints as its name.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct UnixAddr {
    /// A path, or `@` and an abstract name. A socket with no name has `@` alone.
    pub name: OsString,
    /// The kind of socket.
    #[doc(alias = "Net")]
    pub network: UnixNetwork,
}

impl fmt::Display for UnixAddr {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.name.display().fmt(f)
    }
}
