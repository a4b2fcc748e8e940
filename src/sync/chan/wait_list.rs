//! The callers that are parked on one side of a channel, and which of them is served next.
//!
//! They are served in order of arrival, except that a goroutine on a [stuck](crate::runtime::stuck)
//! worker must not take what another waiter could use.
//!
//! - One that is known to be stuck is told to retry, as if it had not begun its operation yet.
//! - One that may get stuck later completes *revocably* if others wait on other threads. Until it
//!   runs, the monitor can give its result to a caller that was already waiting at that time. The
//!   two have then only changed places in the list, so values stay in order.
//!
//! A parked caller has one [`Sleeper`], and a [`WaitNode`] for each operation that it offers. They
//! live on its stack.
//!
//! - A node in a list belongs to whoever has that list, which is under the channel's lock.
//! - The first to claim a sleeper decides how its wait ends. The others drop their nodes from their
//!   lists and look further.
//! - Storing the verdict is the claimant's last use of node and sleeper, since the caller may
//!   return without taking the channel's lock again. [`Verdict::Revocable`] is the exception.
#![allow(unsafe_code)]

use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::{iter, mem};

use super::channel::Wakeups;
use crate::runtime::primitives::{AtomicBool, AtomicUsize, UnsafeCell};
use crate::runtime::stuck::is_stuck;
use crate::runtime::{WaitReason, Waiter, park, worker_index};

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
    pub(super) unsafe fn push(&mut self, node: &WaitNode<T>, (sleeper, arm): NodeOwner<'_>) {
        let node = Lent(NonNull::from(node));
        node.edit(|entry| entry.owner = (NonNull::from(sleeper), arm));
        self.is_mixed = match self.waiting.last {
            Some(last) => self.is_mixed || last.waiter().worker() != sleeper.waiter.worker(),
            None => false,
        };
        self.all_stuck = false;
        self.arrivals += 1;
        node.set_arrivals(self.arrivals);
        if sleeper.is_retry {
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
    pub(super) unsafe fn remove(&mut self, node: &WaitNode<T>) {
        // Only the node that a sleeper is decided for can be in `completed`.
        self.waiting.unlink(Lent(NonNull::from(node)));
    }

    /// Takes back a node that completed revocably, and returns whether its result stands.
    ///
    /// # Safety
    ///
    /// It must have been pushed on this list, and its verdict be `Revocable`.
    pub(super) unsafe fn confirm(&mut self, node: &WaitNode<T>) -> bool {
        // It left `waiting` before it was decided.
        self.completed.unlink(Lent(NonNull::from(node)))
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
            node.decide(Verdict::Done, wakeups);
        }
        true
    }

    /// Completes every operation and leaves its value as it is, which is what a close does.
    pub(super) fn complete_all(&mut self, wakeups: &mut Wakeups) {
        while let Some(node) = self.claim_first() {
            node.decide(Verdict::Done, wakeups);
        }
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
            let node = self.waiting.first?;
            self.waiting.unlink(node);
            if node.claim() && !node.waiter().has_crashed() {
                return Some(node);
            }
        }
    }

    #[inline(never)]
    fn complete_revocably(&mut self, node: Lent<T>, arrivals: u64, wakeups: &mut Wakeups) {
        let can_get_stuck = node.waiter().worker().is_some();
        if !can_get_stuck {
            return node.decide(Verdict::Done, wakeups);
        }
        node.set_arrivals(arrivals);
        self.completed.push_back(node);
        if !self.is_watched {
            self.is_watched = true;
            wakeups.turn_on_watch();
        }
        node.decide(Verdict::Revocable, wakeups);
    }

    /// Dismisses the stuck waiters at the front, if there is one behind them who is not stuck.
    #[inline(never)]
    fn pass_over_stuck(&mut self, wakeups: &mut Wakeups) {
        let nodes = |first| iter::successors(first, |node: &Lent<T>| node.next());
        if self.all_stuck
            && let Some(first) = self.waiting.first
            && is_stuck(first.waiter())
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
            node.decide(Verdict::Retry, wakeups);
        }
    }
}

const UNDECIDED: usize = usize::MAX;
/// The low bits of a decision hold the verdict, and the others the arm.
const VERDICT_BITS: u32 = 2;

/// How a wait ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The operation is complete.
    Done,
    /// It is complete unless another waiter has had it since. The node is still in a list, and the
    /// caller must ask [`WaitList::confirm`].
    Revocable,
    /// Nothing was exchanged, and the caller must start over.
    Retry,
}

/// A caller that waits for one of its operations to be completed.
pub(super) struct Sleeper {
    /// `None` with a single node, whose channel's lock is enough to decide who claims it.
    claimed: Option<AtomicBool>,
    /// It is never a future's, so it may be cloned under a spin lock.
    waiter: Waiter,
    decision: AtomicUsize,
    is_retry: bool,
}

/// The sleeper that a node belongs to, and its number for the node's operation.
pub(super) type NodeOwner<'a> = (&'a Sleeper, usize);

impl Sleeper {
    #[inline]
    pub(super) fn new(nodes: usize, is_retry: bool) -> Self {
        Self {
            claimed: (nodes > 1).then(|| AtomicBool::new(false)),
            waiter: Waiter::current(),
            decision: AtomicUsize::new(UNDECIDED),
            is_retry,
        }
    }

    /// Parks until it is claimed, and returns the verdict and the `arm` of the node that it is for.
    #[inline(always)]
    pub(super) fn wait(&self, reason: WaitReason) -> (Verdict, usize) {
        loop {
            // Acquire pairs with the store in `Lent::decide`.
            let decision = self.decision.load(Acquire);
            let verdict = match decision % (1 << VERDICT_BITS) {
                bits if bits == Verdict::Done as usize => Verdict::Done,
                bits if bits == Verdict::Revocable as usize => Verdict::Revocable,
                bits if bits == Verdict::Retry as usize => Verdict::Retry,
                _ => {
                    park(reason);
                    continue;
                }
            };
            return (verdict, decision >> VERDICT_BITS);
        }
    }
}

