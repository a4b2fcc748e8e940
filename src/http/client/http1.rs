//! HTTP/1.1: one conn, and one exchange on it.
//!
//! A conn has no task of its own. The caller writes the request if the socket has room for it, and
//! whoever wants the response reads it, so an exchange wakes nobody else. Only a body that is
//! streamed, or does not fit, has a goroutine to write it.

use std::future::poll_fn;
use std::io::{ErrorKind, Write};
use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::{Buf, Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::response::Parts;
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};
use httparse::{ParserConfig, Status};

use super::conn::{Options, Owned, Security};
use super::download::{self, Download, Next};
use super::failure::{Attempt, Failure, Retry};
use super::response::Response;
use super::upload::{Call, Sink, Upload};
use super::wait::Signal;
use crate::http::fields::{allows_body, has_token, is_interim, items};
use crate::http::http1::{
    BodyDecoder, BodyFault, MessageWriter, content_length, encode_fields, field_map,
};
use crate::http::wire::Wire;
use crate::http::{Body, Error, Result};
use crate::net::{Cause, DynConn, Liveness};

/// The most of a dropped body that is discarded to save its conn. Only what has arrived counts.
const MAX_DRAIN: usize = 256 << 10;

pub(super) struct Http1Conn {
    wire: Arc<Wire>,
    /// A [`RequestWriter`] has it during an upload.
    owned: Owned,
    security: Security,
    options: Arc<Options>,
    /// Whether it has been through the pool, where it may have died.
    pub(super) is_reused: bool,
    /// Whether its last response was in HTTP/1.0, which has no chunks.
    pub(super) is_http_10: bool,
    /// Whether a request with a body is in progress. The kernel may still hold some of that body.
    is_uploading: bool,
    /// What the socket wakes while the conn is idle, so that the pool need look at no other.
    readable: Arc<Signal>,
    /// The pool's.
    watcher: Waker,
}

impl Http1Conn {
    pub(super) fn new(
        socket: DynConn,
        security: Security,
        options: &Arc<Options>,
        watcher: Waker,
    ) -> Box<Self> {
        let readable = Arc::<Signal>::default();
        // Nothing has looked at the socket yet.
        readable.set();
        Box::new(Self {
            owned: Owned::new(&socket),
            wire: Arc::new(Wire::new(socket)),
            security,
            options: Arc::clone(options),
            is_reused: false,
            is_http_10: false,
            is_uploading: false,
            readable,
            watcher,
        })
    }

    /// Starts to watch a conn that has no request. It returns false if the server has closed it, or
    /// has sent what nobody asked for.
    fn become_idle(&self) -> bool {
        self.readable.take();
        let waker = Waker::from(Arc::clone(&self.readable));
        let cx = &mut Context::from_waker(&waker);
        let peeked = self.wire.poll_peek(cx, |unread| !unread.is_empty());
        peeked.is_pending()
    }

    /// Whether an idle conn is still fit to use, as far as the poller has seen. A TLS session ticket,
    /// for one, wakes it and leaves it so.
    pub(super) fn stays_idle(&self) -> bool {
        if !self.readable.is_set() {
            return true;
        }
        let is_idle = self.become_idle();
        self.watch();
        is_idle
    }

    /// Has the pool's watcher woken when something arrives, or now if something has.
    pub(super) fn watch(&self) {
        if self.readable.watch(&self.watcher) {
            self.watcher.wake_by_ref();
        }
    }

    /// Asks the kernel whether the server has closed, which the poller may not have seen yet.
    pub(super) fn is_dead(&self) -> bool {
        matches!(
            self.wire.conn().liveness(),
            Liveness::Dead | Liveness::Readable
        )
    }

