//! The thread that looks after the workers, like Go's `sysmon`.
//!
//! While any worker is awake, it moves goroutines that have waited too long to start, runs the
//! timers of a worker that one goroutine keeps to itself, reports that goroutine, and trims the
//! stack pools. When all workers sleep, so does it.

use std::collections::VecDeque;
use std::io::Write;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::{Relaxed, SeqCst};
use std::thread::{self, Thread};
use std::time::Duration;

use super::mail::Unstarted;
use super::worker::Worker;
use super::{census, placement};
use crate::runtime::config::Settings;
use crate::runtime::goroutine::Identity;
use crate::runtime::os::RawStderr;
use crate::runtime::stack::{self, Trim};
use crate::runtime::{Nanos, stuck};

const TICK: Duration = Duration::from_millis(5);
const SWEEP_INTERVAL: Duration = Duration::from_secs(1);
const REPORT_AFTER: Duration = Duration::from_secs(1);
/// Goroutines that leave one queue in a tick, so that a long backlog is not copied to and fro.
const MAX_MOVED: usize = 1024;

static THREAD: OnceLock<Thread> = OnceLock::new();
static DOZING: AtomicBool = AtomicBool::new(false);

/// Called by a worker that has just marked itself awake.
#[inline]
pub(super) fn rouse() {
    if DOZING.load(SeqCst)
        && DOZING.swap(false, SeqCst)
        && let Some(monitor) = THREAD.get()
    {
        monitor.unpark();
    }
}

pub(super) fn run(workers: &'static [Worker], settings: &Settings) -> ! {
    THREAD.get_or_init(thread::current);
    let mut watches: Vec<_> = workers.iter().map(Watch::new).collect();
    let mut next_sweep = Nanos::after(SWEEP_INTERVAL);
    let mut trim = Trim::Done;
    loop {
        let spawned_before_tick = census::latest_id();
        thread::sleep(TICK);
        let now = Nanos::now();
        let mut active = false;
        for watch in &mut watches {
            active |= watch.check(now, settings.watchdog);
        }
        for worker in workers {
            move_unstarted(worker, workers, spawned_before_tick);
        }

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
            doze(
                workers,
                (trim == Trim::Later).then(|| next_sweep.since(now)),
            );
        }
    }
}

fn doze(workers: &[Worker], at_most: Option<Duration>) {
    // A worker marks itself awake and then reads this, so one of the two sees the other.
    DOZING.store(true, SeqCst);
    if workers.iter().all(|worker| worker.inbox.is_asleep()) {
        at_most.map_or_else(thread::park, thread::park_timeout);
    }
    DOZING.store(false, SeqCst);
}

/// Moves goroutines that have waited a whole tick to start: half of them if another worker is
/// idle, and all of them if this one is stalled.
fn move_unstarted(from: &Worker, workers: &'static [Worker], spawned_before_tick: u64) {
    // Relaxed: only this thread writes `stalled`, and loads are hints.
    let stalled = |worker: &Worker| worker.stalled.load(Relaxed);
    let idle = workers.iter().find(|worker| worker.inbox.is_asleep());
    let all = stalled(from) && !workers.iter().all(stalled);
    if !all && idle.is_none() {
        return;
    }
    let is_overdue = |goroutine: &&Unstarted| goroutine.identity.id <= spawned_before_tick;
    let moved = from.withdraw(|mail| {
        let mut moved = VecDeque::new();
        for queue in [&mut mail.placed, &mut mail.held] {
            let overdue = queue.iter().take(MAX_MOVED).take_while(is_overdue).count();
            moved.extend(queue.drain(..if all { overdue } else { overdue.div_ceil(2) }));
        }
        moved
    });
    match idle {
        Some(idle) if !all && !moved.is_empty() => idle.place_lot(moved.into_iter()),
        _ => placement::place_all(moved),
    }
}

/// What the monitor remembers of a worker between ticks.
struct Watch {
    worker: &'static Worker,
    turns: u64,
    /// When `turns` was first seen to have this value.
    since: Nanos,
    last_reported: Option<u64>,
}

impl Watch {
    fn new(worker: &'static Worker) -> Self {
        Self {
            worker,
            turns: 0,
            since: Nanos::now(),
            last_reported: None,
        }
    }

    /// Returns whether the worker has run a goroutine since the last tick.
    fn check(&mut self, now: Nanos, watchdog: bool) -> bool {
        let turns = self.worker.turns();
        let progressed = turns != self.turns;
        if progressed {
            (self.turns, self.since) = (turns, now);
        }
        let hog = if progressed {
            None
        } else {
            self.worker.running()
        };
        // A goroutine that began its turn since `turns` was read is no hog.
        let hog = hog.filter(|_| self.worker.turns() == turns);
        if self.worker.stalled.load(Relaxed) != hog.is_some() {
            self.worker.stalled.store(hog.is_some(), Relaxed);
        }
        let Some(hog) = hog else { return progressed };
        // Goroutines elsewhere may be waiting for a timer or context that was made here.
        self.worker.poller.run_timers(now);
        stuck::worker_stalled(self.worker.index, now.since(self.since));
        if watchdog && now.since(self.since) > REPORT_AFTER {
            self.report(&hog);
        }
        true
    }

    fn report(&mut self, hog: &Identity) {
        if self.last_reported == Some(hog.id) || !self.worker.keeps_others_waiting() {
            return;
        }
        self.last_reported = Some(hog.id);
        let report = format!(
            "gonet: {} has held worker {} for over a second while other goroutines wait\n\
             gonet: run calls that block or compute in gonet::blocking, use the locks of \
             gonet::sync, spawn it with Builder::own_thread, or set GONET_SCHED=threads \
             (GONET_WATCHDOG=off silences this)\n",
            hog, self.worker.index,
        );
        let _ = RawStderr.write_all(report.as_bytes());
    }
}
