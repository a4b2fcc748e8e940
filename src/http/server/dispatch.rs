//! Running a request's handler on a goroutine, and dealing with its failure.

use std::any::Any;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use http::header::{CONNECTION, EXPECT, HOST, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};

use super::config::Config;
use super::lifecycle::{Count, Lifecycle};
use crate::http::exchange::{Exchange, Output, Then, timeout};
use crate::http::request::Origin;
use crate::http::{Body, Error, Request, ResponseWriter, Result, reply};
use crate::runtime::Builder;

/// What a conn's task shares with the goroutines of its handlers.
pub(super) struct Dispatcher {
    pub(super) config: Arc<Config>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) origin: Arc<Origin>,
    /// A shutdown waits for the task and the handlers, until the conn is hijacked.
    pub(super) busy: Count,
    /// How many handlers have been spawned and have yet to run. It is only a hint.
    pub(super) unstarted: AtomicUsize,
}

/// How a conn's task ends.
pub(super) enum Ending {
    /// Everything that was sent or received is whole.
    Close,
    /// The client may still be sending, so a close could reset the conn and destroy the response.
    Linger,
    /// Like `Linger`, for an HTTP/2 client, which sends frames for as long as it is still reading.
    Drain,
    /// A response may be incomplete, which its framing shows.
    Cut,
    /// A response is incomplete, and a plain close would look like its end.
    Reset,
    /// The handler takes the conn.
    Hijack(Arc<Exchange>),
}

impl Dispatcher {
    /// Starts the handler. Whatever happens, `exchange` is finished in the end.
    pub(super) fn start(self: &Arc<Self>, head: Parts, body: Body, exchange: &Arc<Exchange>) {
        let request = Request::received(head, body, exchange.clone(), self.origin.clone());
        let (this, shared) = (Arc::clone(self), Arc::clone(exchange));
        self.unstarted.fetch_add(1, Relaxed);
        if let Err(error) = Builder::new().go(move || this.run(request, &shared)) {
            self.unstarted.fetch_sub(1, Relaxed);
            let client = &self.origin.remote_addr;
            self.config
                .log(error.into(), format_args!("cannot serve {client}"));
            let mut w = ResponseWriter::recorder();
            let refused = refuse(&mut w, StatusCode::SERVICE_UNAVAILABLE, None);
            exchange.finish(
                refused
                    .and_then(|()| w.finish())
                    .unwrap_or_else(|_| abort()),
            );
        }
    }

    fn run(&self, mut r: Request, exchange: &Arc<Exchange>) {
        self.unstarted.fetch_sub(1, Relaxed);
        let mut w = ResponseWriter::new(Arc::clone(exchange), &r);
        let (method, uri, version) = (r.method().clone(), r.uri().clone(), r.version());
        let served = panic::catch_unwind(AssertUnwindSafe(|| {
            let served = self.serve(&mut w, &mut r);
            drop(r);
            served.and_then(|()| w.finish())
        }));
        let served = served.unwrap_or_else(|payload| Err(from_panic(&*payload)));
        let log = |error| {
            // The query is left out, since it often holds credentials.
            let (path, client) = (uri.path(), &self.origin.remote_addr);
            self.config
                .log(error, format_args!("{method} {path} from {client}"));
        };
        let mut is_logged = false;
        let output = served.unwrap_or_else(|error| {
            let answer = answer_failure(&mut w, &error, version);
            // Clients leave all the time, and a handler that passes that on has not failed.
            if !exchange.is_departure(&error) {
                log(error);
                is_logged = true;
            }
            answer.unwrap_or_else(abort)
        });
        if let Some(cause) = exchange.finish(output)
            && !is_logged
            && !w.is_hijacked()
        {
            log(cause.prefixed("response aborted"));
        }
    }

    /// Logs a response whose write deadline passed after its handler had returned.
    pub(super) fn log_late_response(&self) {
        let client = &self.origin.remote_addr;
        self.config
            .log(timeout(), format_args!("response to {client} aborted"));
    }

