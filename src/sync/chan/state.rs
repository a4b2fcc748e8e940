//! What a channel holds, and what a send, a receive or a close does to it.
//!
//! Values are only moved here, never dropped, so no user code runs under the lock.

use std::collections::VecDeque;

use super::backlog::Backlog;
use super::pending::Pending;
use super::schedule::Schedule;
use super::wait_list::WaitList;
use super::wakeups::Wakeups;

/// The most that a buffer takes before it holds anything. It grows from there as it fills.
const INITIAL_BUFFER_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Send,
    Recv,
}

/// Senders wait only while the buffer has no room, and receivers only while it is empty.
pub(super) struct State<T> {
    pub(super) buffer: VecDeque<T>,
    pub(super) capacity: usize,
    /// The capacity, less the slots that are reserved for futures which have been woken to send.
    unreserved: usize,
    pub(super) closed: bool,
    pub(super) senders: WaitList<T>,
    pub(super) receivers: WaitList<T>,
    pub(super) backlog: Backlog,
    /// For the channel of a timer, which has no senders.
    pub(super) schedule: Option<Box<Schedule<T>>>,
    /// `None` until a future has had to wait.
    pub(super) pending: Option<Box<Pending<T>>>,
}

impl<T> State<T> {
    pub(super) fn new(capacity: usize, schedule: Option<Box<Schedule<T>>>) -> Self {
        let initial = capacity.min(INITIAL_BUFFER_BYTES / size_of::<T>().max(1));
        Self {
            buffer: VecDeque::with_capacity(initial),
            capacity,
            unreserved: capacity,
            closed: false,
            // A value that was sent cannot be taken back, but values of no size are all alike. That
            // covers a channel which serves as a semaphore.
            senders: WaitList::new(size_of::<T>() == 0),
            receivers: WaitList::new(true),
            backlog: Backlog::default(),
            schedule,
            pending: None,
        }
    }

    /// Sends from `slot` or receives into it, and returns false if that would block. On a closed
    /// channel, the slot may stay as it is.
    #[inline(always)]
    #[must_use]
    pub(super) fn attempt(
        &mut self,
        side: Side,
        slot: &mut Option<T>,
        wakeups: &mut Wakeups,
    ) -> bool {
        match side {
            Side::Send => self.send(slot, wakeups),
            Side::Recv => self.recv(slot, wakeups),
        }
    }

    #[inline(always)]
    fn send(&mut self, slot: &mut Option<T>, wakeups: &mut Wakeups) -> bool {
        if self.closed {
            return true;
        }
        let has_room = self.buffer.len() < self.unreserved;
        if has_room {
            self.receivers.dismiss_stuck(wakeups);
        }
        if self
            .receivers
            .complete_next(wakeups, |to| *to = slot.take())
        {
            return true;
        }
        if has_room {
            self.buffer.extend(slot.take());
            self.wake_pending_receiver(wakeups);
        }
        has_room
    }

    #[inline(always)]
    fn recv(&mut self, slot: &mut Option<T>, wakeups: &mut Wakeups) -> bool {
        *slot = match &mut self.schedule {
            Some(schedule) => schedule.take_due(),
            None => self.buffer.pop_front(),
        };
        if self.pending.is_some() {
            self.serve_any_sender(slot, wakeups);
        } else {
            self.serve_parked_sender(slot, wakeups);
        }
        slot.is_some() || self.closed
    }

    /// Moves a parked sender's value into the buffer if `slot` has had one from there, and
    /// otherwise into `slot`.
    #[inline(always)]
    fn serve_parked_sender(&mut self, slot: &mut Option<T>, wakeups: &mut Wakeups) -> bool {
        self.senders.complete_next(wakeups, |from| match slot {
            Some(_) => {
                self.buffer.extend(from.take());
                self.backlog.note_admission();
            }
            None => *slot = from.take(),
        })
    }

    /// Parked senders and futures take turns, so that neither kind starves the other.
    #[inline(never)]
    fn serve_any_sender(&mut self, slot: &mut Option<T>, wakeups: &mut Wakeups) {
        let future_first = self
            .pending
            .as_mut()
            .is_some_and(|pending| pending.goes_first());
        let _served = (future_first && self.serve_pending_sender(slot, wakeups))
            || self.serve_parked_sender(slot, wakeups)
            || self.serve_pending_sender(slot, wakeups);
    }

    fn serve_pending_sender(&mut self, slot: &mut Option<T>, wakeups: &mut Wakeups) -> bool {
        if self.capacity > 0 {
            return slot.is_some() && self.reserve_slot(wakeups);
        }
        let offer = self.next_pending_sender(wakeups).flatten();
        offer.map(|value| *slot = Some(value)).is_some()
    }

    fn reserve_slot(&mut self, wakeups: &mut Wakeups) -> bool {
        let is_wanted = self.next_pending_sender(wakeups).is_some();
        self.unreserved -= usize::from(is_wanted);
        is_wanted
    }

    fn next_pending_sender(&mut self, wakeups: &mut Wakeups) -> Option<Option<T>> {
        let pending = self.pending.as_mut().filter(|_| !self.closed)?;
        pending.wake_sender(wakeups)
    }

    /// Ends a future's reservation, by sending from `slot` if there is one. Room that is left goes
    /// to the next sender.
    pub(super) fn end_reservation(&mut self, slot: Option<&mut Option<T>>, wakeups: &mut Wakeups) {
        self.unreserved += 1;
        if let Some(slot) = slot {
            self.send(slot, wakeups);
        }
        if self.buffer.len() < self.unreserved && !self.reserve_slot(wakeups) {
            let admit = |from: &mut Option<T>| self.buffer.extend(from.take());
            self.senders.complete_next(wakeups, admit);
        }
    }

    /// Tells a future that there is one more value to take, from the buffer or from a sender.
    #[inline(always)]
    pub(super) fn wake_pending_receiver(&mut self, wakeups: &mut Wakeups) {
        if let Some(pending) = &mut self.pending {
            pending.wake_receiver(wakeups);
        }
    }

    /// Returns false if it was closed already.
    pub(super) fn close(&mut self, wakeups: &mut Wakeups) -> bool {
        self.receivers.complete_all(wakeups);
        self.senders.complete_all(wakeups);
        if let Some(pending) = &mut self.pending {
            pending.wake_all(wakeups);
        }
        !std::mem::replace(&mut self.closed, true)
    }

    #[inline]
    pub(super) fn waiters(&mut self, side: Side) -> &mut WaitList<T> {
        match side {
            Side::Send => &mut self.senders,
            Side::Recv => &mut self.receivers,
        }
    }

    #[inline]
    pub(super) fn has_receivers(&self) -> bool {
        let has_future = |pending: &Pending<T>| !pending.receivers.is_empty();
        !self.receivers.is_empty() || self.pending.as_deref().is_some_and(has_future)
    }

    /// Comes before a waiter is added. It is the one step of a wait that can panic.
    #[inline]
    pub(super) fn expect_waiter(&mut self) {
        if let Some(schedule) = &mut self.schedule {
            schedule.arm();
        }
    }

    /// Comes after a waiter is removed.
    #[inline]
    pub(super) fn waiter_left(&mut self) {
        if self.schedule.is_some()
            && !self.has_receivers()
            && let Some(schedule) = &mut self.schedule
        {
            schedule.disarm();
        }
    }
}
