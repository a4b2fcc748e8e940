//! `Client`: its options, and the calls that send a request.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, RANGE};
use http::{Method, Uri};

use super::gzip;
use super::message::{Additions, Message};
use super::options::Options;
use super::origin::redacted;
use super::proxy::Proxy;
use super::redirect::{Chain, Policy};
use super::response::Response;
use super::transport::Transport;
use super::upload::Payload;
use crate::context::Context;
use crate::http::timer::unless_zero;
use crate::http::{Body, Error, Request, Result, Values};
use crate::net::DialFn;

/// Sends HTTP requests, over conns that it keeps for the next ones. It is Go's `http.Client` and
/// `http.Transport` in one.
///
/// ```
/// use gonet::context::Context;
/// use gonet::http::{self, Client, Method, Request, StatusCode, httptest};
/// use std::time::Duration;
///
/// let server = httptest::Server::new(http::handler_func(|w, r| {
///     std::io::copy(r.body(), w)?;
///     Ok(())
/// }))?;
/// let client = Client::new().timeout(Duration::from_secs(10));
///
/// let (ctx, _cancel) = Context::background().with_cancel();
/// let request = Request::new(Method::PUT, server.url(), "hello")?.with_context(&ctx);
/// let mut response = client.send(request)?;
/// assert_eq!(response.status(), StatusCode::OK);
/// assert_eq!(std::io::read_to_string(response.body())?, "hello");
/// # Ok::<(), http::Error>(())
/// ```
///
/// Make one client and share it, since each new one has its own pool of conns. Clones share the
/// pool, and dropping the last clone closes the idle conns. Setting [`timeout`](Self::timeout),
/// [`response_header_timeout`](Self::response_header_timeout), [`compression`](Self::compression)
/// or [`check_redirect`](Self::check_redirect) on a clone keeps the shared pool. Setting any other
/// option gives the clone a new, empty pool.
///
/// As in Go, a timeout of zero is no timeout.
///
/// With the feature `tls`, `https` URLs work with no set-up, and use HTTP/2 if the server has it.
///
/// # Retries
///
/// A server may close an idle conn just as the client reuses it. So a request that fails on a reused
/// conn, before any of the response has arrived, is sent again on a new conn if:
///
/// - none of it had been written, or
/// - its method is `GET`, `HEAD`, `OPTIONS` or `TRACE`, or
/// - it has an `Idempotency-Key` or `X-Idempotency-Key` field.
///
/// A request that an HTTP/2 server says it has not processed is sent again too. A body that comes
/// from a reader is never sent twice.
///
/// # Redirects
///
/// After a 301, 302 or 303, any method but `HEAD` becomes a `GET` with no body. After a 307 or 308
/// the request is repeated, unless its body came from a reader: that response is returned.
/// Once a redirect leaves the first URL's host and its subdomains, no later request has the
/// `Authorization`, `Proxy-Authorization` or `Cookie` fields. The tenth redirect is an error.
#[doc(alias("Transport", "DefaultTransport"))]
#[derive(Clone)]
#[must_use = "a client does nothing until it is asked to send"]
pub struct Client {
    transport: Arc<Transport>,
    timeout: Option<Duration>,
    head_timeout: Option<Duration>,
    compression: bool,
    redirects: Policy,
}

impl Client {
    /// A client with no [`timeout`](Self::timeout), which uses the proxies that the
    /// [environment](Proxy::from_env) names.
    pub fn new() -> Self {
        Self {
            transport: Transport::new(Options::default()),
            timeout: None,
            head_timeout: None,
            compression: true,
            redirects: Policy::default(),
        }
    }

