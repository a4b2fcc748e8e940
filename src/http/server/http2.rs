//! Serving a conn that speaks HTTP/2.
//!
//! The conn's task reads frames, starts handlers and ends streams. A handler writes its own frames,
//! so it waits only when the socket or one of the client's windows is full. Locks are taken in the
//! order stream, h2, link, and none is held across a switch of goroutines.
//!
//! This uses h2 without hyper, whose server sends no informational responses, takes a task for each
//! stream, and cannot say when a response has been written.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::server::{Builder, Connection, SendResponse};
use h2::{Reason, RecvStream};
use http::request::Parts;
use slab::Slab;

use self::stream::{Http2Transport, SharedConn};
use super::dispatch::{Dispatcher, Ending};
use crate::http::Body;
use crate::http::exchange::Exchange;
use crate::http::fields::{declared_len, join_cookies};
use crate::http::http2::{Agenda, DATA_FRAME_BUDGET, Link};
use crate::http::timer::{StallClock, Timer, after, earliest};
use crate::http::wire::Wire;
use crate::runtime::no_yield;
use crate::time;

mod stream;

/// What a client sends first.
pub(super) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// How much of one request's body a client may send ahead of the handler.
const STREAM_WINDOW: u32 = 1 << 20;
/// The same for all the requests of a conn. It is larger so that one handler that does not read
/// cannot stop the others' bodies.
const CONN_WINDOW: u32 = 4 * STREAM_WINDOW;
/// How many streams a client may reset before the server has seen them. Callers that time out and
/// try again while the server is held up come to some thousands.
const MAX_EARLY_RESETS: usize = 20_000;
/// How many of those each whole response makes up for.
const RESETS_PER_RESPONSE: usize = 100;
/// How long a client that has received everything has to answer a `GOAWAY`, and to close.
const GOAWAY_TIMEOUT: Duration = Duration::from_secs(1);
/// The same for one that has been sent more than [`LARGE_TRANSFER`], counted from its last frame.
const READING_TIMEOUT: Duration = Duration::from_secs(5);
const LARGE_TRANSFER: u64 = 64 << 10;
/// The most that a `GOAWAY` and its ping take. A client that has vanished never acknowledges them.
const GOAWAY_SIZE: u64 = 256;
/// How long responses are held back so that one write can carry those of several handlers.
const MAX_BATCH_TIME: Duration = Duration::from_micros(200);

/// Serves a conn that was accepted at `start`.
pub(super) async fn serve(
    dispatcher: &Arc<Dispatcher>,
    wire: &Arc<Wire>,
    task: &Waker,
    timer: &mut Timer,
    start: Instant,
) -> Ending {
    let link = Link::new(Arc::clone(wire));
    let Some(h2) = handshake(dispatcher, &link, timer, start).await else {
        return Ending::Cut;
    };
    let mut session = Http2Session {
        dispatcher,
        timer,
        conn: SharedConn::new(h2, link, task.clone()),
        streams: Slab::new(),
        agenda: Agenda::new(),
        queued: VecDeque::new(),
        running: 0,
        early_resets: 0,
        unstarted: 0,
        deferred_since: None,
        now: start,
        next_deadline: None,
        idle_since: None,
        is_going_away: false,
        farewell: None,
    };
    let end = poll_fn(|cx| session.poll(cx)).await;
    session.close(end).await;
    Ending::Cut
}

async fn handshake(
    dispatcher: &Dispatcher,
    link: &Link,
    timer: &mut Timer,
    start: Instant,
) -> Option<Connection<Link, Bytes>> {
    let config = &dispatcher.config;
    let mut handshake = Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONN_WINDOW)
        .data_frame_budget(DATA_FRAME_BUDGET)
        .max_header_list_size(config.max_header_bytes.try_into().unwrap_or(u32::MAX))
        .max_concurrent_streams(config.max_concurrent_streams)
        // One read bounds them, and the session counts them across reads.
        .max_pending_accept_reset_streams(usize::MAX)
        .handshake(link.clone());
    let deadline = config.head_deadline(start);
    poll_fn(|cx| {
        link.resume_reads();
        if let Poll::Ready(h2) = Pin::new(&mut handshake).poll(cx) {
            return Poll::Ready(h2.ok());
        }
        // The next read reports a failure.
        let _ = link.poll_flush(cx);
        let expired = dispatcher.lifecycle.poll_deadline(timer, deadline, cx);
        expired.map(|()| None)
    })
    .await
}

