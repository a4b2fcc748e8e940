//! `ResponseWriter`: buffering a response, and completing its header.

mod wrapper;

use std::fs::File;
use std::io::{self, ErrorKind, Seek, SeekFrom, Write};
use std::sync::Arc;
use std::time::Instant;
use std::{fmt, mem};

use bytes::Bytes;
use http::header::{CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Version};

pub use self::wrapper::ResponseWrapper;
use self::wrapper::Wrapping;
use super::exchange::{Deadlines, Exchange, Head, Output, Then};
use super::exchange::{already_hijacked, disconnected, not_hijackable};
use super::fields::{self, allows_body, declared_trailers, has_transfer_coding, transfer_codings};
use super::{Error, Request, Result, detect_content_type};
use crate::context::Context;
use crate::net::{Cause, DynConn};

/// A response of at most this many bytes goes out in one piece, with a `Content-Length`.
const BUFFER_SIZE: usize = 16 << 10;
/// The buffer of a response that has begun, which a client that stops reading makes the server keep.
const STREAMING_BUFFER_SIZE: usize = 8 << 10;
/// On a [congested](Exchange::is_congested) conn, less than this is buffered. It is the size of Go's.
const CONGESTED_BUFFER_SIZE: usize = 4 << 10;
/// The most that one `sendfile` is asked for, which is about what a socket can take.
const MAX_SEND_FILE: u64 = 4 << 20;
/// A larger write is sent in pieces of this size, between which other goroutines can have a turn.
const MAX_SEND: usize = 1 << 20;
/// How much of a body [`detect_content_type`] looks at.
const SNIFF_LEN: usize = 512;

/// Where a handler writes its response. It is std's [`Write`].
///
/// Set the [header](Self::headers_mut) first, then the [status](Self::write_header) unless it is 200,
/// and then write the body. Up to 16 KiB are buffered. Beyond that, and at
/// [`flush`](Write::flush), a call writes to the conn, and waits only if the client is not keeping
/// up. Once one has failed, as when the client has gone or a deadline has passed, every write fails.
/// While eight handlers of a route wait to write to one HTTP/2 conn, its next ones buffer only 4 KiB.
///
/// As in Go, the server adds a `Date`, a `Content-Type` that it [detects](detect_content_type), and
/// a `Content-Length` if the whole body is in the buffer when the handler returns. To send no
/// `Content-Type`, set an empty one. The body of a response to `HEAD` is discarded, and
/// writing it fails once the client has gone.
/// `Connection: close` closes the conn after the response, or over HTTP/2 after its open streams.
pub struct ResponseWriter {
    destination: Destination,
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
    /// Why a send failed.
    failure: Option<Error>,
}

