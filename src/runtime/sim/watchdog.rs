//! Reporting a simulation that stands still because one goroutine keeps its thread.
//!
//! Nothing can stop such a goroutine, so the test hangs. The report at least names it and the seed.
//! The atomics feed only that report, so they are `Relaxed`.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicU64};
use std::thread;
use std::time::Duration;

use slab::Slab;

use super::state::Core;
use crate::runtime::diagnostics::warn;
use crate::runtime::primitives::StaticMutex;
use crate::runtime::standby::spawn_thread;
use crate::runtime::task::slot::SlotIndex;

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

#[derive(Default)]
struct Progress {
    step: AtomicU64,
    running: AtomicU32,
}

/// Keeps a simulation watched until it is dropped.
pub(super) struct Watchdog {
    key: usize,
    progress: Arc<Progress>,
}

impl Watchdog {
    /// If the system refuses a thread, nothing is reported.
    pub(super) fn start(core: &'static Core, seed: u64, threshold: Duration) -> Self {
        let progress = Arc::default();
        let mut table = TABLE.lock();
        let key = table.simulations.insert(Watched {
            core,
            seed,
            progress: Arc::clone(&progress),
            seen: (0, 0),
        });
        if !table.has_thread {
            table.has_thread = spawn_thread("gonet-sim".into(), move || watch(threshold)).is_ok();
        }
        Self { key, progress }
    }

    pub(super) fn note_step(&self, step: u64, running: SlotIndex) {
        self.progress.running.store(running, Relaxed);
        self.progress.step.store(step, Relaxed);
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
        let running = self.progress.running.load(Relaxed);
        let goroutine = (self.seen.1 == THRESHOLDS).then(|| self.core.identity(running))??;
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
