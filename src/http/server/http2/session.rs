//! The streams of an HTTP/2 conn, which one task serves together.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::mem;
use std::pin::Pin;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Wake, Waker};
use std::time::{Duration, Instant};

use bytes::Bytes;
use h2::server::{Builder, Connection};
use slab::Slab;

use super::link::Link;
use super::stream::Stream;
use crate::http::server::dispatch::{Dispatcher, Ending};
use crate::http::timer::{Timer, after, earliest};
use crate::http::wire::Wire;
use crate::time;

/// What a client sends first.
pub(in crate::http::server) const PREFACE: &[u8] = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n";

/// How much of one request's body a client may send ahead of the handler.
const STREAM_WINDOW: u32 = 1 << 20;
/// The same for all the requests of a conn. It is larger so that one handler that does not read
/// cannot stop the others' bodies.
const CONN_WINDOW: u32 = 4 * STREAM_WINDOW;
/// How much of one response h2 may hold.
const SEND_BUFFER: usize = 128 << 10;
/// How long a client with no streams has to answer the ping that follows a `GOAWAY`.
const GOAWAY_TIMEOUT: Duration = Duration::from_secs(1);
/// How long responses are held back so that one write can carry those of several handlers.
const MAX_BATCH_TIME: Duration = Duration::from_micros(200);

struct Session<'a> {
    dispatcher: &'a Arc<Dispatcher>,
    link: &'a Link<'a>,
    timer: &'a mut Timer,
    h2: Connection<&'a Link<'a>, Bytes>,
    /// Whether the conn had no room for what h2 has written.
    is_blocked: bool,

    /// Each stays until its handler has returned, even if the client has reset it.
    streams: Slab<Stream>,
    woken: Arc<Woken>,
    /// The keys that were taken from `woken`. It is kept for its capacity.
    batch: Vec<usize>,
    /// Streams whose handlers wait for others to return. A reset frees a stream at once but not its
    /// handler, so without this queue a client could start any number of them.
    queued: VecDeque<usize>,
    running: usize,
    /// Streams whose handlers wait until what h2 holds has been written.
    flushing: Vec<usize>,

    /// How many handlers had yet to run at the last poll.
    unstarted: usize,
    /// Since when polls have been put off for them.
    deferred_since: Option<Instant>,

    /// The time at the start of this poll.
    now: Instant,
    /// No stream's write deadline is earlier.
    next_deadline: Option<Instant>,
    /// Since when there has been no stream, or since the `GOAWAY` if that is later.
    idle_since: Option<Instant>,
    is_going_away: bool,
}

/// Serves a conn that was accepted at `start`.
pub(in crate::http::server) async fn serve(
    dispatcher: &Arc<Dispatcher>,
    wire: &Wire,
    task: &Waker,
    timer: &mut Timer,
    start: Instant,
) -> Ending {
    let (config, link) = (&dispatcher.config, &Link::new(wire));
    let mut handshake = Builder::new()
        .initial_window_size(STREAM_WINDOW)
        .initial_connection_window_size(CONN_WINDOW)
        .max_send_buffer_size(SEND_BUFFER)
        .max_header_list_size(config.max_header_bytes.try_into().unwrap_or(u32::MAX))
        .max_concurrent_streams(config.max_concurrent_streams)
        .max_pending_accept_reset_streams(config.max_concurrent_streams as usize)
        .handshake(link);
    let deadline = config.head_deadline(start);
    let handshaken = poll_fn(|cx| {
        link.resume_reads();
        match Pin::new(&mut handshake).poll(cx) {
            Poll::Ready(h2) => Poll::Ready(h2.ok()),
            Poll::Pending => {
                (dispatcher.lifecycle.poll_deadline(timer, deadline, cx)).map(|()| None)
            }
        }
    });
    let Some(h2) = handshaken.await else {
        return Ending::Cut;
    };
    let mut session = Session {
        dispatcher,
        link,
        timer,
        h2,
        is_blocked: false,
        streams: Slab::new(),
        woken: Arc::new(Woken {
            keys: Mutex::default(),
            task: task.clone(),
        }),
        batch: Vec::new(),
        queued: VecDeque::new(),
        running: 0,
        flushing: Vec::new(),
        unstarted: 0,
        deferred_since: None,
        now: start,
        next_deadline: None,
        idle_since: None,
        is_going_away: false,
    };
    poll_fn(|cx| session.poll(cx)).await
}

