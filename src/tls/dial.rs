//! Connecting to a TLS server and doing the handshake, as one step.

use std::sync::Arc;

use rustls::ClientConfig;

use super::conn::parse_server_name;
use super::{TlsConn, client};
use crate::context::Context;
use crate::net::{self, Addr, Error, Result};
use crate::runtime::prepare_timers;

/// Connects as [`net::dial`] does, and does the handshake. Needs the `tls` feature.
///
/// The server's certificate must be valid for the host in `address`. There is no time limit: for
/// that, or to expect another name, use a [`Dialer`]. `config` is a
/// [`ClientConfig`](super::ClientConfig), or one of rustls's.
///
/// # Errors
///
/// The errors of [`Dialer::dial`].
#[doc(alias = "Dial")]
pub fn dial(network: &str, address: &str, config: impl Into<Arc<ClientConfig>>) -> Result<TlsConn> {
    Dialer::new(config).dial(network, address)
}

/// Options for connecting to TLS servers. Needs the `tls` feature.
///
/// ```
/// use gonet::tls::{self, ClientConfig, TlsConn};
/// use gonet::net;
/// use std::time::Duration;
///
/// fn connect(address: &str, config: ClientConfig) -> net::Result<TlsConn> {
///     tls::Dialer::new(config)
///         .net_dialer(net::Dialer::new().timeout(Duration::from_secs(5)))
///         .server_name("db.internal")
///         .dial("tcp", address)
/// }
/// ```
#[doc(alias = "DialWithDialer")]
#[derive(Clone, Debug)]
#[must_use = "nothing connects until `dial`"]
pub struct Dialer {
    config: Arc<ClientConfig>,
    net_dialer: net::Dialer,
    server_name: Option<String>,
}

impl Dialer {
    /// Starts with the options of the free [`dial`].
    pub fn new(config: impl Into<Arc<ClientConfig>>) -> Self {
        Self {
            config: config.into(),
            net_dialer: net::Dialer::new(),
            server_name: None,
        }
    }

    /// Connects with `dialer`, whose timeout and deadline then cover the handshake as well.
    #[doc(alias = "NetDialer")]
    pub fn net_dialer(mut self, dialer: net::Dialer) -> Self {
        self.net_dialer = dialer;
        self
    }

    /// Asks for, and expects a certificate for, `name` in place of the host that is dialled.
    #[doc(alias = "ServerName")]
    pub fn server_name(mut self, name: impl Into<String>) -> Self {
        self.server_name = Some(name.into());
        self
    }

    /// Connects and does the handshake.
    ///
    /// # Errors
    ///
    /// There is no valid server name, or [`net::Dialer::dial`] or [`TlsConn::handshake`] failed.
    /// No connection is left open.
    pub fn dial(&self, network: &str, address: &str) -> Result<TlsConn> {
        self.dial_context(&Context::background(), network, address)
    }

    /// Like [`dial`](Self::dial), but ends when `ctx` does. The conn does not depend on `ctx`.
    ///
    /// # Errors
    ///
    /// The errors of [`dial`](Self::dial).
    #[doc(alias = "DialContext")]
    pub fn dial_context(&self, ctx: &Context, network: &str, address: &str) -> Result<TlsConn> {
        let op_error = |error: Error| error.with_op("dial", network, Addr::Nil, Addr::Nil);
        let name = self.name_for(address).map_err(op_error)?;
        prepare_timers().map_err(|error| op_error(error.into()))?;
        let (ctx, _) = ctx.with_deadline(self.net_dialer.ends_at());
        let transport = self.net_dialer.dial_context(&ctx, network, address)?;
        let conn = client(transport, Arc::clone(&self.config), name)?;
        conn.handshake_context(&ctx)?;
        Ok(conn)
    }

    fn name_for<'a>(&'a self, address: &'a str) -> Result<&'a str> {
        let name = match &self.server_name {
            Some(name) => name,
            None => net::split_host_port(address)?.0,
        };
        parse_server_name(name).map(|_| name)
    }
}
