//! The conn as the handler of one HTTP/1 request uses it.
//!
//! The handler's goroutines and the conn's task all poll the conn, under one lock that is never held
//! across a wait. A conn keeps only the last waker of each direction, so the lock also guards who may
//! read: the task reads ahead, except while the handler is reading the body.

use std::fs::File;
use std::ops::Range;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, DATE, TRAILER, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderValue, Method, StatusCode, Version};
use http_body::Frame;

use super::head::RequestHead;
use crate::http::exchange::{
    Head, Output, Then, Transport, already_hijacked, disconnected, read_after_return,
};
use crate::http::fields::{allows_body, has_token, is_interim};
use crate::http::http1::{BodyDecoder, MessageWriter, encode_fields};
use crate::http::server::dispatch::{date, expects_continue};
use crate::http::server::lifecycle::Lifecycle;
use crate::http::wire::Wire;
use crate::http::{Result, disk};
use crate::io::stream_socket;
use crate::net::{self, DynConn};
use crate::runtime::primitives::StaticMutex;

/// The most of a body that is read and discarded after its handler, to keep the conn.
pub(super) const MAX_DISCARD: u64 = 256 << 10;

pub(super) struct Http1Transport {
    lifecycle: Arc<Lifecycle>,
    task: Waker,
    version: Version,
    method: Method,
    pub(super) state: StaticMutex<TransportState>,
}

pub(super) struct TransportState {
    /// `None` once the conn has been hijacked.
    pub(super) wire: Option<Arc<Wire>>,
    pub(super) body: BodyDecoder,
    /// Whether the handler has begun to read the body.
    pub(super) is_reading: bool,
    /// Whether the client is waiting to be told to send the body.
    is_withheld: bool,
    /// Whether another request can follow, as far as is known.
    pub(super) keeps_alive: bool,
    /// `None` until the head of the response has been encoded.
    pub(super) framing: Option<Framing>,
    response: MessageWriter,
}

/// How the client finds the end of the response.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Framing {
    /// By its length, or because it can have no body.
    Sized,
    Chunked,
    /// By the end of the conn, as in HTTP/1.0 or a tunnel.
    UntilClose,
}

impl Http1Transport {
    pub(super) fn new(
        request: RequestHead,
        wire: Arc<Wire>,
        lifecycle: Arc<Lifecycle>,
        task: Waker,
    ) -> (Self, http::request::Parts) {
        let RequestHead {
            parts,
            body,
            keeps_alive,
        } = request;
        let is_withheld =
            body.is_open() && parts.version == Version::HTTP_11 && expects_continue(&parts.headers);
        let state = StaticMutex::new(TransportState {
            wire: Some(wire),
            body,
            is_reading: false,
            is_withheld,
            keeps_alive,
            framing: None,
            response: MessageWriter::default(),
        });
        let transport = Self {
            lifecycle,
            task,
            version: parts.version,
            method: parts.method.clone(),
            state,
        };
        (transport, parts)
    }

    /// Puts all of `output` but the bytes of its body into the writer.
    fn encode(&self, state: &mut TransportState, output: &mut Output<'_>) {
        if let Some(Head {
            status,
            mut headers,
        }) = output.head.take()
        {
            if status == StatusCode::CONTINUE {
                state.is_withheld = false;
            }
            if !is_interim(status) {
                self.complete_head(state, status, &mut headers, &output.then);
            }
            encode_head(&mut state.response.prefix, self.version, status, &headers);
        }
        if state.framing == Some(Framing::Chunked) {
            state.response.frame_chunk(output.len());
            if let Then::End { trailers } = &output.then {
                state.response.end_chunks(trailers.as_deref());
            }
        }
    }

    /// Chooses the framing and whether to keep the conn, and has `headers` say so.
    fn complete_head(
        &self,
        state: &mut TransportState,
        status: StatusCode,
        headers: &mut HeaderMap,
        then: &Then,
    ) {
        let is_tunnel = status == StatusCode::SWITCHING_PROTOCOLS
            || self.method == Method::CONNECT && status.is_success();
        let has_body = allows_body(status) && self.method != Method::HEAD;
        let framing = if is_tunnel {
            headers.remove(CONTENT_LENGTH);
            Framing::UntilClose
        } else if !has_body || headers.contains_key(CONTENT_LENGTH) {
            Framing::Sized
        } else if self.version == Version::HTTP_10 {
            Framing::UntilClose
        } else {
            headers.append(TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
            Framing::Chunked
        };
        state.keeps_alive = state.keeps_alive
            && framing != Framing::UntilClose
            && !self.lifecycle.is_stopped()
            && !has_token(headers, CONNECTION, "close")
            && state.can_pass_body(then, &mut Context::from_waker(&self.task));
        (state.framing, state.is_withheld) = (Some(framing), false);

        if !state.keeps_alive && !is_tunnel {
            headers.insert(CONNECTION, HeaderValue::from_static("close"));
        } else if state.keeps_alive && self.version == Version::HTTP_10 {
            headers.insert(CONNECTION, HeaderValue::from_static("keep-alive"));
        }
        if let Then::End { trailers: Some(it) } = then
            && framing == Framing::Chunked
            && !headers.contains_key(TRAILER)
        {
            for name in it.keys() {
                headers.append(TRAILER, name.clone().into());
            }
        }
        headers.entry(DATE).or_insert_with(date);
    }
}

impl TransportState {
    fn wire(&self) -> Result<Arc<Wire>> {
        self.wire.clone().ok_or_else(already_hijacked)
    }

