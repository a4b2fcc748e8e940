//! Binding sockets: `listen`, its forms, and the `ListenConfig` behind them.
#![expect(clippy::missing_errors_doc, reason = "each form links to `listen`")]

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::BorrowedFd;
use std::sync::Arc;

use socket2::Protocol;

use super::convert::to_packet_conn;
use super::fd::NetFd;
use super::network::{Network, unknown_network};
use super::new_socket::{ControlHook, NewSocket, SocketOptions, tcp_option_methods};
use super::resolver::resolve_one;
use super::udp::hear_only_own_groups;
use super::{
    Addr, AddrError, DynListener, DynPacketConn, Error, Interface, IpConn, Result, TcpListener,
    UdpConn, UnixAddr, UnixConn, UnixListener, UnixNetwork, ZonedIp,
};
use crate::context::Context;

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
/// not be bound by this process. The other forms of `listen` fail likewise.
#[doc(alias("Listen", "bind"))]
pub fn listen(network: &str, address: &str) -> Result<DynListener> {
    ListenConfig::new().listen(&Context::background(), network, address)
}

/// Like [`listen`], for datagrams: on `"udp"`, `"udp4"`, `"udp6"`, `"unixgram"`, or an IP network
/// with a protocol, such as `"ip4:icmp"`, which needs `CAP_NET_RAW`.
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
#[doc(alias = "ListenPacket")]
pub fn listen_packet(network: &str, address: &str) -> Result<DynPacketConn> {
    ListenConfig::new().listen_packet(&Context::background(), network, address)
}

/// [`listen`] on a TCP network, with the concrete types.
#[doc(alias = "ListenTCP")]
pub fn listen_tcp(network: &str, local: SocketAddr) -> Result<TcpListener> {
    listen_on(network, Addr::Tcp(local), |network, _, local| {
        ListenConfig::new().tcp_listener(network, local)
    })
}

/// [`listen`] on `"unix"` or `"unixpacket"`, with the concrete types.
#[doc(alias = "ListenUnix")]
pub fn listen_unix(network: &str, local: &UnixAddr) -> Result<UnixListener> {
    let open = |parsed, _, local: &Addr| match network {
        "unixgram" => Err(unknown_network(network)),
        _ => ListenConfig::new().unix_listener(parsed, local),
    };
    listen_on(network, Addr::Unix(local.clone()), open)
}

/// [`listen_packet`] on a UDP network, with the concrete types.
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
#[doc(alias = "ListenIP")]
pub fn listen_ip(network: &str, local: ZonedIp) -> Result<IpConn> {
    listen_on(network, Addr::Ip(local), packet_socket).map(IpConn::new)
}

/// [`listen_packet`] on `"unixgram"`, with the concrete types.
#[doc(alias = "ListenUnixgram")]
pub fn listen_unixgram(network: &str, local: &UnixAddr) -> Result<UnixConn> {
    let open = |parsed, protocol, local: &Addr| match network {
        "unixgram" => packet_socket(parsed, protocol, local),
        _ => Err(unknown_network(network)),
    };
    listen_on(network, Addr::Unix(local.clone()), open).map(UnixConn::new)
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

/// Options for listening.
///
/// ```
/// use gonet::context::Context;
/// use gonet::net::ListenConfig;
///
/// // The kernel shares the clients of one port between these two.
/// let config = ListenConfig::new().reuse_port(true);
/// let first = config.listen(&Context::background(), "tcp", "127.0.0.1:0")?;
/// let second = config.listen(&Context::background(), "tcp", &first.addr().to_string())?;
/// assert_eq!(first.addr(), second.addr());
/// # Ok::<(), gonet::net::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ListenConfig {
    backlog: Option<u32>,
    reuse_port: bool,
    options: SocketOptions,
}

impl ListenConfig {
    /// The options of [`listen`] and [`listen_packet`].
    pub fn new() -> Self {
        Self::default()
    }

    /// How many connections may wait to be accepted, as `listen(2)` counts them.
    ///
    /// The default, and the most that the kernel allows, is the sysctl `net.core.somaxconn`.
    pub fn backlog(mut self, backlog: u32) -> Self {
        self.backlog = Some(backlog);
        self
    }

    /// Whether TCP and UDP sockets get `SO_REUSEPORT`, with which several of one user's sockets can
    /// have the same address and share its traffic. By default they do not.
    #[doc(alias = "SO_REUSEPORT")]
    pub fn reuse_port(mut self, reuse: bool) -> Self {
        self.reuse_port = reuse;
        self
    }

    tcp_option_methods!();

