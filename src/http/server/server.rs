//! `Server`: its settings, and starting and stopping it.

use std::fmt;
use std::num::NonZero;
use std::sync::Arc;
use std::time::Duration;

use super::accept;
use super::config::{Config, DEFAULT_HEADER_BYTES, DEFAULT_HEADER_FIELDS, DEFAULT_STREAMS};
use super::lifecycle::Lifecycle;
use crate::context::Context;
use crate::http::timer::unless_zero;
use crate::http::{Error, Handler, Result};
use crate::net::{self, DynListener};
#[cfg(feature = "tls")]
use crate::tls;

/// Listens on the TCP `address`, and serves HTTP/1.1 with the defaults of [`Server`].
///
/// # Errors
///
/// Listening or accepting fails. It returns in no other case.
#[doc(alias = "ListenAndServe")]
pub fn listen_and_serve(address: &str, handler: impl Handler) -> Result<()> {
    Server::new(handler).listen_and_serve(address)
}

/// Listens on the TCP `address`, and serves HTTP/1.1 and HTTP/2 over TLS. Needs the `tls` feature.
///
/// ```no_run
/// use gonet::{http, tls};
///
/// let config = tls::ServerConfig::from_pem_files("cert.pem", "key.pem")?;
/// http::listen_and_serve_tls(":8443", config, http::not_found)?;
/// # Ok::<(), http::Error>(())
/// ```
///
/// # Errors
///
/// Listening or accepting fails. It returns in no other case.
#[cfg(feature = "tls")]
#[doc(alias = "ListenAndServeTLS")]
pub fn listen_and_serve_tls(
    address: &str,
    config: impl Into<tls::ServerConfig>,
    handler: impl Handler,
) -> Result<()> {
    Server::new(handler).serve_tls(net::listen("tcp", address)?, config)
}

/// An HTTP/1.1 and HTTP/2 server.
///
/// Clones are handles to one server, so one can serve while another shuts it down. A setting applies
/// to what that handle serves afterwards.
///
/// ```
/// use gonet::http::{self, Server};
/// use gonet::{context::Context, go, net};
/// use std::io::Write;
/// use std::time::Duration;
///
/// let hello = http::handler_func(|w, _| Ok(w.write_all(b"hello")?));
/// let server = Server::new(hello).write_timeout(Duration::from_secs(30));
/// let listener = net::listen("tcp", "127.0.0.1:0")?;
/// let client = net::dial("tcp", &listener.addr().to_string())?;
/// let serving = go({
///     let server = server.clone();
///     move || server.serve(listener)
/// });
///
/// client.write(b"GET / HTTP/1.0\r\n\r\n")?;
/// assert!(std::io::read_to_string(client)?.ends_with("\r\n\r\nhello"));
///
/// server.shutdown(&Context::background())?;
/// serving.join().unwrap()?;
/// # Ok::<(), http::Error>(())
/// ```
#[derive(Clone)]
pub struct Server {
    config: Arc<Config>,
    lifecycle: Arc<Lifecycle>,
}

/// Settings. For each timeout, `None` means that there is none, and so does zero, as in Go.
/// For each size or count, zero means the default.
impl Server {
    /// A server that gives every request to `handler`.
    pub fn new(handler: impl Handler) -> Self {
        Self {
            config: Arc::new(Config::new(handler)),
            lifecycle: Arc::new(Lifecycle::new()),
        }
    }

    fn with(mut self, change: impl FnOnce(&mut Config)) -> Self {
        change(Arc::make_mut(&mut self.config));
        self
    }

