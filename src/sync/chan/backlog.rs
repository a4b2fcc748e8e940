//! When a sender that finds the buffer full should wait a moment rather than park.
//!
//! Once senders queue behind a full buffer, each receive admits one value and wakes one sender. On
//! another core, that sender is back in the queue with its next value before the receiver has got
//! far. The queue never empties, and every value costs a wake between cores. A sender that stays
//! out of the queue while it is moving lets it drain, and then has a whole buffer to fill.

use std::{hint, ptr};

/// The most spins that a send makes before it takes its place in the queue.
const MAX_SPINS: u32 = 8;
/// A spin lasts about a microsecond, in which a receiver that is not disturbed takes many values.
const PAUSES_PER_SPIN: u32 = 64;

/// How the queue of senders behind a buffer is moving.
#[derive(Default)]
pub(super) struct Backlog {
    admitted: u32,
    /// The thread whose receive last let a sender in, unless it has been seen to stop.
    admitter: Option<usize>,
}

impl Backlog {
    #[inline]
    pub(super) fn note_admission(&mut self) {
        self.admitted = self.admitted.wrapping_add(1);
        self.admitter = Some(this_thread());
    }
}

/// What one send has seen of a [`Backlog`].
#[derive(Default)]
pub(super) struct Patience {
    spins: u32,
    admitted: Option<u32>,
}

impl Patience {
    /// Whether to spin and try again. A receiver on the caller's own thread could not run meanwhile.
    #[inline]
    pub(super) fn lasts(&mut self, backlog: &mut Backlog) -> bool {
        if backlog.admitter.is_none() {
            return false;
        }
        self.spins += 1;
        if self.admitted.replace(backlog.admitted) == Some(backlog.admitted) {
            // The receiver has stopped, so the next sender need not spin to learn that.
            backlog.admitter = None;
        }
        backlog
            .admitter
            .is_some_and(|thread| thread != this_thread())
            && self.spins <= MAX_SPINS
    }

    pub(super) fn spin() {
        (0..PAUSES_PER_SPIN).for_each(|_| hint::spin_loop());
    }
}

/// A number that no other live thread has. It is cheaper to get than a `ThreadId`.
#[inline]
fn this_thread() -> usize {
    thread_local!(static MARK: u8 = const { 0 });
    MARK.with(|mark| ptr::from_ref(mark).addr())
}
