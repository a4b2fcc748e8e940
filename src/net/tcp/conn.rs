//! `TcpConn` and its options.

use std::time::Duration;

use crate::net::fd::NetFd;
use crate::net::fd::sys::option::is_multipath;
use crate::net::socket::methods::conn_methods;
use crate::net::traits::std_io::impl_std_io;
use crate::net::{KeepAliveConfig, Result};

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

conn_methods!(TcpConn, close_read => Read, close_write => Write);
impl_std_io!(TcpConn, &TcpConn);

impl TcpConn {
    pub(crate) fn new(fd: NetFd, keep_alive: KeepAliveConfig) -> Self {
        // As in Go, a conn that refuses these is still a conn.
        let _ = fd.control("setsockopt", |socket| {
            socket.set_tcp_nodelay(true)?;
            if keep_alive.is_enabled() {
                keep_alive.apply(socket)?;
            }
            Ok(())
        });
        Self { fd }
    }

    /// Whether small writes go out at once, which is the default, or wait to be sent together.
    ///
    /// # Errors
    ///
    /// The conn is closed.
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
    ///
    /// # Errors
    ///
    /// The conn is closed.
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
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias = "SetKeepAlive")]
    pub fn set_keep_alive(&self, enable: bool) -> Result<()> {
        self.fd.set_option(|socket| socket.set_keepalive(enable))
    }

    /// Sets how long the conn is silent before the first probe, without switching probes on.
    ///
    /// # Errors
    ///
    /// The conn is closed, or the period is over the kernel's limit of 32,767 seconds.
    #[doc(alias = "SetKeepAlivePeriod")]
    pub fn set_keep_alive_period(&self, period: Duration) -> Result<()> {
        let config = KeepAliveConfig::ENABLE_ONLY.idle(period);
        self.fd
            .set_option(|socket| config.enable(socket.keepalive()?).apply(socket))
    }

    /// Sets everything about keep-alive probes.
    ///
    /// # Errors
    ///
    /// The conn is closed, or a value is over the kernel's limit.
    #[doc(alias = "SetKeepAliveConfig")]
    pub fn set_keep_alive_config(&self, config: KeepAliveConfig) -> Result<()> {
        self.fd.set_option(|socket| config.apply(socket))
    }

    /// Whether both ends agreed on Multipath TCP. Kernels before 5.16 cannot tell, and give `false`.
    ///
    /// # Errors
    ///
    /// The conn is closed.
    #[doc(alias = "MultipathTCP")]
    pub fn multipath_tcp(&self) -> Result<bool> {
        let in_use = self
            .fd
            .control("getsockopt", |socket| Ok(is_multipath(socket)));
        in_use.map_err(|error| self.fd.op_error("get", error))
    }
}
