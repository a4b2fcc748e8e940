//! Go's rules for following a redirect.

use std::sync::Arc;

use bytes::Bytes;
use http::header::{HOST, LOCATION, REFERER};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Uri};
use percent_encoding::{AsciiSet, percent_encode};

use super::failure::Failure;
use super::message::Message;
use super::response::Response;
use super::upload::Payload;
use crate::context::Context;
use crate::http::url::Url;
use crate::http::{Error, Request, Result};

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
const ABOUT_BODY: [&str; 4] = [
    "content-encoding",
    "content-language",
    "content-location",
    "content-type",
];

type Check = dyn Fn(&mut Request, &[Uri]) -> Result<bool> + Send + Sync;

/// Decides whether to follow each redirect. `None` follows up to the limit.
#[derive(Clone, Default)]
pub(super) struct Policy(pub(super) Option<Arc<Check>>);

/// The redirects of one call.
#[derive(Default)]
pub(super) struct Chain {
    /// The URLs that have been asked for, from the first.
    via: Vec<Uri>,
    /// Whether the Referer field is the client's doing, and not the caller's.
    sets_referer: bool,
}

impl Chain {
    /// Turns `message` into the request that `response` redirects to. It returns false if there is
    /// none to follow.
    pub(super) fn follow(
        &mut self,
        ctx: &Context,
        policy: &Policy,
        message: &mut Message,
        response: &Response,
    ) -> Result<bool> {
        let keeps_body = match response.status() {
            StatusCode::MOVED_PERMANENTLY | StatusCode::FOUND | StatusCode::SEE_OTHER => false,
            StatusCode::TEMPORARY_REDIRECT | StatusCode::PERMANENT_REDIRECT => true,
            _ => return Ok(false),
        };
        let location = response.headers().get(LOCATION).filter(|it| !it.is_empty());
        let Some(location) = location.filter(|_| !keeps_body || message.payload.is_replayable())
        else {
            return Ok(false);
        };
        let location = parse_location(location)?;
        let is_absolute = location.scheme().is_some();
        let next = Uri::try_from(&Url::from(&message.url).resolve_parsed(location))?;
        if self.via.is_empty() {
            self.sets_referer = !message.headers.contains_key(REFERER);
        }
        self.via.push(message.url.clone());
        if policy.0.is_none() && self.via.len() >= MAX_REQUESTS {
            return Err(Failure::TooManyRedirects(MAX_REQUESTS).into());
        }

        if !keeps_body {
            if message.method != Method::HEAD {
                message.method = Method::GET;
            }
            message.payload = Payload::Bytes(Bytes::new());
            remove(&mut message.headers, ABOUT_BODY);
        }
        self.adapt(&mut message.headers, &message.url, &next, is_absolute);
        message.url = next;
        match &policy.0 {
            Some(check) => self.ask(ctx, &**check, message),
            None => Ok(true),
        }
    }

    /// Changes the fields that depend on where the request goes.
    fn adapt(&self, headers: &mut HeaderMap, last: &Uri, next: &Uri, is_absolute: bool) {
        if !is_within(next, &self.via[0]) {
            remove(headers, SENSITIVE);
        }
        if is_absolute || next.host() != last.host() {
            headers.remove(HOST);
        }
        if self.sets_referer {
            headers.remove(REFERER);
            let is_downgrade =
                last.scheme_str() == Some("https") && next.scheme_str() == Some("http");
            headers.extend(
                referer(last)
                    .filter(|_| !is_downgrade)
                    .map(|it| (REFERER, it)),
            );
        }
    }

    fn ask(&self, ctx: &Context, check: &Check, message: &mut Message) -> Result<bool> {
        let mut request = Request::from(http::Request::new("")).with_context(ctx);
        swap_head(&mut request, message);
        let verdict = check(&mut request, &self.via);
        swap_head(&mut request, message);
        verdict
    }
}

fn swap_head(request: &mut Request, message: &mut Message) {
    std::mem::swap(request.method_mut(), &mut message.method);
    std::mem::swap(request.uri_mut(), &mut message.url);
    std::mem::swap(request.headers_mut(), &mut message.headers);
}

fn remove<const N: usize>(headers: &mut HeaderMap, names: [&str; N]) {
    for name in names {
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

/// Whether the host of `url` is that of `first`, or a name under it. Ports do not count.
fn is_within(url: &Uri, first: &Uri) -> bool {
    let [host, parent] =
        [url, first].map(|url| url.host().unwrap_or_default().to_ascii_lowercase());
    host == parent
        || !host.starts_with('[')
            && host
                .strip_suffix(&parent)
                .is_some_and(|it| it.ends_with('.'))
}

/// `url` without its credentials.
fn referer(url: &Uri) -> Option<HeaderValue> {
    let server = url.authority()?.as_str().rsplit('@').next()?;
    let (scheme, path) = (url.scheme()?, url.path_and_query()?);
    format!("{scheme}://{server}{path}").try_into().ok()
}