    /// Sends a request and waits for the head of its response. The conn goes to `release` if it can
    /// carry another request once the body has ended.
    pub(super) fn exchange(
        self: Box<Self>,
        call: &mut Call,
        mut request: http::Request<()>,
        release: impl FnOnce(Box<Self>) + Send + 'static,
    ) -> std::result::Result<Response, Attempt> {
        // In this order, the conn is closed before its place in the pool is free.
        let mut lease = (self, release);
        let conn = &mut lease.0;
        conn.readable.unwatch();
        call.probe_body(request.method())?;
        if call.len.is_none() {
            let chunked = HeaderValue::from_static("chunked");
            request.headers_mut().insert(TRANSFER_ENCODING, chunked);
        }
        conn.is_uploading = call.len != Some(0);
        let upload = conn.send(call, &request)?;
        let mut head = conn.receive_head(call, upload.as_ref())?;
        conn.is_http_10 = head.version == Version::HTTP_10;
        let security = conn.security.clone();

        let is_tunnel = request.method() == Method::CONNECT && head.status.is_success();
        if is_tunnel || head.status == StatusCode::SWITCHING_PROTOCOLS {
            conn.end_upload(upload.as_ref());
            conn.owned.release();
            let response = Response::received(head, Body::empty(), security);
            return Ok(response.with_conn(conn.wire.take_conn()));
        }
        let (body, keeps_alive) = frame_response(request.method(), &mut head)?;
        let len = body.remaining();
        let receiving = Http1Download {
            keeps_alive: keeps_alive && !has_token(request.headers(), CONNECTION, "close"),
            body,
            upload,
            lease: Some(lease),
        };
        let body = download::into_body(call, receiving, len);
        Ok(Response::received(head, body, security))
    }

    /// Writes as much of the request as can be written at once, and starts an upload for any rest.
    fn send(
        &mut self,
        call: &mut Call,
        request: &http::Request<()>,
    ) -> std::result::Result<Option<Upload<RequestWriter>>, Attempt> {
        let mut writer = RequestWriter {
            wire: Arc::clone(&self.wire),
            owned: Owned::default(),
            message: MessageWriter::default(),
            left: call.len,
        };
        writer.message.prefix = encode_head(request, &self.options.spellings);
        let inline = call.inline_body();
        let mut unsent = inline.clone().unwrap_or_default();
        match writer.poll_write(&mut Context::from_waker(Waker::noop()), &mut unsent) {
            Poll::Ready(Ok(())) if inline.is_some() => return Ok(None),
            Poll::Ready(Err(error)) if self.is_reused && !writer.message.has_written => {
                let retry = Retry::Safe;
                return Err(Attempt { error, retry });
            }
            _ => {}
        }
        writer.owned = mem::take(&mut self.owned);
        let body = match inline {
            Some(_) => unsent.into(),
            None => call.take_body()?,
        };
        Ok(Some(Upload::start(call, body, writer)?))
    }

    fn receive_head(
        &self,
        call: &Call,
        upload: Option<&Upload<RequestWriter>>,
    ) -> std::result::Result<Parts, Attempt> {
        let mut reader = HeadReader {
            options: &self.options,
            taken: 0,
            seen: 0,
        };
        let head = poll_fn(|cx| {
            loop {
                let head = ready!(self.wire.poll_parse(cx, |unread| reader.take(unread)))?;
                let head = head.ok_or(Cause::UnexpectedEof)??;
                if let Some(upload) = upload {
                    upload.answer(head.status);
                }
                if !is_interim(head.status) {
                    return Poll::Ready(Ok(head));
                }
            }
        });
        call.await_head(upload, head)?.map_err(|symptom| {
            if let Some(error) = upload.and_then(Upload::error) {
                return error.into();
            }
            let retry = match self.is_reused && reader.taken + reader.seen == 0 {
                true => Retry::IfIdempotent,
                false => Retry::Never,
            };
            Attempt {
                error: symptom,
                retry,
            }
        })
    }

    /// Takes the conn back from an upload, and returns whether the whole request has been written.
    fn end_upload(&mut self, upload: Option<&Upload<RequestWriter>>) -> bool {
        let Some(upload) = upload else {
            return true;
        };
        let Some(mut writer) = upload.take_sink() else {
            return false;
        };
        self.owned = mem::take(&mut writer.owned);
        writer.is_done()
    }
}

impl Drop for Http1Conn {
    fn drop(&mut self) {
        if self.is_uploading {
            self.owned.abort();
        }
    }
}

/// The type of the target keeps spaces and line ends out of it.
fn encode_head(request: &http::Request<()>, spellings: &[String]) -> Vec<u8> {
    let mut out = Vec::with_capacity(128 + 48 * request.headers().len());
    write!(out, "{} {} HTTP/1.1\r\n", request.method(), request.uri())
        .expect("a Vec takes every write");
    encode_fields(&mut out, request.headers(), spellings);
    out.extend_from_slice(b"\r\n");
    out
}

/// Frames and writes a request. Dropping it while it owns the conn resets that, which both fails
/// the response and tells the server.
struct RequestWriter {
    wire: Arc<Wire>,
    owned: Owned,
    message: MessageWriter,
    /// How much of the body is still to be written. It is `None` until a chunked one is finished.
    left: Option<u64>,
}

