//! Listeners whose conns are TLS servers.

use super::{ServerConfig, server};
use crate::net::{self, DynConn, DynListener, Listener, Result};

/// Listens as [`net::listen`] does, and secures the conns as [`new_listener`] does.
///
/// # Errors
///
/// The errors of [`net::listen`], or rustls refuses `config`.
#[doc(alias = "Listen")]
pub fn listen(
    network: &str,
    address: &str,
    config: impl Into<ServerConfig>,
) -> Result<DynListener> {
    let config = config.into();
    // Tried once now, or a bad config would show only as a failure of every accept.
    config.session()?;
    Ok(new_listener(net::listen(network, address)?, config))
}

/// Makes each conn that `inner` accepts a [`server`]. Needs the `tls` feature.
///
/// Accepting does no handshake, so a slow client holds up nobody else. Give each conn a deadline
/// before its first read or write, and reach its [`TlsConn`](super::TlsConn) with `downcast_ref`.
///
/// ```
/// use gonet::net::{DynConn, Result};
/// use gonet::{time, tls::TlsConn};
/// use std::time::Duration;
///
/// fn speaks_http2(conn: &DynConn) -> Result<bool> {
///     let Some(conn) = conn.downcast_ref::<TlsConn>() else {
///         return Ok(false);
///     };
///     conn.set_deadline(time::from_now(Duration::from_secs(10)))?;
///     conn.handshake()?;
///     Ok(conn.connection_state().and_then(|state| state.negotiated_protocol()) == Some(b"h2"))
/// }
/// ```
#[doc(alias = "NewListener")]
pub fn new_listener(inner: impl Listener, config: impl Into<ServerConfig>) -> DynListener {
    DynListener::new(TlsListener {
        inner: DynListener::new(inner),
        config: config.into(),
    })
}

struct TlsListener {
    inner: DynListener,
    config: ServerConfig,
}

impl Listener for TlsListener {
    crate::embed!(Listener from self.inner, except accept);

    fn accept(&self) -> Result<DynConn> {
        server(self.inner.accept()?, self.config.clone()).map(DynConn::new)
    }
}
