//! From an address as text to the addresses that a socket can be given.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use super::handle::{NO_SUITABLE_ADDRESS, Resolver};
use crate::context::Context;
use crate::net::ip::IpLiteral;
use crate::net::network::{Family, Network, unknown_network};
use crate::net::{Addr, AddrError, IpExt, Result, UnixAddr, ZonedIp, lookup_port, split_host_port};

/// An address to dial or listen on.
#[derive(Clone, Debug)]
pub(crate) struct Target {
    pub(crate) addr: Addr,
    /// The text had no host, so `addr` has the unspecified one.
    hostless: bool,
}

impl Target {
    /// Every address that `address` stands for on `network`, which is at least one.
    ///
    /// `lookup` is called only for a host that is a name.
    pub(crate) fn resolve(
        network: Network,
        address: &str,
        lookup: impl FnOnce(Family, &str) -> Result<Vec<ZonedIp>>,
    ) -> Result<Vec<Self>> {
        let (host, port) = match network {
            Network::Unix(network) => {
                let name = address.into();
                return Ok(vec![Addr::Unix(UnixAddr { name, network }).into()]);
            }
            Network::Tcp(_) | Network::Udp(_) if !address.is_empty() => {
                let (host, service) = split_host_port(address)?;
                (host, lookup_port(network.name(), service)?)
            }
            _ => (address, 0),
        };
        let target = |ip: ZonedIp| Self {
            addr: network.inet_addr(ip.with_port(port)),
            hostless: host.is_empty(),
        };
        let ips = host_ips(network.family(), host, lookup)?;
        Ok(ips.into_iter().map(target).collect())
    }

    /// The one address to use where only one can be: the first of IPv4, or of IPv6 if `prefer_v6`,
    /// and failing that the first of all.
    pub(crate) fn resolve_one(
        ctx: &Context,
        network: Network,
        address: &str,
        prefer_v6: bool,
    ) -> Result<Self> {
        let lookup = |family, host: &str| Resolver::default().resolve(ctx, family, host);
        let mut targets = Self::resolve(network, address, lookup)?;
        let preferred = targets
            .iter()
            .position(|target| target.addr.is_ipv6() == prefer_v6);
        Ok(targets.swap_remove(preferred.unwrap_or(0)))
    }

    /// The address as errors show it, where a host that was left out stays out.
    pub(crate) fn shown(&self) -> Addr {
        if !self.hostless {
            return self.addr.clone();
        }
        let port = self
            .addr
            .socket_addr()
            .map(|addr| format!(":{}", addr.port()));
        Addr::Custom {
            network: self.addr.network().to_owned(),
            address: port.unwrap_or_default(),
        }
    }
}

impl From<Addr> for Target {
    fn from(addr: Addr) -> Self {
        Self {
            addr,
            hostless: false,
        }
    }
}

fn host_ips(
    family: Family,
    host: &str,
    lookup: impl FnOnce(Family, &str) -> Result<Vec<ZonedIp>>,
) -> Result<Vec<ZonedIp>> {
    let any_v4 = IpAddr::V4(Ipv4Addr::UNSPECIFIED).into();
    let any_v6 = IpAddr::V6(Ipv6Addr::UNSPECIFIED).into();
    let mut ips = match IpLiteral::parse(host) {
        Some(literal) => vec![with_zone(host, &literal)?],
        None if !host.is_empty() => lookup(family, host)?,
        None => vec![if family == Family::V6 { any_v6 } else { any_v4 }],
    };
    // A system may let a server bind `::` and yet have no route to it.
    if matches!(ips[..], [only] if only.ip == any_v6.ip) {
        ips.push(any_v4);
    }
    ips.retain(|found| family.allows(found.ip));
    if ips.is_empty() {
        return Err(AddrError::new(NO_SUITABLE_ADDRESS, host).into());
    }
    Ok(ips)
}

/// A zone that does not exist is an error if the address means nothing without one.
fn with_zone(host: &str, literal: &IpLiteral) -> Result<ZonedIp> {
    let ip = literal.ip;
    let needs_zone = ip.is_link_local_unicast()
        || ip.is_link_local_multicast()
        || ip.is_interface_local_multicast();
    match literal.resolve()? {
        Some(resolved) => Ok(resolved),
        None if needs_zone => Err(AddrError::new("no such network interface", host).into()),
        None => Ok(ip.into()),
    }
}

/// The TCP address that `host:port` stands for on `"tcp"`, `"tcp4"`, `"tcp6"` or `""`.
///
/// The host is a literal or a name, and the port a number or a name. No host gives the unspecified
/// address, and a zone becomes the scope id. Of a name's addresses the first IPv4 one is chosen, or
/// the first IPv6 one if the name is in brackets. To try them all, [`dial`](crate::net::dial) the
/// name.
///
/// ```
/// let addr = gonet::net::resolve_tcp_addr("tcp", ":https")?;
/// assert_eq!(addr.to_string(), "0.0.0.0:443");
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// If the network is another, the address is malformed or has no IP address that the network
/// allows, a lookup fails, or the zone of a link-local address does not exist.
#[doc(alias = "ResolveTCPAddr")]
pub fn resolve_tcp_addr(network: &str, address: &str) -> Result<SocketAddr> {
    resolve_inet("tcp", network, address)
}

/// Like [`resolve_tcp_addr`], for `"udp"`, `"udp4"`, `"udp6"` or `""`.
///
/// # Errors
///
/// As for [`resolve_tcp_addr`].
#[doc(alias = "ResolveUDPAddr")]
pub fn resolve_udp_addr(network: &str, address: &str) -> Result<SocketAddr> {
    resolve_inet("udp", network, address)
}

/// Like [`resolve_tcp_addr`], for a host with no port or brackets on `"ip"`, `"ip4"`, `"ip6"` or
/// `""`. The network may have a protocol, as in `"ip4:icmp"`.
///
/// # Errors
///
/// As for [`resolve_tcp_addr`], or if the protocol is unknown.
#[doc(alias = "ResolveIPAddr")]
pub fn resolve_ip_addr(network: &str, address: &str) -> Result<ZonedIp> {
    let family = match network {
        "" => Family::Any,
        name => Network::parse_ip_family(name)?,
    };
    resolve(Network::Ip(family), address, address.contains(':')).map(ZonedIp::from)
}

/// The address with this path or abstract name on `"unix"`, `"unixgram"` or `"unixpacket"`.
///
/// # Errors
///
/// If the network is another.
#[doc(alias = "ResolveUnixAddr")]
pub fn resolve_unix_addr(network: &str, address: &str) -> Result<UnixAddr> {
    match Network::from_name(network) {
        Some(Network::Unix(network)) => Ok(UnixAddr {
            name: address.into(),
            network,
        }),
        _ => Err(unknown_network(network)),
    }
}

/// The network `name` is `kind` with or without a version, or is empty.
fn resolve_inet(kind: &str, name: &str, address: &str) -> Result<SocketAddr> {
    let name = if name.is_empty() { kind } else { name };
    let network = Network::from_name(name)
        .filter(|_| name.starts_with(kind))
        .ok_or_else(|| unknown_network(name))?;
    resolve(network, address, address.contains('['))
}

fn resolve(network: Network, address: &str, prefer_v6: bool) -> Result<SocketAddr> {
    let target = Target::resolve_one(&Context::background(), network, address, prefer_v6)?;
    Ok(target
        .addr
        .inet()
        .expect("the network is one of the internet's"))
}
