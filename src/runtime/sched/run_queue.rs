//! The order in which a worker resumes its goroutines.
//!
//! One that was woken by another goroutine or thread is part of work already under way: it has
//! been handed a value, or a lock that others wait for. If it stood behind every connection with a
//! new request, each such hand-over would cost a lap of the whole queue. So it goes first, like
//! Go's `runnext`, but only so many times in a row.

use std::collections::VecDeque;

use super::seat::SeatNumber;

const MAX_OVERTAKES: u32 = 3;

/// Why a goroutine is ready.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Lane {
    /// Another goroutine or thread woke it.
    Express,
    /// The poller woke it, or it yielded.
    Regular,
}

#[derive(Debug)]
pub(super) struct RunQueue {
    express: VecDeque<SeatNumber>,
    regular: VecDeque<SeatNumber>,
    /// How many have gone ahead of the first in `regular`.
    overtakes: u32,
}

impl RunQueue {
    pub(super) const fn new() -> Self {
        Self {
            express: VecDeque::new(),
            regular: VecDeque::new(),
            overtakes: 0,
        }
    }

    #[inline]
    pub(super) fn push(&mut self, seat: SeatNumber, lane: Lane) {
        match lane {
            Lane::Express => self.express.push_back(seat),
            Lane::Regular => self.regular.push_back(seat),
        }
    }

    #[inline]
    pub(super) fn pop(&mut self) -> Option<SeatNumber> {
        if self.regular.is_empty() {
            self.express.pop_front()
        } else if self.express.is_empty() || self.overtakes == MAX_OVERTAKES {
            self.overtakes = 0;
            self.regular.pop_front()
        } else {
            self.overtakes += 1;
            self.express.pop_front()
        }
    }

    #[inline]
    pub(super) fn is_empty(&self) -> bool {
        self.express.is_empty() && self.regular.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_express_lane_goes_first_but_cannot_shut_out_the_other() {
        let mut queue = RunQueue::new();
        (100..103).for_each(|seat| queue.push(seat, Lane::Regular));
        (0..7).for_each(|seat| queue.push(seat, Lane::Express));
        let order = Vec::from_iter(std::iter::from_fn(|| queue.pop()));
        assert_eq!(order, [0, 1, 2, 100, 3, 4, 5, 101, 6, 102]);
    }
}
