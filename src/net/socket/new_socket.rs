//! A socket from its creation until it is bound, listening or connected.

use std::io;
use std::os::fd::AsFd;
use std::time::Instant;

use socket2::{Domain, Protocol, Type};

use super::Control;
use crate::context::Context;
use crate::net::addr::sockaddr::{local_addr, to_addr, to_raw};
use crate::net::addr::{Family, Network};
use crate::net::fd::Socket;
use crate::net::fd::{Endpoints, NetFd};
use crate::net::{Addr, Error, Result};
use crate::runtime::netpoll::Mode;

/// A non-blocking socket with Go's default options, which has not become a [`NetFd`] yet.
#[derive(Debug)]
pub(crate) struct NewSocket {
    socket: Socket,
    domain: Domain,
    network: Network,
    /// Whether it may not behave as a plain socket does: it is Multipath TCP, or a hook has had it.
    exposed: bool,
}

impl NewSocket {
    /// A socket that can be bound to `local`, which may be nil, and connected to `remote`.
    pub(crate) fn for_dial(
        network: Network,
        protocol: Option<Protocol>,
        local: &Addr,
        remote: &Addr,
    ) -> Result<Self> {
        Self::open(network, protocol, local.is_ipv6() || remote.is_ipv6())
    }

    /// A socket that can be bound to `local`. Either unspecified address means both IP versions.
    pub(crate) fn for_listen(
        network: Network,
        protocol: Option<Protocol>,
        local: &Addr,
    ) -> Result<Self> {
        match Self::open(network, protocol, local.is_ipv6() || local.is_unspecified()) {
            Err(error) if error.raw_os_error() == Some(libc::EAFNOSUPPORT) => {
                Self::open(network, protocol, local.is_ipv6())
            }
            opened => opened,
        }
    }

    /// `wants_v6` decides where the network's name does not.
    fn open(network: Network, protocol: Option<Protocol>, wants_v6: bool) -> Result<Self> {
        let domain = match (network, network.family()) {
            (Network::Unix(_), _) => Domain::UNIX,
            (_, Family::V6) => Domain::IPV6,
            (_, Family::Any) if wants_v6 => Domain::IPV6,
            _ => Domain::IPV4,
        };
        let kind = network.socket_type();
        let socket = Socket::new(domain, kind.nonblocking(), protocol);
        let new = Self {
            socket: socket.map_err(|error| Error::syscall("socket", error))?,
            domain,
            network,
            exposed: protocol == Some(Protocol::MPTCP),
        };
        if domain == Domain::IPV6 && kind != Type::RAW {
            new.set_option(|socket| socket.set_only_v6(network.family() == Family::V6))?;
        }
        if matches!(network, Network::Udp(_) | Network::Ip(_)) {
            new.set_option(|socket| socket.set_broadcast(true))?;
        }
        Ok(new)
    }

    pub(crate) fn socket(&self) -> &Socket {
        &self.socket
    }

    pub(crate) fn set_option(&self, set: impl FnOnce(&Socket) -> io::Result<()>) -> Result<()> {
        set(&self.socket).map_err(|error| Error::syscall("setsockopt", error))
    }

    /// Hands the socket to the user's hook, with a network name that tells its IP version.
    pub(crate) fn control(&mut self, hook: &Control, ctx: &Context, addr: &Addr) -> Result<()> {
        let family = if self.domain == Domain::IPV6 {
            Family::V6
        } else {
            Family::V4
        };
        self.exposed = true;
        let called = (hook.0)(
            ctx,
            self.network.with_family(family).name(),
            addr,
            self.socket.as_fd(),
        );
        called.map_err(crate::net::fd::simulated::explain)?;
        // Deadlines depend on it, whatever the hook has done.
        self.socket
            .set_nonblocking(true)
            .map_err(|error| Error::syscall("setnonblock", error))
    }

    pub(crate) fn bind(&self, local: &Addr) -> Result<()> {
        let bound = self.socket.bind(&to_raw("bind", self.domain, local)?);
        bound.map_err(|error| Error::syscall("bind", error))
    }

    pub(crate) fn listen(&self, backlog: i32) -> Result<()> {
        self.socket
            .listen(backlog)
            .map_err(|error| Error::syscall("listen", error))
    }

    /// Ends the set-up of a socket that has no peer.
    pub(crate) fn unconnected(self) -> Result<NetFd> {
        let local = local_addr(self.network, &self.socket);
        self.into_fd(local, Addr::Nil)
    }

    /// Connects, for no longer than until `deadline` or the end of the caller's context.
    pub(crate) fn connect(self, remote: &Addr, deadline: Option<Instant>) -> Result<NetFd> {
        let network = self.network;
        let raw = to_raw("connect", self.domain, remote)?;
        if !matches!(network, Network::Tcp(_)) {
            // Only TCP has a handshake to wait for. `EAGAIN` is a Unix listener's full backlog,
            // whose end no event would announce.
            self.socket
                .connect(&raw)
                .map_err(|error| Error::syscall("connect", error))?;
            // A raw socket has no peer that the kernel will name.
            let peer = to_addr(network, &self.socket.peer_addr().unwrap_or(raw));
            let local = local_addr(network, &self.socket);
            return self.into_fd(local, peer);
        }
        let mut fd = self.into_fd(Addr::Nil, remote.clone())?;
        fd.set_deadline(&[Mode::Write], deadline)?;
        let peer = fd.connect(&raw)?;
        fd.set_deadline(&[Mode::Write], None)?;
        let local = fd.control("getsockname", Socket::local_addr)?;
        fd.set_addrs(to_addr(network, &local), to_addr(network, &peer));
        Ok(fd)
    }

    fn into_fd(self, local: Addr, remote: Addr) -> Result<NetFd> {
        let endpoints = Endpoints {
            network: self.network,
            local,
            remote,
        };
        let fd = NetFd::new(self.socket, self.domain, endpoints)?;
        if self.exposed {
            fd.expose();
        }
        Ok(fd)
    }
}
