//! The one address that a `host:port` stands for, where only one can be used.
#![expect(clippy::missing_errors_doc, reason = "each form links to the first")]

use std::net::SocketAddr;

use super::handle::Resolver;
use crate::context::Context;
use crate::net::network::{Family, Network, unknown_network};
use crate::net::target::Target;
use crate::net::{Result, UnixAddr, ZonedIp};

/// The first address of IPv4, or of IPv6 if `prefer_v6`, and failing that the first of all.
pub(crate) fn resolve_one(
    ctx: &Context,
    network: Network,
    address: &str,
    prefer_v6: bool,
) -> Result<Target> {
    let lookup = |family, host: &str| Resolver::default().resolve(ctx, family, host);
    let mut targets = Target::resolve(network, address, lookup)?;
    let preferred = targets.iter().position(|t| t.addr.is_ipv6() == prefer_v6);
    Ok(targets.swap_remove(preferred.unwrap_or(0)))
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
#[doc(alias = "ResolveUDPAddr")]
pub fn resolve_udp_addr(network: &str, address: &str) -> Result<SocketAddr> {
    resolve_inet("udp", network, address)
}

/// Like [`resolve_tcp_addr`], for a host with no port or brackets on `"ip"`, `"ip4"`, `"ip6"` or
/// `""`. The network may have a protocol, as in `"ip4:icmp"`, which must be a known one.
#[doc(alias = "ResolveIPAddr")]
pub fn resolve_ip_addr(network: &str, address: &str) -> Result<ZonedIp> {
    let family = match network {
        "" => Family::Any,
        name => Network::parse_ip_family(name)?,
    };
    resolve(Network::Ip(family), address, address.contains(':')).map(ZonedIp::from)
}

/// The address with this path or abstract name on `"unix"`, `"unixgram"` or `"unixpacket"`. Any other
/// network is an error.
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
    let target = resolve_one(&Context::background(), network, address, prefer_v6)?;
    Ok(target
        .addr
        .inet()
        .expect("the network is one of the internet's"))
}
