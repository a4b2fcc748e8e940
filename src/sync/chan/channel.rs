//! What the handles of one channel share, and what a send, a receive or a close does to it.
//!
//! Values are only moved under the lock, never dropped, so no user code runs there.
//!
//! This file and `select.rs` alone lend nodes to wait lists. Each takes all of them back before it
//! returns, and cannot unwind in between. The stack of a parked goroutine is never freed.
#![allow(unsafe_code)]

use std::collections::VecDeque;
use std::mem::{self, ManuallyDrop};
use std::sync::Arc;
use std::{fmt, process};

use scopeguard::ScopeGuard;

use super::backlog::{Backlog, Patience};
use super::future::PendingFutures;
use super::lock::{Guarded, Key};
use super::schedule::Schedule;
use super::wait_list::{NodeOwner, Sleeper, Verdict, WaitList, WaitNode};
use crate::runtime::sim::{self, Origin, SwitchPoint};
use crate::runtime::stuck::{Reassign, Watch, is_stuck};
use crate::runtime::{
    Rearm, TaskSlot, WaitReason, Waiter, maybe_yield, poll_failed, poll_succeeded, send_failed,
};

/// What the handles of one channel share. It is always in an `Arc`.
pub struct Channel<T> {
    /// It comes first, so that it is dropped while the state is still whole.
    watch: Watch,
    pub(super) state: Guarded<ChannelState<T>>,
}

impl<T: Send> Channel<T> {
    pub(super) fn new(capacity: usize, origin: Origin) -> Arc<Self> {
        let initial = capacity.min(INITIAL_BUFFER_BYTES / size_of::<T>().max(1));
        let state = ChannelState {
            buffer: VecDeque::with_capacity(initial),
            capacity,
            unreserved: capacity,
            closed: false,
            // A value that was sent cannot be taken back, but values of no size are all alike. That
            // covers a channel which serves as a semaphore.
            senders: WaitList::new(size_of::<T>() == 0),
            receivers: WaitList::new(true),
            backlog: Backlog::default(),
            schedule: None,
            pending: None,
        };
        Arc::new(Self {
            watch: Watch::default(),
            state: Guarded::new(state, origin),
        })
    }
}

impl<T> Channel<T> {
    /// Calls `change` under the lock, and then wakes whom it has named.
    #[inline(always)]
    pub(super) fn update<R>(
        &self,
        change: impl FnOnce(&mut ChannelState<T>, &mut Wakeups) -> R,
    ) -> R {
        let mut wakeups = Wakeups::default();
        let result = self.state.with(
            #[inline(always)]
            |state| change(state, &mut wakeups),
        );
        self.wake(&mut wakeups);
        result
    }

    /// The lock must not be held.
    #[inline(always)]
    pub(super) fn wake(&self, wakeups: &mut Wakeups) {
        if let Some(unusual) = &*wakeups.unusual
            && unusual.must_watch
        {
            // SAFETY: `new` puts each channel in an `Arc` that nothing moves it out of, and
            // needs `T: Send`. The watch is the first field to be dropped.
            unsafe { self.watch.turn_on(self) };
        }
        wakeups.wake();
    }

    /// Sends from `slot` or receives into it, unless that would block. Returns whether it is done.
    #[inline]
    pub(super) fn try_exchange(&self, side: Side, slot: &mut Option<T>) -> bool {
        self.state.lock().check_origin();
        sim::switch_point(SwitchPoint::Try);
        let is_done = self.update(
            #[inline(always)]
            |state, wakeups| state.attempt(side, slot, wakeups),
        );
        // On a closed channel no value has moved, and a loop that waits for one must still yield.
        match (side, &slot) {
            (Side::Send, None) | (Side::Recv, Some(_)) => poll_succeeded(),
            (Side::Send, Some(_)) => send_failed(),
            (Side::Recv, None) => poll_failed(),
        }
        sim::switch_point(SwitchPoint::Try);
        is_done
    }

