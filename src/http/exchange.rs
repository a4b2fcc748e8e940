//! The state that a handler's goroutine shares with the task that serves its conn.
//!
//! Only the task touches the conn and the protocol's state. The request's body comes to the handler
//! one frame at a time, and the response leaves one [`Output`] at a time, so each side holds the
//! other back. Every field is under one lock, which is never held across a wait. A side that waits
//! stores its waker under the lock that it checked under, and the other side wakes it after
//! unlocking.

use std::future::poll_fn;
use std::io::ErrorKind;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{self, Poll, Waker};
use std::time::Instant;

use bytes::Bytes;
use http::{HeaderMap, StatusCode};
use http_body::Frame;

use super::body::{Body, Source};
use super::error::{Error, Result};
use super::timer::{Timer, has_passed};
use crate::context::{Cancel, Context};
use crate::net::{self, DynConn};

/// One request and its response.
pub(super) struct Exchange {
    task: Waker,
    state: Mutex<State>,
}

/// The status line and header of a response.
#[derive(Clone, Debug)]
pub(super) struct Head {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
}

/// The next part of a response.
#[derive(Default)]
pub(super) struct Output {
    pub(super) head: Option<Head>,
    pub(super) data: Bytes,
    pub(super) then: Then,
}

/// What follows an [`Output`].
#[derive(Default)]
pub(super) enum Then {
    /// The handler waits until the output has been written.
    #[default]
    Continue,
    /// The handler waits for the conn.
    Hijack,
    /// The handler has returned, and the response is whole.
    End { trailers: Option<Box<HeaderMap>> },
    /// The handler has returned, and the client must see that the response is not whole.
    Abort,
}

/// The cause of a failed read or write once the client has gone.
#[derive(Debug, thiserror::Error)]
#[error("http: client disconnected")]
pub(super) struct Disconnected;

#[derive(Clone, Copy, Default)]
pub(super) struct Deadlines {
    pub(super) read: Option<Instant>,
    pub(super) write: Option<Instant>,
}

/// What the task finds when it looks at an exchange.
pub(super) struct Update {
    pub(super) output: Option<Output>,
    pub(super) deadlines: Deadlines,
    /// Whether the handler has begun to read the body.
    pub(super) is_reading: bool,
    /// Whether there is room for a frame of the body.
    pub(super) has_room: bool,
}

#[derive(Default)]
struct State {
    deadlines: Deadlines,

    frame: Option<Frame<Bytes>>,
    /// How the request's body ends after `frame`, once that is known.
    body_end: Option<Result<()>>,
    is_reading: bool,
    reader: Option<Waker>,

    output: Option<Output>,
    /// Whether the task has yet to write the last output, which it may have taken.
    is_unwritten: bool,
    hijacked: Option<DynConn>,
    /// Why nothing more can be sent.
    failure: Option<Error>,
    writer: Option<Waker>,

    /// Most handlers never ask for the context, so it is made on demand.
    context: Option<(Context, Cancel)>,
    is_canceled: bool,
    /// Whether the handler has returned.
    is_finished: bool,
}

impl State {
    fn is_departure(&self, error: &Error) -> bool {
        error.downcast_ref::<Disconnected>().is_some() || error.is_canceled() && self.is_canceled
    }
}

