//! The text of a dial or a listen: the names of networks, `host:port`, and the names of ports and
//! protocols from `/etc/services` and `/etc/protocols`.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::{fs, io};

use once_cell::sync::OnceCell;
use socket2::{Protocol, Type};

use super::addr::parse_decimal;
use super::errno::is_shortage;
use super::{Addr, AddrError, Cause, DnsError, Error, Result, UnixNetwork};

/// The IP versions that a network's name allows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Family {
    Any,
    V4,
    V6,
}

impl Family {
    /// An IPv4-mapped address counts as IPv4.
    pub(crate) fn allows(self, ip: IpAddr) -> bool {
        match self {
            Self::Any => true,
            Self::V4 => ip.to_canonical().is_ipv4(),
            Self::V6 => ip.to_canonical().is_ipv6(),
        }
    }
}

/// A network, such as `"tcp4"`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Network {
    Tcp(Family),
    Udp(Family),
    Ip(Family),
    Unix(UnixNetwork),
}

const NAMES: [(&str, Network); 12] = [
    ("tcp", Network::Tcp(Family::Any)),
    ("tcp4", Network::Tcp(Family::V4)),
    ("tcp6", Network::Tcp(Family::V6)),
    ("udp", Network::Udp(Family::Any)),
    ("udp4", Network::Udp(Family::V4)),
    ("udp6", Network::Udp(Family::V6)),
    ("ip", Network::Ip(Family::Any)),
    ("ip4", Network::Ip(Family::V4)),
    ("ip6", Network::Ip(Family::V6)),
    ("unix", Network::Unix(UnixNetwork::Stream)),
    ("unixgram", Network::Unix(UnixNetwork::Datagram)),
    ("unixpacket", Network::Unix(UnixNetwork::Packet)),
];

impl Network {
    pub(crate) fn from_name(name: &str) -> Option<Self> {
        let mut names = NAMES.into_iter();
        names.find_map(|(known, network)| (known == name).then_some(network))
    }

    /// Reads the network of a dial or a listen. IP networks, and no others, have a protocol after
    /// a colon.
    #[doc(alias = "parseNetwork")]
    pub(crate) fn parse(name: &str) -> Result<(Self, Option<Protocol>)> {
        let (base, protocol) = name.rsplit_once(':').unzip();
        match (Self::from_name(base.unwrap_or(name)), protocol) {
            (Some(network @ Self::Ip(_)), Some(protocol)) => {
                Ok((network, Some(lookup_protocol(protocol)?.into())))
            }
            (None | Some(Self::Ip(_)), _) | (_, Some(_)) => Err(unknown_network(name)),
            (Some(network), None) => Ok((network, None)),
        }
    }

    /// Like [`parse`](Self::parse), but knows only the networks that have addresses like `addr`.
    pub(crate) fn parse_for(name: &str, addr: &Addr) -> Result<(Self, Option<Protocol>)> {
        let parsed = Self::parse(name)?;
        if !parsed.0.has_addrs_like(addr) {
            return Err(unknown_network(name));
        }
        Ok(parsed)
    }

    #[inline]
    pub(crate) fn has_addrs_like(self, addr: &Addr) -> bool {
        match self {
            Self::Tcp(_) => matches!(addr, Addr::Tcp(_)),
            Self::Udp(_) => matches!(addr, Addr::Udp(_)),
            Self::Ip(_) => matches!(addr, Addr::Ip(_)),
            Self::Unix(_) => matches!(addr, Addr::Unix(_)),
        }
    }

    /// Reads an IP network for a lookup, which has no need of a protocol.
    pub(crate) fn parse_ip_family(name: &str) -> Result<Family> {
        let network = match Self::from_name(name) {
            Some(bare) => bare,
            None => Self::parse(name)?.0,
        };
        match network {
            Self::Ip(family) => Ok(family),
            _ => Err(unknown_network(name)),
        }
    }

    pub(crate) fn family(self) -> Family {
        match self {
            Self::Tcp(family) | Self::Udp(family) | Self::Ip(family) => family,
            Self::Unix(_) => Family::Any,
        }
    }

    pub(crate) fn with_family(self, family: Family) -> Self {
        match self {
            Self::Tcp(_) => Self::Tcp(family),
            Self::Udp(_) => Self::Udp(family),
            Self::Ip(_) => Self::Ip(family),
            Self::Unix(_) => self,
        }
    }