impl Session<'_> {
    fn poll(&mut self, cx: &mut Context<'_>) -> Poll<Ending> {
        self.now = time::now();
        if self.should_defer() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        let lifecycle = &self.dispatcher.lifecycle;
        if lifecycle.is_closed() {
            return Poll::Ready(Ending::Cut);
        }
        if lifecycle.is_stopped() {
            self.go_away();
        }
        self.advance_woken();
        if let Err(ending) = self.exchange_frames(cx) {
            return Poll::Ready(ending);
        }
        if !self.is_blocked {
            for key in self.flushing.drain(..) {
                self.streams[key].acknowledge();
            }
        }
        self.start_queued();
        if self.streams.is_empty() {
            return self.poll_idle(cx);
        }
        if self.timer.has_reached(self.next_deadline, cx) {
            self.next_deadline = None;
            self.streams.iter().for_each(|(_, stream)| stream.wake());
        }
        Poll::Pending
    }

    /// Reads frames, and writes those that the streams have queued.
    fn exchange_frames(&mut self, cx: &mut Context<'_>) -> Result<(), Ending> {
        self.link.resume_reads();
        loop {
            while let Poll::Ready(accepted) = self.h2.poll_accept(cx) {
                match accepted {
                    Some(Ok((request, respond))) => self.accept(request, respond),
                    None if self.is_going_away => return Err(Ending::Drain),
                    // The client may still be sending window updates, or frames that were refused.
                    Some(Err(_)) | None => return Err(Ending::Linger),
                }
            }
            let sent = self.link.poll_send(cx).map_err(|_| Ending::Cut)?;
            self.is_blocked = sent.is_pending();
            if sent != Poll::Ready(true) {
                return Ok(());
            }
        }
    }

    /// Whether to let more handlers run first. Requests that arrive together are then answered in
    /// one write, not one each. It holds only while those handlers are starting one after another.
    fn should_defer(&mut self) -> bool {
        let unstarted = self.dispatcher.unstarted.load(Relaxed);
        let is_falling = (1..mem::replace(&mut self.unstarted, unstarted)).contains(&unstarted);
        let since = self.deferred_since.unwrap_or(self.now);
        self.deferred_since = (is_falling && self.now < since + MAX_BATCH_TIME).then_some(since);
        self.deferred_since.is_some()
    }

    fn accept(
        &mut self,
        request: http::Request<h2::RecvStream>,
        respond: h2::server::SendResponse<Bytes>,
    ) {
        let entry = self.streams.vacant_entry();
        let (key, woken) = (entry.key(), Arc::clone(&self.woken));
        let waker = Waker::from(Arc::new(StreamWaker { key, woken }));
        let deadlines = self.dispatcher.config.deadlines(self.now, self.now);
        entry.insert(Stream::new(request, respond, waker, deadlines));
        self.queued.push_back(key);
        self.idle_since = None;
        self.advance(key);
    }

    fn start_queued(&mut self) {
        while self.running < self.dispatcher.config.max_concurrent_streams as usize
            && let Some(key) = self.queued.pop_front()
        {
            self.running += 1;
            self.unstarted += 1;
            self.streams[key].start(self.dispatcher);
        }
    }

    fn advance_woken(&mut self) {
        let mut batch = mem::take(&mut self.batch);
        mem::swap(&mut batch, &mut self.woken.keys());
        batch.drain(..).for_each(|key| self.advance(key));
        self.batch = batch;
    }

    /// A late wake may name a stream that has gone, or another that has its key. That is harmless.
    fn advance(&mut self, key: usize) {
        let Some(stream) = self.streams.get_mut(key) else {
            return;
        };
        let progress = stream.advance(self.now);
        self.next_deadline = earliest(self.next_deadline, progress.deadline);
        self.running -= usize::from(progress.has_returned);
        if progress.is_flushing {
            self.flushing.push(key);
        }
        if progress.is_late {
            self.dispatcher.log_late_response();
        }
        if progress.closes_conn {
            self.go_away();
        }
        if progress.is_done {
            if self.streams.remove(key).is_queued() {
                self.queued.retain(|&queued| queued != key);
            }
            self.flushing.retain(|&flushing| flushing != key);
        }
    }

    fn go_away(&mut self) {
        if !mem::replace(&mut self.is_going_away, true) {
            self.h2.graceful_shutdown();
            self.idle_since = None;
        }
    }

    fn poll_idle(&mut self, cx: &mut Context<'_>) -> Poll<Ending> {
        self.link.shrink();
        // While the conn is blocked, the client is still reading the last response.
        let timeout = if self.is_going_away && !self.is_blocked {
            Some(GOAWAY_TIMEOUT)
        } else {
            self.dispatcher.config.idle_timeout
        };
        let since = *self.idle_since.get_or_insert_with(time::now);
        if !self.timer.has_reached(after(since, timeout), cx) {
            return Poll::Pending;
        }
        if self.is_going_away {
            return Poll::Ready(Ending::Linger);
        }
        self.go_away();
        cx.waker().wake_by_ref();
        Poll::Pending
    }
}

/// The streams that have something to do.
struct Woken {
    keys: Mutex<Vec<usize>>,
    task: Waker,
}

impl Woken {
    fn keys(&self) -> MutexGuard<'_, Vec<usize>> {
        self.keys.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

struct StreamWaker {
    key: usize,
    woken: Arc<Woken>,
}

impl Wake for StreamWaker {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        let mut keys = self.woken.keys();
        // The task takes all the keys at once, so only the first has to wake it.
        let is_first = keys.is_empty();
        keys.push(self.key);
        drop(keys);
        if is_first {
            self.woken.task.wake_by_ref();
        }
    }
}
