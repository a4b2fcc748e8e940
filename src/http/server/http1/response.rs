//! One HTTP/1 request, from its head until its response has been written.

use std::io::ErrorKind;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http::header::{CONNECTION, CONTENT_LENGTH, TRAILER};
use http::{HeaderMap, HeaderValue, Method, Response, StatusCode, Version};
use http_body::Body as _;
use hyper::body::Incoming;

use super::codec::{Codec, Outbox};
use crate::http::exchange::{Deadlines, Disconnected, Exchange, Head, Output, Then, Update};
use crate::http::fields::has_token;
use crate::http::server::dispatch::{Dispatcher, Ending, expects_continue};
use crate::http::timer::Timer;
use crate::http::wire::Wire;
use crate::http::{Body, Error};
use crate::net::Liveness;
use crate::time;

/// The most of a body that is read and discarded after its handler, to keep the conn.
const MAX_DISCARD: u64 = 256 << 10;
/// How far the task reads ahead while a handler runs, to notice a client that leaves.
const MAX_READ_AHEAD: usize = 16 << 10;
/// How often the task asks whether the client has left, while it has no room to read and find out.
const PROBE_INTERVAL: Duration = Duration::from_secs(1);

/// The task's side of a request whose handler has started.
pub(super) struct Responder<'a> {
    dispatcher: &'a Dispatcher,
    wire: &'a Wire,
    exchange: Arc<Exchange>,
    outbox: Outbox,
    version: Version,
    is_connect: bool,
    body: RequestBody,
    framing: Framing,
    /// When to ask next whether the client has left.
    next_probe: Option<Instant>,
    /// What to do once the last output has been written.
    then: Option<Then>,
    /// Whether the response says that the conn will close.
    is_last: bool,
    /// Whether the handler has returned, or taken the conn.
    is_released: bool,
}

enum RequestBody {
    Open {
        incoming: Incoming,
        /// Whether the client is waiting to be told to send it.
        is_withheld: bool,
        /// How much more of it may be discarded.
        allowance: u64,
    },
    Read,
    /// It is malformed, cut short or too long to discard, so no request can follow it.
    Abandoned,
}

/// How the client finds the end of the response.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Framing {
    /// By a length or a last chunk. Also until the head is sent.
    Explicit,
    UntilClose,
    /// What follows a successful `CONNECT` is not HTTP.
    Tunnel,
}

impl<'a> Responder<'a> {
    /// Starts the handler.
    pub(super) fn start(
        dispatcher: &'a Arc<Dispatcher>,
        wire: &'a Wire,
        (request, outbox): (http::Request<Incoming>, Outbox),
        deadlines: Deadlines,
        task: Waker,
    ) -> Self {
        let (head, incoming) = request.into_parts();
        let exchange = Exchange::new(task, deadlines);
        let (for_handler, body) = if incoming.is_end_stream() {
            (Body::empty(), RequestBody::Read)
        } else {
            let for_handler = exchange.body(incoming.size_hint().exact());
            let open = RequestBody::Open {
                incoming,
                is_withheld: head.version == Version::HTTP_11 && expects_continue(&head.headers),
                allowance: MAX_DISCARD,
            };
            (for_handler, open)
        };
        let (version, is_connect) = (head.version, head.method == Method::CONNECT);
        dispatcher.start(head, for_handler, &exchange);
        Self {
            dispatcher,
            wire,
            exchange,
            outbox,
            version,
            is_connect,
            body,
            framing: Framing::Explicit,
            next_probe: None,
            then: None,
            is_last: false,
            is_released: false,
        }
    }

    /// Ready once the handler has returned and its response is written, or the conn must end.
    pub(super) fn poll_respond(
        &mut self,
        codec: &mut Codec<'_>,
        timer: &mut Timer,
        cx: &mut Context<'_>,
    ) -> Poll<Result<(), Ending>> {
        if self.dispatcher.lifecycle.is_closed() {
            return self.fail();
        }
        let mut update = self.exchange.update();
        if let Some(output) = update.output.take() {
            self.encode(output, codec, cx);
        }
        let is_running = matches!(self.then, None | Some(Then::Continue));
        if is_running {
            let awaits_body = self.deliver_body(&update, codec, cx).is_pending();
            if !self.watch_client(&update, awaits_body, timer, cx) {
                return self.fail();
            }
        }
        match codec.poll_flush(cx) {
            _ if matches!(self.then, Some(Then::Abort)) => return self.fail(),
            Poll::Ready(Ok(())) => {}
            Poll::Pending if !timer.has_reached(update.deadlines.write, cx) => {
                return Poll::Pending;
            }
            Poll::Pending if matches!(self.then, Some(Then::End { .. })) => {
                self.dispatcher.log_late_response();
                return self.fail();
            }
            Poll::Pending | Poll::Ready(Err(_)) => return self.fail(),
        }
        let outcome = match self.then.take() {
            Some(Then::End { .. }) => Ok(()),
            // hyper has consumed the head of another request, which the handler would miss.
            Some(Then::Hijack) if codec.has_request() => return self.fail(),
            Some(Then::Hijack) => Err(Ending::Hijack(self.exchange.clone())),
            Some(_) => {
                self.exchange.acknowledge(None);
                return Poll::Pending;
            }
            None => return Poll::Pending,
        };
        self.is_released = true;
        Poll::Ready(outcome)
    }

