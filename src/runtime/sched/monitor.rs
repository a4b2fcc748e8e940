//! The thread that looks after the workers, like Go's `sysmon`.
//!
//! At each tick it samples what they are doing. A goroutine that is found asleep in the kernel, or
//! computing for long, is charged to its site, which sends later ones from there to the pool. If it
//! has *stalled* its worker, the monitor acts for that worker: it serves its poller, moves its
//! unstarted work, and has the watchdog report it.
//!
//! The monitor also finds stacks for the goroutines that lack one, and trims the stack pools. When
//! all workers sleep, so does it. It must never block, so it runs no user code.

use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use super::placement;
use super::queues::BATCH;
use super::worker::Worker;
use crate::runtime::clock::Nanos;
use crate::runtime::netpoll::{Events, Poller};
use crate::runtime::stack::{self, Trim};
use crate::runtime::sys::ThreadProbe;
use crate::runtime::task::site::{TICK, WAKE_COST};
use crate::runtime::task::slot::Host;
use crate::runtime::task::stuck;
use crate::runtime::watchdog::{self, Watchdog};

/// A worker is stalled once one goroutine has blocked it, or computed without a call to gonet, for
/// this long. Time for which the system runs another thread instead does not count.
pub(super) const STALL: Duration = Duration::from_millis(2);
/// How often stacks are trimmed, and how long a shortage of them may let nothing start unreported.
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);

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

/// Watches the workers for as long as the process lives.
pub(super) fn run(workers: &'static [Worker], mut watches: Vec<WorkerWatch>) -> ! {
    THREAD.get_or_init(thread::current);
    let mut events = Events::new();
    let mut shortage = Shortage::default();
    let mut next_sweep = Nanos::after(SWEEP_INTERVAL);
    let mut until_tick = TICK;
    loop {
        serve_stalled_pollers(workers, &mut events, Nanos::after(until_tick));
        until_tick = TICK;
        let now = Nanos::now();
        let mut active = false;
        for watch in &mut watches {
            active |= watch.check(now);
        }
        for watch in watches.iter().filter(|watch| watch.worker.is_stalled()) {
            // A goroutine that is busy spawning keeps its share of its children, or all would go to
            // other workers, or take a thread each. One that has had no core of late may be such a one.
            let keeps_goroutines = matches!(watch.holding, None | Some(Holding::Spawning));
            placement::evacuate(watch.worker, keeps_goroutines, workers);
        }
        active |= shortage.relieve(workers, now);
        stack::note_page_faults();

        let sweep = now >= next_sweep;
        if sweep {
            next_sweep = now + SWEEP_INTERVAL;
        }
        let trim = stack::trim(sweep);
        if !active && trim != Trim::Now {
            let until_sweep = (trim == Trim::Later).then(|| next_sweep.since(now));
            sleep_with(workers, until_sweep);
            // What has woken a worker may always be over within a tick, and would never be seen.
            until_tick = TICK.mul_f32(fastrand::f32());
        }
    }
}

