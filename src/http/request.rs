//! `Request`, as a server receives it and as a client sends it.

use std::borrow::Cow;
use std::io::ErrorKind;
use std::sync::{Arc, OnceLock};
use std::{fmt, mem};

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, HOST};
use http::request::Parts;
use http::{Extensions, HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version};

use super::exchange::Exchange;
use super::form_data::{DEFAULT_UPLOAD_LIMIT, FormData, MAX_TEXT};
use super::mux::Route;
use super::{Body, Error, FormFile, Result, Values, fields, form, multipart, url};
use crate::context::Context;
use crate::net::Addr;
#[cfg(feature = "tls")]
use crate::tls::ConnectionState;

/// A request that a server has received, or that a client will send.
pub struct Request {
    head: Parts,
    body: Body,
    context: OnceLock<Context>,
    /// `None` unless a server received the request.
    exchange: Option<Arc<Exchange>>,
    conn_info: Option<Arc<ConnInfo>>,
    /// `None` until the body has been read as a form.
    form_data: Option<Result<FormData>>,
    has_body_limit: bool,
    route: Route,
}

/// What the requests of one conn have in common.
#[derive(Clone)]
pub(super) struct ConnInfo {
    pub(super) local_addr: Addr,
    pub(super) remote_addr: Addr,
    #[cfg(feature = "tls")]
    pub(super) tls: Option<Arc<ConnectionState>>,
    /// The parent of each request's context.
    pub(super) context: Context,
    /// Ends when the server stops.
    pub(super) shutdown: Context,
}

impl Default for ConnInfo {
    fn default() -> Self {
        Self {
            local_addr: Addr::Nil,
            remote_addr: Addr::Nil,
            #[cfg(feature = "tls")]
            tls: None,
            context: Context::background(),
            shutdown: Context::background(),
        }
    }
}

impl Request {
    /// A request for a client to send, or for a test to give to a handler. Spaces and what is not
    /// ASCII in `url` are encoded.
    ///
    /// # Errors
    ///
    /// `url` is malformed.
    #[doc(alias = "NewRequest")]
    pub fn new(method: Method, url: &str, body: impl Into<Body>) -> Result<Self> {
        let mut request = http::Request::new(body);
        *request.method_mut() = method;
        *request.uri_mut() = url::parse_target(url)?;
        Ok(request.into())
    }

    fn from_parts(head: Parts, body: Body) -> Self {
        Self {
            head,
            body,
            context: OnceLock::new(),
            exchange: None,
            conn_info: None,
            form_data: None,
            has_body_limit: false,
            route: Route::default(),
        }
    }

    pub(super) fn received(
        head: Parts,
        body: Body,
        exchange: Arc<Exchange>,
        conn_info: Arc<ConnInfo>,
    ) -> Self {
        Self {
            exchange: Some(exchange),
            conn_info: Some(conn_info),
            ..Self::from_parts(head, body)
        }
    }

    /// A copy to send again, or `None` if the body is a stream that cannot be supplied again.
    #[doc(alias("Clone", "GetBody"))]
    pub fn try_clone(&self) -> Option<Self> {
        Some(self.clone_with(self.body.try_clone()?))
    }

    /// A copy for another goroutine, which takes the body with it.
    pub(super) fn split_off(&mut self) -> Self {
        let body = mem::take(&mut self.body);
        self.clone_with(body)
    }

    fn clone_with(&self, body: Body) -> Self {
        Self {
            head: self.head.clone(),
            body,
            context: self.context.clone(),
            exchange: self.exchange.clone(),
            conn_info: self.conn_info.clone(),
            form_data: self.form_data.clone(),
            has_body_limit: self.has_body_limit,
            route: self.route.clone(),
        }
    }

    pub(super) fn into_parts(self) -> (Parts, Body, Context) {
        let context = self.context().clone();
        (self.head, self.body, context)
    }

    /// Whether `error` only says that the client of a received request has left.
    pub(super) fn is_departure(&self, error: &Error) -> bool {
        let exchange = self.exchange.as_ref();
        exchange.is_some_and(|exchange| exchange.is_departure(error))
    }

    /// The route for a mux to fill in, and the target that it has matched.
    pub(super) fn route_mut(&mut self) -> (&mut Route, &Uri) {
        (&mut self.route, &self.head.uri)
    }

    /// The method.
    pub fn method(&self) -> &Method {
        &self.head.method
    }

    /// The method, to change.
    pub fn method_mut(&mut self) -> &mut Method {
        &mut self.head.method
    }

    /// The target, still percent-encoded. What a server receives over HTTP/1 is usually a path and
    /// a query alone.
    #[doc(alias("URL", "RequestURI"))]
    pub fn uri(&self) -> &Uri {
        &self.head.uri
    }

