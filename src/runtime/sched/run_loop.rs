//! What a worker does: run goroutines, look at the network now and then, and sleep when idle.

use std::time::Duration;
use std::{hint, mem};

use super::queues::{BATCH, NEXT_POLL, Ready, Unstarted};
use super::slice::{self, MIN_SLICE};
use super::worker::Worker;
use super::{monitor, placement};
use crate::runtime::clock::{Nanos, recent_time};
use crate::runtime::netpoll::{Block, Events};
use crate::runtime::stack::{self, Pool};
use crate::runtime::task::goroutine::{Body, Goroutine};
use crate::runtime::task::locals;
use crate::runtime::task::park::Waiter;
use crate::runtime::task::site::{FirstSlice, Site, TICK, WAKE_COST};
use crate::runtime::task::slot::{SlotIndex, TaskSlot};
use crate::runtime::task::table::{Outcome, SlotTable};
use crate::runtime::task::trace::TraceSink;

/// A worker reads the clock after every slice. Once so many in a row have together been shorter than
/// a long one, it does so only after that many, until they are not.
const STRIDE: u32 = 16;

/// What the worker knows of each goroutine.
#[derive(Default)]
struct Usage {
    site: Option<Site>,
    has_run: bool,
    had_long_slice: bool,
    /// What `served` was when it yielded, until it resumes.
    yielded_at: Option<Nanos>,
}

