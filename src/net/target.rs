//! From an address as text to the addresses that a socket can be given, whatever looks up its host.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::sync::{Arc, OnceLock};

use super::ip::IpLiteral;
use super::network::{Family, Network};
use super::{Addr, AddrError, IpExt, Result, UnixAddr, ZonedIp, lookup_port, split_host_port};
use crate::context::Cancel;
use crate::sync::Chan;

pub(super) const NO_SUITABLE_ADDRESS: &str = "no suitable address found";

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
                let (addr, hostless) = (Addr::Unix(UnixAddr { name, network }), false);
                return Ok(vec![Self { addr, hostless }]);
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

/// The addresses of a host that are known so far, and the lookup if it is still running.
#[derive(Clone)]
pub(crate) struct FoundSoFar {
    pub(super) addrs: Vec<ZonedIp>,
    pub(super) pending: Option<Arc<PendingLookup>>,
}

impl FoundSoFar {
    pub(super) fn all(addrs: Vec<ZonedIp>) -> Self {
        Self {
            addrs,
            pending: None,
        }
    }
}

/// A running lookup, which is cancelled when this is dropped.
pub(super) struct PendingLookup {
    /// Closed when the lookup has ended.
    pub(super) done: Chan<()>,
    /// Set before `done` is closed.
    pub(super) outcome: Arc<OnceLock<Result<Vec<ZonedIp>>>>,
    pub(super) cancel: Cancel,
}

impl PendingLookup {
    /// All the addresses, the early ones included, once the lookup is done.
    pub(super) fn outcome(&self) -> Result<Vec<ZonedIp>> {
        self.outcome.get().expect("the lookup has ended").clone()
    }
}

impl Drop for PendingLookup {
    fn drop(&mut self) {
        self.cancel.cancel();
    }
}