    /// How long a client has to send the head of a request. The default is 10 seconds.
    ///
    /// It runs from the request's first byte. For a conn's first request it runs from the accept, so
    /// it covers the TLS handshake and the preface of HTTP/2.
    #[doc(alias = "ReadHeaderTimeout")]
    #[must_use]
    pub fn read_header_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.with(|config| config.read_header_timeout = unless_zero(timeout))
    }

    /// How long a client has to send a whole request, with its body. By default there is no limit.
    ///
    /// A handler can [move](crate::http::ResponseWriter::set_read_deadline) the deadline.
    #[doc(alias = "ReadTimeout")]
    #[must_use]
    pub fn read_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.with(|config| config.read_timeout = unless_zero(timeout))
    }

    /// How long the server has to write a response, from the end of the request's head. A response
    /// that takes longer is aborted and logged. By default there is no limit.
    ///
    /// A handler can [move](crate::http::ResponseWriter::set_write_deadline) the deadline.
    #[doc(alias = "WriteTimeout")]
    #[must_use]
    pub fn write_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.with(|config| config.write_timeout = unless_zero(timeout))
    }

    /// How long a write of a response, or a read of a form or of a body with a declared length,
    /// may make no progress before it fails as a timeout. The default is two minutes.
    ///
    /// A slow client that keeps moving is never cut, and a handler's own pauses do not count.
    #[must_use]
    pub fn stall_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.with(|config| config.stall_timeout = unless_zero(timeout))
    }

    /// How long a conn is kept with no request on it. The default is two minutes.
    #[doc(alias = "IdleTimeout")]
    #[must_use]
    pub fn idle_timeout(self, timeout: impl Into<Option<Duration>>) -> Self {
        self.with(|config| config.idle_timeout = unless_zero(timeout))
    }

    /// The size of the largest head that is accepted. A larger one gets a 431. The default is 64 KiB.
    #[doc(alias = "MaxHeaderBytes")]
    #[must_use]
    pub fn max_header_bytes(self, bytes: usize) -> Self {
        let bytes = NonZero::new(bytes).map_or(DEFAULT_HEADER_BYTES, NonZero::get);
        self.with(|config| config.max_header_bytes = bytes)
    }

    /// How many fields the head of an HTTP/1 request may have. More get a 431. The default is 100,
    /// and a number above 10,000 counts as that.
    ///
    /// HTTP/2 instead counts 32 bytes for each field towards
    /// [`max_header_bytes`](Self::max_header_bytes).
    #[must_use]
    pub fn max_header_fields(self, count: usize) -> Self {
        let count = NonZero::new(count).map_or(DEFAULT_HEADER_FIELDS, NonZero::get);
        self.with(|config| config.max_header_fields = count.min(10_000))
    }

    /// How many requests one HTTP/2 conn may have at once, which is also how many of its handlers may
    /// run. The default is 250.
    #[doc(alias = "MaxConcurrentStreams")]
    #[must_use]
    pub fn max_concurrent_streams(self, count: u32) -> Self {
        let count = NonZero::new(count).map_or(DEFAULT_STREAMS, NonZero::get);
        self.with(|config| config.max_concurrent_streams = count)
    }

    /// Whether a client may speak HTTP/2 without TLS, by starting with its preface. HTTP/1.1 is still
    /// served on the same listener. It is off by default.
    #[doc(alias("SetUnencryptedHTTP2", "Protocols", "h2c"))]
    #[must_use]
    pub fn unencrypted_http2(self, enabled: bool) -> Self {
        self.with(|config| config.unencrypted_http2 = enabled)
    }

    /// The parent of every request's context. The default is the background.
    #[doc(alias = "BaseContext")]
    #[must_use]
    pub fn base_context(self, ctx: &Context) -> Self {
        self.with(|config| config.base_context = ctx.clone())
    }

    /// Where the errors and panics of handlers go, with aborted responses and failures to accept or
    /// to do a TLS handshake. By default each is a line on standard error.
    ///
    /// `log` may block. Up to 1,000 errors that are not a handler's wait for it, and more are dropped.
    #[doc(alias = "ErrorLog")]
    #[must_use]
    pub fn error_log(self, log: impl Fn(&Error) + Send + Sync + 'static) -> Self {
        self.with(|config| {
            config.error_log = Arc::new(log);
            config.unlogged = Arc::default();
        })
    }
}

