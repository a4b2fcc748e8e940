//! hyper as an HTTP/1 codec: it reads from the conn, and encodes into a buffer.
//!
//! The conn's task writes that buffer itself, so it knows exactly when a response has gone out, and
//! can add what hyper does not send: informational responses, and trailers for a client that did not
//! ask for them. Nothing here stores a waker, since the task polls hyper after each change it makes.

use std::convert::Infallible;
use std::io::{self, IoSlice};
use std::mem;
use std::pin::Pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll};

use bytes::Bytes;
use http::{HeaderMap, Response, StatusCode};
use http_body::{Body, Frame};
use hyper::body::Incoming;
use hyper::rt::{Read, ReadBufCursor, Write};
use hyper::server::conn::http1::{Builder, Connection};
use hyper::service::Service;

use crate::http::server::config::Config;
use crate::http::server::write_buffer::WriteBuffer;
use crate::http::wire::{Io, Wire};
use crate::net;

/// hyper's buffers may grow to this size, or to that of the largest head.
const BUFFER_LIMIT: usize = 128 << 10;

/// What hyper has produced, and the task has yet to take.
#[derive(Default)]
pub(super) struct Products(Mutex<Produced>);

#[derive(Default)]
struct Produced {
    request: Option<(http::Request<Incoming>, Outbox)>,
    encoded: WriteBuffer,
    /// Set after a request with no body, when hyper's reads would only repeat the task's own.
    is_paused: bool,
}

pub(super) struct Codec<'a> {
    hyper: Connection<Ports<'a>, Ports<'a>>,
    ports: Ports<'a>,
    is_done: bool,
}

impl<'a> Codec<'a> {
    pub(super) fn new(config: &Config, wire: &'a Wire, products: &'a Products) -> Self {
        let mut builder = Builder::new();
        builder
            // The task notices the end of the stream, and still sends the response, as Go does.
            .half_close(true)
            .header_read_timeout(None)
            .title_case_headers(true)
            .max_header_size(config.max_header_bytes)
            .max_buf_size(config.max_header_bytes.max(BUFFER_LIMIT));
        if let Some(fields) = config.max_header_fields {
            builder.max_headers(fields);
        }
        let ports = Ports { wire, products };
        Self {
            hyper: builder.serve_connection(ports, ports),
            ports,
            is_done: false,
        }
    }

    /// Lets hyper decode and encode all that it can.
    pub(super) fn advance(&mut self, cx: &mut Context<'_>) {
        // An error is the client's, and hyper has encoded the reply to it, or passed it to the body.
        self.is_done = self.is_done || Pin::new(&mut self.hyper).poll(cx).is_ready();
    }

    /// Whether the conn can carry no further request.
    pub(super) fn is_done(&self) -> bool {
        self.is_done
    }

    pub(super) fn has_request(&self) -> bool {
        self.ports.produced().request.is_some()
    }

    /// The next request, if its head has arrived.
    pub(super) fn next_request(
        &mut self,
        cx: &mut Context<'_>,
    ) -> Option<(http::Request<Incoming>, Outbox)> {
        self.ports.produced().is_paused = false;
        self.advance(cx);
        self.ports.produced().request.take()
    }

    /// Writes all that has been encoded.
    pub(super) fn poll_flush(&mut self, cx: &mut Context<'_>) -> Poll<net::Result<()>> {
        self.ports
            .produced()
            .encoded
            .poll_flush(self.ports.wire, cx)
    }

    pub(super) fn encode_raw(&mut self, bytes: &[u8]) {
        self.ports.produced().encoded.bytes.extend_from_slice(bytes);
    }

    pub(super) fn encode_informational(&mut self, status: StatusCode, headers: &HeaderMap) {
        let (code, reason) = (
            status.as_u16(),
            status.canonical_reason().unwrap_or_default(),
        );
        self.encode_raw(format!("HTTP/1.1 {code} {reason}\r\n").as_bytes());
        self.encode_raw(&field_lines(headers));
        self.encode_raw(b"\r\n");
    }

