//! HTTP/2, on h2. A task without a stack drives each conn, and requests share it.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::pin::{Pin, pin};
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll, Waker, ready};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::client::{ResponseFuture, SendRequest};
use h2::{Ping, PingPong, Reason, RecvStream, SendStream};
use http::header::CONTENT_LENGTH;
use http::{Method, StatusCode};
use http_body::Frame;

use super::download::{self, Download, Next};
use super::failure::{Attempt, Failure, Retry};
use super::owned::Owned;
use super::response::Response;
use super::signal::Signal;
use super::upload::{Payload, Sink, Upload, await_head};
use super::wait;
use crate::context::Context;
use crate::http::wire::{Io, Wire};
use crate::http::{Error, Result};
use crate::net::DynConn;
use crate::{runtime, time};

/// The most of one response that waits in memory for its reader.
const STREAM_WINDOW: u32 = 4 << 20;
/// It is so large that responses which nobody reads do not hold up the others.
const CONN_WINDOW: u32 = 1 << 30;
/// The memory that tiny DATA frames may take beyond their data, which the windows do not count.
const FRAME_OVERHEAD: usize = 32 << 20;
/// The streams that a server is taken to allow until its SETTINGS arrive.
const INITIAL_STREAMS: usize = 100;
const MAX_INFORMATIONAL: usize = 100;
/// A conn takes no more requests once a ping has had no answer for this long. Its server may have
/// vanished, which TCP takes a quarter of an hour to report.
const PING_TIMEOUT: Duration = Duration::from_secs(5);

/// A conn. It is closed when the pool and every [`Stream`] have let go of it.
pub(super) struct Conn {
    sender: SendRequest<Bytes>,
    usage: Mutex<Usage>,
    /// How many responses have begun to arrive.
    responses: AtomicUsize,
    status: Arc<Status>,
}

struct Usage {
    streams: usize,
    /// When `streams` last fell to zero.
    idle_since: Instant,
}

/// What a conn shares with its task.
struct Status {
    /// No new stream can be opened.
    has_ended: AtomicBool,
    /// No new stream is opened until a ping has been answered. It changes under the lock of `pings`.
    is_suspect: AtomicBool,
    /// `None` while a ping awaits its answer.
    pings: Mutex<Option<PingPong>>,
    /// The pool's.
    watcher: Waker,
    stop: Signal,
}

impl Status {
    fn end(&self) {
        self.has_ended.store(true, SeqCst);
        self.watcher.wake_by_ref();
    }

    fn pings(&self) -> MutexGuard<'_, Option<PingPong>> {
        self.pings.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Ends the conn unless its server answers in time. The open streams go on either way, since the
    /// ping may only be queued behind a large upload.
    async fn ping(self: Arc<Self>, mut pings: PingPong) {
        let is_answered = {
            let mut pong = pin!(pings.ping(Ping::opaque()));
            let mut timeout = time::sleep_async(PING_TIMEOUT);
            poll_fn(|cx| match pong.as_mut().poll(cx) {
                Poll::Ready(pong) => Poll::Ready(pong.is_ok()),
                Poll::Pending => Pin::new(&mut timeout).poll(cx).map(|()| false),
            })
            .await
        };
        if !is_answered {
            return self.end();
        }
        let mut slot = self.pings();
        *slot = Some(pings);
        self.is_suspect.store(false, SeqCst);
    }
}

impl Conn {
    /// `watcher` is woken when the conn has ended.
    pub(super) fn new(
        ctx: &Context,
        socket: DynConn,
        max_head: usize,
        watcher: Waker,
    ) -> Result<Arc<Self>> {
        let mut owned = Owned::new(&socket);
        let wire = Arc::new(Wire::new(socket));
        let handshake = h2::client::Builder::new()
            .enable_push(false)
            .initial_window_size(STREAM_WINDOW)
            .initial_connection_window_size(CONN_WINDOW)
            .data_frame_budget(FRAME_OVERHEAD)
            .initial_max_send_streams(INITIAL_STREAMS)
            .max_header_list_size(max_head.try_into().unwrap_or(u32::MAX))
            .handshake(Io(Arc::clone(&wire)));
        let (sender, connection) = wait::under(ctx, Box::pin(handshake))?.map_err(convert)?;
        let mut connection = Box::new(connection);
        let status = Arc::new(Status {
            has_ended: false.into(),
            is_suspect: false.into(),
            pings: Mutex::new(connection.ping_pong()),
            watcher,
            stop: Signal::default(),
        });
        let conn = Arc::new(Self {
            sender,
            usage: Mutex::new(Usage {
                streams: 0,
                idle_since: time::now(),
            }),
            responses: 0.into(),
            status: Arc::clone(&status),
        });
        runtime::Builder::new()
            .name("http2 conn")
            .spawn_future(async move {
                // Errors reach the streams by themselves. The last poll, after the stop, sends what it
                // can without waiting for a server that does not read.
                poll_fn(|cx| {
                    let stopped = status.stop.poll(cx);
                    match Pin::new(&mut connection).poll(cx) {
                        Poll::Ready(_) => Poll::Ready(()),
                        Poll::Pending => stopped,
                    }
                })
                .await;
                status.end();
                if wire.is_blocked() {
                    owned.abort();
                }
            })?;
        Ok(conn)
    }