/// Sleeps until the next tick, and meanwhile delivers the events of stalled workers as they come.
/// Work that can run elsewhere may be waiting for a timer, a context or a socket on their pollers.
fn serve_stalled_pollers(workers: &[Worker], events: &mut Events, until: Nanos) {
    loop {
        let stalled = Vec::from_iter(workers.iter().filter(|worker| worker.is_stalled()));
        for worker in &stalled {
            worker.poller.dispatch_for_stalled(events);
            if !worker.is_stalled() {
                // It has resumed, and may be counting on a wake that was among those events.
                worker.poller.wake();
            }
        }
        let left = until.since(Nanos::now());
        if stalled.is_empty() || left.is_zero() {
            return thread::sleep(left);
        }
        let pollers = Vec::from_iter(stalled.iter().map(|worker| &worker.poller));
        Poller::wait_any(&pollers, left);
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

/// How a goroutine was found to be holding its worker's thread.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Holding {
    Blocked,
    Computing,
    /// It computes, and the worker's unstarted work is growing fast.
    Spawning,
}

/// What the monitor remembers of a worker between ticks.
pub(super) struct WorkerWatch {
    worker: &'static Worker,
    probe: ThreadProbe,
    watchdog: Option<Watchdog>,
    checked_at: Nanos,
    /// The worker's latest count of switches, and the last tick before it reached that.
    slice: u64,
    slice_follows: Nanos,
    /// The thread's processor time and the worker's unstarted work, when that slice was first seen to
    /// have lasted [`STALL`] or was last found to compute.
    baseline: Option<(Duration, usize)>,
    /// What the latest tick found.
    holding: Option<Holding>,
}

impl WorkerWatch {
    /// `probe` is that of the worker's thread, and `threshold` the watchdog's.
    pub(super) fn new(
        worker: &'static Worker,
        probe: ThreadProbe,
        threshold: Option<Duration>,
    ) -> Self {
        Self {
            worker,
            probe,
            watchdog: threshold.map(|threshold| Watchdog::new(worker.index, threshold)),
            checked_at: Nanos(0),
            slice: 0,
            slice_follows: Nanos(0),
            baseline: None,
            holding: None,
        }
    }

    /// Returns whether the worker has run a goroutine since the last tick.
    fn check(&mut self, now: Nanos) -> bool {
        let worker = self.worker;
        let slice = worker.switches();
        let has_progressed = slice != self.slice;
        if has_progressed {
            (self.slice, self.slice_follows) = (slice, self.checked_at);
            self.baseline = None;
        }
        self.checked_at = now;
        // The worker does not read the clock after every slice, not even after a long one.
        let age = now.since(worker.slice_start().max(self.slice_follows));
        let is_long = worker.is_running() && age >= WAKE_COST;
        self.holding = is_long.then(|| self.sample(age)).flatten();
        let mut goroutine = self.holding.and_then(|_| worker.running());
        if worker.switches() != slice {
            // What was seen says nothing of a goroutine whose slice has begun or ended meanwhile.
            (self.holding, goroutine) = (None, None);
        }
        if let Some(site) = goroutine.as_ref().and_then(|goroutine| goroutine.site) {
            site.charge(TICK);
        }

        // A stall lasts to the end of its slice, even if the thread then waits for a core.
        let was_stalled = worker.is_stalled() && !has_progressed;
        let is_stalled = was_stalled || self.holding.is_some() && age >= STALL;
        let stalled_slice = if is_stalled { slice } else { 0 };
        worker.stalled_slice.store(stalled_slice, Relaxed);
        if is_stalled {
            worker.note_slice(age);
            stuck::worker_stalled(worker.index, age);
        }

        if let Some(watchdog) = &mut self.watchdog {
            if let Some(goroutine) = goroutine
                && worker.keeps_others_waiting()
            {
                watchdog.saw_hold(goroutine, age, &self.probe);
            } else if !is_long || self.holding.is_some() {
                // A long slice that is not known to hold the thread may only be waiting for a core.
                watchdog.saw_no_hold();
            }
        }
        has_progressed || worker.is_running()
    }

    /// Looks at a worker whose running goroutine has had it for `age`.
    fn sample(&mut self, age: Duration) -> Option<Holding> {
        let is_asleep = self.probe.is_asleep();
        if is_asleep == Some(true) {
            return Some(Holding::Blocked);
        }
        if age < STALL {
            return None;
        }
        // A goroutine that calls gonet sets this again, and yields when it has had its share.
        let has_called = self.worker.progress.countdown.swap(0, Relaxed) != 0;
        let (used, movable) = (self.probe.processor_time(), self.worker.movable());
        let is_first = self.baseline.is_none();
        let (used_before, movable_before) = *self.baseline.get_or_insert((used, movable));
        // Without `/proc`, a thread that is blocked looks like one that waits for a core.
        let is_computing = used >= used_before + STALL || is_asleep.is_none() && !is_first;
        if has_called || !is_computing {
            return None;
        }
        self.baseline = Some((used, movable));
        if movable > movable_before + BATCH / 16 {
            Some(Holding::Spawning)
        } else {
            Some(Holding::Computing)
        }
    }
}

fn lacks_stacks(worker: &Worker) -> bool {
    !worker.awaiting_stacks.lock().is_empty()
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
    fn relieve(&mut self, workers: &[Worker], now: Nanos) -> bool {
        if !workers.iter().any(lacks_stacks) {
            *self = Self::default();
            return false;
        }
        let mut failure = None;
        // Each worker is first as often as any other.
        for worker in placement::in_order_from(fastrand::usize(..workers.len()), workers) {
            let mut awaiting = worker.awaiting_stacks.lock();
            let mut count = 0;
            for unstarted in awaiting.iter_mut().take(32 * BATCH) {
                if let Err(error) = unstarted.stack.claim() {
                    failure = Some(error);
                    break;
                }
                count += 1;
            }
            if count > 0 {
                self.since = None;
                worker.place(awaiting.drain(..count));
            }
        }
        let lasted = now.since(*self.since.get_or_insert(now));
        if let Some(error) = failure.filter(|_| !self.reported && lasted > SWEEP_INTERVAL) {
            self.reported = true;
            watchdog::warn(format!("goroutines cannot start: {error}"));
        }
        true
    }
}

#[cfg(all(test, not(loom)))]
mod tests {
    use std::sync::mpsc;

    use super::*;

    #[test]
    fn a_slice_is_no_older_than_the_tick_before_it_although_the_workers_clock_is() {
        let (probes, probe) = mpsc::channel();
        thread::spawn(move || {
            probes.send(ThreadProbe::current()).unwrap();
            loop {
                thread::park();
            }
        });
        let probe = probe.recv().unwrap();
        while probe.is_asleep() == Some(false) {
            thread::yield_now();
        }
        // No real worker has this number, and this one never reads the clock.
        let worker = &*Box::leak(Box::new(Worker::new(1023).unwrap()));
        let mut watch = WorkerWatch::new(worker, probe, None);
        let tick = |number: u32| Nanos(0) + Duration::from_secs(1) + number * TICK;

        watch.check(tick(0));
        worker.begin_slice(0);
        watch.check(tick(1));
        watch.check(tick(2));
        assert!(worker.is_stalled());
        assert_eq!(worker.longest_slice(), 2 * TICK);

        // The next slice does not inherit that stall.
        worker.end_slice();
        worker.begin_slice(1);
        watch.check(tick(2) + STALL / 2);
        assert!(!worker.is_stalled());
    }
}