pub(crate) struct RunLoop {
    worker: &'static Worker,
    workers: &'static [Worker],
    stacks: &'static Pool,
    table: SlotTable<Usage>,
    /// When this worker began its current run of new goroutines that did not park.
    backlog_since: Option<Nanos>,
    events: Events,
    /// How many slices in a row have been too short to be worth timing singly, up to [`STRIDE`].
    quick_slices: u32,
    slices_since_clock_read: u32,
    /// A clock that runs only during the slices of goroutines that are not CPU-bound.
    served: Nanos,
    next_poll: Nanos,
    /// Spinning helps only if whoever ends it has a core to run on meanwhile.
    may_spin: bool,
    /// Whether another thread ended the last idle spell, and soon. If so the worker spins before it
    /// sleeps, since waking a sleeper costs both sides more.
    expects_remote_work: bool,
    spin_backoff: Backoff,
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
        let finish = || {
            locals::drop_all();
            Worker::current().inspect(|worker| worker.count_finished());
        };
        Self {
            worker,
            workers,
            stacks,
            table: SlotTable::new(stacks, finish),
            backlog_since: None,
            events: Events::new(),
            quick_slices: 0,
            slices_since_clock_read: 0,
            served: Nanos(0),
            next_poll: worker.read_clock(),
            may_spin,
            expects_remote_work: false,
            spin_backoff: Backoff::default(),
        }
    }

    /// Starts one new goroutine and resumes one old one, so that neither kind starves the other.
    #[inline(always)]
    pub(crate) fn step(&mut self) {
        if self.worker.queue.is_notified() && !self.take_remote_work() {
            return;
        }
        match self.worker.pop_ready() {
            Some(NEXT_POLL) => {
                if let Some(poll) = self.worker.with_work(|work| work.polls.pop_front()) {
                    self.start(poll);
                }
            }
            Some(index) => _ = self.run_slice(index),
            None if self.worker.queue.is_notified() => {}
            None => self.idle(),
        }
    }

    /// Returns whether an old goroutine should run before this is called again.
    #[inline(always)]
    fn take_remote_work(&mut self) -> bool {
        let worker = self.worker;
        let (mut trace_request, mut goroutine) = (None, None);
        worker.queue.collect(|work| {
            for slot in work.woken.drain(..) {
                if slot.leave_remote_queue() {
                    worker.push_ready(slot.index, Ready::Woken);
                }
            }
            worker.announce_polls(work);
            trace_request = work.trace_requests.pop_front();
            goroutine = work.pop_goroutine();
            worker.summarise(work);
        });
        if let Some((sink, first_slot)) = trace_request {
            self.send_traces(sink, first_slot);
        }
        let Some(goroutine) = goroutine else {
            return true;
        };
        // If the new one yields, it must not resume ahead of the next new one.
        let has_old = worker.ready() > 0;
        self.start(goroutine);
        has_old
    }

    #[inline(never)]
    fn start(&mut self, mut unstarted: Unstarted) {
        let worker = self.worker;
        // Its site may have shown what it does while this one waited.
        if unstarted.identity.site.is_some_and(Site::holds_threads) {
            let Some(refused) = placement::offer_to_pool(unstarted) else {
                // The time that this took belongs to no goroutine's slice.
                worker.read_clock();
                return;
            };
            unstarted = refused;
        }
        let is_poll = matches!(unstarted.body, Body::Poll(_));
        let stack = if is_poll {
            self.table.stack_for_poll(&mut unstarted.stack)
        } else {
            unstarted.stack.redeem().ok()
        };
        let Some(stack) = stack else {
            match unstarted.body {
                Body::Poll(future) => self.poll_later(future.postpone().into()),
                _ => worker.awaiting_stacks.lock().push_back(unstarted),
            }
            return;
        };
        if !is_poll {
            worker.count_started();
        }
        if worker.has_offer() {
            placement::wake_thief(self.workers);
        }
        let usage = Usage {
            site: unstarted.identity.site,
            ..Usage::default()
        };
        let new_record = |index| {
            let record = Goroutine::vacant(Some(TaskSlot::new(worker, index)));
            worker.records.lock().push(record);
            record
        };
        let Unstarted { identity, body, .. } = unstarted;
        let index = self.table.insert(identity, body, stack, usage, new_record);
        let began = recent_time();
        let outcome = self.run_slice(index);
        self.note_backlog(began, outcome);
    }

    /// Has a future that found no stack try again. It needs no claim, since the table keeps for
    /// futures the next stack that comes free.
    #[cold]
    fn poll_later(&self, future: Waiter) {
        // The timers of a future that is woken meanwhile are due together, so they do not multiply.
        let next_tick = (Nanos::now().0 + 1).next_multiple_of(TICK.as_nanos() as u64);
        self.worker.poller.unpark_at(Nanos(next_tick), future);
    }

    /// Offers unstarted work to other workers once it has waited behind more of its kind for as long
    /// as a stall takes.
    ///
    /// Goroutines that park as they start are left where their turns put them, or they would gather
    /// on whichever worker was idle first. So are those that are too short to time.
    #[inline]
    fn note_backlog(&mut self, began: Nanos, outcome: Outcome) {
        if outcome == Outcome::Parked || self.quick_slices == STRIDE || self.worker.movable() == 0 {
            self.backlog_since = None;
        } else if recent_time() > *self.backlog_since.get_or_insert(began) + monitor::STALL {
            self.backlog_since = None;
            self.worker.with_work(|work| work.is_backlog = true);
        }
    }

    #[inline(always)]
    fn run_slice(&mut self, index: SlotIndex) -> Outcome {
        let worker = self.worker;
        let usage = self.table.data(index);
        let waited = usage.yielded_at.take().map(|then| self.served.since(then));
        slice::begin(worker, waited.unwrap_or_default());
        worker.begin_slice(index);
        let outcome = self.table.resume(index);
        worker.end_slice();
        self.slices_since_clock_read += 1;
        match outcome {
            Outcome::Parked => self.account(index, outcome, false),
            Outcome::Yielded => self.requeue(index, waited.is_some()),
            Outcome::LackedStack => self.poll_later(Waiter::of(self.table.parking(index))),
            Outcome::Ended => {
                self.account(index, outcome, false);
                // Going deep into a stack takes page faults, and so takes time.
                let may_be_deep = self.table.data(index).had_long_slice;
                self.table.vacate(index, may_be_deep);
            }
        }
        outcome
    }

    /// Queues a goroutine that has yielded. It is CPU-bound if its previous slice ended so too: one
    /// yield may only mean that the system took the core away for a while.
    fn requeue(&mut self, index: SlotIndex, is_cpu_bound: bool) {
        if is_cpu_bound {
            self.account(index, Outcome::Yielded, true);
            self.worker.push_ready(index, Ready::CpuBound);
        } else {
            // Its slice was measured against the queue as it is. `account` may poll, which can make
            // that far longer, and a consumer that waited behind it all would let its channel overflow.
            self.worker.push_ready(index, Ready::Other);
            self.account(index, Outcome::Yielded, false);
        }
        self.table.data(index).yielded_at = Some(self.served);
    }

    /// Tells a goroutine's site of the slice that has just ended.
    #[inline(always)]
    fn account(&mut self, index: SlotIndex, outcome: Outcome, is_cpu_bound: bool) {
        let is_timed = outcome == Outcome::Yielded
            || self.quick_slices < STRIDE
            || self.slices_since_clock_read >= STRIDE;
        let long = is_timed.then(|| self.read_clock(is_cpu_bound)).flatten();
        let (usage, has_ended) = (self.table.data(index), outcome == Outcome::Ended);
        if !is_timed && usage.has_run && !has_ended {
            return;
        }
        usage.had_long_slice |= long.is_some();
        let had_run = mem::replace(&mut usage.has_run, true);
        let Some(site) = usage.site else { return };
        match long {
            Some(length) => site.saw_long_slice(length),
            None => site.saw_short_slice(has_ended && !usage.had_long_slice),
        }
        if !had_run {
            let first = match long {
                Some(_) => FirstSlice::Computed,
                None if has_ended => FirstSlice::Ended,
                None => FirstSlice::Waited,
            };
            site.saw_first_slice(first, has_ended);
        } else if has_ended {
            site.saw_later_end();
        }
    }

    /// Sees to the timers and the network, and returns the length of the latest slice if that is
    /// known to have been long.
    fn read_clock(&mut self, is_cpu_bound: bool) -> Option<Duration> {
        let slices = mem::take(&mut self.slices_since_clock_read).max(1);
        let before = recent_time();
        let now = self.worker.read_clock();
        let elapsed = now.since(before);
        self.worker.note_slice(elapsed);
        let mean = Duration::from_nanos((now.0 - before.0) / u64::from(slices));
        if !is_cpu_bound {
            self.served = self.served + elapsed;
            slice::record_typical(mean);
        }
        self.quick_slices = if mean < WAKE_COST / STRIDE {
            STRIDE.min(self.quick_slices + 1)
        } else {
            0
        };
        if now >= self.next_poll {
            self.poll();
        } else {
            self.worker.poller.run_timers(now);
        }
        (slices == 1 && elapsed >= WAKE_COST).then_some(elapsed)
    }

    /// Sends a batch of stack traces, and queues the request again for the rest.
    #[cold]
    fn send_traces(&mut self, sink: TraceSink, first_slot: usize) {
        let end = first_slot + BATCH;
        let mut traces = (first_slot..end).filter_map(|index| self.table.trace(index));
        if traces.all(|trace| sink.send(trace).is_ok()) && end < self.table.slot_count() {
            self.worker.request_traces(sink, end);
        }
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
        let now = self.worker.read_clock();
        self.slices_since_clock_read = 0;
        self.next_poll = now + MIN_SLICE;
        now
    }

    #[inline(never)]
    fn idle(&mut self) {
        let queue = &self.worker.queue;
        (self.quick_slices, self.slices_since_clock_read) = (0, 0);
        self.backlog_since = None;
        let since = self.worker.read_clock();
        if placement::steal(self.worker, self.workers) {
            return;
        }
        if self.may_spin && self.expects_remote_work && since >= self.spin_backoff.until {
            let has_work = self.spin(since + WAKE_COST);
            self.spin_backoff.record(has_work, self.worker.read_clock());
            if has_work {
                self.expects_remote_work = queue.is_notified();
                return;
            }
        }
        stack::flush_cache();
        if !queue.fall_asleep() {
            return;
        }
        self.worker.poller.fetch(&mut self.events, Block::Yes);
        queue.wake_up();
        monitor::wake();
        let now = self.dispatch();
        self.expects_remote_work = queue.is_notified() && now.since(since) < 2 * WAKE_COST;
    }

    /// Returns whether work came before `until`.
    fn spin(&mut self, until: Nanos) -> bool {
        let worker = self.worker;
        loop {
            // Together, these take about as long as the poll.
            for _ in 0..64 {
                if worker.queue.is_notified() {
                    return true;
                }
                hint::spin_loop();
            }
            let now = self.poll();
            let has_work = worker.ready() > 0 || worker.queue.is_notified();
            if has_work || placement::steal(worker, self.workers) {
                return true;
            }
            if now >= until {
                return false;
            }
        }
    }
}