/// The state of the conn's task.
struct Http2Session<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    timer: &'a mut Timer,
    conn: Arc<SharedConn>,

    /// Each stays until its handler has returned, even if the client has reset it.
    streams: Slab<OpenStream>,
    /// The keys of the streams that have been woken.
    agenda: Arc<Agenda<usize>>,
    /// Streams whose handlers wait for others to return. A reset frees a stream at once but not its
    /// handler, so without this queue a client could start any number of them.
    queued: VecDeque<usize>,
    running: usize,
    early_resets: usize,

    /// How many handlers had yet to run at the last poll.
    unstarted: usize,
    /// Since when polls have been put off for them.
    deferred_since: Option<Instant>,

    /// The time at the start of this poll.
    now: Instant,
    /// No stream's deadline is earlier.
    next_deadline: Option<Instant>,
    /// Since when there has been no stream.
    idle_since: Option<Instant>,
    is_going_away: bool,
    /// It begins once the conn is both idle and going away.
    farewell: Option<Farewell>,
}

struct OpenStream {
    exchange: Arc<Exchange<Http2Transport>>,
    handler: HandlerStage,
}

#[expect(
    clippy::large_enum_variant,
    reason = "every stream starts as the large one"
)]
enum HandlerStage {
    Queued(Parts, Body),
    Running,
    Returned,
}

/// Why a session ends.
enum End {
    /// Every stream is done, but the client may still be reading.
    Done,
    /// The conn has failed, or the client has broken the protocol.
    Failed,
    /// The server has been closed, or the client has taken too long.
    Cut,
}

impl Http2Session<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        self.now = time::now();
        if self.should_defer() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let lifecycle = &self.dispatcher.lifecycle;
        if lifecycle.is_closed() {
            return Poll::Ready(End::Cut);
        }
        if lifecycle.is_stopped() {
            self.go_away();
        }
        let agenda = Arc::clone(&self.agenda);
        let (end, woken) = agenda.take_after(cx, |cx| self.exchange_frames(cx));
        for key in woken {
            self.advance(key);
        }
        if let Some(end) = end {
            return Poll::Ready(end);
        }
        self.start_queued();
        if self.streams.is_empty() {
            return self.poll_idle(cx);
        }
        if self.timer.has_reached(self.next_deadline, cx) {
            self.next_deadline = None;
            for (key, _) in &self.streams {
                self.agenda.push(key);
            }
        }
        Poll::Pending
    }

    /// Whether to let more handlers run first. Requests that arrive together are then answered in
    /// one write, not one each. It holds only while those handlers are starting one after another.
    fn should_defer(&mut self) -> bool {
        let unstarted = self.dispatcher.unstarted.load(Relaxed);
        let is_falling = (1..self.unstarted).contains(&unstarted);
        self.unstarted = unstarted;
        let since = self.deferred_since.unwrap_or(self.now);
        self.deferred_since = (is_falling && self.now < since + MAX_BATCH_TIME).then_some(since);
        self.deferred_since.is_some()
    }

    /// Reads frames, and writes those that the streams have queued.
    fn exchange_frames(&mut self, cx: &mut Context<'_>) -> Option<End> {
        let conn = Arc::clone(&self.conn);
        no_yield(|| {
            let mut h2 = conn.h2.lock();
            let h2 = h2.as_mut()?;
            conn.link.resume_reads();
            while let Poll::Ready(accepted) = h2.poll_accept(cx) {
                let (request, mut respond) = match accepted {
                    Some(Ok(stream)) => stream,
                    Some(Err(_)) => return Some(End::Failed),
                    None if self.early_resets > MAX_EARLY_RESETS => return Some(End::Failed),
                    None => return Some(End::Done),
                };
                let waker = self.agenda.waker(self.streams.vacant_key());
                let reset = respond.poll_reset(&mut Context::from_waker(&waker));
                if reset.is_pending() {
                    self.accept(request, respond, waker);
                    continue;
                }
                self.early_resets += 1;
                if self.early_resets > MAX_EARLY_RESETS {
                    h2.abrupt_shutdown(Reason::ENHANCE_YOUR_CALM);
                }
            }
            // The next read reports a failure.
            let _ = conn.link.poll_flush(cx);
            None
        })
    }

    fn accept(
        &mut self,
        request: http::Request<RecvStream>,
        respond: SendResponse<Bytes>,
        waker: Waker,
    ) {
        let (mut head, body) = request.into_parts();
        join_cookies(&mut head.headers);
        let body = (!body.is_end_stream()).then_some(body);
        let has_body = body.is_some();
        let len = body.as_ref().and_then(|_| declared_len(&head.headers));
        let stream =
            Http2Transport::new(&self.conn, &head.headers, body, len, respond, waker.clone());
        let deadlines = self.dispatcher.config.deadlines(self.now, self.now);
        let exchange = Exchange::new(stream, waker, deadlines);
        let body = if has_body {
            let exchange: Arc<Exchange> = exchange.clone();
            exchange.body(len)
        } else {
            Body::empty()
        };
        let handler = HandlerStage::Queued(head, body);
        let key = self.streams.insert(OpenStream { exchange, handler });
        self.queued.push_back(key);
        (self.idle_since, self.farewell) = (None, None);
        if has_body || deadlines.write.is_some() {
            self.agenda.push(key);
        }
    }

    fn start_queued(&mut self) {
        while self.running < self.dispatcher.config.max_concurrent_streams as usize
            && let Some(key) = self.queued.pop_front()
        {
            self.running += 1;
            self.unstarted += 1;
            let stream = &mut self.streams[key];
            if let HandlerStage::Queued(head, body) =
                mem::replace(&mut stream.handler, HandlerStage::Running)
            {
                self.dispatcher.start(head, body, stream.exchange.clone());
            }
        }
    }

    /// A late wake may name a stream that has gone, or another that has its key. That is harmless.
    fn advance(&mut self, key: usize) {
        let Some(OpenStream { exchange, handler }) = self.streams.get_mut(key) else {
            return;
        };
        let status = exchange.status();
        if status.is_finished && matches!(handler, HandlerStage::Running) {
            *handler = HandlerStage::Returned;
            self.running -= 1;
            if !status.has_failed && self.early_resets <= MAX_EARLY_RESETS {
                self.early_resets = self.early_resets.saturating_sub(RESETS_PER_RESPONSE);
            }
        }
        let progress = exchange.transport.advance(status, self.now);
        if progress.was_reset {
            exchange.disconnect();
        }
        self.next_deadline = earliest(self.next_deadline, progress.deadline);
        if progress.is_closed && !matches!(handler, HandlerStage::Running) {
            if matches!(handler, HandlerStage::Queued(..)) {
                self.queued.retain(|&queued| queued != key);
            }
            self.streams.remove(key);
        }
        if progress.closes_conn {
            self.go_away();
        }
    }

    fn go_away(&mut self) {
        if !self.is_going_away
            && let Some(h2) = &mut *self.conn.h2.lock()
        {
            h2.graceful_shutdown();
            self.is_going_away = true;
            self.conn.task.wake_by_ref();
        }
    }

    fn poll_idle(&mut self, cx: &mut Context<'_>) -> Poll<End> {
        let (config, link) = (&self.dispatcher.config, &self.conn.link);
        if self.is_going_away {
            let begin = || Farewell::new(link, config.stall_timeout);
            if self
                .farewell
                .get_or_insert_with(begin)
                .has_expired(link, cx)
            {
                return Poll::Ready(End::Cut);
            }
            return Poll::Pending;
        }
        let since = *self.idle_since.get_or_insert(self.now);
        let expiry = after(since, config.idle_timeout);
        if self.timer.has_reached(expiry, cx) {
            self.go_away();
        }
        Poll::Pending
    }

    /// Fails the streams that are left, and waits for the client to close. It may still be sending
    /// frames, and one that met a closed socket would destroy the data that it has yet to read.
    async fn close(mut self, end: End) {
        let h2 = self.conn.h2.lock().take();
        drop(h2);
        for stream in self.streams.drain() {
            stream.exchange.disconnect();
        }
        let patience = match end {
            End::Done => self.dispatcher.config.stall_timeout,
            End::Failed => Some(GOAWAY_TIMEOUT),
            End::Cut => return,
        };
        let (dispatcher, link) = (self.dispatcher, &self.conn.link);
        let mut farewell = Farewell::new(link, patience);
        let mut closed = pin!(link.close_gently());
        poll_fn(|cx| {
            if dispatcher.lifecycle.is_closed()
                || closed.as_mut().poll(cx).is_ready()
                || farewell.has_expired(link, cx)
            {
                return Poll::Ready(());
            }
            Poll::Pending
        })
        .await;
    }
}

