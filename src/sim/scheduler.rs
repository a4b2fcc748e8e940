//! The goroutines of this thread's simulation: which host each is on, and which runs next.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::panic::Location;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;
use std::{mem, ptr};

use fastrand::Rng;

use super::delays::{Delay, Delays};
use super::hooks::Hooks;
use super::kernel::topology::HostId;
use super::{Config, trace};
use crate::runtime::primitives::{StaticMutex, with_inline};
use crate::runtime::sim::parts::{
    Body, Goroutine, Host, Identity, Poller, Pool, PooledStack, SlotIndex, TaskSlot, Trace,
    coroutine, monotonic_clock,
};
use crate::runtime::sim::{self, Boot, Local, LocalKey, SwitchPoint, Withdraw};
use crate::runtime::{Nanos, WaitReason, Waiter, park};

/// As much as std gives a thread.
pub(super) const THREAD_STACK_SIZE: usize = 2 << 20;

const NOBODY: SlotIndex = SlotIndex::MAX;

/// The part of a simulation that waiters and timers point to. They keep no count, so it is never
/// freed, and passes to a later simulation if this one leaves no goroutine behind.
#[derive(Debug)]
pub(super) struct Core {
    pub(super) poller: Poller,
    /// By slot index.
    records: StaticMutex<Vec<&'static Goroutine>>,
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

