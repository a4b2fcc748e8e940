//! The goroutines of this thread's simulation: which host each is on, which runs next, and what
//! they may ask of the simulation.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::{HashMap, VecDeque};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::{Location, PanicHookInfo};
use std::rc::Rc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{io, mem, ptr, thread};

use fastrand::Rng;

use super::delays::{Delay, Delays};
use super::kernel::topology::HostId;
use super::{Config, kernel, trace};
use crate::runtime::primitives::{StaticMutex, with_inline};
use crate::runtime::sim::parts::{
    Body, Goroutine, GoroutineState, Host, Identity, Poller, Pool, PooledStack, Request, SlotIndex,
    TaskSlot, Trace, cell, coroutine, monotonic_clock,
};
use crate::runtime::sim::{
    self, Boot, Descriptor, Local, LocalKey, SimulatedGoroutine, Simulation, SwitchPoint,
};
use crate::runtime::{Nanos, Stats, WaitReason, Waiter, park};

/// As much as std gives a thread.
pub(super) const THREAD_STACK_SIZE: usize = 2 << 20;
/// The operations after which a goroutine yields, whatever the seed.
const MAX_OPERATIONS: u32 = 128;
/// By the seed modulo 4, one in how many operations yields sooner. Some bugs need many switches
/// close together, and others a long run without one.
const PREEMPTION_ODDS: [Option<u32>; 4] = [None, Some(2), Some(8), Some(32)];
/// How often a goroutine may read the clock without a switch before it is taken to be waiting for
/// the clock to move.
const MAX_CLOCK_READS: u32 = 5_000_000;

const NOBODY: SlotIndex = SlotIndex::MAX;

/// The part of a simulation that waiters and timers point to. They keep no count, so it is never
/// freed, and passes to a later simulation if this one leaves no goroutine behind.
#[derive(Debug)]
pub(super) struct Core {
    pub(super) poller: Poller,
    /// By slot index.
    pub(super) records: StaticMutex<Vec<&'static Goroutine>>,
    /// A slot that was woken from outside. `Relaxed`, since nothing else is passed with it.
    intruded: AtomicU32,
}

static SPARE_CORES: StaticMutex<Vec<&'static Core>> = StaticMutex::new(Vec::new());

impl Core {
    fn take() -> &'static Self {
        let spare = SPARE_CORES.lock().pop();
        let core = spare.unwrap_or_else(|| {
            Box::leak(Box::new(Self {
                poller: Poller::simulated(),
                records: StaticMutex::default(),
                intruded: AtomicU32::new(NOBODY),
            }))
        });
        core.intruded.store(NOBODY, Relaxed);
        core
    }

    pub(super) fn give_back(&'static self) {
        SPARE_CORES.lock().push(self);
    }

    /// The goroutine that something outside the simulation has tried to wake.
    #[inline]
    pub(super) fn intruded(&self) -> Option<Identity> {
        match self.intruded.load(Relaxed) {
            NOBODY => None,
            index => self.identity(index),
        }
    }

    pub(super) fn identity(&self, index: SlotIndex) -> Option<Identity> {
        let record = *self.records.lock().get(index as usize)?;
        record.identity()
    }
}

impl Host for Core {
    fn wake(&self, slot: &'static TaskSlot) {
        let wake = |scheduler: &mut Scheduler| {
            let is_own = ptr::eq(scheduler.core, self);
            if is_own && slot.notify() {
                scheduler.ready.push(slot.index);
            }
            is_own
        };
        if try_with(wake) != Some(true) && slot.was_parked() {
            self.intruded.store(slot.index, Relaxed);
        }
    }

    fn index(&self) -> Option<usize> {
        None
    }

    fn is_stalled(&self) -> bool {
        false
    }
}

/// A goroutine that has been spawned during the step in progress, and has no slot yet.
pub(super) struct Spawned {
    pub(super) identity: Identity,
    pub(super) body: Body,
    pub(super) stack: PooledStack,
    pub(super) home: Boot,
    pub(super) is_blocking_call: bool,
}