    /// Sends from `slot` or receives into it. A close leaves the slot as it was.
    #[inline(always)]
    pub(super) fn exchange(&self, side: Side, slot: &mut Option<T>, reason: WaitReason) {
        self.state.lock().check_origin();
        sim::switch_point(SwitchPoint::Channel);
        let (mut patience, mut is_retry) = (Patience::default(), false);
        loop {
            let (mut key, mut wakeups) = (self.state.lock().acquire(), Wakeups::default());
            if self.state.open(
                &mut key,
                #[inline(always)]
                |state| state.attempt(side, slot, &mut wakeups),
            ) {
                drop(key);
                self.wake(&mut wakeups);
                return maybe_yield();
            }
            if side == Side::Send
                && self
                    .state
                    .open(&mut key, |state| patience.lasts(&mut state.backlog))
            {
                drop(key);
                wakeups.wake();
                Patience::spin();
            } else if self.wait(key, &mut wakeups, side, slot, is_retry, reason) {
                return;
            } else {
                is_retry = true;
            }
        }
    }

    /// Parks on one side of the channel. Returns false if the caller must start over.
    #[inline(always)]
    fn wait(
        &self,
        mut key: Key<'_>,
        wakeups: &mut Wakeups,
        side: Side,
        slot: &mut Option<T>,
        is_retry: bool,
        reason: WaitReason,
    ) -> bool {
        self.state
            .open(&mut key, |state| state.expect_waiter(wakeups));
        let (sleeper, mut node) = (Sleeper::new(1, is_retry), WaitNode::new());
        node.swap_value(slot);
        let is_done = without_unwinding(
            #[inline(always)]
            || {
                // SAFETY: the node is new, and both are left alone until it is back, below.
                unsafe { self.enlist(&mut key, side, &node, (&sleeper, 0), wakeups) };
                drop(key);
                wakeups.wake();
                // SAFETY: the node was pushed on this side, and is the sleeper's only one.
                unsafe { self.settle(side, &node, sleeper.wait(reason).0) }
            },
        );
        node.swap_value(slot);
        is_done
    }

    /// Lends `node` to one side of the channel.
    ///
    /// # Safety
    ///
    /// As for [`WaitList::push`].
    #[inline(always)]
    pub(super) unsafe fn enlist(
        &self,
        key: &mut Key<'_>,
        side: Side,
        node: &WaitNode<T>,
        owner: NodeOwner<'_>,
        wakeups: &mut Wakeups,
    ) {
        self.state.open(
            key,
            #[inline(always)]
            |state| {
                // SAFETY: the caller has the same duties.
                unsafe { state.waiters(side).push(node, owner) };
                if side == Side::Send {
                    state.wake_pending_receiver(wakeups);
                }
            },
        );
    }

    /// Takes back the node that a wait was decided for. Returns whether its operation is complete.
    ///
    /// # Safety
    ///
    /// `node` must have been pushed on this `side`, and have had this `verdict`.
    #[inline(always)]
    pub(super) unsafe fn settle(&self, side: Side, node: &WaitNode<T>, verdict: Verdict) -> bool {
        match verdict {
            Verdict::Done => true,
            Verdict::Revocable => self.state.with(|state| {
                // SAFETY: the caller has the same duties.
                unsafe { state.waiters(side).confirm(node) }
            }),
            Verdict::Retry => false,
        }
    }

    /// [`Reassign::reassign`], with the test for a stuck waiter that a model needs to supply.
    pub(super) fn reassign_from(&self, stuck: fn(&Waiter) -> bool) -> bool {
        let mut wakeups = Wakeups::default();
        let is_watched = self.state.with(|state| {
            state.receivers.reassign(stuck, &mut wakeups)
                | state.senders.reassign(stuck, &mut wakeups)
        });
        wakeups.wake();
        is_watched
    }
}

impl<T> Reassign for Channel<T> {
    fn reassign(&self) -> bool {
        self.reassign_from(is_stuck)
    }
}

impl<T> fmt::Debug for Channel<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (len, cap, closed) = self
            .state
            .with(|state| (state.buffer.len(), state.capacity, state.closed));
        f.debug_struct("Channel")
            .field("len", &len)
            .field("cap", &cap)
            .field("closed", &closed)
            .finish()
    }
}

/// An unwind would free nodes that lists still point to.
#[inline(always)]
pub(super) fn without_unwinding<R>(f: impl FnOnce() -> R) -> R {
    let abort = scopeguard::guard((), |()| process::abort());
    let result = f();
    ScopeGuard::into_inner(abort);
    result
}

/// The most that a buffer takes before it holds anything. It grows from there as it fills.
const INITIAL_BUFFER_BYTES: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Side {
    Send,
    Recv,
}

