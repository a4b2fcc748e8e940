//! `Client`: its options, and the calls that send a request.

use std::borrow::Cow;
use std::fmt;
use std::num::NonZero;
use std::sync::{Arc, LazyLock};
use std::time::Duration;

use http::header::{ACCEPT_ENCODING, CONTENT_TYPE, RANGE, USER_AGENT};
use http::{HeaderValue, Method, Uri};

use super::conn::{self, DEFAULT_HEAD_BYTES, DEFAULT_HEAD_FIELDS, Options};
use super::jar::CookieJar;
use super::pool::Pool;
use super::proxy::Proxy;
use super::redirect::{Chain, Check};
use super::response::Response;
use super::upload::Timeouts;
use super::{download, transport};
use crate::http::timer::unless_zero;
use crate::http::{Body, Error, Request, Result, Values, url};
use crate::net::DialFn;

/// A `HeaderMap` cannot hold many more.
const MAX_HEAD_FIELDS: usize = 10_000;

/// Makes one exchange: a request for a response, with no redirects. A [`Client`] is one, and so is a
/// closure. One that wraps another adds authentication, retries or logging, and one that
/// [makes its own response](Response::new) stands in for a server.
///
/// ```
/// use gonet::http::{Client, Request, Response, RoundTripper, StatusCode};
///
/// /// Tries once more after a 503, if the body can be sent again.
/// fn retrying(next: impl RoundTripper) -> impl RoundTripper {
///     move |request: Request| match (request.try_clone(), next.round_trip(request)?) {
///         (Some(copy), response) if response.status() == 503 => next.round_trip(copy),
///         (_, response) => Ok(response),
///     }
/// }
/// let client = Client::new().transport(retrying(Client::new()));
///
/// let fake = Client::new().transport(|_| Ok(Response::new(StatusCode::IM_A_TEAPOT, "tea")));
/// assert_eq!(fake.get("http://example.com/")?.status(), 418);
/// # Ok::<(), gonet::http::Error>(())
/// ```
pub trait RoundTripper: Send + Sync + 'static {
    /// Sends `request` under its [context](Request::context), and returns the response to it.
    ///
    /// # Errors
    ///
    /// There is no response. A status such as 500 is not an error.
    #[doc(alias = "RoundTrip")]
    fn round_trip(&self, request: Request) -> Result<Response>;
}

impl<F: Fn(Request) -> Result<Response> + Send + Sync + 'static> RoundTripper for F {
    fn round_trip(&self, request: Request) -> Result<Response> {
        self(request)
    }
}

impl<T: RoundTripper + ?Sized> RoundTripper for Arc<T> {
    fn round_trip(&self, request: Request) -> Result<Response> {
        T::round_trip(self, request)
    }
}

impl RoundTripper for Client {
    fn round_trip(&self, request: Request) -> Result<Response> {
        Self::round_trip(self, request)
    }
}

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
/// pool, and dropping the last clone closes the idle conns. Setting an option of the conns, which
/// are those from [`dial`](Self::dial) on, gives a clone a new and empty pool.
///
/// As on a [`Server`](crate::http::Server), a timeout of zero is none, and a limit of zero is the
/// default. The numbers of idle conns to keep are the exception: zero keeps none.
///
/// With the feature `tls`, `https` URLs work with no set-up, and use HTTP/2 if the server has it.
///
/// # Retries
///
/// A server may close an idle conn just as the client reuses it. So a request that fails on a reused
/// conn, before any of the response has arrived, is sent again if:
///
/// - none of it had been written, or
/// - its method is `GET`, `HEAD`, `OPTIONS` or `TRACE`, or
/// - it has an `Idempotency-Key` or `X-Idempotency-Key` field.
///
/// A request that an HTTP/2 server says it has not processed is sent again too. Both need a body that
/// [has a copy](Body::try_clone).
///
/// # Redirects
///
/// After a 301, 302 or 303, any method but `HEAD` becomes a `GET` with no body. After a 307 or 308
/// the request is repeated, unless its body has no copy: that response is returned.
/// Once a redirect leaves the first URL's host and its subdomains, no later request has the
/// `Authorization`, `Proxy-Authorization` or `Cookie` fields. The tenth redirect is an error.
#[doc(alias("Transport", "DefaultTransport"))]
#[derive(Clone)]
#[must_use = "a client does nothing until it is asked to send"]
pub struct Client {
    pool: Arc<Pool>,
    transport: Option<Arc<dyn RoundTripper>>,
    timeout: Option<Duration>,
    timeouts: Timeouts,
    compression: bool,
    check_redirect: Option<Check>,
    jar: Option<CookieJar>,
}

