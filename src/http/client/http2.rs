//! HTTP/2, on h2. A task without a stack drives each conn, and requests share it.

use std::future::poll_fn;
use std::io::{self, ErrorKind};
use std::mem;
use std::pin::Pin;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Weak};
use std::task::{self, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::{Connection, ResponseFuture, SendRequest};
use h2::{Ping, PingPong, Reason};
use http::response::Parts;
use http::{HeaderMap, Method, StatusCode};

use super::conn::{Options, Owned, Security};
use super::download::{self, Download, Next};
use super::failure::{Attempt, Failure, Retry};
use super::response::Response;
use super::upload::{Call, Sink, Upload};
use super::wait;
use crate::context::Context;
use crate::http::fields::declared_len;
use crate::http::http2::{Agenda, DATA_FRAME_BUDGET, H2Result, Inbox, Link, Outbox};
use crate::http::timer::Timer;
use crate::http::wire::Wire;
use crate::http::{Error, Result};
use crate::net::DynConn;
use crate::runtime::primitives::StaticMutex;
use crate::{runtime, time};

/// The most of one response that waits in memory for its reader.
const STREAM_WINDOW: u32 = 4 << 20;
/// It is so large that responses which nobody reads do not hold up the others.
const CONN_WINDOW: u32 = 1 << 30;
/// The streams that a server is taken to allow until its SETTINGS arrive.
const INITIAL_STREAMS: usize = 100;
const MAX_INFORMATIONAL: usize = 100;
/// How many frames for streams that are wrong or long gone end a conn. A late response to a request
/// that was given up is one, so h2's own limit is too low for a conn that lasts for days.
const MAX_STRAY_FRAMES: usize = 20_000;
/// A conn takes no more requests once this many in a row were reset with no response.
const MAX_RESETS: usize = 2;
/// A conn takes no more requests once a ping has had no answer for this long. Its server may have
/// vanished, which TCP takes a quarter of an hour to report.
const PING_TIMEOUT: Duration = Duration::from_secs(5);
/// With periodic pings, a conn is closed once nothing at all has come for this long after one.
const LOST_TIMEOUT: Duration = Duration::from_secs(15);

/// A conn. It is closed when the pool and every [`StreamLease`] have let go of it.
pub(super) struct Http2Conn {
    sender: SendRequest<Bytes>,
    link: Link,
    security: Security,
    agenda: Arc<Agenda<Job>>,
    usage: StaticMutex<Usage>,
    /// How many responses have begun to arrive.
    responses: AtomicUsize,
    /// How many requests have been reset since the last of those.
    resets: AtomicUsize,
    health: Arc<Health>,
}

struct Usage {
    streams: usize,
    /// When `streams` last fell to zero.
    idle_since: Instant,
}

/// Whether a conn takes requests.
struct Health {
    /// No new stream can be opened.
    has_ended: AtomicBool,
    /// No new stream is opened until a ping has been answered.
    is_suspect: AtomicBool,
    /// Whether the pool has asked to be told of a free stream.
    is_watched: AtomicBool,
    /// The pool's.
    watcher: Waker,
}

impl Health {
    fn end(&self) {
        self.has_ended.store(true, SeqCst);
        self.watcher.wake_by_ref();
    }

    fn announce_room(&self) {
        if self.is_watched.swap(false, SeqCst) {
            self.watcher.wake_by_ref();
        }
    }
}

impl Http2Conn {
    /// `watcher` is woken when the conn has ended.
    pub(super) fn new(
        ctx: &Context,
        socket: DynConn,
        security: Security,
        options: &Options,
        watcher: Waker,
    ) -> Result<Arc<Self>> {
        let owned = Owned::new(&socket);
        let link = Link::new(Arc::new(Wire::new(socket)));
        let handshake = h2::client::Builder::new()
            .enable_push(false)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONN_WINDOW)
            .data_frame_budget(DATA_FRAME_BUDGET)
            .max_local_error_reset_streams(Some(MAX_STRAY_FRAMES))
            .initial_max_send_streams(INITIAL_STREAMS)
            .max_header_list_size(options.max_head_bytes.try_into().unwrap_or(u32::MAX))
            .handshake(link.clone());
        let (sender, mut h2) = wait::under(ctx, Box::pin(handshake))?.map_err(convert)?;
        let conn = Arc::new(Self {
            sender,
            link: link.clone(),
            security,
            agenda: Agenda::new(),
            usage: StaticMutex::new(Usage {
                streams: 0,
                idle_since: time::now(),
            }),
            responses: 0.into(),
            resets: 0.into(),
            health: Arc::new(Health {
                has_ended: false.into(),
                is_suspect: false.into(),
                is_watched: false.into(),
                watcher,
            }),
        });
        let mut driver = Box::new(Driver {
            pinger: Pinger {
                pings: h2.ping_pong().expect("nothing else takes it"),
                interval: options.ping_interval,
                sent_at: None,
                bytes_read: 0,
                heard_at: time::now(),
                timer: Timer::default(),
            },
            max_streams: INITIAL_STREAMS,
            h2: Some(h2),
            link,
            agenda: Arc::clone(&conn.agenda),
            health: Arc::clone(&conn.health),
            owned,
        });
        let builder = runtime::Builder::new().name("http2 conn");
        builder.spawn_unpinned(poll_fn(move |cx| driver.poll(cx)))?;
        Ok(conn)
    }

    /// A stream, unless the server allows no more.
    pub(super) fn reserve(self: &Arc<Self>) -> Option<StreamLease> {
        let most = self.sender.current_max_send_streams();
        let is_usable = !self.has_ended() && !self.health.is_suspect.load(SeqCst);
        let has_room = is_usable && self.usage.lock().streams < most;
        has_room.then(|| self.stream(true))
    }

    /// Has the watcher woken, once, when a stream may have become free.
    pub(super) fn watch(&self) {
        self.health.is_watched.store(true, SeqCst);
    }

    pub(super) fn has_ended(&self) -> bool {
        self.health.has_ended.load(SeqCst)
    }

    pub(super) fn idle_since(&self) -> Option<Instant> {
        let usage = self.usage.lock();
        (usage.streams == 0).then_some(usage.idle_since)
    }

    /// A stream, whatever the server allows, as the request that dialled the conn gets.
    pub(super) fn stream(self: &Arc<Self>, is_reused: bool) -> StreamLease {
        self.usage.lock().streams += 1;
        let conn = Arc::clone(self);
        StreamLease { conn, is_reused }
    }

    /// Pings the server, after a request has been given up with `error` while no response came.
    ///
    /// Only a timeout keeps requests off the conn meanwhile. Callers cancel on healthy conns all the
    /// time, and each of those would cost a dial.
    fn check_health(&self, error: &Error) {
        self.health.is_suspect.fetch_or(error.is_timeout(), SeqCst);
        self.agenda.push(Job::Ping);
    }
}

