//! A first-come, first-served queue of waiters, to keep under a lock.

use std::collections::VecDeque;

use super::park::Waiter;

/// Names a place in a [`WaitQueue`]. A later arrival has a greater ticket.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ticket(u64);

/// Waiters in order of arrival. One that wakes and finds its ticket gone knows that it was chosen.
///
/// An entry is a [`Waiter`], or a waiter with what it asks for.
#[derive(Debug)]
pub(crate) struct WaitQueue<W = Waiter> {
    waiters: VecDeque<(Ticket, W)>,
    issued: u64,
}

impl<W> Default for WaitQueue<W> {
    fn default() -> Self {
        Self::new()
    }
}

impl<W> WaitQueue<W> {
    pub(crate) const fn new() -> Self {
        Self {
            waiters: VecDeque::new(),
            issued: 0,
        }
    }

    pub(crate) fn push(&mut self, waiter: W) -> Ticket {
        self.issued += 1;
        self.waiters.push_back((Ticket(self.issued), waiter));
        Ticket(self.issued)
    }

    /// Like [`push`](Self::push), but a waiter that has left returns to the place of its ticket.
    pub(crate) fn enter(&mut self, earlier: Option<Ticket>, waiter: W) -> Ticket {
        let Some(ticket) = earlier else {
            return self.push(waiter);
        };
        let at = self.waiters.partition_point(|&(held, _)| held < ticket);
        self.waiters.insert(at, (ticket, waiter));
        ticket
    }

    pub(crate) fn pop(&mut self) -> Option<W> {
        self.waiters.pop_front().map(|(_, waiter)| waiter)
    }

    /// Who is next, without taking them from the queue.
    pub(crate) fn first(&self) -> Option<(Ticket, &W)> {
        let (ticket, waiter) = self.waiters.front()?;
        Some((*ticket, waiter))
    }

    /// The ticket of the latest arrival.
    pub(crate) fn latest(&self) -> Ticket {
        Ticket(self.issued)
    }

    /// Copies of all, to wake once the lock is released. They keep their places.
    pub(crate) fn all(&self) -> Vec<W>
    where
        W: Clone,
    {
        Vec::from_iter(self.waiters.iter().map(|(_, waiter)| waiter.clone()))
    }

    pub(crate) fn iter_mut(&mut self) -> impl Iterator<Item = &mut W> {
        self.waiters.iter_mut().map(|(_, waiter)| waiter)
    }

    pub(crate) fn get_mut(&mut self, ticket: Ticket) -> Option<&mut W> {
        let at = self.position(ticket)?;
        Some(&mut self.waiters[at].1)
    }

    pub(crate) fn contains(&self, ticket: Ticket) -> bool {
        self.position(ticket).is_some()
    }

    /// Gives up a place, and returns whether the ticket still held one.
    pub(crate) fn remove(&mut self, ticket: Ticket) -> bool {
        self.take(ticket).is_some()
    }

    /// Like [`remove`](Self::remove), for an entry to drop once the lock is released.
    pub(crate) fn take(&mut self, ticket: Ticket) -> Option<W> {
        let at = self.position(ticket)?;
        self.waiters.remove(at).map(|(_, waiter)| waiter)
    }

    /// Empties the queue. The waiters can be woken after the lock is released.
    pub(crate) fn take_all(&mut self) -> impl Iterator<Item = W> + use<W> {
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