impl RequestWriter {
    fn poll_write(&mut self, cx: &mut Context<'_>, data: &mut Bytes) -> Poll<Result<()>> {
        if self.left.is_none() && !self.message.is_pending {
            self.message.frame_chunk(data.len());
        }
        let (written, taken) = self.message.poll_write(&self.wire, [data, &[], &[]], cx);
        data.advance(taken);
        if let Some(left) = &mut self.left {
            *left -= taken as u64;
        }
        written.map_err(Error::from)
    }

    fn is_done(&self) -> bool {
        self.left == Some(0) && self.message.len() == 0 && !self.wire.is_blocked()
    }
}

impl Drop for RequestWriter {
    fn drop(&mut self) {
        self.owned.abort();
    }
}

impl Sink for RequestWriter {
    fn poll_data(&mut self, cx: &mut Context<'_>, data: &mut Bytes) -> Poll<Result<bool>> {
        let Err(error) = ready!(self.poll_write(cx, data)) else {
            return Poll::Ready(Ok(true));
        };
        Poll::Ready(match error.kind() {
            // A server may respond and close without reading the whole request. If there is no
            // response, the read fails by itself.
            ErrorKind::BrokenPipe | ErrorKind::ConnectionReset => Ok(false),
            _ => Err(error),
        })
    }

    fn finish(&mut self, trailers: Option<HeaderMap>) {
        if self.left.is_none() {
            self.left = Some(0);
            self.message.end_chunks(trailers.as_ref());
        }
    }

    fn backlog(&self) -> usize {
        self.message.len() + self.wire.unacknowledged()
    }
}

/// Reads the heads that answer one request. The limit on their size covers them all together.
struct HeadReader<'a> {
    options: &'a Options,
    /// The bytes of the informational responses so far.
    taken: usize,
    /// How much of the next head had arrived at the last call.
    seen: usize,
}

impl HeadReader<'_> {
    /// Takes a head from the start of `unread`, or returns `None` if it is not whole.
    fn take(&mut self, unread: &mut BytesMut) -> Option<Result<Parts>> {
        let room = self.options.max_head_bytes - self.taken;
        let bytes = &unread[..unread.len().min(room)];
        let seen = mem::replace(&mut self.seen, bytes.len());
        // After its first bytes, only the end of a line is worth another try.
        if seen == 0 && !bytes.is_empty() || bytes[seen..].contains(&b'\n') {
            match parse_head(bytes, self.options.max_head_fields, false) {
                Ok(Some((head, len))) => {
                    unread.advance(len);
                    (self.taken, self.seen) = (self.taken + len, 0);
                    return Some(Ok(head));
                }
                Ok(None) => {}
                Err(reason) => return Some(Err(Failure::MalformedHead(reason).into())),
            }
        }
        (self.seen == room).then(|| Err(Failure::HeadTooLarge(self.options.max_head_bytes).into()))
    }
}

/// The head at the start of `bytes`, and its length. Like Go, it bears with the slips of embedded
/// servers: extra spaces, folded lines, and a field with a space in its name, which is dropped.
fn parse_head(
    bytes: &[u8],
    max_fields: usize,
    skips_bad_fields: bool,
) -> std::result::Result<Option<(Parts, usize)>, httparse::Error> {
    let mut room = Vec::with_capacity(max_fields);
    let room = &mut room.spare_capacity_mut()[..max_fields];
    let mut response = httparse::Response::new(&mut []);
    let parsed = ParserConfig::default()
        .allow_multiple_spaces_in_response_status_delimiters(true)
        .allow_obsolete_multiline_headers_in_responses(true)
        .allow_spaces_after_header_name_in_responses(true)
        .ignore_invalid_headers_in_responses(skips_bad_fields)
        .parse_response_with_uninit_headers(&mut response, bytes, room);
    let len = match parsed {
        Ok(Status::Complete(len)) => len,
        Ok(Status::Partial) => return Ok(None),
        Err(httparse::Error::HeaderName) if !skips_bad_fields => {
            return parse_head(bytes, max_fields, true);
        }
        Err(error) => return Err(error),
    };
    if skips_bad_fields {
        let mut lines = bytes[..len].split(|&byte| byte == b'\n').skip(1);
        if !lines
            .all(|line| line.contains(&b':') || line.first().is_none_or(u8::is_ascii_whitespace))
        {
            return Err(httparse::Error::HeaderName);
        }
    }
    // The values of the fields share this one copy.
    let copy = Bytes::copy_from_slice(&bytes[..len]);
    let share = |value: &[u8]| {
        if value.contains(&b'\n') {
            let lines = value.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii);
            return Vec::from_iter(lines).join(&b' ').into();
        }
        let start = value.as_ptr().addr() - bytes.as_ptr().addr();
        copy.slice(start..start + value.len())
    };
    let (mut head, ()) = http::Response::new(()).into_parts();
    let status = response
        .code
        .and_then(|code| StatusCode::from_u16(code).ok());
    head.status = status.ok_or(httparse::Error::Status)?;
    head.headers = field_map(response.headers, share).ok_or(httparse::Error::HeaderValue)?;
    if response.version == Some(0) {
        head.version = Version::HTTP_10;
    }
    Ok(Some((head, len)))
}

