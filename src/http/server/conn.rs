//! A conn's task: choosing the protocol, and closing.

use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Duration;

use super::config::Config;
use super::dispatch::{Dispatcher, Ending};
use super::lifecycle::{Count, Lifecycle};
use super::{http1, http2};
use crate::http::request::ConnInfo;
use crate::http::timer::Timer;
use crate::http::wire::Wire;
use crate::net::{self, DynConn};
use crate::time;
#[cfg(feature = "tls")]
use crate::tls::{RecordHeaderError, TlsConn};

/// How long a client that is still sending has to read the last response, and close.
const LINGER: Duration = Duration::from_millis(500);
/// How long the end of a TLS stream waits for room in the socket.
const CLOSE_NOTIFY_TIMEOUT: Duration = Duration::from_secs(5);

enum Protocol {
    Http1,
    Http2,
}

/// The task that serves `conn`. The server counts it from this call, not from its first poll.
pub(super) fn serve(
    conn: DynConn,
    config: &Arc<Config>,
    lifecycle: &Arc<Lifecycle>,
) -> impl Future<Output = ()> + Send + 'static {
    let open = Count::new(&lifecycle.open);
    let dispatcher = Dispatcher {
        config: Arc::clone(config),
        lifecycle: Arc::clone(lifecycle),
        conn_info: Arc::new(ConnInfo {
            local_addr: conn.local_addr(),
            remote_addr: conn.remote_addr(),
            #[cfg(feature = "tls")]
            tls: None,
            context: config.base_context.clone(),
            shutdown: lifecycle.stopping().clone(),
        }),
        busy: Count::new(&lifecycle.busy),
        unstarted: 0.into(),
    };
    let lifecycle = Arc::clone(lifecycle);
    async move {
        let task = poll_fn(|cx| Poll::Ready(cx.waker().clone())).await;
        let _watching = lifecycle.watch(task.clone());
        let wire = Arc::new(Wire::new(conn.clone()));
        let mut dispatcher = Arc::new(dispatcher);
        let ending = converse(&mut dispatcher, &conn, &wire, &task).await;
        // The client learns of a failure here by itself, and nobody else needs to.
        match ending {
            Ending::Hijack => dispatcher.busy.release(),
            Ending::Reset => drop(conn.abort()),
            Ending::Cut => drop(transport(&conn).close()),
            Ending::Close if negotiated_http2(&conn).is_none() => drop(conn.close()),
            Ending::Close | Ending::Linger => {
                linger(&wire, &lifecycle, matches!(ending, Ending::Linger)).await;
                drop(transport(&conn).close());
            }
        }
        drop(open);
    }
}

async fn converse(
    dispatcher: &mut Arc<Dispatcher>,
    conn: &DynConn,
    wire: &Arc<Wire>,
    task: &Waker,
) -> Ending {
    let (start, timer) = (time::now(), &mut Timer::default());
    let deadline = dispatcher.config.head_deadline(start);
    let detected = poll_fn(
        |cx| match poll_protocol(&dispatcher.config, conn, wire, cx) {
            Poll::Pending => {
                (dispatcher.lifecycle.poll_deadline(timer, deadline, cx)).map(|()| Ok(None))
            }
            ready => ready,
        },
    );
    match detected.await {
        Ok(Some(protocol)) => {
            #[cfg(feature = "tls")]
            if let Some(dispatcher) = Arc::get_mut(dispatcher) {
                let state = conn.downcast_ref().and_then(TlsConn::connection_state);
                Arc::make_mut(&mut dispatcher.conn_info).tls = state.cloned().map(Arc::new);
            }
            match protocol {
                Protocol::Http1 => http1::serve(dispatcher, wire, task, timer, start).await,
                // Its state is large, and the task would otherwise be as large for every conn.
                Protocol::Http2 => {
                    Box::pin(http2::serve(dispatcher, wire, task, timer, start)).await
                }
            }
        }
        Ok(None) => Ending::Cut,
        #[cfg(feature = "tls")]
        Err(error) => Box::pin(report_handshake(dispatcher, conn, error)).await,
        #[cfg(not(feature = "tls"))]
        Err(_) => Ending::Cut,
    }
}

