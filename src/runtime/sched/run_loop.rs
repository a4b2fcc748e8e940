//! What a worker does: run goroutines, look at the network now and then, and sleep when idle.

use std::time::Duration;
use std::{hint, mem};

use corosensei::CoroutineResult;

use super::remote_queue::{Body, Unstarted};
use super::run_queue::Ready;
use super::site::{self, LONG_SLICE, Site};
use super::spinning::{SPIN, Spinning};
use super::worker::Worker;
use super::{monitor, placement, slice};
use crate::runtime::clock::{Nanos, recent_time, refresh_recent_time};
use crate::runtime::netpoll::{Block, Events};
use crate::runtime::stack::{self, Pool, PooledStack};
use crate::runtime::task::coroutine::{Coroutine, Pause};
use crate::runtime::task::future::Stackless;
use crate::runtime::task::goroutine::{Goroutine, WaitReason};
use crate::runtime::task::locals;
use crate::runtime::task::park::Waiter;
use crate::runtime::task::slot::{SlotIndex, TaskSlot};
use crate::runtime::task::trace::TraceSink;

/// A worker reads the clock, and runs the timers that are due, after every slice. While its slices
/// are shorter than this, it does so ever less often, down to once in [`MAX_STRIDE`].
const TIMED_SLICE: Duration = Duration::from_micros(2);
const MAX_STRIDE: u32 = 16;
/// After a long stretch that several slices shared, so many are timed singly, to find whose it was.
const PROBED_SLICES: u32 = 32;
/// It then polls the network too, if it has not for this long.
const POLL_INTERVAL: Duration = Duration::from_micros(250);
/// A worker that has run new goroutines to their end for this long, and has more, shares the rest.
const BACKLOG_TIME: Duration = Duration::from_micros(200);
const SPINS_PER_POLL: u32 = 64;
/// The stack traces that it takes between two slices.
const TRACES_PER_STEP: usize = 64;

/// What the worker keeps for each slot.
struct Entry {
    record: &'static Goroutine,
    slot: &'static TaskSlot,
    site: Site,
    had_long_slice: bool,
    /// What `served` was when it yielded, until it resumes.
    yielded_at: Option<Nanos>,
    occupant: Occupant,
}

impl Entry {
    /// Returns the stack of the coroutine, which has returned.
    #[inline(always)]
    fn replace_coroutine(&mut self, next: Occupant) -> PooledStack {
        match mem::replace(&mut self.occupant, next) {
            Occupant::OnStack(coroutine) => coroutine.into_stack(),
            _ => unreachable!("it has just run"),
        }
    }
}

enum Occupant {
    None,
    /// It returns a future that is pending, or nothing if the goroutine has ended.
    OnStack(Coroutine<Option<Box<Stackless>>>),
    Future(Box<Stackless>),
}

/// How a time slice ended.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Outcome {
    Paused(Pause),
    Ended,
}

pub(crate) struct RunLoop {
    worker: &'static Worker,
    workers: &'static [Worker],
    stacks: &'static Pool,
    /// By slot index.
    entries: Vec<Entry>,
    vacant: Vec<SlotIndex>,
    /// The stack for the next poll of a future, so that futures go on when stacks have run out.
    poll_stack: Option<PooledStack>,
    /// Whether a future has ever been pending here, so that `poll_stack` is worth keeping.
    polls_futures: bool,
    /// The site of the latest goroutine to start here, if that is still alive.
    lingering: Option<Site>,
    /// Since when it has had new goroutines to start, none of which has parked.
    backlog_since: Option<Nanos>,
    /// Each request for stack traces, with the next slot to trace.
    trace_requests: Vec<(TraceSink, usize)>,
    events: Events,
    /// How many slices there are between two readings of the clock.
    stride: u32,
    slices_since_clock_read: u32,
    /// How many more slices must be timed singly.
    probes_left: u32,
    /// A clock that runs only during the slices of goroutines that are not CPU-bound.
    served: Nanos,
    next_poll: Nanos,
    /// Spinning helps only if whoever ends it has a core to run on meanwhile.
    may_spin: bool,
    spinning: Spinning,
}

