//! Running a request's handler on a goroutine, and dealing with its failure.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::SystemTime;

use http::header::{CONNECTION, EXPECT, HOST};
use http::request::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri, Version};
use httpdate::HttpDate;

use super::config::Config;
use super::lifecycle::{Count, Lifecycle};
use crate::http::exchange::{Exchange, Output};
use crate::http::handler::recover;
use crate::http::request::ConnInfo;
use crate::http::{Body, Error, Request, ResponseWriter, Result, reply};
use crate::runtime::Builder;

/// What a conn's task shares with the goroutines of its handlers.
pub(super) struct Dispatcher {
    pub(super) config: Arc<Config>,
    pub(super) lifecycle: Arc<Lifecycle>,
    pub(super) conn_info: Arc<ConnInfo>,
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
    /// A response may be incomplete, which its framing shows.
    Cut,
    /// A response is incomplete, and a plain close would look like its end.
    Reset,
    /// The handler has taken the conn.
    Hijack,
}

/// Why a request gets no handler, as its client is told.
#[derive(Clone, Copy, Debug, thiserror::Error)]
#[error("{status}: {reason}")]
pub(super) struct Refusal {
    pub(super) status: StatusCode,
    pub(super) reason: &'static str,
}

impl Refusal {
    pub(super) const fn bad_request(reason: &'static str) -> Self {
        let status = StatusCode::BAD_REQUEST;
        Self { status, reason }
    }
}

impl Dispatcher {
    /// Starts the handler. Whatever happens, `exchange` is finished in the end.
    pub(super) fn start(self: &Arc<Self>, head: Parts, body: Body, exchange: Arc<Exchange>) {
        let route = self.config.routes.site_of(&head.method, head.uri.path());
        exchange.set_route((&head.method, head.uri.host(), head.uri.path()));
        // Each move of a request would take room on the stack, which a handler that waits keeps.
        let request = Box::new(Request::received(
            head,
            body,
            exchange.clone(),
            self.conn_info.clone(),
        ));
        let (this, shared) = (Arc::clone(self), Arc::clone(&exchange));
        let is_head = request.method() == Method::HEAD;
        self.unstarted.fetch_add(1, Relaxed);
        let builder = Builder::new().site(route);
        if let Err(error) = builder.go(move || this.run(request, &shared)) {
            self.unstarted.fetch_sub(1, Relaxed);
            let client = &self.conn_info.remote_addr;
            self.config
                .log_later(error.into(), format_args!("cannot serve {client}"));
            exchange.refuse(unavailable(is_head));
        }
    }

    fn run(&self, mut r: Box<Request>, exchange: &Arc<Exchange>) {
        self.unstarted.fetch_sub(1, Relaxed);
        let mut w = ResponseWriter::new(Arc::clone(exchange), &r);
        let request_line = (r.method().clone(), r.uri().clone(), r.version());
        let served = recover(|| {
            let served = self.serve(&mut w, &mut r);
            drop(r);
            served
        });
        self.conclude(served, &mut w, &request_line, exchange);
    }

    /// Ends the response of a handler that has returned. Inlined, its frame would lie under the handler's.
    #[inline(never)]
    fn conclude(
        &self,
        served: Result<()>,
        w: &mut ResponseWriter,
        (method, uri, version): &(Method, Uri, Version),
        exchange: &Exchange,
    ) {
        let log = |error| {
            // The query is left out, since it often holds credentials.
            let (path, client) = (uri.path(), &self.conn_info.remote_addr);
            self.config
                .log(error, format_args!("{method} {path} from {client}"));
        };
        let mut is_logged = false;
        let rest = served.and_then(|()| recover(|| w.finish()));
        let last = rest.map(Some).unwrap_or_else(|error| {
            let answer = answer_failure(w, &error, *version);
            // Clients leave all the time, and a handler that passes that on has not failed.
            if !exchange.is_departure(&error) && !error.is_refusal() {
                log(error);
                is_logged = true;
            }
            answer
        });
        if let Err(cause) = exchange.finish(last.filter(|_| !w.is_hijacked()))
            && !is_logged
            && !exchange.is_departure(&cause)
        {
            log(cause.prefixed("response aborted"));
        }
    }

    fn serve(&self, w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
        if let Err(refusal) = check(r) {
            // Over HTTP/2, one bad request casts no doubt on where the next begins.
            if r.version() < Version::HTTP_2 {
                let close = HeaderValue::from_static("close");
                w.headers_mut().insert(CONNECTION, close);
            }
            return reply::error(w, refusal, refusal.status);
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
fn check(r: &Request) -> std::result::Result<(), Refusal> {
    let bad_request = |reason| Err(Refusal::bad_request(reason));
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
    let mut expectations = headers.get_all(EXPECT).into_iter();
    if !expectations.all(|it| it.is_empty() || is_continue(it)) {
        return Err(Refusal {
            status: StatusCode::EXPECTATION_FAILED,
            reason: "unsupported expectation",
        });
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

/// The response to a request whose handler has no stack.
fn unavailable(is_head: bool) -> Output<'static> {
    let (mut w, status) = (ResponseWriter::recorder(), StatusCode::SERVICE_UNAVAILABLE);
    let output = reply::error(&mut w, status, status).and_then(|()| w.finish());
    let mut output = output.expect("a recorder takes any reply");
    if is_head {
        output.data.clear();
    }
    output
}

/// What is left to send after a handler has failed with `error`, or `None` to abort the response.
fn answer_failure(
    w: &mut ResponseWriter,
    error: &Error,
    version: Version,
) -> Option<Output<'static>> {
    if !w.has_error_reply() {
        w.reset().then_some(())?;
        let status = error.status();
        // The server will not wait for the rest of the body.
        if status == StatusCode::REQUEST_TIMEOUT && version < Version::HTTP_2 {
            let close = HeaderValue::from_static("close");
            w.headers_mut().insert(CONNECTION, close);
        }
        reply::error(w, status, status).ok()?;
    }
    w.finish().ok()
}

/// The value of the `Date` field, which each thread formats once a second.
pub(super) fn date() -> HeaderValue {
    thread_local!(static CACHE: RefCell<Option<(u64, HeaderValue)>> = const { RefCell::new(None) });
    let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
    let second = now
        .duration_since(SystemTime::UNIX_EPOCH)
        .unwrap_or_default()
        .as_secs();
    CACHE.with_borrow_mut(|cache| match cache {
        Some((cached, value)) if *cached == second => value.clone(),
        _ => {
            let text = HttpDate::from(now).to_string();
            let value = HeaderValue::try_from(text).expect("a date is ASCII");
            cache.insert((second, value)).1.clone()
        }
    })
}