/// Ready once the client has sent enough to show what it speaks. The first read of a TLS conn also
/// does its handshake.
fn poll_protocol(
    config: &Config,
    conn: &DynConn,
    wire: &Wire,
    cx: &mut Context<'_>,
) -> Poll<net::Result<Option<Protocol>>> {
    if !ready!(wire.poll_peek(cx, |unread| !unread.is_empty()))? {
        return Poll::Ready(Ok(None));
    }
    let mut is_http2 = false;
    match negotiated_http2(conn) {
        Some(negotiated) => is_http2 = negotiated,
        None if config.unencrypted_http2 => {
            ready!(wire.poll_peek(cx, |unread| {
                is_http2 = unread.starts_with(http2::PREFACE);
                is_http2 || !http2::PREFACE.starts_with(unread)
            }))?;
        }
        None => {}
    }
    Poll::Ready(Ok(Some(if is_http2 {
        Protocol::Http2
    } else {
        Protocol::Http1
    })))
}

/// Ends the outgoing stream. If the client may be sending, or has had time to begin, this then
/// discards what comes until the client closes.
async fn linger(wire: &Wire, lifecycle: &Lifecycle, mut may_be_sending: bool) {
    let shut = lifecycle.within(CLOSE_NOTIFY_TIMEOUT, |cx| {
        let shut = wire.poll_close_write(cx);
        may_be_sending |= shut.is_pending();
        shut
    });
    if matches!(shut.await, Some(Ok(()))) && may_be_sending {
        let discard = |cx: &mut Context<'_>| {
            while !ready!(wire.poll_chunk(cx, usize::MAX))?.is_empty() {}
            Poll::Ready(net::Result::Ok(()))
        };
        lifecycle.within(LINGER, discard).await;
    }
}

/// Whether ALPN chose HTTP/2, or `None` if the conn is not TLS.
#[cfg_attr(not(feature = "tls"), expect(unused_variables))]
fn negotiated_http2(conn: &DynConn) -> Option<bool> {
    #[cfg(feature = "tls")]
    if let Some(state) = conn.downcast_ref().and_then(TlsConn::connection_state) {
        return Some(state.negotiated_protocol() == Some(b"h2"));
    }
    None
}

/// The conn beneath TLS, whose close never waits and does not mark what was sent as complete.
fn transport(conn: &DynConn) -> &DynConn {
    #[cfg(feature = "tls")]
    if let Some(tls) = conn.downcast_ref::<TlsConn>() {
        return tls.net_conn();
    }
    conn
}

/// Logs a failed handshake, and answers a client that has sent plain HTTP.
#[cfg(feature = "tls")]
async fn report_handshake(dispatcher: &Dispatcher, conn: &DynConn, error: net::Error) -> Ending {
    const REPLY: &[u8] =
        b"HTTP/1.0 400 Bad Request\r\n\r\nClient sent an HTTP request to an HTTPS server.\n";
    let is_handshaking = |tls: &TlsConn| tls.connection_state().is_none();
    // Health checks connect and close without sending anything, which is not worth logging.
    if !conn.downcast_ref().is_some_and(is_handshaking)
        || error.kind() != std::io::ErrorKind::InvalidData
    {
        return Ending::Cut;
    }
    let is_http = error
        .downcast_ref()
        .is_some_and(RecordHeaderError::looks_like_http);
    let client = &dispatcher.conn_info.remote_addr;
    dispatcher.config.log_later(
        error.into(),
        format_args!("TLS handshake error from {client}"),
    );
    let plain = Wire::new(transport(conn).clone());
    if is_http {
        // Nothing has been sent, so there is room for it.
        let _ = poll_fn(|cx| plain.poll_write(cx, REPLY)).await;
    }
    linger(&plain, &dispatcher.lifecycle, true).await;
    Ending::Cut
}
