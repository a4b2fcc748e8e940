//! What a `Dialer` and a `ListenConfig` both say about the sockets that they make.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::{fmt, io};

use socket2::Protocol;

use crate::context::Context;
use crate::net::addr::Network;
use crate::net::{Addr, KeepAliveConfig, Result};

#[derive(Clone, Debug, Default)]
pub(crate) struct Options {
    pub(crate) keep_alive: KeepAliveConfig,
    pub(crate) control: Option<Control>,
    pub(crate) multipath_tcp: bool,
}

impl Options {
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
