//! `Response`, as a client receives it.

use std::fmt;

use http::header::SET_COOKIE;
use http::response::Parts;
use http::{HeaderMap, StatusCode, Uri, Version};

use super::conn::Security;
use super::failure::Failure;
use crate::http::{Body, Cookie, Result, fields};
use crate::net::DynConn;

/// The head of a response, and its body, which is read as it arrives.
///
/// Any status is a response, so a 404 or a 500 is not an error. There is nothing to close. Once the
/// body has ended, its conn serves other requests. Dropping the response sooner never waits: the
/// conn is kept if the rest of the body has arrived, and is closed otherwise. Over HTTP/2, only the
/// stream is reset.
pub struct Response {
    status: StatusCode,
    version: Version,
    headers: HeaderMap,
    body: Body,
    pub(super) url: Uri,
    #[cfg_attr(not(feature = "tls"), expect(dead_code))]
    security: Security,
    /// The conn, after a switch of protocols.
    conn: Option<DynConn>,
}

impl Response {
    /// A response with no fields, for a [`RoundTripper`](super::RoundTripper) or a test to return.
    pub fn new(status: StatusCode, body: impl Into<Body>) -> Self {
        Self {
            status,
            version: Version::HTTP_11,
            headers: HeaderMap::new(),
            body: body.into(),
            url: Uri::default(),
            security: Security::default(),
            conn: None,
        }
    }

    pub(super) fn received(head: Parts, body: Body, security: Security) -> Self {
        Self {
            version: head.version,
            headers: head.headers,
            security,
            ..Self::new(head.status, body)
        }
    }

    pub(super) fn with_conn(mut self, conn: DynConn) -> Self {
        self.conn = Some(conn);
        self
    }

    /// The status.
    #[doc(alias("Status", "StatusCode"))]
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The status, for a [proxy](crate::http::ReverseProxy::modify_response) to change.
    pub fn status_mut(&mut self) -> &mut StatusCode {
        &mut self.status
    }

    /// The version of HTTP that the response came in.
    #[doc(alias = "Proto")]
    pub fn version(&self) -> Version {
        self.version
    }

    /// The header's fields.
    #[doc(alias = "Header")]
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The header's fields, to change.
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        &mut self.headers
    }

    /// The first value of the field `name`, if it is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        fields::get(&self.headers, name)
    }

    /// The cookies that the response sets, without any that are malformed.
    #[doc(alias = "Cookies")]
    pub fn cookies(&self) -> impl Iterator<Item = Cookie> {
        let lines = self.headers.get_all(SET_COOKIE).into_iter();
        lines.filter_map(|line| Cookie::parse(line).ok())
    }

    /// What the TLS handshake with the server settled, for an `https` URL. Needs the `tls` feature.
    #[cfg(feature = "tls")]
    #[doc(alias = "TLS")]
    pub fn tls(&self) -> Option<&crate::tls::ConnectionState> {
        self.security.tls.as_deref()
    }

    /// The URL that answered, which is the last one if there were redirects.
    #[doc(alias("URL", "Request"))]
    pub fn uri(&self) -> &Uri {
        &self.url
    }

    /// The length that the server declared. There is none for a body that the client decompresses.
    #[doc(alias = "ContentLength")]
    pub fn content_length(&self) -> Option<u64> {
        fields::declared_len(&self.headers)
    }

    /// The body, which has the [trailers](Body::trailers) too.
    ///
    /// The request's context and the client's timeout go on governing reads. Nothing limits its
    /// size, so read the body of a server that you do not trust through [`take`](std::io::Read::take).
    #[doc(alias = "Body")]
    pub fn body(&mut self) -> &mut Body {
        &mut self.body
    }

    /// The body alone.
    pub fn into_body(self) -> Body {
        self.body
    }

    /// The conn of a response that switched protocols with a 101, or that granted a `CONNECT` over
    /// HTTP/1. Reading it starts just after the head. No context or timeout governs it any more.
    ///
    /// # Errors
    ///
    /// The response is of another kind.
    #[doc(alias("upgrade", "Hijack"))]
    pub fn into_conn(self) -> Result<DynConn> {
        Ok(self.conn.ok_or(Failure::NotUpgraded)?)
    }
}

/// It leaves the header out, since that often holds credentials.
impl fmt::Debug for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Response")
            .field("status", &self.status)
            .field("version", &self.version)
            .field("body", &self.body)
            .finish_non_exhaustive()
    }
}
