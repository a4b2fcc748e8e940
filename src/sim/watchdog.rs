//! Reporting a simulation that stands still because one goroutine keeps its thread.
//!
//! Nothing can stop such a goroutine, so the test hangs. The report at least names it and the seed.
//! The atomics only say how far a run has come, so they are `Relaxed`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU32, AtomicU64};
use std::time::Duration;
use std::{fs, thread};

use slab::Slab;

use super::scheduler::Core;
use crate::runtime::primitives::StaticMutex;
use crate::runtime::sim::parts::{SlotIndex, warn};

/// How many thresholds of the real watchdog a step may last. A test may well compute or block for
/// a while, since no real peer waits for it.
const THRESHOLDS: u32 = 10;

static TABLE: StaticMutex<Table> = StaticMutex::new(Table {
    simulations: Slab::new(),
    has_thread: false,
});

struct Table {
    simulations: Slab<Watched>,
    /// The thread exits when it finds no simulation.
    has_thread: bool,
}

struct Watched {
    core: &'static Core,
    seed: u64,
    progress: Arc<Progress>,
    /// The step that the thread saw last, and how often it has seen it again.
    seen: (u64, u32),
}

/// How far a simulation has come, for other threads to see.
#[derive(Default)]
pub(super) struct Progress {
    thread: AtomicI32,
    /// From 1, and zero between two runs.
    step: AtomicU64,
    running: AtomicU32,
    /// Whether a goroutine is delayed at a call under which it may hold a std lock.
    may_hold_std_lock: AtomicBool,
    /// The latest step in which the thread was seen to sleep while that was so, and the latest in
    /// which it was seen so twice.
    slept_in: AtomicU64,
    stuck_in: AtomicU64,
}

impl Progress {
    pub(super) fn begin(&self) {
        self.thread
            .store(rustix::thread::gettid().as_raw_nonzero().get(), Relaxed);
    }

    #[inline]
    pub(super) fn note_step(&self, step: u64, running: SlotIndex, may_hold_std_lock: bool) {
        self.running.store(running, Relaxed);
        self.may_hold_std_lock.store(may_hold_std_lock, Relaxed);
        self.step.store(step, Relaxed);
    }

    pub(super) fn note_end(&self) {
        self.note_step(0, 0, false);
    }

    /// Looks whether the thread waits for a std lock that a delayed goroutine holds. That is taken
    /// to be so if two looks find it in the same step and waiting on a futex.
    pub(super) fn check_for_std_lock(&self) {
        let step = self.step.load(Relaxed);
        if !self.may_hold_std_lock.load(Relaxed) || self.is_stuck() {
            return;
        }
        let path = format!("/proc/self/task/{}/syscall", self.thread.load(Relaxed));
        let call = fs::read_to_string(path).unwrap_or_default();
        // The operation tells a futex, since an emulator shows its host's number for the call.
        let operation = call.split(' ').nth(2).unwrap_or_default();
        let is_waiting = [libc::FUTEX_WAIT, libc::FUTEX_WAIT_BITSET]
            .iter()
            .any(|wait| operation == format!("{:#x}", wait | libc::FUTEX_PRIVATE_FLAG));
        if is_waiting && self.slept_in.swap(step, Relaxed) == step {
            self.stuck_in.store(step, Relaxed);
        }
    }

    /// It is false again if the thread has gone on after all.
    pub(super) fn is_stuck(&self) -> bool {
        let step = self.step.load(Relaxed);
        step != 0 && self.stuck_in.load(Relaxed) == step
    }
}

/// Keeps a simulation watched until it is dropped.
pub(super) struct Watchdog {
    key: usize,
}

impl Watchdog {
    /// If the system refuses a thread, nothing is reported.
    pub(super) fn start(
        core: &'static Core,
        seed: u64,
        progress: &Arc<Progress>,
        threshold: Duration,
    ) -> Self {
        let mut table = TABLE.lock();
        let key = table.simulations.insert(Watched {
            core,
            seed,
            progress: Arc::clone(progress),
            seen: (0, 0),
        });
        if !table.has_thread {
            let thread = thread::Builder::new().name("gonet-sim".into());
            table.has_thread = thread.spawn(move || watch(threshold)).is_ok();
        }
        Self { key }
    }
}

impl Drop for Watchdog {
    fn drop(&mut self) {
        TABLE.lock().simulations.remove(self.key);
    }
}

fn watch(threshold: Duration) {
    loop {
        thread::sleep(threshold);
        let mut table = TABLE.lock();
        if table.simulations.is_empty() {
            table.has_thread = false;
            return;
        }
        let simulations = table.simulations.iter_mut();
        let reports = Vec::from_iter(simulations.filter_map(|(_, one)| one.look(threshold)));
        drop(table);
        reports.into_iter().for_each(warn);
    }
}

impl Watched {
    /// Returns a report, once, for a step that has lasted too long.
    fn look(&mut self, threshold: Duration) -> Option<String> {
        self.seen = match (self.progress.step.load(Relaxed), self.seen) {
            (step, (seen, looks)) if step == seen => (step, looks.saturating_add(1)),
            (step, _) => (step, 0),
        };
        let (step, looks) = self.seen;
        // `explore` reports a seed that it has given up.
        if looks != THRESHOLDS || step == 0 || self.progress.is_stuck() {
            return None;
        }
        let goroutine = self.core.identity(self.progress.running.load(Relaxed))?;
        Some(format!(
            "{goroutine} has held the thread of the simulation with seed {} for {:.0?} of real \
             time, in which nothing else runs and virtual time stands still\n\
             look for a std lock that is held across a gonet call, a wait of std's, or a loop that \
             never waits (GONET_WATCHDOG=off silences this)",
            self.seed,
            threshold * THRESHOLDS,
        ))
    }
}
