//! One HTTP/2 stream, as its handler and the conn's task share it.

use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::server::{Connection, SendResponse};
use h2::{Reason, RecvStream, SendStream};
use http::header::{CONNECTION, DATE};
use http::{HeaderMap, Response, StatusCode};
use http_body::Frame;

use super::STREAM_WINDOW;
use crate::http::exchange::{
    Head, Output, Status, Then, Transport, disconnected, read_after_return,
};
use crate::http::fields::{has_token, remove_conn_fields};
use crate::http::http2::{Inbox, Link};
use crate::http::server::dispatch::{date, expects_continue};
use crate::http::{Error, Result};

/// How long the rest of a request's body is discarded after the response, before the stream is
/// reset. Some clients, such as curl 7, lose a response that arrives together with its reset.
const LINGER: Duration = Duration::from_millis(500);

/// What the streams of a conn write to.
pub(super) struct Conn {
    /// `None` once the task has ended.
    h2: Mutex<Option<Connection<Link, Bytes>>>,
    pub(super) link: Link,
    pub(super) task: Waker,
}

impl Conn {
    pub(super) fn new(h2: Connection<Link, Bytes>, link: Link, task: Waker) -> Arc<Self> {
        let h2 = Mutex::new(Some(h2));
        Arc::new(Self { h2, link, task })
    }

    pub(super) fn h2(&self) -> MutexGuard<'_, Option<Connection<Link, Bytes>>> {
        self.h2.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Writes the frames that h2 has queued. The task sends what the socket has no room for.
    fn flush(&self) -> Result<()> {
        let cx = &mut Context::from_waker(&self.task);
        let mut h2 = self.h2();
        if h2
            .as_mut()
            .ok_or_else(disconnected)?
            .poll_closed(cx)
            .is_ready()
        {
            self.task.wake_by_ref();
        }
        match self.link.poll_flush(cx) {
            Poll::Ready(Err(_)) => Err(disconnected()),
            _ => Ok(()),
        }
    }
}

pub(super) struct Stream {
    conn: Arc<Conn>,
    /// Has the task call [`advance`](Self::advance). h2 keeps one waker for both the window and a
    /// reset, so it is always given this one, and the task passes the wake on to the handler.
    waker: Waker,
    state: Mutex<StreamState>,
}

struct StreamState {
    sender: Sender,
    /// The handler, while it waits for room.
    writer: Option<Waker>,
    /// The stream is making progress while the link delivers the bytes before this offset.
    awaited_offset: u64,
    /// The response says `Connection: close`, which HTTP/2 expresses with a `GOAWAY`.
    closes_conn: bool,

    body: Inbox,
    /// Whether the client is waiting to be told to send the body.
    is_withheld: bool,
    unwanted: Option<UnwantedBody>,
}

enum Sender {
    Head(SendResponse<Bytes>),
    Body(SendStream<Bytes>),
    Ended,
    Reset,
}

/// What came of [`Stream::advance`].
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

impl Stream {
    pub(super) fn new(
        conn: &Arc<Conn>,
        headers: &HeaderMap,
        body: Option<RecvStream>,
        respond: SendResponse<Bytes>,
        waker: Waker,
    ) -> Self {
        let state = StreamState {
            sender: Sender::Head(respond),
            writer: None,
            awaited_offset: 0,
            closes_conn: false,
            is_withheld: body.is_some() && expects_continue(headers),
            body: body.map(Inbox::new).unwrap_or_default(),
            unwanted: None,
        };
        Self {
            conn: Arc::clone(conn),
            waker,
            state: Mutex::new(state),
        }
    }