impl RunLoop {
    /// Makes the calling thread that of `worker`.
    pub(crate) fn new(
        worker: &'static Worker,
        workers: &'static [Worker],
        stacks: &'static Pool,
        may_spin: bool,
    ) -> Self {
        worker.bind_to_thread();
        Self {
            worker,
            workers,
            stacks,
            entries: Vec::new(),
            vacant: Vec::new(),
            poll_stack: None,
            polls_futures: false,
            lingering: None,
            backlog_since: None,
            trace_requests: Vec::new(),
            events: Events::new(),
            stride: 1,
            probes_left: 0,
            slices_since_clock_read: 0,
            served: Nanos(0),
            next_poll: refresh_recent_time(),
            may_spin,
            spinning: Spinning::default(),
        }
    }

    /// Starts one new goroutine and resumes one old one, so that neither kind starves the other.
    #[inline(always)]
    pub(crate) fn step(&mut self) {
        let worker = self.worker;
        let has_other_work =
            |this: &Self| worker.queue.is_notified() || !this.trace_requests.is_empty();
        if has_other_work(self) && !self.take_remote_work() {
            return;
        }
        match worker.pop_ready() {
            Some(index) => _ = self.run_slice(index),
            None if has_other_work(self) => {}
            None => self.idle(),
        }
    }

    /// Returns whether an old goroutine should run before this is called again.
    #[inline(always)]
    fn take_remote_work(&mut self) -> bool {
        let worker = self.worker;
        let unstarted = worker.queue.collect(|work| {
            for slot in work.woken.drain(..) {
                if slot.leave_remote_queue() {
                    worker.push_ready(slot.index, Ready::Woken);
                }
            }
            if let Some(sink) = work.trace_sinks.pop() {
                self.trace_requests.push((sink, 0));
            }
            let unstarted = work.pop_unstarted();
            worker.count_unstarted(work);
            unstarted
        });
        if !self.trace_requests.is_empty() {
            self.send_traces();
        }
        let Some(goroutine) = unstarted.flatten() else {
            return true;
        };
        // If the new one yields, it must not resume ahead of the next new one.
        let has_old = worker.ready() > 0;
        self.start(goroutine);
        has_old
    }

    #[inline(always)]
    fn start(&mut self, mut goroutine: Unstarted) {
        let (worker, site) = (self.worker, goroutine.site);
        if placement::is_misplaced(&goroutine, worker, self.workers) {
            return placement::spread_misplaced(goroutine, worker, self.workers);
        }
        let Ok(stack) = goroutine.stack.redeem() else {
            return worker.awaiting_stacks.lock().unstarted.push_back(goroutine);
        };
        if worker.has_stealable() {
            placement::wake_thief(self.workers);
        }
        let index = self.vacant.pop().unwrap_or_else(|| self.add_slot(site));
        let entry = &mut self.entries[index as usize];
        entry.record.occupy(goroutine.identity);
        (entry.site, entry.had_long_slice) = (site, false);
        let body = goroutine.body;
        entry.occupant = Occupant::OnStack(Coroutine::new(stack, move || match body {
            Body::Closure(task) => {
                task.run(&|| finish(worker));
                // Dropping a result that nobody joins may have set a goroutine-local again.
                locals::drop_all();
                None
            }
            Body::Future(future) => poll(Stackless::new(future), worker),
        }));
        placement::count_start(site);
        self.lingering = Some(site);

        let parked = self.run_slice(index) == Outcome::Paused(Pause::Parked);
        // Sending a goroutine to another core costs more than running one that is too short to time.
        if parked || self.stride == MAX_STRIDE || worker.unstarted() == 0 {
            self.backlog_since = None;
        } else if recent_time() > *self.backlog_since.get_or_insert(recent_time()) + BACKLOG_TIME {
            self.backlog_since = None;
            placement::share_backlog(worker, self.workers);
        }
    }

    #[cold]
    fn add_slot(&mut self, site: Site) -> SlotIndex {
        let index = SlotIndex::try_from(self.entries.len());
        let index = index.expect("memory runs out before slot indices do");
        let record = Goroutine::vacant(Some(TaskSlot::new(self.worker, index)));
        self.worker.records.lock().push(record);
        self.entries.push(Entry {
            record,
            slot: record.slot.as_ref().expect("it was given one just now"),
            site,
            had_long_slice: false,
            yielded_at: None,
            occupant: Occupant::None,
        });
        index
    }

