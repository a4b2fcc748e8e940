//! `Handler`, and the functions and pointers that are one.

use std::sync::Arc;

use super::{Request, ResponseWriter, Result};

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
        self(w, r)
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