impl Drop for Http2Conn {
    fn drop(&mut self) {
        self.agenda.push(Job::Close);
    }
}

/// The task of a conn.
struct Driver {
    /// `None` once the conn has ended.
    h2: Option<Connection<Link, Bytes>>,
    link: Link,
    agenda: Arc<Agenda<Job>>,
    health: Arc<Health>,
    pinger: Pinger,
    /// How many streams the server allowed at the last poll.
    max_streams: usize,
    owned: Owned,
}

#[derive(Clone)]
enum Job {
    /// h2 has something for a stream.
    Receive(Weak<ArrivingResponse>),
    Ping,
    Close,
}

impl Driver {
    fn poll(&mut self, cx: &mut task::Context<'_>) -> Poll<()> {
        if self.do_jobs(cx) {
            return Poll::Pending;
        }
        self.health.end();
        // This sends what it can, such as the reset of the last stream, without waiting.
        self.do_jobs(cx);
        // Dropping h2 fails the streams that are still open.
        self.h2 = None;
        self.do_jobs(cx);
        if self.link.is_blocked() {
            self.owned.abort();
        }
        Poll::Ready(())
    }

    /// Returns whether the conn is still open.
    fn do_jobs(&mut self, cx: &mut task::Context<'_>) -> bool {
        let (mut is_open, jobs) = self.agenda.take_after(cx, |cx| {
            self.link.resume_reads();
            // Errors reach the streams by themselves.
            self.h2.take_if(|h2| Pin::new(h2).poll(cx).is_ready());
            let _ = self.link.poll_flush(cx);
            self.h2.is_some()
        });
        for job in jobs {
            match job {
                Job::Receive(incoming) => {
                    if let Some(incoming) = incoming.upgrade() {
                        incoming.receive();
                    }
                }
                Job::Ping => self.pinger.send(),
                Job::Close => is_open = false,
            }
        }
        if let Some(h2) = &self.h2 {
            self.pinger.check(&self.link, &self.health, cx);
            let max_streams = h2.max_concurrent_send_streams();
            if max_streams > self.max_streams {
                self.health.announce_room();
            }
            self.max_streams = max_streams;
        }
        is_open
    }
}

