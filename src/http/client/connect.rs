//! Dialling a server: through a proxy if there is one, and with TLS if the URL asks for it.

use std::sync::Arc;
use std::task::Waker;
use std::time::Duration;

use http::HeaderValue;
use http::header::{HOST, PROXY_AUTHORIZATION, USER_AGENT};

use super::conn::{self, Options, Owned, Security};
use super::failure::Failure;
use super::http1::Http1Conn;
use super::http2::Http2Conn;
use super::origin::Origin;
use super::proxy::{Hop, socks_tunnel};
use super::upload::{Call, Timeouts};
use crate::context::Context;
use crate::http::{Body, Result};
use crate::net::{self, DynConn};
#[cfg(feature = "tls")]
use crate::tls;

/// How long a proxy may take to open a tunnel.
const TUNNEL_TIMEOUT: Duration = Duration::from_secs(60);

/// The requests that can share a conn.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct PoolKey {
    pub(super) origin: Origin,
    pub(super) allows_http2: bool,
}

pub(super) enum NewConn {
    Http1(Box<Http1Conn>),
    Http2(Arc<Http2Conn>),
}

/// Makes a conn, which wakes `watcher` when the pool should look at it. It does not depend on `ctx`
/// once it is made.
pub(super) fn connect(
    ctx: &Context,
    options: &Arc<Options>,
    key: &PoolKey,
    watcher: Waker,
) -> Result<NewConn> {
    let origin = &key.origin;
    let hop = options.proxy.hop_for(origin)?;
    #[cfg(not(feature = "tls"))]
    if origin.is_tls || hop.is_some_and(|hop| hop.origin.is_tls) {
        return Err(Failure::NoTls.into());
    }
    let conn = match hop {
        Some(hop) => {
            through(ctx, options, hop, origin).map_err(|it| it.prefixed("proxyconnect"))?
        }
        None => options.dial.dial(ctx, "tcp", &origin.address())?,
    };
    let (conn, security) = secure(ctx, options, conn, origin, key.allows_http2)?;
    let is_http2 = match origin.is_tls {
        true => security.has_chosen_http2,
        false => key.allows_http2 && options.unencrypted_http2,
    };
    Ok(match is_http2 {
        true => NewConn::Http2(Http2Conn::new(ctx, conn, security, options, watcher)?),
        false => NewConn::Http1(Http1Conn::new(conn, security, options, watcher)),
    })
}

/// A conn to a proxy, which has made it a tunnel to `origin` unless it forwards the requests.
fn through(ctx: &Context, options: &Arc<Options>, hop: &Hop, origin: &Origin) -> Result<DynConn> {
    let conn = options.dial.dial(ctx, "tcp", &hop.origin.address())?;
    let (conn, _) = secure(ctx, options, conn, &hop.origin, false)?;
    if hop.forwards(origin) {
        return Ok(conn);
    }
    let (ctx, _) = ctx.with_timeout(TUNNEL_TIMEOUT);
    if !hop.is_socks {
        return http_tunnel(ctx, options, conn, hop, origin);
    }
    let mut owned = Owned::new(&conn);
    ctx.run(|| socks_tunnel(&conn, hop.credentials.as_ref(), origin))?;
    owned.release();
    Ok(conn)
}

fn http_tunnel(
    ctx: Context,
    options: &Arc<Options>,
    conn: DynConn,
    hop: &Hop,
    origin: &Origin,
) -> Result<DynConn> {
    let conn = Http1Conn::new(conn, Security::default(), options, Waker::noop().clone());
    let target = net::join_host_port(origin.host(), origin.port);
    let mut request = http::Request::connect(&target)
        .header(HOST, target)
        .body(())?;
    let headers = request.headers_mut();
    headers.insert(USER_AGENT, HeaderValue::from_static(conn::USER_AGENT));
    headers.extend(options.proxy.connect_headers.clone());
    if let Some(credentials) = &hop.credentials {
        headers.insert(PROXY_AUTHORIZATION, credentials.basic());
    }
    let mut call = Call::new(ctx, Timeouts::default(), Body::empty(), headers)?;
    let response = conn.exchange(&mut call, request, drop);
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
    allows_http2: bool,
) -> Result<(DynConn, Security)> {
    const HTTP2: &[u8] = b"h2";
    const HTTP1: &[u8] = b"http/1.1";

    if !origin.is_tls {
        return Ok((conn, Security::default()));
    }
    let mut owned = Owned::new(&conn);
    let config = match &options.tls {
        Some(config) => config.clone(),
        None => tls::ClientConfig::system()?,
    };
    let config = match config.alpn() {
        _ if !allows_http2 => config.with_alpn([HTTP1]),
        [] => config.with_alpn([HTTP2, HTTP1]),
        _ => config,
    };
    let conn = tls::client(conn, config, origin.host())?;
    // Many servers end a response by closing, with no `close_notify`. One that is framed and cut
    // short still fails.
    conn.accept_bare_eof();
    handshake(ctx, &conn, options.tls_handshake_timeout)?;
    owned.release();
    let state = conn.connection_state();
    let security = Security {
        has_chosen_http2: state.and_then(|state| state.negotiated_protocol()) == Some(HTTP2),
        tls: state.cloned().map(Arc::new),
    };
    Ok((DynConn::new(conn), security))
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
fn secure(
    _: &Context,
    _: &Options,
    conn: DynConn,
    _: &Origin,
    _: bool,
) -> Result<(DynConn, Security)> {
    Ok((conn, Security::default()))
}
