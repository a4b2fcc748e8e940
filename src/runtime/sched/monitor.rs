//! The thread that looks after the workers, like Go's `sysmon`.
//!
//! It acts for a worker that one goroutine has stalled: it serves that worker's poller, moves the
//! goroutines that have not started there, and has the watchdog report it. It also finds stacks for
//! the goroutines that lack one, and trims the stack pools. When all workers sleep, so does it.
//!
//! It must never block, so it writes nothing and runs no user code itself.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;
use std::{io, mem};

use super::placement::{self, MAX_MOVED};
use super::worker::Worker;
use crate::runtime::clock::Nanos;
use crate::runtime::netpoll::Events;
use crate::runtime::stack::{self, Trim};
use crate::runtime::task::goroutine::{Identity, latest_id};
use crate::runtime::task::stuck;

const TICK: Duration = Duration::from_millis(5);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
/// A goroutine that spawns many others stalls its worker too. Its children are left where they are
/// for this long, or none of them would stay.
const SPAWNING_GRACE: Duration = Duration::from_millis(100);
/// How many connections pass over a worker, for each tick in which it was never idle.
const SATURATION: u32 = 4;
/// A shortage of stacks that lets nothing start for this long is reported.
const SHORTAGE_REPORT_AFTER: Duration = Duration::from_secs(1);

/// Whom the monitor tells of trouble. Neither function may block.
pub(crate) struct Watchdog {
    /// How long a goroutine may keep others from their worker, or `None` for any time.
    pub(crate) threshold: Option<Duration>,
    pub(crate) report_stall: fn(&'static Worker, Identity, Duration),
    pub(crate) report_shortage: fn(&io::Error),
}

static THREAD: OnceLock<Thread> = OnceLock::new();
static SLEEPING: AtomicBool = AtomicBool::new(false);

/// Called by a worker that has just marked itself awake.
#[inline]
pub(super) fn wake() {
    if SLEEPING.load(SeqCst)
        && SLEEPING.swap(false, SeqCst)
        && let Some(monitor) = THREAD.get()
    {
        monitor.unpark();
    }
}

pub(super) fn run(workers: &'static [Worker], watchdog: &Watchdog) -> ! {
    THREAD.get_or_init(thread::current);
    let mut watches: Vec<_> = workers.iter().map(Watch::new).collect();
    let mut events = Events::new();
    let mut shortage = Shortage::default();
    let mut next_sweep = Nanos::after(SWEEP_INTERVAL);
    let mut trim = Trim::Done;
    loop {
        let spawned_before_tick = latest_id();
        thread::sleep(TICK);
        let now = Nanos::now();
        let mut active = false;
        for watch in &mut watches {
            active |= watch.check(now, &mut events, watchdog);
        }
        for watch in watches.iter().filter(|watch| watch.must_evacuate) {
            placement::evacuate(watch.worker, spawned_before_tick, workers);
        }
        active |= shortage.relieve(workers, now, watchdog);
        stack::note_page_faults();

        let sweep = now >= next_sweep;
        if sweep {
            next_sweep = now + SWEEP_INTERVAL;
        }
        if sweep || trim == Trim::Now {
            // The sweep after one that trimmed unmaps the slabs that it emptied.
            let floor = if sweep { Trim::Done } else { Trim::Later };
            trim = stack::trim(sweep).max(floor);
        }
        if active {
            trim = trim.max(Trim::Later);
        } else if trim != Trim::Now {
            let until_sweep = (trim == Trim::Later).then(|| next_sweep.since(now));
            sleep_with(workers, until_sweep);
        }
    }
}

fn sleep_with(workers: &[Worker], at_most: Option<Duration>) {
    // A worker marks itself awake and then reads this, so one of the two sees the other.
    SLEEPING.store(true, SeqCst);
    let is_idle = |worker: &Worker| worker.queue.is_asleep() && !lacks_stacks(worker);
    if workers.iter().all(is_idle) {
        at_most.map_or_else(thread::park, thread::park_timeout);
    }
    SLEEPING.store(false, SeqCst);
}

fn lacks_stacks(worker: &Worker) -> bool {
    let awaiting = worker.awaiting_stacks.lock();
    !awaiting.unstarted.is_empty() || !awaiting.futures.is_empty()
}

/// A time in which goroutines wait for stacks.
#[derive(Default)]
struct Shortage {
    /// When it began, or last let a goroutine start.
    since: Option<Nanos>,
    reported: bool,
}

impl Shortage {
    /// Gives out the stacks that can be had, and returns whether anything waited for one.
    fn relieve(&mut self, workers: &[Worker], now: Nanos, watchdog: &Watchdog) -> bool {
        if !workers.iter().any(lacks_stacks) {
            *self = Self::default();
            return false;
        }
        let mut failure = None;
        // Each worker is first as often as any other.
        let (before, after) = workers.split_at(fastrand::usize(..workers.len()));
        for worker in after.iter().chain(before) {
            let mut awaiting = worker.awaiting_stacks.lock();
            let futures = mem::take(&mut awaiting.futures);
            let first = awaiting.unstarted.iter_mut().take(8 * MAX_MOVED);
            let claim = |result: io::Result<()>| result.map_err(|e| failure = Some(e)).ok();
            let count = first.map(|g| g.stack.claim()).map_while(claim).count();
            let provided = Vec::from_iter(awaiting.unstarted.drain(..count));
            drop(awaiting);
            futures.iter().for_each(|future| future.unpark());
            if count > 0 {
                self.since = None;
                worker.queue.inspect(|_| worker.count_departures(count));
                worker.place_all(provided);
            }
        }
        let lasted = now.since(*self.since.get_or_insert(now));
        if let Some(error) = failure.filter(|_| !self.reported && lasted > SHORTAGE_REPORT_AFTER) {
            self.reported = true;
            (watchdog.report_shortage)(&error);
        }
        true
    }
}

/// What the monitor remembers of a worker between ticks.
struct Watch {
    worker: &'static Worker,
    slices: u64,
    /// When `slices` was first seen to have this value.
    since: Nanos,
    spawns: u64,
    idles: u64,
    must_evacuate: bool,
    last_reported: Option<u64>,
}

impl Watch {
    fn new(worker: &'static Worker) -> Self {
        Self {
            worker,
            slices: 0,
            since: Nanos::now(),
            spawns: 0,
            idles: 0,
            must_evacuate: false,
            last_reported: None,
        }
    }

