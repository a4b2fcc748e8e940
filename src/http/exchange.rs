//! One request and its response, as the handler and the task of the conn share them.
//!
//! The handler's goroutine reads the body and writes the response itself, through the [`Transport`]
//! of its protocol, and waits only when the client is not keeping up. What is the same for every
//! protocol is here: that waiting, with its deadlines, and the request's context.
//!
//! The lock is never held across a wait or a call of the transport. A side that waits stores its
//! waker under the lock that it checked under, and the other side wakes it after unlocking.

use std::collections::BTreeMap;
use std::fs::File;
use std::future::poll_fn;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher, Hash};
use std::io::ErrorKind;
use std::mem;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use bytes::{Buf, Bytes};
use http::{HeaderMap, StatusCode};
use http_body::Frame;

use super::body::{Body, Source};
use super::error::{Error, Result};
use super::timer::{StallClock, Timer, after, earliest, has_passed};
use crate::context::{Cancel, Context};
use crate::net::{self, DynConn};
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{maybe_yield, no_yield};
use crate::time;

/// How many sends of a response never give the worker up while the client keeps up, so that a
/// handler can write under a lock of std's. A longer response takes turns with its neighbours.
const UNINTERRUPTED_SENDS: u32 = 256;
/// How many [`SlowWriters`] of one route make a conn congested for that route.
const CONGESTION: usize = 8;

/// A protocol's side of an exchange. The handler calls it, from any thread.
pub(super) trait Transport: Send + Sync {
    /// Sends what there is room for, and removes that from `output`. Ready once all of it is sent.
    /// After `Pending`, the next call brings the rest of the same output.
    fn poll_send(&self, output: &mut Output<'_>, cx: &mut task::Context<'_>) -> Poll<Result<()>>;

    /// Like [`poll_send`](Self::poll_send), for a range that begins at the position of `file`, in a
    /// body with a declared length. Some is left if the file has ended, or the kernel cannot send it.
    fn poll_send_file(
        &self,
        _file: &File,
        _unsent: &mut Range<u64>,
        _cx: &mut task::Context<'_>,
    ) -> Poll<Result<()>> {
        Poll::Ready(Ok(()))
    }

    /// The handlers that wait to write to the conn, if it can have several.
    fn slow_writers(&self) -> Option<&SlowWriters> {
        None
    }

    /// How many sent bytes the client has yet to take. While this changes, a send has not stalled.
    fn backlog(&self) -> usize;

    /// The next frame of the request's body. The first call sends `100 Continue` if that is due.
    fn poll_frame(&self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>>;

    /// Whether the rest of the request's body is in memory.
    fn has_whole_body(&self) -> bool;

    /// Takes the conn from its task.
    fn hijack(&self) -> Result<DynConn> {
        Err(not_hijackable())
    }
}

/// How many handlers of each route are waiting in a write to one conn.
///
/// Further responses of such a route get a small buffer, since each would only fill it and wait. Other
/// routes keep theirs: a handler may write a short response under a lock of std's, and must not wait.
#[derive(Default)]
pub(super) struct SlowWriters(StaticMutex<BTreeMap<RouteKey, usize>>);

impl SlowWriters {
    /// Counts the caller until the result is dropped.
    fn enter(&self, route: RouteKey) -> impl Drop {
        *self.0.lock().entry(route).or_default() += 1;
        scopeguard::guard((), move |()| {
            let mut counts = self.0.lock();
            counts.entry(route).and_modify(|count| *count -= 1);
            counts.retain(|_, count| *count > 0);
        })
    }

