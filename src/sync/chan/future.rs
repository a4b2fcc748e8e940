//! Sending and receiving from async code.
//!
//! A future may be dropped at any time, so nothing is handed to one. It is woken, and makes the
//! exchange itself when it is polled.
//!
//! - Each value that becomes available wakes one receiver. If that one is dropped, it wakes another.
//! - A sender on a buffered channel keeps its value, and is woken with a slot reserved for it.
//! - A sender on an unbuffered channel leaves its value here for a receiver to take, since two
//!   futures could otherwise never meet.
//!
//! A waker runs foreign code, so each is cloned before the lock is taken and dropped after.

use std::mem;
use std::ops::Deref;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::channel::{Channel, ChannelState, Side, Wakeups};
use super::{Receiver, SendError};
use crate::runtime::{Ticket, WaitQueue, Waiter, slice_is_over};

/// The futures that wait on a channel. One that no longer finds its ticket here has been served.
pub(super) struct Pending<T> {
    pub(super) receivers: WaitQueue,
    senders: WaitQueue<PendingSend<T>>,
    went_first: bool,
}

struct PendingSend<T> {
    /// `None` once a close has woken it. The entry stays, so that the future gets its value back.
    waiter: Option<Waiter>,
    offer: Option<T>,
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
        self.receivers
            .take()
            .for_each(|waiter| wakeups.push(waiter));
        wakeups.extend(
            self.senders
                .iter_mut()
                .filter_map(|sender| sender.waiter.take()),
        );
    }
}

/// Makes a loop over a channel that is always ready let the other futures of a worker run.
///
/// A future yields at most once, since an executor that does not know of time slices would poll it
/// again without starting a new one.
#[derive(Default)]
struct FirstPoll {
    is_past: bool,
}

impl FirstPoll {
    fn yield_if_due(&mut self, cx: &Context<'_>) -> Poll<()> {
        if !mem::replace(&mut self.is_past, true) && slice_is_over() {
            cx.waker().wake_by_ref();
            return Poll::Pending;
        }
        Poll::Ready(())
    }
}

/// A receive from the channel that `C` points to. It can be polled again for another value.
#[must_use = "a future does nothing until it is awaited"]
pub(crate) struct RecvFuture<T, C: Deref<Target = Channel<T>>> {
    channel: C,
    ticket: Option<Ticket>,
    first_poll: FirstPoll,
}

/// A [`RecvFuture`] that borrows nothing.
pub(crate) type OwnedRecvFuture<T> = RecvFuture<T, Owned<T>>;

pub(crate) struct Owned<T>(Receiver<T>);

impl<T> Deref for Owned<T> {
    type Target = Channel<T>;

    fn deref(&self) -> &Channel<T> {
        &self.0.channel
    }
}

impl<T> Receiver<T> {
    pub(crate) fn into_recv_future(self) -> OwnedRecvFuture<T> {
        RecvFuture::new(Owned(self))
    }
}

impl<T, C: Deref<Target = Channel<T>>> RecvFuture<T, C> {
    pub(super) fn new(channel: C) -> Self {
        Self {
            channel,
            ticket: None,
            first_poll: FirstPoll::default(),
        }
    }
}

impl<T, C: Deref<Target = Channel<T>> + Unpin> Future for RecvFuture<T, C> {
    type Output = Option<T>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<T>> {
        let Self {
            channel,
            ticket,
            first_poll,
        } = self.get_mut();
        channel.state.lock().check_origin();
        ready!(first_poll.yield_if_due(cx));
        let (mut slot, mut waiter) = (None, Some(Waiter::from(cx.waker().clone())));
        let (is_done, _replaced) = channel.update(|state, wakeups| {
            let replaced = ticket.and_then(|ticket| take_receiver(state, ticket));
            let is_done = state.attempt(Side::Recv, &mut slot, wakeups);
            if is_done {
                *ticket = None;
                state.waiter_left();
            } else {
                state.expect_waiter(wakeups);
                let queue = &mut state.pending.get_or_insert_default().receivers;
                *ticket = waiter.take().map(|waiter| queue.enter(*ticket, waiter));
            }
            (is_done, replaced)
        });
        if is_done {
            Poll::Ready(slot)
        } else {
            Poll::Pending
        }
    }
}

impl<T, C: Deref<Target = Channel<T>>> Drop for RecvFuture<T, C> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let _waiter = self.channel.update(|state, wakeups| {
            let waiter = take_receiver(state, ticket);
            let was_woken = waiter.is_none();
            if was_woken {
                state.wake_pending_receiver(wakeups);
            }
            state.waiter_left();
            waiter
        });
    }
}

fn take_receiver<T>(state: &mut ChannelState<T>, ticket: Ticket) -> Option<Waiter> {
    state.pending.as_mut()?.receivers.remove(ticket)
}

#[must_use = "a future does nothing until it is awaited"]
pub(super) struct SendFuture<'a, T> {
    channel: &'a Channel<T>,
    /// `None` once it is sent, and while it is on offer.
    value: Option<T>,
    ticket: Option<Ticket>,
    first_poll: FirstPoll,
}

// The value is only moved, and never pinned.
impl<T> Unpin for SendFuture<'_, T> {}

impl<'a, T> SendFuture<'a, T> {
    pub(super) fn new(channel: &'a Channel<T>, value: T) -> Self {
        Self {
            channel,
            value: Some(value),
            ticket: None,
            first_poll: FirstPoll::default(),
        }
    }

    /// Sends, or joins the queue. It leaves in `waiter` whichever waker is no longer needed.
    fn advance(
        &mut self,
        state: &mut ChannelState<T>,
        waiter: &mut Option<Waiter>,
        wakeups: &mut Wakeups,
    ) {
        let Some(ticket) = self.ticket else {
            if !state.attempt(Side::Send, &mut self.value, wakeups) {
                let offer = self.value.take_if(|_| state.capacity == 0);
                if offer.is_some() {
                    state.wake_pending_receiver(wakeups);
                }
                let (waiter, pending) = (waiter.take(), state.pending.get_or_insert_default());
                self.ticket = Some(pending.senders.push(PendingSend { waiter, offer }));
            }
            return;
        };
        let senders = &mut state.pending.get_or_insert_default().senders;
        if let Some(entry) = senders.get_mut(ticket) {
            if !state.closed {
                return mem::swap(&mut entry.waiter, waiter);
            }
            self.value = self.value.take().or(entry.offer.take());
            senders.remove(ticket);
        } else if state.capacity > 0 {
            state.end_reservation(Some(&mut self.value), wakeups);
        }
        self.ticket = None;
    }
}

impl<T> Future for SendFuture<'_, T> {
    type Output = Result<(), SendError<T>>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let has_finished = self.value.is_none() && self.ticket.is_none();
        assert!(!has_finished, "a send was polled after it had finished");
        self.channel.state.lock().check_origin();
        ready!(self.first_poll.yield_if_due(cx));
        let (channel, mut waiter) = (self.channel, Some(Waiter::from(cx.waker().clone())));
        channel.update(|state, wakeups| self.advance(state, &mut waiter, wakeups));
        match self.ticket {
            Some(_) => Poll::Pending,
            None => Poll::Ready(SendError::if_left(self.value.take())),
        }
    }
}

impl<T> Drop for SendFuture<'_, T> {
    fn drop(&mut self) {
        let Some(ticket) = self.ticket else { return };
        let _entry = self.channel.update(|state, wakeups| {
            let entry = state.pending.as_mut()?.senders.remove(ticket);
            if entry.is_none() && state.capacity > 0 {
                state.end_reservation(None, wakeups);
            }
            entry
        });
    }
}
