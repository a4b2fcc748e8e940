//! `ReverseProxy`, a handler that passes each request on to another server.

use std::borrow::Cow;
use std::io::{BufRead, Write};
use std::sync::Arc;
use std::{fmt, mem};

use http::header::{
    CONNECTION, CONTENT_LENGTH, CONTENT_TYPE, FORWARDED, HOST, PROXY_AUTHENTICATE,
    PROXY_AUTHORIZATION, TE, TRAILER, UPGRADE,
};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri};

use super::client::Origin;
use super::fields::{has_token, items, join_cookies, remove_conn_fields};
use super::{
    Client, Error, Handler, Request, Response, ResponseWriter, Result, RoundTripper, error, url,
};
use crate::context::{self, Context};
use crate::io::copy_bidirectional;
use crate::net::Addr;

static FORWARDED_FOR: HeaderName = HeaderName::from_static("x-forwarded-for");
static FORWARDED_HOST: HeaderName = HeaderName::from_static("x-forwarded-host");
static FORWARDED_PROTO: HeaderName = HeaderName::from_static("x-forwarded-proto");

type Rewrite = dyn Fn(&Request, &mut Request) -> Result<()> + Send + Sync;
type Modify = dyn Fn(&Request, &mut Response) -> Result<()> + Send + Sync;
type OnError = dyn Fn(&mut ResponseWriter, &mut Request, Error) -> Result<()> + Send + Sync;

/// A [`Handler`] that sends each request to another server, and relays the response. It is Go's
/// `httputil.ReverseProxy`.
///
/// ```
/// use gonet::http::{self, ReverseProxy, httptest};
/// use std::io::Write;
///
/// let backend = httptest::Server::new(http::handler_func(|w, r| {
///     Ok(write!(w, "{} for {}", r.uri(), r.headers()["x-forwarded-for"].to_str()?)?)
/// }))?;
/// let front = httptest::Server::new(ReverseProxy::new(&format!("{}/v1", backend.url()))?)?;
///
/// let mut response = http::get(&format!("{}/users?page=2", front.url()))?;
/// assert_eq!(std::io::read_to_string(response.body())?, "/v1/users?page=2 for 127.0.0.1");
/// # Ok::<(), http::Error>(())
/// ```
///
/// - **Bodies are streamed** both ways at once, with their trailers. Each piece of a response is
///   flushed as it arrives. If the response is cut short, so is the client's.
/// - **Hop-by-hop fields are removed** both ways, with those that `Connection` names.
/// - **`X-Forwarded-For`, `X-Forwarded-Host` and `X-Forwarded-Proto` are set** from the request. The
///   client's own, and `Forwarded`, are dropped, since it can forge them. Behind a proxy that you
///   trust, copy them back in [`rewrite`](Self::rewrite).
/// - **An upgrade**, such as to a WebSocket, is relayed until both sides have finished.
/// - **The request's context** governs the call, so the server learns when the client has left.
///
/// As in Go, a field that both middleware and the target's response set is sent with both values.
/// Remove the target's in [`modify_response`](Self::modify_response).
///
/// Informational responses, such as 103, are not relayed. `CONNECT` is refused with a 405.
#[derive(Clone)]
#[must_use = "a proxy does nothing until a server is given it"]
pub struct ReverseProxy {
    target: Uri,
    client: Arc<dyn RoundTripper>,
    preserve_host: bool,
    rewrite: Option<Arc<Rewrite>>,
    modify: Option<Arc<Modify>>,
    on_error: Arc<OnError>,
}

impl ReverseProxy {
    /// A proxy to `target`, whose path and query go in front of those of each request.
    ///
    /// As in Go, the request's path is not cleaned, so a `..` in it can lead out of the target's
    /// path. A [`ServeMux`](super::ServeMux) in front redirects such a request, unless the dots are
    /// escaped.
    ///
    /// # Errors
    ///
    /// `target` is not an `http` or `https` URL.
    #[doc(alias("NewSingleHostReverseProxy", "SetURL", "SetXForwarded"))]
    pub fn new(target: &str) -> Result<Self> {
        let target = url::parse_target(target)?;
        Origin::of(&target)?;
        Ok(Self {
            target,
            client: Arc::new(Client::new()),
            preserve_host: false,
            rewrite: None,
            modify: None,
            on_error: Arc::new(bad_gateway),
        })
    }

    /// Sends the requests with a [`Client`] of your own, or any other [`RoundTripper`].
    ///
    /// A client's [`timeout`](Client::timeout) would cut a long response short, so a
    /// [`response_header_timeout`](Client::response_header_timeout) usually suits better.
    #[doc(alias = "Transport")]
    pub fn client(mut self, client: impl RoundTripper) -> Self {
        self.client = Arc::new(client);
        self
    }

    /// Whether to pass on the request's `Host`. By default the target's is sent.
    pub fn preserve_host(mut self, enabled: bool) -> Self {
        self.preserve_host = enabled;
        self
    }

