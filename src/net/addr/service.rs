//! The names of ports and IP protocols: `/etc/services` and `/etc/protocols`.
//!
//! Each file is read once, when a name is first wanted from it. The commonest names are built in,
//! for systems that have no such files.

use std::collections::BTreeMap;
use std::{fs, io};

use once_cell::sync::OnceCell;

use super::network::Network;
use crate::net::error::is_shortage;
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
const LONGER_THAN_A_NAME: u32 = 1 << 30;
/// Go takes a protocol of this value or more for a name.
const PROTOCOL_LIMIT: i32 = 0xff_ffff;

/// Ports by `transport/name`. Of two entries for a name, the later holds.
static SERVICES: Table<u16> = Table::new("/etc/services", BUILT_IN_SERVICES, |text| {
    let ports = entries(text).filter_map(|(name, value)| {
        let (port, transport) = value.split_once('/')?;
        let port = parse_decimal(port).filter(|&port| port != 0)?;
        Some((format!("{transport}/{name}"), port))
    });
    ports.collect()
});

/// Protocol numbers by name. Of two entries for a name, the earlier holds.
static PROTOCOLS: Table<i32> = Table::new("/etc/protocols", BUILT_IN_PROTOCOLS, |text| {
    let numbers =
        entries(text).filter_map(|(name, value)| Some((name.to_owned(), parse_decimal(value)?)));
    numbers.rev().collect()
});

/// The built-in names, and those of a file.
///
/// Making a `HashMap` changes the order of the thread's later ones, so the first simulation to look
/// up a name would not replay.
struct Table<T> {
    path: &'static str,
    built_in: &'static str,
    parse: fn(&str) -> BTreeMap<String, T>,
    loaded: OnceCell<BTreeMap<String, T>>,
}

impl<T: Copy> Table<T> {
    const fn new(
        path: &'static str,
        built_in: &'static str,
        parse: fn(&str) -> BTreeMap<String, T>,
    ) -> Self {
        Self {
            path,
            built_in,
            parse,
            loaded: OnceCell::new(),
        }
    }

    /// The value of the first of `keys` that has one.
    ///
    /// If the file cannot be opened for lack of a descriptor, the next call tries again. Meanwhile
    /// a name that is not built in is an error, since the file may have it.
    fn find(&self, keys: &[String]) -> io::Result<Option<T>> {
        let find_in =
            |table: &BTreeMap<String, T>| keys.iter().find_map(|key| table.get(key).copied());
        let load = || {
            let file = match fs::read(self.path) {
                Err(error) if is_shortage(&error) => return Err(error),
                read => read.unwrap_or_default(),
            };
            let text = self.built_in.to_owned() + &String::from_utf8_lossy(&file);
            Ok((self.parse)(&text))
        };
        match self.loaded.get_or_try_init(load) {
            Ok(table) => Ok(find_in(table)),
            Err(error) => find_in(&(self.parse)(self.built_in)).map(Some).ok_or(error),
        }
    }
}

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
    // Go keeps only the low 32 bits. They decide where reading stops, and so which error a service
    // with a letter after many digits gets, but they never pass for the port.
    let (mut value, mut low_bits) = (0_i64, 0_u32);
    for character in service.strip_prefix(['+', '-']).unwrap_or(service).chars() {
        let digit = character.to_digit(10)?;
        value = value.saturating_mul(10).saturating_add(digit.into());
        match low_bits.wrapping_mul(10).checked_add(digit) {
            Some(next) if low_bits < LONGER_THAN_A_NAME => low_bits = next,
            _ => break,
        }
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
    let keys: Vec<_> = transports.iter().map(|t| format!("{t}/{name}")).collect();
    let shown = || format!("{shown}/{service}");
    match SERVICES.find(&keys) {
        Ok(Some(port)) => Ok(port),
        Ok(None) => Err(DnsError::not_found(&shown(), "unknown port").into()),
        Err(error) => Err(DnsError::new(&shown(), error).into()),
    }
}

/// The IP protocol that `protocol` stands for, which is a number or a name in any case.
pub(super) fn lookup_protocol(protocol: &str) -> Result<i32> {
    if let Some(number) = parse_decimal(protocol).filter(|&number| number < PROTOCOL_LIMIT) {
        return Ok(number);
    }
    let number = PROTOCOLS.find(&[protocol.to_ascii_lowercase()])?;
    number.ok_or_else(|| AddrError::new("unknown IP protocol specified", protocol).into())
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
