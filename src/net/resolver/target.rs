//! From an address as text to the addresses that a socket can be given.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use crate::context::Context;
use crate::net::addr::{Family, Network};
use crate::net::ip::IpLiteral;
use crate::net::{
    Addr, AddrError, IpExt, Resolver, Result, UnixAddr, ZonedIp, lookup_port, split_host_port,
};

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

pub(crate) const NO_SUITABLE_ADDRESS: &str = "no suitable address found";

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