/// Finds out whether the server is still there.
struct Pinger {
    pings: PingPong,
    /// How long the conn may be silent before it is pinged.
    interval: Option<Duration>,
    /// When the ping that awaits its answer was sent.
    sent_at: Option<Instant>,
    /// How much had been read at the last check, and when that last changed.
    bytes_read: u64,
    heard_at: Instant,
    timer: Timer,
}

impl Pinger {
    fn send(&mut self) {
        if self.sent_at.is_none() {
            self.sent_at = Some(time::now());
            // It fails only once the conn has.
            let _ = self.pings.send_ping(Ping::opaque());
        }
    }

    fn check(&mut self, link: &Link, health: &Health, cx: &mut task::Context<'_>) {
        if self.sent_at.is_some() && self.pings.poll_pong(cx).is_ready() {
            self.sent_at = None;
            health.is_suspect.store(false, SeqCst);
            health.announce_room();
        }
        if let Some(interval) = self.interval {
            let bytes_read = link.bytes_read();
            if bytes_read != self.bytes_read {
                (self.bytes_read, self.heard_at) = (bytes_read, time::now());
            }
            let due = self.heard_at.checked_add(interval);
            if self.sent_at.is_none() && self.timer.has_reached(due, cx) {
                self.send();
            }
        }
        let Some(sent_at) = self.sent_at else { return };
        if !health.has_ended.load(SeqCst) {
            if !self.timer.has_reached(Some(sent_at + PING_TIMEOUT), cx) {
                return;
            }
            // The open streams go on, since the ping may only be queued behind a large upload.
            health.end();
        }
        let lost_at = sent_at.max(self.heard_at) + LOST_TIMEOUT;
        if self.interval.is_some() && self.timer.has_reached(Some(lost_at), cx) {
            let text = "http2: client connection lost: no answer to a ping";
            link.fail(io::Error::new(ErrorKind::TimedOut, text).into());
            cx.waker().wake_by_ref();
        }
    }
}

/// The right to open one stream.
pub(super) struct StreamLease {
    conn: Arc<Http2Conn>,
    is_reused: bool,
}

