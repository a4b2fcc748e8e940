//! Spells an address as the kernel wants it for a bind, a connect or a send.

use std::ffi::OsStr;
use std::io;
use std::net::{Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;

use socket2::{Domain, SockAddr};

use crate::net::addr::unmap;
use crate::net::{AddrError, Result};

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