    fn has_many(&self, route: RouteKey) -> bool {
        self.0.lock().get(&route) >= Some(&CONGESTION)
    }
}

/// A hash of what makes requests one route: their method, and the pattern that a mux has matched. Their
/// path counts too if there is no pattern, or that of a subtree.
type RouteKey = u64;

/// One request and its response.
pub(super) struct Exchange<T: ?Sized = dyn Transport> {
    /// Woken whenever the [`Status`] changes.
    task: Waker,
    state: StaticMutex<ExchangeState>,
    /// Its [`RouteKey`], which orders nothing and so is `Relaxed`.
    route: AtomicU64,
    pub(super) transport: T,
}

/// The status line and header of a response.
#[derive(Clone, Debug)]
pub(super) struct Head {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
}

/// The next part of a response. The body goes on with `borrowed`, and then with `data`.
#[derive(Default)]
pub(super) struct Output<'a> {
    pub(super) head: Option<Head>,
    pub(super) borrowed: [&'a [u8]; 2],
    pub(super) data: Bytes,
    pub(super) then: Then,
}

/// What follows an [`Output`].
#[derive(Default)]
pub(super) enum Then {
    #[default]
    Continue,
    End {
        trailers: Option<Box<HeaderMap>>,
    },
}

/// The cause of a failed read or write once the client has gone.
#[derive(Debug, thiserror::Error)]
#[error("http: client disconnected")]
pub(super) struct Disconnected;

#[derive(Clone, Copy, Default)]
pub(super) struct Deadlines {
    pub(super) read: Option<Instant>,
    pub(super) write: Option<Instant>,
    /// How long a send, or a read of a form or of a body with a declared length, may make no progress.
    pub(super) stall_timeout: Option<Duration>,
}

/// What the task finds when it looks at an exchange.
#[derive(Clone, Copy)]
pub(super) struct Status {
    pub(super) write_deadline: Option<Instant>,
    /// The response will never be whole, and the client must see that.
    pub(super) has_failed: bool,
    /// The handler's goroutine has sent all that it will.
    pub(super) is_finished: bool,
}

#[derive(Default)]
struct ExchangeState {
    deadlines: Deadlines,
    reader: Option<Waker>,
    writer: Option<Waker>,
    sends: u32,
    /// Whether the request's body is being read as a form.
    is_form: bool,
    /// Why nothing more can be sent.
    failure: Option<Error>,

    /// Most handlers never ask for the context, so it is made on demand.
    context: Option<(Context, Cancel)>,
    is_canceled: bool,
    has_returned: bool,
    is_finished: bool,
}

impl Output<'_> {
    /// How many bytes of the body it has.
    pub(super) fn len(&self) -> usize {
        self.borrowed[0].len() + self.borrowed[1].len() + self.data.len()
    }

    /// Removes the first `count` bytes of the body.
    pub(super) fn advance(&mut self, mut count: usize) {
        for slice in &mut self.borrowed {
            let taken = count.min(slice.len());
            *slice = &slice[taken..];
            count -= taken;
        }
        self.data.advance(count);
    }

    /// Removes and returns up to `most` bytes of the body. Those that are borrowed are copied.
    pub(super) fn take(&mut self, most: usize) -> Bytes {
        let [first, second] = self.borrowed;
        match most.min(first.len() + second.len()) {
            0 => self.data.split_to(most.min(self.data.len())),
            count => {
                self.advance(count);
                Buf::chain(first, second).copy_to_bytes(count)
            }
        }
    }
}

/// The task's side.
impl<T: ?Sized> Exchange<T> {
    pub(super) fn new(transport: T, task: Waker, deadlines: Deadlines) -> Arc<Self>
    where
        T: Sized,
    {
        let state = StaticMutex::new(ExchangeState {
            deadlines,
            ..ExchangeState::default()
        });
        Arc::new(Self {
            task,
            state,
            route: AtomicU64::new(0),
            transport,
        })
    }

    pub(super) fn status(&self) -> Status {
        let state = self.state.lock();
        Status {
            write_deadline: state.deadlines.write,
            has_failed: state.failure.is_some(),
            is_finished: state.is_finished,
        }
    }

    /// Ends the request's context. The response can still be sent.
    pub(super) fn cancel(&self) {
        self.lock_and_cancel(|_| {});
    }

    /// Ends the request's context, and fails its reads and writes.
    pub(super) fn disconnect(&self) {
        self.lock_and_cancel(|state| {
            let cause = if has_passed(state.deadlines.write) {
                timeout
            } else {
                disconnected
            };
            state.failure.get_or_insert_with(cause);
        });
    }

    /// Makes `change`, ends the context, and has the calls that wait look again.
    fn lock_and_cancel(&self, change: impl FnOnce(&mut ExchangeState)) {
        let mut state = self.state.lock();
        change(&mut state);
        state.is_canceled = true;
        let cancel = state.context.as_ref().map(|(_, cancel)| cancel.clone());
        let waiting = [state.reader.take(), state.writer.take()];
        drop(state);
        if let Some(cancel) = cancel {
            cancel.cancel();
        }
        for waker in waiting.into_iter().flatten() {
            waker.wake();
        }
    }
}

/// The handler's side.
impl Exchange {
    /// The request's body, whose declared length is `len`.
    pub(super) fn body(self: Arc<Self>, len: Option<u64>) -> Body {
        let source = RequestBody {
            is_sized: len.is_some(),
            exchange: self,
            waiting_since: None,
            timer: Timer::default(),
        };
        Body::from_source(source, len)
    }

