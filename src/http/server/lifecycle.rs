//! Stopping a server: telling its listeners and conns, and waiting for them.
//!
//! A listener or task registers under the lock and then looks at the phase. `stop` sets the phase and
//! then takes the lock. So each of them either sees the new phase, or is told of it.

use std::future::poll_fn;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{self, Poll, Waker};
use std::time::{Duration, Instant};

use slab::Slab;

use crate::context::{Cancel, Context};
use crate::http::timer::{Timer, earliest};
use crate::net::{self, DynListener};
use crate::runtime::primitives::StaticMutex;
use crate::sync::{self, WaitGroup};
use crate::time;

/// How long after a shutdown begins a request may take to arrive, on a conn that is new or has sent
/// part of a head. A client cannot safely retry a request that it has begun to send.
const SHUTDOWN_GRACE: Duration = Duration::from_millis(500);

pub(super) struct Lifecycle {
    stopped_at: OnceLock<Instant>,
    is_closed: AtomicBool,
    stopping: (Context, Cancel),
    /// Held while they are closed, so that whoever gets it next knows that their addresses are free.
    listeners: sync::Mutex<Slab<DynListener>>,
    tasks: StaticMutex<Slab<Waker>>,
    /// Counts the accept loops, and the conns that are open.
    pub(super) open: WaitGroup,
    /// Counts those, and also the conns that have closed while a handler still runs.
    pub(super) busy: WaitGroup,
}

impl Lifecycle {
    pub(super) fn new() -> Self {
        Self {
            stopped_at: OnceLock::new(),
            is_closed: AtomicBool::new(false),
            stopping: Context::background().with_cancel(),
            listeners: sync::Mutex::new(Slab::new()),
            tasks: StaticMutex::default(),
            open: WaitGroup::new(),
            busy: WaitGroup::new(),
        }
    }

    /// Whether the server is shutting down, or closed.
    pub(super) fn is_stopped(&self) -> bool {
        self.stopped_at.get().is_some()
    }

    /// Ends when the server stops.
    pub(super) fn stopping(&self) -> &Context {
        &self.stopping.0
    }

    pub(super) fn is_closed(&self) -> bool {
        self.is_closed.load(SeqCst)
    }

    /// Ready once a wait for a client should end: at `deadline`, or sooner if the server stops.
    pub(super) fn poll_deadline(
        &self,
        timer: &mut Timer,
        deadline: Option<Instant>,
        cx: &mut task::Context<'_>,
    ) -> Poll<()> {
        let end_of_grace = self.stopped_at.get().map(|&at| at + SHUTDOWN_GRACE);
        if self.is_closed() || timer.has_reached(earliest(deadline, end_of_grace), cx) {
            return Poll::Ready(());
        }
        Poll::Pending
    }

    /// Calls `poll` until it is ready, unless `timeout` passes or the server is closed first.
    pub(super) async fn within<T>(
        &self,
        timeout: Duration,
        mut poll: impl FnMut(&mut task::Context<'_>) -> Poll<T>,
    ) -> Option<T> {
        let (deadline, mut timer) = (time::from_now(timeout), Timer::default());
        poll_fn(|cx| match poll(cx) {
            Poll::Pending if self.is_closed() || timer.has_reached(deadline, cx) => {
                Poll::Ready(None)
            }
            polled => polled.map(Some),
        })
        .await
    }

    /// Closes the listeners, and tells every conn to close once it is idle.
    pub(super) fn stop(&self) -> net::Result<()> {
        self.stopped_at.get_or_init(time::now);
        self.stopping.1.cancel();
        let tasks = self.tasks.lock().clone();
        for (_, task) in tasks {
            task.wake();
        }
        let mut closed = Ok(());
        for (_, listener) in self.listeners.lock().iter() {
            match listener.close() {
                Err(error) if !error.is_closed() => closed = closed.and(Err(error)),
                _ => {}
            }
        }
        closed
    }

    /// Closes the listeners, and tells every conn to close at once.
    pub(super) fn close(&self) -> net::Result<()> {
        self.is_closed.store(true, SeqCst);
        self.stop()
    }

    /// Closes `listener` when the server stops, or when the result is dropped.
    pub(super) fn register(&self, listener: DynListener) -> impl Drop {
        let key = self.listeners.lock().insert(listener);
        scopeguard::guard(key, |key| {
            let mut listeners = self.listeners.lock();
            let _ = listeners.remove(key).close();
        })
    }

    /// Wakes `task` when the phase changes, until the result is dropped.
    pub(super) fn watch(&self, task: Waker) -> impl Drop + Send {
        let key = self.tasks.lock().insert(task);
        scopeguard::guard(key, |key| {
            let task = self.tasks.lock().remove(key);
            drop(task);
        })
    }
}

/// One unit of a [`WaitGroup`], until it is released or dropped.
pub(super) struct Count(StaticMutex<Option<WaitGroup>>);

impl Count {
    pub(super) fn new(group: &WaitGroup) -> Self {
        group.add(1);
        Self(StaticMutex::new(Some(group.clone())))
    }

    pub(super) fn release(&self) {
        let group = self.0.lock().take();
        if let Some(group) = group {
            group.done();
        }
    }
}

impl Drop for Count {
    fn drop(&mut self) {
        self.release();
    }
}
