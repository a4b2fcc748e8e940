//! A worker's two queues: the run queue, which is its own, and the remote queue.
//!
//! Whatever holds no stack waits in the remote queue even if its own worker put it there, so that
//! other threads can take it away.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::runtime::primitives::{AtomicU8, Mutex, thread_local, with_inline};
use crate::runtime::stack::Reservation;
use crate::runtime::task::goroutine::{Body, Identity};
use crate::runtime::task::site::Profile;
use crate::runtime::task::slot::{SlotIndex, TaskSlot};
use crate::runtime::task::trace::TraceSink;

/// The most goroutines that are dealt with at once, where more would hold a lock or a worker for long.
pub(super) const BATCH: usize = 256;
const MAX_OVERTAKES: u32 = 3;

/// Stands in the run queue for the first poll in the remote queue, if nobody has taken that away.
pub(super) const NEXT_POLL: SlotIndex = SlotIndex::MAX;

/// Why a goroutine is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ready {
    /// Another goroutine or thread woke it.
    Woken,
    /// It has ended two slices in a row by yielding.
    CpuBound,
    /// The poller woke it, it yielded once, or it is the poll of a future.
    Other,
}

/// The order in which a worker resumes its goroutines.
///
/// One that was woken by another goroutine or thread is part of work already under way: it has
/// been handed a value, or a lock that others wait for. If it stood behind every connection with a
/// new request, each such hand-over would wait for the whole queue. So it goes first, like Go's
/// `runnext`, but only so many times in a row.
#[derive(Debug)]
pub(super) struct RunQueue {
    woken: VecDeque<SlotIndex>,
    others: VecDeque<(SlotIndex, Ready)>,
    /// How many of `others` are CPU-bound.
    cpu_bound: usize,
    /// How many have gone ahead of the first of `others`.
    overtakes: u32,
}

thread_local! {
    // It has no destructor: workers never exit, and other threads leave it empty.
    static QUEUE: ManuallyDrop<RefCell<RunQueue>> =
        const { ManuallyDrop::new(RefCell::new(RunQueue::new())) };
}

impl RunQueue {
    const fn new() -> Self {
        Self {
            woken: VecDeque::new(),
            others: VecDeque::new(),
            cpu_bound: 0,
            overtakes: 0,
        }
    }

    /// Calls `f` with the queue of the calling worker.
    #[inline(always)]
    pub(super) fn with<R>(f: impl FnOnce(&mut Self) -> R) -> R {
        with_inline!(QUEUE, |queue| f(&mut queue.borrow_mut()))
    }

    #[inline(always)]
    pub(super) fn push(&mut self, slot: SlotIndex, why: Ready) {
        if why == Ready::Woken {
            self.woken.push_back(slot);
        } else {
            self.cpu_bound += usize::from(why == Ready::CpuBound);
            self.others.push_back((slot, why));
        }
    }

    #[inline(always)]
    pub(super) fn pop(&mut self) -> Option<SlotIndex> {
        if self.others.is_empty() {
            self.woken.pop_front()
        } else if self.woken.is_empty() || self.overtakes == MAX_OVERTAKES {
            self.overtakes = 0;
            let (slot, why) = self.others.pop_front()?;
            self.cpu_bound -= usize::from(why == Ready::CpuBound);
            Some(slot)
        } else {
            self.overtakes += 1;
            self.woken.pop_front()
        }
    }

    #[inline]
    pub(super) fn len(&self) -> usize {
        self.woken.len() + self.others.len()
    }

    pub(super) fn cpu_bound(&self) -> usize {
        self.cpu_bound
    }
}

/// A goroutine that has not started, or the poll of an unpinned future.
pub(crate) struct Unstarted {
    pub(crate) identity: Identity,
    pub(crate) body: Body,
    pub(crate) stack: Reservation,
    /// Whether it was spawned with `Placement::Near`.
    pub(crate) is_pinned: bool,
}

/// What waits in a remote queue.
#[derive(Default)]
pub(super) struct Work {
    pub(super) woken: Vec<&'static TaskSlot>,
    pinned: VecDeque<Unstarted>,
    movable: VecDeque<Unstarted>,
    /// For each, the run queue has a [`NEXT_POLL`] or `unannounced_polls` counts it.
    pub(super) polls: VecDeque<Unstarted>,
    pub(super) unannounced_polls: usize,
    /// Whether the worker has fallen behind with what can move.
    pub(super) is_backlog: bool,
    /// Requests for the stack traces of the worker's goroutines, each with the next slot to trace.
    pub(super) trace_requests: VecDeque<(TraceSink, usize)>,
}

