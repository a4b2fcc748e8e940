//! The answers that a simulation gives to the runtime: spawning, switching, and diagnostics.

use std::any::Any;
use std::collections::HashMap;
use std::panic::{Location, PanicHookInfo};
use std::time::Duration;
use std::{io, mem, thread};

use super::scheduler::{Panic, Power, Resident, Scheduler, THREAD_STACK_SIZE, try_with, with};
use crate::runtime::sim::parts::{
    Body, Goroutine, GoroutineState, Pool, Request, TaskSlot, Trace, cell, coroutine,
};
use crate::runtime::sim::{
    Descriptor, Local, LocalKey, SimulatedGoroutine, Simulation, SwitchPoint, Withdraw,
};
use crate::runtime::{Stats, WaitReason};

/// The operations after which a goroutine yields, whatever the seed.
const MAX_OPERATIONS: u32 = 128;
/// By the seed modulo 4, one in how many operations yields sooner. Some bugs need many switches
/// close together, and others a long run without one.
const PREEMPTION_ODDS: [Option<u32>; 4] = [None, Some(2), Some(8), Some(32)];
/// How often a goroutine may read the clock without a switch before it is taken to be waiting for
/// the clock to move.
const MAX_CLOCK_READS: u32 = 5_000_000;

/// How the runtime reaches the scheduler of the calling thread.
pub(super) struct Hooks;

impl Simulation for Hooks {
    fn spawn(&self, request: Request) -> io::Result<()> {
        let pool = with(|scheduler| match request.stack_size {
            size if size == scheduler.default_stack_size => scheduler.stacks,
            size => Pool::of_size(size),
        });
        let stack = pool.reserve().redeem()?;
        let Request {
            name,
            spawned_at,
            body,
            ..
        } = request;
        with(|scheduler| scheduler.spawn(name, spawned_at, body, stack, false));
        Ok(())
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        let stack = Pool::of_size(THREAD_STACK_SIZE).reserve().redeem()?;
        let (name, body) = (
            Some("blocking".into()),
            Body::Closure(cell::task(job, None).0),
        );
        with(|scheduler| scheduler.spawn(name, Location::caller(), body, stack, true));
        Ok(())
    }

    fn slice_is_over(&self) -> bool {
        with(|scheduler| {
            scheduler.step.operations = scheduler.step.operations.saturating_add(1);
            if scheduler.draw_delay(SwitchPoint::Wait) || scheduler.step.operations > MAX_OPERATIONS
            {
                return true;
            }
            let is_alone = scheduler.ready.is_empty() && scheduler.spawned.is_empty();
            match PREEMPTION_ODDS[(scheduler.seed % 4) as usize] {
                Some(odds) if !is_alone => scheduler.random.u32(..odds) == 0,
                _ => false,
            }
        })
    }

    fn switch_point(&self, point: SwitchPoint) {
        let may_switch = || {
            coroutine::inside_coroutine()
                && !GoroutineState::read(|state| state.no_yield)
                && !thread::panicking()
        };
        let is_delayed = |scheduler: &mut Scheduler| {
            scheduler.delays.is_on() && may_switch() && scheduler.draw_delay(point)
        };
        if try_with(is_delayed) == Some(true) {
            coroutine::yield_now();
        }
    }

    fn local(&self, key: LocalKey, made: Option<Local>) -> Option<Local> {
        with(|scheduler| {
            let locals = match key.is_per_host {
                true => &mut scheduler.current_machine().locals,
                false => &mut scheduler.locals,
            };
            if let Some((_, value)) = locals.iter().find(|(own, _)| *own == key) {
                return Some(value.clone());
            }
            locals.push((key, made.clone()?));
            made
        })
    }

    fn has_crashed(&self, slot: &TaskSlot) -> bool {
        let is_lost = |scheduler: &mut Scheduler| {
            let resident = scheduler.residents.get(slot.index as usize);
            scheduler.lost > 0 && matches!(resident, Some(None))
        };
        try_with(is_lost) == Some(true)
    }

