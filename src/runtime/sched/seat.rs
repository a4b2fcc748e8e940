//! A goroutine's place on its worker, and the handshake between parking it and waking it.
//!
//! ```text
//! Awake ── begin_park ──▶ Parked ── notify, which queues it ──▶ Notified ── end_park ──▶ Awake
//! Awake ── notify ──▶ Notified, and the next begin_park returns at once
//! ```
//!
//! Only the worker's own thread makes these transitions, so a wake between neighbours takes no
//! atomic instruction. Any other thread posts the seat to the worker, which then notifies it.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::run_queue::Lane;
use super::worker::Worker;
use super::{coroutine, local};
use crate::runtime::primitives::{AtomicBool, AtomicU8};

const AWAKE: u8 = 0;
const PARKED: u8 = 1;
const NOTIFIED: u8 = 2;

/// Which of a worker's goroutines: an index into its tables.
pub(super) type SeatNumber = u32;

#[derive(Debug)]
pub(super) struct ParkState {
    /// `Relaxed`, since other threads read it for diagnostics alone.
    state: AtomicU8,
    /// Whether the seat is in the worker's inbox, which it is once at most. Both swaps are
    /// `AcqRel`, so what a waker wrote reaches the worker even if that waker posts nothing.
    posted: AtomicBool,
}

impl ParkState {
    pub(super) fn new() -> Self {
        Self {
            state: AtomicU8::new(AWAKE),
            posted: AtomicBool::new(false),
        }
    }

    /// Returns whether the goroutine must suspend. Either way `end_park` follows.
    #[inline]
    pub(super) fn begin_park(&self) -> bool {
        let must_suspend = self.state.load(Relaxed) == AWAKE;
        if must_suspend {
            self.state.store(PARKED, Relaxed);
        }
        must_suspend
    }

    #[inline]
    pub(super) fn end_park(&self) {
        self.state.store(AWAKE, Relaxed);
    }

    /// Returns whether the worker must queue the goroutine.
    #[inline]
    pub(super) fn notify(&self) -> bool {
        let was_parked = self.state.load(Relaxed) == PARKED;
        self.state.store(NOTIFIED, Relaxed);
        was_parked
    }

    /// For any other thread: returns whether the caller must post the seat.
    #[inline]
    pub(super) fn mark_posted(&self) -> bool {
        !self.posted.swap(true, AcqRel)
    }

    /// Like `notify`, for a seat that came by post.
    #[inline]
    pub(super) fn deliver(&self) -> bool {
        self.posted.swap(false, AcqRel);
        self.notify()
    }

    fn is_parked(&self) -> bool {
        self.state.load(Relaxed) == PARKED && !self.posted.load(Relaxed)
    }
}

#[derive(Debug)]
pub(in crate::runtime) struct Seat {
    pub(super) worker: &'static Worker,
    pub(super) number: SeatNumber,
    pub(super) state: ParkState,
}

impl Seat {
    pub(in crate::runtime) fn worker_index(&self) -> usize {
        self.worker.index
    }

    pub(in crate::runtime) fn is_stalled(&self) -> bool {
        self.worker.stalled.load(Relaxed)
    }

    /// Parks the calling goroutine, whose seat this is.
    #[inline(always)]
    pub(in crate::runtime) fn park(&self) {
        if self.state.begin_park() {
            local::suspend();
        }
        self.state.end_park();
    }

    /// Whether it is parked and nothing has woken it yet.
    pub(in crate::runtime) fn is_parked(&self) -> bool {
        self.state.is_parked()
    }

    #[inline]
    pub(in crate::runtime) fn unpark(&'static self) {
        if !local::is_current(self.worker) {
            self.post();
        } else if self.state.notify() {
            let by_goroutine = coroutine::inside_coroutine();
            let lane = if by_goroutine {
                Lane::Express
            } else {
                Lane::Regular
            };
            local::push_ready(self.worker, self.number, lane);
        }
    }

    fn post(&'static self) {
        if self.state.mark_posted() {
            self.worker.post(|mail| mail.woken.push(self));
        }
    }
}
