//! Making connections: `dial`, its forms, and the `Dialer` behind them.
#![expect(clippy::missing_errors_doc, reason = "each form links to `dial`")]

use std::io;
use std::net::SocketAddr;
use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::{Duration, Instant};

use socket2::Protocol;

use super::attempt::{Dial, earlier};
use super::fd::NetFd;
use super::network::Network;
use super::new_socket::{ControlHook, SocketOptions, tcp_option_methods};
use super::{
    Addr, DialFn, DynConn, IpConn, Resolver, Result, TcpConn, UdpConn, UnixAddr, UnixConn, ZonedIp,
};
use crate::context::Context;
use crate::runtime::maybe_yield;
use crate::time;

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
/// needs `CAP_NET_RAW`. The forms for one kind of network, such as [`dial_tcp`], refuse any other.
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

const DEFAULT_FALLBACK_DELAY: Duration = Duration::from_millis(300);

/// Options for making connections. One dialer serves any number of dials at once.
///
/// ```
/// use gonet::context::Context;
/// use gonet::net::{self, Dialer};
/// use std::time::Duration;
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let dialer = Dialer::new()
///     .timeout(Duration::from_secs(30))
///     .keep_alive(Duration::from_secs(60));
/// let conn = dialer.dial_context(&Context::background(), "tcp", &listener.addr().to_string())?;
/// assert_eq!(conn.remote_addr(), listener.addr());
/// # Ok::<(), net::Error>(())
/// ```
///
/// # A name with several addresses
///
/// On TCP the addresses race, alternating between IPv4 and IPv6. Each attempt starts a
/// [`fallback_delay`](Self::fallback_delay) after the last, or as soon as one fails, and at most 16
/// are in progress. The first to connect wins, and the rest are closed before the dial returns.
/// With the client of the `dns` feature, the race starts without an IP version whose answer is
/// more than 50 ms behind the other's, and its addresses join when they arrive.
///
/// If the dial has a time limit, an attempt gets an equal share of what is left among the remaining
/// addresses of its IP version, and at least two seconds.
///
/// If none connects, the error is the timeout or cancellation that ended the dial, or else that of
/// the first address. [`Error::attempts`](super::Error::attempts) has them all.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dialer {
    timeout: Option<Duration>,
    deadline: Option<Instant>,
    local: Addr,
    fallback_delay: Option<Duration>,
    resolver: Option<Resolver>,
    options: SocketOptions,
}

impl Dialer {
    /// The dialer of [`dial`], which has no time limit but the kernel's.
    pub fn new() -> Self {
        Self {
            timeout: None,
            deadline: None,
            local: Addr::Nil,
            fallback_delay: Some(DEFAULT_FALLBACK_DELAY),
            resolver: None,
            options: SocketOptions::default(),
        }
    }