    /// Discards what the handler left of the body. Ready with whether another request can follow.
    pub(super) fn poll_discard(
        &mut self,
        codec: &mut Codec<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<bool> {
        while let RequestBody::Open {
            incoming,
            is_withheld,
            allowance,
        } = &mut self.body
        {
            if *is_withheld || incoming.size_hint().lower() > *allowance {
                self.body = RequestBody::Abandoned;
                break;
            }
            codec.advance(cx);
            match ready!(Pin::new(incoming).poll_frame(cx)) {
                None => self.body = RequestBody::Read,
                Some(Err(_)) => self.body = RequestBody::Abandoned,
                Some(Ok(frame)) => {
                    let len = frame.data_ref().map_or(0, Bytes::len) as u64;
                    match allowance.checked_sub(len) {
                        Some(left) => *allowance = left,
                        None => self.body = RequestBody::Abandoned,
                    }
                }
            }
        }
        Poll::Ready(matches!(self.body, RequestBody::Read))
    }

    /// Whether the response has told the client that the conn will close.
    pub(super) fn is_last(&self) -> bool {
        self.is_last
    }

    pub(super) fn has_read_body(&self) -> bool {
        matches!(self.body, RequestBody::Read)
    }

    /// The bytes of the body that have been decoded and not read, which a hijacker gets.
    pub(super) fn take_unread_body(&mut self, cx: &mut Context<'_>) -> Vec<u8> {
        let mut frames = Vec::from_iter(self.exchange.take_frame());
        if let RequestBody::Open { incoming, .. } = &mut self.body {
            while let Poll::Ready(Some(Ok(frame))) = Pin::new(&mut *incoming).poll_frame(cx) {
                frames.push(frame);
            }
        }
        let taken = Error::other("http: connection has been hijacked");
        self.exchange.deliver(None, Some(Err(taken)));
        let chunks = frames.into_iter().filter_map(|it| it.into_data().ok());
        chunks.flatten().collect()
    }

    fn fail(&self) -> Poll<Result<(), Ending>> {
        Poll::Ready(Err(match self.framing {
            Framing::Explicit => Ending::Cut,
            Framing::UntilClose | Framing::Tunnel => Ending::Reset,
        }))
    }

    /// Gives the handler the next frame of the body, if it has room. Pending if that must first
    /// come from the client.
    fn deliver_body(
        &mut self,
        update: &Update,
        codec: &mut Codec<'_>,
        cx: &mut Context<'_>,
    ) -> Poll<()> {
        let RequestBody::Open {
            incoming,
            is_withheld,
            ..
        } = &mut self.body
        else {
            return Poll::Ready(());
        };
        // The first poll of the body makes hyper send `100 Continue`.
        *is_withheld &= !update.is_reading;
        if *is_withheld || !update.has_room {
            return Poll::Ready(());
        }
        codec.advance(cx);
        let (frame, end) = match ready!(Pin::new(&mut *incoming).poll_frame(cx)) {
            None => (None, Some(Ok(()))),
            Some(Err(error)) => (None, Some(Err(body_error(error)))),
            Some(Ok(frame)) => (Some(frame), incoming.is_end_stream().then_some(Ok(()))),
        };
        match end {
            Some(Ok(())) => self.body = RequestBody::Read,
            Some(Err(_)) => self.body = RequestBody::Abandoned,
            None => {}
        }
        self.exchange.deliver(frame, end);
        Poll::Ready(())
    }

    /// Ends the request's context if the client has closed its side. False if the conn has failed.
    fn watch_client(
        &mut self,
        update: &Update,
        awaits_body: bool,
        timer: &mut Timer,
        cx: &mut Context<'_>,
    ) -> bool {
        // A handler that is reading the body meets the end itself, and reading ahead of it would
        // cost a copy.
        if update.is_reading && matches!(self.body, RequestBody::Open { .. }) {
            if awaits_body {
                self.next_probe = None;
            } else {
                self.probe_client(timer, cx);
            }
            return true;
        }
        let is_full = |unread: &[u8]| unread.len() >= MAX_READ_AHEAD;
        match self.wire.poll_peek(cx, is_full) {
            Poll::Ready(Err(_)) => return false,
            // It may still be listening, so the response is sent all the same.
            Poll::Ready(Ok(false)) => self.exchange.cancel(),
            Poll::Ready(Ok(true)) => self.probe_client(timer, cx),
            Poll::Pending => {}
        }
        true
    }

    /// Notices a close or a reset that is behind bytes which nobody is reading.
    fn probe_client(&mut self, timer: &mut Timer, cx: &mut Context<'_>) {
        loop {
            let due = self
                .next_probe
                .get_or_insert_with(|| time::now() + PROBE_INTERVAL);
            if !timer.has_reached(Some(*due), cx) {
                return;
            }
            self.next_probe = None;
            if self.wire.conn().liveness() == Liveness::Dead {
                return self.exchange.cancel();
            }
        }
    }

    fn encode(&mut self, output: Output, codec: &mut Codec<'_>, cx: &mut Context<'_>) {
        let Output {
            head,
            mut data,
            then,
        } = output;
        let (is_end, trailers) = match &then {
            Then::End { trailers } => (true, trailers.as_deref()),
            _ => (false, None),
        };
        let head = match head {
            Some(Head { status, headers }) if is_interim(status) => {
                codec.encode_informational(status, &headers);
                if let RequestBody::Open { is_withheld, .. } = &mut self.body {
                    *is_withheld &= status != StatusCode::CONTINUE;
                }
                None
            }
            Some(head) => {
                let keeps_conn = self.can_keep_conn(is_end, codec, cx);
                Some(self.complete(head, trailers, keeps_conn))
            }
            None => None,
        };
        let raw = (self.framing == Framing::Tunnel).then(|| std::mem::take(&mut data));
        self.outbox.push(head, data, is_end && trailers.is_none());
        match trailers {
            Some(trailers) => codec.encode_trailers(&self.outbox, trailers, cx),
            None => codec.advance(cx),
        }
        if let Some(raw) = raw {
            codec.encode_raw(&raw);
        }
        self.then = Some(then);
    }

    /// Whether a head that is sent now can leave the conn open for another request.
    fn can_keep_conn(&mut self, is_end: bool, codec: &mut Codec<'_>, cx: &mut Context<'_>) -> bool {
        if self.dispatcher.lifecycle.is_stopped() {
            return false;
        }
        match &self.body {
            RequestBody::Read => true,
            RequestBody::Abandoned => false,
            RequestBody::Open { is_withheld, .. } if !is_end => !is_withheld,
            // The rest is waited for only if it is known to be short.
            RequestBody::Open { incoming, .. } => {
                let has_length = incoming.size_hint().exact().is_some();
                match self.poll_discard(codec, cx) {
                    Poll::Ready(is_read) => is_read,
                    Poll::Pending => has_length,
                }
            }
        }
    }

    /// Adds what the head must say about the conn and the framing.
    fn complete(
        &mut self,
        head: Head,
        trailers: Option<&HeaderMap>,
        keeps_conn: bool,
    ) -> Response<()> {
        let Head {
            status,
            mut headers,
        } = head;
        let mut response = Response::new(());
        if self.is_connect && status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            self.framing = Framing::Tunnel;
            self.is_last = true;
            headers.remove(CONTENT_LENGTH);
        } else {
            let has_no_body = matches!(status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED);
            let is_http_10 = self.version == Version::HTTP_10;
            if is_http_10 && !has_no_body && !headers.contains_key(CONTENT_LENGTH) {
                self.framing = Framing::UntilClose;
            }
            self.is_last = !keeps_conn
                || self.framing == Framing::UntilClose
                || has_token(&headers, CONNECTION, "close");
            if self.is_last {
                headers.insert(CONNECTION, HeaderValue::from_static("close"));
                // In an HTTP/1.1 response to an HTTP/1.0 client, hyper would add `keep-alive`.
                *response.version_mut() = self.version;
            }
        }
        if let Some(trailers) = trailers.filter(|_| !headers.contains_key(TRAILER)) {
            headers.extend(trailers.keys().map(|name| (TRAILER, name.clone().into())));
        }
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        response
    }
}

impl Drop for Responder<'_> {
    fn drop(&mut self) {
        if !self.is_released {
            self.exchange.disconnect();
        }
    }
}

/// Marks an error that only says that the client has left, so that it is not logged.
fn body_error(error: hyper::Error) -> Error {
    let error = Error::from_hyper(error);
    match error.kind() {
        kind @ (ErrorKind::UnexpectedEof | ErrorKind::ConnectionReset) => {
            Error::new(kind, Disconnected)
        }
        _ => error,
    }
}

fn is_interim(status: StatusCode) -> bool {
    status.is_informational() && status != StatusCode::SWITCHING_PROTOCOLS
}
