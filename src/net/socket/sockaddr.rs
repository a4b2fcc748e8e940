//! Between the kernel's addresses and [`Addr`].

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;

use socket2::{Domain, SockAddr};

use super::{inet_sockaddr, unix_sockaddr};
use crate::net::addr::unmap;
use crate::net::network::Network;
use crate::net::{Addr, AddrError, Error, Result, UnixAddr};

/// Reads an address that the kernel gave for a socket of `network`.
pub(crate) fn to_addr(network: Network, raw: &SockAddr) -> Addr {
    match (network, raw.as_socket().map(unmap)) {
        (_, Some(addr)) => network.inet_addr(addr),
        (Network::Unix(network), _) if raw.is_unix() => Addr::Unix(UnixAddr {
            name: unix_name(raw),
            network,
        }),
        _ => Addr::Nil,
    }
}

/// Spells `addr` for `syscall` on a socket of `domain`.
pub(super) fn to_raw(syscall: &'static str, domain: Domain, addr: &Addr) -> Result<SockAddr> {
    match (addr, addr.inet()) {
        (_, Some(addr)) => inet_sockaddr(domain, addr),
        (Addr::Unix(addr), _) => {
            unix_sockaddr(&addr.name).map_err(|error| Error::syscall(syscall, error))
        }
        _ => Err(AddrError::new("unexpected address type", addr).into()),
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