    /// A stream, unless the server allows no more.
    pub(super) fn reserve(self: &Arc<Self>) -> Option<Stream> {
        let most = self.sender.current_max_send_streams();
        let is_usable = !self.has_ended() && !self.status.is_suspect.load(SeqCst);
        let has_room = is_usable && self.usage().streams < most;
        has_room.then(|| self.stream(true))
    }

    /// A stream for the request that dialled the conn, whatever the server allows.
    pub(super) fn first_stream(self: &Arc<Self>) -> Stream {
        self.stream(false)
    }

    pub(super) fn has_ended(&self) -> bool {
        self.status.has_ended.load(SeqCst)
    }

    pub(super) fn idle_since(&self) -> Option<Instant> {
        let usage = self.usage();
        (usage.streams == 0).then_some(usage.idle_since)
    }

    fn stream(self: &Arc<Self>, is_reused: bool) -> Stream {
        self.usage().streams += 1;
        let conn = Arc::clone(self);
        Stream { conn, is_reused }
    }

    /// Pings the server, after a request has been given up with `error` while no response came.
    ///
    /// Only a timeout keeps requests off the conn meanwhile. Callers cancel on healthy conns all the
    /// time, and each of those would cost a dial.
    fn check_health(&self, error: &Error) {
        let mut pings = self.status.pings();
        let is_suspect = &self.status.is_suspect;
        is_suspect.fetch_or(error.is_timeout(), SeqCst);
        let Some(taken) = pings.take() else { return };
        drop(pings);
        let ping = Arc::clone(&self.status).ping(taken);
        let builder = runtime::Builder::new().name("http2 ping");
        if builder.spawn_future(ping).is_err() {
            self.status.end();
        }
    }

    fn usage(&self) -> MutexGuard<'_, Usage> {
        self.usage.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Drop for Conn {
    fn drop(&mut self) {
        self.status.stop.set();
    }
}

/// The right to open one stream.
pub(super) struct Stream {
    conn: Arc<Conn>,
    is_reused: bool,
}

impl Stream {
    /// Sends a request and waits for the head of its response.
    pub(super) fn exchange(
        self,
        ctx: &Context,
        request: http::Request<()>,
        payload: &mut Payload,
        head_timeout: Option<Duration>,
    ) -> std::result::Result<Response, Attempt> {
        let is_head = request.method() == Method::HEAD;
        let is_empty = matches!(payload, Payload::Bytes(bytes) if bytes.is_empty());
        let sent = self.conn.sender.clone().send_request(request, is_empty);
        let (response, mut stream) = sent.map_err(|error| {
            self.conn.status.end();
            let retry = if self.is_reused || error.is_go_away() {
                Retry::Safe
            } else {
                Retry::Never
            };
            let error = convert(error);
            Attempt { error, retry }
        })?;
        let (upload, sending) = match payload {
            Payload::Bytes(bytes) => {
                if !is_empty {
                    // If this fails, so does the response.
                    let _ = stream.send_data(bytes.clone(), true);
                }
                (None, None)
            }
            Payload::Stream { body, len } => {
                let sending = Sending(Arc::new(Mutex::new(Some(stream))));
                let upload = Upload::start(ctx, body.take(), *len, sending.clone())?;
                (Some(upload), Some(sending))
            }
        };

        let responses = self.conn.responses.load(SeqCst);
        let response = await_head(ctx, head_timeout, upload.as_ref(), final_head(response))
            .inspect_err(|error| {
                if self.conn.responses.load(SeqCst) == responses {
                    self.conn.check_health(error);
                }
            })??;
        self.conn.responses.fetch_add(1, SeqCst);
        let response = response.map_err(|error| Attempt {
            retry: self.retry_after(&error),
            error: Upload::explain(upload.as_ref(), convert(error)),
        })?;
        let (head, stream) = response.into_parts();
        // h2 holds the server to its Content-Length.
        let declared = head.headers.get(CONTENT_LENGTH);
        let len = declared.and_then(|len| len.to_str().ok()?.parse().ok());
        let len = len.filter(|_| !is_head && head.status != StatusCode::NOT_MODIFIED);
        let receiving = Receiving {
            stream,
            upload,
            _sending: sending,
            _reservation: self,
        };
        Ok(Response::new(
            head,
            download::into_body(ctx, receiving, len),
        ))
    }

