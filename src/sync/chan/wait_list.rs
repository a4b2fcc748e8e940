//! The callers that are parked on one side of a channel, and which of them is served next.
//!
//! They are served in order of arrival, except that a goroutine on a [stuck](crate::runtime::stuck)
//! worker must not take what another waiter could use.
//!
//! - One that is known to be stuck is told to retry, as if it had not begun its operation yet.
//! - One that may get stuck later completes *revocably* if others wait on other threads. Until it
//!   runs, the monitor can give its result to a caller that was already waiting at that time. The
//!   two have then only changed places in the list, so values stay in order.
#![allow(unsafe_code)]

use std::{iter, mem};

use super::node::{Lent, Node, Nodes, Sleeper, Verdict};
use super::wakeups::Wakeups;
use crate::runtime::stuck::is_stuck;
use crate::runtime::{Waiter, worker_index};

pub(super) struct WaitList<T> {
    waiting: Nodes<T>,
    /// Completed revocably, oldest first, and not yet confirmed.
    completed: Nodes<T>,
    arrivals: u64,
    /// Whether one waiter can take over another's result.
    can_revoke: bool,
    /// Whether those who have waited since the list was last empty can get stuck separately.
    is_mixed: bool,
    /// Whether the latest search found nobody who was not stuck, and nobody has come since.
    all_stuck: bool,
    /// Whether the channel's watch is on, or is about to be.
    is_watched: bool,
}