/// What the simulation knows of a live goroutine, beside its slot.
pub(super) struct Resident {
    pub(super) record: &'static Goroutine,
    /// The host whose crash or pause stops it.
    home: HostId,
    /// The host that it is on, which is another inside `Host::run`.
    pub(super) host: Boot,
    /// Its spawn site, as [`Delays`] numbers them.
    site: usize,
    /// Whether a delay has just ended, so that no other may begin before it has run.
    was_delayed: bool,
    /// Whether it runs a call of `blocking`, whose panic goes to the caller.
    is_blocking_call: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Power {
    On,
    Paused,
    Off,
}

/// What a host has, apart from its kernel.
struct Machine {
    boot: Boot,
    power: Power,
    /// Its goroutines that would run if it were not paused.
    frozen: Vec<SlotIndex>,
    locals: Vec<(LocalKey, Local)>,
    random: Rng,
    /// For `getrandom`. Dependencies call that once a process, which must not change `random`.
    system_random: Rng,
    /// What its wall clock was set to, since 1970, and how long after the start.
    wall_clock: (Duration, Duration),
}

impl Machine {
    fn new(seed: u64, boot: Boot, wall_clock: (Duration, Duration)) -> Self {
        let mut hasher = DefaultHasher::new();
        (seed, boot.host as u64, boot.crashes).hash(&mut hasher);
        let mut random = Rng::with_seed(hasher.finish());
        Self {
            boot,
            power: Power::On,
            frozen: Vec::new(),
            locals: Vec::new(),
            system_random: random.fork(),
            random,
            wall_clock,
        }
    }
}

/// What the panic hook saw.
pub(super) struct Panic {
    pub(super) goroutine: Identity,
    pub(super) place: String,
    pub(super) message: String,
    pub(super) trace: Trace,
}

/// What the running goroutine has done in this step.
#[derive(Default)]
pub(super) struct Step {
    slot: SlotIndex,
    operations: u32,
    clock_reads: u32,
    /// The delay that begins if it yields.
    delay: Option<Delay>,
    /// Whether it has yielded only to have the others' stacks traced.
    pub(super) wants_traces: bool,
}

pub(super) struct Scheduler {
    pub(super) core: &'static Core,
    pub(super) seed: u64,
    pub(super) random: Rng,
    default_stack_size: usize,
    pub(super) stacks: &'static Pool,
    /// Virtual time since the start.
    pub(super) elapsed: Duration,
    monotonic_start: Duration,
    wall_start: Duration,

    /// By host.
    machines: Vec<Machine>,
    locals: Vec<(LocalKey, Local)>,
    pub(super) spawned: Vec<Spawned>,
    last_id: u64,
    /// By slot index. A goroutine whose host has crashed keeps its slot for ever, and has none.
    residents: Vec<Option<Resident>>,
    pub(super) live: usize,
    /// How many goroutines crashes have stopped.
    pub(super) lost: usize,

    ready: Vec<SlotIndex>,
    pub(super) delays: Delays,
    /// Calls of `blocking` that have not started.
    blocking_calls: VecDeque<SlotIndex>,
    /// The callers of [`wait`], each with the flag that releases it.
    pub(super) waiting: VecDeque<(Waiter, Rc<Cell<bool>>)>,
    pub(super) step: Step,

