//! Conns and listeners from descriptors of any kind.

use std::os::fd::AsFd;

use super::import::{Wanted, import_duplicate};
use super::{to_conn, to_packet_conn};
use crate::net::addr::Network;
use crate::net::{
    DynConn, DynListener, DynPacketConn, KeepAliveConfig, Result, TcpListener, UnixListener,
};

/// A conn on a duplicate of `fd`, which stays the caller's. Closing one leaves the other open.
///
/// The socket becomes non-blocking, which `fd` shares. As in Go, a TCP one gets `TCP_NODELAY` and
/// the default keep-alive. To hand a descriptor over and keep its options, use `try_from` on a
/// concrete type.
///
/// # Errors
///
/// `fd` is not a TCP, UDP, raw IP or Unix socket, it is listening, or the process has no
/// descriptor to spare.
#[doc(alias = "FileConn")]
pub fn file_conn(fd: impl AsFd) -> Result<DynConn> {
    let wanted = Wanted {
        name: "conn",
        listening: false,
        network: |_| true,
    };
    let fd = import_duplicate(fd.as_fd(), wanted)?;
    Ok(to_conn(fd, KeepAliveConfig::new()))
}

/// Like [`file_conn`], for a socket that is listening, such as one from socket activation.
///
/// A Unix one leaves its file in place when it is closed.
///
/// ```
/// let inherited = std::net::TcpListener::bind("127.0.0.1:0")?;
/// let listener = gonet::net::file_listener(&inherited)?;
/// assert_eq!(listener.addr().socket_addr(), Some(inherited.local_addr()?));
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// `fd` is not a listening TCP or Unix socket, or the process has no descriptor to spare.
#[doc(alias = "FileListener")]
pub fn file_listener(fd: impl AsFd) -> Result<DynListener> {
    let wanted = Wanted {
        name: "listener",
        listening: true,
        network: |_| true,
    };
    let fd = import_duplicate(fd.as_fd(), wanted)?;
    Ok(match fd.network() {
        Network::Unix(_) => UnixListener::imported(fd).into(),
        _ => TcpListener::new(fd, KeepAliveConfig::new()).into(),
    })
}

/// Like [`file_conn`], for a socket that carries datagrams.
///
/// # Errors
///
/// `fd` is not a UDP, raw IP or Unix socket, it is listening, or the process has no descriptor to
/// spare.
#[doc(alias = "FilePacketConn")]
pub fn file_packet_conn(fd: impl AsFd) -> Result<DynPacketConn> {
    let network = |network| !matches!(network, Network::Tcp(_));
    let wanted = Wanted {
        name: "packet conn",
        listening: false,
        network,
    };
    import_duplicate(fd.as_fd(), wanted).map(to_packet_conn)
}
