//! `ResponseWriter`: buffering a response, and completing its header.

use std::io::{self, ErrorKind, Write};
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, mem};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};

use super::exchange::{Deadlines, Exchange, Head, Output, Then, disconnected};
use super::{Error, Request, Result, detect_content_type, fields};
use crate::context::Context;
use crate::net::DynConn;

/// A response of at most this many bytes goes out in one piece, with a `Content-Length`.
const BUFFER_SIZE: usize = 16 << 10;
/// A larger write is sent in pieces of this size, which bounds the copies that are made of it.
const MAX_CHUNK: usize = 64 << 10;

/// Fields that describe one response, tell caches to keep it, or take effect in the client. They
/// would be wrong in the error that replaces it.
const FIELDS_OF_SUCCESS: [&str; 21] = [
    "accept-ranges",
    "cache-control",
    "cdn-cache-control",
    "content-digest",
    "content-disposition",
    "content-encoding",
    "content-language",
    "content-location",
    "content-range",
    "etag",
    "expires",
    "last-modified",
    "location",
    "refresh",
    "repr-digest",
    "set-cookie",
    "surrogate-control",
    "trailer",
    "upgrade",
    "x-accel-redirect",
    "x-sendfile",
];

/// Where a handler writes its response. It is std's [`Write`].
///
/// Set the [header](Self::headers_mut) first, then the [status](Self::write_header) unless it is 200,
/// and then write the body. Up to 16 KiB are buffered. Beyond that, and at
/// [`flush`](Write::flush), a call waits until the conn has taken the bytes, so a slow client holds
/// the handler back. Once the client has gone or the write deadline has passed, those calls fail.
///
/// As in Go, the server adds a `Date`, a `Content-Type` that it [detects](detect_content_type), and
/// a `Content-Length` if the whole body is in the buffer when the handler returns. To send no
/// `Content-Type`, set an empty one. The body of a response to `HEAD` is discarded, and
/// writing it fails once the client has gone.
/// `Connection: close` closes the conn after the response, or over HTTP/2 after its open streams.
pub struct ResponseWriter {
    /// `None` for a recorder, which keeps everything in `buf`.
    exchange: Option<Arc<Exchange>>,
    /// A recorder takes no more once this has ended.
    recording: Context,
    request_version: Version,
    is_head_request: bool,

    stage: Stage,
    status: StatusCode,
    headers: HeaderMap,
    /// The header as it was when the status was written, if the handler has touched it since.
    snapshot: Option<Box<HeaderMap>>,
    trailers: Option<Box<HeaderMap>>,
    buf: Vec<u8>,
    written: u64,
    content_length: Option<u64>,
    /// The length of the body that [`error`](super::error()) wrote, if that began the response.
    error_reply_len: Option<u64>,
    was_flushed: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Stage {
    /// The status and the header can still change.
    Open,
    /// They are fixed, and nothing has been sent.
    Buffered,
    Sent,
    Hijacked,
}

impl ResponseWriter {
    pub(super) fn new(exchange: Arc<Exchange>, request: &Request) -> Self {
        Self {
            exchange: Some(exchange),
            request_version: request.version(),
            is_head_request: request.method() == Method::HEAD,
            ..Self::recorder()
        }
    }

    pub(super) fn recorder() -> Self {
        Self {
            exchange: None,
            recording: Context::background(),
            request_version: Version::HTTP_11,
            is_head_request: false,
            stage: Stage::Open,
            status: StatusCode::OK,
            headers: HeaderMap::new(),
            snapshot: None,
            trailers: None,
            buf: Vec::new(),
            written: 0,
            content_length: None,
            error_reply_len: None,
            was_flushed: false,
        }
    }

    pub(super) fn recorder_until(ctx: &Context) -> Self {
        Self {
            recording: ctx.clone(),
            ..Self::recorder()
        }
    }

    /// The response's header.
    pub fn headers(&self) -> &HeaderMap {
        &self.headers
    }

    /// The response's header, to change.
    ///
    /// A change after [`write_header`](Self::write_header) or the first write is not sent, except
    /// that a field which the `Trailer` field names is sent as a trailer, as in Go.
    #[doc(alias = "Header")]
    pub fn headers_mut(&mut self) -> &mut HeaderMap {
        if self.stage == Stage::Buffered && self.snapshot.is_none() {
            self.snapshot = Some(Box::new(self.headers.clone()));
        }
        &mut self.headers
    }

    /// The fields to send after the body. They can be set until the handler returns.
    ///
    /// HTTP/1.1 can carry them only in a response with no `Content-Length`, and HTTP/1.0 cannot.
    /// `Content-Length`, `Trailer` and `Transfer-Encoding` are never sent as trailers.
    #[doc(alias("Trailer", "TrailerPrefix"))]
    pub fn trailers_mut(&mut self) -> &mut HeaderMap {
        self.trailers.get_or_insert_default()
    }