impl Client {
    /// A client with no [`timeout`](Self::timeout), which uses the proxies that the
    /// [environment](Proxy::from_env) names.
    pub fn new() -> Self {
        Self {
            pool: Pool::new(Options::default()),
            transport: None,
            timeout: None,
            timeouts: Timeouts {
                head: None,
                stall: Some(Duration::from_secs(120)),
            },
            compression: true,
            check_redirect: None,
            jar: None,
        }
    }

    /// Limits the whole of each call: dialling, every redirect, and reading the body.
    #[doc(alias = "Timeout")]
    pub fn timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.timeout = unless_zero(timeout);
        self
    }

    /// Limits the wait for the status and header of each response, and not the reading of its body.
    /// The time starts once the whole request has been written. There is no limit by default.
    #[doc(alias = "ResponseHeaderTimeout")]
    pub fn response_header_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.timeouts.head = unless_zero(timeout);
        self
    }

    /// Fails the writing of a request, or the reading of a body with a declared length, once it has
    /// made no progress for this long. The default is two minutes. A slow server that keeps moving
    /// is never cut, and neither is a quiet body of no declared length.
    pub fn stall_timeout(mut self, timeout: impl Into<Option<Duration>>) -> Self {
        self.timeouts.stall = unless_zero(timeout);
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
        self.check_redirect = Some(Arc::new(check));
        self
    }

    /// Stores the cookies of each response in `jar`, and adds its cookies to each request.
    #[doc(alias = "Jar")]
    pub fn jar(mut self, jar: CookieJar) -> Self {
        self.jar = Some(jar);
        self
    }

    /// Has `transport` make each exchange, in place of this client's own conns.
    ///
    /// This client still applies its [`timeout`](Self::timeout), follows redirects, keeps cookies
    /// and decompresses. Set every other option on the client that `transport` wraps.
    #[doc(alias = "Transport")]
    pub fn transport(mut self, transport: impl RoundTripper) -> Self {
        self.transport = Some(Arc::new(transport));
        self
    }

    /// Connects with `dial`, which is given `"tcp"` and the `host:port` of the server or its proxy.
    /// TLS is added to what it returns. The default is a [`Dialer`](crate::net::Dialer) with a
    /// timeout of 30 s.
    ///
    /// As in Go, a dial goes on for the pool when its request has left. So its context has the
    /// request's values, but not its deadline, and ends when the idle conns are closed.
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

    /// Pings an HTTP/2 conn that has received nothing for this long, and closes it if it stays silent
    /// for 15 s more. By default there are no such pings, since some servers punish them.
    #[doc(alias("SendPingTimeout", "ReadIdleTimeout"))]
    pub fn http2_ping_interval(self, interval: impl Into<Option<Duration>>) -> Self {
        self.with_options(|options| options.ping_interval = unless_zero(interval))
    }

    /// Writes the names of these fields over HTTP/1 exactly as they are given here, for a server
    /// that does not ignore their case. Any other is written as `Content-Type` is.
    ///
    /// ```
    /// let client = gonet::http::Client::new().header_case(["SOAPAction", "x-api-key"]);
    /// ```
    pub fn header_case(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.with_options(|options| options.spellings = names.into_iter().map(Into::into).collect())
    }

    /// Has at most `count` conns to each server, whether in use, idle or being dialled. Further
    /// requests wait their turn. By default there is no limit.
    #[doc(alias = "MaxConnsPerHost")]
    pub fn max_conns_per_host(self, count: usize) -> Self {
        let count = NonZero::new(count).map_or(usize::MAX, NonZero::get);
        self.with_options(|options| options.max_conns_per_host = count)
    }

    /// Keeps at most `count` idle conns in all, and closes the oldest first. The default is 512.
    /// Unlike in Go, 0 keeps none.
    #[doc(alias = "MaxIdleConns")]
    pub fn max_idle_conns(self, count: usize) -> Self {
        self.with_options(|options| options.max_idle = count)
    }

    /// Keeps at most `count` idle HTTP/1 conns to each server. The default is 256. With 0, each
    /// request has a conn of its own, over HTTP/2 too, as with Go's `DisableKeepAlives`.
    #[doc(alias("MaxIdleConnsPerHost", "DisableKeepAlives"))]
    pub fn max_idle_conns_per_host(self, count: usize) -> Self {
        self.with_options(|options| options.max_idle_per_host = count)
    }

    /// Closes a conn that has been idle for this long. The default is 90 s.
    #[doc(alias = "IdleConnTimeout")]
    pub fn idle_conn_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.with_options(|options| options.idle_timeout = unless_zero(timeout))
    }

    /// Fails a response whose status and header are longer than `bytes`. The default is 256 KiB.
    #[doc(alias = "MaxResponseHeaderBytes")]
    pub fn max_response_header_bytes(self, bytes: usize) -> Self {
        let bytes = NonZero::new(bytes).map_or(DEFAULT_HEAD_BYTES, NonZero::get);
        self.with_options(|options| options.max_head_bytes = bytes)
    }

    /// Fails an HTTP/1 response that has more than `count` header fields. The default is 1,000, and
    /// the most is 10,000.
    pub fn max_response_header_fields(self, count: usize) -> Self {
        let count = NonZero::new(count).map_or(DEFAULT_HEAD_FIELDS, NonZero::get);
        self.with_options(|options| options.max_head_fields = count.min(MAX_HEAD_FIELDS))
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
    /// `Authorization` field. With `Expect: 100-continue`, the body waits up to a second for the
    /// server's word, and is not sent if the server refuses it.
    ///
    /// # Errors
    ///
    /// There is no response, or the redirects cannot be followed. A status such as 500 is not an
    /// error. The text begins with the method and the URL, without its password.
    #[doc(alias = "Do")]
    pub fn send(&self, request: Request) -> Result<Response> {
        let mut request = self.under_timeout(request);
        let method = request.method().clone();
        let response = self.follow_redirects(&mut request);
        response.map_err(|error| name_request(error, &method, request.uri()))
    }

    /// Like [`send`](Self::send), for a program that passes requests on: it follows no redirect,
    /// adds no `User-Agent` or `Accept-Encoding`, keeps no cookies and decompresses nothing.
    ///
    /// # Errors
    ///
    /// There is no response.
    #[doc(alias = "RoundTrip")]
    pub fn round_trip(&self, request: Request) -> Result<Response> {
        let (method, url) = (request.method().clone(), request.uri().clone());
        let response = self.exchange(self.under_timeout(request));
        response.map_err(|error| name_request(error, &method, &url))
    }

    /// Closes the conns that no request is using. The client stays usable.
    #[doc(alias = "CloseIdleConnections")]
    pub fn close_idle_conns(&self) {
        self.pool.close_idle();
    }

    fn under_timeout(&self, mut request: Request) -> Request {
        if let Some(timeout) = self.timeout {
            let (ctx, _) = request.context().with_timeout(timeout);
            request.set_context(&ctx);
        }
        request
    }

    /// Sends copies of `request`, which each redirect changes.
    fn follow_redirects(&self, request: &mut Request) -> Result<Response> {
        let mut chain = Chain::default();
        loop {
            let copy = request.try_clone();
            let has_body = copy.is_some();
            let mut outgoing = copy.unwrap_or_else(|| request.split_off());
            let asks_for_gzip = self.add_defaults(&mut outgoing);
            if let Some(jar) = &self.jar {
                jar.add_to(&mut outgoing)?;
            }
            let mut response = self.exchange(outgoing)?;
            if let Some(jar) = &self.jar {
                jar.update(request, &response)?;
            }
            if !chain.follow(self.check_redirect.as_ref(), request, has_body, &response)? {
                if asks_for_gzip {
                    download::decode_gzip(request.context(), &mut response);
                }
                return Ok(response);
            }
        }
    }

    /// Adds the fields that a request has unless it says otherwise. It returns whether one of them
    /// asks for gzip.
    fn add_defaults(&self, request: &mut Request) -> bool {
        let has_content = request.method() != Method::HEAD;
        let headers = request.headers_mut();
        let agent = const { HeaderValue::from_static(conn::USER_AGENT) };
        headers.entry(USER_AGENT).or_insert(agent);
        let asks_for_gzip = self.compression
            && has_content
            && !headers.contains_key(ACCEPT_ENCODING)
            && !headers.contains_key(RANGE);
        if asks_for_gzip {
            headers.insert(ACCEPT_ENCODING, const { HeaderValue::from_static("gzip") });
        }
        asks_for_gzip
    }

    fn exchange(&self, request: Request) -> Result<Response> {
        let url = request.uri().clone();
        let mut response = match &self.transport {
            Some(transport) => transport.round_trip(request)?,
            None => transport::round_trip(&self.pool, self.timeouts, request)?,
        };
        response.url = url;
        Ok(response)
    }

    fn with_options(mut self, change: impl FnOnce(&mut Options)) -> Self {
        let mut options = Options::clone(&self.pool.options);
        change(&mut options);
        self.pool = Pool::new(options);
        self
    }
}

