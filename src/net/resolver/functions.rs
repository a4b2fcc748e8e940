//! Lookups on the default resolver.

use std::net::IpAddr;

use super::Resolver;
#[cfg(feature = "dns")]
use super::{Mx, Ns, Srv};
use crate::context::Context;
use crate::net::{Result, ZonedIp};

/// The addresses of `host`, best first. A literal address is returned with no lookup.
///
/// Like the other `lookup_` functions it asks [`Resolver::default`]. To set a time limit, call it
/// inside [`Context::run`].
///
/// ```
/// let addrs = gonet::net::lookup_host("::ffff:127.0.0.1")?;
/// assert_eq!(addrs, [std::net::Ipv4Addr::LOCALHOST]);
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// The errors of [`Resolver::lookup_host`].
#[doc(alias = "LookupHost")]
pub fn lookup_host(host: &str) -> Result<Vec<IpAddr>> {
    Resolver::default().lookup_host(&Context::background(), host)
}

/// The same as [`lookup_host`], which in Go returns text.
///
/// # Errors
///
/// The errors of [`Resolver::lookup_host`].
#[doc(alias = "LookupIP")]
pub fn lookup_ip(host: &str) -> Result<Vec<IpAddr>> {
    lookup_host(host)
}

/// The names of `addr`: a reverse lookup.
///
/// # Errors
///
/// The errors of [`Resolver::lookup_addr`].
#[doc(alias = "LookupAddr")]
pub fn lookup_addr(addr: impl Into<ZonedIp>) -> Result<Vec<String>> {
    Resolver::default().lookup_addr(&Context::background(), addr)
}

/// The canonical name of `host`.
///
/// # Errors
///
/// The errors of [`Resolver::lookup_cname`].
#[doc(alias = "LookupCNAME")]
pub fn lookup_cname(host: &str) -> Result<String> {
    Resolver::default().lookup_cname(&Context::background(), host)
}

/// The mail servers of `name`, by preference. Needs the `dns` feature.
///
/// # Errors
///
/// The errors of [`Resolver::lookup_mx`].
#[cfg(feature = "dns")]
#[doc(alias = "LookupMX")]
pub fn lookup_mx(name: &str) -> Result<Vec<Mx>> {
    Resolver::default().lookup_mx(&Context::background(), name)
}

/// The name servers of `name`. Needs the `dns` feature.
///
/// # Errors
///
/// The errors of [`Resolver::lookup_ns`].
#[cfg(feature = "dns")]
#[doc(alias = "LookupNS")]
pub fn lookup_ns(name: &str) -> Result<Vec<Ns>> {
    Resolver::default().lookup_ns(&Context::background(), name)
}

/// The canonical form of `_service._proto.name`, and its servers in the order to try them. Needs
/// the `dns` feature.
///
/// # Errors
///
/// The errors of [`Resolver::lookup_srv`].
#[cfg(feature = "dns")]
#[doc(alias = "LookupSRV")]
pub fn lookup_srv(service: &str, proto: &str, name: &str) -> Result<(String, Vec<Srv>)> {
    Resolver::default().lookup_srv(&Context::background(), service, proto, name)
}

/// The text records of `name`. Needs the `dns` feature.
///
/// # Errors
///
/// The errors of [`Resolver::lookup_txt`].
#[cfg(feature = "dns")]
#[doc(alias = "LookupTXT")]
pub fn lookup_txt(name: &str) -> Result<Vec<String>> {
    Resolver::default().lookup_txt(&Context::background(), name)
}
