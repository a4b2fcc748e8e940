//! Between the kernel's addresses and [`Addr`].

use std::ffi::OsString;
use std::net::SocketAddr;
use std::os::unix::ffi::OsStringExt;

use socket2::SockAddr;

use crate::net::addr::unmap;
use crate::net::network::Network;
use crate::net::{Addr, UnixAddr, ZonedIp};

/// Reads an address that the kernel gave for a socket of `network`.
pub(crate) fn to_addr(network: Network, raw: &SockAddr) -> Addr {
    match (network, raw.as_socket().map(unmap)) {
        (Network::Tcp(_), Some(addr)) => Addr::Tcp(addr),
        (Network::Udp(_), Some(addr)) => Addr::Udp(addr),
        (Network::Ip(_), Some(addr)) => Addr::Ip(ZonedIp {
            ip: addr.ip(),
            scope_id: match addr {
                SocketAddr::V4(_) => 0,
                SocketAddr::V6(addr) => addr.scope_id(),
            },
        }),
        (Network::Unix(network), _) if raw.is_unix() => Addr::Unix(UnixAddr {
            name: unix_name(raw),
            network,
        }),
        _ => Addr::Nil,
    }
}

fn unix_name(raw: &SockAddr) -> OsString {
    match raw.as_pathname() {
        Some(path) => path.into(),
        None => {
            let name = raw.as_abstract_namespace().unwrap_or_default();
            OsString::from_vec([b"@", name].concat())
        }
    }
}
