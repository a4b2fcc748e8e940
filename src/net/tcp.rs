//! TCP conns and listeners, and their keep-alive settings.

use std::io;
use std::time::Duration;

use socket2::TcpKeepalive;

use super::Result;
use super::fd::{NetFd, Socket, as_simulated, simulated, sys};
use super::socket::{listener_methods, socket_conn_methods};
use super::traits::impl_std_io;

/// A TCP connection. As in Go, it starts with `TCP_NODELAY` and keep-alive on.
///
/// Reach the one inside a [`DynConn`](crate::net::DynConn) with `downcast_ref`:
///
/// ```
/// use gonet::net::{self, TcpConn};
///
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let conn = net::dial("tcp", &listener.addr().to_string())?;
/// if let Some(tcp) = conn.downcast_ref::<TcpConn>() {
///     tcp.set_no_delay(false)?;
/// }
/// # Ok::<(), net::Error>(())
/// ```
#[doc(alias = "TCPConn")]
pub struct TcpConn {
    pub(crate) fd: NetFd,
}

socket_conn_methods!(TcpConn, close_read => Read, close_write => Write);
impl_std_io!(TcpConn, &TcpConn);

/// These fail if the conn is closed, or a keep-alive value is over [the kernel's limit](KeepAliveConfig).
#[expect(clippy::missing_errors_doc, reason = "said once, above")]
impl TcpConn {
    pub(crate) fn new(fd: NetFd, keep_alive: KeepAliveConfig) -> Self {
        // As in Go, a conn that refuses these is still a conn.
        let _ = fd.control("setsockopt", |socket| {
            socket.set_tcp_nodelay(true)?;
            if keep_alive.enable {
                keep_alive.apply(socket)?;
            }
            Ok(())
        });
        Self { fd }
    }

    /// Whether small writes go out at once, which is the default, or wait to be sent together.
    #[doc(alias("SetNoDelay", "set_nodelay"))]
    pub fn set_no_delay(&self, no_delay: bool) -> Result<()> {
        self.fd
            .set_option(|socket| socket.set_tcp_nodelay(no_delay))
    }

    /// Says what a close does with data that the peer has not acknowledged.
    ///
    /// With `None`, the default, the kernel goes on sending it. With zero it is discarded and the
    /// peer gets a reset. Otherwise [`close`](Self::close) waits for up to that long, rounded up
    /// to whole seconds. A drop never waits.
    #[doc(alias = "SetLinger")]
    pub fn set_linger(&self, linger: Option<Duration>) -> Result<()> {
        let seconds = linger.map(|time| time.as_nanos().div_ceil(1_000_000_000));
        if seconds > Some(0) {
            self.fd.expose();
        }
        let linger = seconds.map(|n| Duration::from_secs(n.min(i32::MAX as u128) as u64));
        self.fd.set_option(|socket| socket.set_linger(linger))
    }

    /// Switches keep-alive probes on or off.
    #[doc(alias = "SetKeepAlive")]
    pub fn set_keep_alive(&self, enable: bool) -> Result<()> {
        self.fd.set_option(|socket| socket.set_keepalive(enable))
    }

    /// Sets how long the conn is silent before the first probe, without switching probes on.
    #[doc(alias = "SetKeepAlivePeriod")]
    pub fn set_keep_alive_period(&self, period: Duration) -> Result<()> {
        let config = KeepAliveConfig::ENABLE_ONLY.idle(period);
        self.fd
            .set_option(|socket| config.enable(socket.keepalive()?).apply(socket))
    }

    /// Sets everything about keep-alive probes.
    #[doc(alias = "SetKeepAliveConfig")]
    pub fn set_keep_alive_config(&self, config: KeepAliveConfig) -> Result<()> {
        self.fd.set_option(|socket| config.apply(socket))
    }

    /// Whether both ends agreed on Multipath TCP. Kernels before 5.16 cannot tell, and give `false`.
    #[doc(alias = "MultipathTCP")]
    pub fn multipath_tcp(&self) -> Result<bool> {
        let in_use = self
            .fd
            .control("getsockopt", |socket| Ok(sys::is_multipath(socket)));
        in_use.map_err(|error| self.fd.op_error("get", error))
    }
}

/// A socket that accepts TCP connections.
#[doc(alias = "TCPListener")]
pub struct TcpListener {
    pub(crate) fd: NetFd,
    /// What each accepted conn is given.
    keep_alive: KeepAliveConfig,
}

listener_methods!(TcpListener, Self::accept_tcp, |l: &Self| l.fd.close());

impl TcpListener {
    pub(crate) fn new(fd: NetFd, keep_alive: KeepAliveConfig) -> Self {
        Self { fd, keep_alive }
    }

    /// Like [`accept`](Self::accept), but returns the concrete type.
    ///
    /// # Errors
    ///
    /// The errors of [`Listener::accept`](crate::net::Listener::accept).
    #[doc(alias = "AcceptTCP")]
    pub fn accept_tcp(&self) -> Result<TcpConn> {
        self.to_conn(self.fd.accept())
    }

    #[cfg(feature = "http")]
    pub(crate) fn poll_accept(
        &self,
        watcher: crate::runtime::netpoll::Watcher<'_>,
    ) -> std::task::Poll<Result<TcpConn>> {
        self.fd.poll_accept(watcher).map(|it| self.to_conn(it))
    }

    fn to_conn(&self, accepted: Result<NetFd>) -> Result<TcpConn> {
        match accepted {
            Ok(fd) => Ok(TcpConn::new(fd, self.keep_alive)),
            Err(error) => Err(self.fd.local_op_error("accept", error)),
        }
    }
}