    /// The longest that a dial may take, its name lookup included.
    ///
    /// No limit is `None`, where Go has zero. Zero is a limit that has already expired.
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.timeout = timeout.into();
        self
    }

    /// The instant at which dials fail. If there is also a timeout or a context, the earliest
    /// applies.
    pub fn deadline(mut self, deadline: impl Into<Option<Instant>>) -> Self {
        self.deadline = deadline.into();
        self
    }

    /// The address to dial from, which must be of the network being dialled.
    ///
    /// Unless its IP address is unspecified, only remote addresses of the same version are tried.
    /// With port 0, a TCP conn may share its port with conns to other peers, so binding an address
    /// does not lower the number of conns that a host can have.
    #[doc(alias("LocalAddr", "IP_BIND_ADDRESS_NO_PORT"))]
    pub fn local_addr(mut self, local: Addr) -> Self {
        self.local = local;
        self
    }

    /// How long a TCP attempt runs before the next address is tried too: 300 ms by default.
    ///
    /// With `None`, each waits until the one before has failed.
    #[doc(alias("FallbackDelay", "DualStack"))]
    pub fn fallback_delay(mut self, delay: impl Into<Option<Duration>>) -> Self {
        self.fallback_delay = delay.into();
        self
    }

    /// What looks up host names, in place of [`Resolver::default`].
    pub fn resolver(mut self, resolver: Resolver) -> Self {
        self.resolver = Some(resolver);
        self
    }

    tcp_option_methods!();

    /// Calls `hook` with each new socket, before it is bound or connected.
    ///
    /// The hook gets the network with the socket's IP version, such as `"tcp4"`, and the resolved
    /// address. Its error fails that attempt. Attempts that race call it from goroutines of their
    /// own, and the dial does not return while one of those calls is in progress.
    ///
    /// ```
    /// use gonet::net::{self, Dialer, IpExt};
    /// use std::io;
    ///
    /// let dialer = Dialer::new().control(|_network, addr, fd| {
    ///     if addr.socket_addr().is_some_and(|addr| !addr.ip().is_global_unicast()) {
    ///         return Err(io::Error::other("not allowed"));
    ///     }
    ///     socket2::SockRef::from(&fd).set_recv_buffer_size(1 << 20)
    /// });
    /// let inside = net::listen("tcp", "127.0.0.1:0")?;
    /// let error = dialer.dial("tcp", &inside.addr().to_string()).unwrap_err();
    /// assert_eq!(error.to_string(), format!("dial tcp {}: not allowed", inside.addr()));
    /// # Ok::<(), net::Error>(())
    /// ```
    pub fn control(
        self,
        hook: impl Fn(&str, &Addr, BorrowedFd<'_>) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.control_context(move |_, network, addr, fd| hook(network, addr, fd))
    }

    /// Like [`control`](Self::control), which it replaces. The hook also gets the dial's context,
    /// made to end when the attempt runs out of time or loses the race.
    #[doc(alias = "ControlContext")]
    pub fn control_context(
        mut self,
        hook: impl Fn(&Context, &str, &Addr, BorrowedFd<'_>) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.options.control = Some(ControlHook(Arc::new(hook)));
        self
    }

    /// Connects to `address` on `network`, as [`net::dial`](super::dial) does.
    ///
    /// # Errors
    ///
    /// The errors of that function, a timeout, or the control hook's.
    pub fn dial(&self, network: &str, address: &str) -> Result<DynConn> {
        self.dial_context(&Context::background(), network, address)
    }

    /// Like [`dial`](Self::dial), but gives up when `ctx` ends. A conn that has been returned is
    /// not affected by the context.
    ///
    /// # Errors
    ///
    /// The errors of `dial`, or a timeout or cancellation, by which time `ctx` is done.
    #[doc(alias("DialContext", "Cancel"))]
    pub fn dial_context(&self, ctx: &Context, network: &str, address: &str) -> Result<DynConn> {
        let parsed = Network::parse(network)
            .map_err(|error| error.with_op("dial", network, Addr::Nil, Addr::Nil))?;
        let dial = self.begin(network, parsed, &self.local);
        let lookup = |ctx: &Context, family, host: &str| {
            let resolver = self.resolver.clone().unwrap_or_default();
            resolver.resolve_for_dial(ctx, family, host)
        };
        ctx.run(|| dial.resolve_and_connect(lookup, address, self.fallback_delay))
    }

    /// When a dial that starts now must end.
    pub(crate) fn ends_at(&self) -> Option<Instant> {
        earlier(self.deadline, self.timeout.and_then(time::from_now))
    }

    /// Starts the clock of a dial.
    fn begin<'a>(
        &'a self,
        name: &'a str,
        (network, protocol): (Network, Option<Protocol>),
        local: &'a Addr,
    ) -> Dial<'a> {
        // A dial can fail before it has a socket, and is often retried in a loop.
        maybe_yield();
        Dial {
            options: &self.options,
            name,
            network,
            protocol,
            local,
            deadline: self.ends_at(),
        }
    }
}

impl Default for Dialer {
    fn default() -> Self {
        Self::new()
    }
}

/// [`dial`] on a TCP network, with the concrete types. With no `local` address, the kernel picks one.
///
/// ```
/// use gonet::net;
///
/// let listener = net::listen_tcp("tcp", ([127, 0, 0, 1], 0).into())?;
/// let conn = net::dial_tcp("tcp", None, listener.addr().socket_addr().unwrap())?;
/// conn.set_no_delay(false)?;
/// # Ok::<(), net::Error>(())
/// ```
#[doc(alias = "DialTCP")]
pub fn dial_tcp(network: &str, local: Option<SocketAddr>, remote: SocketAddr) -> Result<TcpConn> {
    Dialer::new().dial_tcp(&Context::background(), network, local, remote)
}

