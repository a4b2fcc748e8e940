//! The one way to wait, for goroutines and plain threads alike.
//!
//! As with std's threads, an unpark that comes first is kept for the next park, and a park may
//! return for no reason, so callers check their condition in a loop.

use std::sync::Arc;

use super::goroutine::{Goroutine, Wait, WaitReason};
use super::primitives::thread::{self, Thread};
use super::{Nanos, sched};

/// A handle that wakes a goroutine or thread from [`park`].
#[derive(Clone, Debug)]
pub(crate) struct Waiter(Parked);

#[derive(Clone, Debug)]
enum Parked {
    OnWorker(Arc<Goroutine>),
    Thread(Thread),
}

impl Waiter {
    /// The caller.
    #[inline]
    pub(crate) fn current() -> Self {
        let on_worker = Goroutine::with_current(|g| g.seat.is_some().then(|| Arc::clone(g)));
        Self(
            on_worker
                .flatten()
                .map_or_else(|| Parked::Thread(thread::current()), Parked::OnWorker),
        )
    }

    #[inline]
    pub(crate) fn unpark(&self) {
        match &self.0 {
            Parked::OnWorker(goroutine) => goroutine.seat.iter().for_each(sched::Seat::unpark),
            Parked::Thread(thread) => thread.unpark(),
        }
    }
}

/// Waits until the caller's [`Waiter`] is unparked.
#[inline]
pub(crate) fn park(reason: WaitReason) {
    park_as(reason, None, thread::park);
}

/// Like [`park`], for a wait on the socket whose `PollDesc` is in `slot`.
#[inline]
pub(super) fn park_on_socket(reason: WaitReason, slot: u32) {
    park_as(reason, Some(slot), thread::park);
}

/// Like [`park`], but no longer than until `when`.
pub(crate) fn park_until(when: Nanos, reason: WaitReason) {
    let timer = sched::current_poller().map(|poller| poller.unpark_at(when, Waiter::current()));
    park_as(reason, None, || {
        std::thread::park_timeout(when.since(Nanos::now()))
    });
    if let Some(timer) = timer {
        timer.cancel();
    }
}

#[inline]
fn park_as(reason: WaitReason, poll_desc: Option<u32>, park_thread: impl FnOnce()) {
    let must_suspend = Goroutine::with_current(|goroutine| {
        let since = sched::recent_time();
        goroutine.begin_wait(Wait {
            reason,
            since,
            poll_desc,
        });
        goroutine.seat.as_ref().map(sched::Seat::begin_park)
    });
    match must_suspend.flatten() {
        Some(true) => sched::suspend(),
        Some(false) => {}
        None => park_thread(),
    }
    Goroutine::with_current(|goroutine| {
        goroutine.seat.iter().for_each(sched::Seat::end_park);
        goroutine.end_wait();
    });
}
