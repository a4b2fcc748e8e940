//! The one way to wait, for goroutines and plain threads alike.
//!
//! As with std's threads, an unpark that comes first is kept for the next park, and a park may
//! return for no reason, so callers check their condition in a loop. Off the workers that unpark is
//! std's own, so nothing between the check and the park may call `thread::park`, as a contended
//! `once_cell` does.
//!
//! The path from a channel operation down to the context switch is `#[inline(always)]`. A call
//! that is open across a switch puts the processor's return predictor out of step, and the
//! mispredicted returns then cost more than all the rest of a round trip.

use super::goroutine::{Goroutine, Wait, WaitReason};
use super::primitives::thread::{self, Thread};
use super::{Nanos, sched};

/// A handle that wakes a goroutine or thread from [`park`].
#[derive(Clone, Debug)]
pub(crate) struct Waiter(Parked);

#[derive(Clone, Debug)]
enum Parked {
    OnWorker(&'static sched::Seat),
    Thread(Thread),
}

impl Waiter {
    /// The caller.
    #[inline]
    pub(crate) fn current() -> Self {
        let seat = Goroutine::current().and_then(|goroutine| goroutine.seat.as_ref());
        Self(seat.map_or_else(|| Parked::Thread(thread::current()), Parked::OnWorker))
    }

    #[inline]
    pub(crate) fn unpark(&self) {
        match &self.0 {
            Parked::OnWorker(seat) => seat.unpark(),
            Parked::Thread(thread) => thread.unpark(),
        }
    }
}

/// Waits until the caller's [`Waiter`] is unparked.
#[inline(always)]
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
        thread::park_timeout(when.since(Nanos::now()));
    });
    if let Some(timer) = timer {
        timer.cancel();
    }
}

#[inline(always)]
fn park_as(reason: WaitReason, poll_desc: Option<u32>, park_thread: impl FnOnce()) {
    let Some(goroutine) = Goroutine::current() else {
        return park_thread();
    };
    goroutine.begin_wait(Wait {
        reason,
        since: sched::recent_time(),
        poll_desc,
    });
    match &goroutine.seat {
        Some(seat) => seat.park(),
        None => park_thread(),
    }
    goroutine.end_wait();
}