/// Makes spins that fail rarer and rarer.
///
/// A spin is worse than useless if the thread that would end it is waiting for the same core, and then
/// the work comes just after each spin has been given up.
#[derive(Debug, Default)]
struct Backoff {
    pause: Duration,
    until: Nanos,
}

impl Backoff {
    fn record(&mut self, has_succeeded: bool, now: Nanos) {
        if has_succeeded {
            self.pause /= 2;
        } else {
            self.until = now + self.pause;
            self.pause = (2 * self.pause).clamp(WAKE_COST, TICK);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many of 1,000 brief idle spells, one after another, begin with a spin.
    fn spins(backoff: &mut Backoff, now: &mut Nanos, succeed: bool) -> u128 {
        let mut count = 0;
        for _ in 0..1000 {
            *now = *now + WAKE_COST;
            if *now >= backoff.until {
                backoff.record(succeed, *now);
                count += 1;
            }
        }
        count
    }

    #[test]
    fn spins_that_fail_become_rare_and_resume_once_one_succeeds() {
        let (mut backoff, mut now) = (Backoff::default(), Nanos(0));
        assert!((10..30).contains(&spins(&mut backoff, &mut now, false)));
        let spells_in_a_tick = TICK.as_micros() / WAKE_COST.as_micros();
        assert!(spins(&mut backoff, &mut now, true) >= 1000 - spells_in_a_tick);
    }
}
