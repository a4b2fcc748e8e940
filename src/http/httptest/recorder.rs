//! Calling a handler with no server.

use std::ops::{Deref, DerefMut};

use crate::http::exchange::{Output, Then};
use crate::http::{Body, ResponseWriter, Result};

/// A [`ResponseWriter`] that keeps what a handler writes. It dereferences to one.
///
/// ```
/// use gonet::http::httptest::ResponseRecorder;
/// use gonet::http::{self, Handler, Method, Request, StatusCode};
///
/// let mut w = ResponseRecorder::new();
/// http::not_found.serve_http(&mut w, &mut Request::new(Method::GET, "/nothing", "")?)?;
/// assert_eq!(w.status(), StatusCode::NOT_FOUND);
/// assert_eq!(w.body(), b"404 page not found\n");
/// assert_eq!(w.result()?.headers()["content-length"], "19");
/// # Ok::<(), http::Error>(())
/// ```
#[derive(Debug)]
pub struct ResponseRecorder(ResponseWriter);

impl ResponseRecorder {
    /// A recorder with nothing written.
    #[doc(alias = "NewRecorder")]
    pub fn new() -> Self {
        Self(ResponseWriter::recorder())
    }

    /// The body so far.
    #[doc(alias = "Body")]
    pub fn body(&self) -> &[u8] {
        self.0.buffered()
    }

    /// Whether the handler has flushed.
    #[doc(alias = "Flushed")]
    pub fn flushed(&self) -> bool {
        self.0.was_flushed()
    }

    /// The response as a client would get it: with the header as it was when the status was written,
    /// the detected `Content-Type` and the `Content-Length`. The body has the trailers.
    ///
    /// # Errors
    ///
    /// The handler wrote less than the `Content-Length` that it set.
    #[doc(alias = "Result")]
    pub fn result(mut self) -> Result<http::Response<Body>> {
        let Output {
            head, data, then, ..
        } = self.0.finish()?;
        let mut response = http::Response::new(match then {
            Then::End { trailers: Some(it) } => Body::with_trailers(data, *it),
            _ => data.into(),
        });
        if let Some(head) = head {
            (*response.status_mut(), *response.headers_mut()) = (head.status, head.headers);
        }
        Ok(response)
    }
}

impl Default for ResponseRecorder {
    fn default() -> Self {
        Self::new()
    }
}

impl Deref for ResponseRecorder {
    type Target = ResponseWriter;

    fn deref(&self) -> &ResponseWriter {
        &self.0
    }
}

impl DerefMut for ResponseRecorder {
    fn deref_mut(&mut self) -> &mut ResponseWriter {
        &mut self.0
    }
}