impl Work {
    #[inline]
    pub(super) fn push(&mut self, unstarted: Unstarted) {
        match unstarted.body {
            Body::Poll(_) => {
                self.unannounced_polls += 1;
                self.polls.push_back(unstarted);
            }
            _ if unstarted.is_pinned => self.pinned.push_back(unstarted),
            _ => self.movable.push_back(unstarted),
        }
    }

    /// Takes the unstarted goroutine that was spawned first.
    #[inline]
    pub(super) fn pop_goroutine(&mut self) -> Option<Unstarted> {
        let age = |queue: &VecDeque<Unstarted>| queue.front().map_or(u64::MAX, |g| g.identity.id);
        let queue = if age(&self.pinned) < age(&self.movable) {
            &mut self.pinned
        } else {
            &mut self.movable
        };
        let goroutine = queue.pop_front()?;
        if queue.is_empty() {
            // The room that a burst took goes back.
            queue.shrink_to(16 * BATCH);
        }
        Some(goroutine)
    }

    /// Takes the oldest of the polls and of the goroutines that can move: one in `parts` of each.
    pub(super) fn take_share(&mut self, parts: usize) -> Vec<Unstarted> {
        self.is_backlog = false;
        let mut taken = Vec::new();
        for queue in [&mut self.polls, &mut self.movable] {
            let count = queue.len().div_ceil(parts).min(BATCH);
            taken.extend(queue.drain(..count));
        }
        taken
    }

    /// Whether it is worth waking another worker to take some of this.
    #[inline]
    pub(super) fn is_on_offer(&self) -> bool {
        let next_site = self.movable.front().and_then(|next| next.identity.site);
        self.is_backlog || next_site.is_some_and(|site| site.profile() == Profile::HeavyAtOnce)
    }

    pub(super) fn goroutines(&self) -> impl Iterator<Item = &Unstarted> {
        self.pinned.iter().chain(&self.movable)
    }

    #[inline]
    pub(super) fn goroutine_count(&self) -> usize {
        self.pinned.len() + self.movable.len()
    }

    #[inline]
    pub(super) fn movable_count(&self) -> usize {
        self.movable.len() + self.polls.len()
    }

    /// Whether there is nothing that the worker has yet to hear of, or to start.
    #[inline]
    fn is_empty(&self) -> bool {
        self.woken.is_empty()
            && self.goroutine_count() == 0
            && self.unannounced_polls == 0
            && self.trace_requests.is_empty()
    }
}

const EMPTY: u8 = 0;
const NOTIFIED: u8 = 1;
const ASLEEP: u8 = 2;

/// How work reaches a worker from other threads, at the cost of a system call only if it sleeps.
///
/// ```text
/// EMPTY ── push ──▶ NOTIFIED ── collect, leaving nothing ──▶ EMPTY
/// EMPTY ── fall_asleep ──▶ ASLEEP ── wake_up ──▶ EMPTY
///                          ASLEEP ── push, whose caller wakes the poller ──▶ NOTIFIED
/// ```
///
/// The state enters and leaves `NOTIFIED` only under the lock, so it is `NOTIFIED` whenever there
/// is work.
#[derive(Default)]
pub(super) struct RemoteQueue {
    state: AtomicU8,
    work: Mutex<Work>,
}

impl RemoteQueue {
    /// Adds work, and returns whether the caller must wake the worker's poller.
    #[inline(always)]
    #[must_use]
    pub(super) fn push(&self, add: impl FnOnce(&mut Work)) -> bool {
        let mut work = self.work.lock();
        add(&mut work);
        !self.is_notified() && self.state.swap(NOTIFIED, SeqCst) == ASLEEP
    }

    /// Lets the worker, which has been notified, take what it wants of its work.
    #[inline]
    pub(super) fn collect(&self, take: impl FnOnce(&mut Work)) {
        let mut work = self.work.lock();
        take(&mut work);
        if work.is_empty() {
            // Relaxed: the lock orders this before the next `push`.
            self.state.store(EMPTY, Relaxed);
        }
    }

    /// Gives access to the work without notifying the worker.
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn woken_goroutines_go_first_but_cannot_shut_out_the_others() {
        let mut queue = RunQueue::new();
        (100..103).for_each(|slot| queue.push(slot, Ready::Other));
        (0..7).for_each(|slot| queue.push(slot, Ready::Woken));
        let order = Vec::from_iter(std::iter::from_fn(|| queue.pop()));
        assert_eq!(order, [0, 1, 2, 100, 3, 4, 5, 101, 6, 102]);
    }
}
