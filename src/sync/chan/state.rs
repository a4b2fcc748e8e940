//! What a channel holds, and what a send, a receive or a close does to it.
//!
//! Values are only moved here, never dropped, so no user code runs under the lock.

use std::collections::VecDeque;

use super::backlog::Backlog;
use super::lock::Guarded;
use super::schedule::Schedule;
use super::wait_list::WaitList;
use crate::runtime::Waiter;

/// The most that a buffer takes before it holds anything. It grows from there as it fills.
const INITIAL_BUFFER_BYTES: usize = 4096;

/// What the handles of one channel share.
pub struct Channel<T>(pub(super) Guarded<State<T>>);

impl<T> std::fmt::Debug for Channel<T> {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let (len, cap, closed) = self
            .0
            .with(|state| (state.buffer.len(), state.capacity, state.closed));
        f.debug_struct("Channel")
            .field("len", &len)
            .field("cap", &cap)
            .field("closed", &closed)
            .finish()
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Send,
    Recv,
}

/// What came of an attempt to send or receive.
#[must_use]
pub(super) enum Attempt {
    /// It is over. If a waiter took part, that one must be woken once the lock is released.
    Done(Option<Waiter>),
    WouldBlock,
}

/// Senders wait only while the buffer is full, and receivers only while it is empty.
pub(super) struct State<T> {
    pub(super) buffer: VecDeque<T>,
    pub(super) capacity: usize,
    closed: bool,
    senders: WaitList<T>,
    pub(super) receivers: WaitList<T>,
    pub(super) backlog: Backlog,
    /// For the channel of a timer, which has no senders.
    pub(super) schedule: Option<Box<Schedule<T>>>,
}

impl<T> Channel<T> {
    pub(super) fn new(capacity: usize, schedule: Option<Box<Schedule<T>>>) -> Self {
        let initial = capacity.min(INITIAL_BUFFER_BYTES / size_of::<T>().max(1));
        Self(Guarded::new(State {
            buffer: VecDeque::with_capacity(initial),
            capacity,
            closed: false,
            senders: WaitList::new(),
            receivers: WaitList::new(),
            backlog: Backlog::default(),
            schedule,
        }))
    }
}

impl<T> State<T> {
    /// A send empties `slot` and a receive fills it. On a closed channel, it may stay as it is.
    #[inline]
    pub(super) fn attempt(&mut self, side: Side, slot: &mut Option<T>) -> Attempt {
        match side {
            Side::Send => self.send(slot),
            Side::Recv => self.recv(slot),
        }
    }

    #[inline]
    fn send(&mut self, slot: &mut Option<T>) -> Attempt {
        if self.closed {
            return Attempt::Done(None);
        }
        let receiver = self.receivers.complete_first(|to| *to = slot.take());
        if receiver.is_none() {
            if self.buffer.len() == self.capacity {
                return Attempt::WouldBlock;
            }
            self.buffer.extend(slot.take());
        }
        Attempt::Done(receiver)
    }

    #[inline]
    fn recv(&mut self, slot: &mut Option<T>) -> Attempt {
        *slot = match &mut self.schedule {
            Some(schedule) => schedule.take_due(),
            None => self.buffer.pop_front(),
        };
        let sender = self.senders.complete_first(|from| match slot {
            Some(_) => {
                self.buffer.extend(from.take());
                self.backlog.note_admission();
            }
            None => *slot = from.take(),
        });
        if slot.is_some() || self.closed {
            Attempt::Done(sender)
        } else {
            Attempt::WouldBlock
        }
    }

    /// Returns whom to wake once the lock is released, or `None` if it was closed already.
    pub(super) fn close(&mut self) -> Option<Vec<Waiter>> {
        if std::mem::replace(&mut self.closed, true) {
            return None;
        }
        let next = || {
            let receiver = self.receivers.complete_first(|_| ());
            receiver.or_else(|| self.senders.complete_first(|_| ()))
        };
        Some(std::iter::from_fn(next).collect())
    }

    #[inline]
    pub(super) fn waiters(&mut self, side: Side) -> &mut WaitList<T> {
        match side {
            Side::Send => &mut self.senders,
            Side::Recv => &mut self.receivers,
        }
    }

    /// Comes before a waiter is pushed. It is the one step of a wait that can panic.
    #[inline]
    pub(super) fn expect_waiter(&mut self) {
        if let Some(schedule) = &mut self.schedule {
            schedule.arm();
        }
    }

    /// Comes after a waiter is removed.
    #[inline]
    pub(super) fn waiter_left(&mut self) {
        if let Some(schedule) = &mut self.schedule
            && self.receivers.is_empty()
        {
            schedule.disarm();
        }
    }
}
