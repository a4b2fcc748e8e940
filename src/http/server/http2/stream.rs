//! One HTTP/2 stream, as its handler and the conn's task share it.

use std::mem;
use std::sync::Arc;
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::server::{Connection, SendResponse};
use h2::{Reason, RecvStream};
use http::header::{CONNECTION, DATE};
use http::{HeaderMap, Response, StatusCode};
use http_body::Frame;

use super::STREAM_WINDOW;
use crate::http::exchange::{
    Head, Output, SlowWriters, Status, Then, Transport, disconnected, read_after_return,
};
use crate::http::fields::{has_token, remove_conn_fields};
use crate::http::http2::{Inbox, Link, Outbox};
use crate::http::server::dispatch::{date, expects_continue};
use crate::http::{Error, Result};
use crate::runtime::primitives::StaticMutex;

/// How long the rest of a body is discarded after its response, before the stream is reset.
const LINGER: Duration = Duration::from_millis(500);
/// How much of it is. A client that has sent more than a window since has seen the response.
const MAX_DISCARDED: usize = 2 * STREAM_WINDOW as usize;

/// What the streams of a conn write to.
pub(super) struct SharedConn {
    /// `None` once the task has ended.
    pub(super) h2: StaticMutex<Option<Connection<Link, Bytes>>>,
    pub(super) link: Link,
    pub(super) task: Waker,
    slow_writers: SlowWriters,
}

impl SharedConn {
    pub(super) fn new(h2: Connection<Link, Bytes>, link: Link, task: Waker) -> Arc<Self> {
        Arc::new(Self {
            h2: StaticMutex::new(Some(h2)),
            link,
            task,
            slow_writers: SlowWriters::default(),
        })
    }

    /// Writes the frames that h2 has queued. The task sends what the socket has no room for.
    fn flush(&self, h2: &mut Connection<Link, Bytes>) -> Result<()> {
        let cx = &mut Context::from_waker(&self.task);
        if h2.poll_closed(cx).is_ready() {
            self.task.wake_by_ref();
        }
        match self.link.poll_flush(cx) {
            Poll::Ready(Err(_)) => Err(disconnected()),
            _ => Ok(()),
        }
    }
}

pub(super) struct Http2Transport {
    conn: Arc<SharedConn>,
    /// Has the task call [`advance`](Self::advance). h2 keeps one waker for both the window and a
    /// reset, so it is always given this one, and the task passes the wake on to the handler.
    waker: Waker,
    state: StaticMutex<StreamState>,
}

struct StreamState {
    sender: Sender,
    /// The handler, while it waits for room.
    writer: Option<Waker>,
    /// The response says `Connection: close`, which HTTP/2 expresses with a `GOAWAY`.
    closes_conn: bool,

    body: Inbox,
    /// Whether the client is waiting to be told to send the body.
    is_withheld: bool,
    /// Whether a body that outlasts the response is discarded for a while before the reset.
    ///
    /// curl 7 loses a response that comes together with its reset. After a refusal it ends the stream
    /// itself. After a success it sends the rest and reads no more, so a body that is longer than the
    /// window would hang it, where a prompt reset only fails it.
    lingers: bool,
    unwanted: Option<UnwantedBody>,
}

enum Sender {
    Head(SendResponse<Bytes>),
    Body(Outbox),
    Ended,
    Reset,
}

/// What came of [`Http2Transport::advance`].
#[derive(Default)]
pub(super) struct Progress {
    /// This call has found that the response cannot be completed.
    pub(super) was_reset: bool,
    pub(super) closes_conn: bool,
    /// Nothing more will be sent or received.
    pub(super) is_closed: bool,
    /// When the stream must advance again, whether or not it is woken.
    pub(super) deadline: Option<Instant>,
}

impl Http2Transport {
    pub(super) fn new(
        conn: &Arc<SharedConn>,
        headers: &HeaderMap,
        body: Option<RecvStream>,
        body_len: Option<u64>,
        respond: SendResponse<Bytes>,
        waker: Waker,
    ) -> Self {
        let state = StreamState {
            sender: Sender::Head(respond),
            writer: None,
            closes_conn: false,
            is_withheld: body.is_some() && expects_continue(headers),
            body: body.map(Inbox::new).unwrap_or_default(),
            lingers: body_len.is_some_and(|len| len <= STREAM_WINDOW.into()),
            unwanted: None,
        };
        Self {
            conn: Arc::clone(conn),
            waker,
            state: StaticMutex::new(state),
        }
    }