/// Where the response goes.
enum Destination {
    Conn(Arc<Exchange>),
    Wrapper(Box<Wrapping>),
    /// Everything stays in the buffer. Writes fail once this context has ended.
    Recorder(Context),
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
            destination: Destination::Conn(exchange),
            request_version: request.version(),
            is_head_request: request.method() == Method::HEAD,
            ..Self::recorder()
        }
    }

    pub(super) fn recorder() -> Self {
        Self {
            destination: Destination::Recorder(Context::background()),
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
            failure: None,
        }
    }

    pub(super) fn recorder_until(ctx: &Context) -> Self {
        Self {
            destination: Destination::Recorder(ctx.clone()),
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

    /// The first value of the field `name`, in any case, if that value is UTF-8.
    pub fn header(&self, name: &str) -> Option<&str> {
        fields::get(self.headers(), name)
    }

    /// Sets the field `name`, in place of any values that it has.
    ///
    /// # Errors
    ///
    /// The name is not a token, or the value has a control character, such as a line end.
    pub fn set_header(
        &mut self,
        name: impl TryInto<HeaderName, Error: Into<http::Error>>,
        value: impl AsRef<[u8]>,
    ) -> Result<()> {
        fields::set(self.headers_mut(), name, value)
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
        if fields::is_interim(status) {
            return self.send_informational(status);
        }
        (self.stage, self.status) = (Stage::Buffered, status);
        if let Some(len) = fields::declared_len(&self.headers)
            && !has_transfer_coding(&self.headers)
        {
            self.content_length = Some(len);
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
            Err(error) if self.is_replaceable() && !self.has_error_reply() => error.status(),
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
        if self.has_room_for(bytes.len()) {
            return Ok(self.write_all(&bytes)?);
        }
        self.count(bytes.len())?;
        while !bytes.is_empty() {
            self.send(&[], bytes.split_to(bytes.len().min(MAX_SEND)))?;
        }
        Ok(())
    }

    /// Has the kernel send `len` bytes of `file`, from `offset`, and leaves its position after them.
    ///
    /// Returns false, with none of them sent, unless the response has a `Content-Length` and goes
    /// straight to a socket. It holds no worker while it waits for the disk.
    pub(super) fn send_file(&mut self, file: &File, offset: u64, len: u64) -> Result<bool> {
        self.count(0)?;
        let fits = self
            .content_length
            .is_some_and(|most| len <= most - self.written);
        if !fits || !allows_body(self.status) || self.is_head_request || self.is_recorder() {
            return Ok(false);
        }
        self.send(&[], Bytes::new())?;
        let sent = match &mut self.destination {
            Destination::Conn(exchange) => send_all_of(exchange, file, offset, len),
            Destination::Wrapper(to) if !to.wrapper.wants_body() => {
                to.outer.send_file(file, offset, len)
            }
            _ => Ok(false),
        };
        let is_sent = sent.inspect_err(|error| self.failure = Some(error.clone()))?;
        if is_sent {
            self.written += len;
        }
        Ok(is_sent)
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
        if self.request_version >= Version::HTTP_2 || self.exchange().is_none() {
            return Err(not_hijackable());
        }
        if self.stage != Stage::Open {
            self.flush()?;
        }
        self.stage = Stage::Hijacked;
        match &mut self.destination {
            Destination::Conn(exchange) => exchange.hijack(),
            Destination::Wrapper(wrapping) => wrapping.outer.hijack(),
            Destination::Recorder(_) => Err(not_hijackable()),
        }
    }

    /// The exchange that the response reaches, behind any wrappers.
    pub(super) fn exchange(&self) -> Option<&Exchange> {
        match &self.destination {
            Destination::Conn(exchange) => Some(exchange),
            Destination::Wrapper(wrapping) => wrapping.outer.exchange(),
            Destination::Recorder(_) => None,
        }
    }

    fn is_recorder(&self) -> bool {
        matches!(self.destination, Destination::Recorder(_))
    }

    /// Whether a wrapper comes next. The last writer frames the response, and drops the body for `HEAD`.
    fn is_wrapped(&self) -> bool {
        matches!(self.destination, Destination::Wrapper(_))
    }

    fn has_room_for(&self, len: usize) -> bool {
        let size = match self.stage {
            Stage::Sent => STREAMING_BUFFER_SIZE,
            _ => BUFFER_SIZE,
        };
        let wanted = self.buf.len() + len;
        // What has been allocated already costs nothing more to fill.
        let is_cheap = wanted < CONGESTED_BUFFER_SIZE || wanted <= self.buf.capacity();
        let is_congested = || self.exchange().is_some_and(Exchange::is_congested);
        self.is_recorder() || wanted <= size && (is_cheap || !is_congested())
    }

    fn change_deadlines(&self, change: impl FnOnce(&mut Deadlines)) -> Result<()> {
        self.check_not_hijacked()?;
        if let Some(exchange) = self.exchange() {
            exchange.change_deadlines(change);
        }
        Ok(())
    }

    fn check_not_hijacked(&self) -> Result<()> {
        if self.is_hijacked() {
            return Err(already_hijacked());
        }
        Ok(())
    }

    /// Checks that the body may have `len` more bytes, and counts them.
    fn count(&mut self, len: usize) -> Result<()> {
        self.check_not_hijacked()?;
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if let Destination::Recorder(ctx) = &self.destination
            && let Some(error) = ctx.err()
        {
            return Err(error.into());
        }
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

    fn send_informational(&mut self, status: StatusCode) {
        if self.request_version < Version::HTTP_11 {
            return;
        }
        let mut headers = self.headers.clone();
        headers.remove(CONTENT_LENGTH);
        headers.remove(TRANSFER_ENCODING);
        // The exchange keeps a failure, and the next send reports it.
        let _ = self.destination.send(Output {
            head: Some(Head { status, headers }),
            ..Output::default()
        });
    }

    /// Sends the head unless it has gone, and then the buffer, `borrowed` and `data`.
    fn send(&mut self, borrowed: &[u8], data: Bytes) -> Result<()> {
        if self.is_recorder() {
            return Ok(());
        }
        let mut output = Output::default();
        if self.stage == Stage::Buffered {
            let snapshot = self.snapshot.take();
            let headers = snapshot.map_or_else(|| self.headers.clone(), |it| *it);
            let start = self.buf.iter().chain(borrowed).chain(&data).take(SNIFF_LEN);
            output.head = Some(self.head(headers, &Vec::from_iter(start.copied()))?);
        }
        let keeps_body = !self.is_head_request || self.is_wrapped();
        if keeps_body {
            (output.borrowed, output.data) = ([&self.buf, borrowed], data);
        }
        // Nothing more goes to the conn for `HEAD`, so no write to it can find that the client has gone.
        let is_idle = !keeps_body && output.head.is_none();
        let sent = if is_idle && self.exchange().is_some_and(Exchange::is_canceled) {
            Err(disconnected())
        } else {
            self.destination.send(output)
        };
        self.stage = Stage::Sent;
        self.buf.clear();
        self.buf.shrink_to(STREAMING_BUFFER_SIZE);
        sent.inspect_err(|error| self.failure = Some(error.clone()))
    }

    /// The head to send, with the fields that depend on the body, which begins with `start`.
    fn head(&self, mut headers: HeaderMap, start: &[u8]) -> Result<Head> {
        let status = self.status;
        // Framing is the server's job, but the client must be told of a coding such as gzip.
        let is_coded = allows_body(status) && has_transfer_coding(&headers);
        if is_coded {
            self.keep_transfer_codings(&mut headers)?;
        } else {
            headers.remove(TRANSFER_ENCODING);
        }
        match self
            .content_length
            .filter(|_| allows_body(status) && !is_coded)
        {
            Some(len) => headers.insert(CONTENT_LENGTH, len.into()),
            None => headers.remove(CONTENT_LENGTH),
        };
        match headers.get(CONTENT_TYPE) {
            Some(value)
                if value.is_empty() && !self.is_wrapped() || status == StatusCode::NOT_MODIFIED =>
            {
                headers.remove(CONTENT_TYPE);
            }
            None if !start.is_empty() && !is_coded && !headers.contains_key(CONTENT_ENCODING) => {
                let detected = HeaderValue::from_static(detect_content_type(start));
                headers.insert(CONTENT_TYPE, detected);
            }
            _ => {}
        }
        Ok(Head { status, headers })
    }

    fn keep_transfer_codings(&self, headers: &mut HeaderMap) -> Result<()> {
        if self.request_version != Version::HTTP_11 {
            let text = "http: only HTTP/1.1 can carry a Transfer-Encoding: use Content-Encoding";
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        let codings = Vec::from_iter(transfer_codings(headers)).join(&b", "[..]);
        headers.insert(TRANSFER_ENCODING, codings.try_into()?);
        Ok(())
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
    pub(super) fn finish(&mut self) -> Result<Output<'static>> {
        if self.is_hijacked() {
            return Ok(Output::default());
        }
        self.write_header(StatusCode::OK);
        let has_body = allows_body(self.status) && !self.is_head_request;
        if has_body && self.content_length.is_some_and(|len| self.written < len) {
            let text = "http: wrote less than the declared Content-Length";
            return Err(Error::new(ErrorKind::InvalidInput, text));
        }
        let trailers = self.take_trailers();
        let mut output = Output::default();
        if self.stage == Stage::Buffered {
            // A handler that writes nothing for `HEAD` says nothing of the length for `GET`.
            if trailers.is_none() && !self.is_wrapped() && (has_body || !self.buf.is_empty()) {
                self.content_length.get_or_insert(self.written);
            }
            let snapshot = self.snapshot.take();
            let headers = snapshot.map_or_else(|| mem::take(&mut self.headers), |it| *it);
            output.head = Some(self.head(headers, &self.buf)?);
        }
        if !self.is_head_request || self.is_wrapped() {
            output.data = mem::take(&mut self.buf).into();
        }
        output.then = Then::End { trailers };
        Ok(output)
    }

    pub(super) fn is_hijacked(&self) -> bool {
        self.stage == Stage::Hijacked
    }

    fn is_unsent(&self) -> bool {
        matches!(self.stage, Stage::Open | Stage::Buffered)
    }

    /// Whether none of the response has gone to the client, though a wrapper may have had some.
    fn is_replaceable(&self) -> bool {
        self.is_unsent()
            || matches!(&self.destination, Destination::Wrapper(to) if to.outer.is_replaceable())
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
        if !self.is_unsent() {
            return false;
        }
        fields::remove_success_fields(&mut self.headers);
        let failed = mem::replace(self, Self::recorder());
        self.destination = failed.destination;
        self.request_version = failed.request_version;
        self.is_head_request = failed.is_head_request;
        self.headers = failed.headers;
        true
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
        if self.has_room_for(data.len()) {
            if self.buf.capacity() == 0 {
                // `write!` arrives in small pieces.
                self.buf.reserve(data.len().max(256));
            }
            self.buf.extend_from_slice(data);
        } else {
            for piece in data.chunks(MAX_SEND) {
                self.send(piece, Bytes::new()).map_err(Error::into_io)?;
            }
        }
        Ok(data.len())
    }

    /// Sends the header and what has been written, and waits until the conn has taken them.
    #[doc(alias("Flush", "Flusher"))]
    fn flush(&mut self) -> io::Result<()> {
        self.count(0).map_err(Error::into_io)?;
        self.was_flushed = true;
        self.send(&[], Bytes::new()).map_err(Error::into_io)?;
        if let Destination::Wrapper(wrapping) = &mut self.destination {
            let flushed = wrapping.wrapper.flush(&mut wrapping.outer);
            self.failure = flushed.clone().err();
            flushed.map_err(Error::into_io)?;
        }
        Ok(())
    }
}

impl Destination {
    fn send(&mut self, output: Output<'_>) -> Result<()> {
        match self {
            Self::Conn(exchange) => exchange.send(output),
            Self::Wrapper(wrapping) => wrapping.send(output),
            Self::Recorder(_) => Ok(()),
        }
    }
}

/// Returns false if the kernel cannot send this file to this conn.
fn send_all_of(exchange: &Exchange, mut file: &File, offset: u64, len: u64) -> Result<bool> {
    file.seek(SeekFrom::Start(offset))?;
    let end = offset + len;
    for start in (offset..end).step_by(MAX_SEND_FILE as usize) {
        let mut unsent = start..end.min(start + MAX_SEND_FILE);
        exchange.send_file(file, &mut unsent)?;
        if unsent.start == offset {
            return Ok(false);
        }
        if !unsent.is_empty() {
            return Err(Cause::UnexpectedEof.into());
        }
    }
    Ok(true)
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
