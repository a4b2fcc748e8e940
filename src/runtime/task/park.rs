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

use std::task::Waker;
use std::{mem, panic};

use super::goroutine::{Goroutine, WaitReason};
use super::site::PooledSlice;
use super::slot::TaskSlot;
use super::trace;
use crate::runtime::primitives::thread::{self, Thread};
use crate::runtime::sim;

/// A handle that wakes a goroutine or thread from [`park`], or a future.
///
/// A [`Waker`] runs foreign code, so wake, clone and drop a waiter outside the spin locks.
#[derive(Clone, Debug)]
pub(crate) struct Waiter(Parked);

#[derive(Clone, Debug)]
enum Parked {
    OnWorker(&'static TaskSlot),
    Thread(Thread),
    Future(Waker),
}

// A wake cannot be left half done by a panic. Public types that hold a waiter rely on these.
impl panic::UnwindSafe for Waiter {}
impl panic::RefUnwindSafe for Waiter {}

impl From<Waker> for Waiter {
    fn from(waker: Waker) -> Self {
        Self(Parked::Future(waker))
    }
}

impl Waiter {
    /// The caller.
    #[inline]
    pub(crate) fn current() -> Self {
        let slot = Goroutine::current().and_then(|goroutine| goroutine.slot.as_ref());
        slot.map_or_else(|| Self(Parked::Thread(thread::current())), Self::of)
    }

    /// The goroutine in `slot`.
    #[inline]
    pub(crate) fn of(slot: &'static TaskSlot) -> Self {
        Self(Parked::OnWorker(slot))
    }

    #[inline]
    pub(crate) fn unpark(&self) {
        match &self.0 {
            Parked::OnWorker(slot) => slot.wake(),
            Parked::Thread(thread) => thread.unpark(),
            Parked::Future(waker) => wake(waker),
        }
    }

    /// Its slot, if it is a goroutine on a worker.
    #[inline]
    pub(crate) fn slot(&self) -> Option<&'static TaskSlot> {
        match self.0 {
            Parked::OnWorker(slot) => Some(slot),
            _ => None,
        }
    }

    /// The number of the worker that it runs on, if it is pinned to one.
    #[inline]
    pub(crate) fn worker(&self) -> Option<usize> {
        self.slot()?.host.index()
    }

    /// Whether it is a goroutine of a simulated host that has crashed, and so will never run.
    #[inline]
    pub(crate) fn has_crashed(&self) -> bool {
        match (sim::current(), &self.0) {
            (Some(simulation), Parked::OnWorker(slot)) => simulation.has_crashed(slot),
            _ => false,
        }
    }

    /// Whether another goroutine has kept its worker for a whole tick of the monitor.
    #[inline]
    pub(crate) fn is_stalled(&self) -> bool {
        matches!(&self.0, Parked::OnWorker(slot) if slot.host.is_stalled())
    }
}

/// The caller may be a poller, which a foreign waker's panic must not end. The hook reports it.
#[inline(never)]
fn wake(waker: &Waker) {
    mem::forget(panic::catch_unwind(|| waker.wake_by_ref()));
}

/// Waits until the caller's [`Waiter`] is unparked.
#[inline(always)]
pub(crate) fn park(reason: WaitReason) {
    park_as(reason, None, thread::park);
}

/// Like [`park`], for a wait on the socket whose `PollDesc` is in `slot`.
#[inline]
pub(crate) fn park_on_socket(reason: WaitReason, slot: u32) {
    park_as(reason, Some(slot), thread::park);
}

/// Parks a goroutine on its worker, and any other caller with `park_thread`.
#[inline(always)]
pub(crate) fn park_as(reason: WaitReason, poll_desc: Option<u32>, park_thread: impl FnOnce()) {
    let Some(goroutine) = Goroutine::current() else {
        return park_thread();
    };
    goroutine.begin_wait(reason, poll_desc);
    match &goroutine.slot {
        Some(slot) => slot.park(),
        None => {
            PooledSlice::exclude(park_thread);
            trace::answer_thread_requests(goroutine.id());
        }
    }
    goroutine.end_wait();
}