/// The wait for a client to finish with a conn that has no more streams.
///
/// Megabytes of a finished response can still be on their way over a slow link. So the wait goes on
/// while the kernel is delivering them, and ends soon for a client that has only gone silent.
struct Farewell {
    /// How much had been written when the wait began. Answers to later pings are no progress.
    end: u64,
    /// Whether the client or a proxy may hold much that it has yet to read. Its frames, such as
    /// window updates, then show that it is still reading.
    may_be_reading: bool,
    silence: StallClock<(u64, u64)>,
    stall: StallClock<u64>,
}

impl Farewell {
    fn new(link: &Link, stall_timeout: Option<Duration>) -> Self {
        let end = link.bytes_written();
        let may_be_reading = end > LARGE_TRANSFER;
        let silence = if may_be_reading {
            READING_TIMEOUT
        } else {
            GOAWAY_TIMEOUT
        };
        Self {
            end,
            may_be_reading,
            silence: StallClock::new(Some(silence)),
            stall: StallClock::new(stall_timeout),
        }
    }

    fn has_expired(&mut self, link: &Link, cx: &mut Context<'_>) -> bool {
        let (end, may_be_reading) = (self.end, self.may_be_reading);
        let undelivered = || end.saturating_sub(link.bytes_delivered());
        let heard = || if may_be_reading { link.bytes_read() } else { 0 };
        if self.stall.has_stalled(undelivered, cx) {
            return true;
        }
        self.silence.has_stalled(|| (undelivered(), heard()), cx) && undelivered() <= GOAWAY_SIZE
    }
}