    /// The task's part: takes the body from h2, and ends the stream when it fails or is finished.
    pub(super) fn advance(&self, status: Status, now: Instant) -> Progress {
        let cx = &mut Context::from_waker(&self.waker);
        let mut state = self.state.lock();
        state.body.fill(cx, |_| disconnected());

        let is_reset_by_client = match &mut state.sender {
            Sender::Head(respond) => Some(respond.poll_reset(cx).is_ready()),
            Sender::Body(outbox) => Some(outbox.stream.poll_reset(cx).is_ready()),
            Sender::Ended | Sender::Reset => None,
        };
        let mut progress = Progress {
            closes_conn: mem::take(&mut state.closes_conn),
            ..Progress::default()
        };
        if let Some(is_reset_by_client) = is_reset_by_client {
            let is_late = status.write_deadline.is_some_and(|at| at <= now);
            if is_reset_by_client || is_late || status.has_failed {
                state.reset(Reason::INTERNAL_ERROR);
                progress.was_reset = true;
            } else {
                progress.deadline = status.write_deadline;
            }
        }
        // Until then the unread body counts against the conn's window, even after a reset.
        if status.is_finished {
            progress.deadline = state.discard_body(now, cx);
        }
        progress.is_closed =
            matches!(state.sender, Sender::Ended | Sender::Reset) && state.unwanted.is_none();
        if let Some(writer) = state.writer.take() {
            writer.wake();
        }
        progress
    }

    /// Gives h2 the body of `output`, as fast as the link and the client's windows take it.
    fn poll_data(
        &self,
        state: &mut StreamState,
        h2: &mut Connection<Link, Bytes>,
        output: &mut Output<'_>,
    ) -> Poll<Result<()>> {
        let Sender::Body(outbox) = &mut state.sender else {
            return Poll::Ready(Ok(()));
        };
        let (link, cx) = (&self.conn.link, &mut Context::from_waker(&self.waker));
        while output.len() > 0 {
            if link.is_full() && !link.is_blocked() {
                self.conn.flush(h2)?;
            }
            let room = ready!(outbox.poll_room(output.len(), cx));
            let data = output.take(room.ok_or_else(disconnected)?);
            if output.len() == 0 && matches!(output.then, Then::End { trailers: None }) {
                outbox.stream.send_data(data, true).map_err(refused)?;
                state.sender = Sender::Ended;
                break;
            }
            outbox.stream.send_data(data, false).map_err(refused)?;
            self.conn.flush(h2)?;
        }
        Poll::Ready(Ok(()))
    }
}

impl Transport for Http2Transport {
    /// The end of a response is left for the task to write, together with those of other streams.
    fn poll_send(&self, output: &mut Output<'_>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let mut state = self.state.lock();
        if matches!(state.sender, Sender::Reset) {
            return Poll::Ready(Err(disconnected()));
        }
        // Holding this keeps the task from sending a short response's head without its body.
        let mut h2 = self.conn.h2.lock();
        let h2 = h2.as_mut().ok_or_else(disconnected)?;
        if let Some(head) = output.head.take() {
            let has_no_data = output.len() == 0;
            let is_end = has_no_data && matches!(output.then, Then::End { trailers: None });
            state.send_head(head, is_end, &self.conn.link)?;
            if state.closes_conn {
                self.waker.wake_by_ref();
            }
            if has_no_data && matches!(output.then, Then::Continue) {
                return Poll::Ready(self.conn.flush(h2));
            }
        }
        let sent = self.poll_data(&mut state, h2, output);
        if sent.is_pending() {
            state.writer = Some(cx.waker().clone());
        }
        ready!(sent)?;
        if let Then::End { trailers } = &mut output.then
            && let Sender::Body(outbox) = &mut state.sender
        {
            let trailers = trailers.take().map(|trailers| *trailers);
            outbox.finish(trailers).map_err(refused)?;
            state.sender = Sender::Ended;
        }
        if matches!(state.sender, Sender::Ended) && !state.lingers {
            // The reset then goes out with the response.
            drop(state.end_body());
        }
        Poll::Ready(Ok(()))
    }

