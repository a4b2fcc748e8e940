//! `listen`, `listen_packet`, and their forms for addresses that are already values.

use std::net::SocketAddr;

use socket2::Protocol;

use super::ListenConfig;
use crate::context::Context;
use crate::net::addr::{Network, unknown_network};
use crate::net::fd::NetFd;
use crate::net::{
    Addr, DynListener, DynPacketConn, Interface, IpConn, Result, TcpListener, UdpConn, UnixAddr,
    UnixConn, UnixListener, ZonedIp,
};

/// Listens on `address` of `"tcp"`, `"tcp4"`, `"tcp6"`, `"unix"` or `"unixpacket"`.
///
/// Addresses are written as for [`dial`](crate::net::dial). An empty or unspecified host means
/// every address of the system, on `"tcp"` those of both IP versions. A name stands for one of its
/// addresses, IPv4 if it has any. With port 0 or no port, or an empty Unix name, the kernel picks
/// one, which [`addr`](crate::net::Listener::addr) returns.
///
/// ```
/// use gonet::net;
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let client = net::dial("tcp", &listener.addr().to_string())?;
/// assert_eq!(listener.accept()?.remote_addr(), client.local_addr());
/// # Ok::<(), net::Error>(())
/// ```
///
/// # Errors
///
/// If the network is another, or the address is malformed, cannot be looked up, is in use or may
/// not be bound by this process.
#[doc(alias("Listen", "bind"))]
pub fn listen(network: &str, address: &str) -> Result<DynListener> {
    ListenConfig::new().listen(&Context::background(), network, address)
}

/// Like [`listen`], for datagrams: on `"udp"`, `"udp4"`, `"udp6"`, `"unixgram"`, or an IP network
/// with a protocol, such as `"ip4:icmp"`.
///
/// A UDP multicast address binds its port on every address, in a way that other sockets can share.
/// It does not join the group.
///
/// ```
/// let socket = gonet::net::listen_packet("udp", "127.0.0.1:0")?;
/// socket.write_to(b"to myself", &socket.local_addr())?;
/// assert_eq!(socket.read_from(&mut [0; 64])?, (9, socket.local_addr()));
/// # Ok::<(), gonet::net::Error>(())
/// ```
///
/// # Errors
///
/// As for `listen`. A raw IP socket needs `CAP_NET_RAW`.
#[doc(alias = "ListenPacket")]
pub fn listen_packet(network: &str, address: &str) -> Result<DynPacketConn> {
    ListenConfig::new().listen_packet(&Context::background(), network, address)
}

/// [`listen`] on a TCP network, with the concrete types.
///
/// # Errors
///
/// As for `listen`.
#[doc(alias = "ListenTCP")]
pub fn listen_tcp(network: &str, local: SocketAddr) -> Result<TcpListener> {
    listen_on(network, Addr::Tcp(local), |network, _, local| {
        ListenConfig::new().tcp_listener(network, local)
    })
}

/// [`listen`] on `"unix"` or `"unixpacket"`, with the concrete types.
///
/// # Errors
///
/// As for `listen`.
#[doc(alias = "ListenUnix")]
pub fn listen_unix(network: &str, local: &UnixAddr) -> Result<UnixListener> {
    listen_on(
        network,
        Addr::Unix(local.clone()),
        |parsed, _, local| match network {
            "unixgram" => Err(unknown_network(network)),
            _ => ListenConfig::new().unix_listener(parsed, local),
        },
    )
}

/// [`listen_packet`] on a UDP network, with the concrete types.
///
/// # Errors
///
/// As for `listen_packet`.
#[doc(alias = "ListenUDP")]
pub fn listen_udp(network: &str, local: SocketAddr) -> Result<UdpConn> {
    listen_on(network, Addr::Udp(local), packet_socket).map(UdpConn::new)
}

/// Listens on the port of `group`, and joins that group on `interface`.
///
/// With `None` the group's zone names the interface, or else the routing table does. Several
/// sockets can listen on one group and port. As in Go, the socket is bound to the wildcard, so it
/// gets unicast datagrams for that port too, and [loopback](UdpConn::set_multicast_loopback) is
/// off. Unlike Go's, it does not receive from the groups that other sockets have joined.
///
/// # Errors
///
/// `network` is not `"udp"`, `"udp4"` or `"udp6"`, `group` is not a multicast address of that
/// network, the port is taken, or there is no such interface or no route.
#[doc(alias = "ListenMulticastUDP")]
pub fn listen_multicast_udp(
    network: &str,
    interface: Option<&Interface>,
    group: SocketAddr,
) -> Result<UdpConn> {
    let conn = listen_udp(network, group)?;
    conn.listen_to_group(interface, group.into())
        .map_err(|error| error.with_op("listen", network, Addr::Nil, Addr::Udp(group)))?;
    Ok(conn)
}

/// [`listen_packet`] on an IP network with a protocol, with the concrete types.
///
/// # Errors
///
/// As for `listen_packet`.
#[doc(alias = "ListenIP")]
pub fn listen_ip(network: &str, local: ZonedIp) -> Result<IpConn> {
    listen_on(network, Addr::Ip(local), packet_socket).map(IpConn::new)
}

/// [`listen_packet`] on `"unixgram"`, with the concrete types.
///
/// # Errors
///
/// As for `listen_packet`.
#[doc(alias = "ListenUnixgram")]
pub fn listen_unixgram(network: &str, local: &UnixAddr) -> Result<UnixConn> {
    listen_on(
        network,
        Addr::Unix(local.clone()),
        |parsed, protocol, local| match network {
            "unixgram" => packet_socket(parsed, protocol, local).map(UnixConn::new),
            _ => Err(unknown_network(network)),
        },
    )
}

fn packet_socket(network: Network, protocol: Option<Protocol>, local: &Addr) -> Result<NetFd> {
    ListenConfig::new().packet_socket(network, protocol, local)
}

/// Calls `open` if the network suits `local`, and names the operation in any error.
fn listen_on<T>(
    name: &str,
    local: Addr,
    open: impl FnOnce(Network, Option<Protocol>, &Addr) -> Result<T>,
) -> Result<T> {
    Network::parse_for(name, &local)
        .and_then(|(network, protocol)| open(network, protocol, &local))
        .map_err(|error| error.with_op("listen", name, Addr::Nil, local))
}
