//! Go's `httptest`: calling a handler with no server, and a server for the length of a test.

use std::ops::{Deref, DerefMut};

use crate::context::Context;
use crate::http::exchange::{Output, Then};
use crate::http::{self, Body, Client, Handler, Proxy, ResponseWriter, Result};
use crate::net::{self, Addr, DialFn, Dialer, DynListener};
use crate::runtime::Builder;

/// A [`ResponseWriter`] that keeps what a handler writes. It dereferences to one.
///
/// ```
/// use gonet::http::httptest::ResponseRecorder;
/// use gonet::http::{self, Handler, Method, Request, StatusCode};
///
/// let mut w = ResponseRecorder::new();
/// http::not_found.serve_http(&mut w, &mut Request::new(Method::GET, "/nothing", "")?)?;
/// assert_eq!(w.status(), StatusCode::NOT_FOUND);
/// assert_eq!(w.body(), b"404 page not found\n");
/// assert_eq!(w.result()?.headers()["content-length"], "19");
/// # Ok::<(), http::Error>(())
/// ```
#[derive(Debug)]
pub struct ResponseRecorder(ResponseWriter);

impl ResponseRecorder {
    /// A recorder with nothing written.
    #[doc(alias = "NewRecorder")]
    pub fn new() -> Self {
        Self(ResponseWriter::recorder())
    }

    /// The body so far.
    #[doc(alias = "Body")]
    pub fn body(&self) -> &[u8] {
        self.0.buffered()
    }

    /// Whether the handler has flushed.
    #[doc(alias = "Flushed")]
    pub fn flushed(&self) -> bool {
        self.0.was_flushed()
    }

    /// The response as a client would get it: with the header as it was when the status was written,
    /// the detected `Content-Type` and the `Content-Length`. The body has the trailers.
    ///
    /// # Errors
    ///
    /// The handler wrote less than the `Content-Length` that it set.
    #[doc(alias = "Result")]
    pub fn result(mut self) -> Result<::http::Response<Body>> {
        let Output {
            head, data, then, ..
        } = self.0.finish()?;
        let mut response = ::http::Response::new(match then {
            Then::End { trailers: Some(it) } => Body::with_trailers(data, *it),
            _ => data.into(),
        });
        if let Some(head) = head {
            (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        }
        Ok(response)
    }
}

impl Default for ResponseRecorder {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for ResponseRecorder {
    type Target = ResponseWriter;

    fn deref(&self) -> &ResponseWriter {
        &self.0
    }
}

impl DerefMut for ResponseRecorder {
    fn deref_mut(&mut self) -> &mut ResponseWriter {
        &mut self.0
    }
}

/// A server on a free port of 127.0.0.1. Dropping it closes it, with its conns.
///
/// ```
/// use gonet::http::{self, httptest};
/// use std::io::Write;
///
/// let server = httptest::Server::new(http::handler_func(|w, r| Ok(write!(w, "{}", r.uri())?)))?;
/// let mut response = server.client().get(&format!("{}/hello", server.url()))?;
/// assert_eq!(std::io::read_to_string(response.body())?, "/hello");
/// # Ok::<(), http::Error>(())
/// ```
#[derive(Debug)]
pub struct Server {
    server: http::Server,
    listener: DynListener,
    url: String,
    client: Client,
}

impl Server {
    /// The certificate of a server with TLS, in PEM. Needs the `tls` feature.
    ///
    /// It is self-signed, and valid from 1970 to 2198 for `127.0.0.1`, `::1`, `localhost`,
    /// `example.com` and `*.example.com`.
    ///
    /// **Its key is published with this crate**, so trust it only in a test.
    #[cfg(feature = "tls")]
    #[doc(alias = "Certificate")]
    pub const CERTIFICATE: &str = include_str!("certificate.pem");

    /// Starts to serve `handler` in clear text.
    ///
    /// # Errors
    ///
    /// It cannot listen on loopback, or cannot start a goroutine.
    #[doc(alias = "NewServer")]
    pub fn new(handler: impl Handler) -> Result<Self> {
        Self::start(http::Server::new(handler))
    }

