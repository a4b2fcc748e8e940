//! `ListenConfig`: its options, and the steps from a new socket to a listening one.

use std::io;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::fd::BorrowedFd;

use socket2::Protocol;

use crate::context::Context;
use crate::net::addr::Network;
use crate::net::convert::to_packet_conn;
use crate::net::fd::NetFd;
use crate::net::resolver::Target;
use crate::net::socket::{Control, NewSocket, Options, tcp_option_methods};
use crate::net::udp::hear_only_own_groups;
use crate::net::{
    Addr, AddrError, DynListener, DynPacketConn, Error, Result, TcpListener, UnixListener,
    UnixNetwork,
};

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
    options: Options,
}

impl ListenConfig {
    /// The options of [`listen`](super::listen) and [`listen_packet`](super::listen_packet).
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
        self.options.control = Some(Control::new(move |_, network, addr, fd| {
            hook(network, addr, fd)
        }));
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

    /// [`net::listen_packet`](super::listen_packet) with these options and a context.
    ///
    /// # Errors
    ///
    /// As for [`listen`](Self::listen).
    #[doc(alias = "ListenPacket")]
    pub fn listen_packet(
        &self,
        ctx: &Context,
        network: &str,
        address: &str,
    ) -> Result<DynPacketConn> {
        listen_on_text(
            ctx,
            network,
            address,
            |network, protocol, local| match network {
                Network::Udp(_) | Network::Ip(_) | Network::Unix(UnixNetwork::Datagram) => self
                    .packet_socket(network, protocol, local)
                    .map(to_packet_conn),
                _ => Err(unexpected_type(address)),
            },
        )
    }

    pub(super) fn tcp_listener(&self, network: Network, local: &Addr) -> Result<TcpListener> {
        self.options.try_protocols(network, None, |protocol| {
            let mut socket = NewSocket::for_listen(network, protocol, local)?;
            // A server that restarts must not be kept out by the `TIME_WAIT` of its old conns.
            socket.set_option(|socket| socket.set_reuse_address(true))?;
            self.options.prepare_tcp(&socket)?;
            self.bind(&mut socket, local)?;
            let keep_alive = self.options.keep_alive.pass_down(socket.socket());
            Ok(TcpListener::new(self.start(socket)?, keep_alive))
        })
    }

    pub(super) fn unix_listener(&self, network: Network, local: &Addr) -> Result<UnixListener> {
        let mut socket = NewSocket::for_listen(network, None, local)?;
        self.bind(&mut socket, local)?;
        self.start(socket).map(UnixListener::new)
    }

    pub(super) fn packet_socket(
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

    fn start(&self, socket: NewSocket) -> Result<NetFd> {
        // The kernel lowers a backlog that is too great to its own limit.
        let backlog = self.backlog.and_then(|backlog| backlog.try_into().ok());
        socket.listen(backlog.unwrap_or(i32::MAX))?;
        socket.unconnected()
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
    let local = Target::resolve_one(ctx, network, address, false).map_err(unresolved)?;
    open(network, protocol, &local.addr)
        .map_err(|error| error.with_op("listen", name, Addr::Nil, local.shown()))
}

fn unexpected_type(address: &str) -> Error {
    AddrError::new("unexpected address type", address).into()
}
