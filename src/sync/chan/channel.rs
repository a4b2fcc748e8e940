//! What the handles of one channel share, and a single send or receive on it.
//!
//! This file and `select.rs` alone lend nodes to wait lists. Each takes all of them back before it
//! returns, and cannot unwind in between. The stack of a parked goroutine is never freed.
#![allow(unsafe_code)]

use std::sync::{Arc, Weak};
use std::{fmt, process};

use scopeguard::ScopeGuard;

use super::backlog::Patience;
use super::lock::{Guarded, Key};
use super::node::{Node, Sleeper, Verdict};
use super::schedule::Schedule;
use super::state::{Side, State};
use super::wakeups::Wakeups;
use crate::runtime::sim::Origin;
use crate::runtime::stuck::{Reassign, Watch, is_stuck};
use crate::runtime::{WaitReason, Waiter, maybe_yield, poll_failed, poll_succeeded, send_failed};

/// What the handles of one channel share. It is always in an `Arc`.
pub struct Channel<T> {
    /// It comes first, so that it is dropped while the state is still whole.
    watch: Watch,
    pub(super) state: Guarded<State<T>>,
}

impl<T: Send> Channel<T> {
    pub(super) fn new(capacity: usize) -> Arc<Self> {
        Arc::new(Self::with_state(State::new(capacity, None), Origin::here()))
    }

    /// One that is never sent on or closed.
    pub(super) fn nil() -> Arc<Self> {
        Arc::new(Self::with_state(State::new(0, None), Origin::ANYWHERE))
    }

    /// An unbuffered channel that the clock sends on.
    pub(super) fn scheduled(schedule: impl FnOnce(&Weak<Self>) -> Schedule<T>) -> Arc<Self> {
        Arc::new_cyclic(|this| {
            Self::with_state(
                State::new(0, Some(Box::new(schedule(this)))),
                Origin::here(),
            )
        })
    }

    fn with_state(state: State<T>, origin: Origin) -> Self {
        Self {
            watch: Watch::default(),
            state: Guarded::new(state, origin),
        }
    }
}

impl<T> Channel<T> {
    /// Calls `change` under the lock, and then wakes whom it has named.
    #[inline(always)]
    pub(super) fn update<R>(&self, change: impl FnOnce(&mut State<T>, &mut Wakeups) -> R) -> R {
        let mut wakeups = Wakeups::default();
        let result = self.state.with(
            #[inline(always)]
            |state| change(state, &mut wakeups),
        );
        self.wake(&wakeups);
        result
    }

    /// The lock must not be held.
    #[inline(always)]
    pub(super) fn wake(&self, wakeups: &Wakeups) {
        if wakeups.must_watch {
            // SAFETY: the constructors put each channel in an `Arc` that nothing moves it out of,
            // and need `T: Send`. The watch is the first field to be dropped.
            unsafe { self.watch.turn_on(self) };
        }
        wakeups.wake();
    }

    /// Sends from `slot` or receives into it, unless that would block. Returns whether it is done.
    #[inline]
    pub(super) fn try_exchange(&self, side: Side, slot: &mut Option<T>) -> bool {
        self.state.lock().check_origin();
        let is_done = self.update(
            #[inline(always)]
            |state, wakeups| state.attempt(side, slot, wakeups),
        );
        // On a closed channel no value has moved, and a loop that waits for one must still yield.
        if slot.is_some() == (side == Side::Recv) {
            poll_succeeded();
        } else {
            side.poll_failed();
        }
        is_done
    }

    /// Sends from `slot` or receives into it. A close leaves the slot as it was.
    #[inline(always)]
    pub(super) fn exchange(&self, side: Side, slot: &mut Option<T>, reason: WaitReason) {
        self.state.lock().check_origin();
        let (mut patience, mut is_retry) = (Patience::default(), false);
        loop {
            let (mut key, mut wakeups) = (self.state.lock().acquire(), Wakeups::default());
            if self.state.open(
                &mut key,
                #[inline(always)]
                |state| state.attempt(side, slot, &mut wakeups),
            ) {
                drop(key);
                self.wake(&wakeups);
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
        self.state.open(&mut key, |state| state.expect_waiter());
        let (sleeper, mut node) = (Sleeper::new(1), Node::new());
        node.swap_value(slot);
        let is_done = without_unwinding(
            #[inline(always)]
            || {
                self.state.open(
                    &mut key,
                    #[inline(always)]
                    |state| {
                        // SAFETY: the node is new, and both are left alone until it is back, below.
                        unsafe { state.waiters(side).push(&node, &sleeper, 0, is_retry) };
                        if side == Side::Send {
                            state.wake_pending_receiver(wakeups);
                        }
                    },
                );
                drop(key);
                wakeups.wake();
                // SAFETY: the node was pushed on this side, and is the sleeper's only one.
                unsafe { self.settle(side, &node, sleeper.wait(reason).0) }
            },
        );
        node.swap_value(slot);
        is_done
    }

    /// Takes back the node that a wait was decided for. Returns whether its operation is complete.
    ///
    /// # Safety
    ///
    /// `node` must have been pushed on this `side`, and have had this `verdict`.
    #[inline(always)]
    pub(super) unsafe fn settle(&self, side: Side, node: &Node<T>, verdict: Verdict) -> bool {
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

impl Side {
    /// Tells the scheduler that an operation which cannot wait moved no value.
    #[inline]
    pub(super) fn poll_failed(self) {
        match self {
            Self::Send => send_failed(),
            Self::Recv => poll_failed(),
        }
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
