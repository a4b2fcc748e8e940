//! One HTTP/2 stream: moving frames between h2 and the handler.

use std::io::ErrorKind;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::Instant;

use bytes::Bytes;
use h2::server::SendResponse;
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONNECTION, CONTENT_LENGTH, COOKIE, DATE, TE, TRANSFER_ENCODING, UPGRADE};
use http::request::Parts;
use http::{HeaderMap, HeaderName, HeaderValue, Response, StatusCode};
use http_body::Frame;

use super::mailbox::Mailbox;
use crate::http::exchange::{Deadlines, Exchange, Head, Output, Then, disconnected};
use crate::http::fields::has_token;
use crate::http::server::dispatch::{Dispatcher, date, expects_continue};
use crate::http::timer::has_passed;
use crate::http::{Body, Error};

/// Fields about one conn, which RFC 9113 forbids.
static CONN_FIELDS: [HeaderName; 6] = [
    CONNECTION,
    HeaderName::from_static("keep-alive"),
    HeaderName::from_static("proxy-connection"),
    TE,
    TRANSFER_ENCODING,
    UPGRADE,
];

pub(super) struct Stream {
    exchange: Arc<Exchange<Mailbox>>,
    waker: Waker,
    handler: Handler,
    /// `None` once the response has ended, or the stream has been reset.
    sender: Option<Sender>,
    /// `None` once the request's body has ended.
    body: Option<RecvStream>,
    /// Whether the client is waiting to be told to send the body.
    is_withheld: bool,
    /// What h2 has had no room for.
    unsent: Option<Output<'static>>,
}

struct Update {
    deadlines: Deadlines,
    is_reading: bool,
    has_room: bool,
    has_failed: bool,
}

#[expect(
    clippy::large_enum_variant,
    reason = "every stream starts as the large one"
)]
enum Handler {
    Queued(Parts, Body),
    Running,
    Returned,
}

enum Sender {
    Head(SendResponse<Bytes>),
    Body(SendStream<Bytes>),
}

/// What came of [`Stream::advance`].
#[derive(Default)]
pub(super) struct Progress {
    /// The handler has returned since the last call.
    pub(super) has_returned: bool,
    /// The handler has begun to wait for [`Stream::acknowledge`].
    pub(super) is_flushing: bool,
    /// The response says `Connection: close`, which HTTP/2 expresses with a `GOAWAY`.
    pub(super) closes_conn: bool,
    /// The write deadline has aborted a response whose handler had returned.
    pub(super) is_late: bool,
    pub(super) is_done: bool,
    /// When the stream must advance again, whether or not it is woken.
    pub(super) deadline: Option<Instant>,
}

impl Stream {
    pub(super) fn new(
        request: http::Request<RecvStream>,
        respond: SendResponse<Bytes>,
        waker: Waker,
        deadlines: Deadlines,
    ) -> Self {
        let (mut head, body) = request.into_parts();
        join_cookies(&mut head.headers);
        let exchange = Exchange::new(Mailbox::new(waker.clone()), waker.clone(), deadlines);
        let body = (!body.is_end_stream()).then_some(body);
        let for_handler = body.as_ref().map_or_else(Body::empty, |_| {
            let len = head.headers.get(CONTENT_LENGTH);
            Exchange::body(
                exchange.clone(),
                len.and_then(|len| len.to_str().ok()?.parse().ok()),
            )
        });
        Self {
            exchange,
            waker,
            is_withheld: body.is_some() && expects_continue(&head.headers),
            handler: Handler::Queued(head, for_handler),
            sender: Some(Sender::Head(respond)),
            body,
            unsent: None,
        }
    }

    pub(super) fn is_queued(&self) -> bool {
        matches!(self.handler, Handler::Queued(..))
    }

    pub(super) fn start(&mut self, dispatcher: &Arc<Dispatcher>) {
        if let Handler::Queued(head, body) = std::mem::replace(&mut self.handler, Handler::Running)
        {
            dispatcher.start(head, body, self.exchange.clone());
        }
    }

    pub(super) fn wake(&self) {
        self.waker.wake_by_ref();
    }

    /// Tells the handler that its last output has been written, unless the stream has failed since.
    pub(super) fn acknowledge(&self) {
        if self.sender.is_some() {
            self.exchange.transport.acknowledge();
        }
    }

