//! The futures that wait on a channel.
//!
//! A future may be dropped at any time, so nothing is handed to one. It is woken, and makes the
//! exchange itself when it is polled.
//!
//! - Each value that becomes available wakes one receiver. If that one is dropped, it wakes another.
//! - A sender on a buffered channel keeps its value, and is woken with a slot reserved for it.
//! - A sender on an unbuffered channel leaves its value here for a receiver to take, since two
//!   futures could otherwise never meet.

use super::wakeups::Wakeups;
use crate::runtime::{WaitQueue, Waiter};

/// A future that no longer finds its ticket here has been served.
pub(super) struct Pending<T> {
    pub(super) receivers: WaitQueue,
    pub(super) senders: WaitQueue<PendingSend<T>>,
    went_first: bool,
}

pub(super) struct PendingSend<T> {
    /// `None` once a close has woken it. The entry stays, so that the future gets its value back.
    pub(super) waiter: Option<Waiter>,
    pub(super) offer: Option<T>,
}

impl<T> Default for Pending<T> {
    fn default() -> Self {
        Self {
            receivers: WaitQueue::new(),
            senders: WaitQueue::new(),
            went_first: false,
        }
    }
}

impl<T> Pending<T> {
    /// Whether a future that sends goes before a parked sender, which it does every second time.
    pub(super) fn goes_first(&mut self) -> bool {
        self.went_first = !self.went_first;
        self.went_first
    }

    #[inline(never)]
    pub(super) fn wake_receiver(&mut self, wakeups: &mut Wakeups) {
        wakeups.extend(self.receivers.pop());
    }

    /// Serves the first sender, if there is one, and returns what it offers.
    pub(super) fn wake_sender(&mut self, wakeups: &mut Wakeups) -> Option<Option<T>> {
        let sender = self.senders.pop()?;
        wakeups.extend(sender.waiter);
        Some(sender.offer)
    }

    pub(super) fn wake_all(&mut self, wakeups: &mut Wakeups) {
        wakeups.extend(self.receivers.take_all());
        wakeups.extend(
            self.senders
                .iter_mut()
                .filter_map(|sender| sender.waiter.take()),
        );
    }
}
