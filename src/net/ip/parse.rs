//! Reading addresses and networks by Go's rules.

use std::net::IpAddr;
use std::str::FromStr;

use ipnet::IpNet;

use super::ext::canonical_network;
use crate::net::{ParseError, Result};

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

/// Reads digits and nothing else, where std would allow a sign.
pub(crate) fn parse_decimal<T: FromStr>(digits: &str) -> Option<T> {
    digits
        .parse()
        .ok()
        .filter(|_| !digits.starts_with(['+', '-']))
}