    fn retry_after(&self, error: &h2::Error) -> Retry {
        if error.is_go_away() || error.is_io() {
            self.conn.status.end();
        }
        let is_refused = match error.reason() {
            Some(Reason::REFUSED_STREAM) => error.is_reset(),
            // h2 gives this only to the streams after the last that the server has accepted.
            Some(Reason::NO_ERROR) => error.is_go_away(),
            _ => false,
        };
        if is_refused && error.is_remote() {
            Retry::Safe
        } else if error.is_io() && self.is_reused {
            Retry::IfIdempotent
        } else {
            Retry::Never
        }
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        let mut usage = self.conn.usage();
        usage.streams -= 1;
        if usage.streams == 0 {
            usage.idle_since = time::now();
        }
    }
}

/// Passes over a limited number of 1xx responses.
async fn final_head(
    mut response: ResponseFuture,
) -> Result<std::result::Result<http::Response<RecvStream>, h2::Error>> {
    for _ in 0..=MAX_INFORMATIONAL {
        let Some(Ok(_)) = poll_fn(|cx| response.poll_informational(cx)).await else {
            return Ok(response.await);
        };
    }
    Err(Failure::TooManyInformational.into())
}

/// The stream that a streamed body goes to, or `None` once the end has been sent.
///
/// Dropping any clone before that resets the stream. The exchange keeps one, since the upload's
/// goroutine may be blocked in a reader for long after the request has been given up.
#[derive(Clone)]
struct Sending(Arc<Mutex<Option<SendStream<Bytes>>>>);

impl Sending {
    fn stream(&self) -> MutexGuard<'_, Option<SendStream<Bytes>>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Sends no more at a time than the server's window has room for, since h2 would queue it all.
    fn poll_send(&self, cx: &mut task::Context<'_>, data: &mut Bytes) -> Poll<bool> {
        let Some(stream) = &mut *self.stream() else {
            return Poll::Ready(false);
        };
        while !data.is_empty() {
            stream.reserve_capacity(data.len());
            let is_open = match data.len().min(stream.capacity()) {
                0 => matches!(ready!(stream.poll_capacity(cx)), Some(Ok(_))),
                room => stream.send_data(data.split_to(room), false).is_ok(),
            };
            if !is_open {
                return Poll::Ready(false);
            }
        }
        Poll::Ready(true)
    }
}

impl Sink for Sending {
    async fn send(&mut self, frame: Option<Frame<Bytes>>) -> bool {
        let trailers = match frame.map(Frame::into_data) {
            Some(Ok(mut data)) => return poll_fn(|cx| self.poll_send(cx, &mut data)).await,
            Some(Err(frame)) => frame.into_trailers().ok(),
            None => None,
        };
        let ended = self.stream().take().map(|mut stream| match trailers {
            Some(trailers) => stream.send_trailers(trailers),
            None => stream.send_data(Bytes::new(), true),
        });
        matches!(ended, Some(Ok(())))
    }
}

impl Drop for Sending {
    fn drop(&mut self) {
        if let Some(mut stream) = self.stream().take() {
            stream.send_reset(Reason::CANCEL);
        }
    }
}

struct Receiving {
    stream: RecvStream,
    upload: Option<Upload>,
    _sending: Option<Sending>,
    _reservation: Stream,
}

impl Download for Receiving {
    fn poll_next(&mut self, cx: &mut task::Context<'_>) -> Poll<Next> {
        let next = match ready!(self.stream.poll_data(cx)) {
            Some(data) => data.map(|data| {
                // It fails only for more than has been received.
                let _ = self.stream.flow_control().release_capacity(data.len());
                Some(Frame::data(data))
            }),
            None => ready!(self.stream.poll_trailers(cx)).map(|it| it.map(Frame::trailers)),
        };
        Poll::Ready(next.map_err(|error| Upload::explain(self.upload.as_ref(), convert(error))))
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
