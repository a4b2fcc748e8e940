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
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use super::channel::{Channel, ChannelState, Side, Wakeups};
use super::select::{RecvEnd, send_result};
use super::{Receiver, SendError};
use crate::runtime::{Ticket, WaitQueue, Waiter, slice_is_over};

/// The futures that wait on a channel. One that no longer finds its ticket here has been served.
pub(super) struct PendingFutures<T> {
    pub(super) receivers: WaitQueue,
    pub(super) senders: WaitQueue<PendingSend<T>>,
    /// Whether a future that sends goes before a parked sender, which it does every second time.
    pub(super) goes_first: bool,
}

pub(super) struct PendingSend<T> {
    /// `None` once a close has woken it. The entry stays, so that the future gets its value back.
    pub(super) waiter: Option<Waiter>,
    pub(super) offer: Option<T>,
}

impl<T> Default for PendingFutures<T> {
    fn default() -> Self {
        Self {
            receivers: WaitQueue::new(),
            senders: WaitQueue::new(),
            goes_first: false,
        }
    }
}

impl<T> PendingFutures<T> {
    #[inline(never)]
    pub(super) fn wake_receiver(&mut self, wakeups: &mut Wakeups) {
        if let Some(waiter) = self.receivers.pop() {
            wakeups.push(waiter);
        }
    }

    pub(super) fn wake_all(&mut self, wakeups: &mut Wakeups) {
        while let Some(waiter) = self.receivers.pop() {
            wakeups.push(waiter);
        }
        for sender in self.senders.iter_mut() {
            if let Some(waiter) = sender.waiter.take() {
                wakeups.push(waiter);
            }
        }
    }
}

/// Makes a loop over a channel that is always ready let the other futures of a worker run.
///
/// A future yields only in its first poll, since an executor that does not know of time slices would
/// poll it again without starting a new one.
fn yield_if_due(is_first_poll: &mut bool, cx: &Context<'_>) -> Poll<()> {
    if mem::take(is_first_poll) && slice_is_over() {
        cx.waker().wake_by_ref();
        return Poll::Pending;
    }
    Poll::Ready(())
}

/// A receive from whatever a `recv` arm takes. It can be polled again for another value.
#[must_use = "a future does nothing until it is awaited"]
pub(crate) struct RecvFuture<C: RecvEnd> {
    end: C,
    ticket: Option<Ticket>,
    is_first_poll: bool,
}

/// A [`RecvFuture`] that borrows nothing.
pub(crate) type OwnedRecvFuture<T> = RecvFuture<Receiver<T>>;

impl<T> Receiver<T> {
    pub(crate) fn into_recv_future(self) -> OwnedRecvFuture<T> {
        RecvFuture::new(self)
    }
}

impl<C: RecvEnd> RecvFuture<C> {
    pub(crate) fn new(end: C) -> Self {
        Self {
            end,
            ticket: None,
            is_first_poll: true,
        }
    }

    /// Keeps the end of a time slice from waking it, for a caller that acts on the wake itself.
    #[cfg(feature = "tls")]
    pub(crate) fn without_yield(mut self) -> Self {
        self.is_first_poll = false;
        self
    }
}

impl<C: RecvEnd + Unpin> Future for RecvFuture<C> {
    type Output = Option<C::Item>;

    fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        let this = self.get_mut();
        let Some(channel) = this.end.channel() else {
            return Poll::Pending;
        };
        channel.state.lock().check_origin();
        ready!(yield_if_due(&mut this.is_first_poll, cx));
        let ticket = &mut this.ticket;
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

impl<C: RecvEnd> Drop for RecvFuture<C> {
    fn drop(&mut self) {
        let (Some(ticket), Some(channel)) = (self.ticket, self.end.channel()) else {
            return;
        };
        let _waiter = channel.update(|state, wakeups| {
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
    is_first_poll: bool,
}

// The value is only moved, and never pinned.
impl<T> Unpin for SendFuture<'_, T> {}

impl<'a, T> SendFuture<'a, T> {
    pub(super) fn new(channel: &'a Channel<T>, value: T) -> Self {
        Self {
            channel,
            value: Some(value),
            ticket: None,
            is_first_poll: true,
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
        ready!(yield_if_due(&mut self.is_first_poll, cx));
        let (channel, mut waiter) = (self.channel, Some(Waiter::from(cx.waker().clone())));
        channel.update(|state, wakeups| self.advance(state, &mut waiter, wakeups));
        match self.ticket {
            Some(_) => Poll::Pending,
            None => Poll::Ready(send_result(self.value.take())),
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
