//! The names of networks, as types.

use std::fmt;
use std::net::{IpAddr, SocketAddr};

use socket2::{Protocol, Type};

use super::service::lookup_protocol;
use crate::net::{Addr, Cause, Error, Result};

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

/// The three kinds of Unix socket. Each prints as the name of its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnixNetwork {
    /// `"unix"`: a stream of bytes.
    Stream,
    /// `"unixgram"`: datagrams.
    Datagram,
    /// `"unixpacket"`: messages over a connection.
    Packet,
}

impl fmt::Display for UnixNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(Network::Unix(*self).name())
    }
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
        match (parsed.0, addr) {
            (Self::Tcp(_), Addr::Tcp(_))
            | (Self::Udp(_), Addr::Udp(_))
            | (Self::Ip(_), Addr::Ip(_))
            | (Self::Unix(_), Addr::Unix(_)) => Ok(parsed),
            _ => Err(unknown_network(name)),
        }
    }

    /// Reads an IP network for a lookup, which has no need of a protocol.
    pub(crate) fn parse_ip_family(name: &str) -> Result<Family> {
        match Self::from_name(name).map_or_else(|| Self::parse(name), |bare| Ok((bare, None)))? {
            (Self::Ip(family), _) => Ok(family),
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
