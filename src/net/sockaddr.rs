//! Between the kernel's addresses and [`Addr`].

use std::ffi::{OsStr, OsString};
use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::{OsStrExt, OsStringExt};

use socket2::{Domain, SockAddr};

use super::addr::unmap;
use super::error::failed;
use super::network::Network;
use super::{Addr, AddrError, Result, UnixAddr};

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

/// Reads the sender of a datagram. The empty read of a socket that has been shut down has none.
#[inline]
pub(crate) fn inet_sender(raw: &SockAddr) -> SocketAddr {
    let nobody = (Ipv4Addr::UNSPECIFIED, 0).into();
    raw.as_socket().map_or(nobody, unmap)
}

/// Spells `addr` for `syscall` on a socket of `domain`.
pub(crate) fn to_raw(syscall: &'static str, domain: Domain, addr: &Addr) -> Result<SockAddr> {
    match (addr, addr.inet()) {
        (_, Some(addr)) => inet_sockaddr(domain, addr),
        (Addr::Unix(addr), _) => unix_sockaddr(&addr.name).map_err(failed(syscall)),
        _ => Err(AddrError::new("unexpected address type", addr).into()),
    }
}

/// Takes either spelling of an IPv4 address, and gives the one that suits a socket of `domain`.
#[inline]
pub(crate) fn inet_sockaddr(domain: Domain, addr: SocketAddr) -> Result<SockAddr> {
    let addr = match (unmap(addr), domain == Domain::IPV6) {
        (SocketAddr::V4(v4), true) if v4.ip().is_unspecified() => {
            (Ipv6Addr::UNSPECIFIED, v4.port()).into()
        }
        (SocketAddr::V4(v4), true) => (v4.ip().to_ipv6_mapped(), v4.port()).into(),
        (SocketAddr::V6(v6), false) => {
            return Err(AddrError::new("non-IPv4 address", v6.ip()).into());
        }
        (addr, _) => addr,
    };
    Ok(addr.into())
}

/// A name that starts with `@` or NUL is abstract, and binding an empty one lets the kernel choose.
pub(crate) fn unix_sockaddr(name: &OsStr) -> io::Result<SockAddr> {
    let addr = match name.as_bytes() {
        [b'@', rest @ ..] => SockAddr::unix(OsStr::from_bytes(&[b"\0", rest].concat())),
        // The kernel would cut the path short there, and use another file.
        [1..=u8::MAX, rest @ ..] if rest.contains(&0) => Err(io::ErrorKind::InvalidInput.into()),
        _ => SockAddr::unix(name),
    };
    // Go reports a name that is too long as the kernel would.
    addr.map_err(|_| io::Error::from_raw_os_error(libc::EINVAL))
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
