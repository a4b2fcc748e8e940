//! The part of a worker that other threads see.
//!
//! The counters are hints and statistics that order nothing, so they are `Relaxed` unless they say
//! otherwise. Most have one writer, which therefore needs no read-modify-write.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{io, mem, ptr};

use super::queues::{NEXT_POLL, Ready, RemoteQueue, RunQueue, Unstarted, Work};
use crate::runtime::clock::{Nanos, outside_slice, refresh_recent_time};
use crate::runtime::netpoll::Poller;
use crate::runtime::primitives::{CacheLine, StaticMutex, thread_local};
use crate::runtime::task::coroutine;
use crate::runtime::task::goroutine::{Goroutine, Identity};
use crate::runtime::task::slot::{Host, SlotIndex, TaskSlot};
use crate::runtime::task::trace::TraceSink;

/// What the worker writes on every switch.
#[derive(Default)]
pub(super) struct Progress {
    /// How often a time slice has begun or ended, so it is odd during one, and is that one's number.
    switches: AtomicU64,
    /// The slot of the latest goroutine to run.
    running: AtomicU32,
    /// Its latest reading of the clock, from the start of this slice or of a few short ones before.
    clock: AtomicU64,
    /// The length of its run queue.
    ready: AtomicUsize,
    /// Operations that the running goroutine may do before it next looks at the clock. The monitor
    /// sets it to zero to have it look sooner.
    pub(super) countdown: AtomicU32,
    /// How many goroutines have started here.
    started: AtomicU64,
    finished: AtomicU64,
}

/// What can be read of the remote queue without its lock.
#[derive(Default)]
struct QueueSummary {
    goroutines: AtomicUsize,
    movable: AtomicUsize,
    is_on_offer: AtomicBool,
}

pub(crate) struct Worker {
    pub(crate) index: usize,
    pub(crate) poller: Poller,
    pub(super) queue: CacheLine<RemoteQueue>,
    /// Its goroutines' records, by slot index.
    pub(super) records: StaticMutex<Vec<&'static Goroutine>>,
    /// The goroutines for which the system has had no stack. The monitor keeps trying.
    pub(super) awaiting_stacks: StaticMutex<VecDeque<Unstarted>>,
    summary: CacheLine<QueueSummary>,
    pub(super) progress: CacheLine<Progress>,
    /// The number of the slice in which the monitor last found it stalled, or zero.
    pub(super) stalled_slice: AtomicU64,
    /// In nanoseconds.
    longest_slice: AtomicU64,
}

thread_local! {
    static CURRENT: Cell<Option<&'static Worker>> = const { Cell::new(None) };
}

/// The number of the worker that runs the caller, from zero, or `None` on any other thread.
///
/// A goroutine that has started on [the pool](crate::runtime#sharing-a-thread) is on no worker.
pub fn worker_index() -> Option<usize> {
    Worker::current().map(|worker| worker.index)
}

#[inline(always)]
fn increment(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Release);
}

impl Worker {
    pub(crate) fn new(index: usize) -> io::Result<Self> {
        Ok(Self {
            index,
            poller: Poller::new()?,
            queue: CacheLine::default(),
            records: StaticMutex::default(),
            awaiting_stacks: StaticMutex::default(),
            summary: CacheLine::default(),
            progress: CacheLine::default(),
            stalled_slice: AtomicU64::new(0),
            longest_slice: AtomicU64::new(0),
        })
    }

    /// The worker whose thread this is.
    #[inline(always)]
    pub(super) fn current() -> Option<&'static Self> {
        CURRENT.get()
    }

    #[inline]
    pub(super) fn is_current(&self) -> bool {
        Self::current().is_some_and(|current| ptr::eq(current, self))
    }

    pub(super) fn bind_to_thread(&'static self) {
        CURRENT.set(Some(self));
        self.poller.bind_to_thread();
    }
}

/// Its remote queue, from any thread.
impl Worker {
    #[inline(always)]
    pub(super) fn send(&self, add: impl FnOnce(&mut Work)) {
        if self.queue.push(add) {
            // The kernel often gives the caller's core to the thread that it wakes. If that time counted
            // as the caller's, a light site that has been spread once would look heavy, and stay spread.
            outside_slice(|| self.poller.wake());
        }
    }

    /// It is kept out of line, so that a wake between neighbours saves no registers for it.
    #[inline(never)]
    fn wake_remotely(&self, slot: &'static TaskSlot) {
        if slot.enter_remote_queue() {
            self.send(|work| work.woken.push(slot));
        }
    }

    #[inline(always)]
    pub(crate) fn place(&self, all: impl IntoIterator<Item = Unstarted>) {
        self.send(|work| {
            for unstarted in all {
                work.push(unstarted);
            }
            self.summarise(work);
        });
    }

    /// Changes its unstarted work, without notifying it.
    #[inline]
    pub(super) fn with_work<R>(&self, change: impl FnOnce(&mut Work) -> R) -> R {
        self.queue.inspect(|work| {
            let result = change(work);
            self.summarise(work);
            result
        })
    }

    /// The caller holds the lock of the remote queue.
    #[inline]
    pub(super) fn summarise(&self, work: &mut Work) {
        work.is_backlog &= work.movable_count() > 0;
        let summary = &self.summary;
        summary.goroutines.store(work.goroutine_count(), Relaxed);
        summary.movable.store(work.movable_count(), Relaxed);
        summary.is_on_offer.store(work.is_on_offer(), Relaxed);
    }

    /// How many goroutines wait to start.
    #[inline]
    pub(super) fn unstarted(&self) -> usize {
        self.summary.goroutines.load(Relaxed)
    }

