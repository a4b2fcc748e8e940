//! The names of networks, as types.

use std::net::IpAddr;

use socket2::Type;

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

/// The three kinds of Unix socket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum UnixNetwork {
    /// `"unix"`: a stream of bytes.
    Stream,
    /// `"unixgram"`: datagrams.
    Datagram,
    /// `"unixpacket"`: messages over a connection.
    Packet,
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
