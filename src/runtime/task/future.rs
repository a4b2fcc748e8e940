//! Goroutines that are futures, which hold a stack only while they are polled.
//!
//! Each poll runs on a goroutine stack and never on the scheduler's, so a future may make a
//! blocking call. It then keeps that stack until the poll returns.
//!
//! A user's future is [`Stackless`]: it keeps a slot on its worker. One of gonet's own is
//! [`Unpinned`]: each of its polls is queued as a new goroutine is, and can move as one can.

use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, SeqCst};
use std::task::{Context, Poll, Wake, Waker};

use super::cell::{self, Promise, RawJoinHandle};
use super::goroutine::{Identity, WaitReason};
use super::locals;
use super::park::Waiter;
use super::roster::{Enrolment, Place};
use super::state::{State, no_yield};
use crate::runtime::primitives::{AtomicBool, AtomicU8, Mutex};
use crate::runtime::sim;

/// The waker of a future that a goroutine or thread polls.
pub(crate) struct Signal {
    /// Survives a wait inside `poll`, which would use up a bare unpark.
    woken: AtomicBool,
    waiter: Waiter,
}

impl Signal {
    /// A signal that unparks the caller.
    pub(crate) fn new() -> Arc<Self> {
        Arc::new(Self {
            woken: AtomicBool::new(false),
            waiter: Waiter::current(),
        })
    }

    /// Returns whether it has been woken since the last call.
    #[inline]
    pub(crate) fn take(&self) -> bool {
        self.woken.swap(false, SeqCst)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if !self.woken.swap(true, SeqCst) {
            self.waiter.unpark();
        }
    }
}

/// A future whose output goes to a join handle.
pub(crate) trait Spawned: Send {
    /// When the future ends, calls `finished`, and only then lets the result be seen.
    fn poll(&mut self, cx: &mut Context<'_>, finished: &dyn Fn()) -> Poll<()>;
}

/// It is `None` once the future has ended.
struct Joinable<F: Future>(Option<Unfinished<F>>);

type Unfinished<F> = (Pin<Box<F>>, Promise<<F as Future>::Output>);

pub(crate) fn joinable<F>(future: F) -> (Box<dyn Spawned>, RawJoinHandle<'static, F::Output>)
where
    F: Future<Output: Send> + Send + 'static,
{
    let (promise, handle) = cell::promise();
    let spawned = Joinable(Some((Box::pin(future), promise)));
    (Box::new(spawned), handle)
}

impl<F: Future<Output: Send> + Send> Spawned for Joinable<F> {
    fn poll(&mut self, cx: &mut Context<'_>, finished: &dyn Fn()) -> Poll<()> {
        let (future, _) = self.0.as_mut().expect("an ended future is not polled");
        // Async code holds std locks across calls that it knows will not wait.
        let poll = || no_yield(|| future.as_mut().poll(cx));
        let result = match panic::catch_unwind(AssertUnwindSafe(poll)) {
            Ok(Poll::Pending) => return Poll::Pending,
            Ok(Poll::Ready(output)) => Ok(output),
            Err(payload) => Err(payload),
        };
        let (future, promise) = self.0.take().expect("it was there just now");
        let result = panic::catch_unwind(AssertUnwindSafe(|| {
            no_yield(|| drop(future));
            result
        }));
        let result = result.unwrap_or_else(Err);
        sim::check_for_panic(&result);
        finished();
        promise.fulfil(result);
        Poll::Ready(())
    }
}

/// A spawned future that has started. It is not `Send`, so it stays on its worker.
pub(crate) struct Stackless {
    future: Box<dyn Spawned>,
    signal: Arc<Signal>,
    waker: Waker,
    state: State,
}

impl Stackless {
    /// Makes `future` the body of the calling goroutine.
    pub(crate) fn new(future: Box<dyn Spawned>) -> Box<Self> {
        let signal = Signal::new();
        Box::new(Self {
            future,
            waker: Waker::from(Arc::clone(&signal)),
            signal,
            state: State::default(),
        })
    }

    /// Polls it once, and returns it unless it has ended. The goroutine is then unparked when it
    /// should be polled again.
    #[inline]
    pub(crate) fn poll(mut self: Box<Self>, finished: &dyn Fn()) -> Option<Box<Self>> {
        State::update(|state| mem::swap(state, &mut self.state));
        self.signal.take();
        let mut cx = Context::from_waker(&self.waker);
        if self.future.poll(&mut cx, finished).is_ready() {
            return None;
        }
        State::update(|state| mem::swap(state, &mut self.state));
        if self.signal.woken.load(SeqCst) {
            self.signal.waiter.unpark();
        }
        Some(self)
    }
}

/// Nobody is polling it, and no poll is queued.
const IDLE: u8 = 0;
const POLLING: u8 = 1;
/// A poll is queued, or will be once the one in progress returns.
const WOKEN: u8 = 2;

/// Finds a thread for the polls of an [`Unpinned`] future.
pub(crate) trait Dispatch: Send + Sync {
    /// Queues a poll.
    fn queue(&self, future: &Arc<Unpinned>);

    /// The calling thread is about to poll the future.
    fn begin_poll(&self);
}

/// A spawned future that belongs to no worker, and is its own waker.
pub(crate) struct Unpinned {
    /// Every change releases and acquires, so a poll sees what was written before any earlier wake.
    state: AtomicU8,
    /// It is taken out for each poll. The waker refers back to this value until the future ends.
    future: Mutex<Option<(Box<dyn Spawned>, Waker)>>,
    pub(crate) identity: Identity,
    enrolment: Enrolment,
    dispatch: Box<dyn Dispatch>,
}

impl Unpinned {
    /// The caller must queue its first poll.
    pub(crate) fn new(
        future: Box<dyn Spawned>,
        identity: Identity,
        dispatch: Box<dyn Dispatch>,
    ) -> Arc<Self> {
        let this = Arc::new(Self {
            state: AtomicU8::new(WOKEN),
            future: Mutex::new(None),
            enrolment: Enrolment::new(identity.clone(), Place::Anywhere),
            identity,
            dispatch,
        });
        *this.future.lock() = Some((future, Waker::from(Arc::clone(&this))));
        this
    }

    /// Gives up a poll that was queued. The caller must wake the result, which queues another.
    pub(crate) fn postpone(self: Arc<Self>) -> Waker {
        self.state.swap(IDLE, AcqRel);
        Waker::from(self)
    }

    /// Carries out a poll that was queued.
    pub(crate) fn poll(self: Arc<Self>) {
        self.dispatch.begin_poll();
        self.state.swap(POLLING, AcqRel);
        let taken = self.future.lock().take();
        let (mut future, waker) = taken.expect("one poll is queued at a time");
        self.enrolment.record.end_wait();
        let finish = || {
            locals::drop_all();
            self.enrolment.finish();
        };
        let polled = future.poll(&mut Context::from_waker(&waker), &finish);
        if polled.is_ready() {
            // It never becomes idle again, so later wakes do nothing.
            return;
        }
        self.enrolment.record.begin_wait(WaitReason::Future, None);
        *self.future.lock() = Some((future, waker));
        let idled = self.state.compare_exchange(POLLING, IDLE, AcqRel, Acquire);
        if idled.is_err() {
            self.dispatch.queue(&self);
        }
    }
}

impl Wake for Unpinned {
    fn wake(self: Arc<Self>) {
        self.wake_by_ref();
    }

    fn wake_by_ref(self: &Arc<Self>) {
        if self.state.swap(WOKEN, AcqRel) == IDLE {
            self.dispatch.queue(self);
        }
    }
}