    /// Returns whether the worker has run a goroutine since the last tick.
    fn check(&mut self, now: Nanos, events: &mut Events, watchdog: &Watchdog) -> bool {
        let worker = self.worker;
        let slices = worker.slices();
        let progressed = mem::replace(&mut self.slices, slices) != slices;
        if progressed {
            self.since = now;
        }
        let has_spawned = mem::replace(&mut self.spawns, worker.spawns()) != self.spawns;
        let was_idle = mem::replace(&mut self.idles, worker.idles()) != self.idles;
        let is_saturated = !was_idle && !worker.queue.is_asleep();
        let saturation = if is_saturated { SATURATION } else { 0 };
        worker.saturation.store(saturation, Relaxed);

        // A goroutine whose slice began after `slices` was read has not stalled the worker.
        let running = (!progressed).then(|| worker.running()).flatten();
        let culprit = running.filter(|_| worker.slices() == slices);
        let stalled_slice = if culprit.is_some() { slices } else { 0 };
        worker.stalled_slice.store(stalled_slice, Relaxed);
        let stalled_for = now.since(self.since);
        self.must_evacuate = culprit.is_some() && (!has_spawned || stalled_for > SPAWNING_GRACE);
        let Some(culprit) = culprit else {
            return progressed;
        };

        worker.progress.countdown.store(0, Relaxed);
        worker.note_slice(stalled_for);
        // Goroutines elsewhere may be waiting for a timer, a context or a socket on its poller.
        worker.poller.dispatch_for_stalled(events);
        stuck::worker_stalled(worker.index, stalled_for);
        if watchdog.threshold.is_some_and(|limit| stalled_for > limit)
            && self.last_reported != Some(culprit.id)
            && worker.keeps_others_waiting()
        {
            self.last_reported = Some(culprit.id);
            (watchdog.report_stall)(worker, culprit, stalled_for);
        }
        true
    }
}