    /// Lets go of h2's side of the stream, and fails the handler's reads and writes.
    fn disconnect(&mut self) {
        (self.sender, self.body, self.unsent) = (None, None, None);
        self.exchange.disconnect();
    }

    /// Does all that can be done without waiting.
    pub(super) fn advance(&mut self, now: Instant) -> Progress {
        let mut progress = Progress::default();
        let status = self.exchange.status();
        progress.has_returned = status.is_finished && matches!(self.handler, Handler::Running);
        let mut slots = self.exchange.transport.lock();
        let deadlines = Deadlines {
            write: status.write_deadline,
            ..Deadlines::default()
        };
        let update = Update {
            deadlines,
            is_reading: slots.is_reading,
            has_room: slots.frame.is_none(),
            has_failed: status.has_failed,
        };
        let output = slots.output.take();
        drop(slots);
        if let Some(output) = output {
            let says_close = |head: &Head| has_token(&head.headers, CONNECTION, "close");
            progress.closes_conn = output.head.as_ref().is_some_and(says_close);
            self.unsent = Some(output);
        }
        if progress.has_returned {
            self.handler = Handler::Returned;
        }
        if self.sender.is_some() {
            let waker = self.waker.clone();
            match self.transfer(&update, now, &mut Context::from_waker(&waker)) {
                Ok(is_flushing) => progress.is_flushing = is_flushing,
                Err(reason) => {
                    progress.is_late = matches!(self.handler, Handler::Returned)
                        && self.unsent.is_some()
                        && has_passed(update.deadlines.write);
                    self.reset(reason);
                }
            }
        }
        progress.is_done = self.sender.is_none() && !matches!(self.handler, Handler::Running);
        progress.deadline = self.sender.as_ref().and(update.deadlines.write);
        progress
    }

    fn reset(&mut self, reason: Reason) {
        match &mut self.sender {
            Some(Sender::Head(respond)) => respond.send_reset(reason),
            Some(Sender::Body(stream)) => stream.send_reset(reason),
            None => {}
        }
        self.disconnect();
    }

    /// Returns whether the handler has begun to wait for a flush, or why to reset the stream.
    fn transfer(
        &mut self,
        update: &Update,
        now: Instant,
        cx: &mut Context<'_>,
    ) -> Result<bool, Reason> {
        if update.has_failed {
            return Err(Reason::INTERNAL_ERROR);
        }
        let is_flushing = match self.unsent.take() {
            Some(output) => self.send(output, cx)?,
            None => false,
        };
        let reset = match &mut self.sender {
            Some(Sender::Head(respond)) => respond.poll_reset(cx),
            Some(Sender::Body(stream)) => stream.poll_reset(cx),
            None => return Ok(false),
        };
        if reset.is_ready() {
            return Err(Reason::CANCEL);
        }
        if update
            .deadlines
            .write
            .is_some_and(|deadline| deadline <= now)
        {
            return Err(Reason::INTERNAL_ERROR);
        }
        if self.is_withheld && update.is_reading {
            let (status, headers) = (StatusCode::CONTINUE, HeaderMap::new());
            self.send_head(Head { status, headers }, false)?;
        }
        if update.has_room {
            self.deliver_body(cx);
        }
        Ok(is_flushing)
    }

    /// Gives h2 as much of `output` as the client's windows allow, and keeps the rest.
    fn send(&mut self, mut output: Output<'static>, cx: &mut Context<'_>) -> Result<bool, Reason> {
        let ends_with_data = match &output.then {
            Then::End { trailers } => trailers.is_none(),
            Then::Continue => false,
        };
        let mut has_ended = false;
        if let Some(head) = output.head.take() {
            has_ended = ends_with_data && output.data.is_empty();
            self.send_head(head, has_ended)?;
        }
        let Some(Sender::Body(stream)) = &mut self.sender else {
            return Ok(true);
        };
        while !output.data.is_empty() {
            let Poll::Ready(room) = poll_room(stream, output.data.len(), cx) else {
                self.unsent = Some(output);
                return Ok(false);
            };
            let data = output.data.split_to(room?.min(output.data.len()));
            has_ended = ends_with_data && output.data.is_empty();
            stream.send_data(data, has_ended).map_err(refused)?;
        }
        match output.then {
            Then::End {
                trailers: Some(mut trailers),
            } => {
                remove_conn_fields(&mut trailers);
                stream.send_trailers(*trailers).map_err(refused)?;
            }
            Then::End { .. } if has_ended => {}
            Then::End { .. } => stream.send_data(Bytes::new(), true).map_err(refused)?,
            _ => return Ok(true),
        }
        (self.sender, self.body) = (None, None);
        Ok(false)
    }

