//! A priority queue of timers, from which any entry can be removed in logarithmic time.

use slab::Slab;

use crate::runtime::Nanos;

/// Four children to a node make the heap half as deep, and they share a cache line.
const ARITY: usize = 4;

/// Names one entry. It is never valid for another, even one that reuses the slot.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct TimerKey {
    slot: usize,
    serial: u64,
}

#[derive(Clone, Copy, Debug)]
struct Node {
    when: Nanos,
    slot: usize,
}

#[derive(Debug)]
struct Entry<T> {
    value: T,
    serial: u64,
    /// Where its node is in the heap.
    position: usize,
}

#[derive(Debug)]
pub(super) struct TimerHeap<T> {
    nodes: Vec<Node>,
    entries: Slab<Entry<T>>,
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
        let slot = self.entries.insert(Entry {
            value,
            serial,
            position,
        });
        self.nodes.push(Node { when, slot });
        self.settle(position, Node { when, slot });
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
    fn settle(&mut self, mut position: usize, node: Node) {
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

    fn put(&mut self, position: usize, node: Node) {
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