    /// Fixes the status and the header. The first write does so with 200, and later calls do nothing.
    ///
    /// An informational status other than 101, such as 103 Early Hints, is sent at once with the
    /// header so far, and leaves the final status open.
    #[doc(alias = "WriteHeader")]
    pub fn write_header(&mut self, status: StatusCode) {
        if self.stage != Stage::Open {
            return;
        }
        if status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS {
            return self.send_informational(status);
        }
        (self.stage, self.status) = (Stage::Buffered, status);
        if let Some(declared) = self.headers.get(CONTENT_LENGTH) {
            self.content_length = declared.to_str().ok().and_then(|len| len.parse().ok());
        }
    }

    /// The status, which is 200 unless another was written.
    pub fn status(&self) -> StatusCode {
        self.status
    }

    /// The status that the client gets if the handler returns `served`. Middleware reads it for its
    /// log.
    ///
    /// For an error it is 500, or 413 or 408 if the request's body was too long or too slow. It is
    /// still [`status`](Self::status) if that has been sent, or if the handler has replied with
    /// [`error`](super::error()).
    ///
    /// ```
    /// use gonet::http::{self, httptest::ResponseRecorder};
    ///
    /// let w = ResponseRecorder::new();
    /// assert_eq!(w.status_after(&Ok(())), 200);
    /// assert_eq!(w.status_after(&Err(http::Error::other("no database"))), 500);
    /// ```
    pub fn status_after(&self, served: &Result<()>) -> StatusCode {
        match served {
            Err(error) if self.is_unsent() && !self.has_error_reply() => error.status(),
            _ => self.status,
        }
    }

    /// How many bytes of the body the handler has written.
    pub fn bytes_written(&self) -> u64 {
        self.written
    }

    /// Like [`write_all`](Write::write_all), but sends a large piece without copying it first.
    ///
    /// # Errors
    ///
    /// The client has gone, the write deadline has passed, the status allows no body, or the body
    /// would exceed the `Content-Length`.
    pub fn write_bytes(&mut self, mut bytes: Bytes) -> Result<()> {
        if self.exchange.is_none() || bytes.len() <= BUFFER_SIZE {
            return Ok(self.write_all(&bytes)?);
        }
        self.count(bytes.len())?;
        if !self.buf.is_empty() {
            self.send_buffer()?;
        }
        while !bytes.is_empty() {
            self.send(bytes.split_to(bytes.len().min(MAX_CHUNK)))?;
        }
        Ok(())
    }

    /// Sets when reads of the request's body begin to fail, in place of the server's
    /// [`read_timeout`](super::Server::read_timeout). It reaches a read that is already waiting.
    ///
    /// # Errors
    ///
    /// The conn has been hijacked.
    #[doc(alias("SetReadDeadline", "ResponseController"))]
    pub fn set_read_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.change_deadlines(|deadlines| deadlines.read = t)
    }

    /// Sets when the response is aborted if it has not ended, in place of the server's
    /// [`write_timeout`](super::Server::write_timeout).
    ///
    /// It covers the pauses between writes too. As in Go, an HTTP/2 stream is reset at the deadline,
    /// and a later one does not bring it back. To limit only the writes of a long stream, set a
    /// deadline before each, and `None` after its flush.
    ///
    /// # Errors
    ///
    /// The conn has been hijacked.
    #[doc(alias = "SetWriteDeadline")]
    pub fn set_write_deadline(&self, t: Option<Instant>) -> Result<()> {
        self.change_deadlines(|deadlines| deadlines.write = t)
    }

    /// Takes the conn from the server, for a WebSocket or a tunnel.
    ///
    /// What has been written, such as a status of 101, is sent first. The conn has no deadlines, and
    /// reading it starts with the bytes that the server had read ahead. It may outlive the handler,
    /// and [`Server::shutdown`](super::Server::shutdown) neither waits for it nor closes it.
    ///
    /// # Errors
    ///
    /// The request came over HTTP/2, or this is a recorder: the [`kind`](Error::kind) is
    /// `Unsupported`. Or the client has gone, or the conn was hijacked before.
    #[doc(alias("Hijack", "Hijacker", "upgrade"))]
    pub fn hijack(&mut self) -> Result<DynConn> {
        self.check_not_hijacked()?;
        let is_http1 = self.request_version < Version::HTTP_2;
        let Some(exchange) = self.exchange.clone().filter(|_| is_http1) else {
            let text = "http: only the conn of an HTTP/1 request can be hijacked";
            return Err(Error::new(ErrorKind::Unsupported, text));
        };
        if self.stage != Stage::Open {
            self.flush()?;
        }
        self.stage = Stage::Hijacked;
        exchange.hijack()
    }

