//! Running one simulation: taking its steps, moving its time on, and deciding how it has ended.
//!
//! A step is `SlotTable::resume`, as on a worker. The loop around it is not a worker's, which is all
//! about real time and other threads: slices, `epoll_wait`, and moving work.

use std::fmt::Write;
use std::mem;
use std::panic::Location;
use std::sync::Arc;
use std::time::Duration;

use super::host::HostTable;
use super::scheduler::{self, Core, Scheduler, THREAD_STACK_SIZE, with};
use super::trace::{self, Line};
use super::watchdog::{Progress, Watchdog};
use super::{Config, Failure, interpose, kernel};
use crate::net::fd::simulated::NETWORK;
use crate::net::resolver::{Resolver, SIMULATED_RESOLVER};
use crate::runtime::sim::parts::{Outcome, Settings, SlotIndex, SlotTable, drop_goroutine_locals};
use crate::runtime::sim::{self, Boot};
use crate::runtime::{
    Builder, Nanos, drop_on_goroutine, dump_with_stacks, go_detached, poll_succeeded,
};

/// A call of `blocking` starts when nothing else can run, or else within so many steps.
const BLOCKING_DELAY: u64 = 1024;
/// For how long after the end of the test the packets that are on their way are still delivered.
const DRAIN_TIME: Duration = Duration::from_secs(60);

/// How a run went.
pub(super) struct Run<T> {
    pub(super) result: Result<T, Failure>,
    /// A digest of which goroutine ran when.
    pub(super) steps: u64,
    /// Empty unless its `Config` checks the replay.
    pub(super) lines: Vec<Line>,
}

#[track_caller]
pub(super) fn assert_outside() {
    assert!(
        !sim::is_active(),
        "a simulation cannot be started inside another"
    );
}

/// Runs `f` and all that it starts on the calling thread, which must not be the real runtime's.
pub(super) fn run<T: Send + 'static>(
    config: &Config,
    seed: u64,
    site: &'static Location<'static>,
    progress: &Arc<Progress>,
    f: impl FnOnce() -> T + Send + 'static,
) -> Run<T> {
    let settings = Settings::get().unwrap_or_else(|error| panic!("cannot simulate: {error}"));
    NETWORK.get_or_init(|| &HostTable);
    SIMULATED_RESOLVER.get_or_init(|| || Resolver::new(HostTable));
    let _caller_seed = scopeguard::guard(fastrand::get_seed(), fastrand::seed);
    let _scheduler = scheduler::start(config, seed, settings.stack_size, interpose::is_installed());
    // `select!` draws from the thread's generator.
    fastrand::seed(with(|scheduler| scheduler.random.u64(..)));
    let _kernel = kernel::start(with(|scheduler| scheduler.random.u64(..)));
    trace::start(config.prints_trace, config.checks_replay);
    trace::note(|| format!("seed {seed}"));

    let (core, stacks) = with(|scheduler| (scheduler.core, scheduler.stacks));
    progress.begin();
    let _watchdog = settings
        .watchdog
        .map(|threshold| Watchdog::start(core, seed, progress, threshold));
    let mut slots = scopeguard::guard(
        SlotTable::new(stacks, drop_goroutine_locals),
        SlotTable::abandon,
    );
    let mut run_loop = RunLoop {
        core,
        config,
        progress,
        slots: &mut slots,
        steps: 0,
        returned_at: None,
    };
    let main = Builder::new().name("main");
    let main = main.stack_size(settings.stack_size.max(THREAD_STACK_SIZE));
    let main = main
        .go_from(site, f)
        .unwrap_or_else(|error| panic!("cannot simulate: {error}"));
    let result = match run_loop.run(&|| main.is_finished()) {
        Ok(()) => {
            if with(|scheduler| scheduler.lost) == 0 {
                core.give_back();
            }
            Ok(main.join().expect("a panic would have stopped it"))
        }
        Err(reason) => {
            // Dropping its result could wait.
            mem::forget(main);
            Err(run_loop.fail(reason))
        }
    };
    let (lines, steps) = trace::finish();
    Run {
        result,
        steps,
        lines,
    }
}