    fn lock(&self) -> MutexGuard<'_, StreamState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The task's part: takes the body from h2, and ends the stream when it fails or is finished.
    pub(super) fn advance(&self, status: Status, now: Instant) -> Progress {
        let cx = &mut Context::from_waker(&self.waker);
        let mut state = self.lock();
        state.body.fill(cx, |_| disconnected());

        let is_reset_by_client = match &mut state.sender {
            Sender::Head(respond) => Some(respond.poll_reset(cx).is_ready()),
            Sender::Body(stream) => Some(stream.poll_reset(cx).is_ready()),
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
    fn poll_data(&self, state: &mut StreamState, output: &mut Output<'_>) -> Poll<Result<()>> {
        let Sender::Body(stream) = &mut state.sender else {
            return Poll::Ready(Ok(()));
        };
        let (link, cx) = (&self.conn.link, &mut Context::from_waker(&self.waker));
        while output.len() > 0 {
            if link.is_full() && !link.is_blocked() {
                self.conn.flush()?;
            }
            let Poll::Ready(room) = link.poll_room(stream, output.len(), cx) else {
                // Without a window it waits for its own bytes to be read, and with one for all.
                if stream.capacity() > 0 {
                    state.awaited_offset = u64::MAX;
                }
                return Poll::Pending;
            };
            let data = output.take(room.ok_or_else(disconnected)?);
            if output.len() == 0 && matches!(output.then, Then::End { trailers: None }) {
                stream.send_data(data, true).map_err(refused)?;
                state.sender = Sender::Ended;
                break;
            }
            stream.send_data(data, false).map_err(refused)?;
            self.conn.flush()?;
            state.awaited_offset = link.bytes_written();
        }
        Poll::Ready(Ok(()))
    }
}

impl Transport for Stream {
    /// The end of a response is left for the task to write, together with those of other streams.
    fn poll_send(&self, output: &mut Output<'_>, cx: &mut Context<'_>) -> Poll<Result<()>> {
        let mut state = self.lock();
        if matches!(state.sender, Sender::Reset) {
            return Poll::Ready(Err(disconnected()));
        }
        if let Some(head) = output.head.take() {
            let has_no_data = output.len() == 0;
            let is_end = has_no_data && matches!(output.then, Then::End { trailers: None });
            state.send_head(head, is_end)?;
            if state.closes_conn {
                self.waker.wake_by_ref();
            }
            if has_no_data && matches!(output.then, Then::Continue) {
                return Poll::Ready(self.conn.flush());
            }
        }
        let sent = self.poll_data(&mut state, output);
        if sent.is_pending() {
            state.writer = Some(cx.waker().clone());
        }
        ready!(sent)?;
        if let Then::End { trailers } = &mut output.then
            && let Sender::Body(stream) = &mut state.sender
        {
            match trailers.take() {
                Some(mut trailers) => {
                    remove_conn_fields(&mut trailers);
                    stream.send_trailers(*trailers).map_err(refused)?;
                }
                None => stream.send_data(Bytes::new(), true).map_err(refused)?,
            }
            state.sender = Sender::Ended;
        }
        Poll::Ready(Ok(()))
    }

    fn backlog(&self) -> usize {
        let awaited = self.lock().awaited_offset;
        awaited.saturating_sub(self.conn.link.bytes_delivered()) as usize
    }

    fn poll_frame(&self, cx: &mut Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>> {
        let mut state = self.lock();
        if state.is_withheld {
            let (status, headers) = (StatusCode::CONTINUE, HeaderMap::new());
            state.send_head(Head { status, headers }, false)?;
        }
        state.body.poll_frame(cx)
    }

    fn has_whole_body(&self) -> bool {
        self.lock().body.is_whole()
    }
}

impl StreamState {
    fn send_head(&mut self, head: Head, is_end: bool) -> Result<()> {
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
        response.headers_mut().entry(DATE).or_insert_with(date);
        let stream = respond.send_response(response, is_end).map_err(refused)?;
        self.sender = if is_end {
            Sender::Ended
        } else {
            Sender::Body(stream)
        };
        Ok(())
    }

    /// h2 sends nothing for a stream that has been reset already.
    fn reset(&mut self, reason: Reason) {
        match mem::replace(&mut self.sender, Sender::Reset) {
            Sender::Head(mut respond) => respond.send_reset(reason),
            Sender::Body(mut stream) => stream.send_reset(reason),
            Sender::Ended | Sender::Reset => {}
        }
    }

    /// Discards what comes of the body after the handler has returned. Returns until when it will.
    fn discard_body(&mut self, now: Instant, cx: &mut Context<'_>) -> Option<Instant> {
        let is_arriving = self.body.is_arriving();
        if let Some(stream) = self.body.detach()
            && is_arriving
        {
            self.body.end(Err(read_after_return()));
            self.unwanted = Some(UnwantedBody {
                stream,
                until: now + LINGER,
                allowance: 2 * STREAM_WINDOW as usize,
            });
        }
        // h2 resets a stream that is dropped after its response, with `NO_ERROR`.
        self.unwanted.take_if(|body| !body.discard(now, cx));
        self.unwanted.as_ref().map(|body| body.until)
    }
}

/// The rest of a body whose response has been sent.
struct UnwantedBody {
    stream: RecvStream,
    until: Instant,
    /// More than a window, so a client that has sent all of it has seen the response.
    allowance: usize,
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
        self.allowance = self.allowance.saturating_sub(received);
        now < self.until && self.allowance > 0 && window.release_capacity(received).is_ok()
    }
}

/// h2 refuses a frame when the stream has been reset.
fn refused(_: h2::Error) -> Error {
    disconnected()
}
