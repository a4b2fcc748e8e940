//! One request and one response: the form that the request takes in each protocol, and trying
//! again where that is safe.

use std::sync::Arc;
use std::time::Duration;

use http::header::{
    AUTHORIZATION, CONNECTION, CONTENT_LENGTH, HOST, PROXY_AUTHORIZATION, TE, UPGRADE, USER_AGENT,
};
use http::request::Parts;
use http::uri::{Authority, PathAndQuery};
use http::{HeaderMap, HeaderValue, Method, Uri, Version};

use super::connect::PoolKey;
use super::failure::{Attempt, Failure, Retry};
use super::origin::{Credentials, Origin};
use super::pool::{Lease, Pool};
use super::proxy::Hop;
use super::response::Response;
use super::upload::{Call, Timeouts};
use super::wait;
use crate::http::fields::{has_token, remove_conn_fields};
use crate::http::{Error, Request, Result, url};
use crate::time;

/// The pause before each retry. The first is for a conn that died while idle, and the later ones
/// are for an HTTP/2 server that keeps refusing the stream.
const RETRY_PAUSES_MS: [u64; 5] = [0, 0, 10, 100, 1000];

/// Sends `request` over a conn of `pool`. It is the `RoundTrip` of Go's `http.Transport`.
pub(super) fn round_trip(
    pool: &Arc<Pool>,
    timeouts: Timeouts,
    request: Request,
) -> Result<Response> {
    let (mut head, body, ctx) = request.into_parts();
    let mut call = Call::new(ctx, timeouts, body, &mut head.headers)?;
    let origin = Origin::of(&head.uri)?;
    wait::check(&call.ctx)?;
    let hop = pool.options.proxy.hop_for(&origin)?;
    let forwarder = hop.filter(|hop| hop.forwards(&origin));
    let allows_http2 = forwarder.is_none() && !takes_conn(&head);
    let trip = Trip {
        pool,
        head,
        key: PoolKey {
            origin,
            allows_http2,
        },
        forwarder,
    };

    let mut pauses = RETRY_PAUSES_MS.into_iter();
    let mut is_retry = false;
    loop {
        let Attempt { error, retry } = match trip.attempt(&mut call, is_retry) {
            Ok(response) => return Ok(response),
            Err(attempt) => attempt,
        };
        let is_safe = retry == Retry::Safe || retry == Retry::IfIdempotent && trip.is_idempotent();
        match pauses.next() {
            Some(pause) if is_safe && !call.is_spent() => {
                wait::under(&call.ctx, time::sleep_async(Duration::from_millis(pause)))?;
            }
            _ => return Err(error),
        }
        is_retry = true;
    }
}

/// Whether a request asks for the conn itself, which HTTP/2 cannot give.
fn takes_conn(head: &Parts) -> bool {
    head.method == Method::CONNECT
        || head.headers.contains_key(UPGRADE) && has_token(&head.headers, CONNECTION, "upgrade")
}

/// What stays the same through the attempts at one request.
struct Trip<'a> {
    pool: &'a Arc<Pool>,
    head: Parts,
    key: PoolKey,
    /// The proxy, if it is sent the request itself.
    forwarder: Option<&'a Hop>,
}