/// Finds how the body ends, and whether the server keeps the conn after it.
fn frame_response(method: &Method, head: &mut Parts) -> Result<(BodyDecoder, bool)> {
    let headers = &mut head.headers;
    let mut keeps_alive = !has_token(headers, CONNECTION, "close");
    if head.version == Version::HTTP_10 {
        // That version has no transfer codings, so the field is a slip and the body is as it comes.
        keeps_alive &= headers.remove(TRANSFER_ENCODING).is_none();
        keeps_alive &= has_token(headers, CONNECTION, "keep-alive");
    }
    if !allows_body(head.status) || method == Method::HEAD {
        return Ok((BodyDecoder::sized(0, explain), keeps_alive));
    }
    if headers.contains_key(TRANSFER_ENCODING) {
        // The bytes of any other coding would pass for the body.
        for (index, coding) in items(headers, TRANSFER_ENCODING).enumerate() {
            if index > 0 || !coding.eq_ignore_ascii_case(b"chunked") {
                return Err(Failure::TransferCoding(coding.escape_ascii().to_string()).into());
            }
        }
        // The chunks prevail over a length, but a proxy may have believed the length.
        keeps_alive &= headers.remove(CONTENT_LENGTH).is_none();
        return Ok((BodyDecoder::chunked(explain), keeps_alive));
    }
    Ok(match content_length(headers)? {
        Some(len) => (BodyDecoder::sized(len, explain), keeps_alive),
        None => (BodyDecoder::until_close(explain), false),
    })
}

fn explain(fault: BodyFault) -> Error {
    match fault {
        BodyFault::Malformed(error) => error,
        BodyFault::Conn(error) => error.into(),
    }
}

struct Http1Download<R: FnOnce(Box<Http1Conn>)> {
    body: BodyDecoder,
    keeps_alive: bool,
    upload: Option<Upload<RequestWriter>>,
    /// The conn and where it goes next, until the body has ended.
    lease: Option<(Box<Http1Conn>, R)>,
}

impl<R: FnOnce(Box<Http1Conn>)> Download for Http1Download<R> {
    /// Lets go of the conn when the body ends.
    fn poll_next(&mut self, cx: &mut Context<'_>) -> Poll<Next> {
        let Some((conn, _)) = &self.lease else {
            return Poll::Ready(Ok(None));
        };
        let next = ready!(self.body.poll_frame(&conn.wire, cx));
        let next = next.map_err(|error| Upload::explain(self.upload.as_ref(), error));
        // A caller that knows the length need not read on to see the end.
        if self.body.remaining() == Some(0)
            && let Some((mut conn, release)) = self.lease.take()
        {
            // After a whole exchange, what the kernel still holds of the upload must go out.
            conn.is_uploading = !conn.end_upload(self.upload.as_ref());
            if self.keeps_alive && !conn.is_uploading && conn.become_idle() {
                release(conn);
            } else {
                drop(conn);
            }
        }
        Poll::Ready(next)
    }
}

impl<R: FnOnce(Box<Http1Conn>)> Drop for Http1Download<R> {
    /// Discards what has arrived, up to a limit, in case that is all the rest.
    fn drop(&mut self) {
        let (mut cx, mut drained) = (Context::from_waker(Waker::noop()), 0);
        while drained <= MAX_DRAIN
            && let Poll::Ready(Ok(Some(frame))) = self.poll_next(&mut cx)
        {
            // A tiny chunk takes as much work as a larger one.
            drained += frame.data_ref().map_or(0, Bytes::len).max(256);
        }
    }
}
