//! An IP address together with its IPv6 zone.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, SocketAddrV6};
use std::str::FromStr;
use std::{fmt, io};

use super::parse_ip;
use crate::net::interface::{zone_index, zone_name};
use crate::net::{Error, ParseError};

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

/// An address as it was written, before its zone has been matched to an interface.
#[derive(Clone, Debug)]
pub(crate) struct IpLiteral {
    /// Never IPv4-mapped.
    pub(crate) ip: IpAddr,
    zone: Option<Box<str>>,
}

impl IpLiteral {
    /// Like [`parse_ip`], but an IPv6 address may have a zone.
    pub(crate) fn parse(host: &str) -> Option<Self> {
        let (ip, zone) = match host.split_once('%') {
            None => (parse_ip(host)?, None),
            Some((_, "")) => return None,
            Some((ip, zone)) => (ip.parse::<Ipv6Addr>().ok()?.to_canonical(), Some(zone)),
        };
        let zone = zone.filter(|_| ip.is_ipv6()).map(Box::from);
        Some(Self { ip, zone })
    }

    /// The address with the index that its zone has now, or `None` if there is no such zone.
    pub(crate) fn resolve(&self) -> io::Result<Option<ZonedIp>> {
        let (ip, scope_id) = (
            self.ip,
            self.zone.as_deref().map_or(Ok(Some(0)), zone_index)?,
        );
        Ok(scope_id.map(|scope_id| ZonedIp { ip, scope_id }))
    }

    /// As in Go, a zone that is neither an interface nor a number counts as none.
    pub(crate) fn resolve_or_unzoned(&self) -> ZonedIp {
        self.resolve().ok().flatten().unwrap_or(self.ip.into())
    }
}

/// Reads an [`IpLiteral`] and resolves its zone at once.
pub(crate) fn parse_zoned(host: &str) -> Option<ZonedIp> {
    Some(IpLiteral::parse(host)?.resolve_or_unzoned())
}

impl FromStr for ZonedIp {
    type Err = Error;

    fn from_str(s: &str) -> Result<Self, Error> {
        parse_zoned(s).ok_or_else(|| ParseError::new("IP address", s).into())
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
