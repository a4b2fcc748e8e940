//! Running a simulation's goroutines, moving its time on, and deciding how it has ended.

use std::collections::HashMap;
use std::fmt::Write;
use std::mem;
use std::panic::{self, Location};
use std::time::Duration;

use corosensei::CoroutineResult;

use super::state::{self, Core, Occupant, THREAD_STACK_SIZE, with};
use super::watchdog::Watchdog;
use super::{clock, origin};
use crate::runtime::blocking::on_pool_thread;
use crate::runtime::config::Settings;
use crate::runtime::netpoll::Poller;
use crate::runtime::sched::reset_usage;
use crate::runtime::spawn::expect_spawned;
use crate::runtime::task::coroutine::{self, Coroutine, Pause};
use crate::runtime::task::goroutine::{self, Goroutine};
use crate::runtime::task::slot::SlotIndex;
use crate::runtime::task::state::State as GoroutineState;
use crate::runtime::task::trace::Trace;
use crate::runtime::{
    Builder, Nanos, WaitReason, drop_on_goroutine, dump_with_stacks, go_detached, stack,
};

/// A call of `blocking` starts when nothing else can run, or else within so many steps. The others
/// go first because it may block the thread until they have done something.
const BLOCKING_DELAY: u64 = 1024;
/// For how long after the end of the test the packets that are on their way are still delivered.
const DRAIN_TIME: Duration = Duration::from_secs(60);

/// What has events of its own in virtual time.
pub(crate) trait Network {
    fn start(seed: u64) -> Self;

    fn next_event(&self) -> Option<Nanos>;

    /// Whether any of its events is the arrival of a packet.
    fn has_packets_in_flight(&self) -> bool;

    /// Carries out the events that are due.
    fn run_events(&self);
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub(crate) time: Duration,
    pub(crate) steps: u64,
}

/// Why a simulation was stopped.
#[derive(Clone, Debug)]
pub(crate) struct Aborted {
    pub(crate) after: Duration,
    pub(crate) reason: String,
    /// The stacks of its goroutines, as they are printed.
    pub(crate) stacks: String,
}

/// Runs `f` and all that it starts on the calling thread. The wall clock starts at `wall`.
pub(crate) fn run<N: Network, T: Send + 'static>(
    seed: u64,
    limits: Limits,
    wall: Duration,
    site: &'static Location<'static>,
    f: impl FnOnce() -> T + Send + 'static,
) -> Result<T, Aborted> {
    assert!(
        !origin::is_active(),
        "a simulation cannot be started inside another"
    );
    if coroutine::inside_coroutine() || on_pool_thread() {
        // That thread belongs to the real runtime.
        let thread = Builder::new().own_thread().stack_size(THREAD_STACK_SIZE);
        let thread = thread.go(move || run::<N, T>(seed, limits, wall, site, f));
        let ended = expect_spawned(thread).join();
        return ended.unwrap_or_else(|payload| panic::resume_unwind(payload));
    }
    let settings = expect_spawned(Settings::get());
    let stack_size = settings.stack_size;
    stack::report_overflows(goroutine::report_overflow);

    let caller = (Goroutine::current(), GoroutineState::update(mem::take));
    let caller_seed = fastrand::get_seed();
    Goroutine::set_current(None);
    origin::enter();
    let started = clock::start(wall);
    let core = state::install(seed, stack_size);
    core.poller.bind_to_thread();
    scopeguard::defer! {
        Poller::unbind_from_thread();
        state::uninstall();
        clock::stop();
        origin::leave();
        fastrand::seed(caller_seed);
        let (record, own_state) = caller;
        Goroutine::set_current(record);
        GoroutineState::update(|state| *state = own_state);
    }
    // `select!` draws from the thread's generator.
    fastrand::seed(with(|state| state.random.u64(..)));
    let mut scheduler = Scheduler {
        core,
        network: N::start(with(|state| state.random.u64(..))),
        limits,
        started,
        steps: 0,
        returned_at: None,
    };
    let main = Builder::new().name("main");
    let main = main.stack_size(stack_size.max(THREAD_STACK_SIZE));
    let main = expect_spawned(main.go_from(site, f));
    let watchdog = (settings.watchdog).map(|threshold| Watchdog::start(core, seed, threshold));
    match scheduler.run(&|| main.is_finished(), watchdog) {
        Ok(()) => {
            core.give_back();
            Ok(main.join().expect("a panic would have stopped it"))
        }
        Err(reason) => {
            // Dropping its result could wait.
            mem::forget(main);
            Err(scheduler.abort(reason))
        }
    }
}

