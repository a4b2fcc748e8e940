//! What a `Dialer` and a `ListenConfig` both say about the sockets that they make.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::time::Duration;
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
    /// Keep-alive with this idle time and Go's other defaults, or none.
    pub(crate) fn set_keep_alive(&mut self, idle: Option<Duration>) {
        self.keep_alive = KeepAliveConfig::new().enable(idle.is_some()).idle(idle);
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

type ControlFn = dyn Fn(&Context, &str, &Addr, BorrowedFd<'_>) -> io::Result<()> + Send + Sync;

/// The user's hook into a socket that is not yet bound or connected.
#[derive(Clone)]
pub(crate) struct Control(pub(crate) Arc<ControlFn>);

impl fmt::Debug for Control {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Control").finish_non_exhaustive()
    }
}
