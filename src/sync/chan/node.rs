//! A parked caller's records, which live on its stack, and the linked list that holds them.
//!
//! A parked caller has one [`Sleeper`], and a [`Node`] for each operation that it offers.
//!
//! - A node in a list belongs to whoever has that list, which is under the channel's lock.
//! - The first to claim a sleeper decides how its wait ends. The others drop their nodes from their
//!   lists and look further.
//! - Storing the verdict is the claimant's last use of node and sleeper, since the caller may
//!   return without taking the channel's lock again. [`Verdict::Revocable`] is the exception.
#![allow(unsafe_code)]

use std::mem;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::runtime::primitives::{AtomicBool, AtomicUsize, UnsafeCell};
use crate::runtime::{WaitReason, Waiter, park};

const UNDECIDED: usize = usize::MAX;
/// The low bits of a decision hold the verdict, and the others the arm.
const VERDICT_BITS: u32 = 2;

/// How a wait ended.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Verdict {
    /// The operation is complete.
    Done,
    /// It is complete unless another waiter has had it since. The node is still in a list, and the
    /// caller must ask [`WaitList::confirm`](super::wait_list::WaitList::confirm).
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
}

impl Sleeper {
    #[inline]
    pub(super) fn new(nodes: usize) -> Self {
        Self {
            claimed: (nodes > 1).then(|| AtomicBool::new(false)),
            waiter: Waiter::current(),
            decision: AtomicUsize::new(UNDECIDED),
        }
    }

    /// Parks until it is claimed, and returns the verdict and the `arm` of the node that it is for.
    #[inline(always)]
    pub(super) fn wait(&self, reason: WaitReason) -> (Verdict, usize) {
        loop {
            // Acquire pairs with the store in `Lent::decide`.
            let decision = self.decision.load(Acquire);
            if decision != UNDECIDED {
                let verdict = match decision % (1 << VERDICT_BITS) {
                    bits if bits == Verdict::Done as usize => Verdict::Done,
                    bits if bits == Verdict::Revocable as usize => Verdict::Revocable,
                    _ => Verdict::Retry,
                };
                return (verdict, decision >> VERDICT_BITS);
            }
            park(reason);
        }
    }
}

/// One operation's place in a list, and the value on its way in or out.
pub(super) struct Node<T>(UnsafeCell<Entry<T>>);

struct Entry<T> {
    value: Option<T>,
    /// The sleeper and its number for this operation, from when the node is first lent.
    owner: (NonNull<Sleeper>, usize),
    /// The list's count of arrivals when the node came, or when its operation was completed.
    arrivals: u64,
    is_linked: bool,
    previous: Option<Lent<T>>,
    next: Option<Lent<T>>,
}

impl<T> Node<T> {
    #[inline]
    pub(super) fn new() -> Self {
        Self(UnsafeCell::new(Entry {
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
/// `wait_list.rs` alone handles these. It uses one only under the channel's lock, and never after
/// [`decide`](Self::decide) has let the caller go. The safe methods below rely on that.
pub(super) struct Lent<T>(NonNull<Node<T>>);

impl<T> Clone for Lent<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Lent<T> {}

impl<T> Lent<T> {
    /// # Safety
    ///
    /// As for [`WaitList::push`](super::wait_list::WaitList::push).
    #[inline]
    pub(super) unsafe fn new(node: &Node<T>, sleeper: &Sleeper, arm: usize) -> Self {
        let lent = Self(NonNull::from(node));
        lent.edit(|entry| entry.owner = (NonNull::from(sleeper), arm));
        lent
    }

    #[inline]
    fn edit<R>(self, f: impl FnOnce(&mut Entry<T>) -> R) -> R {
        // SAFETY: the node is alive for as long as it is lent.
        let node = unsafe { self.0.as_ref() };
        // SAFETY: only the holder of the channel's lock reaches it, and no `f` edits it again.
        node.0.with_mut(|entry| f(unsafe { &mut *entry }))
    }

    #[inline]
    fn sleeper(&self) -> &Sleeper {
        // SAFETY: `new` set the pointer, and a sleeper is lent for as long as its nodes are.
        unsafe { self.edit(|entry| entry.owner.0).as_ref() }
    }

    #[inline]
    pub(super) fn waiter(&self) -> &Waiter {
        &self.sleeper().waiter
    }

    #[inline]
    pub(super) fn with_value(self, f: impl FnOnce(&mut Option<T>)) {
        self.edit(|entry| f(&mut entry.value));
    }

    pub(super) fn arrivals(self) -> u64 {
        self.edit(|entry| entry.arrivals)
    }

    #[inline]
    pub(super) fn set_arrivals(self, count: u64) {
        self.edit(|entry| entry.arrivals = count);
    }

    pub(super) fn next(self) -> Option<Self> {
        self.edit(|entry| entry.next)
    }

    pub(super) fn previous(self) -> Option<Self> {
        self.edit(|entry| entry.previous)
    }

    /// Returns whether the caller is the first to claim the sleeper, and so must decide.
    #[inline]
    pub(super) fn claim(self) -> bool {
        // Relaxed: the swap only picks a winner. What the winner reads came through the lock.
        let claimed = self.sleeper().claimed.as_ref();
        claimed.is_none_or(|claimed| !claimed.swap(true, Relaxed))
    }

    /// Ends the wait, and returns whom to wake once the lock is released.
    #[inline(always)]
    pub(super) fn decide(self, verdict: Verdict) -> Waiter {
        let decision = self.edit(|entry| entry.owner.1) << VERDICT_BITS | verdict as usize;
        let waiter = self.waiter().clone();
        // Release pairs with the load in `Sleeper::wait`.
        self.sleeper().decision.store(decision, Release);
        waiter
    }
}

/// A doubly linked list of lent nodes.
pub(super) struct Nodes<T> {
    pub(super) first: Option<Lent<T>>,
    pub(super) last: Option<Lent<T>>,
}

// SAFETY: the list hands out its nodes' values, which are `Send`, and their waiters, which are too.
unsafe impl<T: Send> Send for Nodes<T> {}

impl<T> Nodes<T> {
    pub(super) const EMPTY: Self = Self {
        first: None,
        last: None,
    };

    #[inline]
    pub(super) fn push_back(&mut self, node: Lent<T>) {
        self.link(self.last, node, None);
    }

    pub(super) fn push_front(&mut self, node: Lent<T>) {
        self.link(None, node, self.first);
    }

    #[inline]
    pub(super) fn pop_front(&mut self) -> Option<Lent<T>> {
        let first = self.first?;
        self.unlink(first);
        Some(first)
    }

    /// Takes `node` out, and returns whether it was in.
    ///
    /// # Safety
    ///
    /// It must be in no other list.
    #[inline]
    pub(super) unsafe fn remove(&mut self, node: &Node<T>) -> bool {
        self.unlink(Lent(NonNull::from(node)))
    }

    /// Like [`remove`](Self::remove), for a node that was reached through this list.
    #[inline]
    pub(super) fn unlink(&mut self, node: Lent<T>) -> bool {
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
