//! A request that is being sent, and the form that it takes in each protocol.

use http::header::{
    ACCEPT_ENCODING, AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, TE,
    TRANSFER_ENCODING, UPGRADE, USER_AGENT,
};
use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, HeaderValue, Method, Uri, Version};

use super::failure::Failure;
use super::options;
use super::origin::{Credentials, Origin};
use super::proxy::Hop;
use super::upload::Payload;
use crate::http::Result;
use crate::http::fields::has_token;

/// It is kept whole through each attempt, for a retry or a redirect to use again.
pub(super) struct Message {
    pub(super) method: Method,
    pub(super) url: Uri,
    pub(super) headers: HeaderMap,
    pub(super) payload: Payload,
}

/// Fields that the client adds to each attempt.
#[derive(Clone, Copy, Default)]
pub(super) struct Additions {
    pub(super) user_agent: bool,
    pub(super) gzip: bool,
}

impl Message {
    /// Go's rule, which leaves out `PUT` and `DELETE` since many servers make them count twice.
    pub(super) fn is_idempotent(&self) -> bool {
        self.method.is_safe()
            || self.headers.contains_key("idempotency-key")
            || self.headers.contains_key("x-idempotency-key")
    }

    /// Whether it asks for the conn itself, which HTTP/2 cannot give.
    pub(super) fn needs_http1(&self) -> bool {
        self.method == Method::CONNECT
            || self.headers.contains_key(UPGRADE) && has_token(&self.headers, CONNECTION, "upgrade")
    }

    pub(super) fn for_http1(
        &self,
        origin: &Origin,
        proxy: Option<&Hop>,
        additions: Additions,
    ) -> Result<http::Request<()>> {
        // Host comes first, as RFC 9110 recommends.
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 4);
        headers.insert(HOST, self.host(origin)?);
        self.fill(&mut headers, additions);
        if self.payload.len().is_none() {
            headers.insert(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        }
        let forwarder = proxy.filter(|proxy| proxy.forwards(origin));
        if let Some(credentials) = forwarder.and_then(|proxy| proxy.credentials.as_ref()) {
            headers.insert(PROXY_AUTHORIZATION, credentials.basic());
        }
        let target = if self.method == Method::CONNECT && self.url.path() == "/" {
            self.authority(origin)?.into()
        } else if forwarder.is_some() {
            self.absolute(origin, origin.authority.clone())?
        } else {
            self.path()?.into()
        };
        Ok(self.request(Version::HTTP_11, target, headers))
    }

    pub(super) fn for_http2(
        &self,
        origin: &Origin,
        additions: Additions,
    ) -> Result<http::Request<()>> {
        let mut headers = HeaderMap::with_capacity(self.headers.len() + 3);
        self.fill(&mut headers, additions);
        if !self.headers.is_empty() {
            // HTTP/2 forbids the fields that are about one HTTP/1 conn.
            for name in [
                "connection",
                "keep-alive",
                "proxy-connection",
                "upgrade",
                "te",
            ] {
                headers.remove(name);
            }
            if has_token(&self.headers, TE, "trailers") {
                headers.insert(TE, HeaderValue::from_static("trailers"));
            }
        }
        let target = self.absolute(origin, self.authority(origin)?)?;
        Ok(self.request(Version::HTTP_2, target, headers))
    }

    /// Adds the fields that the protocols have in common.
    fn fill(&self, headers: &mut HeaderMap, additions: Additions) {
        for (name, value) in &self.headers {
            let is_suppressed = name == USER_AGENT && value.is_empty();
            if name != HOST && !is_suppressed {
                headers.append(name, value.clone());
            }
        }
        if additions.user_agent && !self.headers.contains_key(USER_AGENT) {
            headers.insert(
                USER_AGENT,
                const { HeaderValue::from_static(options::USER_AGENT) },
            );
        }
        if additions.gzip {
            headers.insert(ACCEPT_ENCODING, const { HeaderValue::from_static("gzip") });
        }
        if let Some(credentials) = Credentials::of(&self.url) {
            headers
                .entry(AUTHORIZATION)
                .or_insert_with(|| credentials.basic());
        }
        let expects_body = matches!(self.method, Method::POST | Method::PUT | Method::PATCH);
        if let Some(len) = self.payload.len().filter(|&len| len > 0 || expects_body) {
            headers.insert(CONTENT_LENGTH, len.into());
        }
    }

    fn host(&self, origin: &Origin) -> Result<HeaderValue> {
        match self.headers.get(HOST).filter(|host| !host.is_empty()) {
            Some(host) => Ok(host.clone()),
            None => Ok(origin.host_header()?),
        }
    }

    fn authority(&self, origin: &Origin) -> Result<Authority> {
        let host = self.host(origin)?;
        if host == origin.authority.as_str() {
            return Ok(origin.authority.clone());
        }
        Ok(Authority::try_from(host.as_bytes()).map_err(|_| Failure::HostHeader)?)
    }

    fn path(&self) -> Result<PathAndQuery> {
        Ok(match self.url.path_and_query() {
            // h2 would send this as it is, and a target must begin with a slash.
            Some(query) if query.as_str().starts_with('?') => {
                ["/", query.as_str()].concat().try_into()?
            }
            Some(path) => path.clone(),
            None => PathAndQuery::from_static("/"),
        })
    }

    fn absolute(&self, origin: &Origin, authority: Authority) -> Result<Uri> {
        let uri = Uri::builder().scheme(origin.scheme()).authority(authority);
        Ok(uri.path_and_query(self.path()?).build()?)
    }

    fn request(&self, version: Version, target: Uri, headers: HeaderMap) -> http::Request<()> {
        let mut request = http::Request::new(());
        *request.method_mut() = self.method.clone();
        *request.uri_mut() = target;
        *request.version_mut() = version;
        *request.headers_mut() = headers;
        request
    }
}
