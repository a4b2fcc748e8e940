//! The addresses of conns and listeners, and the errors of malformed ones.

use std::ffi::OsString;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::os::fd::OwnedFd;
use std::str::FromStr;
use std::{fmt, io};

use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, netdevice};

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
            Self::Unix(addr) => addr.network.name(),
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

/// The three kinds of Unix socket. Each prints as the name of its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnixNetwork {
    /// `"unix"`: a stream of bytes.
    Stream,
    /// `"unixgram"`: datagrams.
    Datagram,
    /// `"unixpacket"`: messages over a connection.
    Packet,
}

impl UnixNetwork {
    pub(crate) const fn name(self) -> &'static str {
        match self {
            Self::Stream => "unix",
            Self::Datagram => "unixgram",
            Self::Packet => "unixpacket",
        }
    }
}

impl fmt::Display for UnixNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

/// Makes `host:port`, or `[host]:port` if the host has a colon, as an IPv6 address does.
///
/// ```
/// use gonet::net::join_host_port;
///
/// assert_eq!(join_host_port("::1", 80), "[::1]:80");
/// assert_eq!(join_host_port("localhost", "http"), "localhost:http");
/// ```
#[doc(alias = "JoinHostPort")]
pub fn join_host_port(host: &str, port: impl fmt::Display) -> String {
    if host.contains(':') {
        format!("[{host}]:{port}")
    } else {
        format!("{host}:{port}")
    }
}

/// An IP address with its IPv6 zone, which reads and prints as `fe80::1%eth0`.
///
/// ```
/// let addr: gonet::net::ZonedIp = "fe80::1%lo".parse()?;
/// assert_eq!(addr.scope_id, gonet::net::interface_by_name("lo")?.index);
/// assert_eq!(addr.to_string(), "fe80::1%lo");
/// # Ok::<(), gonet::net::Error>(())
/// ```
#[doc(alias = "IPAddr")]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct ZonedIp {
    /// The address.
    pub ip: IpAddr,
    /// The index of the zone's interface, or 0 for none.
    #[doc(alias = "Zone")]
    pub scope_id: u32,
}

impl ZonedIp {
    /// The socket address with this IP address, this zone and `port`.
    pub fn with_port(self, port: u16) -> SocketAddr {
        match self.ip {
            IpAddr::V4(ip) => (ip, port).into(),
            IpAddr::V6(ip) => SocketAddrV6::new(ip, port, 0, self.scope_id).into(),
        }
    }

    /// Spells an IPv4-mapped address as plain IPv4, which has no zone.
    pub(crate) fn unmapped(self) -> Self {
        match self.ip.to_canonical() {
            ip @ IpAddr::V4(_) => ip.into(),
            IpAddr::V6(_) => self,
        }
    }
}

impl From<IpAddr> for ZonedIp {
    fn from(ip: IpAddr) -> Self {
        Self { ip, scope_id: 0 }
    }
}

impl From<Ipv4Addr> for ZonedIp {
    fn from(ip: Ipv4Addr) -> Self {
        IpAddr::V4(ip).into()
    }
}

impl From<Ipv6Addr> for ZonedIp {
    fn from(ip: Ipv6Addr) -> Self {
        IpAddr::V6(ip).into()
    }
}

/// Leaves out the port.
impl From<SocketAddr> for ZonedIp {
    fn from(addr: SocketAddr) -> Self {
        match addr {
            SocketAddr::V4(_) => addr.ip().into(),
            SocketAddr::V6(v6) => Self {
                ip: addr.ip(),
                scope_id: v6.scope_id(),
            },
        }
    }
}

impl fmt::Display for ZonedIp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.ip.to_canonical() {
            IpAddr::V6(ip) if self.scope_id != 0 => {
                f.pad(&format!("{ip}%{}", zone_name(self.scope_id)))
            }
            ip => ip.fmt(f),
        }
    }
}

/// The scope id for `zone`, which is an interface's name or else a number. `None` if it is neither.
///
/// Nothing is cached, since interfaces come and go. Each conversion is one `ioctl`.
pub(crate) fn zone_index(zone: &str) -> io::Result<Option<u32>> {
    let by_name = any_socket().and_then(|socket| netdevice::name_to_index(socket, zone));
    match (by_name, parse_decimal(zone)) {
        // The kernel would read only as far as a NUL.
        _ if zone.contains('\0') => Ok(None),
        (Ok(index), _) | (Err(_), Some(index)) => Ok(Some(index)),
        (Err(Errno::NODEV), None) => Ok(None),
        (Err(error), None) => Err(error.into()),
    }
}

/// The zone for `scope_id`: its interface's name, or the number if there is no such interface.
fn zone_name(scope_id: u32) -> String {
    let name = any_socket().and_then(|socket| netdevice::index_to_name(socket, scope_id));
    name.unwrap_or_else(|_| scope_id.to_string())
}

/// The kernel answers questions about interfaces on a socket of any family.
fn any_socket() -> rustix::io::Result<OwnedFd> {
    rustix::net::socket_with(
        AddressFamily::UNIX,
        SocketType::DGRAM,
        SocketFlags::CLOEXEC,
        None,
    )
}

/// Reads digits and nothing else, where std would allow a sign.
pub(crate) fn parse_decimal<T: FromStr>(digits: &str) -> Option<T> {
    if digits.starts_with(['+', '-']) {
        return None;
    }
    digits.parse().ok()
}

/// An address that is malformed, or does not suit its network.
#[doc(alias = "InvalidAddrError")]
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct AddrError {
    reason: &'static str,
    addr: String,
}

impl AddrError {
    /// An error that prints as `address {addr}: {reason}`, or as `reason` if `addr` is empty.
    pub fn new(reason: &'static str, addr: impl fmt::Display) -> Self {
        Self {
            reason,
            addr: addr.to_string(),
        }
    }

    /// What is wrong, such as `"missing port in address"`.
    #[doc(alias = "Err")]
    pub fn reason(&self) -> &str {
        self.reason
    }

    /// The address, or the part of it that is at fault.
    pub fn addr(&self) -> &str {
        &self.addr
    }
}

impl fmt::Display for AddrError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.addr.is_empty() {
            write!(f, "address {}: ", self.addr)?;
        }
        f.write_str(self.reason)
    }
}

/// Text that could not be parsed.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("invalid {expected}: {text}")]
pub struct ParseError {
    expected: &'static str,
    text: String,
}

impl ParseError {
    pub(crate) fn new(expected: &'static str, text: &str) -> Self {
        Self {
            expected,
            text: text.to_owned(),
        }
    }

    /// What the text should have been, such as `"CIDR address"`.
    #[doc(alias = "Type")]
    pub fn expected(&self) -> &str {
        self.expected
    }

    /// The text.
    pub fn text(&self) -> &str {
        &self.text
    }
}
