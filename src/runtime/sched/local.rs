//! A worker's thread-local state, and what a running goroutine does with it.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::time::Duration;
use std::{ptr, thread};

use super::coroutine::{self, Pause};
use super::run_queue::{Lane, RunQueue};
use super::seat::SeatNumber;
use super::worker::Worker;
use crate::runtime::primitives::thread_local;
use crate::runtime::{Nanos, replace_interrupt_source};

/// Operations that a goroutine may do in one turn. Without it, one whose socket or channel is
/// always ready would never let its neighbours run.
const BUDGET: u32 = 128;
/// A turn that has lasted this long ends at a call on a socket, whatever is left of its budget. One
/// that computes between requests could otherwise serve dozens while its neighbours wait.
const SLICE: Duration = Duration::from_micros(250);

// None has a destructor: workers never exit, and other threads leave the queue empty.
thread_local! {
    static WORKER: Cell<Option<&'static Worker>> = const { Cell::new(None) };
    static READY: ManuallyDrop<RefCell<RunQueue>> =
        const { ManuallyDrop::new(RefCell::new(RunQueue::new())) };
    static BUDGET_LEFT: Cell<u32> = const { Cell::new(BUDGET) };
    static RECENT_TIME: Cell<Option<Nanos>> = const { Cell::new(None) };
}

pub(super) fn become_worker(worker: &'static Worker) {
    WORKER.set(Some(worker));
    worker.poller.bind_to_thread();
}

#[inline]
pub(super) fn is_current(worker: &Worker) -> bool {
    WORKER.get().is_some_and(|current| ptr::eq(current, worker))
}

/// The number of the worker that runs the caller, from zero, or `None` on any other thread.
pub fn worker_index() -> Option<usize> {
    WORKER.get().map(|worker| worker.index)
}

#[inline]
pub(super) fn push_ready(worker: &Worker, seat: SeatNumber, lane: Lane) {
    READY.with(|ready| ready.borrow_mut().push(seat, lane));
    worker.set_has_ready(true);
}

#[inline]
pub(super) fn pop_ready(worker: &Worker) -> Option<SeatNumber> {
    READY.with(|ready| {
        let mut ready = ready.borrow_mut();
        let next = ready.pop();
        worker.set_has_ready(!ready.is_empty());
        next
    })
}

#[inline]
pub(super) fn has_ready() -> bool {
    READY.with(|ready| !ready.borrow().is_empty())
}

/// Reads the clock for the worker, and keeps the reading for [`recent_time`].
#[inline]
pub(super) fn read_clock() -> Nanos {
    let now = Nanos::now();
    RECENT_TIME.set(Some(now));
    now
}

/// The time, good enough for diagnostics: on a worker, as it was a few switches ago.
#[inline]
pub(in crate::runtime) fn recent_time() -> Nanos {
    RECENT_TIME.get().unwrap_or_else(Nanos::now)
}

#[inline]
pub(super) fn refill_budget() {
    BUDGET_LEFT.set(BUDGET);
}

/// Charges one operation to the calling goroutine, and yields if its turn is over.
#[inline]
pub(crate) fn maybe_yield() {
    match BUDGET_LEFT.get() {
        0 => end_turn(),
        left => BUDGET_LEFT.set(left - 1),
    }
}

/// Yields if the calling goroutine's turn has lasted too long. It comes before a system call that
/// has been charged to the budget, beside which a look at the clock is cheap.
#[inline]
pub(crate) fn maybe_yield_before_syscall() {
    // The first operation is spared, since it is usually the reply that a peer waits for.
    let is_first = BUDGET_LEFT.get() >= BUDGET - 1;
    // The worker's reading is from the start of this turn, or from a few turns before.
    let is_overdue = |start| Nanos::now() > start + SLICE;
    if !is_first && RECENT_TIME.get().is_some_and(is_overdue) {
        end_turn();
    }
}

#[cold]
fn end_turn() {
    if coroutine::inside_coroutine() {
        pause(Pause::Yielded);
    } else {
        refill_budget();
    }
}

/// Lets other goroutines run, and the worker look at its sockets and timers.
///
/// Goroutines are not preempted, so a long computation should call this now and then, or run in
/// [`blocking`](crate::blocking). On a plain thread it yields to the system's scheduler.
#[doc(alias = "Gosched")]
pub fn gosched() {
    if coroutine::inside_coroutine() {
        pause(Pause::Yielded);
    } else {
        thread::yield_now();
    }
}

/// Leaves the worker until the calling goroutine's seat is queued again.
#[inline(always)]
pub(super) fn suspend() {
    pause(Pause::Parked);
}

#[inline(always)]
fn pause(why: Pause) {
    let source = replace_interrupt_source(None);
    coroutine::pause(why);
    if source.is_some() {
        replace_interrupt_source(source);
    }
}

/// Records that a call which cannot wait has succeeded. It never switches.
#[inline]
pub(crate) fn poll_succeeded() {
    refill_budget();
}

/// Records that a call which cannot wait found nothing to take. It switches once the caller has
/// done nothing else for long, so that a loop which only polls lets its neighbours run.
#[inline]
pub(crate) fn poll_failed() {
    maybe_yield();
}

/// Like [`poll_failed`], for a send that found no room.
#[inline]
pub(crate) fn send_failed() {
    maybe_yield();
}