    /// Ends the body, and puts `trailers` after its last chunk if it is chunked.
    pub(super) fn encode_trailers(
        &mut self,
        outbox: &Outbox,
        trailers: &HeaderMap,
        cx: &mut Context<'_>,
    ) {
        self.advance(cx);
        let end_of_data = self.ports.produced().encoded.bytes.len();
        outbox.push(None, Bytes::new(), true);
        self.advance(cx);
        let encoded = &mut self.ports.produced().encoded.bytes;
        if encoded[end_of_data..].starts_with(b"0\r\n\r\n") {
            let at = end_of_data + b"0\r\n".len();
            encoded.splice(at..at, field_lines(trailers));
        }
    }

    /// The bytes that hyper has read and not parsed.
    pub(super) fn into_unparsed(self) -> Bytes {
        self.hyper.into_parts().read_buf
    }
}

fn field_lines(fields: &HeaderMap) -> Vec<u8> {
    let lines = fields.iter();
    let pieces = lines
        .flat_map(|(name, value)| [name.as_str().as_bytes(), b": ", value.as_bytes(), b"\r\n"]);
    pieces.flatten().copied().collect()
}

/// hyper's conn and its service.
#[derive(Clone, Copy)]
struct Ports<'a> {
    wire: &'a Wire,
    products: &'a Products,
}

impl<'a> Ports<'a> {
    fn produced(&self) -> MutexGuard<'a, Produced> {
        let produced = self.products.0.lock();
        produced.unwrap_or_else(PoisonError::into_inner)
    }
}

impl Read for Ports<'_> {
    fn poll_read(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: ReadBufCursor<'_>,
    ) -> Poll<io::Result<()>> {
        if self.produced().is_paused {
            return Poll::Pending;
        }
        Pin::new(&mut Io(self.wire)).poll_read(cx, buf)
    }
}

impl Write for Ports<'_> {
    fn poll_write(
        self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        self.poll_write_vectored(cx, &[IoSlice::new(buf)])
    }

    fn poll_write_vectored(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
        bufs: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Poll::Ready(io::Write::write_vectored(
            &mut self.produced().encoded.bytes,
            bufs,
        ))
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }

    fn poll_shutdown(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<io::Result<()>> {
        Poll::Ready(Ok(()))
    }
}

impl Service<http::Request<Incoming>> for Ports<'_> {
    type Response = Response<Outbox>;
    type Error = Infallible;
    type Future = Outbox;

    fn call(&self, request: http::Request<Incoming>) -> Outbox {
        let outbox = Outbox::default();
        let mut produced = self.produced();
        produced.is_paused = request.body().is_end_stream();
        produced.request = Some((request, outbox.clone()));
        outbox
    }
}

/// The part of one response that hyper has yet to encode. To hyper it is first the future of the
/// head, and then the body.
#[derive(Clone, Default)]
pub(super) struct Outbox(Arc<Mutex<Unencoded>>);

#[derive(Default)]
struct Unencoded {
    head: Option<Response<()>>,
    data: Bytes,
    is_last: bool,
}

impl Outbox {
    /// The codec must advance between two calls.
    pub(super) fn push(&self, head: Option<Response<()>>, data: Bytes, is_last: bool) {
        *self.lock() = Unencoded {
            head,
            data,
            is_last,
        };
    }

    fn lock(&self) -> MutexGuard<'_, Unencoded> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Future for Outbox {
    type Output = Result<Response<Self>, Infallible>;

    fn poll(self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Self::Output> {
        match self.lock().head.take() {
            Some(head) => Poll::Ready(Ok(head.map(|()| self.clone()))),
            None => Poll::Pending,
        }
    }
}

impl Body for Outbox {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        self: Pin<&mut Self>,
        _: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let mut unencoded = self.lock();
        match mem::take(&mut unencoded.data) {
            data if !data.is_empty() => Poll::Ready(Some(Ok(Frame::data(data)))),
            _ if unencoded.is_last => Poll::Ready(None),
            _ => Poll::Pending,
        }
    }

    fn is_end_stream(&self) -> bool {
        let unencoded = self.lock();
        unencoded.is_last && unencoded.data.is_empty()
    }
}
