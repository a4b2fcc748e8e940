//! Mounting async services, such as tower's.

use std::error::Error as StdError;
use std::future::poll_fn;
use std::io::Write;
use std::pin::{Pin, pin};
use std::task::{Context, Poll, Waker};

use bytes::Buf;
use http::header::{CONTENT_LENGTH, CONTENT_TYPE};
use http::{HeaderValue, Response};

use super::fields::allows_body;
use super::{Body, Error, Handler, ResponseWriter, Result, handler_func};

/// Makes a handler of an async function from a request to a response. This is how a tower `Service`,
/// such as an axum router, is mounted:
///
/// ```text
/// use tower::ServiceExt;
///
/// mux.handle("/api/", http::service_handler(move |request| router.clone().oneshot(request)));
/// ```
///
/// The future runs on the request's goroutine, so it need not be `Send`, and may call gonet's
/// blocking functions. It is dropped if the request's [`Context`](crate::context::Context) ends. That
/// context is among the request's extensions, and so is the client's
/// [`SocketAddr`](std::net::SocketAddr) if it has one. No Tokio runtime is running, so a service that
/// needs Tokio's timers or sockets must spawn that work on a runtime of your own.
///
/// ```
/// use gonet::http::{self, Handler, Method, Request, httptest::ResponseRecorder};
///
/// let handler = http::service_handler(|request| async move {
///     let path = request.uri().path().to_owned();
///     ::http::Response::builder().body(path)
/// });
///
/// let mut w = ResponseRecorder::new();
/// handler.serve_http(&mut w, &mut Request::new(Method::GET, "/hello", "")?)?;
/// assert_eq!(w.body(), b"/hello");
/// # Ok::<(), http::Error>(())
/// ```
#[doc(alias("tower", "axum", "Service"))]
pub fn service_handler<F, B, E>(
    service: impl Fn(http::Request<Body>) -> F + Send + Sync + 'static,
) -> impl Handler
where
    F: Future<Output = std::result::Result<Response<B>, E>>,
    E: Into<Box<dyn StdError + Send + Sync>>,
    B: http_body::Body<Error: Into<Box<dyn StdError + Send + Sync>>>,
{
    handler_func(move |w, r| {
        let (mut head, body, ctx) = r.split_off().into_parts();
        head.extensions.insert(ctx.clone());
        if let crate::net::Addr::Tcp(client) = *r.remote_addr() {
            head.extensions.insert(client);
        }
        let response = ctx.block_on(service(http::Request::from_parts(head, body)))?;
        let (head, body) = response.map_err(Error::other)?.into_parts();

        let headers = w.headers_mut();
        headers.extend(head.headers);
        // A service that sets no content type means to send none.
        headers
            .entry(CONTENT_TYPE)
            .or_insert(HeaderValue::from_static(""));
        if let Some(len @ 1..) = body.size_hint().exact() {
            headers.entry(CONTENT_LENGTH).or_insert(len.into());
        }
        w.write_header(head.status);
        // As on hyper's own server, a body that the status does not allow is dropped.
        if !allows_body(head.status) {
            return Ok(());
        }
        copy_body(pin!(body), w, &ctx)
    })
}

fn copy_body(
    mut body: Pin<&mut impl http_body::Body<Error: Into<Box<dyn StdError + Send + Sync>>>>,
    w: &mut ResponseWriter,
    ctx: &crate::context::Context,
) -> Result<()> {
    loop {
        let frame = match body
            .as_mut()
            .poll_frame(&mut Context::from_waker(Waker::noop()))
        {
            Poll::Ready(frame) => frame,
            // The next frame may be long in coming, as in a stream of events.
            Poll::Pending => {
                w.flush()?;
                ctx.block_on(poll_fn(|cx| body.as_mut().poll_frame(cx)))?
            }
        };
        let Some(frame) = frame else { return Ok(()) };
        match frame.map_err(Error::other)?.into_data() {
            Ok(mut data) => w.write_bytes(data.copy_to_bytes(data.remaining()))?,
            Err(frame) => w
                .trailers_mut()
                .extend(frame.into_trailers().unwrap_or_default()),
        }
    }
}
