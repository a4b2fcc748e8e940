//! How work reaches a worker from other threads, at the cost of a system call only if it sleeps.
//!
//! ```text
//! EMPTY ── push ──▶ NOTIFIED ── collect, leaving nothing ──▶ EMPTY
//! EMPTY ── fall_asleep ──▶ ASLEEP ── wake_up ──▶ EMPTY
//!                          ASLEEP ── push, whose caller wakes the poller ──▶ NOTIFIED
//! ```
//!
//! The state enters and leaves `NOTIFIED` only under the lock, so it is `NOTIFIED` whenever there
//! is work. Goroutines that have not started wait here even if their own worker spawned them, so
//! that other threads can take them away.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use super::site::Site;
use crate::runtime::primitives::{AtomicU8, Mutex};
use crate::runtime::stack::Reservation;
use crate::runtime::task::cell::Task;
use crate::runtime::task::future::Spawned;
use crate::runtime::task::goroutine::Identity;
use crate::runtime::task::slot::TaskSlot;
use crate::runtime::task::trace::TraceSink;

const EMPTY: u8 = 0;
const NOTIFIED: u8 = 1;
const ASLEEP: u8 = 2;

/// Room that an empty queue keeps after a burst.
const KEPT_CAPACITY: usize = 4096;

/// What a goroutine runs.
pub(crate) enum Body {
    Closure(Task<'static>),
    Future(Box<dyn Spawned>),
}

/// Whether a goroutine may still change worker before it starts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Affinity {
    /// It may not.
    Pinned,
    /// It may, if it would otherwise have to wait.
    Movable,
    /// Like `Movable`. It is also sent on if, when it is about to start, its site is no longer light
    /// or has more than so many live goroutines on this worker.
    WhileLight { max_live: u8 },
}

/// A goroutine that has not started.
pub(crate) struct Unstarted {
    pub(crate) identity: Identity,
    pub(crate) body: Body,
    pub(crate) stack: Reservation,
    pub(crate) site: Site,
    pub(crate) affinity: Affinity,
}

#[derive(Default)]
pub(super) struct Work {
    pub(super) woken: Vec<&'static TaskSlot>,
    pinned: VecDeque<Unstarted>,
    pub(super) movable: VecDeque<Unstarted>,
    /// Requests for the stack traces of the worker's goroutines.
    pub(super) trace_sinks: Vec<TraceSink>,
}

impl Work {
    #[inline]
    pub(super) fn push_unstarted(&mut self, goroutine: Unstarted) {
        match goroutine.affinity {
            Affinity::Pinned => self.pinned.push_back(goroutine),
            _ => self.movable.push_back(goroutine),
        }
    }

    /// Takes the unstarted goroutine that was spawned first.
    #[inline]
    pub(super) fn pop_unstarted(&mut self) -> Option<Unstarted> {
        let age = |queue: &VecDeque<Unstarted>| queue.front().map_or(u64::MAX, |g| g.identity.id);
        let queue = if age(&self.pinned) < age(&self.movable) {
            &mut self.pinned
        } else {
            &mut self.movable
        };
        let goroutine = queue.pop_front()?;
        if queue.is_empty() {
            queue.shrink_to(KEPT_CAPACITY);
        }
        Some(goroutine)
    }

    pub(super) fn unstarted(&self) -> impl Iterator<Item = &Unstarted> {
        self.pinned.iter().chain(&self.movable)
    }

    #[inline]
    pub(super) fn unstarted_count(&self) -> usize {
        self.pinned.len() + self.movable.len()
    }

    #[inline]
    fn is_empty(&self) -> bool {
        self.woken.is_empty() && self.unstarted_count() == 0 && self.trace_sinks.is_empty()
    }
}

pub(super) struct RemoteQueue {
    state: AtomicU8,
    work: Mutex<Work>,
}

impl RemoteQueue {
    pub(super) fn new() -> Self {
        Self {
            state: AtomicU8::new(EMPTY),
            work: Mutex::default(),
        }
    }

    /// Adds work, and returns whether the caller must wake the worker's poller.
    #[inline(always)]
    #[must_use]
    pub(super) fn push(&self, add: impl FnOnce(&mut Work)) -> bool {
        let mut work = self.work.lock();
        add(&mut work);
        !self.is_notified() && self.state.swap(NOTIFIED, SeqCst) == ASLEEP
    }

    /// Lets the worker take what it wants of its work, if it has any.
    #[inline]
    pub(super) fn collect<R>(&self, take: impl FnOnce(&mut Work) -> R) -> Option<R> {
        if !self.is_notified() {
            return None;
        }
        let mut work = self.work.lock();
        let taken = take(&mut work);
        if work.is_empty() {
            // Relaxed: the lock orders this before the next `push`.
            self.state.store(EMPTY, Relaxed);
        }
        Some(taken)
    }

    /// Lets another thread look at the work, or take some away.
    pub(super) fn inspect<R>(&self, f: impl FnOnce(&mut Work) -> R) -> R {
        f(&mut self.work.lock())
    }

    #[inline]
    pub(super) fn is_notified(&self) -> bool {
        // Relaxed: the lock orders the work, and `fall_asleep` catches a push that this misses.
        self.state.load(Relaxed) == NOTIFIED
    }

    pub(super) fn is_asleep(&self) -> bool {
        self.state.load(SeqCst) == ASLEEP
    }

    /// Returns whether the worker may block in its poller. If so, `wake_up` follows.
    pub(super) fn fall_asleep(&self) -> bool {
        self.state
            .compare_exchange(EMPTY, ASLEEP, SeqCst, SeqCst)
            .is_ok()
    }

    pub(super) fn wake_up(&self) {
        let _ = self.state.compare_exchange(ASLEEP, EMPTY, SeqCst, SeqCst);
    }
}