struct RunLoop<'a> {
    core: &'static Core,
    config: &'a Config,
    progress: &'a Progress,
    slots: &'a mut SlotTable<()>,
    steps: u64,
    /// When the simulation's function returned.
    returned_at: Option<Nanos>,
}

impl RunLoop<'_> {
    /// The error is the reason for a failure.
    fn run(&mut self, has_returned: &dyn Fn() -> bool) -> Result<(), String> {
        loop {
            self.core.poller.run_timers(Nanos::now());
            if let Some(goroutine) = self.core.intruded() {
                return Err(format!(
                    "{goroutine} was woken from outside the simulation: \
                     gonet's objects cannot cross into or out of a simulation"
                ));
            }
            if let Some((slot, host)) = with(|scheduler| self.pick(scheduler)) {
                self.step(slot, host)?;
            } else if with(|scheduler| scheduler.delays.held()) > 0 {
                self.end_a_delay_or_advance(has_returned())?;
            } else if let Some((waiter, is_released)) =
                with(|scheduler| scheduler.waiting.pop_front())
            {
                is_released.set(true);
                waiter.unpark();
            } else if !has_returned() {
                self.advance(self.next_event())?;
            } else if self.wind_down()? {
                return Ok(());
            }
        }
    }

    /// Gives the new goroutines their slots, and returns the next to run with the host that it is on.
    #[inline]
    fn pick(&mut self, scheduler: &mut Scheduler) -> Option<(SlotIndex, Boot)> {
        if !scheduler.spawned.is_empty() {
            for new in mem::take(&mut scheduler.spawned) {
                let record = |slot| self.core.record(slot);
                let spawned_at = new.identity.spawned_at;
                let slot = (self.slots).insert(new.identity, new.body, new.stack, (), record);
                scheduler.admit(slot, spawned_at, new.home, new.is_blocking_call);
            }
        }
        let elapsed = scheduler.elapsed;
        let (slot, resident) = scheduler.pick(self.steps.is_multiple_of(BLOCKING_DELAY))?;
        let host = resident.host;
        trace::step(resident.record.id(), elapsed);
        self.progress
            .note_step(self.steps + 1, slot, scheduler.may_hold_std_locks > 0);
        Some((slot, host))
    }

    /// Runs one goroutine until it waits, yields or ends.
    fn step(&mut self, slot: SlotIndex, host: Boot) -> Result<(), String> {
        if self.steps == self.config.step_limit {
            return Err(format!(
                "it has not ended within its limit of {} steps (see sim::Config::step_limit)",
                self.steps
            ));
        }
        self.steps += 1;
        // The failed polls of the last goroutine must not count against this one.
        poll_succeeded();
        sim::replace_host(host);
        let mut outcome = self.slots.resume(slot);
        while outcome == Outcome::Yielded
            && with(|scheduler| mem::take(&mut scheduler.step.wants_traces))
        {
            self.take_traces();
            outcome = self.slots.resume(slot);
        }
        let host = sim::replace_host(Boot::default());
        with(|scheduler| {
            match outcome {
                Outcome::Ended => {
                    self.slots.vacate(slot, false);
                    scheduler.remove(slot);
                }
                Outcome::LackedStack => {
                    return Err("there is no stack left to poll a future on".to_owned());
                }
                Outcome::Parked => scheduler.suspend(slot, host, false),
                Outcome::Yielded => scheduler.suspend(slot, host, true),
            }
            match scheduler.panicked.take() {
                Some(reason) => Err(reason),
                None => Ok(()),
            }
        })
    }

    fn take_traces(&mut self) {
        let slots = 0..self.slots.slot_count();
        let traces = slots.filter_map(|slot| self.slots.trace(slot)).collect();
        with(|scheduler| scheduler.traces = traces);
    }

    fn next_event(&self) -> Option<Nanos> {
        let events = [
            self.core.poller.next_timer(),
            kernel::with(|kernel| kernel.next_event()),
        ];
        events
            .into_iter()
            .flatten()
            .min()
            .filter(|&next| next != Nanos::NEVER)
    }

    /// Goes on when the only goroutines that could run are held back.
    fn end_a_delay_or_advance(&mut self, has_returned: bool) -> Result<(), String> {
        let mut next = None;
        if !has_returned && !with(|scheduler| scheduler.has_waiters()) {
            let events = [
                self.next_event(),
                with(|scheduler| scheduler.delays.next_end()),
            ];
            next = events.into_iter().flatten().min();
        }
        if with(|scheduler| scheduler.end_a_delay(next)) {
            return Ok(());
        }
        self.advance(next)
    }

    /// Moves time on to `next`.
    fn advance(&mut self, next: Option<Nanos>) -> Result<(), String> {
        let Some(next) = next else {
            let mut reason = "deadlock: every goroutine is blocked, and no timer is set. \
                              (Nothing outside the simulation can wake one.)"
                .to_owned();
            if with(|scheduler| scheduler.lost) > 0 {
                reason += " The goroutines of a crashed host never end, and keep their locks.";
            }
            return Err(reason);
        };
        let step = next.since(Nanos::now());
        with(|scheduler| {
            if scheduler.elapsed + step > self.config.time_limit {
                return Err(format!(
                    "it has not ended within its limit of {:?} of virtual time \
                     (see sim::Config::time_limit)",
                    self.config.time_limit
                ));
            }
            scheduler.elapsed += step;
            scheduler.delays.advance(step);
            Ok(())
        })?;
        sim::set_now(Nanos::now() + step);
        kernel::with(kernel::Kernel::run_events);
        Ok(())
    }

    /// Takes the next step towards the end, when the function has returned and nothing can run.
    /// Returns whether that was the last.
    fn wind_down(&mut self) -> Result<bool, String> {
        let returned_at = *self.returned_at.get_or_insert(Nanos::now());
        let (locals, live) = with(|scheduler| (scheduler.take_locals(), scheduler.live));
        let has_packets = || kernel::with(|kernel| kernel.has_packets_in_flight());
        if !locals.is_empty() {
            drop_on_goroutine(locals);
        } else if live == 0 && self.core.poller.timer_count() == 0 {
            return Ok(true);
        } else if live == 0 {
            // The destructor of a timer's function is the user's code, which may wait or panic.
            let poller = &self.core.poller;
            go_detached(Some("drop"), Location::caller(), || poller.clear_timers());
        } else if has_packets() && Nanos::now() < returned_at + DRAIN_TIME {
            self.advance(self.next_event())?;
        } else {
            let goroutines = match live {
                1 => "1 goroutine is".to_owned(),
                _ => format!("{live} goroutines are"),
            };
            return Err(format!(
                "goroutine leak: the test has ended, and {goroutines} still blocked"
            ));
        }
        Ok(false)
    }

    fn fail(&mut self, reason: String) -> Failure {
        // Finding the names of functions takes long, and is no goroutine's doing.
        self.progress.note_end();
        let (seed, after) = with(|scheduler| (scheduler.seed, scheduler.elapsed));
        let mut failure = Failure::new(self.config, seed, after, reason);
        let Failure { reason, stacks, .. } = &mut failure;
        // A panic that was caught, or is still unwinding, often explains a deadlock too.
        if let Some(panic) = with(|scheduler| scheduler.latest_panic.take()) {
            let trace = sim::outside(|| panic.trace.to_string());
            _ = write!(stacks, "{} panicked at {}", panic.goroutine, panic.place);
            if !reason.ends_with(&panic.message) {
                _ = write!(stacks, ": {}", panic.message);
            }
            _ = writeln!(stacks, "\n{trace}");
        }
        self.take_traces();
        _ = write!(stacks, "{}", dump_with_stacks());
        failure
    }
}