    /// This network's address for an IP address and a port, which raw IP leaves out.
    pub(crate) fn inet_addr(self, addr: SocketAddr) -> Addr {
        match self {
            Self::Tcp(_) => Addr::Tcp(addr),
            Self::Udp(_) => Addr::Udp(addr),
            Self::Ip(_) => Addr::Ip(addr.into()),
            Self::Unix(_) => Addr::Nil,
        }
    }

    pub(crate) fn name(self) -> &'static str {
        let mut names = NAMES.into_iter();
        let name = names.find_map(|(name, known)| (known == self).then_some(name));
        name.expect("every network has a name")
    }

    pub(crate) fn socket_type(self) -> Type {
        match self {
            Self::Tcp(_) | Self::Unix(UnixNetwork::Stream) => Type::STREAM,
            Self::Udp(_) | Self::Unix(UnixNetwork::Datagram) => Type::DGRAM,
            Self::Unix(UnixNetwork::Packet) => Type::SEQPACKET,
            Self::Ip(_) => Type::RAW,
        }
    }
}

pub(crate) fn unknown_network(name: &str) -> Error {
    Cause::UnknownNetwork(name.to_owned()).into()
}

const MISSING_PORT: &str = "missing port in address";
const TOO_MANY_COLONS: &str = "too many colons in address";

/// Splits `host:port` or `[host]:port` into its host and port.
///
/// Only the punctuation is checked: either part may be empty, and the port may be a name.
///
/// ```
/// use gonet::net::split_host_port;
///
/// assert_eq!(split_host_port("[fe80::1%eth0]:ssh")?, ("fe80::1%eth0", "ssh"));
/// assert_eq!(split_host_port(":8080")?, ("", "8080"));
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// An [`AddrError`], if there is no port, a bracket is out of place, or a host with a colon has no
/// brackets.
#[doc(alias = "SplitHostPort")]
pub fn split_host_port(s: &str) -> Result<(&str, &str)> {
    split_or_fault(s).map_err(|fault| AddrError::new(fault, s).into())
}

fn split_or_fault(s: &str) -> std::result::Result<(&str, &str), &'static str> {
    let before_last_colon = s.rsplit_once(':').ok_or(MISSING_PORT)?;
    let (host, port) = match s.strip_prefix('[') {
        Some(rest) => {
            let (host, rest) = rest.split_once(']').ok_or("missing ']' in address")?;
            match rest.strip_prefix(':') {
                None => return Err(MISSING_PORT),
                Some(port) if port.contains(':') => return Err(TOO_MANY_COLONS),
                Some(port) => (host, port),
            }
        }
        None if before_last_colon.0.contains(':') => return Err(TOO_MANY_COLONS),
        None => before_last_colon,
    };
    let has = |bracket| host.contains(bracket) || port.contains(bracket);
    if has('[') {
        Err("unexpected '[' in address")
    } else if has(']') {
        Err("unexpected ']' in address")
    } else {
        Ok((host, port))
    }
}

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
static SERVICES: NameTable<u16> = NameTable {
    path: "/etc/services",
    built_in: BUILT_IN_SERVICES,
    parse: |text| {
        let ports = entries(text).filter_map(|(name, value)| {
            let (port, transport) = value.split_once('/')?;
            let port = parse_decimal(port).filter(|&port| port != 0)?;
            Some((format!("{transport}/{name}"), port))
        });
        ports.collect()
    },
    loaded: OnceCell::new(),
};

/// Protocol numbers by name. Of two entries for a name, the earlier holds.
static PROTOCOLS: NameTable<i32> = NameTable {
    path: "/etc/protocols",
    built_in: BUILT_IN_PROTOCOLS,
    parse: |text| {
        let number = |(name, value): (&str, _)| Some((name.to_owned(), parse_decimal(value)?));
        entries(text).filter_map(number).rev().collect()
    },
    loaded: OnceCell::new(),
};

/// The names of a file, which is read when one is first wanted. The commonest are built in, for
/// systems that have no such file.
///
/// Making a `HashMap` changes the order of the thread's later ones, so the first simulation to look
/// up a name would not replay.
struct NameTable<T> {
    path: &'static str,
    built_in: &'static str,
    parse: fn(&str) -> BTreeMap<String, T>,
    loaded: OnceCell<BTreeMap<String, T>>,
}

impl<T: Copy> NameTable<T> {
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
    let sign = if service.starts_with('-') { -1 } else { 1 };
    Some(sign * value)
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
fn lookup_protocol(protocol: &str) -> Result<i32> {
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