struct Scheduler<N> {
    core: &'static Core,
    network: N,
    limits: Limits,
    started: Nanos,
    steps: u64,
    /// When the simulation's function returned.
    returned_at: Option<Nanos>,
}

enum Stop {
    Panic,
    Other(String),
}

impl<N: Network> Scheduler<N> {
    fn run(
        &mut self,
        has_returned: &dyn Fn() -> bool,
        watchdog: Option<Watchdog>,
    ) -> Result<(), Stop> {
        loop {
            self.core.poller.run_timers(Nanos::now());
            if let Some(goroutine) = self.core.intruded() {
                return Err(Stop::Other(format!(
                    "{goroutine} was woken from outside the simulation: \
                     gonet's objects cannot cross into or out of a simulation"
                )));
            }
            if let Some(index) = self.pick()? {
                self.count_step()?;
                if let Some(watchdog) = &watchdog {
                    watchdog.note_step(self.steps, index);
                }
                run_slice(index);
            } else if let Some((waiter, is_released)) = with(|state| state.waiting.pop_front()) {
                is_released.set(true);
                waiter.unpark();
            } else if !has_returned() {
                self.advance()?;
            } else if self.wind_down()? {
                return Ok(());
            }
        }
    }

    fn pick(&self) -> Result<Option<SlotIndex>, Stop> {
        with(|state| {
            if state.panicked.is_some() {
                return Err(Stop::Panic);
            }
            if (state.ready.is_empty() || self.steps.is_multiple_of(BLOCKING_DELAY))
                && let Some(call) = state.blocking_calls.pop_front()
            {
                return Ok(Some(call));
            }
            let count = state.ready.len() as u32;
            let at = (count > 0).then(|| state.random.u32(..count));
            Ok(at.map(|at| state.ready.swap_remove(at as usize)))
        })
    }

    fn count_step(&mut self) -> Result<(), Stop> {
        if self.steps == self.limits.steps {
            return Err(Stop::Other(format!(
                "it has not ended within its limit of {} steps (see sim::Config::step_limit)",
                self.limits.steps
            )));
        }
        self.steps += 1;
        Ok(())
    }

    /// Moves time on to the next event.
    fn advance(&mut self) -> Result<(), Stop> {
        let events = [self.core.poller.next_timer(), self.network.next_event()];
        let next = events.into_iter().flatten().min();
        let Some(next) = next.filter(|&next| next != Nanos::NEVER) else {
            return Err(Stop::Other(
                "deadlock: every goroutine is blocked, and no timer is set. \
                 (Nothing outside the simulation can wake one.)"
                    .to_owned(),
            ));
        };
        if next.since(self.started) > self.limits.time {
            return Err(Stop::Other(format!(
                "it has not ended within its limit of {:?} of virtual time \
                 (see sim::Config::time_limit)",
                self.limits.time
            )));
        }
        clock::advance_to(next);
        self.network.run_events();
        Ok(())
    }

    /// Takes the next step towards the end, when the function has returned and nothing can run.
    /// Returns whether that was the last.
    fn wind_down(&mut self) -> Result<bool, Stop> {
        let returned_at = *self.returned_at.get_or_insert(Nanos::now());
        let (locals, live) = with(|state| (mem::take(&mut state.locals), state.live));
        if !locals.is_empty() {
            drop_on_goroutine(locals);
        } else if live == 0 && self.core.poller.timer_count() == 0 {
            return Ok(true);
        } else if live == 0 {
            // The destructor of a timer's function is the user's code, which may wait or panic.
            let poller = &self.core.poller;
            go_detached(Some("drop"), Location::caller(), || poller.clear_timers());
        } else if self.network.has_packets_in_flight() && Nanos::now() < returned_at + DRAIN_TIME {
            self.advance()?;
        } else {
            let goroutines = match live {
                1 => "1 goroutine is".to_owned(),
                _ => format!("{live} goroutines are"),
            };
            return Err(Stop::Other(format!(
                "goroutine leak: the test has ended, and {goroutines} still blocked"
            )));
        }
        Ok(false)
    }

