//! Waiting in a queue until somebody else says that the wait is over.

use crate::runtime::primitives::{Mutex, MutexGuard};
use crate::runtime::{Ticket, WaitQueue, WaitReason, park};

/// Parks until `ticket` has been taken from `queue`, by someone who then unparks its holder.
pub(super) fn wait_until_called(queue: &Mutex<WaitQueue>, ticket: Ticket, reason: WaitReason) {
    loop {
        park(reason);
        if !queue.lock().contains(ticket) {
            return;
        }
    }
}

/// Empties the queue, unlocks it, and wakes everyone who was in it.
pub(super) fn call_all(mut queue: MutexGuard<'_, WaitQueue>) {
    let called = queue.take_all();
    drop(queue);
    called.for_each(|waiter| waiter.unpark());
}
