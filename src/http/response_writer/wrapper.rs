//! `ResponseWrapper`: how middleware changes a response as it streams.

use std::io::{ErrorKind, Write};
use std::mem;

use http::StatusCode;

use super::{Destination, ResponseWriter, Stage};
use crate::http::error::{Error, Result};
use crate::http::exchange::{Head, Output, Then};
use crate::http::fields::{is_interim, remove_declared_trailers};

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

impl ResponseWriter {
    /// Calls `serve` with a writer whose response goes through `wrapper` to this one, as a stream.
    ///
    /// That writer begins with this one's header, and has a buffer of its own. An error of
    /// `serve` is passed on, and `wrapper` is dropped without seeing the reply that it leads to. It does
    /// see a reply from [`error`](crate::http::error()).
    ///
    /// # Errors
    ///
    /// Those of `serve` and of `wrapper`, or this writer's status has been written already.
    pub fn wrap(
        &mut self,
        wrapper: impl ResponseWrapper,
        serve: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        if self.stage != Stage::Open {
            let text = "http: a response cannot be wrapped once its status is written";
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        let inner = Self {
            request_version: self.request_version,
            is_head_request: self.is_head_request,
            headers: mem::take(&mut self.headers),
            trailers: self.trailers.take(),
            ..Self::recorder()
        };
        self.serve_through(inner, Box::new(wrapper), serve)
    }

    /// Lends this writer to `inner` as its destination, until `serve` has returned or unwound.
    fn serve_through(
        &mut self,
        mut inner: Self,
        wrapper: Box<dyn ResponseWrapper>,
        serve: impl FnOnce(&mut Self) -> Result<()>,
    ) -> Result<()> {
        let outer = mem::replace(self, Self::recorder());
        inner.destination = Destination::Wrapper(Box::new(Wrapping { wrapper, outer }));
        let mut inner = scopeguard::guard(inner, |inner| {
            let is_error_reply = inner.has_error_reply();
            let is_unsent = inner.is_unsent();
            if let Destination::Wrapper(wrapping) = inner.destination {
                *self = wrapping.outer;
            }
            if is_unsent {
                *self.headers_mut() = inner.headers;
                self.trailers = inner.trailers;
            } else if is_error_reply && inner.failure.is_none() {
                self.error_reply_len = Some(self.written);
            }
        });
        let served = serve(&mut inner);
        if inner.is_hijacked() || served.is_err() && !inner.has_error_reply() {
            return served;
        }
        let ended = inner.count(0).and_then(|()| {
            let last = inner.finish()?;
            inner.stage = Stage::Sent;
            let sent = inner.destination.send(last);
            sent.inspect_err(|error| inner.failure = Some(error.clone()))
        });
        served.and(ended)
    }

    /// Does what a handler did to `recorder` before it returned `served`.
    pub(in crate::http) fn replay(&mut self, mut recorder: Self, served: Result<()>) -> Result<()> {
        if recorder.stage == Stage::Open {
            *self.headers_mut() = recorder.headers;
            self.trailers = recorder.trailers;
            return served;
        }
        recorder.is_head_request = self.is_head_request;
        if self.stage != Stage::Open {
            recorder.error_reply_len = None;
        }
        // Its flushes sent nothing, so all of its response is still in the buffer.
        self.serve_through(recorder, Box::new(Transparent), |_| served)
    }
}

/// Changes nothing.
struct Transparent;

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
            if is_interim(status) {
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
            remove_declared_trailers(outer.headers_mut());
            outer.trailers_mut().extend(*trailers);
        }
        wrapper.finish(outer)
    }
}
