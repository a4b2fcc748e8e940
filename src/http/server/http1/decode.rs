//! Reading an HTTP/1 request: its head, and where its body ends (RFC 9112).
//!
//! A request whose end is in any doubt is refused, since a proxy in front of this server might find
//! the start of the next request somewhere else.

use std::io::ErrorKind;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Method, StatusCode, Uri, Version};
use http_body::Frame;
use httparse::Status;
use percent_encoding::{AsciiSet, percent_encode};

use crate::http::exchange::{Disconnected, read_after_return};
use crate::http::fields::{self, has_token};
use crate::http::server::config::Config;
use crate::http::server::dispatch::Refusal;
use crate::http::wire::Wire;
use crate::http::{Error, Result};
use crate::net;

/// The longest target that a [`Uri`] can hold.
const MAX_TARGET: usize = u16::MAX as usize - 1;
/// The longest line that may begin a chunk.
const MAX_CHUNK_LINE: usize = 4 << 10;
/// By how much the extensions of a body's chunks may outweigh their data, which is all that a limit
/// on the body counts.
const MAX_CHUNK_OVERHEAD: u64 = 16 << 10;
const MAX_TRAILER_BYTES: usize = 16 << 10;
const MAX_TRAILER_FIELDS: usize = 100;

/// What clients send bare in a target and a [`Uri`] refuses, apart from what is not ASCII.
const UNESCAPED: &AsciiSet = &AsciiSet::EMPTY.add(b'"').add(b'<').add(b'>').add(b'`');

const MALFORMED: Refusal = Refusal::bad_request("malformed request");
const TOO_LARGE: Refusal = Refusal {
    status: StatusCode::REQUEST_HEADER_FIELDS_TOO_LARGE,
    reason: "the head is too large",
};

pub(super) struct RequestHead {
    pub(super) parts: Parts,
    pub(super) body: BodyDecoder,
    /// Whether the client means to send another request on the conn.
    pub(super) keeps_alive: bool,
}

/// Takes the head of a request from the start of `unread`, or returns `None` if it is not whole.
///
/// The first `seen` bytes were there at the last call.
pub(super) fn take_head(
    unread: &mut BytesMut,
    seen: usize,
    config: &Config,
) -> Option<std::result::Result<RequestHead, Refusal>> {
    // Only the end of a line can change the result, so a head that trickles in is cheap.
    if unread[seen..].contains(&b'\n') {
        let mut parsed = parse_head(unread, config);
        if parsed.is_err() && escape_target(unread) {
            parsed = parse_head(unread, config);
        }
        match parsed {
            Ok(Some((parts, len))) => {
                unread.advance(len);
                return Some(frame_request(parts));
            }
            Ok(None) => {}
            Err(refusal) => return Some(Err(refusal)),
        }
    }
    (unread.len() >= config.max_header_bytes).then_some(Err(TOO_LARGE))
}

/// The head at the start of `bytes`, and its length.
fn parse_head(
    bytes: &[u8],
    config: &Config,
) -> std::result::Result<Option<(Parts, usize)>, Refusal> {
    let mut room = Vec::with_capacity(config.max_header_fields);
    let room = &mut room.spare_capacity_mut()[..config.max_header_fields];
    let mut request = httparse::Request::new(&mut []);
    let len = match request.parse_with_uninit_headers(bytes, room) {
        Ok(Status::Complete(len)) if len <= config.max_header_bytes => len,
        Ok(Status::Complete(_)) | Err(httparse::Error::TooManyHeaders) => return Err(TOO_LARGE),
        Ok(Status::Partial) => return Ok(None),
        Err(_) => return Err(MALFORMED),
    };
    let (Some(method), Some(target)) = (request.method, request.path) else {
        return Err(MALFORMED);
    };
    if target.len() > MAX_TARGET {
        return Err(Refusal {
            status: StatusCode::URI_TOO_LONG,
            reason: "the target is too long",
        });
    }
    // The target and the values of the fields share this one copy.
    let copy = Bytes::copy_from_slice(&bytes[..len]);
    let share = |part: &[u8]| {
        let start = part.as_ptr().addr() - bytes.as_ptr().addr();
        copy.slice(start..start + part.len())
    };
    let (mut parts, ()) = http::Request::new(()).into_parts();
    parts.method = Method::from_bytes(method.as_bytes()).map_err(|_| MALFORMED)?;
    parts.uri = Uri::from_maybe_shared(share(target.as_bytes()))
        .map_err(|_| Refusal::bad_request("malformed request target"))?;
    parts.headers = field_map(request.headers, share).ok_or(MALFORMED)?;
    if request.version == Some(0) {
        parts.version = Version::HTTP_10;
    }
    Ok(Some((parts, len)))
}