    fn send_head(&mut self, head: Head, is_end: bool) -> Result<(), Reason> {
        let Head {
            status,
            mut headers,
        } = head;
        self.is_withheld &= status.is_informational() && status != StatusCode::CONTINUE;
        let Some(Sender::Head(respond)) = &mut self.sender else {
            return Ok(());
        };
        if status == StatusCode::SWITCHING_PROTOCOLS {
            return Err(Reason::HTTP_1_1_REQUIRED);
        }
        remove_conn_fields(&mut headers);
        let mut response = Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        if status.is_informational() {
            return respond.send_informational(response).map_err(refused);
        }
        response.headers_mut().entry(DATE).or_insert_with(date);
        let stream = respond.send_response(response, is_end).map_err(refused)?;
        self.sender = Some(Sender::Body(stream));
        Ok(())
    }

    /// Gives the handler the next frame of the body, if there is one.
    fn deliver_body(&mut self, cx: &mut Context<'_>) {
        let Some(body) = &mut self.body else { return };
        let (frame, end) = match poll_frame(body, cx) {
            Poll::Pending => return,
            Poll::Ready(Ok(None)) => (None, Some(Ok(()))),
            Poll::Ready(Ok(frame)) => (frame, body.is_end_stream().then_some(Ok(()))),
            Poll::Ready(Err(error)) if error.is_library() => {
                (None, Some(Err(Error::new(ErrorKind::InvalidData, error))))
            }
            Poll::Ready(Err(_)) => (None, Some(Err(disconnected()))),
        };
        if end.is_some() {
            self.body = None;
        }
        self.exchange.transport.deliver(frame, end);
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if matches!(self.handler, Handler::Running) {
            self.disconnect();
        }
    }
}

fn poll_frame(
    body: &mut RecvStream,
    cx: &mut Context<'_>,
) -> Poll<Result<Option<Frame<Bytes>>, h2::Error>> {
    let Some(data) = ready!(body.poll_data(cx)).transpose()? else {
        return body.poll_trailers(cx).map_ok(|it| it.map(Frame::trailers));
    };
    body.flow_control().release_capacity(data.len())?;
    Poll::Ready(Ok(Some(Frame::data(data))))
}

/// Ready with how many bytes h2 can send at once.
fn poll_room(
    stream: &mut SendStream<Bytes>,
    wanted: usize,
    cx: &mut Context<'_>,
) -> Poll<Result<usize, Reason>> {
    stream.reserve_capacity(wanted);
    match stream.capacity() {
        0 => stream
            .poll_capacity(cx)
            .map(|room| room.and_then(Result::ok).ok_or(Reason::CANCEL)),
        room => Poll::Ready(Ok(room)),
    }
}

/// h2 refuses a frame when the stream has been reset, and then another reset does nothing.
fn refused(_: h2::Error) -> Reason {
    Reason::INTERNAL_ERROR
}

/// Browsers send each cookie as a field of its own, so that it compresses. RFC 9113 has the server
/// join them into the one field that handlers and HTTP/1 servers expect.
fn join_cookies(headers: &mut HeaderMap) {
    let cookies = headers.get_all(COOKIE);
    if cookies.iter().nth(1).is_some() {
        let joined = Vec::from_iter(cookies.iter().map(HeaderValue::as_bytes)).join(&b"; "[..]);
        let mut joined = HeaderValue::try_from(joined).expect("each part is a valid value");
        joined.set_sensitive(cookies.iter().any(HeaderValue::is_sensitive));
        headers.insert(COOKIE, joined);
    }
}

fn remove_conn_fields(fields: &mut HeaderMap) {
    // A response has few fields, and comparing names costs less than hashing them.
    if fields.keys().any(|name| CONN_FIELDS.contains(name)) {
        CONN_FIELDS
            .iter()
            .for_each(|name| drop(fields.remove(name)));
    }
}