    /// Applies the stall timeout to the request's body, even if that has no length.
    pub(super) fn expect_form(&self) {
        self.state.lock().is_form = true;
    }

    /// The request's context, which is a child of `parent`.
    pub(super) fn context(&self, parent: &Context) -> Context {
        let created = parent.with_cancel();
        let mut state = self.state.lock();
        let (context, cancel) = state.context.get_or_insert_with(|| created.clone()).clone();
        let is_canceled = state.is_canceled;
        drop(state);
        if is_canceled {
            cancel.cancel();
        }
        context
    }

    /// Whether the server has ended the request's context.
    pub(super) fn is_canceled(&self) -> bool {
        self.state.lock().is_canceled
    }

    /// Whether `error` only says that the client has left.
    pub(super) fn is_departure(&self, error: &Error) -> bool {
        error.downcast_ref::<Disconnected>().is_some() || error.is_canceled() && self.is_canceled()
    }

    pub(super) fn change_deadlines(&self, change: impl FnOnce(&mut Deadlines)) {
        let mut state = self.state.lock();
        change(&mut state.deadlines);
        let reader = state.reader.take();
        drop(state);
        if let Some(reader) = reader {
            reader.wake();
        }
        self.task.wake_by_ref();
    }

    /// Writes `output` to the conn. After an error, the response is aborted and every call fails.
    pub(super) fn send(&self, mut output: Output<'_>) -> Result<()> {
        self.write(|cx| (self.transport.poll_send(&mut output, cx), output.len()))
    }

    /// Like [`send`](Self::send), for [`Transport::poll_send_file`].
    pub(super) fn send_file(&self, file: &File, unsent: &mut Range<u64>) -> Result<()> {
        self.write(|cx| {
            let sent = self.transport.poll_send_file(file, unsent, cx);
            (sent, (unsent.end - unsent.start) as usize)
        })
    }

    /// Whether many handlers of the caller's route are waiting for this conn's client to read.
    pub(super) fn is_congested(&self) -> bool {
        let writers = self.transport.slow_writers();
        writers.is_some_and(|writers| writers.has_many(self.route.load(Relaxed)))
    }

    /// Says which of the conn's [`SlowWriters`] it counts with: those that have an equal `route`.
    pub(super) fn set_route(&self, route: impl Hash) {
        if self.transport.slow_writers().is_some() {
            let key = BuildHasherDefault::<DefaultHasher>::new().hash_one(route);
            self.route.store(key, Relaxed);
        }
    }

    pub(super) fn hijack(&self) -> Result<DynConn> {
        self.state.lock().check_writable()?;
        let conn = self.transport.hijack()?;
        self.task.wake_by_ref();
        Ok(conn)
    }

    /// Ends the request's body and context, and sends the `last` output, or else aborts the response.
    pub(super) fn finish(&self, last: Option<Output<'_>>) -> Result<()> {
        self.lock_and_cancel(|state| state.has_returned = true);
        let sent = last.map(|output| self.send(output));
        self.conclude(matches!(sent, Some(Ok(()))));
        sent.unwrap_or(Ok(()))
    }

    /// Sends a whole response for a handler that could not start, if that takes no waiting.
    pub(super) fn refuse(&self, mut response: Output<'_>) {
        let sent = self.transport.poll_send(&mut response, &mut no_waker());
        self.conclude(matches!(sent, Poll::Ready(Ok(()))));
    }

    fn conclude(&self, is_whole: bool) {
        let mut state = self.state.lock();
        state.is_finished = true;
        if !is_whole {
            state.failure.get_or_insert_with(disconnected);
        }
        drop(state);
        self.task.wake_by_ref();
    }