    /// Calls `hook` with each new socket before it is bound, as
    /// [`Dialer::control`](crate::net::Dialer::control) does. Its error fails the call.
    pub fn control(
        mut self,
        hook: impl Fn(&str, &Addr, BorrowedFd<'_>) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let hook = move |_: &_, network: &_, addr: &_, fd: BorrowedFd<'_>| hook(network, addr, fd);
        self.options.control = Some(ControlHook(Arc::new(hook)));
        self
    }

    /// [`net::listen`](super::listen) with these options. `ctx` limits the lookup of a host name,
    /// and has no effect on the listener.
    ///
    /// # Errors
    ///
    /// The errors of that function, the control hook's, or the context's.
    pub fn listen(&self, ctx: &Context, network: &str, address: &str) -> Result<DynListener> {
        listen_on_text(ctx, network, address, |network, _, local| match network {
            Network::Tcp(_) => self.tcp_listener(network, local).map(DynListener::new),
            Network::Unix(UnixNetwork::Stream | UnixNetwork::Packet) => {
                self.unix_listener(network, local).map(DynListener::new)
            }
            _ => Err(unexpected_type(address)),
        })
    }

    /// Like [`listen`](Self::listen), in the place of [`net::listen_packet`](super::listen_packet).
    #[doc(alias = "ListenPacket")]
    pub fn listen_packet(
        &self,
        ctx: &Context,
        network: &str,
        address: &str,
    ) -> Result<DynPacketConn> {
        let open = |network, protocol, local: &Addr| match network {
            Network::Udp(_) | Network::Ip(_) | Network::Unix(UnixNetwork::Datagram) => {
                self.packet_socket(network, protocol, local)
            }
            _ => Err(unexpected_type(address)),
        };
        listen_on_text(ctx, network, address, open).map(to_packet_conn)
    }

    fn tcp_listener(&self, network: Network, local: &Addr) -> Result<TcpListener> {
        self.options.try_protocols(network, None, |protocol| {
            let mut socket = NewSocket::for_listen(network, protocol, local)?;
            // A server that restarts must not be kept out by the `TIME_WAIT` of its old conns.
            socket.set_option(|socket| socket.set_reuse_address(true))?;
            self.options.prepare_tcp(&socket)?;
            self.bind(&mut socket, local)?;
            let keep_alive = self.options.keep_alive.pass_down(&socket.socket);
            Ok(TcpListener::new(socket.listen(self.backlog)?, keep_alive))
        })
    }

    fn unix_listener(&self, network: Network, local: &Addr) -> Result<UnixListener> {
        let mut socket = NewSocket::for_listen(network, None, local)?;
        self.bind(&mut socket, local)?;
        socket.listen(self.backlog).map(UnixListener::new)
    }

    fn packet_socket(
        &self,
        network: Network,
        protocol: Option<Protocol>,
        local: &Addr,
    ) -> Result<NetFd> {
        let mut socket = NewSocket::for_listen(network, protocol, local)?;
        match local {
            // The socket is for every group that it joins, on a port that other members share.
            Addr::Udp(group) if group.ip().to_canonical().is_multicast() => {
                socket.set_option(|socket| socket.set_reuse_address(true))?;
                socket.set_option(hear_only_own_groups)?;
                let any = if local.is_ipv6() {
                    Ipv6Addr::UNSPECIFIED.into()
                } else {
                    Ipv4Addr::UNSPECIFIED.into()
                };
                self.bind(&mut socket, &Addr::Udp(SocketAddr::new(any, group.port())))?;
            }
            _ => self.bind(&mut socket, local)?,
        }
        socket.unconnected()
    }

    fn bind(&self, socket: &mut NewSocket, local: &Addr) -> Result<()> {
        if self.reuse_port && local.socket_addr().is_some() {
            socket.set_option(|socket| socket.set_reuse_port(true))?;
        }
        if let Some(hook) = &self.options.control {
            socket.control(hook, &Context::background(), local)?;
        }
        socket.bind(local)
    }
}

/// Resolves `address`, calls `open` with it, and names the operation in any error.
fn listen_on_text<T>(
    ctx: &Context,
    name: &str,
    address: &str,
    open: impl FnOnce(Network, Option<Protocol>, &Addr) -> Result<T>,
) -> Result<T> {
    let unresolved = |error: Error| error.with_op("listen", name, Addr::Nil, Addr::Nil);
    let (network, protocol) = Network::parse(name).map_err(unresolved)?;
    let local = resolve_one(ctx, network, address, false).map_err(unresolved)?;
    open(network, protocol, &local.addr)
        .map_err(|error| error.with_op("listen", name, Addr::Nil, local.shown()))
}

fn unexpected_type(address: &str) -> Error {
    AddrError::new("unexpected address type", address).into()
}