/// One operation's place in a list, and the value on its way in or out.
pub(super) struct WaitNode<T>(UnsafeCell<NodeFields<T>>);

struct NodeFields<T> {
    value: Option<T>,
    /// Its [`NodeOwner`], from when the node is first lent.
    owner: (NonNull<Sleeper>, usize),
    /// The list's count of arrivals when the node came, or when its operation was completed.
    arrivals: u64,
    is_linked: bool,
    previous: Option<Lent<T>>,
    next: Option<Lent<T>>,
}

impl<T> WaitNode<T> {
    #[inline]
    pub(super) fn new() -> Self {
        Self(UnsafeCell::new(NodeFields {
            value: None,
            owner: (NonNull::dangling(), 0),
            arrivals: 0,
            is_linked: false,
            previous: None,
            next: None,
        }))
    }

    #[inline]
    pub(super) fn swap_value(&mut self, value: &mut Option<T>) {
        Lent(NonNull::from(self)).edit(|entry| mem::swap(&mut entry.value, value));
    }
}

/// A node that its caller has lent to a wait list.
///
/// [`WaitList`] alone handles these. It uses one only under the channel's lock, and never after
/// [`decide`](Self::decide) has let the caller go. The safe methods below rely on that.
struct Lent<T>(NonNull<WaitNode<T>>);

impl<T> Clone for Lent<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Lent<T> {}

impl<T> Lent<T> {
    #[inline]
    fn edit<R>(self, f: impl FnOnce(&mut NodeFields<T>) -> R) -> R {
        // SAFETY: the node is alive for as long as it is lent.
        let node = unsafe { self.0.as_ref() };
        // SAFETY: only the holder of the channel's lock reaches it, and no `f` edits it again.
        node.0.with_mut(|entry| f(unsafe { &mut *entry }))
    }

    #[inline]
    fn sleeper(&self) -> &Sleeper {
        // SAFETY: `push` set the pointer, and a sleeper is lent for as long as its nodes are.
        unsafe { self.edit(|entry| entry.owner.0).as_ref() }
    }

    #[inline]
    fn waiter(&self) -> &Waiter {
        &self.sleeper().waiter
    }

    #[inline]
    fn with_value(self, f: impl FnOnce(&mut Option<T>)) {
        self.edit(|entry| f(&mut entry.value));
    }

    fn arrivals(self) -> u64 {
        self.edit(|entry| entry.arrivals)
    }

    #[inline]
    fn set_arrivals(self, count: u64) {
        self.edit(|entry| entry.arrivals = count);
    }

    fn next(self) -> Option<Self> {
        self.edit(|entry| entry.next)
    }

    fn previous(self) -> Option<Self> {
        self.edit(|entry| entry.previous)
    }

    /// Returns whether the caller is the first to claim the sleeper, and so must decide.
    #[inline]
    fn claim(self) -> bool {
        // Relaxed: the swap only picks a winner. What the winner reads came through the lock.
        let claimed = self.sleeper().claimed.as_ref();
        claimed.is_none_or(|claimed| !claimed.swap(true, Relaxed))
    }

    /// Ends the wait, and notes whom to wake once the lock is released.
    #[inline(always)]
    fn decide(self, verdict: Verdict, wakeups: &mut Wakeups) {
        let decision = self.edit(|entry| entry.owner.1) << VERDICT_BITS | verdict as usize;
        let sleeper = self.sleeper();
        wakeups.push_parked(&sleeper.waiter);
        // Release pairs with the load in `Sleeper::wait`.
        sleeper.decision.store(decision, Release);
    }
}

/// A doubly linked list of lent nodes.
struct Nodes<T> {
    first: Option<Lent<T>>,
    last: Option<Lent<T>>,
}

// SAFETY: the list hands out its nodes' values, which are `Send`, and their waiters, which are too.
unsafe impl<T: Send> Send for Nodes<T> {}

impl<T> Nodes<T> {
    const EMPTY: Self = Self {
        first: None,
        last: None,
    };

    #[inline]
    fn push_back(&mut self, node: Lent<T>) {
        self.link(self.last, node, None);
    }

    fn push_front(&mut self, node: Lent<T>) {
        self.link(None, node, self.first);
    }

    /// Takes out a node that is in this list or in none, and returns whether it was in.
    #[inline]
    fn unlink(&mut self, node: Lent<T>) -> bool {
        let (was_linked, previous, next) =
            node.edit(|entry| (mem::take(&mut entry.is_linked), entry.previous, entry.next));
        if was_linked {
            self.set_next(previous, next);
            self.set_previous(next, previous);
        }
        was_linked
    }

    #[inline]
    fn link(&mut self, previous: Option<Lent<T>>, node: Lent<T>, next: Option<Lent<T>>) {
        node.edit(|entry| (entry.is_linked, entry.previous, entry.next) = (true, previous, next));
        self.set_next(previous, Some(node));
        self.set_previous(next, Some(node));
    }

    #[inline]
    fn set_next(&mut self, of: Option<Lent<T>>, next: Option<Lent<T>>) {
        match of {
            Some(node) => node.edit(|entry| entry.next = next),
            None => self.first = next,
        }
    }

    #[inline]
    fn set_previous(&mut self, of: Option<Lent<T>>, previous: Option<Lent<T>>) {
        match of {
            Some(node) => node.edit(|entry| entry.previous = previous),
            None => self.last = previous,
        }
    }
}
