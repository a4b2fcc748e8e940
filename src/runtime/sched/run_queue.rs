//! The order in which a worker resumes its goroutines.
//!
//! One that was woken by another goroutine or thread is part of work already under way: it has
//! been handed a value, or a lock that others wait for. If it stood behind every connection with a
//! new request, each such hand-over would wait for the whole queue. So it goes first, like Go's
//! `runnext`, but only so many times in a row.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::ManuallyDrop;

use crate::runtime::primitives::{thread_local, with_inline};
use crate::runtime::task::slot::SlotIndex;

const MAX_OVERTAKES: u32 = 3;

/// Why a goroutine is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Ready {
    /// Another goroutine or thread woke it.
    Woken,
    /// It has ended two slices in a row by yielding.
    CpuBound,
    /// The poller woke it, or it yielded once.
    Other,
}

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

    /// Makes room, so that an ordinary switch does not allocate.
    pub(super) fn reserve(&mut self) {
        const USUAL_LENGTH: usize = 256;
        self.woken.reserve(USUAL_LENGTH);
        self.others.reserve(USUAL_LENGTH);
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