    fn serve(&self, w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
        if let Err((status, reason)) = check(r) {
            // Over HTTP/2, one bad request casts no doubt on where the next begins.
            if r.version() < Version::HTTP_2 {
                let close = HeaderValue::from_static("close");
                w.headers_mut().insert(CONNECTION, close);
            }
            return refuse(w, status, Some(reason));
        }
        // `OPTIONS *` asks about the server, not about any resource of a handler's.
        if r.method() == Method::OPTIONS && r.uri().path() == "*" {
            return Ok(());
        }
        self.config.handler.serve_http(w, r)
    }
}

pub(super) fn expects_continue(headers: &HeaderMap) -> bool {
    headers.get(EXPECT).is_some_and(is_continue)
}

fn is_continue(expectation: &HeaderValue) -> bool {
    expectation.as_bytes().eq_ignore_ascii_case(b"100-continue")
}

/// Finds what the parsers accept and RFC 9112 tells a server to refuse.
fn check(r: &Request) -> std::result::Result<(), (StatusCode, &'static str)> {
    let bad_request = |reason| Err((StatusCode::BAD_REQUEST, reason));
    let (headers, uri) = (r.headers(), r.uri());
    let mut hosts = headers.get_all(HOST).into_iter();
    match (hosts.next(), hosts.next()) {
        (Some(_), Some(_)) => return bad_request("too many Host headers"),
        (Some(host), None) if !is_valid_host(host) => return bad_request("malformed Host header"),
        (None, _) if r.version() == Version::HTTP_11 && r.method() != Method::CONNECT => {
            return bad_request("missing required Host header");
        }
        _ => {}
    }
    if uri.path_and_query().is_none() && r.method() != Method::CONNECT {
        return bad_request("malformed request target");
    }
    let mut codings = headers.get_all(TRANSFER_ENCODING).into_iter();
    let is_chunked = |coding: &HeaderValue| coding.as_bytes().eq_ignore_ascii_case(b"chunked");
    if !codings.next().is_none_or(is_chunked) || codings.next().is_some() {
        return Err((StatusCode::NOT_IMPLEMENTED, "unsupported transfer encoding"));
    }
    if !headers.get_all(EXPECT).into_iter().all(is_continue) {
        return Err((StatusCode::EXPECTATION_FAILED, "unsupported expectation"));
    }
    Ok(())
}

/// Whether `host` has only the characters that RFC 3986 allows in a host and a port.
fn is_valid_host(host: &HeaderValue) -> bool {
    let is_allowed = |byte: &u8| {
        matches!(byte, b'0'..=b'9' | b'a'..=b'z' | b'A'..=b'Z' | b'.' | b':' | b'-')
            || b"[]_~%!$&'()*+,;=".contains(byte)
    };
    host.as_bytes().iter().all(is_allowed)
}

fn refuse(w: &mut ResponseWriter, status: StatusCode, reason: Option<&str>) -> Result<()> {
    match reason {
        Some(reason) => reply::error(w, format_args!("{status}: {reason}"), status),
        None => reply::error(w, status, status),
    }
}

/// What is left to send after a handler has failed with `error`, or `None` to abort the response.
fn answer_failure(w: &mut ResponseWriter, error: &Error, version: Version) -> Option<Output> {
    if !w.has_error_reply() {
        w.reset().then_some(())?;
        let status = error.status();
        // The server will not wait for the rest of the body.
        if status == StatusCode::REQUEST_TIMEOUT && version < Version::HTTP_2 {
            let close = HeaderValue::from_static("close");
            w.headers_mut().insert(CONNECTION, close);
        }
        refuse(w, status, None).ok()?;
    }
    w.finish().ok()
}

fn abort() -> Output {
    Output {
        then: Then::Abort,
        ..Output::default()
    }
}

fn from_panic(payload: &(dyn Any + Send)) -> Error {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    match formatted.or_else(|| payload.downcast_ref::<&str>().copied()) {
        Some(message) => Error::other(format!("panic: {message}")),
        None => Error::other("panic"),
    }
}
