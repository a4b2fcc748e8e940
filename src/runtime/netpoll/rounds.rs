//! Telling whether a read that waited without trying first had data all along.
//!
//! Such a read can be ended by a deadline, a context or a close before its worker has polled. Had
//! it tried, it might have succeeded, so it must try before it fails. A read that was really
//! blocked must not, because data that arrives after the deadline is not for it.
//!
//! A *round* of a poller ends whenever it has delivered every event that the kernel had. Data that
//! was there when the read began therefore raises its edge in the round in which the read began.
//!
//! All of this is `Relaxed`, since the poller and the read are on one thread.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use crate::runtime::Nanos;

/// A wait that lasts this long has slept, so the kernel had no event when it began.
const SLEPT: Duration = Duration::from_micros(200);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Round(u64);

/// One poller's count.
pub(super) struct Rounds {
    current: AtomicU64,
    /// When the blocking wait in progress began.
    waiting_since: AtomicU64,
}

impl Rounds {
    pub(super) fn new() -> Self {
        Self {
            current: AtomicU64::new(0),
            waiting_since: AtomicU64::new(Nanos::NEVER.0),
        }
    }

    #[inline]
    pub(super) fn current(&self) -> Round {
        Round(self.current.load(Relaxed))
    }

    pub(super) fn advance(&self) {
        self.current.store(self.current().0 + 1, Relaxed);
    }

    pub(super) fn begin_wait(&self) {
        self.waiting_since.store(Nanos::now().0, Relaxed);
    }

    pub(super) fn end_wait(&self, now: Nanos) {
        if now.since(Nanos(self.waiting_since.load(Relaxed))) >= SLEPT {
            self.advance();
        }
        self.waiting_since.store(Nanos::NEVER.0, Relaxed);
    }
}

/// The round in which a socket's latest read skipped its attempt.
#[derive(Default)]
pub(super) struct SkippedRead(AtomicU64);

impl SkippedRead {
    /// Stands for the round once an edge has arrived in it.
    const HAD_EDGE: u64 = u64::MAX;

    #[inline]
    pub(super) fn begin(&self, round: Round) {
        self.0.store(round.0, Relaxed);
    }

    #[inline]
    pub(super) fn note_edge(&self, round: Round) {
        if self.0.load(Relaxed) == round.0 {
            self.0.store(Self::HAD_EDGE, Relaxed);
        }
    }

    pub(super) fn may_have_missed_data(&self, round: Round) -> bool {
        [round.0, Self::HAD_EDGE].contains(&self.0.load(Relaxed))
    }
}
