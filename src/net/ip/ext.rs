//! Go's predicates and masks, on std's address types.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ipnet::{IpNet, Ipv4Net};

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
pub(super) fn canonical_network(network: IpNet) -> IpNet {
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