    fn change_deadlines(&self, change: impl FnOnce(&mut Deadlines)) -> Result<()> {
        self.check_not_hijacked()?;
        if let Some(exchange) = &self.exchange {
            exchange.change_deadlines(change);
        }
        Ok(())
    }

    fn check_not_hijacked(&self) -> Result<()> {
        if self.is_hijacked() {
            return Err(Error::other("http: connection has been hijacked"));
        }
        Ok(())
    }

    /// Checks that the body may have `len` more bytes, and counts them.
    fn count(&mut self, len: usize) -> Result<()> {
        self.check_not_hijacked()?;
        self.recording.err().map_or(Ok(()), Err)?;
        self.write_header(StatusCode::OK);
        let written = self.written + len as u64;
        let refusal = if len > 0 && !allows_body(self.status) {
            "http: request method or response status code does not allow body"
        } else if self.content_length.is_some_and(|most| written > most) {
            "http: wrote more than the declared Content-Length"
        } else {
            self.written = written;
            return Ok(());
        };
        Err(Error::new(ErrorKind::InvalidInput, refusal))
    }

    fn send_informational(&self, status: StatusCode) {
        let is_understood = self.request_version >= Version::HTTP_11;
        let Some(exchange) = self.exchange.as_ref().filter(|_| is_understood) else {
            return;
        };
        let mut headers = self.headers.clone();
        headers.remove(CONTENT_LENGTH);
        headers.remove(TRANSFER_ENCODING);
        // The exchange keeps a failure, and the next send reports it.
        let _ = exchange.send(Output {
            head: Some(Head { status, headers }),
            ..Output::default()
        });
    }

    fn send_buffer(&mut self) -> Result<()> {
        if self.exchange.is_none() {
            return Ok(());
        }
        let data = mem::take(&mut self.buf).into();
        self.send(data)
    }

    fn send(&mut self, data: Bytes) -> Result<()> {
        // Nothing more goes to the conn, so no write to it can find that the client has gone.
        let is_discarded = self.is_head_request && self.stage == Stage::Sent;
        if is_discarded && self.exchange.as_ref().is_some_and(|it| it.is_canceled()) {
            return Err(disconnected());
        }
        let head = (self.stage == Stage::Buffered).then(|| {
            let snapshot = self.snapshot.take();
            let headers = snapshot.map_or_else(|| self.headers.clone(), |it| *it);
            self.head(headers, &data)
        });
        self.stage = Stage::Sent;
        let output = self.output(head, data, Then::Continue);
        self.exchange.as_ref().map_or(Ok(()), |it| it.send(output))
    }

    fn output(&self, head: Option<Head>, mut data: Bytes, then: Then) -> Output {
        if self.is_head_request {
            data.clear();
        }
        Output { head, data, then }
    }

    /// The head to send, with the fields that depend on the body, which begins with `start`.
    fn head(&self, mut headers: HeaderMap, start: &[u8]) -> Head {
        let status = self.status;
        // Framing is the server's job, and a handler's own could contradict it.
        headers.remove(TRANSFER_ENCODING);
        match self.content_length.filter(|_| allows_body(status)) {
            Some(len) => headers.insert(CONTENT_LENGTH, len.into()),
            None => headers.remove(CONTENT_LENGTH),
        };
        match headers.get(CONTENT_TYPE) {
            Some(value) if value.is_empty() || status == StatusCode::NOT_MODIFIED => {
                headers.remove(CONTENT_TYPE);
            }
            None if !start.is_empty() && !headers.contains_key(CONTENT_ENCODING) => {
                let detected = HeaderValue::from_static(detect_content_type(start));
                headers.insert(CONTENT_TYPE, detected);
            }
            _ => {}
        }
        Head { status, headers }
    }

    /// The trailers, with the fields of the header that its `Trailer` field names.
    fn take_trailers(&mut self) -> Option<Box<HeaderMap>> {
        let mut trailers = self.trailers.take();
        for name in declared_trailers(&self.headers) {
            for value in self.headers.get_all(&name) {
                let trailers = trailers.get_or_insert_default();
                trailers.append(name.clone(), value.clone());
            }
        }
        if let Some(trailers) = &mut trailers {
            // A proxy that merged these into the header would frame the body wrongly.
            for name in [CONTENT_LENGTH, TRAILER, TRANSFER_ENCODING] {
                trailers.remove(name);
            }
        }
        trailers.filter(|it| !it.is_empty() && !self.is_head_request && allows_body(self.status))
    }

