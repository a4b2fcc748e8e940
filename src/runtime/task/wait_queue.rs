//! The queue of those who wait for one thing, to keep under a lock.
//!
//! No operation takes longer than the logarithm of its length, since any waiter may leave or come
//! back at any time, and a lone waiter costs no allocation.

use std::collections::BTreeMap;
use std::mem;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use super::park::Waiter;

/// Names a place in a [`WaitQueue`]. A later arrival has a greater ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// Waiters in the order of their keys. One that wakes and finds its key gone knows that it was
/// chosen.
///
/// An entry is a [`Waiter`], a waiter with what it asks for, or a [`Waker`]. Dropping one may run
/// foreign code, so release a spin lock first.
#[derive(Debug)]
pub(crate) struct WaitQueue<W = Waiter, K = Ticket> {
    /// `None` only if `rest` is empty too.
    first: Option<(K, W)>,
    rest: BTreeMap<K, W>,
    issued: u64,
}

impl<W, K: Copy + Ord> Default for WaitQueue<W, K> {
    fn default() -> Self {
        Self::new()
    }
}

impl<W, K: Copy + Ord> WaitQueue<W, K> {
    pub(crate) const fn new() -> Self {
        Self {
            first: None,
            rest: BTreeMap::new(),
            issued: 0,
        }
    }

    /// Puts a waiter in the place of its key, and returns the one that was there.
    #[inline]
    pub(crate) fn insert(&mut self, (key, waiter): (K, W)) -> Option<W> {
        match &mut self.first {
            None => {
                self.first = Some((key, waiter));
                None
            }
            Some((first, replaced)) if key == *first => Some(mem::replace(replaced, waiter)),
            Some(first) if key < first.0 => {
                let (second_key, second) = mem::replace(first, (key, waiter));
                self.rest.insert(second_key, second)
            }
            Some(_) => self.rest.insert(key, waiter),
        }
    }

    #[inline]
    pub(crate) fn pop(&mut self) -> Option<W> {
        let (_, waiter) = self.first.take()?;
        self.first = self.rest.pop_first();
        Some(waiter)
    }

    /// Gives up a place, and returns the waiter if the key still held one.
    pub(crate) fn remove(&mut self, key: K) -> Option<W> {
        if self.is_first(key) {
            self.pop()
        } else {
            self.rest.remove(&key)
        }
    }

    /// Who is next, without taking them from the queue.
    pub(crate) fn first(&self) -> Option<(K, &W)> {
        let (key, waiter) = self.first.as_ref()?;
        Some((*key, waiter))
    }

    pub(crate) fn is_first(&self, key: K) -> bool {
        self.first().is_some_and(|(first, _)| first == key)
    }

    pub(crate) fn contains(&self, key: K) -> bool {
        self.is_first(key) || self.rest.contains_key(&key)
    }

    pub(crate) fn get_mut(&mut self, key: K) -> Option<&mut W> {
        match &mut self.first {
            Some((first, waiter)) if *first == key => Some(waiter),
            _ => self.rest.get_mut(&key),
        }
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut W> {
        let first = self.first.iter_mut().map(|(_, waiter)| waiter);
        first.chain(self.rest.values_mut())
    }

    /// Empties the queue. The waiters can be woken after the lock is released.
    #[inline]
    #[must_use = "they wait until they are woken"]
    pub(crate) fn take(&mut self) -> Self {
        Self {
            first: self.first.take(),
            rest: mem::take(&mut self.rest),
            issued: self.issued,
        }
    }

    /// Hands over each waiter, in order.
    #[inline]
    pub(crate) fn for_each(self, mut f: impl FnMut(W)) {
        if let Some((_, first)) = self.first {
            f(first);
        }
        if !self.rest.is_empty() {
            self.rest.into_values().for_each(f);
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.first.is_none()
    }

    pub(crate) fn len(&self) -> usize {
        usize::from(self.first.is_some()) + self.rest.len()
    }
}

impl<W> WaitQueue<W> {
    pub(crate) fn push(&mut self, waiter: W) -> Ticket {
        self.enter(None, waiter)
    }

    /// Like [`push`](Self::push), but a waiter that has left returns to the place of its ticket.
    pub(crate) fn enter(&mut self, earlier: Option<Ticket>, waiter: W) -> Ticket {
        let ticket = earlier.unwrap_or_else(|| {
            self.issued += 1;
            self.latest()
        });
        self.insert((ticket, waiter));
        ticket
    }

    /// The ticket of the latest arrival.
    pub(crate) fn latest(&self) -> Ticket {
        Ticket(self.issued)
    }
}

/// The futures that wait for one thing, such as a direction of a socket.
///
/// A future holds no lock while it is pending, so unlike parked callers any number can wait at
/// once. They are all woken together, and each tries again.
pub(crate) type Watchers = WaitQueue<Waker, WatchId>;

impl Watchers {
    pub(crate) fn wake(self) {
        // The caller may be a poller, which must survive another executor's panic. The panic hook
        // has reported it.
        self.for_each(|waker| mem::forget(panic::catch_unwind(AssertUnwindSafe(|| waker.wake()))));
    }
}

/// Names one future among [`Watchers`], so that its new waker replaces its old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct WatchId(u64);

impl WatchId {
    pub(crate) fn unique() -> Self {
        // `Relaxed`: the numbers only have to differ.
        static ISSUED: AtomicU64 = AtomicU64::new(0);
        Self(ISSUED.fetch_add(1, Relaxed))
    }
}

/// Whom to wake if a poll returns `Pending`.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Watcher<'a> {
    pub(crate) id: WatchId,
    pub(crate) waker: &'a Waker,
}

impl Watcher<'_> {
    /// Clones the waker, which runs foreign code, so call it before taking a spin lock.
    pub(crate) fn to_entry(self) -> (WatchId, Waker) {
        (self.id, self.waker.clone())
    }
}