    /// Calls `poll` until it is ready. It also says how many bytes it has left to send.
    fn write<T>(
        &self,
        mut poll: impl FnMut(&mut task::Context<'_>) -> (Poll<Result<T>>, usize),
    ) -> Result<T> {
        let ctx = Context::current();
        let written = self.begin_write(&ctx).and_then(|takes_turns| {
            let written = no_yield(|| match poll(&mut no_waker()) {
                (Poll::Ready(written), _) => written,
                (Poll::Pending, _) => self.wait_to_write(&ctx, poll),
            });
            // Afterwards, so that a slow neighbour cannot make this write miss its deadline.
            if takes_turns {
                maybe_yield();
            }
            written
        });
        if let Err(error) = &written {
            self.lock_and_cancel(|state| {
                state.failure.get_or_insert_with(|| error.clone());
            });
            self.task.wake_by_ref();
        }
        written
    }

    /// Counts a write, unless it must fail. Returns whether the response now takes turns.
    fn begin_write(&self, ctx: &Context) -> Result<bool> {
        if let Some(error) = ctx.err() {
            return Err(error.into());
        }
        let mut state = self.state.lock();
        state.check_writable()?;
        state.sends = state.sends.saturating_add(1);
        Ok(state.sends > UNINTERRUPTED_SENDS)
    }

    fn wait_to_write<T>(
        &self,
        ctx: &Context,
        mut poll: impl FnMut(&mut task::Context<'_>) -> (Poll<Result<T>>, usize),
    ) -> Result<T> {
        let state = self.state.lock();
        let mut clock = StallClock::new(state.deadlines.stall_timeout);
        let writers = (self.transport.slow_writers()).filter(|_| !state.has_returned);
        drop(state);
        let _counted = writers.map(|writers| writers.enter(self.route.load(Relaxed)));
        let mut timer = Timer::default();
        ctx.block_on(poll_fn(|cx| {
            let mut state = self.state.lock();
            state.check_writable()?;
            state.writer = Some(cx.waker().clone());
            let deadline = state.deadlines.write;
            drop(state);
            let (polled, unsent) = poll(cx);
            if polled.is_ready() {
                return polled;
            }
            if timer.has_reached(deadline, cx) {
                return Poll::Ready(Err(timeout()));
            }
            if clock.has_stalled(|| (unsent, self.transport.backlog()), cx) {
                return Poll::Ready(Err(timeout().prefixed("the client has stopped reading")));
            }
            Poll::Pending
        }))?
    }
}

impl ExchangeState {
    fn check_writable(&self) -> Result<()> {
        if let Some(failure) = &self.failure {
            return Err(failure.clone());
        }
        if has_passed(self.deadlines.write) {
            return Err(timeout());
        }
        Ok(())
    }

    fn check_readable(&self) -> Result<()> {
        if self.has_returned {
            return Err(read_after_return());
        }
        if self.failure.is_some() {
            return Err(disconnected());
        }
        if has_passed(self.deadlines.read) {
            return Err(Error::read_timeout());
        }
        Ok(())
    }
}

struct RequestBody {
    exchange: Arc<Exchange>,
    is_sized: bool,
    /// When the read in progress first found nothing.
    waiting_since: Option<Instant>,
    timer: Timer,
}

impl Source for RequestBody {
    fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        let frame = Context::current().block_on(poll_fn(|cx| self.poll_frame(cx)));
        // The timer would otherwise wake this goroutine out of some later wait.
        drop(mem::take(&mut self.timer));
        self.waiting_since = None;
        frame?
    }

    fn poll_frame(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>> {
        let transport = &self.exchange.transport;
        let mut state = self.exchange.state.lock();
        state.reader = Some(cx.waker().clone());
        let (allowed, deadlines) = (state.check_readable(), state.deadlines);
        // Any other body may be a stream of messages, which can be quiet for long.
        let can_stall = self.is_sized || state.is_form;
        drop(state);
        // These limits are on receiving the body, so they do not apply once all of it has come.
        if allowed.is_err() && !transport.has_whole_body() {
            allowed?;
        }
        let polled = transport.poll_frame(cx);
        if polled.is_ready() {
            self.waiting_since = None;
            return polled;
        }
        let since = *self.waiting_since.get_or_insert_with(time::now);
        let stalled_at = after(since, deadlines.stall_timeout).filter(|_| can_stall);
        if self
            .timer
            .has_reached(earliest(deadlines.read, stalled_at), cx)
        {
            return Poll::Ready(Err(Error::read_timeout()));
        }
        Poll::Pending
    }
}

fn no_waker() -> task::Context<'static> {
    task::Context::from_waker(Waker::noop())
}

fn timeout() -> Error {
    net::Error::timeout().into()
}

pub(super) fn disconnected() -> Error {
    Error::new(ErrorKind::ConnectionAborted, Disconnected)
}

pub(super) fn read_after_return() -> Error {
    Error::other("http: read of a request's body after its handler returned")
}

pub(super) fn already_hijacked() -> Error {
    Error::other("http: connection has been hijacked")
}

pub(super) fn not_hijackable() -> Error {
    let text = "http: only the conn of an HTTP/1 request can be hijacked";
    Error::new(ErrorKind::Unsupported, text)
}