    /// Ends the response, and returns what is left to send.
    pub(super) fn finish(&mut self) -> Result<Output> {
        if self.is_hijacked() {
            return Ok(self.output(None, Bytes::new(), Then::Abort));
        }
        self.write_header(StatusCode::OK);
        let has_body = allows_body(self.status) && !self.is_head_request;
        if has_body && self.content_length.is_some_and(|len| self.written < len) {
            let text = "http: wrote less than the declared Content-Length";
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        let trailers = self.take_trailers();
        let data = Bytes::from(mem::take(&mut self.buf));
        let head = (self.stage == Stage::Buffered).then(|| {
            // A handler that writes nothing for `HEAD` says nothing of the length for `GET`.
            if trailers.is_none() && (has_body || !data.is_empty()) {
                self.content_length.get_or_insert(self.written);
            }
            let snapshot = self.snapshot.take();
            let headers = snapshot.map_or_else(|| mem::take(&mut self.headers), |it| *it);
            self.head(headers, &data)
        });
        Ok(self.output(head, data, Then::End { trailers }))
    }

    pub(super) fn is_hijacked(&self) -> bool {
        self.stage == Stage::Hijacked
    }

    fn is_unsent(&self) -> bool {
        matches!(self.stage, Stage::Open | Stage::Buffered)
    }

    /// Writes `status`, and `message` as a line.
    pub(super) fn write_error_reply(
        &mut self,
        status: StatusCode,
        message: impl fmt::Display,
    ) -> Result<()> {
        let is_first = self.stage == Stage::Open;
        self.write_header(status);
        writeln!(self, "{message}")?;
        if is_first && (status.is_client_error() || status.is_server_error()) {
            self.error_reply_len = Some(self.written);
        }
        Ok(())
    }

    /// Whether the response is a whole error reply, which a failure of the handler leaves as it is.
    pub(super) fn has_error_reply(&self) -> bool {
        self.error_reply_len == Some(self.written)
    }

    /// Forgets the response so that an error can be written, unless some of it has been sent. The
    /// fields that suit any response, such as a request id, stay.
    pub(super) fn reset(&mut self) -> bool {
        let is_unsent = self.is_unsent();
        if is_unsent {
            let mut headers = mem::take(&mut self.headers);
            for name in Vec::from_iter(declared_trailers(&headers)) {
                headers.remove(name);
            }
            for name in FIELDS_OF_SUCCESS {
                headers.remove(name);
            }
            *self = Self {
                exchange: self.exchange.take(),
                request_version: self.request_version,
                is_head_request: self.is_head_request,
                headers,
                ..Self::recorder()
            };
        }
        is_unsent
    }

    /// Does what a handler did to `recorder` before it returned `served`.
    pub(super) fn replay(&mut self, mut recorder: Self, served: Result<()>) -> Result<()> {
        if recorder.stage == Stage::Open || served.is_err() && !recorder.has_error_reply() {
            *self.headers_mut() = recorder.headers;
            self.trailers = recorder.trailers;
            return served;
        }
        if self.stage == Stage::Open {
            self.error_reply_len = recorder.error_reply_len;
        }
        if let Some(snapshot) = recorder.snapshot.take() {
            *self.headers_mut() = *snapshot;
            self.write_header(recorder.status);
        }
        *self.headers_mut() = recorder.headers;
        self.trailers = recorder.trailers;
        self.write_header(recorder.status);
        served.and(self.write_bytes(recorder.buf.into()))
    }

    /// The body that a recorder holds.
    pub(super) fn buffered(&self) -> &[u8] {
        &self.buf
    }

    /// Whether a recorder has been flushed.
    pub(super) fn was_flushed(&self) -> bool {
        self.was_flushed
    }
}

impl Write for ResponseWriter {
    fn write(&mut self, data: &[u8]) -> io::Result<usize> {
        self.count(data.len()).map_err(Error::into_io)?;
        for piece in data.chunks(MAX_CHUNK) {
            if self.buf.capacity() == 0 {
                // `write!` arrives in small pieces.
                self.buf.reserve(piece.len().max(256));
            }
            self.buf.extend_from_slice(piece);
            if self.buf.len() > BUFFER_SIZE {
                self.send_buffer().map_err(Error::into_io)?;
            }
        }
        Ok(data.len())
    }

    /// Sends the header and what has been written, and waits until the conn has taken them.
    #[doc(alias("Flush", "Flusher"))]
    fn flush(&mut self) -> io::Result<()> {
        self.count(0).map_err(Error::into_io)?;
        self.was_flushed = true;
        self.send_buffer().map_err(Error::into_io)
    }
}

impl fmt::Debug for ResponseWriter {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ResponseWriter")
            .field("stage", &self.stage)
            .field("status", &self.status)
            .field("written", &self.written)
            .finish_non_exhaustive()
    }
}

fn allows_body(status: StatusCode) -> bool {
    !status.is_informational()
        && !matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED)
}

fn declared_trailers(headers: &HeaderMap) -> impl Iterator<Item = HeaderName> {
    fields::items(headers, TRAILER).filter_map(|name| HeaderName::from_bytes(name).ok())
}
