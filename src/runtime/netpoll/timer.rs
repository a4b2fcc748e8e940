//! Timers: what one can do when it fires, the handle that cancels it, and the heap that holds it.

use std::io;
use std::sync::Arc;

use slab::Slab;

use super::poll_desc::{Mode, PollDesc};
use super::poller::Poller;
use crate::runtime::primitives::thread;
use crate::runtime::sim;
use crate::runtime::task::park::park_as;
use crate::runtime::{Nanos, WaitReason, Waiter};

/// Something to be told when a time has come.
pub(crate) trait Alarm: Send + Sync {
    /// Runs on a poller with no lock held, and must not park or panic. It can still run after a
    /// [`TimerHandle::cancel`] that raced with it, which `seq` is there to show.
    fn ring(self: Arc<Self>, seq: u64);
}

pub(super) enum Action {
    Unpark(Waiter),
    Deadline(&'static PollDesc, Mode, u64),
    Ring(Arc<dyn Alarm>, u64),
    /// In a simulation, the goroutines that a timer starts are on the host that set it.
    OnHost(sim::Boot, Box<Action>),
}

impl Action {
    #[inline]
    pub(super) fn on_callers_host(self) -> Self {
        match sim::host() {
            Some(host) if !matches!(self, Self::Unpark(_)) => Self::OnHost(host, Box::new(self)),
            _ => self,
        }
    }

    pub(super) fn fire(self, now: Nanos) {
        match self {
            Self::Unpark(waiter) => waiter.unpark(),
            Self::Deadline(desc, mode, seq) => desc.timer_fired(mode, seq, now),
            Self::Ring(alarm, seq) => alarm.ring(seq),
            Self::OnHost(host, action) => {
                let _caller = sim::enter_host(host);
                action.fire(now);
            }
        }
    }
}

/// An entry in a poller's heap. Dropping the handle leaves the entry there.
#[derive(Debug)]
pub(crate) struct TimerHandle {
    pub(super) poller: &'static Poller,
    pub(super) key: TimerKey,
}

impl TimerHandle {
    /// Removes the entry, unless it has fired.
    pub(crate) fn cancel(self) {
        self.poller.remove_timer(self.key);
    }

    /// Replaces the entry, fired or not, with one on the same poller. Unlike [`queue_timer`] it
    /// cannot panic, so an alarm may call it.
    #[must_use]
    pub(crate) fn restart(
        &mut self,
        when: Nanos,
        alarm: Arc<dyn Alarm>,
        seq: u64,
    ) -> Option<Rearm> {
        let (next, must_rearm) = self.poller.insert_timer(when, Action::Ring(alarm, seq));
        std::mem::replace(self, next).cancel();
        must_rearm.then(|| Rearm(self.poller))
    }
}

/// Sets the timerfd of a poller that has a new earliest timer, when it is dropped. That is a system
/// call, so its holder first releases any spin lock.
pub(crate) struct Rearm(&'static Poller);

impl Drop for Rearm {
    fn drop(&mut self) {
        self.0.set_timerfd();
    }
}

/// Rings `alarm` at `when`, from the caller's poller.
///
/// # Panics
///
/// If the poller for plain threads is needed, and lacks the descriptors or the thread to start.
pub(crate) fn start_timer(when: Nanos, alarm: Arc<dyn Alarm>, seq: u64) -> TimerHandle {
    queue_timer(when, alarm, seq).0
}

/// Like [`start_timer`], for a caller that holds a spin lock.
pub(crate) fn queue_timer(
    when: Nanos,
    alarm: Arc<dyn Alarm>,
    seq: u64,
) -> (TimerHandle, Option<Rearm>) {
    let poller = Poller::current().unwrap_or_else(|error| panic!("cannot start a timer: {error}"));
    let (timer, must_rearm) = poller.insert_timer(when, Action::Ring(alarm, seq));
    (timer, must_rearm.then(|| Rearm(poller)))
}

/// Makes sure that no later [`start_timer`] of the caller's will panic.
pub(crate) fn prepare_timers() -> io::Result<()> {
    Poller::current().map(drop)
}

/// Like [`start_timer`], with an error for its panic.
pub(crate) fn try_start_timer(
    when: Nanos,
    alarm: Arc<dyn Alarm>,
    seq: u64,
) -> io::Result<TimerHandle> {
    Ok(Poller::current()?.add_timer(when, Action::Ring(alarm, seq)))
}

/// Like [`park`](crate::runtime::park), but no longer than until `when`.
pub(crate) fn park_until(when: Nanos, reason: WaitReason) {
    let timer = Poller::of_worker().map(|poller| poller.unpark_at(when, Waiter::current()));
    park_as(reason, None, || {
        thread::park_timeout(when.since(Nanos::now()))
    });
    if let Some(timer) = timer {
        timer.cancel();
    }
}

/// Four children to a node make the heap half as deep, and they share a cache line.
const ARITY: usize = 4;

/// Names one entry. It is never valid for another, even one that reuses the slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TimerKey {
    slot: usize,
    serial: u64,
}

#[derive(Clone, Copy, Debug)]
struct HeapNode {
    when: Nanos,
    slot: usize,
}

#[derive(Debug)]
struct TimerEntry<T> {
    value: T,
    serial: u64,
    /// Where its node is in the heap.
    position: usize,
}

/// A priority queue of timers, from which any entry can be removed in logarithmic time.
#[derive(Debug)]
pub(super) struct TimerHeap<T> {
    nodes: Vec<HeapNode>,
    entries: Slab<TimerEntry<T>>,
    inserted: u64,
}

impl<T> TimerHeap<T> {
    pub(super) fn new() -> Self {
        Self {
            nodes: Vec::new(),
            entries: Slab::new(),
            inserted: 0,
        }
    }