    /// Whether the server can get past the request's body, even if the handler reads no more of it.
    fn can_pass_body(&mut self, then: &Then, cx: &mut Context<'_>) -> bool {
        if self.is_withheld {
            return false;
        }
        match (self.body.remaining(), then, &self.wire) {
            (Some(left), ..) => left <= MAX_DISCARD,
            // The rest is waited for only if it is known to be short, but it may have arrived.
            (None, Then::End { .. }, Some(wire)) => {
                let (mut body, mut allowance) = (self.body.take(read_after_return), MAX_DISCARD);
                poll_discard(&mut body, &mut allowance, wire, cx) == Poll::Ready(true)
            }
            (None, ..) => false,
        }
    }
}

impl Transport for Http1Transport {
    fn poll_send(&self, output: &mut Output<'_>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let mut state = self.state.lock();
        let wire = state.wire()?;
        if !state.response.is_pending {
            self.encode(&mut state, output);
        }
        let body = [output.borrowed[0], output.borrowed[1], &output.data];
        let (written, taken) = state.response.poll_write(&wire, body, cx);
        output.advance(taken);
        written.map_err(|_| disconnected())
    }

    fn poll_send_file(
        &self,
        file: &File,
        unsent: &mut Range<u64>,
        cx: &mut Context<'_>,
    ) -> Poll<Result<()>> {
        let wire = self.state.lock().wire()?;
        let (conn, watcher) = (wire.conn(), wire.write_watcher(cx));
        let Some(socket) = stream_socket(&*conn) else {
            return Poll::Ready(Ok(()));
        };
        // No lock is held, since this may wait for the disk.
        let sent = disk::send(file, unsent.clone(), || {
            while !unsent.is_empty() {
                let len = (unsent.end - unsent.start) as usize;
                match ready!(socket.poll_send_file(watcher, file, len))? {
                    0 => break,
                    count => unsent.start += count as u64,
                }
            }
            Poll::Ready(Ok(()))
        });
        sent.map_err(|error: net::Error| {
            // Any other error is the disk's, and is worth logging.
            match error.raw_os_error() {
                Some(libc::EPIPE | libc::ECONNRESET | libc::ETIMEDOUT) | None => disconnected(),
                Some(_) => error.into(),
            }
        })
    }

    fn backlog(&self) -> usize {
        self.state
            .lock()
            .wire()
            .map_or(0, |wire| wire.unacknowledged())
    }

    fn poll_frame(&self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>> {
        let mut state = self.state.lock();
        let wire = state.wire()?;
        if state.is_withheld {
            state.is_withheld = false;
            let line = b"HTTP/1.1 100 Continue\r\n\r\n";
            state.response.prefix.extend_from_slice(line);
        }
        // A send in progress writes that line itself. If the write fails, so does the read.
        if !state.response.is_pending && state.response.len() > 0 {
            let _ = state.response.poll_write(&wire, Default::default(), cx);
            // No output is half written, so the next one must be framed.
            state.response.is_pending = false;
        }
        let (was_reading, was_open) = (state.is_reading, state.body.is_open());
        state.is_reading = true;
        let frame = state.body.poll_frame(&wire, cx);
        let is_open = state.body.is_open();
        drop(state);
        // The task watches the client in another way while the body is being read.
        if !was_reading || was_open != is_open {
            self.task.wake_by_ref();
        }
        frame
    }

    fn has_whole_body(&self) -> bool {
        let state = self.state.lock();
        match (state.body.remaining(), &state.wire) {
            (Some(left), Some(wire)) => left <= wire.with_unread(<[u8]>::len) as u64,
            _ => false,
        }
    }

    fn hijack(&self) -> Result<DynConn> {
        let wire = self.state.lock().wire.take().ok_or_else(already_hijacked)?;
        Ok(wire.take_conn())
    }
}

/// Reads a body to its end. False if it fails, or has more than `allowance` bytes.
pub(super) fn poll_discard(
    body: &mut BodyDecoder,
    allowance: &mut u64,
    wire: &Wire,
    cx: &mut Context<'_>,
) -> Poll<bool> {
    loop {
        let len = match ready!(body.poll_frame(wire, cx)) {
            Ok(Some(frame)) => frame.data_ref().map_or(0, Bytes::len),
            Ok(None) => return Poll::Ready(true),
            Err(_) => return Poll::Ready(false),
        };
        match allowance.checked_sub(len as u64) {
            Some(left) => *allowance = left,
            None => return Poll::Ready(false),
        }
    }
}

fn encode_head(out: &mut Vec<u8>, version: Version, status: StatusCode, headers: &HeaderMap) {
    let version = match version {
        Version::HTTP_10 => "HTTP/1.0 ",
        _ => "HTTP/1.1 ",
    };
    let reason = status.canonical_reason().unwrap_or_default();
    out.reserve(128 + 48 * headers.len());
    for piece in [version, status.as_str(), " ", reason, "\r\n"] {
        out.extend_from_slice(piece.as_bytes());
    }
    encode_fields(out, headers, &[]);
    out.extend_from_slice(b"\r\n");
}
