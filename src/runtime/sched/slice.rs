//! Time slices: when a goroutine that has no need to wait must let its neighbours run.
//!
//! A goroutine may run for as long as the others that are ready will take together, or as they took
//! since it last yielded, up to [`MAX_SLICE`]. So one that has much to do gets half of a busy worker,
//! and at worst doubles the others' wait. CPU-bound goroutines share that half. However short the
//! queue, a slice lasts [`MIN_OPERATIONS`] operations or [`MIN_SLICE`], whichever comes first.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::thread;
use std::time::Duration;

use super::queues::RunQueue;
use super::worker::Worker;
use crate::runtime::clock::Nanos;
use crate::runtime::primitives::thread_local;
use crate::runtime::sim;
use crate::runtime::task::coroutine;
use crate::runtime::task::state::State;

pub(super) const MIN_SLICE: Duration = Duration::from_micros(250);
const MAX_SLICE: Duration = Duration::from_millis(10);
const MIN_OPERATIONS: u32 = 128;
/// The operations of a slice at which it reads the clock, after which it does so at every
/// [`MIN_OPERATIONS`]. Most slices end before the first.
const CLOCK_READS: [u32; 4] = [3, 12, 48, MIN_OPERATIONS];

/// Failed polls in a row after which each counts as an operation that could wait.
const FREE_POLLS: u32 = 8;
/// The same for sends that find no room, until a goroutine is known to retry them. Dropping what
/// does not fit is far more common than retrying it, and is often done under a std lock.
const FREE_SENDS: u32 = 1 << 21;

thread_local! {
    /// The running goroutine's calls that could not wait and have failed, since one last succeeded.
    static FAILED_POLLS: Cell<u32> = const { Cell::new(0) };
    static FAILED_SENDS: Cell<u32> = const { Cell::new(0) };
    /// How often the running goroutine has read the clock in this slice.
    static READS: Cell<usize> = const { Cell::new(0) };
    /// For how long the running goroutine, if it had yielded, waited behind any but CPU-bound ones.
    static WAITED: Cell<Duration> = const { Cell::new(Duration::ZERO) };
    /// A moving average of this worker's slices, other than those of CPU-bound goroutines.
    static TYPICAL_SLICE: Cell<Duration> = const { Cell::new(Duration::ZERO) };
}

#[inline(always)]
pub(super) fn begin(worker: &Worker, waited: Duration) {
    WAITED.set(waited);
    (worker.progress.countdown).store(CLOCK_READS[0] - 1, Relaxed);
    READS.set(0);
    poll_succeeded();
}

#[inline]
pub(super) fn record_typical(length: Duration) {
    TYPICAL_SLICE.set((TYPICAL_SLICE.get() * 7 + length.min(MIN_SLICE)) / 8);
}

/// Whether the running goroutine has had its share of the worker, and at least `floor`.
fn has_had_its_share(worker: &Worker, floor: Duration) -> bool {
    let (ready, cpu_bound) = RunQueue::with(|queue| (queue.len() as u32, queue.cpu_bound() as u32));
    let share = (TYPICAL_SLICE.get() * (ready - cpu_bound)).max(WAITED.get()) / (cpu_bound + 1);
    // Time spent on waking other workers counts, since the neighbours have waited for it too.
    Nanos::now().since(worker.slice_start()) >= share.clamp(floor, MAX_SLICE)
}

/// Counts an operation, and returns whether the caller has used up its time slice.
///
/// An operation of a future asks this, and returns `Pending` if so. On a plain thread it is false.
#[inline]
pub(crate) fn slice_is_over() -> bool {
    let Some(worker) = Worker::current() else {
        return sim::slice_is_over();
    };
    match worker.progress.countdown.load(Relaxed) {
        0 => check_clock(worker),
        left => {
            worker.progress.countdown.store(left - 1, Relaxed);
            false
        }
    }
}

#[cold]
fn check_clock(worker: &Worker) -> bool {
    let reads = READS.get() + 1;
    READS.set(reads);
    let (gap, floor) = match CLOCK_READS.get(reads) {
        Some(next) => (next - CLOCK_READS[reads - 1], MIN_SLICE),
        None => (MIN_OPERATIONS, Duration::ZERO),
    };
    let is_over = has_had_its_share(worker, floor);
    // A caller that cannot yield now is told again at its next operation.
    let countdown = if is_over { 0 } else { gap - 1 };
    worker.progress.countdown.store(countdown, Relaxed);
    is_over
}

/// Comes first in every call that could wait, and yields if the caller's slice is over.
#[inline]
pub(crate) fn maybe_yield() {
    poll_succeeded();
    if slice_is_over() {
        end_slice();
    }
}

/// Comes before a system call on a socket, beside which reading the clock is cheap, in a call that
/// has been through [`maybe_yield`].
#[inline]
pub(crate) fn maybe_yield_before_syscall() {
    let Some(worker) = Worker::current() else {
        return;
    };
    // The first operation is spared, since it is usually the reply that a peer waits for.
    let is_first =
        READS.get() == 0 && worker.progress.countdown.load(Relaxed) >= CLOCK_READS[0] - 2;
    if !is_first && has_had_its_share(worker, MIN_SLICE) {
        end_slice();
    }
}

#[cold]
fn end_slice() {
    if coroutine::inside_coroutine() && !State::read(|state| state.no_yield) {
        coroutine::yield_now();
    }
}

/// Records that a call which cannot wait has succeeded. It never switches.
#[inline]
pub(crate) fn poll_succeeded() {
    FAILED_POLLS.set(0);
    FAILED_SENDS.set(0);
}

/// Records that a call which cannot wait found nothing to take. It switches only if such calls keep
/// failing, so that a loop which only polls lets its neighbours run.
#[inline]
pub(crate) fn poll_failed() {
    FAILED_POLLS.set(FAILED_POLLS.get().saturating_add(1));
    if FAILED_POLLS.get() > FREE_POLLS && slice_is_over() {
        end_slice();
    }
}

/// Like [`poll_failed`], for a send that found no room.
#[inline]
pub(crate) fn send_failed() {
    FAILED_SENDS.set(FAILED_SENDS.get().saturating_add(1));
    if FAILED_SENDS.get() > FREE_SENDS {
        State::update(|state| state.retries_sends = true);
    }
    if State::read(|state| state.retries_sends) {
        poll_failed();
    }
}

/// Lets other goroutines run, and the worker look at its sockets and timers.
///
/// Goroutines are not preempted, so a long computation should call this now and then, or run in
/// [`blocking`](crate::blocking). On a plain thread it yields to the system's scheduler.
#[doc(alias = "Gosched")]
pub fn gosched() {
    if coroutine::inside_coroutine() {
        coroutine::yield_now();
    } else {
        thread::yield_now();
    }
}