    #[inline(always)]
    fn run_slice(&mut self, index: SlotIndex) -> Outcome {
        let worker = self.worker;
        if matches!(self.entries[index as usize].occupant, Occupant::Future(_)) {
            self.lend_stack(index);
        }
        let entry = &mut self.entries[index as usize];
        let Occupant::OnStack(coroutine) = &mut entry.occupant else {
            debug_assert!(matches!(entry.occupant, Occupant::Future(_)));
            return Outcome::Paused(Pause::Parked);
        };
        let waited = entry.yielded_at.take().map(|then| self.served.since(then));
        slice::begin(worker, waited.unwrap_or_default());
        Goroutine::set_current(Some(entry.record));
        worker.begin_slice(index);
        let result = coroutine.resume();
        worker.end_slice();
        Goroutine::set_current(None);

        let outcome = match result {
            CoroutineResult::Yield(pause) => Outcome::Paused(pause),
            CoroutineResult::Return(Some(pending)) => self.suspend_future(index, pending),
            CoroutineResult::Return(None) => Outcome::Ended,
        };
        self.slices_since_clock_read += 1;
        let yielded = outcome == Outcome::Paused(Pause::Yielded);
        // One yield may only mean that the system took the core away for a while.
        let is_cpu_bound = yielded && waited.is_some();
        // Its slice was measured against the queue as it is. A poll can make that far longer, and
        // a consumer that waited behind it all would let its channel overflow.
        let goes_before_poll = yielded && slice::take_expiry() && !is_cpu_bound;
        if goes_before_poll {
            worker.push_ready(index, Ready::Other);
        }
        if yielded || self.slices_since_clock_read >= self.stride {
            self.read_clock(index, is_cpu_bound);
        }
        if yielded {
            self.entries[index as usize].yielded_at = Some(self.served);
            // Whoever became ready during its slice goes first.
            if is_cpu_bound {
                worker.push_ready(index, Ready::CpuBound);
            } else if !goes_before_poll {
                worker.push_ready(index, Ready::Other);
            }
        } else if outcome == Outcome::Ended {
            self.vacate(index);
        }
        outcome
    }

    /// Readies a future for a poll, or parks it again if there is no stack for that.
    fn lend_stack(&mut self, index: SlotIndex) {
        let worker = self.worker;
        let entry = &mut self.entries[index as usize];
        entry.slot.end_park();
        let stack = self.poll_stack.take();
        let Some(stack) = stack.or_else(|| self.stacks.reserve().redeem().ok()) else {
            entry.slot.begin_park();
            return (worker.awaiting_stacks.lock().futures).push(Waiter::of(entry.slot));
        };
        entry.record.end_wait();
        if let Occupant::Future(future) = mem::replace(&mut entry.occupant, Occupant::None) {
            entry.occupant = Occupant::OnStack(Coroutine::new(stack, move || poll(future, worker)));
        }
    }

    /// Takes the stack back from a future whose poll has returned `Pending`.
    fn suspend_future(&mut self, index: SlotIndex, pending: Box<Stackless>) -> Outcome {
        let entry = &mut self.entries[index as usize];
        let stack = entry.replace_coroutine(Occupant::Future(pending));
        entry.record.begin_wait(WaitReason::Future, None);
        // A future that was woken during its poll has asked to yield.
        let must_wait = entry.slot.begin_park();
        self.polls_futures = true;
        self.release_stack(stack, false);
        Outcome::Paused(if must_wait {
            Pause::Parked
        } else {
            Pause::Yielded
        })
    }

    #[inline]
    fn vacate(&mut self, index: SlotIndex) {
        let entry = &mut self.entries[index as usize];
        entry.record.vacate();
        // Going deep into a stack takes page faults, and so takes time.
        let may_be_deep = entry.had_long_slice;
        let stack = entry.replace_coroutine(Occupant::None);
        if !entry.had_long_slice {
            entry.site.saw_light_end();
        }
        placement::count_end(entry.site);
        self.lingering.take_if(|site| *site == entry.site);
        self.vacant.push(index);
        self.release_stack(stack, may_be_deep);
    }

    /// Refills `poll_stack` before the pool. Goroutines could otherwise take every stack, and then
    /// wait for futures that have none to be polled on.
    #[inline]
    fn release_stack(&mut self, stack: PooledStack, may_be_deep: bool) {
        if self.polls_futures && self.poll_stack.is_none() && stack.is_from(self.stacks) {
            self.poll_stack = Some(stack);
        } else {
            stack.release(may_be_deep);
        }
    }

