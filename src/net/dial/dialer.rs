//! `Dialer`: its options, and the dial of an address given as text.

use std::io;
use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use socket2::Protocol;

use super::attempt::{Dial, Outcome};
use super::budget::earlier;
use super::race::race;
use super::targets::{self, Late};
use crate::context::Context;
use crate::net::addr::Network;
use crate::net::convert::to_conn;
use crate::net::resolver::Target;
use crate::net::socket::{Control, Options, tcp_option_methods};
use crate::net::{Addr, DynConn, Error, Resolver, Result};
use crate::runtime::maybe_yield;
use crate::time;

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
/// the first address. [`Error::attempts`] has them all.
#[derive(Clone, Debug)]
#[must_use]
pub struct Dialer {
    timeout: Option<Duration>,
    deadline: Option<Instant>,
    local: Addr,
    fallback_delay: Option<Duration>,
    resolver: Option<Resolver>,
    pub(super) options: Options,
}

impl Dialer {
    /// The dialer of [`dial`](super::dial), which has no time limit but the kernel's.
    pub fn new() -> Self {
        Self {
            timeout: None,
            deadline: None,
            local: Addr::Nil,
            fallback_delay: Some(DEFAULT_FALLBACK_DELAY),
            resolver: None,
            options: Options::default(),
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
        self.options.control = Some(Control::new(hook));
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
        let unresolved = |error: Error| error.with_op("dial", network, Addr::Nil, Addr::Nil);
        let parsed = Network::parse(network).map_err(unresolved)?;
        let dial = self.begin(network, parsed, &self.local);
        let fd = ctx.run(|| {
            let resolved = targets::resolve(dial, self.resolver.as_ref(), address);
            let (targets, late) = resolved.map_err(unresolved)?;
            let outcome = self.try_all(dial, targets, late);
            outcome.map_err(|failures| dial.summarize(failures))
        })?;
        Ok(to_conn(fd, self.options.keep_alive))
    }

    /// When a dial that starts now must end.
    pub(crate) fn ends_at(&self) -> Option<Instant> {
        earlier(self.deadline, self.timeout.and_then(time::from_now))
    }

    /// Starts the clock of a dial.
    pub(super) fn begin<'a>(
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

    /// Tries `targets`, and then those of `late` that have not been tried meanwhile.
    fn try_all(
        &self,
        dial: Dial<'_>,
        mut targets: Vec<Target>,
        mut late: Option<Late<'_>>,
    ) -> Outcome {
        let mut failures = Vec::new();
        while !targets.is_empty() {
            let has_rivals = targets.len() > 1 || late.is_some();
            let outcome = match (dial.network, self.fallback_delay) {
                (Network::Tcp(_), Some(delay)) if has_rivals => {
                    race(dial, &targets, &mut late, delay)
                }
                _ => dial.in_turn(&targets, late.is_some()),
            };
            match outcome {
                Ok(fd) => return Ok(fd),
                Err(errors) => failures.extend(errors),
            }
            // If the dial has ended meanwhile, the wait fails at once and its error says so.
            let Some(late) = late.take() else { break };
            targets = late.wait().unwrap_or_else(|error| {
                failures.push(error.with_op("dial", dial.name, Addr::Nil, Addr::Nil));
                Vec::new()
            });
        }
        Err(failures)
    }
}

impl Default for Dialer {
    fn default() -> Self {
        Self::new()
    }
}