    pub(super) fn len(&self) -> usize {
        self.nodes.len()
    }

    pub(super) fn earliest(&self) -> Option<Nanos> {
        self.nodes.first().map(|node| node.when)
    }

    pub(super) fn insert(&mut self, when: Nanos, value: T) -> TimerKey {
        self.inserted += 1;
        let (serial, position) = (self.inserted, self.nodes.len());
        let slot = self.entries.insert(TimerEntry {
            value,
            serial,
            position,
        });
        self.nodes.push(HeapNode { when, slot });
        self.settle(position, HeapNode { when, slot });
        TimerKey { slot, serial }
    }

    pub(super) fn remove(&mut self, key: TimerKey) -> Option<T> {
        let entry = self
            .entries
            .get(key.slot)
            .filter(|entry| entry.serial == key.serial)?;
        Some(self.remove_at(entry.position))
    }

    pub(super) fn pop_due(&mut self, now: Nanos) -> Option<T> {
        (self.earliest()? <= now).then(|| self.remove_at(0))
    }

    fn remove_at(&mut self, position: usize) -> T {
        let removed = self.nodes.swap_remove(position);
        if let Some(&moved) = self.nodes.get(position) {
            self.settle(position, moved);
        }
        self.entries.remove(removed.slot).value
    }

    /// Moves `node` up or down from `position` to where it belongs.
    fn settle(&mut self, mut position: usize, node: HeapNode) {
        while let Some(parent) = position.checked_sub(1).map(|above| above / ARITY)
            && node.when < self.nodes[parent].when
        {
            self.put(position, self.nodes[parent]);
            position = parent;
        }
        while let Some(child) = self.earliest_child(position)
            && self.nodes[child].when < node.when
        {
            self.put(position, self.nodes[child]);
            position = child;
        }
        self.put(position, node);
    }

    fn earliest_child(&self, position: usize) -> Option<usize> {
        let first = position * ARITY + 1;
        (first..self.nodes.len().min(first + ARITY)).min_by_key(|&child| self.nodes[child].when)
    }

    fn put(&mut self, position: usize, node: HeapNode) {
        self.nodes[position] = node;
        self.entries[node.slot].position = position;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_heap_agrees_with_an_unsorted_list() {
        for seed in 0..50 {
            let mut random = fastrand::Rng::with_seed(seed);
            let mut heap = TimerHeap::new();
            let mut model: Vec<(Nanos, u32)> = Vec::new();
            // Keys stay here after their entries are gone, to be tried again.
            let mut keys = Vec::new();
            for value in 0..1000 {
                let time = Nanos(random.u64(..200));
                match random.u8(..5) {
                    0 if !keys.is_empty() => {
                        let (key, value) = keys[random.usize(..keys.len())];
                        let at = model.iter().position(|&(_, live)| live == value);
                        assert_eq!(
                            heap.remove(key),
                            at.map(|at| model.remove(at).1),
                            "seed {seed}"
                        );
                    }
                    1 => {
                        let due = model
                            .iter()
                            .map(|&(when, _)| when)
                            .min()
                            .filter(|&when| when <= time);
                        let popped = heap.pop_due(time).map(|value| {
                            model
                                .remove(model.iter().position(|&(_, live)| live == value).unwrap())
                                .0
                        });
                        assert_eq!(popped, due, "seed {seed}");
                    }
                    _ => {
                        keys.push((heap.insert(time, value), value));
                        model.push((time, value));
                    }
                }
                assert_eq!(heap.len(), model.len(), "seed {seed}");
                assert_eq!(
                    heap.earliest(),
                    model.iter().map(|&(when, _)| when).min(),
                    "seed {seed}"
                );
            }
        }
    }
}
