//! `Handler`, and the handlers that wrap another.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::time::Duration;

use http::uri::PathAndQuery;
use http::{HeaderValue, Method, StatusCode, Uri};
use percent_encoding::percent_decode_str;

use super::{Error, Request, ResponseWriter, Result, reply};
use crate::runtime::{Builder, Placement, carry};

/// Answers HTTP requests.
///
/// The server calls it on a goroutine for each request, so it may make blocking calls. A
/// function or closure with the signature of [`serve_http`](Self::serve_http) is a handler.
///
/// Middleware is a function from one handler to another:
///
/// ```
/// use gonet::http::{self, Handler, StatusCode};
///
/// fn require_token(token: &'static str, next: impl Handler) -> impl Handler {
///     http::handler_func(move |w, r| match r.header("authorization") {
///         Some(given) if given == token => next.serve_http(w, r),
///         _ => http::error(w, "who are you?", StatusCode::UNAUTHORIZED),
///     })
/// }
/// ```
pub trait Handler: Send + Sync + 'static {
    /// Writes the response to `r` into `w`. The response ends when this returns.
    ///
    /// # Errors
    ///
    /// An error, like a panic, is logged, and its text is not sent to the client. If none of the
    /// response has been sent, the client gets a 500, a 408 for a body that came too slowly, a 413 for
    /// a [`MaxBytesError`](super::MaxBytesError), or the status given to
    /// [`or_status`](super::OrStatus::or_status). The body, the trailers, `Set-Cookie`, `Location` and
    /// the fields about content and caching are discarded, and other fields are still sent. A whole
    /// reply from [`error`](super::error) is sent as it is. If some of the response has been sent, it
    /// is aborted, so that the client cannot take it for a complete one.
    ///
    /// A panic in a function or closure, or in any handler under a [`ServeMux`](super::ServeMux),
    /// becomes [an error](Error::is_panic) there. So the middleware around it, such as an access log,
    /// runs on and [sees the 500](ResponseWriter::status_after).
    #[doc(alias = "ServeHTTP")]
    fn serve_http(&self, w: &mut ResponseWriter, r: &mut Request) -> Result<()>;
}

/// Returns `f` as it is, which lets the compiler infer the types of a closure's parameters.
#[doc(alias = "HandlerFunc")]
pub fn handler_func<F>(f: F) -> F
where
    F: Fn(&mut ResponseWriter, &mut Request) -> Result<()> + Send + Sync + 'static,
{
    f
}

impl<F> Handler for F
where
    F: Fn(&mut ResponseWriter, &mut Request) -> Result<()> + Send + Sync + 'static,
{
    fn serve_http(&self, w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
        recover(|| self(w, r))
    }
}

impl<H: Handler + ?Sized> Handler for Arc<H> {
    fn serve_http(&self, w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
        (**self).serve_http(w, r)
    }
}

impl Handler for Box<dyn Handler> {
    fn serve_http(&self, w: &mut ResponseWriter, r: &mut Request) -> Result<()> {
        (**self).serve_http(w, r)
    }
}

/// Serves a request with `prefix` taken off the front of its path, or replies with a 404 if the path
/// does not begin with it. `prefix` is compared with the decoded path.
///
/// The path that `next` sees always begins with a slash, whether or not `prefix` ends with one.
#[doc(alias = "StripPrefix")]
pub fn strip_prefix(prefix: impl Into<String>, next: impl Handler) -> impl Handler {
    let prefix = prefix.into();
    handler_func(move |w, r| {
        let Some(rest) = path_after(r.uri().path(), &prefix) else {
            return reply::not_found(w, r);
        };
        let slash = if rest.starts_with('/') { "" } else { "/" };
        let target = match r.uri().query() {
            Some(query) => format!("{slash}{rest}?{query}"),
            None => format!("{slash}{rest}"),
        };
        let mut parts = r.uri().clone().into_parts();
        parts.path_and_query = Some(PathAndQuery::try_from(target)?);
        let stripped = Uri::from_parts(parts).map_err(Error::other)?;
        let whole = std::mem::replace(r.uri_mut(), stripped);
        let served = next.serve_http(w, r);
        // Middleware further out logs the request as it came.
        *r.uri_mut() = whole;
        served
    })
}

