//! Go's rules for following a redirect.

use std::mem;
use std::sync::Arc;

use http::header::{HOST, LOCATION, REFERER};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use percent_encoding::{AsciiSet, percent_encode};

use super::failure::Failure;
use super::origin::is_within;
use super::response::Response;
use crate::http::url::Url;
use crate::http::{Body, Error, Request, Result};

/// The most requests that one call makes by default, as in Go.
const MAX_REQUESTS: usize = 10;

/// These go only to the host of the first request, and to the names under it.
const SENSITIVE: [&str; 6] = [
    "authorization",
    "www-authenticate",
    "cookie",
    "cookie2",
    "proxy-authorization",
    "proxy-authenticate",
];

/// These are dropped with the body that they describe.
const ABOUT_BODY: [&str; 5] = [
    "content-encoding",
    "content-language",
    "content-length",
    "content-location",
    "content-type",
];

/// Decides whether to follow each redirect, in place of the limit.
pub(super) type Check = Arc<dyn Fn(&mut Request, &[Uri]) -> Result<bool> + Send + Sync>;

/// The redirects of one call.
#[derive(Default)]
pub(super) struct Chain {
    /// The URLs that have been asked for, from the first.
    via: Vec<Uri>,
    /// Whether the Referer field is the client's doing, and not the caller's.
    sets_referer: bool,
}

impl Chain {
    /// Turns `request` into the one that `response` redirects to. It returns false if there is none
    /// to follow. `has_body` is false if the request has lost its body by being sent.
    pub(super) fn follow(
        &mut self,
        check: Option<&Check>,
        request: &mut Request,
        has_body: bool,
        response: &Response,
    ) -> Result<bool> {
        let keeps_body = match response.status() {
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => false,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT if has_body => true,
            _ => return Ok(false),
        };
        let Some(location) = response.headers().get(LOCATION).filter(|it| !it.is_empty()) else {
            return Ok(false);
        };
        let location = parse_location(location)?;
        let is_absolute = location.scheme().is_some();
        let last = request.uri().clone();
        let next = Uri::try_from(&Url::from(&last).resolve_parsed(location))?;
        if self.via.is_empty() {
            self.sets_referer = !request.headers().contains_key(REFERER);
        }
        self.via.push(last.clone());
        if check.is_none() && self.via.len() >= MAX_REQUESTS {
            return Err(Failure::TooManyRedirects(MAX_REQUESTS).into());
        }

        let mut body = mem::take(request.body());
        if !keeps_body {
            if request.method() != Method::HEAD {
                *request.method_mut() = Method::GET;
            }
            body = Body::empty();
            remove(request.headers_mut(), &ABOUT_BODY);
        }
        self.adapt(request.headers_mut(), &last, &next, is_absolute);
        *request.uri_mut() = next;
        let follows = match check {
            Some(check) => check(request, &self.via)?,
            None => true,
        };
        *request.body() = body;
        Ok(follows)
    }

    /// Changes the fields that depend on where the request goes.
    fn adapt(&self, headers: &mut HeaderMap, last: &Uri, next: &Uri, is_absolute: bool) {
        let host = |url: &Uri| url.host().unwrap_or_default().to_ascii_lowercase();
        if !is_within(&host(next), &host(&self.via[0])) {
            remove(headers, &SENSITIVE);
        }
        if is_absolute || next.host() != last.host() {
            headers.remove(HOST);
        }
        if self.sets_referer {
            headers.remove(REFERER);
            let is_downgrade =
                last.scheme_str() == Some("https") && next.scheme_str() == Some("http");
            if !is_downgrade && let Some(referer) = referer(last) {
                headers.insert(REFERER, referer);
            }
        }
    }
}

fn remove(headers: &mut HeaderMap, names: &[&str]) {
    for &name in names {
        headers.remove(name);
    }
}

fn parse_location(location: &HeaderValue) -> Result<Url> {
    // Servers send bytes in any encoding, which go back to them escaped.
    let text = percent_encode(location.as_bytes(), &AsciiSet::EMPTY).to_string();
    Url::split(&text).map_err(|error| {
        Error::from(error).prefixed(format_args!("failed to parse Location header {text:?}"))
    })
}

/// `url` without its credentials.
fn referer(url: &Uri) -> Option<HeaderValue> {
    let server = url.authority()?.as_str().rsplit('@').next()?;
    let (scheme, path) = (url.scheme()?, url.path_and_query()?);
    format!("{scheme}://{server}{path}").try_into().ok()
}
