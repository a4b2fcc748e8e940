//! Reading an HTTP/1 request: its head, and where its body ends (RFC 9112).
//!
//! A request whose end is in any doubt is refused, since a proxy in front of this server might find
//! the start of the next request somewhere else.

use std::io::ErrorKind;

use bytes::{Buf, Bytes, BytesMut};
use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::request::Parts;
use http::{Method, StatusCode, Uri, Version};
use httparse::Status;
use percent_encoding::{AsciiSet, percent_encode};

use crate::http::Error;
use crate::http::exchange::Disconnected;
use crate::http::fields::{self, has_token};
use crate::http::http1::{BodyDecoder, BodyFault, content_length, field_map};
use crate::http::server::config::Config;
use crate::http::server::dispatch::Refusal;

/// The longest target that a [`Uri`] can hold.
const MAX_TARGET: usize = u16::MAX as usize - 1;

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
        BodyDecoder::chunked(explain)
    } else {
        let len = content_length(headers);
        let len = len.map_err(|_| Refusal::bad_request("malformed Content-Length"))?;
        BodyDecoder::sized(len.unwrap_or(0), explain)
    };
    Ok(RequestHead {
        parts,
        body,
        keeps_alive,
    })
}

/// An error that only says that the client has left is marked, so that it is not logged.
fn explain(fault: BodyFault) -> Error {
    match fault {
        BodyFault::Malformed(error) => error.with_status(StatusCode::BAD_REQUEST),
        BodyFault::Conn(error) => match error.kind() {
            kind @ (ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
                Error::new(kind, Disconnected)
            }
            _ => error.into(),
        },
    }
}