/// Like [`dial_tcp`], on a UDP network.
#[doc(alias = "DialUDP")]
pub fn dial_udp(network: &str, local: Option<SocketAddr>, remote: SocketAddr) -> Result<UdpConn> {
    Dialer::new().dial_udp(&Context::background(), network, local, remote)
}

/// Like [`dial_tcp`], on an IP network with a protocol, such as `"ip4:icmp"`.
#[doc(alias = "DialIP")]
pub fn dial_ip(network: &str, local: Option<ZonedIp>, remote: ZonedIp) -> Result<IpConn> {
    Dialer::new().dial_ip(&Context::background(), network, local, remote)
}

/// Like [`dial_tcp`], on a Unix network. That decides the kind of socket, whatever the addresses
/// say.
///
/// # Errors
///
/// As for `dial_tcp`, or if `remote` is empty. A `"unixgram"` socket with a `local` name may have
/// an empty `remote`, and is then not connected.
#[doc(alias = "DialUnix")]
pub fn dial_unix(network: &str, local: Option<&UnixAddr>, remote: &UnixAddr) -> Result<UnixConn> {
    Dialer::new().dial_unix(&Context::background(), network, local, remote)
}

/// In these, `local` takes the place of [`local_addr`](Self::local_addr), even when it is `None`.
/// They fail as [`dial_context`](Self::dial_context) does.
impl Dialer {
    /// [`net::dial_tcp`](dial_tcp) with this dialer's options and a context.
    #[doc(alias = "DialTCP")]
    pub fn dial_tcp(
        &self,
        ctx: &Context,
        network: &str,
        local: Option<SocketAddr>,
        remote: SocketAddr,
    ) -> Result<TcpConn> {
        let fd = self.dial_addr(ctx, network, local.map(Addr::Tcp), Addr::Tcp(remote))?;
        Ok(TcpConn::new(fd, self.options.keep_alive))
    }

    /// [`net::dial_udp`](dial_udp) with this dialer's options and a context.
    #[doc(alias = "DialUDP")]
    pub fn dial_udp(
        &self,
        ctx: &Context,
        network: &str,
        local: Option<SocketAddr>,
        remote: SocketAddr,
    ) -> Result<UdpConn> {
        self.dial_addr(ctx, network, local.map(Addr::Udp), Addr::Udp(remote))
            .map(UdpConn::new)
    }

    /// [`net::dial_ip`](dial_ip) with this dialer's options and a context.
    #[doc(alias = "DialIP")]
    pub fn dial_ip(
        &self,
        ctx: &Context,
        network: &str,
        local: Option<ZonedIp>,
        remote: ZonedIp,
    ) -> Result<IpConn> {
        self.dial_addr(ctx, network, local.map(Addr::Ip), Addr::Ip(remote))
            .map(IpConn::new)
    }

    /// [`net::dial_unix`](dial_unix) with this dialer's options and a context.
    #[doc(alias = "DialUnix")]
    pub fn dial_unix(
        &self,
        ctx: &Context,
        network: &str,
        local: Option<&UnixAddr>,
        remote: &UnixAddr,
    ) -> Result<UnixConn> {
        let local = local.cloned().map(Addr::Unix);
        self.dial_addr(ctx, network, local, Addr::Unix(remote.clone()))
            .map(UnixConn::new)
    }

    fn dial_addr(
        &self,
        ctx: &Context,
        name: &str,
        local: Option<Addr>,
        remote: Addr,
    ) -> Result<NetFd> {
        let local = local.unwrap_or(Addr::Nil);
        let connected = Network::parse_for(name, &remote)
            .and_then(|parsed| ctx.run(|| self.begin(name, parsed, &local).connect(&remote)));
        connected.map_err(|error| error.with_op("dial", name, local, remote))
    }
}

impl From<Dialer> for DialFn {
    fn from(dialer: Dialer) -> Self {
        Self::new(move |ctx, network, address| dialer.dial_context(ctx, network, address))
    }
}

impl Default for DialFn {
    fn default() -> Self {
        Dialer::new().into()
    }
}