    pub(super) traces: Vec<(u64, Trace)>,
    pub(super) latest_panic: Option<Panic>,
    /// The first goroutine to end in a panic, its host and its message.
    pub(super) panicked: Option<(Identity, HostId, String)>,
}

thread_local! {
    static SCHEDULER: RefCell<Option<Scheduler>> = const { RefCell::new(None) };
}

/// `f` must neither switch nor run user code.
#[inline(always)]
pub(super) fn try_with<R>(f: impl FnOnce(&mut Scheduler) -> R) -> Option<R> {
    // Asked first, so that a thread outside a simulation never registers the destructor.
    if !sim::is_active() {
        return None;
    }
    with_inline!(SCHEDULER, |scheduler| {
        let mut scheduler = scheduler.try_borrow_mut().ok()?;
        scheduler.as_mut().map(f)
    })
}

const OUTSIDE: &str = "this call must be made inside a simulation, such as that of sim::run";

#[inline(always)]
#[track_caller]
pub(super) fn with<R>(f: impl FnOnce(&mut Scheduler) -> R) -> R {
    try_with(f).expect(OUTSIDE)
}

/// Starts a simulation on this thread, which lasts until the result is dropped.
pub(super) fn start(
    config: &Config,
    seed: u64,
    stack_size: usize,
    has_virtual_std_clocks: bool,
) -> impl Sized + use<> {
    let core = Core::take();
    let mut random = Rng::with_seed(seed);
    let mut scheduler = Scheduler {
        core,
        seed,
        delays: Delays::new(seed, config.max_delay, &mut random),
        random,
        default_stack_size: stack_size,
        stacks: Pool::of_size(stack_size),
        elapsed: Duration::ZERO,
        monotonic_start: monotonic_clock(),
        wall_start: config.wall_clock,
        machines: Vec::new(),
        locals: Vec::new(),
        spawned: Vec::new(),
        last_id: 0,
        residents: Vec::new(),
        live: 0,
        lost: 0,
        ready: Vec::new(),
        blocking_calls: VecDeque::new(),
        waiting: VecDeque::new(),
        step: Step::default(),
        traces: Vec::new(),
        latest_panic: None,
        panicked: None,
    };
    scheduler.add_machine();
    SCHEDULER.set(Some(scheduler));
    let entered = sim::enter(&Hooks, &core.poller, has_virtual_std_clocks);
    scopeguard::guard(entered, |_entered| {
        // Whatever a failed simulation has left is leaked, since its destructors are the user's code.
        if let Some(mut scheduler) = SCHEDULER.take() {
            scheduler.take_locals().into_iter().for_each(mem::forget);
            scheduler.spawned.into_iter().for_each(mem::forget);
        }
    })
}

/// Choosing what runs.
impl Scheduler {
    /// Takes in the goroutine that has just been given `slot`.
    pub(super) fn admit(
        &mut self,
        slot: SlotIndex,
        record: &'static Goroutine,
        spawned_at: &'static Location<'static>,
        home: Boot,
        is_blocking_call: bool,
    ) {
        let at = slot as usize;
        if at >= self.residents.len() {
            self.residents.resize_with(at + 1, || None);
        }
        self.residents[at] = Some(Resident {
            record,
            home: home.host,
            host: home,
            site: self.delays.site(spawned_at),
            was_delayed: false,
            is_blocking_call,
        });
        match is_blocking_call {
            true => self.blocking_calls.push_back(slot),
            false => self.ready.push(slot),
        }
    }

    /// Picks a goroutine that is ready, by the seed, and begins its step.
    ///
    /// A call of `blocking` may block the thread until the others have done something, so one
    /// starts only when they cannot run, or if `is_blocking_due`.
    #[inline]
    pub(super) fn pick(&mut self, is_blocking_due: bool) -> Option<(SlotIndex, &Resident)> {
        if self.delays.held() > 0 && self.delays.has_lasted_too_many_steps() {
            self.end_a_delay(None);
        }
        loop {
            let is_idle = self.ready.is_empty() && self.delays.held() == 0;
            let slot = if (is_idle || is_blocking_due) && !self.blocking_calls.is_empty() {
                self.blocking_calls.pop_front()?
            } else if self.ready.is_empty() {
                return None;
            } else {
                let at = self.random.u32(..self.ready.len() as u32);
                self.ready.swap_remove(at as usize)
            };
            let Some(resident) = &mut self.residents[slot as usize] else {
                continue;
            };
            let machine = &mut self.machines[resident.home];
            if machine.power == Power::Paused {
                machine.frozen.push(slot);
                continue;
            }
            if !mem::take(&mut resident.was_delayed)
                && let Some(delay) =
                    self.delays
                        .draw(resident.site, SwitchPoint::Resume, &mut self.random)
            {
                self.delays.hold(slot, delay);
                continue;
            }
            self.step = Step {
                slot,
                ..Step::default()
            };
            return Some((slot, self.residents[slot as usize].as_ref()?));
        }
    }

    /// Ends the step of a goroutine that is still alive, and was on `host`.
    #[inline]
    pub(super) fn suspend(&mut self, slot: SlotIndex, host: Boot, has_yielded: bool) {
        let Some(resident) = &mut self.residents[slot as usize] else {
            return;
        };
        resident.host = host;
        match self.step.delay {
            Some(delay) if has_yielded => self.delays.hold(slot, delay),
            None if has_yielded => self.ready.push(slot),
            _ => {}
        }
    }