/// The part of the encoded `path` that follows `prefix`. An encoded slash is not a separator, so it
/// does not match one.
fn path_after<'a>(mut path: &'a str, prefix: &str) -> Option<&'a str> {
    for wanted in prefix.bytes() {
        let escape = path
            .get(..3)
            .filter(|it| it.starts_with('%') && wanted != b'/');
        path = match escape {
            Some(escape) if percent_decode_str(escape).eq([wanted]) => &path[3..],
            _ if wanted.is_ascii() => path.strip_prefix(char::from(wanted))?,
            _ => return None,
        };
    }
    Some(path)
}

/// Serves a request with its body [limited](super::Request::limit_body) to `limit` bytes.
#[doc(alias = "MaxBytesHandler")]
pub fn max_bytes_handler(limit: u64, next: impl Handler) -> impl Handler {
    handler_func(move |w, r| {
        r.limit_body(limit);
        next.serve_http(w, r)
    })
}

/// Refuses with a 403 a request that a browser makes on behalf of another site, unless its method is
/// `GET`, `HEAD` or `OPTIONS`. It protects a login by cookie from cross-site request forgery.
///
/// It goes by `Sec-Fetch-Site`, or else compares `Origin` with the request's host. A request with
/// neither is not a browser's, and passes. So does one from any of `trusted_origins`, each of which
/// is written as a browser sends it: `https://app.example.com`, with no path.
#[doc(alias("CrossOriginProtection", "csrf"))]
pub fn cross_origin_handler<H: Handler>(
    trusted_origins: &[&str],
    next: H,
) -> impl Handler + use<H> {
    let trusted = Vec::from_iter(trusted_origins.iter().map(ToString::to_string));
    handler_func(move |w, r| {
        let field = |name| r.headers().get(name).map_or(&[][..], HeaderValue::as_bytes);
        let origin = field("origin");
        let is_same_origin = match field("sec-fetch-site") {
            b"same-origin" | b"none" => true,
            b"" => {
                let host = (origin.strip_prefix(b"https://")).or(origin.strip_prefix(b"http://"));
                origin.is_empty() || host == Some(r.host().as_bytes())
            }
            _ => false,
        };
        let is_trusted = !origin.is_empty() && trusted.iter().any(|it| it.as_bytes() == origin);
        let is_safe = matches!(*r.method(), Method::GET | Method::HEAD | Method::OPTIONS);
        if is_safe || is_same_origin || is_trusted {
            return next.serve_http(w, r);
        }
        reply::error(w, "cross-origin request refused", StatusCode::FORBIDDEN)
    })
}

/// Turns a panic of `serve` into an error.
pub(super) fn recover<T>(serve: impl FnOnce() -> Result<T>) -> Result<T> {
    match panic::catch_unwind(AssertUnwindSafe(serve)) {
        Ok(served) => served,
        Err(payload) => Err(Error::from_panic(&*payload)),
    }
}

/// Gives `next` at most `timeout` for a request, and then replies with a 503 and `message`.
///
/// `next` runs on a goroutine of its own, under a context that ends at the timeout. It is not
/// stopped then, but its writes fail. Its response is kept in memory until it returns, so
/// a flush sends nothing and a hijack fails.
/// It runs in the caller's `tracing` span.
#[doc(alias = "TimeoutHandler")]
pub fn timeout_handler(
    timeout: Duration,
    message: impl Into<String>,
    next: impl Handler,
) -> impl Handler {
    let (message, next) = (message.into(), Arc::new(next));
    handler_func(move |w, r| {
        let outer = r.context().clone();
        let (ctx, cancel) = outer.with_timeout(timeout);
        crate::defer! { cancel.cancel() }
        let (next, mut request) = (Arc::clone(&next), r.split_off().with_context(&ctx));
        let mut recorder = ResponseWriter::recorder_until(&ctx);
        *recorder.headers_mut() = w.headers().clone();
        // On this worker, a handler that computes would keep the timeout from being noticed.
        let builder = Builder::new().placement(Placement::Spread);
        let goroutine = builder.site_within_route().go(carry(move || {
            let served = next.serve_http(&mut recorder, &mut request);
            (served, recorder, request)
        }))?;
        match ctx.block_on(goroutine) {
            Ok(Err(payload)) => Err(Error::from_panic(&*payload)),
            // A handler that returns because the time is up has not finished in time.
            Ok(Ok((served, recorder, request))) if ctx.err().is_none() => {
                *r = request.with_context(&outer);
                w.replay(recorder, served)
            }
            _ => reply::error(w, &message, StatusCode::SERVICE_UNAVAILABLE),
        }
    })
}
