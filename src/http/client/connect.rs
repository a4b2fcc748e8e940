//! Dialling a server: through a proxy if there is one, and with TLS if the URL asks for it.

use std::task::Waker;
use std::time::Duration;

use bytes::Bytes;
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};
use http::{Method, Uri};

use super::failure::Failure;
use super::options::{self, Options};
use super::origin::Origin;
use super::owned::Owned;
use super::proxy::Hop;
use super::upload::Payload;
use super::{http1, socks};
use crate::context::Context;
use crate::http::Result;
use crate::net::{self, DynConn};
#[cfg(feature = "tls")]
use crate::tls;

/// How long a proxy may take to open a tunnel.
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(60);

/// A conn that is ready for HTTP.
pub(super) struct Connected {
    pub(super) conn: DynConn,
    /// Whether ALPN chose HTTP/2.
    pub(super) chose_http2: bool,
}

/// The conn does not depend on `ctx` once it is made.
pub(super) fn connect(
    ctx: &Context,
    options: &Options,
    origin: &Origin,
    proxy: Option<&Hop>,
    offer_http2: bool,
) -> Result<Connected> {
    #[cfg(not(feature = "tls"))]
    if origin.is_tls || proxy.is_some_and(|proxy| proxy.origin.is_tls) {
        return Err(Failure::NoTls.into());
    }
    let dial = |origin: &Origin| options.dial.dial(ctx, "tcp", &origin.address());
    let through = |proxy: &Hop| {
        let conn = secure(ctx, options, dial(&proxy.origin)?, &proxy.origin, false)?.conn;
        if proxy.forwards(origin) {
            return Ok(conn);
        }
        let (ctx, _) = ctx.with_timeout(TUNNEL_TIMEOUT);
        if !proxy.is_socks {
            return tunnel(&ctx, options, conn, proxy, origin);
        }
        let mut owned = Owned::new(&conn);
        ctx.run(|| socks::tunnel(&conn, proxy.credentials.as_ref(), origin))?;
        owned.release();
        Ok(conn)
    };
    let conn = match proxy {
        Some(proxy) => through(proxy).map_err(|error| error.prefixed("proxyconnect"))?,
        None => dial(origin)?,
    };
    secure(ctx, options, conn, origin, offer_http2)
}

/// Asks an HTTP proxy for a tunnel to `origin`.
fn tunnel(
    ctx: &Context,
    options: &Options,
    conn: DynConn,
    proxy: &Hop,
    origin: &Origin,
) -> Result<DynConn> {
    let target = net::join_host_port(origin.host(), origin.port);
    let mut request = http::Request::builder()
        .method(Method::CONNECT)
        .uri(Uri::try_from(&target)?)
        .header(HOST, target)
        .header(USER_AGENT, options::USER_AGENT);
    if let Some(credentials) = &proxy.credentials {
        request = request.header(PROXY_AUTHORIZATION, credentials.basic());
    }
    let conn = http1::Conn::new(conn, options.head, Waker::noop().clone())?;
    let mut payload = Payload::Bytes(Bytes::new());
    let response = http1::exchange(ctx, conn, request.body(())?, &mut payload, None, drop);
    match response.map_err(|attempt| attempt.error)? {
        response if response.status().is_success() => response.into_conn(),
        response => Err(Failure::TunnelRefused(response.status()).into()),
    }
}

/// Does the TLS handshake, if `origin` has one.
#[cfg(feature = "tls")]
fn secure(
    ctx: &Context,
    options: &Options,
    conn: DynConn,
    origin: &Origin,
    offer_http2: bool,
) -> Result<Connected> {
    const HTTP2: &[u8] = b"h2";
    const HTTP1: &[u8] = b"http/1.1";

    if !origin.is_tls {
        let chose_http2 = false;
        return Ok(Connected { conn, chose_http2 });
    }
    let mut owned = Owned::new(&conn);
    let config = options
        .tls
        .clone()
        .map_or_else(tls::ClientConfig::system, Ok)?;
    let config = match config.alpn() {
        _ if !offer_http2 => config.with_alpn([HTTP1]),
        [] => config.with_alpn([HTTP2, HTTP1]),
        _ => config,
    };
    let conn = tls::client(conn, config, origin.host())?;
    handshake(ctx, &conn, options.tls_handshake_timeout)?;
    owned.release();
    let protocol = conn
        .connection_state()
        .and_then(|state| state.negotiated_protocol());
    Ok(Connected {
        chose_http2: protocol == Some(HTTP2),
        conn: DynConn::new(conn),
    })
}

#[cfg(feature = "tls")]
fn handshake(ctx: &Context, conn: &tls::TlsConn, timeout: Option<Duration>) -> Result<()> {
    let (limited, _) = ctx.with_deadline(timeout.and_then(crate::time::from_now));
    conn.handshake_context(&limited).map_err(|error| {
        if limited.err().is_some() && ctx.err().is_none() {
            Failure::HandshakeTimeout.into()
        } else if error
            .downcast_ref()
            .is_some_and(tls::RecordHeaderError::looks_like_http)
        {
            Failure::NotTls.into()
        } else {
            error.into()
        }
    })
}

/// An origin with TLS has been refused before it is dialled.
#[cfg(not(feature = "tls"))]
fn secure(_: &Context, _: &Options, conn: DynConn, _: &Origin, _: bool) -> Result<Connected> {
    let chose_http2 = false;
    Ok(Connected { conn, chose_http2 })
}