    pub(super) fn remove(&mut self, slot: SlotIndex) {
        if self.residents[slot as usize].take().is_some() {
            self.live -= 1;
        }
    }

    /// Whether a goroutine waits for all the others to block, so that the clock must not move yet.
    pub(super) fn has_waiters(&self) -> bool {
        !self.waiting.is_empty() || !self.blocking_calls.is_empty()
    }

    /// Readies a goroutine whose delay cannot last until the clock has moved to `next`. Returns
    /// whether there was one.
    pub(super) fn end_a_delay(&mut self, next: Option<Nanos>) -> bool {
        let Some((slot, delay)) = self.delays.release(next, &mut self.random) else {
            return false;
        };
        if let Some(resident) = &mut self.residents[slot as usize] {
            resident.was_delayed = true;
            self.ready.push(slot);
            if trace::is_on()
                && !delay.is_zero()
                && let Some(goroutine) = resident.record.identity()
            {
                trace::note(|| format!("{goroutine} has been delayed for {delay:?}"));
            }
        }
        true
    }

    fn running(&self) -> Option<&Resident> {
        self.residents.get(self.step.slot as usize)?.as_ref()
    }

    /// Returns whether the running goroutine is to yield here, and begin a delay.
    #[inline]
    fn draw_delay(&mut self, point: SwitchPoint) -> bool {
        if !self.delays.uses(point) {
            return false;
        }
        let Some(site) = self.running().map(|resident| resident.site) else {
            return false;
        };
        self.step.delay = self.delays.draw(site, point, &mut self.random);
        self.step.delay.is_some()
    }

    fn spawn(&mut self, request: Spawned) {
        let machine = &self.machines[request.home.host];
        if machine.boot != request.home || machine.power == Power::Off {
            // A timer or a callback from before a crash. Its stack has not been used.
            mem::forget(request.body);
            return request.stack.release(false);
        }
        self.live += 1;
        self.spawned.push(request);
    }

    fn next_identity(
        &mut self,
        name: Option<Box<str>>,
        at: &'static Location<'static>,
    ) -> Identity {
        self.last_id += 1;
        Identity {
            id: self.last_id,
            name,
            spawned_at: at,
        }
    }

    pub(super) fn take_locals(&mut self) -> Vec<(LocalKey, Local)> {
        let mut locals = mem::take(&mut self.locals);
        for machine in &mut self.machines {
            locals.append(&mut machine.locals);
        }
        locals
    }
}

/// The hosts.
impl Scheduler {
    pub(super) fn add_machine(&mut self) {
        let boot = Boot {
            host: self.machines.len(),
            crashes: 0,
        };
        let wall_clock = (self.wall_start, Duration::ZERO);
        self.machines
            .push(Machine::new(self.seed, boot, wall_clock));
    }

    /// Its goroutines stay in their slots, and nothing that they own is dropped. Their stacks are
    /// never freed, since a wait list or another goroutine may have borrowed from them.
    pub(super) fn crash(&mut self, host: HostId) {
        let mut lost = 0;
        for resident in &mut self.residents {
            if resident.take_if(|resident| resident.home == host).is_some() {
                lost += 1;
            }
        }
        for unstarted in self
            .spawned
            .extract_if(.., |spawned| spawned.home.host == host)
        {
            mem::forget(unstarted.body);
            unstarted.stack.release(false);
            lost += 1;
        }
        self.live -= lost;
        self.lost += lost;
        let machine = &mut self.machines[host];
        machine.power = Power::Off;
        machine.locals.drain(..).for_each(mem::forget);
    }

    pub(super) fn restart(&mut self, host: HostId) {
        let machine = &mut self.machines[host];
        let crashes = machine.boot.crashes + 1;
        machine.locals.drain(..).for_each(mem::forget);
        *machine = Machine::new(self.seed, Boot { host, crashes }, machine.wall_clock);
    }

    pub(super) fn pause(&mut self, host: HostId) {
        let machine = &mut self.machines[host];
        if machine.power == Power::On {
            machine.power = Power::Paused;
        }
    }