    /// The target, to change.
    pub fn uri_mut(&mut self) -> &mut Uri {
        &mut self.head.uri
    }

    /// The version of HTTP that the request came in.
    #[doc(alias = "Proto")]
    pub fn version(&self) -> Version {
        self.head.version
    }

    /// The header's fields.
    #[doc(alias = "Header")]
    pub fn headers(&self) -> &HeaderMap {
        &self.head.headers
    }

    /// The header's fields, to change.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.head.headers
    }

    /// The first value of the field `name`, in any case, if that value is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        fields::get(self.headers(), name)
    }

    /// Sets the field `name`, in place of any values that it has.
    ///
    /// # Errors
    ///
    /// The name is not a token, or the value has a control character, such as a line end.
    pub fn set_header(
        &mut self,
        name: impl TryInto<HeaderName, Error: Into<http::Error>>,
        value: impl AsRef<[u8]>,
    ) -> Result<()> {
        fields::set(self.headers_mut(), name, value)
    }

    /// The user and the password of HTTP Basic authentication, if the request has them in UTF-8.
    #[doc(alias = "BasicAuth")]
    pub fn basic_auth(&self) -> Option<(String, String)> {
        let (scheme, encoded) = self.header("authorization")?.split_once(' ')?;
        if !scheme.eq_ignore_ascii_case("basic") {
            return None;
        }
        let decoded = BASE64_STANDARD.decode(encoded).ok()?;
        let (user, password) = str::from_utf8(&decoded).ok()?.split_once(':')?;
        Some((user.to_owned(), password.to_owned()))
    }

    /// Sets the `Authorization` field for HTTP Basic authentication, which does not encrypt.
    ///
    /// # Errors
    ///
    /// `user` has a colon, which the server would take for the start of the password.
    #[doc(alias = "SetBasicAuth")]
    pub fn set_basic_auth(&mut self, user: &str, password: &str) -> Result<()> {
        if user.contains(':') {
            let text = "http: the user of basic authentication cannot have a colon";
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        let credentials = basic_credentials(user.as_bytes(), password.as_bytes());
        self.headers_mut().insert(AUTHORIZATION, credentials);
        Ok(())
    }

    /// Values that middleware has attached to the request, by type.
    pub fn extensions(&self) -> &Extensions {
        &self.head.extensions
    }

    /// The attached values, to change.
    pub fn extensions_mut(&mut self) -> &mut Extensions {
        &mut self.head.extensions
    }

    /// The host that the request is for, with its port if it names one: that of the target, or else
    /// the `Host` field. It is empty if there is neither.
    #[doc(alias = "Host")]
    pub fn host(&self) -> &str {
        let host = match self.head.uri.authority() {
            Some(authority) => authority.as_str().rsplit('@').next(),
            None => self.headers().get(HOST).and_then(|host| host.to_str().ok()),
        };
        host.unwrap_or_default()
    }

    /// The client's address, or [`Addr::Nil`] if no server received the request.
    #[doc(alias = "RemoteAddr")]
    pub fn remote_addr(&self) -> &Addr {
        let conn_info = self.conn_info.as_ref();
        conn_info.map_or(&Addr::Nil, |conn_info| &conn_info.remote_addr)
    }

    /// Replaces the client's address, as middleware behind a trusted proxy does.
    pub fn set_remote_addr(&mut self, addr: Addr) {
        Arc::make_mut(self.conn_info.get_or_insert_default()).remote_addr = addr;
    }

    /// The address that the request came to, or [`Addr::Nil`] if no server received it.
    #[doc(alias = "LocalAddrContextKey")]
    pub fn local_addr(&self) -> &Addr {
        let conn_info = self.conn_info.as_ref();
        conn_info.map_or(&Addr::Nil, |conn_info| &conn_info.local_addr)
    }

    /// What the TLS handshake settled, if the request came over TLS. Needs the `tls` feature.
    #[cfg(feature = "tls")]
    #[doc(alias = "TLS")]
    pub fn tls(&self) -> Option<&ConnectionState> {
        self.conn_info.as_ref()?.tls.as_deref()
    }

    /// The request's context.
    ///
    /// On a server, it ends when the client closes the conn or resets the stream, when the server is
    /// closed, and when the handler returns. On a client, it governs the whole exchange.
    ///
    /// Over HTTP/1, a client that leaves while much of its body is unread is noticed within a
    /// second. If part of that body is still in the client's own buffers, only a reset is noticed.
    #[doc(alias = "Context")]
    pub fn context(&self) -> &Context {
        self.context
            .get_or_init(|| match (&self.exchange, &self.conn_info) {
                (Some(exchange), Some(conn_info)) => exchange.context(&conn_info.context),
                _ => Context::background(),
            })
    }

    /// A context that ends when the server begins to [shut down](super::Server::shutdown), or is
    /// closed. It never ends if no server received the request.
    ///
    /// A shutdown waits for handlers and leaves their [`context`](Self::context) alone, so one that
    /// streams without end, or has hijacked its conn, watches this to finish in good order.
    ///
    /// ```
    /// use gonet::http::{self, Request, ResponseWriter};
    /// use gonet::{select, time};
    /// use std::{io::Write, time::Duration};
    ///
    /// fn ticks(w: &mut ResponseWriter, r: &mut Request) -> http::Result<()> {
    ///     let shutdown = r.shutdown_context();
    ///     loop {
    ///         select! {
    ///             recv(time::after(Duration::from_secs(1))) => w.write_all(b"data: tick\n\n")?,
    ///             recv(shutdown.done()) => return Ok(w.write_all(b"event: bye\ndata:\n\n")?),
    ///         }
    ///         w.flush()?;
    ///     }
    /// }
    /// ```
    #[doc(alias = "RegisterOnShutdown")]
    pub fn shutdown_context(&self) -> Context {
        let conn_info = self.conn_info.as_ref();
        conn_info.map_or_else(Context::background, |conn_info| conn_info.shutdown.clone())
    }

    /// Replaces the context, as middleware does to add a value or a timeout.
    pub fn set_context(&mut self, ctx: &Context) {
        self.context = ctx.clone().into();
    }

    /// The same request under `ctx`.
    #[doc(alias("WithContext", "NewRequestWithContext"))]
    #[must_use]
    pub fn with_context(mut self, ctx: &Context) -> Self {
        self.set_context(ctx);
        self
    }

    /// The body. [`std::mem::take`] moves it to another goroutine, where it works until the handler
    /// returns.
    ///
    /// A client that sent `Expect: 100-continue` is told to go on at the first read.
    #[doc(alias = "Body")]
    pub fn body(&mut self) -> &mut Body {
        &mut self.body
    }

    /// Makes reading more than `limit` further bytes of the body fail with a
    /// [`MaxBytesError`](super::MaxBytesError). If the body's length is known to be greater, the
    /// first read fails.
    #[doc(alias = "MaxBytesReader")]
    pub fn limit_body(&mut self, limit: u64) {
        self.body = mem::take(&mut self.body).limited(limit);
        self.has_body_limit = true;
    }

    /// What the wildcard `name` of a [`ServeMux`](super::ServeMux) pattern matched, decoded. It is
    /// empty if the pattern has no such wildcard.
    ///
    /// An escape can put `/` or `..` into the value, so check it before using it as a file's name.
    #[doc(alias = "PathValue")]
    pub fn path_value(&self, name: &str) -> &str {
        self.route.value(name).unwrap_or_default()
    }

    /// Sets what [`path_value`](Self::path_value) returns, as a test or another router does.
    #[doc(alias = "SetPathValue")]
    pub fn set_path_value(&mut self, name: &str, value: impl Into<String>) {
        self.route.set_value(name, value.into());
    }

    /// The [`ServeMux`](super::ServeMux) pattern that the request matched, as it was registered.
    /// Middleware can read it after the mux has returned, to label a log line or a metric.
    #[doc(alias = "Pattern")]
    pub fn pattern(&self) -> Option<&str> {
        self.route.pattern()
    }

    /// The first value of `name` in the query, decoded, if it is UTF-8.
    ///
    /// ```
    /// use gonet::http::{Method, Request};
    ///
    /// let r = Request::new(Method::GET, "/search?q=rust+%26+go", "")?;
    /// assert_eq!(r.query_value("q").as_deref(), Some("rust & go"));
    /// # Ok::<(), gonet::http::Error>(())
    /// ```
    pub fn query_value(&self, name: &str) -> Option<Cow<'_, str>> {
        form::query_value(self.uri().query()?, name)
    }

    /// All the values of the query.
    ///
    /// # Errors
    ///
    /// Those of [`Values::parse`].
    #[doc(alias = "Query")]
    pub fn query(&self) -> Result<Values> {
        Values::parse(self.uri().query().unwrap_or_default())
    }

    /// The values of the form in the body, which the first call reads.
    ///
    /// There are none, and the body is left alone, unless the method is `POST`, `PUT` or `PATCH` and
    /// the content type is `application/x-www-form-urlencoded` or `multipart/form-data`.
    ///
    /// # Errors
    ///
    /// The body cannot be read or is malformed, or has more than 10,000 values and files, or more than
    /// 10 MiB apart from its files. With them it may have 256 MiB, unless another
    /// [limit](Self::limit_body) is set. A handler that returns such an error answers 400 or 413.
    #[doc(alias("PostForm", "PostFormValue", "ParseMultipartForm"))]
    pub fn post_form(&mut self) -> Result<&Values> {
        Ok(&self.form_data()?.values)
    }

    /// The values of the [form in the body](Self::post_form), followed by those of the query.
    ///
    /// # Errors
    ///
    /// Those of [`post_form`](Self::post_form) and [`query`](Self::query).
    #[doc(alias("Form", "ParseForm"))]
    pub fn form(&mut self) -> Result<Values> {
        let mut values = self.post_form()?.clone();
        values.append(self.query()?);
        Ok(values)
    }

    /// The first value of `name` in the [form](Self::form).
    ///
    /// # Errors
    ///
    /// Those of [`post_form`](Self::post_form), or the value is not UTF-8.
    #[doc(alias = "FormValue")]
    pub fn form_value(&mut self, name: &str) -> Result<Option<String>> {
        let value = match self.post_form()?.get_bytes(name) {
            Some(posted) => Some(posted.to_vec()),
            None => {
                let query = self.uri().query().unwrap_or_default();
                form::find_value(query, name).map(Cow::into_owned)
            }
        };
        value.map(String::from_utf8).transpose().map_err(|_| {
            let text = format!("http: the form's value of {name:?} is not UTF-8");
            Error::new(ErrorKind::InvalidData, text).with_status(StatusCode::BAD_REQUEST)
        })
    }

    /// The first file that the [form in the body](Self::post_form) has as `name`.
    ///
    /// # Errors
    ///
    /// Those of [`post_form`](Self::post_form).
    #[doc(alias = "FormFile")]
    pub fn form_file(&mut self, name: &str) -> Result<Option<FormFile>> {
        let files = &self.form_data()?.files;
        Ok(files
            .iter()
            .find(|file| file.form_name() == Some(name))
            .cloned())
    }

    /// Every file of the [form in the body](Self::post_form), in order.
    ///
    /// # Errors
    ///
    /// Those of [`post_form`](Self::post_form).
    #[doc(alias = "MultipartForm")]
    pub fn form_files(&mut self) -> Result<Vec<FormFile>> {
        Ok(self.form_data()?.files.clone())
    }

    /// Takes a multipart body, to read its parts as they arrive. Nothing is stored, and only
    /// [`limit_body`](Self::limit_body) limits its length. The form in the body is then empty.
    ///
    /// # Errors
    ///
    /// The content type is not `multipart` with a boundary, or the body has been read as a form.
    #[doc(alias = "MultipartReader")]
    pub fn multipart_reader(&mut self) -> Result<multipart::Reader<Body>> {
        let content_type = fields::get(&self.head.headers, "content-type").unwrap_or_default();
        // The body stays, for a handler that goes on to try it as something else.
        let mut reader = multipart::Reader::new(Body::empty(), content_type)?;
        if self.form_data.is_some() {
            return Err(Error::other(
                "http: the multipart body has been read already",
            ));
        }
        self.form_data = Some(Ok(FormData::default()));
        mem::swap(reader.source_mut(), &mut self.body);
        Ok(reader)
    }

    fn form_data(&mut self) -> Result<&FormData> {
        let form = self.form_data.take().unwrap_or_else(|| self.read_form());
        self.form_data.insert(form).as_ref().map_err(Error::clone)
    }

    fn read_form(&mut self) -> Result<FormData> {
        if !matches!(*self.method(), Method::POST | Method::PUT | Method::PATCH) {
            return Ok(FormData::default());
        }
        let is_multipart = match &*fields::media_type(self.header("content-type").unwrap_or("")) {
            "application/x-www-form-urlencoded" => false,
            "multipart/form-data" => true,
            _ => return Ok(FormData::default()),
        };
        if let Some(exchange) = &self.exchange {
            exchange.expect_form();
        }
        if !is_multipart {
            self.limit_body(MAX_TEXT);
            return FormData::from_urlencoded(&mut self.body);
        }
        if !self.has_body_limit {
            self.limit_body(DEFAULT_UPLOAD_LIMIT);
        }
        FormData::from_multipart(self.multipart_reader()?)
    }
}

/// The value of an `Authorization` or `Proxy-Authorization` field.
pub(super) fn basic_credentials(user: &[u8], password: &[u8]) -> HeaderValue {
    let encoded = BASE64_STANDARD.encode([user, b":", password].concat());
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).expect("base64 is printable");
    value.set_sensitive(true);
    value
}

/// For requests that are made with the `http` crate's builder.
impl<B: Into<Body>> From<http::Request<B>> for Request {
    fn from(request: http::Request<B>) -> Self {
        let (head, body) = request.into_parts();
        Self::from_parts(head, body.into())
    }
}

/// It leaves the header out, since that often holds credentials.
impl fmt::Debug for Request {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Request")
            .field("method", self.method())
            .field("uri", self.uri())
            .field("version", &self.version())
            .finish_non_exhaustive()
    }
}
