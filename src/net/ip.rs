//! What Go knows about IP addresses and std does not: its parsing rules, predicates and masks.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::str::FromStr;

use ipnet::{IpNet, Ipv4Net};

use super::addr::{parse_decimal, zone_index};
use super::{Error, ParseError, Result, ZonedIp};

/// `224.0.0.1`, the multicast group of every system on the link.
#[doc(alias = "IPv4allsys")]
pub const IPV4_ALL_SYSTEMS: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 1);

/// `224.0.0.2`, the multicast group of every router on the link.
#[doc(alias = "IPv4allrouter")]
pub const IPV4_ALL_ROUTERS: Ipv4Addr = Ipv4Addr::new(224, 0, 0, 2);

/// `ff01::1`, the multicast group of every node on the interface.
#[doc(alias = "IPv6interfacelocalallnodes")]
pub const IPV6_INTERFACE_LOCAL_ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff01, 0, 0, 0, 0, 0, 0, 1);

/// `ff02::1`, the multicast group of every node on the link.
#[doc(alias = "IPv6linklocalallnodes")]
pub const IPV6_LINK_LOCAL_ALL_NODES: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 1);

/// `ff02::2`, the multicast group of every router on the link.
#[doc(alias = "IPv6linklocalallrouters")]
pub const IPV6_LINK_LOCAL_ALL_ROUTERS: Ipv6Addr = Ipv6Addr::new(0xff02, 0, 0, 0, 0, 0, 0, 2);

/// Reads an address such as `192.0.2.7` or `2001:db8::1`, with no port, zone or brackets.
///
/// An IPv4-mapped address comes back as IPv4.
///
/// ```
/// use gonet::net::parse_ip;
///
/// assert_eq!(parse_ip("::ffff:192.0.2.7"), Some([192, 0, 2, 7].into()));
/// assert_eq!(parse_ip("192.168.001.010"), None);
/// ```
#[doc(alias("ParseIP", "UnmarshalText"))]
pub fn parse_ip(s: &str) -> Option<IpAddr> {
    Some(s.parse::<IpAddr>().ok()?.to_canonical())
}

/// Reads an address with a prefix length, and returns the address and the network that it is in.
///
/// ```
/// let (ip, network) = gonet::net::parse_cidr("192.0.2.7/24")?;
/// assert_eq!(ip.to_string(), "192.0.2.7");
/// assert_eq!(network.to_string(), "192.0.2.0/24");
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// A [`ParseError`], if the address is one that [`parse_ip`] refuses, or the length is missing or
/// too great for it.
#[doc(alias = "ParseCIDR")]
pub fn parse_cidr(s: &str) -> Result<(IpAddr, IpNet)> {
    let network = s
        .split_once('/')
        .and_then(|(ip, len)| IpNet::new(ip.parse().ok()?, parse_decimal(len)?).ok())
        .ok_or_else(|| ParseError::new("CIDR address", s))?;
    Ok((network.addr().to_canonical(), canonical_network(network)))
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
        let Some(zone) = &self.zone else {
            return Ok(Some(self.ip.into()));
        };
        let (ip, scope_id) = (self.ip, zone_index(zone)?);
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

    fn from_str(s: &str) -> Result<Self> {
        parse_zoned(s).ok_or_else(|| ParseError::new("IP address", s).into())
    }
}

// The scopes of an IPv6 multicast group, from RFC 4291.
const INTERFACE_LOCAL: u8 = 1;
const LINK_LOCAL: u8 = 2;

/// The bits that come before the IPv4 address in an IPv4-mapped one.
const MAPPED_PREFIX_LEN: u8 = 96;

mod sealed {
    pub trait Sealed: Copy + Into<std::net::IpAddr> {}
}

impl sealed::Sealed for IpAddr {}
impl sealed::Sealed for Ipv4Addr {}
impl sealed::Sealed for Ipv6Addr {}
impl IpExt for IpAddr {}
impl IpExt for Ipv4Addr {}
impl IpExt for Ipv6Addr {}

/// The methods of Go's `IP` and `IPMask` that std's addresses lack.
///
/// As in Go, every method takes `::ffff:192.0.2.7` to be `192.0.2.7`. std's own `is_loopback`,
/// `is_multicast` and `is_unspecified` do not, so call [`IpAddr::to_canonical`] before them on an
/// address that did not come from gonet.
///
/// A mask is an address too, as it is for [`IpNet::netmask`]. Go's `IPv4`, `IPv4zero`,
/// `IPv6loopback` and their like are the constructors and constants of [`Ipv4Addr`] and
/// [`Ipv6Addr`], and its `IPNet` is [`IpNet`].
///
/// ```
/// use gonet::net::{self, IpExt};
///
/// let ip = net::parse_ip("172.16.5.9").unwrap();
/// assert!(ip.is_private());
/// assert_eq!(ip.mask(net::cidr_mask(24, 32).unwrap()), net::parse_ip("172.16.5.0"));
/// ```
#[doc(alias("IP", "IPMask", "IPNet", "IsLoopback", "IsMulticast", "IsUnspecified"))]
#[doc(alias("IPv4", "IPv4Mask", "IPv4bcast", "IPv4len", "IPv4zero"))]
#[doc(alias("IPv6len", "IPv6loopback", "IPv6unspecified", "IPv6zero"))]
pub trait IpExt: sealed::Sealed {
    /// Whether it is in `10.0.0.0/8`, `172.16.0.0/12`, `192.168.0.0/16` or `fc00::/7`.
    #[doc(alias = "IsPrivate")]
    fn is_private(self) -> bool {
        match canonical(self) {
            IpAddr::V4(ip) => Ipv4Addr::is_private(&ip),
            IpAddr::V6(ip) => ip.is_unique_local(),
        }
    }