impl<T> WaitList<T> {
    pub(super) fn new(can_revoke: bool) -> Self {
        Self {
            waiting: Nodes::EMPTY,
            completed: Nodes::EMPTY,
            arrivals: 0,
            can_revoke,
            is_mixed: false,
            all_stuck: false,
            is_watched: false,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.waiting.first.is_none()
    }

    /// Adds a waiter at the end or, if it was told to retry, at the front.
    ///
    /// # Safety
    ///
    /// `node` must be in no list, and `sleeper` get no more nodes than it was made for. Neither may
    /// be moved, dropped or borrowed mutably until the node is back. It is back when
    /// [`Sleeper::wait`] returns `arm` with a verdict other than `Revocable`, or else after
    /// [`confirm`](Self::confirm) or [`remove`](Self::remove).
    #[inline(always)]
    pub(super) unsafe fn push(
        &mut self,
        node: &Node<T>,
        sleeper: &Sleeper,
        arm: usize,
        is_retry: bool,
    ) {
        // SAFETY: the caller has the same duties.
        let node = unsafe { Lent::new(node, sleeper, arm) };
        let differs = |last: Lent<T>| last.waiter().worker() != node.waiter().worker();
        self.is_mixed = self
            .waiting
            .last
            .is_some_and(|last| self.is_mixed || differs(last));
        self.all_stuck = false;
        self.arrivals += 1;
        node.set_arrivals(self.arrivals);
        if is_retry {
            self.waiting.push_front(node);
        } else {
            self.waiting.push_back(node);
        }
    }

    /// Takes back the node of an operation that was not chosen.
    ///
    /// # Safety
    ///
    /// It must have been pushed on this list, and its sleeper decided for another node.
    #[inline]
    pub(super) unsafe fn remove(&mut self, node: &Node<T>) {
        // SAFETY: only the node that a sleeper is decided for can be in `completed`.
        unsafe { self.waiting.remove(node) };
    }

    /// Takes back a node that completed revocably, and returns whether its result stands.
    ///
    /// # Safety
    ///
    /// It must have been pushed on this list, and its verdict be `Revocable`.
    pub(super) unsafe fn confirm(&mut self, node: &Node<T>) -> bool {
        // SAFETY: it left `waiting` before it was decided.
        unsafe { self.completed.remove(node) }
    }

    /// Completes the next waiter's operation by calling `exchange` with its value. Returns whether
    /// there was one.
    #[inline(always)]
    pub(super) fn complete_next(
        &mut self,
        wakeups: &mut Wakeups,
        exchange: impl FnOnce(&mut Option<T>),
    ) -> bool {
        if self.is_empty() {
            return false;
        }
        if self.is_mixed {
            self.pass_over_stuck(wakeups);
        }
        let Some(node) = self.claim_first() else {
            return false;
        };
        node.with_value(exchange);
        if self.is_mixed && self.can_revoke && !self.is_empty() {
            self.complete_revocably(node, self.arrivals, wakeups);
        } else {
            wakeups.push(node.decide(Verdict::Done));
        }
        true
    }

    /// Completes every operation and leaves its value as it is, which is what a close does.
    pub(super) fn complete_all(&mut self, wakeups: &mut Wakeups) {
        let claimed = iter::from_fn(|| self.claim_first());
        wakeups.extend(claimed.map(|node| node.decide(Verdict::Done)));
    }

    /// Tells the stuck waiters at the front to retry, for a caller that can do without a partner.
    /// The caller's neighbours stay, since they run as soon as it waits.
    #[inline(always)]
    pub(super) fn dismiss_stuck(&mut self, wakeups: &mut Wakeups) {
        while let Some(first) = self.waiting.first
            && is_stuck(first.waiter())
            && first.waiter().worker() != worker_index()
        {
            self.dismiss(first, wakeups);
        }
    }

    /// Gives the results of goroutines that are `stuck` to waiters that are not. Returns whether
    /// any result is still revocable.
    pub(super) fn reassign(&mut self, stuck: fn(&Waiter) -> bool, wakeups: &mut Wakeups) -> bool {
        // A waiter that came too late for one result came too late for all older ones, so one pass
        // over the waiters serves all results if the newest goes first.
        let mut waiting = iter::successors(self.waiting.first, |node| node.next());
        for loser in iter::successors(self.completed.last, |node| node.previous()) {
            if !stuck(loser.waiter()) {
                continue;
            }
            let completed_at = loser.arrivals();
            let can_take_over = |node: &Lent<T>| {
                node.arrivals() <= completed_at && !stuck(node.waiter()) && node.claim()
            };
            let Some(winner) = waiting.find(can_take_over) else {
                break;
            };
            // Each iterator has read its next node already, so these two may leave their lists.
            self.completed.unlink(loser);
            self.waiting.unlink(winner);
            loser.with_value(|result| winner.with_value(|offer| mem::swap(result, offer)));
            self.complete_revocably(winner, completed_at, wakeups);
        }
        self.is_watched = self.completed.first.is_some();
        self.is_watched
    }

    #[inline(always)]
    fn claim_first(&mut self) -> Option<Lent<T>> {
        loop {
            let node = self.waiting.pop_front()?;
            if node.claim() {
                return Some(node);
            }
        }
    }

    #[inline(never)]
    fn complete_revocably(&mut self, node: Lent<T>, arrivals: u64, wakeups: &mut Wakeups) {
        let can_get_stuck = node.waiter().worker().is_some();
        if !can_get_stuck {
            return wakeups.push(node.decide(Verdict::Done));
        }
        node.set_arrivals(arrivals);
        self.completed.push_back(node);
        wakeups.must_watch |= !mem::replace(&mut self.is_watched, true);
        wakeups.push(node.decide(Verdict::Revocable));
    }

    /// Dismisses the stuck waiters at the front, if there is one behind them who is not stuck.
    #[inline(never)]
    fn pass_over_stuck(&mut self, wakeups: &mut Wakeups) {
        let nodes = |first| iter::successors(first, |node: &Lent<T>| node.next());
        if self.all_stuck
            && self
                .waiting
                .first
                .is_some_and(|node| is_stuck(node.waiter()))
        {
            return;
        }
        let stuck = nodes(self.waiting.first).position(|node| !is_stuck(node.waiter()));
        self.all_stuck = stuck.is_none();
        for node in nodes(self.waiting.first).take(stuck.unwrap_or(0)) {
            self.dismiss(node, wakeups);
        }
    }

    #[cold]
    fn dismiss(&mut self, node: Lent<T>, wakeups: &mut Wakeups) {
        self.waiting.unlink(node);
        if node.claim() {
            wakeups.push(node.decide(Verdict::Retry));
        }
    }
}
