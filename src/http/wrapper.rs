//! `ResponseWrapper`: how middleware changes a response as it streams.

use std::io::Write;

use http::StatusCode;

use super::exchange::{Head, Output, Then};
use super::response_writer::declared_trailers;
use super::{ResponseWriter, Result};

/// Stands between a handler and the client, as a wrapped `ResponseWriter` does in Go.
/// [`ResponseWriter::wrap`] installs one.
///
/// Each method is given the writer `w` that leads to the client, and by default passes the call on to
/// it. Deadlines, informational responses, trailers and a hijack reach `w` by themselves.
///
/// ```
/// use gonet::http::{self, Handler, ResponseWrapper, ResponseWriter};
/// use std::io::Write;
///
/// struct Shout;
///
/// impl ResponseWrapper for Shout {
///     fn write(&mut self, w: &mut ResponseWriter, data: &[u8]) -> http::Result<()> {
///         Ok(w.write_all(&data.to_ascii_uppercase())?)
///     }
/// }
///
/// fn shouting(next: impl Handler) -> impl Handler {
///     http::handler_func(move |w, r| w.wrap(Shout, |w| next.serve_http(w, r)))
/// }
///
/// let mut w = http::httptest::ResponseRecorder::new();
/// let mut r = http::Request::new(http::Method::GET, "/", "")?;
/// shouting(http::not_found).serve_http(&mut w, &mut r)?;
/// assert_eq!(w.body(), b"404 PAGE NOT FOUND\n");
/// # Ok::<(), http::Error>(())
/// ```
#[allow(clippy::missing_errors_doc, reason = "each error goes to the handler")]
pub trait ResponseWrapper: Send + Sync + 'static {
    /// Called once, before the other methods, when the handler's buffer fills, when it flushes or when
    /// it returns. `w` then has the handler's header, with the detected `Content-Type`.
    ///
    /// A wrapper that changes the body's length must remove `Content-Length` here. It may also put off
    /// calling `w.write_header` until it has seen some of the body.
    fn write_header(&mut self, w: &mut ResponseWriter, status: StatusCode) -> Result<()> {
        w.write_header(status);
        Ok(())
    }

    /// Called with each piece of the body, which is never empty. An error fails the handler's write.
    fn write(&mut self, w: &mut ResponseWriter, data: &[u8]) -> Result<()> {
        Ok(w.write_all(data)?)
    }

    /// Called when the handler flushes. A wrapper that holds bytes back writes them here.
    fn flush(&mut self, w: &mut ResponseWriter) -> Result<()> {
        Ok(w.flush()?)
    }

    /// Called last, if the response is whole. `w` then has the handler's trailers, and still takes
    /// writes.
    fn finish(&mut self, w: &mut ResponseWriter) -> Result<()> {
        let _ = w;
        Ok(())
    }

    /// Asked after [`write_header`](Self::write_header). While it is false, the body goes past
    /// [`write`](Self::write), so a file can be sent by the kernel.
    fn wants_body(&self) -> bool {
        true
    }
}

/// Changes nothing.
pub(super) struct Transparent;

impl ResponseWrapper for Transparent {
    fn wants_body(&self) -> bool {
        false
    }
}

/// Where a wrapped writer sends its output.
pub(super) struct Wrapping {
    pub(super) wrapper: Box<dyn ResponseWrapper>,
    pub(super) outer: ResponseWriter,
}

impl Wrapping {
    pub(super) fn send(&mut self, output: Output<'_>) -> Result<()> {
        let Self { wrapper, outer } = self;
        if let Some(Head { status, headers }) = output.head {
            *outer.headers_mut() = headers;
            if status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS {
                outer.write_header(status);
            } else {
                wrapper.write_header(outer, status)?;
            }
        }
        for piece in output.borrowed.into_iter().filter(|it| !it.is_empty()) {
            if wrapper.wants_body() {
                wrapper.write(outer, piece)?;
            } else {
                outer.write_all(piece)?;
            }
        }
        if !output.data.is_empty() {
            if wrapper.wants_body() {
                wrapper.write(outer, &output.data)?;
            } else {
                outer.write_bytes(output.data)?;
            }
        }
        let Then::End { trailers } = output.then else {
            return Ok(());
        };
        if let Some(trailers) = trailers {
            // These are among `trailers` already, with their last values.
            for name in Vec::from_iter(declared_trailers(outer.headers())) {
                outer.headers_mut().remove(name);
            }
            outer.trailers_mut().extend(*trailers);
        }
        wrapper.finish(outer)
    }
}