impl StreamLease {
    /// Sends a request and waits for the head of its response.
    pub(super) fn exchange(
        self,
        call: &mut Call,
        request: http::Request<()>,
    ) -> std::result::Result<Response, Attempt> {
        let is_head = request.method() == Method::HEAD;
        let inline = call.inline_body();
        let is_empty = inline.as_ref().is_some_and(Bytes::is_empty);
        let sent = self.conn.sender.clone().send_request(request, is_empty);
        let (response, mut stream) = sent.map_err(|error| {
            self.conn.health.end();
            let retry = if self.is_reused || error.is_go_away() {
                Retry::Safe
            } else {
                Retry::Never
            };
            let error = convert(error);
            Attempt { error, retry }
        })?;
        let incoming = ArrivingResponse::new(response, &self.conn.agenda);
        let upload = match inline {
            Some(bytes) => {
                if !is_empty {
                    // If this fails, so does the response.
                    let _ = stream.send_data(bytes, true);
                }
                None
            }
            None => {
                let sink = RequestStream(Some(Outbox::new(stream, &self.conn.link)));
                let body = call.take_body()?;
                Some(Upload::start(call, body, sink)?)
            }
        };

        let responses = self.conn.responses.load(SeqCst);
        let answer = |status| {
            if let Some(upload) = &upload {
                upload.answer(status);
            }
        };
        let head = poll_fn(|cx| {
            let head = incoming.poll_head(cx);
            if mem::take(&mut incoming.state.lock().has_continue) {
                answer(StatusCode::CONTINUE);
            }
            head
        });
        let head = call
            .await_head(upload.as_ref(), head)
            .inspect_err(|error| {
                if self.conn.responses.load(SeqCst) == responses {
                    self.conn.check_health(error);
                }
            })??;
        self.conn.responses.fetch_add(1, SeqCst);
        let head = head.map_err(|error| Attempt {
            retry: self.retry_after(&error),
            error: Upload::explain(upload.as_ref(), convert(error)),
        })?;
        self.conn.resets.store(0, SeqCst);
        answer(head.status);
        let len = declared_len(&head.headers);
        let len = len.filter(|_| !is_head && head.status != StatusCode::NOT_MODIFIED);
        let security = self.conn.security.clone();
        let receiving = Http2Download {
            incoming,
            upload,
            _reservation: self,
        };
        let body = download::into_body(call, receiving, len);
        Ok(Response::received(head, body, security))
    }

    /// Whether a request that got `error` in place of a response can be sent again. This also takes
    /// a conn that is no good out of use.
    fn retry_after(&self, error: &h2::Error) -> Retry {
        let reset = error
            .reason()
            .filter(|_| error.is_reset() && error.is_remote());
        // Some servers lose track of a conn, and then call every request on it malformed.
        let is_broken = error.is_io() || reset == Some(Reason::PROTOCOL_ERROR);
        let keeps_resetting =
            reset.is_some() && self.conn.resets.fetch_add(1, SeqCst) + 1 >= MAX_RESETS;
        if is_broken || keeps_resetting || error.is_go_away() {
            self.conn.health.end();
        }
        // h2 gives a server's `GOAWAY` only to the streams after the last that it has accepted.
        if reset == Some(Reason::REFUSED_STREAM) || error.is_go_away() && error.is_remote() {
            Retry::Safe
        } else if is_broken && self.is_reused {
            Retry::IfIdempotent
        } else {
            Retry::Never
        }
    }
}

impl Drop for StreamLease {
    fn drop(&mut self) {
        let mut usage = self.conn.usage.lock();
        usage.streams -= 1;
        if usage.streams == 0 {
            usage.idle_since = time::now();
        }
        drop(usage);
        self.conn.health.announce_room();
    }
}

/// A response, which the conn's task takes from h2 as it arrives, whatever its caller is doing.
struct ArrivingResponse {
    /// Has the task call [`receive`](Self::receive).
    waker: Waker,
    state: StaticMutex<Arrived>,
}

/// The outer error is the client's own, which says nothing about the conn.
type HeadResult = Result<H2Result<Parts>>;

#[derive(Default)]
struct Arrived {
    /// `None` once the head has come.
    awaited: Option<ResponseFuture>,
    informational: usize,
    /// Whether a `100 Continue` has come that the caller has not seen.
    has_continue: bool,
    head: Option<HeadResult>,
    caller: Option<Waker>,
    body: Inbox,
}