/// Gives the text of Go's `url.Error`, such as `Get "http://example.com/": ...`.
fn name_request(error: Error, method: &Method, url: &Uri) -> Error {
    let (initial, rest) = method.as_str().split_at(1);
    let url = url.to_string();
    let name = format!("{initial}{} {:?}", rest.to_lowercase(), url::redact(&url));
    // A client that is another's transport has named the request already.
    if error.to_string().starts_with(&name) {
        return error;
    }
    error.prefixed(name)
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
            .field("proxy", &self.pool.options.proxy)
            .finish_non_exhaustive()
    }
}

/// Making a client never waits, so std's lock is safe here.
static DEFAULT: LazyLock<Client> = LazyLock::new(Client::new);

/// In a simulation, each host has its own.
fn default_client() -> Cow<'static, Client> {
    if let Some(own) = crate::runtime::sim::host_local(0, Client::new) {
        return Cow::Owned(own);
    }
    Cow::Borrowed(&DEFAULT)
}

/// Sends a `GET` with a [`Client`] that the whole process shares. It has no timeout, but
/// [`Context::run`](crate::context::Context::run) can end the call.
///
/// ```
/// use gonet::http::{self, StatusCode, httptest};
///
/// let server = httptest::Server::new(http::not_found)?;
/// let mut response = http::get(server.url())?;
/// assert_eq!(response.status(), StatusCode::NOT_FOUND);
/// assert_eq!(std::io::read_to_string(response.body())?, "404 page not found\n");
/// # Ok::<(), http::Error>(())
/// ```
///
/// # Errors
///
/// Those of [`Client::get`].
#[doc(alias("Get", "DefaultClient"))]
pub fn get(url: &str) -> Result<Response> {
    default_client().get(url)
}

/// Sends a `HEAD` with the client of [`get`].
///
/// # Errors
///
/// Those of [`Client::head`].
#[doc(alias = "Head")]
pub fn head(url: &str) -> Result<Response> {
    default_client().head(url)
}

/// Sends a `POST` with the client of [`get`].
///
/// # Errors
///
/// Those of [`Client::post`].
#[doc(alias = "Post")]
pub fn post(url: &str, content_type: &str, body: impl Into<Body>) -> Result<Response> {
    default_client().post(url, content_type, body)
}

/// Posts a form with the client of [`get`].
///
/// # Errors
///
/// Those of [`Client::post_form`].
#[doc(alias = "PostForm")]
pub fn post_form(url: &str, form: &Values) -> Result<Response> {
    default_client().post_form(url, form)
}