    /// Learns from the time that has passed, and sees to the timers and the network. The slice of
    /// `index` has just ended.
    fn read_clock(&mut self, index: SlotIndex, is_cpu_bound: bool) {
        let slices = mem::take(&mut self.slices_since_clock_read);
        let before = recent_time();
        let now = refresh_recent_time();
        let elapsed = now.since(before);
        let entry = &mut self.entries[index as usize];
        let own_time = elapsed.saturating_sub(site::take_wake_time());
        if own_time < LONG_SLICE {
            entry.site.saw_short_slice();
        } else if slices == 1 {
            entry.had_long_slice = true;
            entry.site.saw_long_slice(own_time);
        } else {
            self.probes_left = PROBED_SLICES;
        }
        self.probes_left = self.probes_left.saturating_sub(1);
        self.worker.note_slice(elapsed);
        let mean = Duration::from_nanos((now.0 - before.0) / u64::from(slices));
        if !is_cpu_bound {
            self.served = self.served + elapsed;
            slice::record_typical(mean);
        }
        self.stride = match mean < TIMED_SLICE && self.probes_left == 0 {
            true => (2 * self.stride).min(MAX_STRIDE),
            false => 1,
        };
        if now >= self.next_poll {
            self.poll();
        } else {
            self.worker.poller.run_timers(now);
        }
    }

    #[cold]
    fn send_traces(&mut self) {
        let entries = &mut self.entries;
        self.trace_requests.retain_mut(|(sink, next)| {
            for entry in entries.iter_mut().skip(*next).take(TRACES_PER_STEP) {
                if let Occupant::OnStack(coroutine) = &mut entry.occupant
                    && let Some(trace) = coroutine.trace()
                    && sink.send((entry.record.id(), trace)).is_err()
                {
                    return false;
                }
            }
            *next += TRACES_PER_STEP;
            *next < entries.len()
        });
        self.poll();
    }

    fn poll(&mut self) -> Nanos {
        if self.stacks.is_short() {
            stack::flush_cache();
        }
        self.worker.poller.fetch(&mut self.events, Block::No);
        self.dispatch()
    }

    fn dispatch(&mut self) -> Nanos {
        self.worker.poller.dispatch(&self.events, Nanos::now());
        // The time that this took belongs to no goroutine's slice.
        let now = refresh_recent_time();
        site::take_wake_time();
        self.slices_since_clock_read = 0;
        self.next_poll = now + POLL_INTERVAL;
        now
    }

    fn steal(&self) -> bool {
        placement::steal(self.worker, self.lingering, self.workers)
    }

    #[inline(never)]
    fn idle(&mut self) {
        let queue = &self.worker.queue;
        self.worker.count_idle();
        (self.stride, self.slices_since_clock_read) = (1, 0);
        let since = refresh_recent_time();
        if self.steal() {
            return;
        }
        if self.may_spin && self.spinning.is_worth_trying() {
            if self.spin(since + SPIN) {
                refresh_recent_time();
                return self.spinning.found_work(queue.is_notified());
            }
            self.spinning.gave_up();
        }
        stack::flush_cache();
        if !queue.fall_asleep() {
            return;
        }
        self.worker.poller.fetch(&mut self.events, Block::Yes);
        queue.wake_up();
        monitor::wake();
        let now = self.dispatch();
        self.spinning.woke_up(queue.is_notified(), now.since(since));
    }

    /// Returns whether work came before `until`.
    fn spin(&mut self, until: Nanos) -> bool {
        loop {
            for _ in 0..SPINS_PER_POLL {
                if self.worker.queue.is_notified() {
                    return true;
                }
                hint::spin_loop();
            }
            let now = self.poll();
            if self.worker.ready() > 0 || self.worker.queue.is_notified() || self.steal() {
                return true;
            }
            if now >= until {
                return false;
            }
        }
    }
}

/// The last that a goroutine does before its result can be seen.
#[inline]
fn finish(worker: &Worker) {
    locals::drop_all();
    worker.count_finished();
}

#[inline]
fn poll(future: Box<Stackless>, worker: &Worker) -> Option<Box<Stackless>> {
    let pending = future.poll(&|| finish(worker));
    if pending.is_none() {
        locals::drop_all();
    }
    pending
}
