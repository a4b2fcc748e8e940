//! The callers that are parked on one side of a channel, linked through their own stacks.
//!
//! A parked caller has one [`Sleeper`], and a [`Node`] in a list for each operation that it offers.
//!
//! - A node in a list belongs to whoever has that list, which is under the channel's lock.
//! - The first to claim a sleeper completes that node's operation. The others drop theirs from
//!   the list and look further.
//! - Storing `chosen` is the claimant's last touch of node and sleeper: the caller may return as
//!   soon as it sees the store, without taking that channel's lock again.
#![allow(unsafe_code)]

use std::mem;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use crate::runtime::primitives::{AtomicBool, AtomicUsize, UnsafeCell};
use crate::runtime::{WaitReason, Waiter, park};

const UNDECIDED: usize = usize::MAX;

/// A caller that waits for one of its operations to be completed.
pub(super) struct Sleeper {
    /// `None` with a single node, whose channel's lock is enough to decide who claims it.
    claimed: Option<AtomicBool>,
    /// The claimant takes it, to wake the caller when the sleeper may be gone.
    waiter: UnsafeCell<Option<Waiter>>,
    chosen: AtomicUsize,
}

impl Sleeper {
    #[inline]
    pub(super) fn new(nodes: usize) -> Self {
        Self {
            claimed: (nodes > 1).then(|| AtomicBool::new(false)),
            waiter: UnsafeCell::new(Some(Waiter::current())),
            chosen: AtomicUsize::new(UNDECIDED),
        }
    }

    /// Parks until an operation is complete, and returns the `arm` that it was pushed with.
    #[inline(always)]
    pub(super) fn wait(&self, reason: WaitReason) -> usize {
        loop {
            park(reason);
            // Acquire pairs with the store in `complete_first`.
            match self.chosen.load(Acquire) {
                UNDECIDED => {}
                arm => return arm,
            }
        }
    }

    #[inline]
    fn claim(&self) -> bool {
        // Relaxed: the swap only picks a winner. What the winner reads came through the lock.
        self.claimed
            .as_ref()
            .is_none_or(|claimed| !claimed.swap(true, Relaxed))
    }
}

type Link<T> = Option<NonNull<Node<T>>>;

/// One operation's place in a list, and the value on its way in or out.
pub(super) struct Node<T>(UnsafeCell<Entry<T>>);

struct Entry<T> {
    value: Option<T>,
    /// The sleeper and its number for this operation, exactly while the node is in a list.
    owner: Option<(NonNull<Sleeper>, usize)>,
    previous: Link<T>,
    next: Link<T>,
}

impl<T> Node<T> {
    #[inline]
    pub(super) fn new() -> Self {
        Self(UnsafeCell::new(Entry {
            value: None,
            owner: None,
            previous: None,
            next: None,
        }))
    }

    #[inline]
    pub(super) fn swap_value(&mut self, value: &mut Option<T>) {
        // SAFETY: a node that can be borrowed mutably is in no list, as `push` requires.
        unsafe {
            edit(NonNull::from(self), |entry| {
                mem::swap(&mut entry.value, value)
            })
        }
    }
}

/// # Safety
///
/// The node must be alive, and the caller's alone while `f` runs.
#[inline]
unsafe fn edit<T, R>(node: NonNull<Node<T>>, f: impl FnOnce(&mut Entry<T>) -> R) -> R {
    // SAFETY: the caller vouches that it is alive.
    let node = unsafe { node.as_ref() };
    // SAFETY: the caller vouches that nobody else is using it.
    node.0.with_mut(|entry| f(unsafe { &mut *entry }))
}

/// Nodes in order of arrival.
pub(super) struct WaitList<T> {
    first: Link<T>,
    last: Link<T>,
}

// SAFETY: the list hands out its nodes' values, which are `Send`, and their waiters, which are too.
unsafe impl<T: Send> Send for WaitList<T> {}

impl<T> WaitList<T> {
    pub(super) fn new() -> Self {
        Self {
            first: None,
            last: None,
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    /// # Safety
    ///
    /// `node` must be in no list, and `sleeper` get no more nodes than it was made for. Neither may
    /// be moved, dropped or borrowed mutably until [`Sleeper::wait`] has returned `arm` or
    /// [`remove`](Self::remove) has been called for the node.
    #[inline]
    pub(super) unsafe fn push(&mut self, node: &Node<T>, sleeper: &Sleeper, arm: usize) {
        let node = NonNull::from(node);
        let previous = self.last.replace(node);
        self.edit(node, |entry| {
            entry.owner = Some((NonNull::from(sleeper), arm));
            (entry.previous, entry.next) = (previous, None);
        });
        self.set_next(previous, Some(node));
    }

    /// Takes `node` out, unless it is out already.
    ///
    /// # Safety
    ///
    /// It must be in no other list.
    #[inline]
    pub(super) unsafe fn remove(&mut self, node: &Node<T>) {
        self.unlink(NonNull::from(node));
    }

    /// Completes the operation that has waited longest by calling `exchange` with its value, and
    /// returns whom to wake once the lock is released.
    #[inline]
    pub(super) fn complete_first(
        &mut self,
        exchange: impl FnOnce(&mut Option<T>),
    ) -> Option<Waiter> {
        loop {
            let node = self.first?;
            let (sleeper, arm) = self.unlink(node)?;
            // SAFETY: its caller waits for the store below or, if another claims it, for this list.
            let sleeper = unsafe { sleeper.as_ref() };
            if sleeper.claim() {
                self.edit(node, |entry| exchange(&mut entry.value));
                // SAFETY: only the claimant touches `waiter`.
                let waiter = sleeper
                    .waiter
                    .with_mut(|waiter| unsafe { (*waiter).take() });
                // Release pairs with the load in `Sleeper::wait`.
                sleeper.chosen.store(arm, Release);
                return waiter;
            }
        }
    }

    #[inline]
    fn unlink(&mut self, node: NonNull<Node<T>>) -> Option<(NonNull<Sleeper>, usize)> {
        let (owner, previous, next) = self.edit(node, |entry| {
            Some((entry.owner.take()?, entry.previous, entry.next))
        })?;
        self.set_next(previous, next);
        match next {
            Some(next) => self.edit(next, |entry| entry.previous = previous),
            None => self.last = previous,
        }
        Some(owner)
    }

    #[inline]
    fn set_next(&mut self, of: Link<T>, next: Link<T>) {
        match of {
            Some(node) => self.edit(node, |entry| entry.next = next),
            None => self.first = next,
        }
    }

    /// `node` is always one that was given to `push` on this list, and that its caller still lends.
    #[inline]
    fn edit<R>(&mut self, node: NonNull<Node<T>>, f: impl FnOnce(&mut Entry<T>) -> R) -> R {
        // SAFETY: such a node is alive, and reached only through the list, which is borrowed.
        unsafe { edit(node, f) }
    }
}
