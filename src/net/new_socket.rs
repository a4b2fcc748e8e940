//! A socket from its creation until it is bound, listening or connected, and the options for that.

use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fmt, io};

use socket2::{Domain, Protocol, Type};

use super::error::failed;
use super::fd::{Endpoints, NetFd, Socket, local_addr, simulated};
use super::network::{Family, Network};
use super::sockaddr::{to_addr, to_raw};
use super::tcp::at_most;
use super::{Addr, KeepAliveConfig, Result};
use crate::context::Context;
use crate::runtime::netpoll::Mode;

/// A non-blocking socket with Go's default options, which has not become a [`NetFd`] yet.
#[derive(Debug)]
pub(crate) struct NewSocket {
    pub(super) socket: Socket,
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
            socket: socket.map_err(failed("socket"))?,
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

    pub(crate) fn set_option(&self, set: impl FnOnce(&Socket) -> io::Result<()>) -> Result<()> {
        set(&self.socket).map_err(failed("setsockopt"))
    }

    /// Hands the socket to the user's hook, with a network name that tells its IP version.
    pub(crate) fn control(&mut self, hook: &ControlHook, ctx: &Context, addr: &Addr) -> Result<()> {
        let family = match self.domain {
            Domain::IPV6 => Family::V6,
            _ => Family::V4,
        };
        self.exposed = true;
        let network = self.network.with_family(family).name();
        (hook.0)(ctx, network, addr, self.socket.as_fd()).map_err(simulated::explain)?;
        // Deadlines depend on it, whatever the hook has done.
        self.socket
            .set_nonblocking(true)
            .map_err(failed("setnonblock"))
    }

    pub(crate) fn bind(&self, local: &Addr) -> Result<()> {
        let bound = self.socket.bind(&to_raw("bind", self.domain, local)?);
        bound.map_err(failed("bind"))
    }

    /// Ends the set-up of a listener. The kernel lowers a backlog that is too great to its own limit.
    pub(crate) fn listen(self, backlog: Option<u32>) -> Result<NetFd> {
        let backlog = backlog.and_then(|backlog| backlog.try_into().ok());
        let started = self.socket.listen(backlog.unwrap_or(i32::MAX));
        started.map_err(failed("listen"))?;
        self.unconnected()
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
            self.socket.connect(&raw).map_err(failed("connect"))?;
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

/// The kernel's limit, which is about 24 days.
const MAX_USER_TIMEOUT_MILLIS: u64 = i32::MAX as u64;

/// What a `Dialer` and a `ListenConfig` both say about the sockets that they make.
#[derive(Clone, Debug, Default)]
pub(crate) struct SocketOptions {
    pub(crate) keep_alive: KeepAliveConfig,
    pub(crate) control: Option<ControlHook>,
    pub(crate) multipath_tcp: bool,
    pub(crate) user_timeout: Option<Duration>,
}

impl SocketOptions {
    /// Sets up a new TCP socket. The conns of a listener inherit what is set here.
    ///
    /// Keep-alive is set on each conn later, when it is too late to fail, so it is checked now.
    pub(crate) fn prepare_tcp(&self, socket: &NewSocket) -> Result<()> {
        self.keep_alive.check()?;
        let Some(timeout) = self.user_timeout else {
            return Ok(());
        };
        let millis = u64::try_from(timeout.as_nanos().div_ceil(1_000_000)).unwrap_or(u64::MAX);
        at_most("TCP user timeout", millis, MAX_USER_TIMEOUT_MILLIS, "ms")?;
        socket.set_option(|socket| socket.set_tcp_user_timeout(Some(Duration::from_millis(millis))))
    }

    /// Calls `open` with the protocol for `network`, after Multipath TCP if that is wanted.
    ///
    /// Any failure leads on to plain TCP, since the kernel may lack Multipath TCP, a sysctl may
    /// forbid it, and it may refuse an option that the control hook sets.
    pub(crate) fn try_protocols<T>(
        &self,
        network: Network,
        protocol: Option<Protocol>,
        open: impl Fn(Option<Protocol>) -> Result<T>,
    ) -> Result<T> {
        if self.multipath_tcp && matches!(network, Network::Tcp(_)) {
            open(Some(Protocol::MPTCP)).or_else(|_| open(protocol))
        } else {
            open(protocol)
        }
    }
}

/// The builder methods for TCP's options, in a type with a field `options: SocketOptions`.
macro_rules! tcp_option_methods {
    () => {
        /// How long a TCP conn is silent before the first keep-alive probe: 15 seconds by default.
        ///
        /// `None` switches probes off. This replaces a
        /// [`keep_alive_config`](Self::keep_alive_config).
        #[doc(alias = "KeepAlive")]
        pub fn keep_alive(self, idle: impl Into<Option<std::time::Duration>>) -> Self {
            let idle = idle.into();
            let config = $crate::net::KeepAliveConfig::new();
            self.keep_alive_config(config.enable(idle.is_some()).idle(idle))
        }

        /// All the keep-alive settings of TCP conns.
        #[doc(alias = "KeepAliveConfig")]
        pub fn keep_alive_config(mut self, config: $crate::net::KeepAliveConfig) -> Self {
            self.options.keep_alive = config;
            self
        }

        /// How long sent data may stay unacknowledged before the kernel ends a TCP conn, whose
        /// calls then fail with `connection timed out`.
        ///
        /// Keep-alive probes find a dead peer only while nothing is being sent. With data in
        /// flight, the kernel by default retransmits for about 15 minutes. This timeout also ends
        /// a conn whose peer stops reading for that long, limits the handshake of a dial, and takes
        /// the place of the keep-alive count.
        ///
        /// It is rounded up to whole milliseconds, and more than 24 days fails the dial or listen.
        /// `None` and zero leave the default. Where Multipath TCP refuses the option, plain TCP is
        /// used.
        #[doc(alias("TCP_USER_TIMEOUT", "SetTCPUserTimeout"))]
        pub fn tcp_user_timeout(mut self, timeout: impl Into<Option<std::time::Duration>>) -> Self {
            self.options.user_timeout = timeout.into();
            self
        }

        /// Whether TCP sockets try Multipath TCP, and plain TCP if that fails.
        ///
        /// By default they do not, since such sockets refuse some of TCP's options. Go's listeners
        /// do.
        #[doc(alias("SetMultipathTCP", "mptcp"))]
        pub fn multipath_tcp(mut self, enable: bool) -> Self {
            self.options.multipath_tcp = enable;
            self
        }

        /// What [`multipath_tcp`](Self::multipath_tcp) was given.
        #[doc(alias = "MultipathTCP")]
        pub fn uses_multipath_tcp(&self) -> bool {
            self.options.multipath_tcp
        }
    };
}
pub(crate) use tcp_option_methods;

type ControlFn = dyn Fn(&Context, &str, &Addr, BorrowedFd<'_>) -> io::Result<()> + Send + Sync;

/// The user's hook into a socket that is not yet bound or connected.
#[derive(Clone)]
pub(crate) struct ControlHook(pub(super) Arc<ControlFn>);

impl fmt::Debug for ControlHook {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ControlHook").finish_non_exhaustive()
    }
}