    /// Calls `rewrite` with the request that came in and the one that is about to go out, which has
    /// had all of the proxy's own changes. It may change any part, the URL included.
    ///
    /// Servers disagree on what a pair of the query means if it has a semicolon or a malformed
    /// escape, so the target might find a value there that `rewrite` did not. As in Go, a proxy with
    /// this hook drops such pairs first.
    #[doc(alias("Rewrite", "Director", "ProxyRequest"))]
    pub fn rewrite(
        mut self,
        rewrite: impl Fn(&Request, &mut Request) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.rewrite = Some(Arc::new(rewrite));
        self
    }

    /// Calls `modify` with the request that came in and the response, before that is relayed. If it
    /// replaces the body, the `Content-Length` is corrected.
    #[doc(alias = "ModifyResponse")]
    pub fn modify_response(
        mut self,
        modify: impl Fn(&Request, &mut Response) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.modify = Some(Arc::new(modify));
        self
    }

    /// Has `handle` answer if the server gives no response, or if one of the other hooks fails. The
    /// default writes the error to standard error and answers 502. If the client has left, or its
    /// body was [too long](Request::limit_body) or too slow, the default returns the error instead.
    #[doc(alias("ErrorHandler", "ErrorLog"))]
    pub fn error_handler(
        mut self,
        handle: impl Fn(&mut ResponseWriter, &mut Request, Error) -> Result<()> + Send + Sync + 'static,
    ) -> Self {
        self.on_error = Arc::new(handle);
        self
    }

    /// The response to relay. Nothing has been written to the client yet.
    fn fetch(&self, r: &mut Request) -> Result<Response> {
        let mut outgoing = self.outgoing(r)?;
        if let Some(rewrite) = &self.rewrite {
            rewrite(r, &mut outgoing)?;
        }
        let offered = upgrade_of(outgoing.headers()).cloned();
        let mut response = self.client.round_trip(outgoing)?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            check_upgrade(offered.as_ref(), upgrade_of(response.headers()))?;
        } else {
            remove_hop_by_hop(response.headers_mut());
        }
        if let Some(modify) = &self.modify {
            modify(r, &mut response)?;
            if r.method() != Method::HEAD {
                match response.body().remaining() {
                    Some(len) => response.headers_mut().insert(CONTENT_LENGTH, len.into()),
                    None => response.headers_mut().remove(CONTENT_LENGTH),
                };
            }
        }
        // The head of a body of known length waits for its first piece anyway, and until then a
        // failure can still be answered with a status.
        if response.body().remaining().is_some() {
            response.body().fill_buf()?;
        }
        Ok(response)
    }

    fn outgoing(&self, r: &mut Request) -> Result<Request> {
        let mut headers = r.headers().clone();
        remove_hop_by_hop(&mut headers);
        if has_token(r.headers(), TE, "trailers") {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
        if let Some(protocol) = upgrade_of(r.headers()) {
            headers.insert(CONNECTION, HeaderValue::from_static("Upgrade"));
            headers.insert(UPGRADE, protocol.clone());
        }
        join_cookies(&mut headers);
        let host = HeaderValue::from_str(r.host())?;
        match self.preserve_host {
            true => headers.insert(HOST, host.clone()),
            false => headers.remove(HOST),
        };
        set_forwarded(&mut headers, r, host)?;

        let mut outgoing = http::Request::new(mem::take(r.body()));
        *outgoing.method_mut() = r.method().clone();
        *outgoing.uri_mut() = self.target_of(r.uri())?;
        *outgoing.headers_mut() = headers;
        Ok(Request::from(outgoing).with_context(r.context()))
    }

    /// The proxy's target, followed by the path and the query of `asked`.
    fn target_of(&self, asked: &Uri) -> Result<Uri> {
        let target = &self.target;
        let is_dropped = |pair: &str| {
            self.rewrite.is_some() && (pair.contains(';') || url::check_escapes(pair).is_err())
        };
        let mut query = Cow::from(asked.query().unwrap_or_default());
        let is_filtered = is_dropped(&query);
        if is_filtered {
            let pairs = query.split('&').filter(|pair| !is_dropped(pair));
            query = Vec::from_iter(pairs).join("&").into();
        }
        let mut parts = target.clone().into_parts();
        let is_bare = target.path() == "/" && target.query().is_none();
        parts.path_and_query = if is_bare && !is_filtered && asked.path().starts_with('/') {
            asked.path_and_query().cloned()
        } else {
            let base = target.path().strip_suffix('/').unwrap_or(target.path());
            let path = asked.path().strip_prefix('/').unwrap_or(asked.path());
            let queries = [target.query().unwrap_or_default(), &query];
            let query = Vec::from_iter(queries.into_iter().filter(|it| !it.is_empty())).join("&");
            let mark = if query.is_empty() { "" } else { "?" };
            Some(format!("{base}/{path}{mark}{query}").try_into()?)
        };
        Uri::from_parts(parts).map_err(Error::other)
    }
}

