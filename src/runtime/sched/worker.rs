//! The part of a worker that other threads see.
//!
//! The counters are hints and statistics that order nothing, so they are `Relaxed` unless they say
//! otherwise. Most have one writer, which therefore needs no read-modify-write.

use std::cell::Cell;
use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64, AtomicUsize};
use std::time::Duration;
use std::{fmt, io, ptr};

use super::remote_queue::{Affinity, RemoteQueue, Unstarted, Work};
use super::run_queue::{Ready, RunQueue};
use super::site::{self, Profile};
use crate::runtime::netpoll::Poller;
use crate::runtime::primitives::{CacheLine, StaticMutex, thread_local};
use crate::runtime::sys::ThreadId;
use crate::runtime::task::coroutine;
use crate::runtime::task::goroutine::{Goroutine, Identity};
use crate::runtime::task::park::Waiter;
use crate::runtime::task::slot::{Host, SlotIndex, TaskSlot};
use crate::runtime::task::trace::TraceSink;

const NOBODY: SlotIndex = SlotIndex::MAX;

/// What the worker writes on every switch.
#[derive(Default)]
pub(super) struct Progress {
    /// How many time slices have begun.
    slices: AtomicU64,
    running: AtomicU32,
    /// The length of its run queue.
    ready: AtomicUsize,
    /// Operations that the running goroutine may do before it next looks at the clock. The monitor
    /// sets it to zero to have it look sooner.
    pub(super) countdown: AtomicU32,
    /// How many goroutines its goroutines have spawned.
    spawns: AtomicU64,
    /// How often it has run out of work.
    idles: AtomicU64,
}

/// What changes only under the lock of the remote queue.
#[derive(Default)]
struct Arrivals {
    /// Goroutines sent here, less those moved away.
    total: AtomicU64,
    unstarted: AtomicUsize,
    /// Whether one of the unstarted may be from a site that computes.
    may_compute: AtomicBool,
}

/// What waits because the system has no stack to give. The monitor keeps trying.
#[derive(Default)]
pub(super) struct AwaitingStacks {
    pub(super) unstarted: VecDeque<Unstarted>,
    /// Futures that are due to be polled.
    pub(super) futures: Vec<Waiter>,
}

pub(crate) struct Worker {
    pub(crate) index: usize,
    pub(crate) poller: Poller,
    pub(crate) thread: OnceLock<ThreadId>,
    pub(super) queue: CacheLine<RemoteQueue>,
    /// Its goroutines' records, by slot index.
    pub(super) records: StaticMutex<Vec<&'static Goroutine>>,
    pub(super) awaiting_stacks: StaticMutex<AwaitingStacks>,
    arrivals: CacheLine<Arrivals>,
    finished: CacheLine<AtomicU64>,
    pub(super) progress: CacheLine<Progress>,
    /// The number of the latest slice that the monitor saw last a whole tick, or zero.
    pub(super) stalled_slice: AtomicU64,
    /// How many more connections should go elsewhere. The monitor sets it while the worker is never
    /// idle, to so few that a burst of connections is still spread evenly.
    pub(super) saturation: AtomicU32,
    /// In nanoseconds.
    longest_slice: AtomicU64,
}

thread_local! {
    static CURRENT: Cell<Option<&'static Worker>> = const { Cell::new(None) };
}

/// The number of the worker that runs the caller, from zero, or `None` on any other thread.
pub fn worker_index() -> Option<usize> {
    Worker::current().map(|worker| worker.index)
}

#[inline(always)]
fn increment(counter: &AtomicU64) {
    counter.store(counter.load(Relaxed) + 1, Relaxed);
}