    /// Whether it is none of unspecified, loopback, link-local, multicast and `255.255.255.255`.
    ///
    /// Private addresses are global unicast too, so this does not mean "on the internet".
    #[doc(alias = "IsGlobalUnicast")]
    fn is_global_unicast(self) -> bool {
        let ip = canonical(self);
        !(ip.is_unspecified()
            || ip.is_loopback()
            || ip.is_link_local_unicast()
            || ip.is_multicast()
            || ip == Ipv4Addr::BROADCAST)
    }

    /// Whether it is in `169.254.0.0/16` or `fe80::/10`.
    #[doc(alias = "IsLinkLocalUnicast")]
    fn is_link_local_unicast(self) -> bool {
        match canonical(self) {
            IpAddr::V4(ip) => ip.is_link_local(),
            IpAddr::V6(ip) => ip.is_unicast_link_local(),
        }
    }

    /// Whether it is in `224.0.0.0/24`, or an IPv6 group with link-local scope such as `ff02::1`.
    #[doc(alias = "IsLinkLocalMulticast")]
    fn is_link_local_multicast(self) -> bool {
        match canonical(self) {
            IpAddr::V4(ip) => matches!(ip.octets(), [224, 0, 0, _]),
            IpAddr::V6(ip) => multicast_scope(ip) == Some(LINK_LOCAL),
        }
    }

    /// Whether it is an IPv6 group with interface-local scope, such as `ff01::1`.
    #[doc(alias = "IsInterfaceLocalMulticast")]
    fn is_interface_local_multicast(self) -> bool {
        multicast_scope(self.to16()) == Some(INTERFACE_LOCAL)
    }

    /// Whether it belongs to `network`.
    ///
    /// Unlike [`IpNet::contains`], this finds `::ffff:10.1.2.3` in `10.0.0.0/8`, and no IPv4
    /// address in `::/0`.
    #[doc(alias = "Contains")]
    fn is_in(self, network: IpNet) -> bool {
        canonical_network(network).contains(&canonical(self))
    }

    /// Like `==`, except that an IPv4 address equals its IPv4-mapped form.
    #[doc(alias = "Equal")]
    fn equal(self, other: impl Into<IpAddr>) -> bool {
        canonical(self) == canonical(other)
    }

    /// The IPv4 address, if it is one.
    #[doc(alias = "To4")]
    fn to4(self) -> Option<Ipv4Addr> {
        self.to16().to_ipv4_mapped()
    }

    /// The address in sixteen bytes, which for IPv4 is the IPv4-mapped form.
    #[doc(alias = "To16")]
    fn to16(self) -> Ipv6Addr {
        match self.into() {
            IpAddr::V4(ip) => ip.to_ipv6_mapped(),
            IpAddr::V6(ip) => ip,
        }
    }

    /// The mask of an IPv4 address's class: 8, 16 or 24 ones. IPv6 has no classes.
    #[doc(alias = "DefaultMask")]
    fn default_mask(self) -> Option<IpAddr> {
        let ones = match self.to4()?.octets()[0] {
            ..128 => 8,
            128..192 => 16,
            192.. => 24,
        };
        cidr_mask(ones, 32)
    }

    /// The bits that `mask` keeps, or `None` for an IPv6 address and an IPv4 mask.
    #[doc(alias = "Mask")]
    fn mask(self, mask: impl Into<IpAddr>) -> Option<IpAddr> {
        Some(match mask.into() {
            IpAddr::V4(mask) => IpAddr::V4(self.to4()? & mask),
            IpAddr::V6(mask) => canonical(self.to16() & mask),
        })
    }

    /// Read as a mask, its leading ones and its width in bits: the reverse of [`cidr_mask`].
    ///
    /// `None` if a one follows a zero.
    #[doc(alias = "Size")]
    fn mask_size(self) -> Option<(u8, u8)> {
        let network = IpNet::with_netmask(self.into(), self.into()).ok()?;
        Some((network.prefix_len(), network.max_prefix_len()))
    }
}

/// The mask of `ones` leading ones among `bits`, or `None` unless `bits` is 32 or 128 and holds
/// them.
///
/// ```
/// use gonet::net;
///
/// assert_eq!(net::cidr_mask(20, 32), net::parse_ip("255.255.240.0"));
/// ```
#[doc(alias = "CIDRMask")]
pub fn cidr_mask(ones: u8, bits: u8) -> Option<IpAddr> {
    let zero = match bits {
        32 => Ipv4Addr::UNSPECIFIED.into(),
        128 => Ipv6Addr::UNSPECIFIED.into(),
        _ => return None,
    };
    Some(IpNet::new(zero, ones).ok()?.netmask())
}

fn canonical(ip: impl Into<IpAddr>) -> IpAddr {
    ip.into().to_canonical()
}

/// `network` without its host bits, and as IPv4 if all of it is IPv4-mapped.
fn canonical_network(network: IpNet) -> IpNet {
    let network = network.trunc();
    match (network, network.addr().to4()) {
        (IpNet::V6(mapped), Some(ip)) => {
            // A shorter prefix would have cut into the `ffff` that makes the address a mapped one.
            Ipv4Net::new_assert(ip, mapped.prefix_len() - MAPPED_PREFIX_LEN).into()
        }
        _ => network,
    }
}

fn multicast_scope(ip: Ipv6Addr) -> Option<u8> {
    ip.is_multicast().then(|| ip.octets()[1] & 0x0f)
}
