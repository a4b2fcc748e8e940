//! `dial` and `dial_timeout`.

use std::time::Duration;

use super::Dialer;
use crate::net::{DynConn, Result};

/// Connects to `address` on `network`.
///
/// | network | address | conn |
/// | --- | --- | --- |
/// | `tcp`, `tcp4`, `tcp6` | `db.example:5432`, `[fe80::1%eth0]:ssh`, `:80` | [`TcpConn`] |
/// | `udp`, `udp4`, `udp6` | the same | [`UdpConn`] |
/// | `ip`, `ip4` or `ip6` with a protocol: `ip4:icmp`, `ip6:58` | a host alone | [`IpConn`] |
/// | `unix`, `unixgram`, `unixpacket` | a path, or `@` and an abstract name | [`UnixConn`] |
///
/// An empty or unspecified host is the local system. A name's addresses are tried until one
/// connects, as [`Dialer`] describes. Inside [`Context::run`], the dial ends with that context.
///
/// ```
/// use gonet::net;
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let conn = net::dial("tcp", &listener.addr().to_string())?;
/// conn.write(b"hello")?;
/// # Ok::<(), net::Error>(())
/// ```
///
/// # Errors
///
/// If the network is unknown, the address is malformed or cannot be looked up, or no connection
/// can be made. A Unix listener whose backlog is full gives `EAGAIN` at once, and a raw IP socket
/// needs `CAP_NET_RAW`.
///
/// [`TcpConn`]: crate::net::TcpConn
/// [`UdpConn`]: crate::net::UdpConn
/// [`IpConn`]: crate::net::IpConn
/// [`UnixConn`]: crate::net::UnixConn
/// [`Context::run`]: crate::context::Context::run
#[doc(alias("Dial", "connect"))]
pub fn dial(network: &str, address: &str) -> Result<DynConn> {
    Dialer::new().dial(network, address)
}

/// Like [`dial`], but takes no longer than `timeout`, the name lookup included.
///
/// # Errors
///
/// The errors of `dial`, or a timeout. Unlike Go's, a `timeout` of zero has already expired.
#[doc(alias("DialTimeout", "connect_timeout"))]
pub fn dial_timeout(network: &str, address: &str, timeout: Duration) -> Result<DynConn> {
    Dialer::new().timeout(timeout).dial(network, address)
}
