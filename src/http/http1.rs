//! What HTTP/1 requests and responses have in common: their fields, and how a body is framed
//! (RFC 9112).
//!
//! httparse reads the heads and the trailers. A body whose end is in any doubt is refused, since a
//! proxy might find the start of the next message somewhere else.

use std::io::{ErrorKind, IoSlice, Write};
use std::mem;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes, BytesMut};
use http::header::CONTENT_LENGTH;
use http::{HeaderMap, HeaderName, HeaderValue};
use http_body::Frame;
use httparse::Status;

use super::error::{Error, Result};
use super::wire::Wire;
use crate::net::{self, Cause};

/// The longest line that may begin a chunk.
const MAX_CHUNK_LINE: usize = 4 << 10;
/// By how much the extensions of a body's chunks may outweigh their data, which is all that a limit
/// on the body counts.
const MAX_CHUNK_OVERHEAD: u64 = 16 << 10;
const MAX_TRAILER_BYTES: usize = 16 << 10;
const MAX_TRAILER_FIELDS: usize = 100;
/// Up to this size, copying the pieces of a write together costs less than a vectored write.
const MAX_JOINED: usize = 2 << 10;

/// The fields that httparse has found, with the values that `own` makes of theirs.
pub(super) fn field_map(
    fields: &[httparse::Header<'_>],
    own: impl Fn(&[u8]) -> Bytes,
) -> Option<HeaderMap> {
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

/// Writes each name as it is in `spellings`, or else with each word capitalised, as Go does and as
/// some peers need. The types of the names and values keep line ends out of them.
pub(super) fn encode_fields(out: &mut Vec<u8>, fields: &HeaderMap, spellings: &[String]) {
    for (name, value) in fields {
        let name = name.as_str();
        match spellings.iter().find(|it| it.eq_ignore_ascii_case(name)) {
            Some(spelling) => out.extend_from_slice(spelling.as_bytes()),
            None => encode_capitalised(out, name),
        }
        out.extend_from_slice(b": ");
        out.extend_from_slice(value.as_bytes());
        out.extend_from_slice(b"\r\n");
    }
}

fn encode_capitalised(out: &mut Vec<u8>, name: &str) {
    let start = out.len();
    out.extend_from_slice(name.as_bytes());
    for word in out[start..].split_mut(|&byte| byte == b'-') {
        if let Some(initial) = word.first_mut() {
            initial.make_ascii_uppercase();
        }
    }
}

/// Writes one message to a wire: what frames it, around the bytes of its body.
#[derive(Default)]
pub(super) struct MessageWriter {
    /// What goes before the next bytes of the body, such as the head.
    pub(super) prefix: Vec<u8>,
    /// What goes after them.
    suffix: Vec<u8>,
    /// Whether the last write was pending, so that the bytes which it left have their framing.
    pub(super) is_pending: bool,
    pub(super) has_written: bool,
}

impl MessageWriter {
    /// Makes a chunk of the next `len` bytes of the body.
    pub(super) fn frame_chunk(&mut self, len: usize) {
        if len > 0 {
            write!(self.prefix, "{len:x}\r\n").expect("a Vec takes every write");
            self.suffix.extend_from_slice(b"\r\n");
        }
    }

    /// Ends a chunked body, after any chunk that has been framed.
    pub(super) fn end_chunks(&mut self, trailers: Option<&HeaderMap>) {
        self.suffix.extend_from_slice(b"0\r\n");
        if let Some(trailers) = trailers {
            encode_fields(&mut self.suffix, trailers, &[]);
        }
        self.suffix.extend_from_slice(b"\r\n");
    }

    /// How many bytes it holds that have yet to be written.
    pub(super) fn len(&self) -> usize {
        self.prefix.len() + self.suffix.len()
    }

    /// Writes the prefix, `body` and the suffix, in one call if there is room. It also returns how
    /// many bytes of `body` it has taken, which the next call must not bring again.
    pub(super) fn poll_write(
        &mut self,
        wire: &Wire,
        mut body: [&[u8]; 3],
        cx: &mut Context<'_>,
    ) -> (Poll<net::Result<()>>, usize) {
        let len = total_len(&body);
        let written = self.poll_pieces(wire, &mut body, cx);
        self.is_pending = written.is_pending();
        (written, len - total_len(&body))
    }

    fn poll_pieces(
        &mut self,
        wire: &Wire,
        body: &mut [&[u8]; 3],
        cx: &mut Context<'_>,
    ) -> Poll<net::Result<()>> {
        if total_len(body) <= MAX_JOINED {
            for piece in mem::take(body) {
                self.prefix.extend_from_slice(piece);
            }
            self.prefix.append(&mut self.suffix);
        }
        while self.len() + total_len(body) > 0 {
            let pieces = [&self.prefix[..], body[0], body[1], body[2], &self.suffix];
            let mut count = ready!(match total_len(&pieces[1..]) {
                0 => wire.poll_write(cx, &self.prefix),
                _ => wire.poll_write_vectored(cx, &pieces.map(IoSlice::new)),
            })?;
            self.has_written = true;
            count -= self.prefix.drain(..count.min(self.prefix.len())).len();
            for piece in &mut *body {
                let taken = count.min(piece.len());
                piece.advance(taken);
                count -= taken;
            }
            self.suffix.drain(..count);
        }
        wire.poll_flush(cx)
    }
}

fn total_len(pieces: &[&[u8]]) -> usize {
    pieces.iter().map(|piece| piece.len()).sum()
}

/// The declared length, which is left in `headers` once however often it was sent.
pub(super) fn content_length(headers: &mut HeaderMap) -> Result<Option<u64>> {
    let malformed = || Error::new(ErrorKind::InvalidData, "http: malformed Content-Length");
    let mut values = headers.get_all(CONTENT_LENGTH).into_iter().peekable();
    let Some(first) = values.next() else {
        return Ok(None);
    };
    let len = parse_size(first.as_bytes(), 10).ok_or_else(malformed)?;
    if values.peek().is_some() {
        if values.any(|other| other != first) {
            return Err(malformed());
        }
        headers.insert(CONTENT_LENGTH, len.into());
    }
    Ok(Some(len))
}

/// Digits and nothing else, for a size that fits 63 bits.
fn parse_size(digits: &[u8], radix: u32) -> Option<u64> {
    if !digits.iter().all(u8::is_ascii_hexdigit) {
        return None;
    }
    let size = i64::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()?;
    size.try_into().ok()
}

/// Reads the body of one message from a wire, and nothing beyond it.
pub(super) struct BodyDecoder {
    position: Position,
    /// See [`MAX_CHUNK_OVERHEAD`].
    overhead: u64,
    explain: fn(BodyFault) -> Error,
}

/// Why a body cannot be read. The client and the server each make their own error of it.
pub(super) enum BodyFault {
    Malformed(Error),
    /// The conn has failed, or has ended too soon.
    Conn(net::Error),
}

type Decoded<T> = Poll<std::result::Result<T, BodyFault>>;

/// What comes next in a body.
enum Position {
    Sized { left: u64 },
    UntilClose,
    ChunkLine,
    ChunkData { left: u64 },
    ChunkEnd,
    Trailers,
    End,
    Failed(Error),
}

impl BodyDecoder {
    pub(super) fn sized(len: u64, explain: fn(BodyFault) -> Error) -> Self {
        match len {
            0 => Self::at(Position::End, explain),
            left => Self::at(Position::Sized { left }, explain),
        }
    }

    pub(super) fn chunked(explain: fn(BodyFault) -> Error) -> Self {
        Self::at(Position::ChunkLine, explain)
    }

    /// For a response that lasts as long as its conn.
    pub(super) fn until_close(explain: fn(BodyFault) -> Error) -> Self {
        Self::at(Position::UntilClose, explain)
    }

    fn at(position: Position, explain: fn(BodyFault) -> Error) -> Self {
        Self {
            position,
            overhead: 0,
            explain,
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

    /// Takes the rest of the body. If there is any, reading what is left behind gives `error`.
    pub(super) fn take(&mut self, error: fn() -> Error) -> Self {
        let left_behind = match self.position {
            Position::End => Position::End,
            _ => Position::Failed(error()),
        };
        mem::replace(self, Self::at(left_behind, self.explain))
    }

    /// The next frame. After an error, every call fails.
    pub(super) fn poll_frame(
        &mut self,
        wire: &Wire,
        cx: &mut Context<'_>,
    ) -> Poll<Result<Option<Frame<Bytes>>>> {
        if let Position::Failed(error) = &self.position {
            return Poll::Ready(Err(error.clone()));
        }
        let frame = ready!(self.poll_decode(wire, cx)).map_err(self.explain);
        if let Err(error) = &frame {
            self.position = Position::Failed(error.clone());
        }
        Poll::Ready(frame)
    }

    fn poll_decode(&mut self, wire: &Wire, cx: &mut Context<'_>) -> Decoded<Option<Frame<Bytes>>> {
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
                Position::UntilClose => {
                    let data = ready!(wire.poll_chunk(cx, usize::MAX)).map_err(BodyFault::Conn)?;
                    if !data.is_empty() {
                        return Poll::Ready(Ok(Some(Frame::data(data))));
                    }
                    self.position = Position::End;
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
                Position::End | Position::Failed(_) => return Poll::Ready(Ok(None)),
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
) -> Decoded<T> {
    let taken = ready!(wire.poll_parse(cx, take)).map_err(BodyFault::Conn)?;
    Poll::Ready(taken.ok_or_else(cut_short)?.map_err(|reason| {
        let text = format!("http: malformed chunked encoding: {reason}");
        BodyFault::Malformed(Error::new(ErrorKind::InvalidData, text))
    }))
}

/// Reads from one to `most` bytes.
fn poll_data(wire: &Wire, most: u64, cx: &mut Context<'_>) -> Decoded<Bytes> {
    let most = most.try_into().unwrap_or(usize::MAX);
    let data = ready!(wire.poll_chunk(cx, most)).map_err(BodyFault::Conn)?;
    if data.is_empty() {
        return Poll::Ready(Err(cut_short()));
    }
    Poll::Ready(Ok(data))
}

fn cut_short() -> BodyFault {
    BodyFault::Conn(Cause::UnexpectedEof.into())
}