impl Worker {
    pub(crate) fn new(index: usize) -> io::Result<Self> {
        Ok(Self {
            index,
            poller: Poller::new()?,
            thread: OnceLock::new(),
            queue: CacheLine(RemoteQueue::new()),
            records: StaticMutex::default(),
            awaiting_stacks: StaticMutex::default(),
            arrivals: CacheLine::default(),
            finished: CacheLine::default(),
            progress: CacheLine(Progress {
                running: AtomicU32::new(NOBODY),
                ..Progress::default()
            }),
            stalled_slice: AtomicU64::new(0),
            saturation: AtomicU32::new(0),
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
        RunQueue::with(RunQueue::reserve);
        self.thread.get_or_init(ThreadId::current);
    }
}

/// Sending it work, from any thread.
impl Worker {
    #[inline(always)]
    pub(super) fn send(&self, add: impl FnOnce(&mut Work)) {
        if self.queue.push(add) {
            site::time_wake(|| self.poller.wake());
        }
    }

    #[inline(always)]
    pub(crate) fn place(&self, goroutine: Unstarted) {
        self.send(|work| self.admit(goroutine, work));
    }

    pub(super) fn place_all(&self, goroutines: Vec<Unstarted>) {
        if !goroutines.is_empty() {
            self.send(|work| goroutines.into_iter().for_each(|g| self.admit(g, work)));
        }
    }

    #[inline(always)]
    fn admit(&self, goroutine: Unstarted, work: &mut Work) {
        increment(&self.arrivals.total);
        if is_stealable(&goroutine) {
            self.arrivals.may_compute.store(true, Relaxed);
        }
        work.push_unstarted(goroutine);
        self.count_unstarted(work);
    }

    /// Takes away the unstarted goroutines that `pick` removes from those that may move.
    pub(super) fn withdraw<R>(&self, pick: impl FnOnce(&mut VecDeque<Unstarted>) -> R) -> R {
        self.queue.inspect(|work| {
            let before = work.movable.len();
            let picked = pick(&mut work.movable);
            self.count_departures(before - work.movable.len());
            self.count_unstarted(work);
            picked
        })
    }

    /// The caller holds the lock of the remote queue.
    pub(super) fn count_departures(&self, count: usize) {
        let total = &self.arrivals.total;
        total.store(total.load(Relaxed) - count as u64, Relaxed);
    }

    #[inline]
    pub(super) fn count_unstarted(&self, work: &Work) {
        (self.arrivals.unstarted).store(work.unstarted_count(), Relaxed);
        if work.movable.is_empty() {
            self.arrivals.may_compute.store(false, Relaxed);
        }
    }

    /// Whether an idle worker might find something to steal here.
    #[inline]
    pub(super) fn has_stealable(&self) -> bool {
        self.arrivals.may_compute.load(Relaxed)
    }

    /// Has it send the stack trace of each of its goroutines, and then drop `sink`.
    pub(crate) fn request_traces(&self, sink: TraceSink) {
        self.send(|work| work.trace_sinks.push(sink));
    }
}

/// Whether it is worth waking another core to start `goroutine` sooner.
#[inline]
pub(super) fn is_stealable(goroutine: &Unstarted) -> bool {
    goroutine.affinity != Affinity::Pinned && goroutine.site.profile() == Profile::Computes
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
        increment(&self.progress.slices);
        self.progress.running.store(slot, Relaxed);
    }

    #[inline]
    pub(super) fn end_slice(&self) {
        self.progress.running.store(NOBODY, Relaxed);
    }

    #[inline]
    pub(super) fn count_spawn(&self) {
        increment(&self.progress.spawns);
    }

    pub(super) fn count_idle(&self) {
        increment(&self.progress.idles);
    }

    #[inline]
    pub(super) fn count_finished(&self) {
        (self.finished).store(self.finished.load(Relaxed) + 1, Release);
    }
}

/// Its state, for placement, the monitor and diagnostics.
impl Worker {
    /// How many live goroutines it has, started or not.
    pub(crate) fn goroutines(&self) -> usize {
        let finished = self.finished();
        self.arrivals.total.load(Relaxed).saturating_sub(finished) as usize
    }

    #[inline]
    pub(crate) fn finished(&self) -> u64 {
        // Acquire pairs with `count_finished`: whoever sees a finish also sees its spawn.
        self.finished.load(Acquire)
    }

    #[inline]
    pub(super) fn unstarted(&self) -> usize {
        self.arrivals.unstarted.load(Relaxed)
    }

    #[inline]
    pub(super) fn ready(&self) -> usize {
        self.progress.ready.load(Relaxed)
    }

    /// How many goroutines wait for nothing but this worker.
    pub(crate) fn runnable(&self) -> usize {
        let is_unqueued = |slot: &&&TaskSlot| slot.was_parked();
        let woken = (self.queue).inspect(|work| work.woken.iter().filter(is_unqueued).count());
        self.ready() + self.unstarted() + woken
    }

    pub(super) fn slices(&self) -> u64 {
        self.progress.slices.load(Relaxed)
    }

    pub(super) fn spawns(&self) -> u64 {
        self.progress.spawns.load(Relaxed)
    }

    pub(super) fn idles(&self) -> u64 {
        self.progress.idles.load(Relaxed)
    }

    #[inline]
    pub(super) fn is_running(&self) -> bool {
        self.progress.running.load(Relaxed) != NOBODY
    }

    pub(crate) fn running(&self) -> Option<Identity> {
        let slot = self.progress.running.load(Relaxed) as usize;
        self.records.lock().get(slot)?.identity()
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
        let identities = |work: &mut Work| work.unstarted().map(|g| g.identity.clone()).collect();
        self.queue.inspect(identities)
    }

    pub(crate) fn goroutines_awaiting_stacks(&self) -> Vec<Identity> {
        let awaiting = self.awaiting_stacks.lock();
        (awaiting.unstarted.iter().map(|g| g.identity.clone())).collect()
    }
}

impl Host for Worker {
    fn wake(&self, slot: &'static TaskSlot) {
        if !self.is_current() {
            if slot.enter_remote_queue() {
                self.send(|work| work.woken.push(slot));
            }
        } else if slot.notify() {
            let by_goroutine = coroutine::inside_coroutine();
            let why = if by_goroutine {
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
        stalled != 0 && stalled == self.slices() && self.is_running()
    }
}

impl fmt::Debug for Worker {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "worker {}", self.index)
    }
}