/// Serving and stopping.
impl Server {
    /// Accepts conns and serves them, until the server is shut down or closed. Then it returns
    /// `Ok(())` at once, so a program must wait for [`shutdown`](Self::shutdown) before it exits.
    ///
    /// It closes `listener` when it returns. It logs a shortage of descriptors or stacks, and waits
    /// for it to pass. Meanwhile, a request on an open conn gets a 503 if it has no stack to run on.
    /// If the listener's conns are TLS, the protocol is the one that ALPN chooses.
    ///
    /// # Errors
    ///
    /// Accepting fails permanently, as when somebody else closes the listener. The conns that were
    /// accepted are still served.
    #[doc(alias = "Serve")]
    pub fn serve(&self, listener: DynListener) -> Result<()> {
        Ok(accept::serve(&self.config, &self.lifecycle, listener, Ok)?)
    }

    /// Like [`serve`](Self::serve), with TLS over the listener's conns. Needs the `tls` feature.
    ///
    /// Unless `config` names its own protocols, ALPN offers HTTP/2 and HTTP/1.1.
    ///
    /// # Errors
    ///
    /// Those of [`serve`](Self::serve).
    #[cfg(feature = "tls")]
    #[doc(alias = "ServeTLS")]
    pub fn serve_tls(
        &self,
        listener: DynListener,
        config: impl Into<tls::ServerConfig>,
    ) -> Result<()> {
        let mut config = config.into();
        if config.alpn().is_empty() {
            config = config.with_alpn(["h2", "http/1.1"]);
        }
        let secure = move |conn| tls::server(conn, config.clone()).map(net::DynConn::new);
        Ok(accept::serve(
            &self.config,
            &self.lifecycle,
            listener,
            secure,
        )?)
    }

    /// Listens on the TCP `address`, and [serves](Self::serve).
    ///
    /// # Errors
    ///
    /// Those of [`net::listen`] and [`serve`](Self::serve).
    #[doc(alias = "ListenAndServe")]
    pub fn listen_and_serve(&self, address: &str) -> Result<()> {
        self.serve(net::listen("tcp", address)?)
    }

    /// [Serves](Self::serve) until `ctx` ends, as at a signal, and then [shuts down](Self::shutdown).
    /// What is still open after `grace` is [closed](Self::close).
    ///
    /// For HTTPS, give it a listener from `tls::listen`, whose ALPN names `h2` and `http/1.1`.
    ///
    /// # Errors
    ///
    /// Accepting fails permanently, which also shuts the server down, or `grace` has run out.
    pub fn serve_until(&self, ctx: &Context, listener: DynListener, grace: Duration) -> Result<()> {
        let lifecycle = Arc::clone(&self.lifecycle);
        let stop = ctx.after_func(move || drop(lifecycle.stop()));
        let served = self.serve(listener);
        stop.stop();
        let (limit, _) = Context::background().with_timeout(grace);
        let drained = self.shutdown(&limit);
        served.and(drained).and(self.close())
    }

    /// Stops the server without interrupting a request, and waits for the handlers to return.
    ///
    /// It closes the listeners and the idle conns at once, and each other conn after its responses.
    /// It neither closes a hijacked conn nor waits for its handler. A handler that would go on for ever
    /// should watch [`Request::shutdown_context`](crate::http::Request::shutdown_context). The server
    /// cannot serve again.
    ///
    /// # Errors
    ///
    /// A listener fails to close, or `ctx` ends first. In that case the requests go on, and
    /// [`close`](Self::close) ends them.
    #[doc(alias = "Shutdown")]
    pub fn shutdown(&self, ctx: &Context) -> Result<()> {
        let stopped = self.lifecycle.stop();
        self.lifecycle.busy.wait_context(ctx)?;
        Ok(stopped?)
    }

    /// Closes the listeners and every conn that is not hijacked, and returns once they are closed.
    ///
    /// Responses are aborted and the contexts of requests end. It does not wait for the handlers.
    ///
    /// # Errors
    ///
    /// A listener fails to close.
    #[doc(alias = "Close")]
    pub fn close(&self) -> Result<()> {
        let closed = self.lifecycle.close();
        self.lifecycle.open.wait();
        Ok(closed?)
    }
}

impl fmt::Debug for Server {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Server")
            .field("is_stopped", &self.lifecycle.is_stopped())
            .finish_non_exhaustive()
    }
}