fn field_map(fields: &[httparse::Header<'_>], own: impl Fn(&[u8]) -> Bytes) -> Option<HeaderMap> {
    let mut map = HeaderMap::with_capacity(fields.len());
    for field in fields {
        let name = HeaderName::from_bytes(field.name.as_bytes()).ok()?;
        let value = match field.value {
            [] => HeaderValue::from_static(""),
            value => HeaderValue::from_maybe_shared(own(value)).ok()?,
        };
        map.append(name, value);
    }
    Some(map)
}

/// Percent-encodes what curl and older programs leave bare in a target, such as JSON or Latin-1.
/// Returns whether there was any.
fn escape_target(unread: &mut BytesMut) -> bool {
    let mut words = unread[..].split(|byte| b" \r\n".contains(byte));
    let (Some(method), Some(target)) = (words.next(), words.next()) else {
        return false;
    };
    let escaped = percent_encode(target, UNESCAPED).to_string();
    if escaped.len() == target.len() {
        return false;
    }
    let (before, rest) = unread.split_at(method.len() + 1);
    let whole = [before, escaped.as_bytes(), &rest[target.len()..]].concat();
    *unread = BytesMut::from(&whole[..]);
    true
}

/// Finds how the body ends, and whether another request can follow it.
fn frame_request(mut parts: Parts) -> std::result::Result<RequestHead, Refusal> {
    let headers = &mut parts.headers;
    let is_http_10 = parts.version == Version::HTTP_10;
    let mut keeps_alive = !has_token(headers, CONNECTION, "close")
        && (!is_http_10 || has_token(headers, CONNECTION, "keep-alive"));
    let body = if headers.contains_key(TRANSFER_ENCODING) {
        let codings = Vec::from_iter(fields::items(headers, TRANSFER_ENCODING));
        let is_chunked = |coding: &&[u8]| coding.eq_ignore_ascii_case(b"chunked");
        if is_http_10 || !codings.last().is_some_and(is_chunked) {
            return Err(Refusal::bad_request("malformed Transfer-Encoding"));
        }
        if codings.len() > 1 {
            return Err(Refusal {
                status: StatusCode::NOT_IMPLEMENTED,
                reason: "unsupported transfer encoding",
            });
        }
        // The chunks prevail over a length, but a proxy may have believed the length.
        if headers.remove(CONTENT_LENGTH).is_some() {
            keeps_alive = false;
        }
        BodyDecoder::at(Position::ChunkLine)
    } else {
        match content_length(headers)? {
            0 => BodyDecoder::at(Position::End),
            left => BodyDecoder::at(Position::Sized { left }),
        }
    };
    Ok(RequestHead {
        parts,
        body,
        keeps_alive,
    })
}

/// The declared length, which is left in `headers` once however often it was sent.
fn content_length(headers: &mut HeaderMap) -> std::result::Result<u64, Refusal> {
    const BAD_LENGTH: Refusal = Refusal::bad_request("malformed Content-Length");
    let mut values = headers.get_all(CONTENT_LENGTH).into_iter().peekable();
    let Some(first) = values.next() else {
        return Ok(0);
    };
    let len = parse_size(first.as_bytes(), 10).ok_or(BAD_LENGTH)?;
    if values.peek().is_some() {
        if values.any(|other| other != first) {
            return Err(BAD_LENGTH);
        }
        headers.insert(CONTENT_LENGTH, len.into());
    }
    Ok(len)
}

/// Digits and nothing else, for a size that fits 63 bits.
fn parse_size(digits: &[u8], radix: u32) -> Option<u64> {
    if !digits.iter().all(u8::is_ascii_hexdigit) {
        return None;
    }
    let size = i64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?;
    size.try_into().ok()
}

/// Reads the body of one request from a wire, and nothing beyond it.
pub(super) struct BodyDecoder {
    position: Position,
    /// See [`MAX_CHUNK_OVERHEAD`].
    overhead: u64,
}

/// What comes next in a body.
enum Position {
    Sized { left: u64 },
    ChunkLine,
    ChunkData { left: u64 },
    ChunkEnd,
    Trailers,
    End,
    Failed(Error),
}

impl BodyDecoder {
    fn at(position: Position) -> Self {
        Self {
            position,
            overhead: 0,
        }
    }

    /// How many bytes are left, if that is known.
    pub(super) fn remaining(&self) -> Option<u64> {
        match self.position {
            Position::Sized { left } => Some(left),
            Position::End => Some(0),
            _ => None,
        }
    }

    /// Whether it has neither ended nor failed.
    pub(super) fn is_open(&self) -> bool {
        !matches!(self.position, Position::End | Position::Failed(_))
    }

    /// Takes the rest of the body away from the handler's goroutines.
    pub(super) fn take(&mut self) -> Self {
        let left_behind = match self.position {
            Position::End => Position::End,
            _ => Position::Failed(read_after_return()),
        };
        std::mem::replace(self, Self::at(left_behind))
    }

    /// The next frame. After an error, every call fails.
    pub(super) fn poll_frame(
        &mut self,
        wire: &Wire,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Frame<Bytes>>>> {
        let frame = ready!(self.poll_decode(wire, cx));
        if let Err(error) = &frame {
            self.position = Position::Failed(error.clone());
        }
        Poll::Ready(frame)
    }

    fn poll_decode(
        &mut self,
        wire: &Wire,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Frame<Bytes>>>> {
        loop {
            match self.position {
                Position::Sized { left } => {
                    let data = ready!(poll_data(wire, left, cx))?;
                    self.position = match left - data.len() as u64 {
                        0 => Position::End,
                        left => Position::Sized { left },
                    };
                    return Poll::Ready(Ok(Some(Frame::data(data))));
                }
                Position::ChunkLine => {
                    let size = ready!(poll_take(wire, cx, |it| self.take_chunk_line(it)))?;
                    self.position = match size {
                        0 => Position::Trailers,
                        left => Position::ChunkData { left },
                    };
                }
                Position::ChunkData { left } => {
                    let data = ready!(poll_data(wire, left, cx))?;
                    self.position = match left - data.len() as u64 {
                        0 => Position::ChunkEnd,
                        left => Position::ChunkData { left },
                    };
                    return Poll::Ready(Ok(Some(Frame::data(data))));
                }
                Position::ChunkEnd => {
                    ready!(poll_take(wire, cx, take_chunk_end))?;
                    self.position = Position::ChunkLine;
                }
                Position::Trailers => {
                    let trailers = ready!(poll_take(wire, cx, take_trailers))?;
                    self.position = Position::End;
                    if !trailers.is_empty() {
                        return Poll::Ready(Ok(Some(Frame::trailers(trailers))));
                    }
                }
                Position::End => return Poll::Ready(Ok(None)),
                Position::Failed(ref error) => return Poll::Ready(Err(error.clone())),
            }
        }
    }

    /// Takes the line that begins a chunk, and returns the chunk's size.
    fn take_chunk_line(&mut self, unread: &mut BytesMut) -> Taken<u64> {
        let start = &unread[..unread.len().min(MAX_CHUNK_LINE)];
        let Some(end) = start.iter().position(|&byte| byte == b'\n') else {
            return (start.len() == MAX_CHUNK_LINE).then_some(Err("a chunk's line is too long"));
        };
        // Parsers disagree on whether a lone CR or LF ends the line.
        let line = match start[..end].strip_suffix(b"\r") {
            Some(line) if !line.contains(&b'\r') => line,
            _ => return Some(Err("a chunk's line does not end with CRLF")),
        };
        let digits = line.split(|&byte| byte == b';').next().unwrap_or(line);
        let Some(size) = parse_size(digits.trim_ascii_end(), 16) else {
            return Some(Err("invalid chunk size"));
        };
        let allowance = size.saturating_add(16);
        self.overhead = (self.overhead + line.len() as u64).saturating_sub(allowance);
        if self.overhead > MAX_CHUNK_OVERHEAD {
            return Some(Err("the chunks have too many extensions"));
        }
        unread.advance(end + 1);
        Some(Ok(size))
    }
}

/// What was taken from the start of a buffer, or what is wrong with it. `None` if it is not whole.
type Taken<T> = Option<std::result::Result<T, &'static str>>;

fn take_chunk_end(unread: &mut BytesMut) -> Taken<()> {
    if unread.get(..2)? != b"\r\n" {
        return Some(Err("a chunk is longer than its size"));
    }
    unread.advance(2);
    Some(Ok(()))
}

fn take_trailers(unread: &mut BytesMut) -> Taken<HeaderMap> {
    const MALFORMED: &str = "malformed trailers";
    let start = &unread[..unread.len().min(MAX_TRAILER_BYTES)];
    let mut room = [httparse::EMPTY_HEADER; MAX_TRAILER_FIELDS];
    let (len, fields) = match httparse::parse_headers(start, &mut room) {
        Ok(Status::Complete(parsed)) => parsed,
        Ok(Status::Partial) if start.len() < MAX_TRAILER_BYTES => return None,
        Ok(Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
            return Some(Err("the trailers are too large"));
        }
        Err(_) => return Some(Err(MALFORMED)),
    };
    // httparse accepts a lone LF, which a proxy may not have taken for the end of the body.
    let mut lines = start[..len].split_inclusive(|&byte| byte == b'\n');
    if !lines.all(|line| line.ends_with(b"\r\n")) {
        return Some(Err(MALFORMED));
    }
    let trailers = field_map(fields, Bytes::copy_from_slice);
    unread.advance(len);
    Some(trailers.ok_or(MALFORMED))
}

/// Reads until `take` has a result.
fn poll_take<T>(
    wire: &Wire,
    cx: &mut Context<'_>,
    take: impl FnMut(&mut BytesMut) -> Taken<T>,
) -> Poll<Result<T>> {
    let taken = ready!(wire.poll_parse(cx, take)).map_err(read_error)?;
    Poll::Ready(taken.ok_or_else(cut_short)?.map_err(|reason| {
        let text = format!("http: malformed chunked encoding: {reason}");
        Error::new(ErrorKind::InvalidData, text).with_status(StatusCode::BAD_REQUEST)
    }))
}

/// Reads from one to `most` bytes.
fn poll_data(wire: &Wire, most: u64, cx: &mut Context<'_>) -> Poll<Result<Bytes>> {
    let most = most.try_into().unwrap_or(usize::MAX);
    let data = ready!(wire.poll_chunk(cx, most)).map_err(read_error)?;
    if data.is_empty() {
        return Poll::Ready(Err(cut_short()));
    }
    Poll::Ready(Ok(data))
}

fn cut_short() -> Error {
    Error::new(ErrorKind::UnexpectedEof, Disconnected)
}

/// Marks an error that only says that the client has left, so that it is not logged.
fn read_error(error: net::Error) -> Error {
    match error.kind() {
        kind @ (ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
            Error::new(kind, Disconnected)
        }
        _ => error.into(),
    }
}
