//! What waits in a worker's inbox.

use std::collections::VecDeque;

use super::family::Tie;
use super::inbox::Contents;
use super::seat::Seat;
use crate::runtime::goroutine::Identity;
use crate::runtime::packet::Task;
use crate::runtime::stack::Claim;

/// Room that an empty queue keeps after a burst.
const KEPT_CAPACITY: usize = 4096;

/// A goroutine that has not started, and so can still move to another worker.
pub(super) struct Unstarted {
    pub(super) identity: Identity,
    pub(super) body: Task<'static>,
    pub(super) stack: Claim,
    pub(super) tie: Option<Tie>,
}

/// Which queue an unstarted goroutine came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Origin {
    Placed,
    Held,
}

/// Unstarted goroutines are taken one at a time, so that the rest can still be moved elsewhere.
#[derive(Default)]
pub(super) struct Mail {
    pub(super) woken: Vec<&'static Seat>,
    /// Those for which this worker was chosen.
    pub(super) placed: VecDeque<Unstarted>,
    /// Those of a [burst](super::burst), which stay only while they are quick to finish.
    pub(super) held: VecDeque<Unstarted>,
}

impl Mail {
    /// Takes the unstarted goroutine that was spawned first.
    #[inline]
    pub(super) fn pop_unstarted(&mut self) -> Option<(Unstarted, Origin)> {
        let age = |queue: &VecDeque<Unstarted>| queue.front().map_or(u64::MAX, |g| g.identity.id);
        let (queue, origin) = if age(&self.held) < age(&self.placed) {
            (&mut self.held, Origin::Held)
        } else {
            (&mut self.placed, Origin::Placed)
        };
        let goroutine = queue.pop_front()?;
        if queue.is_empty() {
            queue.shrink_to(KEPT_CAPACITY);
        }
        Some((goroutine, origin))
    }

    pub(super) fn unstarted(&self) -> impl Iterator<Item = &Unstarted> {
        self.placed.iter().chain(&self.held)
    }
}

impl Contents for Mail {
    #[inline]
    fn is_empty(&self) -> bool {
        self.woken.is_empty() && self.placed.is_empty() && self.held.is_empty()
    }
}