    /// How many goroutines and polls could be taken away.
    #[inline]
    pub(super) fn movable(&self) -> usize {
        self.summary.movable.load(Relaxed)
    }

    /// Whether an idle worker should take some of those.
    #[inline]
    pub(super) fn has_offer(&self) -> bool {
        self.summary.is_on_offer.load(Relaxed)
    }

    /// Has it send the stack trace of each goroutine from `first_slot` on, and then drop `sink`.
    pub(crate) fn request_traces(&self, sink: TraceSink, first_slot: usize) {
        self.send(|work| work.trace_requests.push_back((sink, first_slot)));
    }
}

/// What only its own thread calls.
impl Worker {
    #[inline]
    pub(super) fn push_ready(&self, slot: SlotIndex, why: Ready) {
        RunQueue::with(|queue| {
            queue.push(slot, why);
            self.progress.ready.store(queue.len(), Relaxed);
        });
    }

    /// Gives each new poll its place in the run queue.
    #[inline]
    pub(super) fn announce_polls(&self, work: &mut Work) {
        for _ in 0..mem::take(&mut work.unannounced_polls) {
            self.push_ready(NEXT_POLL, Ready::Other);
        }
    }

    #[inline]
    pub(super) fn pop_ready(&self) -> Option<SlotIndex> {
        RunQueue::with(|queue| {
            let next = queue.pop();
            self.progress.ready.store(queue.len(), Relaxed);
            next
        })
    }

    #[inline]
    pub(super) fn begin_slice(&self, slot: SlotIndex) {
        self.progress.running.store(slot, Relaxed);
        increment(&self.progress.switches);
    }

    #[inline]
    pub(super) fn end_slice(&self) {
        increment(&self.progress.switches);
    }

    #[inline]
    pub(super) fn read_clock(&self) -> Nanos {
        let now = refresh_recent_time();
        self.progress.clock.store(now.0, Relaxed);
        now
    }

    #[inline]
    pub(super) fn count_started(&self) {
        increment(&self.progress.started);
    }

    #[inline]
    pub(super) fn count_finished(&self) {
        increment(&self.progress.finished);
    }
}

/// Its state, for placement, the monitor and diagnostics.
impl Worker {
    /// How many live goroutines it has, started or not.
    pub(crate) fn goroutines(&self) -> usize {
        let unstarted = self.unstarted() + self.awaiting_stacks.lock().len();
        let finished = self.finished();
        unstarted + (self.progress.started.load(Relaxed) - finished) as usize
    }

    #[inline]
    pub(crate) fn finished(&self) -> u64 {
        // Acquire pairs with `increment`: whoever sees a finish also sees its spawn and its start.
        self.progress.finished.load(Acquire)
    }

    #[inline]
    pub(super) fn ready(&self) -> usize {
        self.progress.ready.load(Relaxed)
    }

    /// How many goroutines wait for nothing but this worker.
    pub(crate) fn runnable(&self) -> usize {
        let unqueued = self.queue.inspect(|work| {
            let woken = work.woken.iter().filter(|slot| slot.was_parked());
            woken.count() + work.unannounced_polls
        });
        self.ready() + self.unstarted() + unqueued
    }

    pub(super) fn switches(&self) -> u64 {
        // Acquire pairs with `increment`: whoever sees a slice begin also sees whose it is.
        self.progress.switches.load(Acquire)
    }

    /// About when the running goroutine's slice began.
    pub(super) fn slice_start(&self) -> Nanos {
        Nanos(self.progress.clock.load(Relaxed))
    }

    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.switches() % 2 == 1
    }

    pub(crate) fn running(&self) -> Option<Identity> {
        let slot = self
            .is_running()
            .then(|| self.progress.running.load(Relaxed))?;
        self.records.lock().get(slot as usize)?.identity()
    }

    #[inline]
    pub(super) fn note_slice(&self, length: Duration) {
        let nanos = length.as_nanos() as u64;
        if nanos > self.longest_slice.load(Relaxed) {
            self.longest_slice.fetch_max(nanos, Relaxed);
        }
    }

    pub(crate) fn longest_slice(&self) -> Duration {
        Duration::from_nanos(self.longest_slice.load(Relaxed))
    }

    /// Whether some goroutine could run here, if the one that is running let it.
    pub(super) fn keeps_others_waiting(&self) -> bool {
        // The events of a goroutine that is alone can only be its own.
        self.goroutines() > 1 && (self.runnable() > 0 || self.poller.has_events())
    }

    /// The records of its started goroutines, among vacant ones.
    pub(crate) fn records(&self) -> Vec<&'static Goroutine> {
        self.records.lock().clone()
    }

    pub(crate) fn unstarted_goroutines(&self) -> Vec<Identity> {
        let identities = |work: &mut Work| work.goroutines().map(|g| g.identity.clone()).collect();
        self.queue.inspect(identities)
    }

    pub(crate) fn goroutines_awaiting_stacks(&self) -> Vec<Identity> {
        let awaiting = self.awaiting_stacks.lock();
        Vec::from_iter(awaiting.iter().map(|g| g.identity.clone()))
    }
}

impl Host for Worker {
    fn wake(&self, slot: &'static TaskSlot) {
        if !self.is_current() {
            self.wake_remotely(slot);
        } else if slot.notify() {
            let why = if coroutine::inside_coroutine() {
                Ready::Woken
            } else {
                Ready::Other
            };
            self.push_ready(slot.index, why);
        }
    }

    fn index(&self) -> Option<usize> {
        Some(self.index)
    }

    #[inline]
    fn is_stalled(&self) -> bool {
        // The worker's own cache line is read only until the monitor has seen the stall end.
        let stalled = self.stalled_slice.load(Relaxed);
        stalled != 0 && stalled == self.switches()
    }
}