    /// Limits the whole of each call: dialling, every redirect, and reading the body.
    #[doc(alias = "Timeout")]
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.timeout = unless_zero(timeout);
        self
    }

    /// Limits the wait for the status and header of each response, and not the reading of its body.
    /// There is no limit by default.
    ///
    /// If the request's body comes from a reader, the time starts when that has been read to its end.
    /// Otherwise it starts with the request, and so includes the sending of the body.
    #[doc(alias = "ResponseHeaderTimeout")]
    pub fn response_header_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.head_timeout = unless_zero(timeout);
        self
    }

    /// Whether to ask for gzip and decompress it, which is the default. A request with an
    /// `Accept-Encoding` or a `Range` of its own gets its response as it was sent.
    #[doc(alias("DisableCompression", "gzip"))]
    pub fn compression(mut self, enabled: bool) -> Self {
        self.compression = enabled;
        self
    }

    /// Has `check` decide on each redirect, in place of the limit of ten.
    ///
    /// It is given the next request, without its body, and the URLs so far, oldest first. It may
    /// change the request's head. `Ok(true)` follows the redirect, `Ok(false)` returns the redirect
    /// itself as the response, and an error fails the call.
    ///
    /// ```
    /// let never_follows = gonet::http::Client::new().check_redirect(|_, _| Ok(false));
    /// ```
    #[doc(alias("CheckRedirect", "ErrUseLastResponse"))]
    pub fn check_redirect(
        mut self,
        check: impl Fn(&mut Request, &[Uri]) -> Result<bool> + Send + Sync + 'static,
    ) -> Self {
        self.redirects = Policy(Some(Arc::new(check)));
        self
    }

    /// Connects with `dial`, which is given `"tcp"` and the `host:port` of the server or its proxy.
    /// TLS is added to what it returns. The default is a [`Dialer`](crate::net::Dialer) with a
    /// timeout of 30 s.
    ///
    /// ```
    /// use gonet::http::{Client, Proxy};
    /// use gonet::net::{DialFn, Dialer};
    ///
    /// let to_socket = DialFn::new(|ctx, _, _| Dialer::new().dial_context(ctx, "unix", "/run/app.sock"));
    /// let client = Client::new().dial(to_socket).proxy(Proxy::none());
    /// ```
    #[doc(alias = "DialContext")]
    pub fn dial(self, dial: impl Into<DialFn>) -> Self {
        self.with_options(|options| options.dial = dial.into())
    }

    /// Uses these proxies, in place of those of the environment.
    #[doc(alias = "Proxy")]
    pub fn proxy(self, proxy: Proxy) -> Self {
        self.with_options(|options| options.proxy = proxy)
    }

    /// Uses `config` in place of one with the system's roots. Needs the `tls` feature.
    ///
    /// If it names no ALPN protocol, `h2` and `http/1.1` are offered. To do without HTTP/2, give it
    /// `http/1.1` alone.
    #[cfg(feature = "tls")]
    #[doc(alias = "TLSClientConfig")]
    pub fn tls_config(self, config: impl Into<crate::tls::ClientConfig>) -> Self {
        self.with_options(|options| options.tls = Some(config.into()))
    }

    /// Limits each TLS handshake. The default is 10 s. Needs the `tls` feature.
    #[cfg(feature = "tls")]
    #[doc(alias = "TLSHandshakeTimeout")]
    pub fn tls_handshake_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.with_options(|options| options.tls_handshake_timeout = unless_zero(timeout))
    }

    /// Whether to use HTTP/2 for `http` URLs, with prior knowledge: a server without it fails the call.
    /// Upgrades, and requests that an HTTP proxy forwards, still use HTTP/1.1.
    #[doc(alias("UnencryptedHTTP2", "h2c"))]
    pub fn unencrypted_http2(self, enabled: bool) -> Self {
        self.with_options(|options| options.unencrypted_http2 = enabled)
    }

    /// Keeps at most `count` idle conns in all, and closes the oldest first. The default is 512.
    /// Unlike in Go, 0 keeps none.
    #[doc(alias = "MaxIdleConns")]
    pub fn max_idle_conns(self, count: usize) -> Self {
        self.with_options(|options| options.pool.idle = count)
    }

    /// Keeps at most `count` idle HTTP/1 conns to each server. The default is 256. With 0, each
    /// request has a conn of its own, over HTTP/2 too, as with Go's `DisableKeepAlives`.
    #[doc(alias("MaxIdleConnsPerHost", "DisableKeepAlives"))]
    pub fn max_idle_conns_per_host(self, count: usize) -> Self {
        self.with_options(|options| options.pool.idle_per_host = count)
    }

    /// Closes a conn that has been idle for this long. The default is 90 s.
    #[doc(alias = "IdleConnTimeout")]
    pub fn idle_conn_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.with_options(|options| options.pool.idle_timeout = unless_zero(timeout))
    }

    /// Fails a response whose status and header are longer than `bytes`. The default is 256 KiB.
    #[doc(alias = "MaxResponseHeaderBytes")]
    pub fn max_response_header_bytes(self, bytes: usize) -> Self {
        self.with_options(|options| options.head.bytes = bytes)
    }

    /// Fails an HTTP/1 response that has more than `count` header fields. The default is 100, and the
    /// most is 10,000. A higher limit makes every response a little slower to parse.
    pub fn max_response_header_fields(self, count: usize) -> Self {
        self.with_options(|options| options.head.fields = Some(count))
    }

    /// Sends a `GET`.
    ///
    /// # Errors
    ///
    /// Those of [`Request::new`] and [`send`](Self::send).
    #[doc(alias = "Get")]
    pub fn get(&self, url: &str) -> Result<Response> {
        self.send(Request::new(Method::GET, url, Body::empty())?)
    }

    /// Sends a `HEAD`.
    ///
    /// # Errors
    ///
    /// Those of [`get`](Self::get).
    #[doc(alias = "Head")]
    pub fn head(&self, url: &str) -> Result<Response> {
        self.send(Request::new(Method::HEAD, url, Body::empty())?)
    }

    /// Sends a `POST`.
    ///
    /// # Errors
    ///
    /// Those of [`get`](Self::get), or that `content_type` cannot be the value of a field.
    #[doc(alias = "Post")]
    pub fn post(&self, url: &str, content_type: &str, body: impl Into<Body>) -> Result<Response> {
        let mut request = Request::new(Method::POST, url, body)?;
        request
            .headers_mut()
            .insert(CONTENT_TYPE, content_type.try_into()?);
        self.send(request)
    }

    /// Sends a `POST` with `form` as its body.
    ///
    /// # Errors
    ///
    /// Those of [`get`](Self::get).
    #[doc(alias = "PostForm")]
    pub fn post_form(&self, url: &str, form: &Values) -> Result<Response> {
        self.post(url, "application/x-www-form-urlencoded", form.encode())
    }

    /// Sends `request`, follows redirects, and returns once the head of the response has arrived.
    ///
    /// The request's [context](Request::with_context) governs the call and the response's body. The
    /// client frames the body itself, and adds `Host`, `User-Agent` and `Accept-Encoding` unless
    /// they are set. An empty `User-Agent` sends none. A user and password in the URL become an
    /// `Authorization` field.
    ///
    /// # Errors
    ///
    /// There is no response, or the redirects cannot be followed. A status such as 500 is not an
    /// error. The text begins with the method and the URL, without its password.
    #[doc(alias = "Do")]
    pub fn send(&self, request: Request) -> Result<Response> {
        self.call(request, |ctx, message| {
            let mut redirects = Chain::default();
            loop {
                let gzip = self.compression
                    && message.method != Method::HEAD
                    && !message.headers.contains_key(ACCEPT_ENCODING)
                    && !message.headers.contains_key(RANGE);
                let user_agent = true;
                let mut response = self.exchange(ctx, message, Additions { user_agent, gzip })?;
                if !redirects.follow(ctx, &self.redirects, message, &response)? {
                    if gzip {
                        gzip::decode(ctx, &mut response);
                    }
                    return Ok(response);
                }
            }
        })
    }

    /// Like [`send`](Self::send), for a program that passes requests on: it follows no redirect,
    /// adds no `User-Agent` or `Accept-Encoding`, and decompresses nothing.
    ///
    /// # Errors
    ///
    /// There is no response.
    #[doc(alias("RoundTrip", "RoundTripper"))]
    pub fn round_trip(&self, request: Request) -> Result<Response> {
        self.call(request, |ctx, message| {
            self.exchange(ctx, message, Additions::default())
        })
    }

    /// Closes the conns that no request is using. The client stays usable.
    #[doc(alias = "CloseIdleConnections")]
    pub fn close_idle_conns(&self) {
        self.transport.pool.close_idle();
    }

    /// Runs `send` under the timeout, and names the request in its error.
    fn call(
        &self,
        request: Request,
        send: impl FnOnce(&Context, &mut Message) -> Result<Response>,
    ) -> Result<Response> {
        let (mut head, body, mut ctx) = request.into_parts();
        if let Some(timeout) = self.timeout {
            (ctx, _) = ctx.with_timeout(timeout);
        }
        let method = head.method;
        let payload = Payload::new(body, &mut head.headers)
            .map_err(|error| name_request(error, &method, &head.uri))?;
        let mut message = Message {
            method: method.clone(),
            url: head.uri,
            headers: head.headers,
            payload,
        };
        send(&ctx, &mut message).map_err(|error| name_request(error, &method, &message.url))
    }

    fn exchange(
        &self,
        ctx: &Context,
        message: &mut Message,
        additions: Additions,
    ) -> Result<Response> {
        self.transport
            .round_trip(ctx, message, additions, self.head_timeout)
    }

    fn with_options(mut self, change: impl FnOnce(&mut Options)) -> Self {
        let mut options = self.transport.options.clone();
        change(&mut options);
        self.transport = Transport::new(options);
        self
    }
}

/// Gives the text of Go's `url.Error`, such as `Get "http://example.com/": ...`.
fn name_request(error: Error, method: &Method, url: &Uri) -> Error {
    let (initial, rest) = method.as_str().split_at(1);
    error.prefixed(format_args!(
        "{initial}{} {:?}",
        rest.to_lowercase(),
        redacted(url)
    ))
}

impl Default for Client {
    fn default() -> Self {
        Self::new()
    }
}

impl fmt::Debug for Client {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Client")
            .field("timeout", &self.timeout)
            .field("proxy", &self.transport.options.proxy)
            .finish_non_exhaustive()
    }
}
