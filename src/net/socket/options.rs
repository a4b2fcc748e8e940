//! What a `Dialer` and a `ListenConfig` both say about the sockets that they make.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;
use std::{fmt, io};

use socket2::Protocol;

use super::NewSocket;
use super::keep_alive::at_most;
use crate::context::Context;
use crate::net::addr::Network;
use crate::net::{Addr, KeepAliveConfig, Result};

/// The kernel's limit, which is about 24 days.
const MAX_USER_TIMEOUT_MILLIS: u64 = i32::MAX as u64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) keep_alive: KeepAliveConfig,
    pub(crate) control: Option<Control>,
    pub(crate) multipath_tcp: bool,
    pub(crate) user_timeout: Option<Duration>,
}

impl Options {
    /// Sets up a new TCP socket. The conns of a listener inherit what is set here.
    ///
    /// Keep-alive is set on each conn later, when it is too late to fail, so it is checked now.
    pub(crate) fn prepare_tcp(&self, socket: &NewSocket) -> Result<()> {
        self.keep_alive.check()?;
        let Some(timeout) = self.user_timeout else {
            return Ok(());
        };
        let millis = timeout
            .as_nanos()
            .div_ceil(1_000_000)
            .try_into()
            .unwrap_or(u64::MAX);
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

/// The builder methods for TCP's options, in a type with a field `options: Options`.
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
pub(crate) struct Control(pub(super) Arc<ControlFn>);

impl Control {
    pub(crate) fn new(
        hook: impl Fn(&Context, &str, &Addr, BorrowedFd<'_>) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        Self(Arc::new(hook))
    }
}

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").finish_non_exhaustive()
    }
}
