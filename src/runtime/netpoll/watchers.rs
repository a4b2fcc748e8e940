//! The futures that wait for one thing, such as a direction of a socket.
//!
//! A future holds no lock while it is pending, so unlike parked callers any number can wait at
//! once. They are all woken together, and each tries again.

use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

/// Names one waiting party, so that its new waker replaces its old one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
    pub(crate) fn to_entry(self) -> Entry {
        Entry(self.id, self.waker.clone())
    }
}

/// A place in [`Watchers`]. Dropping it runs foreign code, so release a spin lock first.
#[derive(Debug)]
pub(crate) struct Entry(WatchId, Waker);

/// A set of wakers to keep under a lock. It allocates only for a second one.
#[derive(Debug, Default)]
#[must_use = "the futures wait until they are woken"]
pub(crate) struct Watchers {
    first: Option<Entry>,
    rest: Vec<Entry>,
}

impl Watchers {
    /// Returns the entry that `entry` replaces.
    #[must_use = "drop it after the lock"]
    pub(crate) fn insert(&mut self, entry: Entry) -> Option<Entry> {
        let replaced = self.remove(entry.0);
        match self.first {
            None => self.first = Some(entry),
            Some(_) => self.rest.push(entry),
        }
        replaced
    }

    #[must_use = "drop it after the lock"]
    pub(crate) fn remove(&mut self, id: WatchId) -> Option<Entry> {
        if let Some(removed) = self.first.take_if(|entry| entry.0 == id) {
            self.first = self.rest.pop();
            return Some(removed);
        }
        let at = self.rest.iter().position(|entry| entry.0 == id)?;
        Some(self.rest.swap_remove(at))
    }

    /// Empties the set. Wake the result after the lock is released.
    pub(crate) fn take(&mut self) -> Self {
        std::mem::take(self)
    }

    pub(crate) fn wake(self) {
        for Entry(_, waker) in self.first.into_iter().chain(self.rest) {
            // The caller may be a poller, which must survive another executor's panic. The panic
            // hook has reported it.
            let _ = panic::catch_unwind(AssertUnwindSafe(|| waker.wake()));
        }
    }
}
