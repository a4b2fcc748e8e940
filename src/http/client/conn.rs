//! What the conns of both protocols have in common: their options, and how they are closed.

#[cfg(feature = "tls")]
use std::sync::Arc;
use std::time::Duration;

use super::proxy::Proxy;
use crate::net::{self, DialFn, Dialer, DynConn, TcpConn};
use crate::runtime::{self, Builder};
#[cfg(feature = "tls")]
use crate::tls;

pub(super) const USER_AGENT: &str = concat!("gonet/", env!("CARGO_PKG_VERSION"));
pub(super) const DEFAULT_HEAD_BYTES: usize = 256 << 10;
pub(super) const DEFAULT_HEAD_FIELDS: usize = 1000;

/// How conns are made and kept. The methods of `Client` that set the fields describe them.
#[derive(Clone)]
pub(super) struct Options {
    pub(super) dial: DialFn,
    pub(super) proxy: Proxy,
    /// `None` trusts the system's roots, which are loaded when they are first needed.
    #[cfg(feature = "tls")]
    pub(super) tls: Option<tls::ClientConfig>,
    #[cfg(feature = "tls")]
    pub(super) tls_handshake_timeout: Option<Duration>,
    pub(super) unencrypted_http2: bool,
    pub(super) ping_interval: Option<Duration>,
    pub(super) max_head_bytes: usize,
    pub(super) max_head_fields: usize,
    pub(super) spellings: Vec<String>,
    pub(super) max_conns_per_host: usize,
    pub(super) max_idle: usize,
    pub(super) max_idle_per_host: usize,
    pub(super) idle_timeout: Option<Duration>,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            dial: Dialer::new().timeout(Duration::from_secs(30)).into(),
            proxy: Proxy::from_env(),
            #[cfg(feature = "tls")]
            tls: None,
            #[cfg(feature = "tls")]
            tls_handshake_timeout: Some(Duration::from_secs(10)),
            unencrypted_http2: false,
            ping_interval: None,
            max_head_bytes: DEFAULT_HEAD_BYTES,
            max_head_fields: DEFAULT_HEAD_FIELDS,
            spellings: Vec::new(),
            max_conns_per_host: usize::MAX,
            max_idle: 512,
            max_idle_per_host: 256,
            idle_timeout: Some(Duration::from_secs(90)),
        }
    }
}

impl Options {
    /// The most idle conns that one server can have under both limits.
    pub(super) fn idle_room(&self) -> usize {
        self.max_idle.min(self.max_idle_per_host)
    }
}

/// What a conn's TLS handshake settled, if it had one.
#[derive(Clone, Default)]
pub(super) struct Security {
    #[cfg(feature = "tls")]
    pub(super) tls: Option<Arc<tls::ConnectionState>>,
    pub(super) has_chosen_http2: bool,
}

/// Closes a conn when it is dropped, since a [`DialFn`](net::DialFn) may have kept another handle
/// to it, or may count the calls of `close`.
#[derive(Default)]
pub(super) struct Owned(Option<DynConn>);

impl Owned {
    pub(super) fn new(conn: &DynConn) -> Self {
        Self(Some(conn.clone()))
    }

    /// Leaves the conn open.
    pub(super) fn release(&mut self) {
        self.0 = None;
    }

    /// Resets the conn. A close would queue behind the data that the server is not reading.
    pub(super) fn abort(&mut self) {
        self.end(DynConn::abort);
    }

    /// It never waits. A failure concerns nobody, since the conn is not wanted any more.
    fn end(&mut self, end: fn(&DynConn) -> net::Result<()>) {
        match self.0.take() {
            Some(conn) if conn.downcast_ref::<TcpConn>().is_some() => {
                drop(runtime::no_yield(|| end(&conn)));
            }
            // If there is no stack for this, dropping the handle still closes a socket.
            Some(conn) => drop(Builder::new().go(move || end(&conn))),
            None => {}
        }
    }
}

impl Drop for Owned {
    fn drop(&mut self) {
        self.end(DynConn::close);
    }
}
