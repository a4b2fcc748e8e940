//! A goroutine's place on its worker, and the handshake between parking it and waking it.
//!
//! ```text
//! EMPTY ── begin_park ──▶ PARKED ── notify, which queues it ──▶ NOTIFIED ── end_park ──▶ EMPTY
//! EMPTY ── notify ──▶ NOTIFIED, and the next begin_park returns at once
//! ```
//!
//! A goroutine can be queued before it has left its stack. That is harmless, because only the
//! thread that it is still running on takes it from the queue.

use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed};

use super::local;
use super::worker::Worker;
use crate::runtime::primitives::AtomicU8;

const EMPTY: u8 = 0;
const PARKED: u8 = 1;
const NOTIFIED: u8 = 2;

/// Which of a worker's goroutines: an index into its tables.
pub(super) type SeatNumber = u32;

#[derive(Debug)]
pub(super) struct ParkState(AtomicU8);

impl ParkState {
    pub(super) fn new() -> Self {
        Self(AtomicU8::new(EMPTY))
    }

    /// Returns whether the goroutine must suspend. Either way `end_park` follows.
    #[inline]
    pub(super) fn begin_park(&self) -> bool {
        // Relaxed: this publishes nothing, and `end_park` does the acquiring.
        self.0
            .compare_exchange(EMPTY, PARKED, Relaxed, Relaxed)
            .is_ok()
    }

    #[inline]
    pub(super) fn end_park(&self) {
        // Acquire pairs with `notify`. A swap, so that it pairs with the latest one.
        self.0.swap(EMPTY, Acquire);
    }

    fn is_parked(&self) -> bool {
        // Relaxed: only diagnostics ask.
        self.0.load(Relaxed) == PARKED
    }

    /// Returns whether the caller must queue the goroutine.
    #[inline]
    pub(super) fn notify(&self) -> bool {
        // Releases what the waker wrote to `end_park`.
        self.0.swap(NOTIFIED, AcqRel) == PARKED
    }
}

#[derive(Debug)]
pub(in crate::runtime) struct Seat {
    pub(super) worker: &'static Worker,
    pub(super) number: SeatNumber,
    pub(super) state: ParkState,
}

impl Seat {
    #[inline]
    pub(in crate::runtime) fn begin_park(&self) -> bool {
        self.state.begin_park()
    }

    #[inline]
    pub(in crate::runtime) fn end_park(&self) {
        self.state.end_park();
    }

    /// Whether it is parked and nothing has woken it yet.
    pub(in crate::runtime) fn is_parked(&self) -> bool {
        self.state.is_parked()
    }

    #[inline]
    pub(in crate::runtime) fn unpark(&self) {
        if !self.state.notify() {
            return;
        }
        if local::is_current(self.worker) {
            local::push_ready(self.worker, self.number);
        } else {
            self.worker.post(|mail| mail.woken.push(self.number));
        }
    }
}