impl Trip<'_> {
    fn attempt(&self, call: &mut Call, is_retry: bool) -> std::result::Result<Response, Attempt> {
        match self.lease(call, is_retry)? {
            Lease::Http1(conn, slot) => {
                let request = self.for_http1(call)?;
                conn.exchange(call, request, move |conn| slot.release(conn))
            }
            Lease::Http2(stream) => stream.exchange(call, self.for_http2(call)?),
        }
    }

    fn lease(&self, call: &Call, is_retry: bool) -> Result<Lease> {
        loop {
            let lease = self.pool.acquire(&call.ctx, &self.key, is_retry)?;
            let conn = match &lease {
                Lease::Http1(conn, _) if conn.is_reused => conn,
                _ => return Ok(lease),
            };
            // A request that could not be sent again is worth the system call.
            let can_retry = self.is_idempotent() && call.is_replayable();
            let can_carry = call.len.is_some() || !conn.is_http_10;
            if can_carry && conn.stays_idle() && (can_retry || !conn.is_dead()) {
                return Ok(lease);
            }
        }
    }

    /// Go's rule, which leaves out `PUT` and `DELETE` since many servers make them count twice.
    fn is_idempotent(&self) -> bool {
        self.head.method.is_safe()
            || self.head.headers.contains_key("idempotency-key")
            || self.head.headers.contains_key("x-idempotency-key")
    }

    fn for_http1(&self, call: &Call) -> Result<http::Request<()>> {
        let (head, options) = (&self.head, &self.pool.options);
        let authority = self.authority()?;
        // Host comes first, as RFC 9110 recommends.
        let mut headers = HeaderMap::with_capacity(head.headers.len() + 3);
        headers.insert(HOST, authority.as_str().try_into()?);
        self.fill(&mut headers, call)?;
        if options.idle_room() == 0
            && !takes_conn(head)
            && !has_token(&headers, CONNECTION, "close")
        {
            headers.append(CONNECTION, HeaderValue::from_static("close"));
        }
        if let Some(credentials) = self.forwarder.and_then(|hop| hop.credentials.as_ref()) {
            headers.insert(PROXY_AUTHORIZATION, credentials.basic());
        }
        let target = if head.method == Method::CONNECT && head.uri.path() == "/" {
            authority.into()
        } else if self.forwarder.is_some() {
            self.absolute(self.key.origin.host_header()?)?
        } else {
            self.path()?.into()
        };
        Ok(self.request(Version::HTTP_11, target, headers))
    }

    fn for_http2(&self, call: &Call) -> Result<http::Request<()>> {
        let mut headers = HeaderMap::with_capacity(self.head.headers.len() + 2);
        self.fill(&mut headers, call)?;
        remove_conn_fields(&mut headers);
        if has_token(&self.head.headers, TE, "trailers") {
            headers.insert(TE, HeaderValue::from_static("trailers"));
        }
        let target = self.absolute(self.authority()?)?;
        Ok(self.request(Version::HTTP_2, target, headers))
    }

    /// Adds the fields that the protocols have in common.
    fn fill(&self, headers: &mut HeaderMap, call: &Call) -> Result<()> {
        for (name, value) in &self.head.headers {
            if name == HOST || name == USER_AGENT && value.is_empty() {
                continue;
            }
            // An HTTP/2 server must refuse a value with a space at either end.
            match value.as_bytes().trim_ascii() {
                trimmed if trimmed.len() < value.len() => headers.append(name, trimmed.try_into()?),
                _ => headers.append(name, value.clone()),
            };
        }
        if let Some(credentials) = Credentials::of(&self.head.uri) {
            let entry = headers.entry(AUTHORIZATION);
            entry.or_insert_with(|| credentials.basic());
        }
        let expects_body = matches!(self.head.method, Method::POST | Method::PUT | Method::PATCH);
        if let Some(len) = call.len.filter(|&len| len > 0 || expects_body) {
            headers.insert(CONTENT_LENGTH, len.into());
        }
        Ok(())
    }

    /// The request's own `Host`, or else that of its URL.
    fn authority(&self) -> Result<Authority> {
        let Some(host) = self.head.headers.get(HOST).filter(|host| !host.is_empty()) else {
            return self.key.origin.host_header();
        };
        let host = str::from_utf8(host.as_bytes()).map_err(|_| Failure::HostHeader)?;
        let host = Authority::try_from(&*url::ascii_host(host)?);
        Ok(host.map_err(|_| Failure::HostHeader)?)
    }

    /// A `Uri` may hold what a path must not, such as a brace, and may have a query with no path.
    fn path(&self) -> Result<PathAndQuery> {
        let uri = &self.head.uri;
        let path = url::escape_path(uri.path());
        Ok(match (uri.path_and_query(), uri.query()) {
            (Some(target), _) if target.as_str().starts_with(&*path) && path == uri.path() => {
                target.clone()
            }
            (_, Some(query)) => format!("{path}?{query}").try_into()?,
            (_, None) => path.parse()?,
        })
    }

    fn absolute(&self, authority: Authority) -> Result<Uri> {
        let mut parts = self.head.uri.clone().into_parts();
        (parts.authority, parts.path_and_query) = (Some(authority), Some(self.path()?));
        Uri::from_parts(parts).map_err(Error::other)
    }

    fn request(&self, version: Version, target: Uri, headers: HeaderMap) -> http::Request<()> {
        let mut request = http::Request::new(());
        *request.method_mut() = self.head.method.clone();
        *request.uri_mut() = target;
        *request.version_mut() = version;
        *request.headers_mut() = headers;
        request
    }
}
