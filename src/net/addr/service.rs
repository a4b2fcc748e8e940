//! The names of ports and IP protocols: `/etc/services` and `/etc/protocols`.
//!
//! Each file is read once, when a name is first wanted from it. The commonest names are built in,
//! for systems that have no such files.

use std::collections::HashMap;
use std::fs;

use once_cell::sync::Lazy;

use super::network::Network;
use crate::net::ip::parse_decimal;
use crate::net::{AddrError, DnsError, Result};

const BUILT_IN_SERVICES: &str = "
    ftp 21/tcp
    ssh 22/tcp
    telnet 23/tcp
    smtp 25/tcp
    domain 53/udp
    gopher 70/tcp
    http 80/tcp
    pop3 110/tcp
    imap2 143/tcp
    imap3 220/tcp
    https 443/tcp
    submissions 465/tcp
    ftps 990/tcp
    imaps 993/tcp
    pop3s 995/tcp
";

const BUILT_IN_PROTOCOLS: &str = "
    icmp 1
    igmp 2
    tcp 6
    udp 17
    ipv6-icmp 58
";

/// Once a port's digits have reached this, Go takes one more to mean that it is no name.
const LONGER_THAN_A_NAME: i64 = 1 << 30;

/// Ports by `transport/name`. Of two entries for a name, the later holds.
static SERVICES: Lazy<HashMap<String, u16>> = Lazy::new(|| {
    let text = with_file(BUILT_IN_SERVICES, "/etc/services");
    let ports = entries(&text).filter_map(|(name, value)| {
        let (port, transport) = value.split_once('/')?;
        let port = parse_decimal(port).filter(|&port| port != 0)?;
        Some((format!("{transport}/{name}"), port))
    });
    ports.collect()
});

/// Protocol numbers by name. Of two entries for a name, the earlier holds.
static PROTOCOLS: Lazy<HashMap<String, i32>> = Lazy::new(|| {
    let text = with_file(BUILT_IN_PROTOCOLS, "/etc/protocols");
    let numbers =
        entries(&text).filter_map(|(name, value)| Some((name.to_owned(), parse_decimal(value)?)));
    numbers.rev().collect()
});

/// The port that `service` stands for, which is a number or a name in any case.
///
/// `network` is one of the TCP or UDP networks, or `"ip"` or `""` for either. Names come from
/// `/etc/services`, and the commonest are known without it. An empty service is port 0.
///
/// ```
/// assert_eq!(gonet::net::lookup_port("tcp", "https")?, 443);
/// assert_eq!(gonet::net::lookup_port("udp", "5353")?, 5353);
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// A [`DnsError`] for an unknown name, and an [`AddrError`] for a number that is no port or for a
/// name on another network.
#[doc(alias = "LookupPort")]
pub fn lookup_port(network: &str, service: &str) -> Result<u16> {
    let Some(number) = port_number(service) else {
        return named_port(network, service);
    };
    u16::try_from(number).map_err(|_| AddrError::new("invalid port", service).into())
}

/// The value of `service`, roughly if it is huge, or `None` if it is a name.
fn port_number(service: &str) -> Option<i64> {
    let mut value = 0;
    for character in service.strip_prefix(['+', '-']).unwrap_or(service).chars() {
        let digit = character.to_digit(10)?;
        if value >= LONGER_THAN_A_NAME {
            break;
        }
        value = value * 10 + i64::from(digit);
    }
    Some(if service.starts_with('-') {
        -value
    } else {
        value
    })
}

fn named_port(network: &str, service: &str) -> Result<u16> {
    let (shown, transports): (_, &[_]) = match Network::from_name(network) {
        Some(Network::Tcp(_)) => ("tcp", &["tcp"]),
        Some(Network::Udp(_)) => ("udp", &["udp"]),
        _ if matches!(network, "ip" | "") => ("ip", &["tcp", "udp"]),
        _ => return Err(AddrError::new("unknown network", network).into()),
    };
    let name = service.to_ascii_lowercase();
    let port = transports
        .iter()
        .find_map(|transport| SERVICES.get(&format!("{transport}/{name}")));
    port.copied()
        .ok_or_else(|| DnsError::not_found(&format!("{shown}/{service}"), "unknown port").into())
}

/// The IP protocol that `protocol` stands for, which is a number or a name in any case.
pub(super) fn lookup_protocol(protocol: &str) -> Result<i32> {
    parse_decimal(protocol)
        .or_else(|| PROTOCOLS.get(&protocol.to_ascii_lowercase()).copied())
        .ok_or_else(|| AddrError::new("unknown IP protocol specified", protocol).into())
}

fn with_file(built_in: &str, path: &str) -> String {
    built_in.to_owned() + &String::from_utf8_lossy(&fs::read(path).unwrap_or_default())
}

/// Each name and its value, from lines of the form `name value aliases... # comment`.
fn entries(text: &str) -> impl DoubleEndedIterator<Item = (&str, &str)> {
    let lines = text.lines().filter_map(|line| {
        let mut fields = line.split('#').next()?.split_ascii_whitespace();
        let (name, value) = (fields.next()?, fields.next()?);
        Some(fields.chain([name]).map(move |name| (name, value)))
    });
    lines.flatten()
}