const DEFAULT_PERIOD: Duration = Duration::from_secs(15);
const DEFAULT_COUNT: u32 = 9;
/// The kernel's limits.
const MAX_SECONDS: u64 = 32_767;
const MAX_COUNT: u64 = 127;

/// When the kernel probes a silent TCP peer, and when it gives up on one.
///
/// The default is Go's: a probe after 15 seconds of silence, then one every 15 seconds, and an
/// error after 9 go unanswered. Times are rounded up to whole seconds. As in Go, zero means that
/// default. `None`, where Go takes a negative number, leaves the socket's own value.
///
/// The kernel allows times of up to 32,767 seconds and a count of up to 127. With more, a TCP dial
/// or listen fails, where Go's carries on with the system's default.
///
/// ```
/// use gonet::net::KeepAliveConfig;
/// use std::time::Duration;
///
/// let patient = KeepAliveConfig::new().idle(Duration::from_secs(300)).count(None);
/// let off = KeepAliveConfig::new().enable(false);
/// ```
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[must_use]
pub struct KeepAliveConfig {
    enable: bool,
    idle: Option<Duration>,
    interval: Option<Duration>,
    count: Option<u32>,
}

impl KeepAliveConfig {
    /// Switches probes on, and changes nothing else.
    const ENABLE_ONLY: Self = Self {
        enable: true,
        idle: None,
        interval: None,
        count: None,
    };

    /// Probes on, with Go's timing.
    pub const fn new() -> Self {
        Self {
            enable: true,
            idle: Some(DEFAULT_PERIOD),
            interval: Some(DEFAULT_PERIOD),
            count: Some(DEFAULT_COUNT),
        }
    }

    /// Whether probes are sent at all.
    pub fn enable(self, enable: bool) -> Self {
        Self { enable, ..self }
    }

    /// How long the conn is silent before the first probe.
    pub fn idle(self, idle: impl Into<Option<Duration>>) -> Self {
        let idle = idle.into().map(whole_seconds);
        Self { idle, ..self }
    }

    /// The time from one probe to the next.
    pub fn interval(self, interval: impl Into<Option<Duration>>) -> Self {
        let interval = interval.into().map(whole_seconds);
        Self { interval, ..self }
    }

    /// How many probes may go unanswered.
    pub fn count(self, count: impl Into<Option<u32>>) -> Self {
        let count = count.into().map(|n| if n == 0 { DEFAULT_COUNT } else { n });
        Self { count, ..self }
    }

    /// Fails if the kernel would refuse a value.
    pub(super) fn check(self) -> io::Result<()> {
        if !self.enable {
            return Ok(());
        }
        let idle = self.idle.unwrap_or_default().as_secs();
        let interval = self.interval.unwrap_or_default().as_secs();
        let count = self.count.unwrap_or(0).into();
        at_most("keep-alive idle time", idle, MAX_SECONDS, "s")?;
        at_most("keep-alive interval", interval, MAX_SECONDS, "s")?;
        at_most("keep-alive count", count, MAX_COUNT, "probes")
    }

    pub(crate) fn apply(self, socket: &Socket) -> io::Result<()> {
        if let Some(socket) = as_simulated(socket) {
            return self.simulate(socket);
        }
        let mut timing = TcpKeepalive::new();
        if let Some(idle) = self.idle {
            timing = timing.with_time(idle);
        }
        if let Some(interval) = self.interval {
            timing = timing.with_interval(interval);
        }
        if let Some(count) = self.count {
            timing = timing.with_retries(count);
        }
        // This switches probes on as well.
        socket.set_tcp_keepalive(&timing)?;
        if !self.enable {
            socket.set_keepalive(false)?;
        }
        Ok(())
    }

    fn simulate(self, socket: &dyn simulated::SimulatedSocket) -> io::Result<()> {
        (self.enable(true).check()).map_err(|_| io::Error::from_raw_os_error(libc::EINVAL))?;
        socket.set_options(&|options| {
            options.keep_alive = self.enable;
            options.keep_alive_idle = self.idle.unwrap_or(options.keep_alive_idle);
            options.keep_alive_interval = self.interval.unwrap_or(options.keep_alive_interval);
            options.keep_alive_count = self.count.unwrap_or(options.keep_alive_count);
        })
    }

    /// Sets the timing on a socket that is about to listen, whose conns inherit it, and returns
    /// what is left to do for each of them. That saves three system calls an accept.
    pub(crate) fn pass_down(self, listener: &Socket) -> Self {
        if self.enable && self.enable(false).apply(listener).is_ok() {
            Self::ENABLE_ONLY
        } else {
            self
        }
    }
}

impl Default for KeepAliveConfig {
    fn default() -> Self {
        Self::new()
    }
}

fn whole_seconds(time: Duration) -> Duration {
    let fraction = u64::from(time.subsec_nanos() > 0);
    match time.as_secs().saturating_add(fraction) {
        0 => DEFAULT_PERIOD,
        seconds => Duration::from_secs(seconds),
    }
}

/// The kernel's own error would not say which setting is wrong.
pub(super) fn at_most(setting: &str, value: u64, limit: u64, unit: &str) -> io::Result<()> {
    if value > limit {
        let reason = format!("{setting} of {value} {unit} is above the limit of {limit} {unit}");
        return Err(io::Error::new(io::ErrorKind::InvalidInput, reason));
    }
    Ok(())
}