    fn slow_writers(&self) -> Option<&SlowWriters> {
        Some(&self.conn.slow_writers)
    }

    fn backlog(&self) -> usize {
        match &self.state.lock().sender {
            Sender::Body(outbox) => outbox.backlog(),
            _ => 0,
        }
    }

    fn poll_frame(&self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>> {
        let mut state = self.state.lock();
        if state.is_withheld {
            let (status, headers) = (StatusCode::CONTINUE, HeaderMap::new());
            state.send_head(Head { status, headers }, false, &self.conn.link)?;
        }
        state.body.poll_frame(cx)
    }

    fn has_whole_body(&self) -> bool {
        self.state.lock().body.is_whole()
    }
}

impl StreamState {
    fn send_head(&mut self, head: Head, is_end: bool, link: &Link) -> Result<()> {
        let Head {
            status,
            mut headers,
        } = head;
        if !status.is_informational() || status == StatusCode::CONTINUE {
            self.is_withheld = false;
        }
        let Sender::Head(respond) = &mut self.sender else {
            return Ok(());
        };
        if status == StatusCode::SWITCHING_PROTOCOLS {
            self.reset(Reason::HTTP_1_1_REQUIRED);
            return Err(Error::other("http: HTTP/2 cannot switch protocols"));
        }
        self.closes_conn |= has_token(&headers, CONNECTION, "close");
        remove_conn_fields(&mut headers);
        let mut response = Response::new(());
        (*response.status_mut(), *response.headers_mut()) = (status, headers);
        if status.is_informational() {
            return respond.send_informational(response).map_err(refused);
        }
        self.lingers |= !status.is_success();
        response.headers_mut().entry(DATE).or_insert_with(date);
        let stream = respond.send_response(response, is_end).map_err(refused)?;
        self.sender = if is_end {
            Sender::Ended
        } else {
            Sender::Body(Outbox::new(stream, link))
        };
        Ok(())
    }

    /// h2 sends nothing for a stream that has been reset already.
    fn reset(&mut self, reason: Reason) {
        match mem::replace(&mut self.sender, Sender::Reset) {
            Sender::Head(mut respond) => respond.send_reset(reason),
            Sender::Body(mut outbox) => outbox.stream.send_reset(reason),
            Sender::Ended | Sender::Reset => {}
        }
    }

    /// Ends the body for its reader, and returns its stream if it is still arriving. h2 resets one
    /// that is dropped after its response, with `NO_ERROR`.
    fn end_body(&mut self) -> Option<RecvStream> {
        let stream = self.body.detach()?;
        if self.body.is_whole() {
            return None;
        }
        self.body.end(Err(read_after_return()));
        Some(stream)
    }

    /// Discards what comes of the body after the handler has returned. Returns until when it will.
    fn discard_body(&mut self, now: Instant, cx: &mut Context<'_>) -> Option<Instant> {
        if let Some(stream) = self.end_body() {
            self.unwanted = Some(UnwantedBody {
                stream,
                until: now + LINGER,
                discarded: 0,
            });
        }
        self.unwanted.take_if(|body| !body.discard(now, cx));
        self.unwanted.as_ref().map(|body| body.until)
    }
}

/// The rest of a body whose response has been sent.
struct UnwantedBody {
    stream: RecvStream,
    until: Instant,
    discarded: usize,
}

impl UnwantedBody {
    /// Returns whether to wait for more.
    fn discard(&mut self, now: Instant, cx: &mut Context<'_>) -> bool {
        while let Poll::Ready(next) = self.stream.poll_data(cx) {
            if !matches!(next, Some(Ok(_))) {
                return false;
            }
        }
        let window = self.stream.flow_control();
        let received = window.used_capacity();
        self.discarded += received;
        now < self.until
            && self.discarded < MAX_DISCARDED
            && window.release_capacity(received).is_ok()
    }
}

/// h2 refuses a frame when the stream has been reset.
fn refused(_: h2::Error) -> Error {
    disconnected()
}