impl ArrivingResponse {
    fn new(response: ResponseFuture, agenda: &Arc<Agenda<Job>>) -> Arc<Self> {
        let incoming = Arc::new_cyclic(|incoming| Self {
            waker: agenda.waker(Job::Receive(incoming.clone())),
            state: StaticMutex::new(Arrived {
                awaited: Some(response),
                ..Arrived::default()
            }),
        });
        incoming.receive();
        incoming
    }

    fn receive(&self) {
        let cx = &mut task::Context::from_waker(&self.waker);
        let mut arrived = self.state.lock();
        let mut caller = None;
        if let Poll::Ready(head) = arrived.poll_final_head(cx) {
            (arrived.awaited, arrived.head) = (None, Some(head));
        }
        if arrived.head.is_some() || arrived.has_continue {
            caller = arrived.caller.take();
        }
        arrived.body.fill(cx, convert);
        drop(arrived);
        if let Some(caller) = caller {
            caller.wake();
        }
    }

    fn poll_head(&self, cx: &task::Context<'_>) -> Poll<HeadResult> {
        let mut arrived = self.state.lock();
        if let Some(head) = arrived.head.take() {
            return Poll::Ready(head);
        }
        arrived.caller = Some(cx.waker().clone());
        Poll::Pending
    }
}

impl Arrived {
    /// Passes over a limited number of 1xx responses.
    fn poll_final_head(&mut self, cx: &mut task::Context<'_>) -> Poll<HeadResult> {
        let Some(response) = &mut self.awaited else {
            return Poll::Pending;
        };
        while let Some(Ok(interim)) = ready!(response.poll_informational(cx)) {
            self.has_continue |= interim.status() == StatusCode::CONTINUE;
            self.informational += 1;
            if self.informational > MAX_INFORMATIONAL {
                return Poll::Ready(Err(Failure::TooManyInformational.into()));
            }
        }
        let head = ready!(Pin::new(response).poll(cx)).map(|response| {
            let (head, body) = response.into_parts();
            self.body = Inbox::new(body);
            head
        });
        Poll::Ready(Ok(head))
    }
}

/// The stream that a streamed body goes to, or `None` once the end has been sent.
struct RequestStream(Option<Outbox>);

impl Sink for RequestStream {
    fn poll_data(&mut self, cx: &mut task::Context<'_>, data: &mut Bytes) -> Poll<Result<bool>> {
        let Some(outbox) = &mut self.0 else {
            return Poll::Ready(Ok(false));
        };
        while !data.is_empty() {
            let Some(room) = ready!(outbox.poll_room(data.len(), cx)) else {
                return Poll::Ready(Ok(false));
            };
            if outbox.stream.send_data(data.split_to(room), false).is_err() {
                return Poll::Ready(Ok(false));
            }
        }
        Poll::Ready(Ok(true))
    }

    fn finish(&mut self, trailers: Option<HeaderMap>) {
        if let Some(mut outbox) = self.0.take() {
            // If this fails, so does the response.
            let _ = outbox.finish(trailers);
        }
    }

    fn backlog(&self) -> usize {
        self.0.as_ref().map_or(0, Outbox::backlog)
    }
}

impl Drop for RequestStream {
    fn drop(&mut self) {
        if let Some(outbox) = &mut self.0 {
            outbox.stream.send_reset(Reason::CANCEL);
        }
    }
}

struct Http2Download {
    incoming: Arc<ArrivingResponse>,
    upload: Option<Upload<RequestStream>>,
    _reservation: StreamLease,
}

impl Download for Http2Download {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Next> {
        let next = self.incoming.state.lock().body.poll_frame(cx);
        next.map_err(|error| Upload::explain(self.upload.as_ref(), error))
    }
}

fn convert(error: h2::Error) -> Error {
    match error.get_io().map(std::io::Error::kind) {
        // This is how h2 says that the conn ended with the stream open.
        Some(ErrorKind::BrokenPipe) => Error::new(ErrorKind::UnexpectedEof, error),
        Some(kind) => Error::new(kind, error),
        None => Error::other(error).prefixed("http2"),
    }
}
