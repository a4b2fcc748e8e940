//! The `resolve_*` functions: one typed address from text.

use std::net::SocketAddr;

use super::target::Target;
use crate::context::Context;
use crate::net::addr::{Family, Network, unknown_network};
use crate::net::{Result, UnixAddr, ZonedIp};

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
