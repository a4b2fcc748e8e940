//! A first-come, first-served queue of waiters, to keep under a lock.

use std::collections::VecDeque;

use super::Waiter;

/// A waiter's claim to its place in a [`WaitQueue`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// Waiters in order of arrival. One that wakes and finds its ticket gone knows that it was chosen.
#[derive(Debug, Default)]
pub(crate) struct WaitQueue {
    waiters: VecDeque<(Ticket, Waiter)>,
    issued: u64,
}

impl WaitQueue {
    pub(crate) const fn new() -> Self {
        Self {
            waiters: VecDeque::new(),
            issued: 0,
        }
    }

    pub(crate) fn push(&mut self, waiter: Waiter) -> Ticket {
        self.issued += 1;
        self.waiters.push_back((Ticket(self.issued), waiter));
        Ticket(self.issued)
    }

    pub(crate) fn pop(&mut self) -> Option<Waiter> {
        self.waiters.pop_front().map(|(_, waiter)| waiter)
    }

    /// Who is next, without taking them from the queue.
    pub(crate) fn first(&self) -> Option<(Ticket, &Waiter)> {
        let (ticket, waiter) = self.waiters.front()?;
        Some((*ticket, waiter))
    }

    /// Copies of all, to wake once the lock is released. They keep their places.
    pub(crate) fn all(&self) -> Vec<Waiter> {
        Vec::from_iter(self.waiters.iter().map(|(_, waiter)| waiter.clone()))
    }

    pub(crate) fn contains(&self, ticket: Ticket) -> bool {
        self.position(ticket).is_some()
    }

    /// Gives up a place, and returns whether the ticket still held one.
    pub(crate) fn remove(&mut self, ticket: Ticket) -> bool {
        self.position(ticket)
            .and_then(|at| self.waiters.remove(at))
            .is_some()
    }

    /// Empties the queue. The waiters can be woken after the lock is released.
    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = Waiter> + use<> {
        std::mem::take(&mut self.waiters)
            .into_iter()
            .map(|(_, waiter)| waiter)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.waiters.is_empty()
    }

    pub(crate) fn len(&self) -> usize {
        self.waiters.len()
    }

    fn position(&self, ticket: Ticket) -> Option<usize> {
        self.waiters
            .binary_search_by_key(&ticket, |&(held, _)| held)
            .ok()
    }
}