    /// Starts to serve `handler` over TLS, with HTTP/2 and HTTP/1.1. Needs the `tls` feature.
    ///
    /// # Errors
    ///
    /// Those of [`new`](Self::new).
    #[cfg(feature = "tls")]
    #[doc(alias = "NewTLSServer")]
    pub fn new_tls(handler: impl Handler) -> Result<Self> {
        Self::start_tls(http::Server::new(handler))
    }

    /// Like [`new`](Self::new), for a server with options of your own.
    ///
    /// # Errors
    ///
    /// Those of [`new`](Self::new).
    #[doc(alias("NewUnstartedServer", "Start"))]
    pub fn start(server: http::Server) -> Result<Self> {
        Self::launch(server, "http", Client::new(), http::Server::serve)
    }

    /// Like [`new_tls`](Self::new_tls), for a server with options of your own.
    ///
    /// # Errors
    ///
    /// Those of [`new`](Self::new).
    #[cfg(feature = "tls")]
    #[doc(alias = "StartTLS")]
    pub fn start_tls(server: http::Server) -> Result<Self> {
        use crate::tls::{ClientConfig, ServerConfig};

        let key = include_str!("insecure_test_key.pem");
        let config = ServerConfig::from_pem(Self::CERTIFICATE, key)?;
        let client = Client::new().tls_config(ClientConfig::trusting_pem(Self::CERTIFICATE)?);
        Self::launch(server, "https", client, |server, listener| {
            server.serve_tls(listener, config)
        })
    }

    /// The URL of the server, such as `http://127.0.0.1:49152`, with no slash at its end.
    #[doc(alias = "URL")]
    pub fn url(&self) -> &str {
        &self.url
    }

    /// The address that it listens on.
    #[doc(alias = "Listener")]
    pub fn addr(&self) -> Addr {
        self.listener.addr()
    }

    /// A client that trusts the server's certificate and uses no proxy. Each call gives a clone of
    /// the same one.
    ///
    /// As in Go, its requests for `example.com` and its subdomains go to this server, if they have
    /// the server's scheme and name no other port.
    #[doc(alias = "Client")]
    pub fn client(&self) -> Client {
        self.client.clone()
    }

    /// Stops accepting, and waits until the requests in progress have been answered.
    ///
    /// # Errors
    ///
    /// Those of [`shutdown`](http::Server::shutdown).
    #[doc(alias = "Close")]
    pub fn close(self) -> Result<()> {
        self.client.close_idle_conns();
        self.server.shutdown(&Context::background())
    }

    fn launch(
        server: http::Server,
        scheme: &str,
        client: Client,
        serve: impl FnOnce(&http::Server, DynListener) -> Result<()> + Send + 'static,
    ) -> Result<Self> {
        let listener = net::listen("tcp", "127.0.0.1:0")?;
        let port = if scheme == "https" { 443 } else { 80 };
        let dial = divert_example_com(port, listener.addr().to_string());
        let started = Self {
            url: format!("{scheme}://{}", listener.addr()),
            server: server.clone(),
            listener: listener.clone(),
            client: client.proxy(Proxy::none()).dial(dial),
        };
        Builder::new()
            .name("httptest server")
            .go(move || serve(&server, listener))?;
        Ok(started)
    }
}

/// Dials `server` in place of that port of `example.com` and its subdomains.
fn divert_example_com(port: u16, server: String) -> DialFn {
    let suffix = format!(".example.com:{port}");
    DialFn::new(move |ctx, network, address| {
        let is_diverted = format!(".{address}").to_lowercase().ends_with(&suffix);
        let address = if is_diverted { &server } else { address };
        Dialer::new().dial_context(ctx, network, address)
    })
}

impl Drop for Server {
    fn drop(&mut self) {
        self.client.close_idle_conns();
        // Either may be closed already. The server knows the listener only once it has begun to
        // serve.
        let _ = (self.server.close(), self.listener.close());
    }
}