impl Handler for ReverseProxy {
    fn serve_http(&self, w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
        if r.method() == Method::CONNECT {
            return error(w, "Method Not Allowed", StatusCode::METHOD_NOT_ALLOWED);
        }
        let mut response = match self.fetch(r) {
            Ok(response) => response,
            Err(error) => return (self.on_error)(w, r, error),
        };
        relay_head(w, &mut response);
        if response.status() != StatusCode::SWITCHING_PROTOCOLS {
            return relay_body(w, response);
        }
        let (server, client) = (response.into_conn()?, w.hijack()?);
        // A client that half-closes as soon as it has the 101 can end the context before the hijack,
        // though it is still there to read.
        let ctx = match r.context().err() {
            Some(context::Error::Canceled) => &Context::background(),
            _ => r.context(),
        };
        // Either side may end such a conn abruptly, and the other is told by its own conn.
        let _ = ctx.run(|| copy_bidirectional(&client, &server));
        let _ = (client.close(), server.close());
        Ok(())
    }
}

impl fmt::Debug for ReverseProxy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ReverseProxy")
            .field("host", &self.target.host())
            .finish_non_exhaustive()
    }
}

/// What the client has caused is left to the server.
fn bad_gateway(w: &mut ResponseWriter, r: &mut Request, error: Error) -> Result<()> {
    if r.is_departure(&error) || error.status().is_client_error() {
        return Err(error);
    }
    // Nor is the target at fault if middleware has cancelled the request.
    if !(error.is_canceled() && r.context().err().is_some()) {
        let _ = writeln!(std::io::stderr(), "http: proxy error: {error}");
    }
    w.write_header(StatusCode::BAD_GATEWAY);
    Ok(())
}

fn relay_head(w: &mut ResponseWriter, response: &mut Response) {
    let mut headers = mem::take(response.headers_mut());
    if headers.contains_key(TRAILER) {
        // HTTP/1.1 has trailers only after a body of no declared length.
        headers.remove(CONTENT_LENGTH);
    }
    for (name, value) in &*w.headers_mut() {
        headers.append(name, value.clone());
    }
    // The empty value keeps the server from adding a type that it has guessed.
    headers
        .entry(CONTENT_TYPE)
        .or_insert(HeaderValue::from_static(""));
    *w.headers_mut() = headers;
    w.write_header(response.status());
}

fn relay_body(w: &mut ResponseWriter, response: Response) -> Result<()> {
    let mut body = response.into_body();
    if body.remaining().is_none() {
        w.flush()?;
    }
    while let Some(chunk) = body.next_chunk()? {
        w.write_bytes(chunk)?;
        if body.remaining() != Some(0) {
            w.flush()?;
        }
    }
    if let Some(trailers) = body.trailers() {
        w.trailers_mut().extend(trailers.clone());
    }
    Ok(())
}

/// Removes the fields that are about one conn or for one proxy, with those that `Connection` names.
fn remove_hop_by_hop(headers: &mut HeaderMap) {
    let named = items(headers, CONNECTION).filter_map(|name| HeaderName::from_bytes(name).ok());
    for name in Vec::from_iter(named) {
        headers.remove(name);
    }
    remove_conn_fields(headers);
    headers.remove(PROXY_AUTHENTICATE);
    headers.remove(PROXY_AUTHORIZATION);
}

fn set_forwarded(headers: &mut HeaderMap, r: &Request, host: HeaderValue) -> Result<()> {
    headers.remove(FORWARDED);
    match r.remote_addr() {
        Addr::Tcp(client) => {
            let ip = client.ip().to_canonical().to_string();
            headers.insert(&FORWARDED_FOR, ip.try_into()?)
        }
        _ => headers.remove(&FORWARDED_FOR),
    };
    headers.insert(&FORWARDED_HOST, host);
    #[cfg(feature = "tls")]
    let scheme = if r.tls().is_some() { "https" } else { "http" };
    #[cfg(not(feature = "tls"))]
    let scheme = "http";
    headers.insert(&FORWARDED_PROTO, HeaderValue::from_static(scheme));
    Ok(())
}

/// The protocols that a message asks or agrees to switch to.
fn upgrade_of(headers: &HeaderMap) -> Option<&HeaderValue> {
    // After a switch to HTTP/2, the client could send the server requests that the proxy never sees.
    let is_relayed =
        |_: &_| has_token(headers, CONNECTION, "upgrade") && !has_token(headers, UPGRADE, "h2c");
    headers.get(UPGRADE).filter(is_relayed)
}

fn check_upgrade(offered: Option<&HeaderValue>, chosen: Option<&HeaderValue>) -> Result<()> {
    let [offered, chosen] = [offered, chosen].map(|value| value.and_then(|it| it.to_str().ok()));
    let (offered, chosen) = (offered.unwrap_or_default(), chosen.unwrap_or_default());
    let is_offered = offered
        .split(',')
        .any(|it| it.trim().eq_ignore_ascii_case(chosen));
    if is_offered && !chosen.is_empty() {
        return Ok(());
    }
    Err(Error::other(format!(
        "backend tried to switch protocol {chosen:?} when {offered:?} was requested"
    )))
}