    pub(super) fn resume(&mut self, host: HostId) {
        let machine = &mut self.machines[host];
        if machine.power == Power::Paused {
            machine.power = Power::On;
            self.ready.append(&mut machine.frozen);
        }
    }

    pub(super) fn set_wall_clock(&mut self, host: HostId, since_1970: Duration) {
        self.machines[host].wall_clock = (since_1970, self.elapsed);
    }

    fn current_machine(&mut self) -> &mut Machine {
        &mut self.machines[current_boot().host]
    }

    pub(super) fn wall_clock(&mut self) -> Duration {
        let (reading, set_at) = self.current_machine().wall_clock;
        reading + (self.elapsed - set_at)
    }

    pub(super) fn monotonic_clock(&self) -> Duration {
        self.monotonic_start + self.elapsed
    }

    pub(super) fn system_random(&mut self, len: usize) -> Vec<u8> {
        let mut bytes = vec![0; len];
        self.current_machine().system_random.fill(&mut bytes);
        bytes
    }
}

#[track_caller]
pub(super) fn current_boot() -> Boot {
    sim::host().expect(OUTSIDE)
}

pub(super) fn boot_of(host: HostId) -> Boot {
    with(|scheduler| scheduler.machines[host].boot)
}

/// Suspends the caller if it has just crashed or paused its own host.
pub(super) fn stop_if_frozen() {
    let may_go_on = |scheduler: &mut Scheduler| {
        let resident = scheduler.running();
        resident.is_some_and(|resident| scheduler.machines[resident.home].power == Power::On)
    };
    if coroutine::inside_coroutine() && !with(may_go_on) {
        coroutine::yield_now();
    }
}

/// Parks until no other goroutine can run without time passing.
#[track_caller]
pub(super) fn wait() {
    let is_released = Rc::new(Cell::new(false));
    let waiter = (Waiter::current(), Rc::clone(&is_released));
    with(|scheduler| scheduler.waiting.push_back(waiter));
    while !is_released.get() {
        park(WaitReason::Sleep);
    }
}

/// How the runtime reaches the scheduler of the calling thread.
struct Hooks;

impl Simulation for Hooks {
    fn spawn(&self, request: Request) -> io::Result<()> {
        let pool = with(|scheduler| match request.stack_size {
            size if size == scheduler.default_stack_size => scheduler.stacks,
            size => Pool::of_size(size),
        });
        let stack = pool.reserve().redeem()?;
        with(|scheduler| {
            let identity = scheduler.next_identity(request.name, request.spawned_at);
            scheduler.spawn(Spawned {
                identity,
                body: request.body,
                stack,
                home: current_boot(),
                is_blocking_call: false,
            });
        });
        Ok(())
    }

    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) -> io::Result<()> {
        let stack = Pool::of_size(THREAD_STACK_SIZE).reserve().redeem()?;
        let body = Body::Closure(cell::task(job, None).0);
        with(|scheduler| {
            let identity = scheduler.next_identity(Some("blocking".into()), Location::caller());
            scheduler.spawn(Spawned {
                identity,
                body,
                stack,
                home: current_boot(),
                is_blocking_call: true,
            });
        });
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
            scheduler.delays.uses(point) && may_switch() && scheduler.draw_delay(point)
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
            if !resident.is_blocking_call && scheduler.panicked.is_none() {
                let identity = resident.record.identity()?;
                scheduler.panicked = Some((identity, resident.home, message_of(payload)));
            }
            Some(())
        });
    }

    fn goroutines(&self) -> Vec<SimulatedGoroutine> {
        let mut found = Vec::new();
        with(|scheduler| {
            let mut add = |identity, record, host: HostId| {
                let is_paused = scheduler.machines[host].power == Power::Paused;
                found.push((identity, record, host, is_paused));
            };
            for resident in scheduler.residents.iter().flatten() {
                if let Some(identity) = resident.record.identity() {
                    add(identity, Some(resident.record), resident.home);
                }
            }
            for spawned in &scheduler.spawned {
                add(spawned.identity.clone(), None, spawned.home.host);
            }
        });
        let describe = |(identity, record, host, is_paused)| SimulatedGoroutine {
            identity,
            record,
            host: kernel::host_name(host) + if is_paused { " (paused)" } else { "" },
        };
        found.into_iter().map(describe).collect()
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