impl Exchange {
    pub(super) fn new(task: Waker, deadlines: Deadlines) -> Arc<Self> {
        let state = Mutex::new(State {
            deadlines,
            ..State::default()
        });
        Arc::new(Self { task, state })
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The handler's side.
impl Exchange {
    pub(super) fn body(self: &Arc<Self>, len: Option<u64>) -> Body {
        let source = RequestBody {
            exchange: Arc::clone(self),
            timer: Timer::default(),
        };
        Body::from_source(source, len)
    }

    /// The request's context, which is a child of `parent`.
    pub(super) fn context(&self, parent: &Context) -> Context {
        let created = parent.with_cancel();
        let mut state = self.lock();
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
        self.lock().is_canceled
    }

    /// Whether `error` only says that the client has left.
    pub(super) fn is_departure(&self, error: &Error) -> bool {
        self.lock().is_departure(error)
    }

    pub(super) fn change_deadlines(&self, change: impl FnOnce(&mut Deadlines)) {
        let mut state = self.lock();
        change(&mut state.deadlines);
        let reader = state.reader.take();
        drop(state);
        wake(reader);
        self.task.wake_by_ref();
    }

    /// Waits until `output` has been written to the conn. After an error, every call fails.
    pub(super) fn send(&self, output: Output) -> Result<()> {
        let mut state = self.lock();
        if has_passed(state.deadlines.write) {
            state.failure.get_or_insert_with(timeout);
        }
        state.failure.clone().map_or(Ok(()), Err)?;
        (state.output, state.is_unwritten) = (Some(output), true);
        drop(state);
        self.task.wake_by_ref();

        let written = wait(|cx| {
            let mut state = self.lock();
            if !state.is_unwritten {
                return Poll::Ready(Ok(()));
            }
            state.failure.clone().map_or(Ok(()), Err)?;
            state.writer = Some(cx.waker().clone());
            Poll::Pending
        });
        written.inspect_err(|error| {
            self.lock().failure.get_or_insert_with(|| error.clone());
        })
    }

    pub(super) fn hijack(&self) -> Result<DynConn> {
        self.send(Output {
            then: Then::Hijack,
            ..Output::default()
        })?;
        let conn = self.lock().hijacked.take();
        conn.ok_or_else(disconnected)
    }

    /// Hands over the last output without waiting, and ends the request's body and context.
    ///
    /// If the output can no longer be sent, it aborts the response, and returns the cause unless the
    /// client has left.
    pub(super) fn finish(&self, mut output: Output) -> Option<Error> {
        let mut state = self.lock();
        let mut cause = None;
        if state.failure.is_some() || has_passed(state.deadlines.write) {
            let failure = state.failure.clone().unwrap_or_else(timeout);
            cause = (!state.is_departure(&failure)).then_some(failure);
            output = Output {
                then: Then::Abort,
                ..Output::default()
            };
        }
        state.output = Some(output);
        state.is_finished = true;
        let reader = state.reader.take();
        Self::cancel_and_unlock(state);
        wake(reader);
        self.task.wake_by_ref();
        cause
    }

    fn cancel_and_unlock(mut state: MutexGuard<'_, State>) {
        state.is_canceled = true;
        let cancel = state.context.as_ref().map(|(_, cancel)| cancel.clone());
        drop(state);
        if let Some(cancel) = cancel {
            cancel.cancel();
        }
    }
}

/// The task's side.
impl Exchange {
    /// Takes the handler's output, if there is one.
    pub(super) fn update(&self) -> Update {
        let mut state = self.lock();
        Update {
            output: state.output.take(),
            deadlines: state.deadlines,
            is_reading: state.is_reading,
            has_room: state.frame.is_none(),
        }
    }

    /// Gives the handler a frame of the body, how the body ends, or both.
    pub(super) fn deliver(&self, frame: Option<Frame<Bytes>>, end: Option<Result<()>>) {
        let mut state = self.lock();
        if state.body_end.is_none() {
            (state.frame, state.body_end) = (frame.or(state.frame.take()), end);
        }
        let reader = state.reader.take();
        drop(state);
        wake(reader);
    }

    /// Takes back a frame that the handler has not read.
    pub(super) fn take_frame(&self) -> Option<Frame<Bytes>> {
        self.lock().frame.take()
    }

    /// Says that the last output has been written. A hijack is answered with the conn.
    pub(super) fn acknowledge(&self, hijacked: Option<DynConn>) {
        let mut state = self.lock();
        (state.is_unwritten, state.hijacked) = (false, hijacked);
        let writer = state.writer.take();
        drop(state);
        wake(writer);
    }

    /// Ends the request's context. The response can still be sent.
    pub(super) fn cancel(&self) {
        Self::cancel_and_unlock(self.lock());
    }

    /// Ends the request's context, and fails its reads and writes.
    pub(super) fn disconnect(&self) {
        let mut state = self.lock();
        let cause = if has_passed(state.deadlines.write) {
            timeout
        } else {
            disconnected
        };
        state.failure.get_or_insert_with(cause);
        state.body_end.get_or_insert_with(|| Err(disconnected()));
        let waiting = [state.reader.take(), state.writer.take()];
        Self::cancel_and_unlock(state);
        waiting.into_iter().for_each(wake);
    }
}

struct RequestBody {
    exchange: Arc<Exchange>,
    timer: Timer,
}

impl Source for RequestBody {
    fn next_frame(&mut self) -> Result<Option<Frame<Bytes>>> {
        let frame = wait(|cx| self.poll_frame(cx));
        // The timer would otherwise wake this goroutine out of some later wait.
        self.timer = Timer::default();
        frame
    }

    fn poll_frame(&mut self, cx: &mut task::Context<'_>) -> Poll<Result<Option<Frame<Bytes>>>> {
        let mut state = self.exchange.lock();
        // The deadline is for receiving the body, so it does not apply once all of it has come.
        if let Some(end) = state.body_end.clone() {
            return Poll::Ready(match state.frame.take() {
                Some(frame) => Ok(Some(frame)),
                None => end.map(|()| None),
            });
        }
        if state.is_finished {
            return Poll::Ready(Err(read_after_close()));
        }
        let deadline = state.deadlines.read;
        if has_passed(deadline) {
            return Poll::Ready(Err(Error::read_timeout()));
        }
        let frame = state.frame.take();
        let is_first = !mem::replace(&mut state.is_reading, true);
        if frame.is_none() {
            state.reader = Some(cx.waker().clone());
        }
        drop(state);
        if is_first || frame.is_some() {
            self.exchange.task.wake_by_ref();
        }
        match frame {
            Some(frame) => Poll::Ready(Ok(Some(frame))),
            None if self.timer.has_reached(deadline, cx) => Poll::Ready(Err(Error::read_timeout())),
            None => Poll::Pending,
        }
    }
}

/// Parks until `poll` is ready, or the context that the caller runs under ends.
fn wait<T>(poll: impl FnMut(&mut task::Context<'_>) -> Poll<Result<T>>) -> Result<T> {
    Context::current().block_on(poll_fn(poll))?
}

fn wake(waker: Option<Waker>) {
    if let Some(waker) = waker {
        waker.wake();
    }
}

pub(super) fn timeout() -> Error {
    net::Error::timeout().into()
}

pub(super) fn disconnected() -> Error {
    Error::new(ErrorKind::ConnectionAborted, Disconnected)
}

fn read_after_close() -> Error {
    Error::other("http: read of a request's body after its handler returned")
}