    fn abort(&self, stop: Stop) -> Aborted {
        let (panicked, latest) = with(|state| (state.panicked.take(), state.latest_panic.take()));
        let mut stacks = String::new();
        let reason = match (stop, panicked) {
            (Stop::Other(reason), _) => reason,
            (Stop::Panic, panicked) => {
                let (goroutine, message) = panicked.expect("that is why it has stopped");
                format!("{goroutine} panicked: {message}")
            }
        };
        // A panic that was caught, or is still unwinding, often explains a deadlock too.
        if let Some(panic) = latest {
            let trace = origin::outside(|| panic.trace.to_string());
            _ = write!(stacks, "{} panicked at {}", panic.goroutine, panic.place);
            if !reason.ends_with(&panic.message) {
                _ = write!(stacks, ": {}", panic.message);
            }
            _ = writeln!(stacks, "\n{trace}");
        }
        _ = write!(stacks, "{}", dump_with_stacks());
        Aborted {
            after: Nanos::now().since(self.started),
            reason,
            stacks,
        }
    }
}

fn run_slice(index: SlotIndex) {
    let at = index as usize;
    let (record, slot, occupant) = with(|state| {
        let entry = &mut state.entries[at];
        (state.host, state.operations) = (entry.host, 0);
        let occupant = mem::replace(&mut entry.occupant, Occupant::None);
        (entry.record, entry.slot, occupant)
    });
    let mut coroutine = match occupant {
        Occupant::OnStack(coroutine) => coroutine,
        Occupant::Future(future) => {
            slot.end_park();
            record.end_wait();
            let stack = expect_spawned(with(|state| state.stacks).reserve().redeem());
            Coroutine::new(stack, move || state::poll(future))
        }
        Occupant::None => unreachable!("only a goroutine that is suspended can be ready"),
    };
    reset_usage();
    clock::begin_slice();
    Goroutine::set_current(Some(record));
    let mut result = coroutine.resume();
    while with(|state| mem::take(&mut state.wants_traces)) {
        let mut traces = trace_suspended();
        traces.extend(coroutine.trace().map(|trace| (record.id(), trace)));
        with(|state| state.traces = traces);
        result = coroutine.resume();
    }
    Goroutine::set_current(None);

    let (occupant, is_ready) = match result {
        CoroutineResult::Yield(pause) => (Occupant::OnStack(coroutine), pause == Pause::Yielded),
        CoroutineResult::Return(pending) => {
            coroutine.into_stack().release(false);
            let Some(future) = pending else {
                record.vacate();
                return with(|state| {
                    state.host = 0;
                    state.vacant.push(index);
                });
            };
            record.begin_wait(WaitReason::Future, None);
            // A future that was woken during its poll has asked to yield.
            (Occupant::Future(future), !slot.begin_park())
        }
    };
    with(|state| {
        let entry = &mut state.entries[at];
        (entry.occupant, entry.host) = (occupant, mem::take(&mut state.host));
        state.ready.extend(is_ready.then_some(index));
    });
}

fn trace_suspended() -> Vec<(u64, Trace)> {
    with(|state| {
        let traces = state.entries.iter_mut().filter_map(|entry| {
            let Occupant::OnStack(coroutine) = &mut entry.occupant else {
                return None;
            };
            Some((entry.record.id(), coroutine.trace()?))
        });
        traces.collect()
    })
}

/// The stack traces of the caller's simulation, by goroutine number. It changes nothing in the run.
pub(crate) fn traces() -> Option<HashMap<u64, Trace>> {
    if !origin::is_active() {
        return None;
    }
    if !coroutine::inside_coroutine() {
        return Some(HashMap::from_iter(trace_suspended()));
    }
    with(|state| state.wants_traces = true);
    coroutine::yield_now();
    Some(HashMap::from_iter(with(|state| {
        mem::take(&mut state.traces)
    })))
}