    /// The record for a slot that no goroutine has run in yet, or whose goroutine has ended.
    pub(super) fn record(&'static self, index: SlotIndex) -> &'static Goroutine {
        let mut records = self.records.lock();
        if records.len() == index as usize {
            records.push(Goroutine::vacant(Some(TaskSlot::new(self, index))));
        }
        let record = records[index as usize];
        // A wake that an earlier simulation left must not reach into this one.
        if let Some(slot) = &record.slot {
            slot.end_park();
        }
        record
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
    pub(super) home: HostId,
    /// The host that it is on, which is another inside `Host::run`.
    pub(super) host: Boot,
    /// Its spawn site, as [`Delays`] numbers them.
    site: usize,
    /// Where a delay has stopped it, until it runs again. No other delay may begin before that.
    delayed_at: Option<SwitchPoint>,
    /// While it waits for a lock, how to take it out of the queue.
    pub(super) withdraw: Option<Withdraw>,
    /// Whether it runs a call of `blocking`, whose panic goes to the caller.
    pub(super) is_blocking_call: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Power {
    On,
    Paused,
    Off,
}

/// What a host has, apart from its kernel.
pub(super) struct Machine {
    pub(super) name: Arc<str>,
    boot: Boot,
    pub(super) power: Power,
    /// Its goroutines that would run if it were not paused.
    frozen: Vec<SlotIndex>,
    pub(super) locals: Vec<(LocalKey, Local)>,
    pub(super) random: Rng,
    /// For `getrandom`. Dependencies call that once a process, which must not change `random`.
    system_random: Rng,
    /// What its wall clock was set to, since 1970, and how long after the start.
    wall_clock: (Duration, Duration),
}

impl Machine {
    fn new(name: Arc<str>, seed: u64, boot: Boot, wall_clock: (Duration, Duration)) -> Self {
        let mut hasher = DefaultHasher::new();
        (seed, boot.host as u64, boot.crashes).hash(&mut hasher);
        let mut random = Rng::with_seed(hasher.finish());
        Self {
            name,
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
    pub(super) operations: u32,
    pub(super) clock_reads: u32,
    /// The delay that begins if it yields.
    delay: Option<Delay>,
    /// Whether it has yielded only to have the others' stacks traced.
    pub(super) wants_traces: bool,
}

pub(super) struct Scheduler {
    pub(super) core: &'static Core,
    pub(super) seed: u64,
    pub(super) random: Rng,
    pub(super) default_stack_size: usize,
    pub(super) stacks: &'static Pool,
    /// Virtual time since the start.
    pub(super) elapsed: Duration,
    monotonic_start: Duration,
    wall_start: Duration,

    /// By host.
    pub(super) machines: Vec<Machine>,
    pub(super) locals: Vec<(LocalKey, Local)>,
    pub(super) spawned: Vec<Spawned>,
    last_id: u64,
    /// By slot index. A goroutine whose host has crashed keeps its slot for ever, and has none.
    pub(super) residents: Vec<Option<Resident>>,
    pub(super) live: usize,
    /// How many goroutines crashes have stopped.
    pub(super) lost: usize,

    pub(super) ready: Vec<SlotIndex>,
    pub(super) delays: Delays,
    /// How many goroutines have not run since a delay stopped them where they may hold a std lock.
    /// A pause or a crash can keep one there after its delay.
    pub(super) may_hold_std_locks: usize,
    /// Calls of `blocking` that have not started.
    pub(super) blocking_calls: VecDeque<SlotIndex>,
    /// The callers of [`wait`], each with the flag that releases it.
    pub(super) waiting: VecDeque<(Waiter, Rc<Cell<bool>>)>,
    pub(super) step: Step,

    pub(super) traces: Vec<(u64, Trace)>,
    pub(super) latest_panic: Option<Panic>,
    /// The reason to fail, once a goroutine has ended in a panic.
    pub(super) panicked: Option<String>,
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
        may_hold_std_locks: 0,
        blocking_calls: VecDeque::new(),
        waiting: VecDeque::new(),
        step: Step::default(),
        traces: Vec::new(),
        latest_panic: None,
        panicked: None,
    };
    scheduler.add_machine("main".into());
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
        spawned_at: &'static Location<'static>,
        home: Boot,
        is_blocking_call: bool,
    ) {
        let at = slot as usize;
        if at >= self.residents.len() {
            self.residents.resize_with(at + 1, || None);
        }
        self.residents[at] = Some(Resident {
            record: self.core.record(slot),
            home: home.host,
            host: home,
            site: self.delays.site(spawned_at, &mut self.random),
            delayed_at: None,
            withdraw: None,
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
            if let Some(point) = resident.delayed_at.take() {
                self.may_hold_std_locks -= usize::from(point.may_be_under_std_lock());
            } else if let Some(delay) =
                (self.delays).draw(resident.site, SwitchPoint::Resume, &mut self.random)
            {
                resident.delayed_at = Some(delay.point);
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
        if !has_yielded {
            return;
        }
        let Some(delay) = self.step.delay else {
            return self.ready.push(slot);
        };
        resident.delayed_at = Some(delay.point);
        self.may_hold_std_locks += usize::from(delay.point.may_be_under_std_lock());
        self.delays.hold(slot, delay);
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
        if let Some(resident) = &self.residents[slot as usize] {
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

    pub(super) fn running(&mut self) -> Option<&mut Resident> {
        self.residents.get_mut(self.step.slot as usize)?.as_mut()
    }

    /// Returns whether the running goroutine is to yield here, and begin a delay.
    #[inline]
    pub(super) fn draw_delay(&mut self, point: SwitchPoint) -> bool {
        if !self.delays.is_on() {
            return false;
        }
        let Some(site) = self.running().map(|resident| resident.site) else {
            return false;
        };
        self.step.delay = self.delays.draw(site, point, &mut self.random);
        self.step.delay.is_some()
    }

    /// Adds a goroutine on the caller's host.
    pub(super) fn spawn(
        &mut self,
        name: Option<Box<str>>,
        spawned_at: &'static Location<'static>,
        body: Body,
        stack: PooledStack,
        is_blocking_call: bool,
    ) {
        let home = current_boot();
        let machine = &self.machines[home.host];
        if machine.boot != home || machine.power == Power::Off {
            // A timer or a callback from before a crash. Its stack has not been used.
            mem::forget(body);
            return stack.release(false);
        }
        self.live += 1;
        self.last_id += 1;
        let id = self.last_id;
        self.spawned.push(Spawned {
            identity: Identity {
                id,
                name,
                spawned_at,
                site: None,
            },
            body,
            stack,
            home,
            is_blocking_call,
        });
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
    pub(super) fn add_machine(&mut self, name: Arc<str>) {
        let boot = Boot {
            host: self.machines.len(),
            crashes: 0,
        };
        let wall_clock = (self.wall_start, Duration::ZERO);
        self.machines
            .push(Machine::new(name, self.seed, boot, wall_clock));
    }

    /// Its goroutines stay in their slots, and nothing that they own is dropped. Their stacks are
    /// never freed, not even after the simulation: another goroutine, a thread of `thread::scope` or
    /// the wait list of a channel that outlives it may point into one. Unwinding would end those
    /// borrows, but would run the user's destructors, and a `catch_unwind` would stop it.
    ///
    /// Returns what takes them out of the queues of locks.
    pub(super) fn crash(&mut self, host: HostId) -> Vec<Withdraw> {
        let (mut lost, mut withdrawals) = (0, Vec::new());
        for resident in &mut self.residents {
            if let Some(resident) = resident.take_if(|resident| resident.home == host) {
                withdrawals.extend(resident.withdraw);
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
        withdrawals
    }

    pub(super) fn restart(&mut self, host: HostId) {
        let machine = &mut self.machines[host];
        let (name, crashes) = (Arc::clone(&machine.name), machine.boot.crashes + 1);
        machine.locals.drain(..).for_each(mem::forget);
        *machine = Machine::new(name, self.seed, Boot { host, crashes }, machine.wall_clock);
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

    pub(super) fn current_machine(&mut self) -> &mut Machine {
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
        let home = scheduler.running().map(|resident| resident.home);
        home.is_some_and(|home| scheduler.machines[home].power == Power::On)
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