/// Senders wait only while the buffer has no room, and receivers only while it is empty.
pub(super) struct ChannelState<T> {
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
    pub(super) pending: Option<Box<PendingFutures<T>>>,
}

impl<T> ChannelState<T> {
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
        if let Some(pending) = &mut self.pending {
            pending.goes_first = !pending.goes_first;
            if pending.goes_first && self.serve_pending_sender(slot, wakeups) {
                return;
            }
        }
        if !self.serve_parked_sender(slot, wakeups) {
            self.serve_pending_sender(slot, wakeups);
        }
    }

    fn serve_pending_sender(&mut self, slot: &mut Option<T>, wakeups: &mut Wakeups) -> bool {
        if self.capacity > 0 {
            return slot.is_some() && self.reserve_slot(wakeups);
        }
        let Some(Some(offer)) = self.wake_pending_sender(wakeups) else {
            return false;
        };
        *slot = Some(offer);
        true
    }

    fn reserve_slot(&mut self, wakeups: &mut Wakeups) -> bool {
        let is_wanted = self.wake_pending_sender(wakeups).is_some();
        self.unreserved -= usize::from(is_wanted);
        is_wanted
    }

    /// Serves the first future that waits to send, if there is one, and returns what it offers.
    fn wake_pending_sender(&mut self, wakeups: &mut Wakeups) -> Option<Option<T>> {
        let pending = self.pending.as_mut().filter(|_| !self.closed)?;
        let sender = pending.senders.pop()?;
        wakeups.push(sender.waiter?);
        Some(sender.offer)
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
        !mem::replace(&mut self.closed, true)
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
        let has_future = |pending: &PendingFutures<T>| !pending.receivers.is_empty();
        !self.receivers.is_empty() || self.pending.as_deref().is_some_and(has_future)
    }

    /// Comes before a waiter is added. It is the one step of a wait that can panic.
    #[inline]
    pub(super) fn expect_waiter(&mut self, wakeups: &mut Wakeups) {
        if let Some(schedule) = &mut self.schedule {
            schedule.arm(wakeups);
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

/// What an operation leaves to do once the channel's lock is released.
///
/// That is usually to wake one goroutine, which takes a single word. It has no destructor to keep
/// the usual case short, and [`wake`](Self::wake) frees what it holds.
#[derive(Default)]
pub(super) struct Wakeups {
    goroutine: Option<&'static TaskSlot>,
    unusual: ManuallyDrop<Option<UnusualWakeups>>,
}

#[derive(Default)]
struct UnusualWakeups {
    /// One thread or future needs no allocation either.
    first: Option<Waiter>,
    rest: Vec<Waiter>,
    /// Whether the channel must turn on its watch for stuck workers.
    must_watch: bool,
    rearm: Option<Rearm>,
}

impl Wakeups {
    /// Copies `waiter`, so it must not be a future's.
    #[inline(always)]
    pub(super) fn push_parked(&mut self, waiter: &Waiter) {
        match waiter.slot() {
            Some(slot) if self.goroutine.is_none() && self.unusual.is_none() => {
                self.goroutine = Some(slot);
            }
            _ => self.push_copy(waiter),
        }
    }

    #[inline(never)]
    fn push_copy(&mut self, waiter: &Waiter) {
        self.push(waiter.clone());
    }

    pub(super) fn push(&mut self, waiter: Waiter) {
        let unusual = self.unusual.get_or_insert_default();
        match unusual.first {
            None => unusual.first = Some(waiter),
            Some(_) => unusual.rest.push(waiter),
        }
    }

    pub(super) fn push_rearm(&mut self, rearm: Option<Rearm>) {
        if let Some(rearm) = rearm {
            // The timers of a select share a poller, so the last of these does the work of all.
            mem::forget(self.unusual.get_or_insert_default().rearm.replace(rearm));
        }
    }

    pub(super) fn turn_on_watch(&mut self) {
        self.unusual.get_or_insert_default().must_watch = true;
    }

    #[inline(always)]
    pub(super) fn wake(&mut self) {
        if let Some(slot) = self.goroutine.take() {
            slot.wake();
        }
        if self.unusual.is_some() {
            self.wake_unusual();
        }
    }

    #[inline(never)]
    fn wake_unusual(&mut self) {
        if let Some(unusual) = self.unusual.take() {
            drop(unusual.rearm);
            for waiter in unusual.first.iter().chain(&unusual.rest) {
                waiter.unpark();
            }
        }
    }
}