    fn set_withdraw(&self, withdraw: Option<Withdraw>) {
        with(|scheduler| {
            if let Some(resident) = scheduler.running() {
                resident.withdraw = withdraw;
            }
        });
    }

    fn random(&self) -> u64 {
        with(|scheduler| scheduler.current_machine().random.u64(..))
    }

    fn note_clock_read(&self) {
        let reads = with(|scheduler| {
            scheduler.step.clock_reads = scheduler.step.clock_reads.wrapping_add(1);
            scheduler.step.clock_reads
        });
        assert!(
            reads != MAX_CLOCK_READS,
            "a goroutine keeps reading the clock, but virtual time moves only while all wait"
        );
    }

    fn note_panic(&self, info: &PanicHookInfo<'_>) {
        let goroutine = Goroutine::current().and_then(Goroutine::identity);
        let panic = goroutine.map(|goroutine| Panic {
            goroutine,
            place: info.location().map(ToString::to_string).unwrap_or_default(),
            message: message_of(info.payload()),
            trace: Trace::capture(),
        });
        try_with(|scheduler| scheduler.latest_panic = panic);
    }

    fn goroutine_panicked(&self, payload: &(dyn Any + Send)) {
        try_with(|scheduler| {
            let resident = scheduler.running()?;
            let (goroutine, home) = (resident.record.identity()?, resident.home);
            if !resident.is_blocking_call && scheduler.panicked.is_none() {
                let (host, message) = (&scheduler.machines[home].name, message_of(payload));
                scheduler.panicked =
                    Some(format!("{goroutine} on host {host} panicked: {message}"));
            }
            Some(())
        });
    }

    fn goroutines(&self) -> Vec<SimulatedGoroutine> {
        with(|scheduler| {
            let describe = |identity, record, host: usize| {
                let machine = &scheduler.machines[host];
                let host = match machine.power {
                    Power::Paused => format!("{} (paused)", machine.name),
                    _ => machine.name.to_string(),
                };
                SimulatedGoroutine {
                    identity,
                    record,
                    host,
                }
            };
            let mut found = Vec::new();
            for resident in scheduler.residents.iter().flatten() {
                if let Some(identity) = resident.record.identity() {
                    found.push(describe(identity, Some(resident.record), resident.home));
                }
            }
            for spawned in &scheduler.spawned {
                found.push(describe(spawned.identity.clone(), None, spawned.home.host));
            }
            found
        })
    }

    /// The slots are the run loop's, so a goroutine yields to have it take the traces.
    fn traces(&self) -> HashMap<u64, Trace> {
        if coroutine::inside_coroutine() {
            with(|scheduler| scheduler.step.wants_traces = true);
            coroutine::yield_now();
        }
        HashMap::from_iter(with(|scheduler| mem::take(&mut scheduler.traces)))
    }

    /// A simulation is like a runtime with one worker.
    fn stats(&self) -> Stats {
        with(|scheduler| {
            let is_pending_future = |resident: &&Resident| {
                let wait = resident.record.wait();
                wait.is_some_and(|wait| wait.reason == WaitReason::Future)
            };
            let residents = scheduler.residents.iter().flatten();
            Stats {
                goroutines: scheduler.live,
                workers: 1,
                goroutines_by_worker: vec![scheduler.live],
                poll_descriptors: Descriptor::here(),
                timers: scheduler.core.poller.timer_count(),
                stacks: scheduler.live - residents.filter(is_pending_future).count(),
                blocking_threads: 0,
                goroutines_on_pool: 0,
                blocking_queued: scheduler.blocking_calls.len(),
                runnable: scheduler.ready.len() + scheduler.spawned.len() + scheduler.delays.held(),
                stalled_workers: 0,
                longest_slice: Duration::ZERO,
            }
        })
    }
}

fn message_of(payload: &(dyn Any + Send)) -> String {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or_else(|| payload.downcast_ref::<&str>().copied());
    message.unwrap_or("its payload is not text").to_owned()
}
