//! The goroutines of this thread's simulation, and what they may ask of it.

use std::any::{Any, TypeId};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::panic::{Location, PanicHookInfo};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::Duration;
use std::{io, mem, ptr};

use super::origin::is_active;
use crate::runtime::netpoll::Poller;
use crate::runtime::primitives::{StaticMutex, with_inline};
use crate::runtime::sched::Request;
use crate::runtime::sched::remote_queue::Body;
use crate::runtime::stack::{Pool, PooledStack};
use crate::runtime::task::coroutine::Coroutine;
use crate::runtime::task::future::Stackless;
use crate::runtime::task::goroutine::{Goroutine, Identity};
use crate::runtime::task::slot::{Host, SlotIndex, TaskSlot};
use crate::runtime::task::trace::Trace;
use crate::runtime::task::{cell, locals};
use crate::runtime::{Stats, WaitReason, Waiter, park};

/// As much as std gives a thread.
pub(super) const THREAD_STACK_SIZE: usize = 2 << 20;
/// The operations after which a goroutine yields, whatever the seed.
const MAX_OPERATIONS: u32 = 128;
/// By the seed modulo 4, one in how many operations yields sooner. Some bugs need many switches
/// close together, and others a long run without one.
const PREEMPTION_ODDS: [Option<u32>; 4] = [None, Some(2), Some(8), Some(32)];

const NOBODY: SlotIndex = SlotIndex::MAX;

/// The part of a simulation that waiters and timers point to. They keep no count, so it is never
/// freed, and passes to a later simulation if this one leaves no goroutine behind.
#[derive(Debug)]
pub(super) struct Core {
    pub(super) poller: Poller,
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

    fn record(&'static self, index: SlotIndex) -> &'static Goroutine {
        let mut records = self.records.lock();
        if records.len() == index as usize {
            records.push(Goroutine::vacant(Some(TaskSlot::new(self, index))));
        }
        records[index as usize]
    }

    /// The goroutine that something outside the simulation has tried to wake.
    pub(super) fn intruded(&self) -> Option<Identity> {
        let index = Some(self.intruded.load(Relaxed)).filter(|&index| index != NOBODY)?;
        self.identity(index)
    }

    pub(super) fn identity(&self, index: SlotIndex) -> Option<Identity> {
        let record = *self.records.lock().get(index as usize)?;
        record.identity()
    }
}

impl Host for Core {
    fn wake(&self, slot: &'static TaskSlot) {
        let wake = |state: &mut State| {
            let is_own = ptr::eq(state.core, self);
            if is_own && slot.notify() {
                state.ready.push(slot.index);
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

pub(super) enum Occupant {
    /// The slot is vacant, or its goroutine is running.
    None,
    /// It returns a future that is pending, or nothing if the goroutine has ended.
    OnStack(Coroutine<Option<Box<Stackless>>>),
    Future(Box<Stackless>),
}

pub(super) struct Entry {
    pub(super) record: &'static Goroutine,
    pub(super) slot: &'static TaskSlot,
    pub(super) occupant: Occupant,
    pub(super) host: usize,
    /// Whether it runs a call of `blocking`, whose panic goes to the caller.
    is_blocking_call: bool,
}

/// What the panic hook saw.
pub(super) struct Panic {
    pub(super) goroutine: Identity,
    pub(super) place: String,
    pub(super) message: String,
    pub(super) trace: Trace,
}

type Local = ((TypeId, usize), Arc<dyn Any + Send + Sync>);

pub(super) struct State {
    pub(super) core: &'static Core,
    seed: u64,
    pub(super) random: fastrand::Rng,
    pub(super) stacks: &'static Pool,
    default_stack_size: usize,
    /// By slot index.
    pub(super) entries: Vec<Entry>,
    pub(super) vacant: Vec<SlotIndex>,
    pub(super) ready: Vec<SlotIndex>,
    /// Calls of `blocking` that have not started.
    pub(super) blocking_calls: VecDeque<SlotIndex>,
    /// The callers of [`wait`], each with the flag that releases it.
    pub(super) waiting: VecDeque<(Waiter, Rc<Cell<bool>>)>,
    spawned: u64,
    pub(super) live: usize,
    /// The network host that the running code is on, which its children inherit.
    pub(super) host: usize,
    /// Of the running goroutine, in this slice.
    pub(super) operations: u32,
    /// Whether the running goroutine has yielded only to have the others' stacks traced.
    pub(super) wants_traces: bool,
    pub(super) traces: Vec<(u64, Trace)>,
    pub(super) latest_panic: Option<Panic>,
    /// The first goroutine to end in a panic, and its message.
    pub(super) panicked: Option<(Identity, String)>,
    pub(super) locals: Vec<Local>,
    descriptors: Arc<()>,
}

thread_local! {
    static STATE: RefCell<Option<State>> = const { RefCell::new(None) };
}

/// `f` must neither switch nor run user code.
#[inline(always)]
fn try_with<R>(f: impl FnOnce(&mut State) -> R) -> Option<R> {
    // Asked first, so that a thread outside a simulation never registers the destructor of `STATE`.
    if !is_active() {
        return None;
    }
    with_inline!(STATE, |state| state.borrow_mut().as_mut().map(f))
}

#[inline(always)]
#[track_caller]
pub(super) fn with<R>(f: impl FnOnce(&mut State) -> R) -> R {
    try_with(f).expect("this call must be made inside a simulation, such as that of sim::run")
}

pub(super) fn install(seed: u64, stack_size: usize) -> &'static Core {
    let core = Core::take();
    STATE.set(Some(State {
        core,
        seed,
        random: fastrand::Rng::with_seed(seed),
        stacks: Pool::of_size(stack_size),
        default_stack_size: stack_size,
        entries: Vec::new(),
        vacant: Vec::new(),
        ready: Vec::new(),
        blocking_calls: VecDeque::new(),
        waiting: VecDeque::new(),
        spawned: 0,
        live: 0,
        host: 0,
        operations: 0,
        wants_traces: false,
        traces: Vec::new(),
        latest_panic: None,
        panicked: None,
        locals: Vec::new(),
        descriptors: Arc::default(),
    }));
    core
}

/// Whatever a failed simulation has left is leaked, since its destructors are the user's code.
pub(super) fn uninstall() {
    if let Some(mut state) = STATE.take() {
        let is_occupied = |entry: &Entry| !matches!(entry.occupant, Occupant::None);
        (state.entries.drain(..).filter(is_occupied)).for_each(mem::forget);
        state.locals.drain(..).for_each(mem::forget);
    }
}

pub(crate) fn spawn(request: Request) -> io::Result<()> {
    let pool = with(|state| match request.stack_size {
        size if size == state.default_stack_size => state.stacks,
        size => Pool::of_size(size),
    });
    let stack = pool.reserve().redeem()?;
    with(|state| {
        let index = state.admit(request.name, request.spawned_at, request.body, stack);
        state.ready.push(index);
    });
    Ok(())
}

/// Runs a job of the blocking pool as a goroutine, so that it can use the simulation's objects.
pub(crate) fn spawn_blocking(job: impl FnOnce() + Send + 'static) -> io::Result<()> {
    let stack = Pool::of_size(THREAD_STACK_SIZE).reserve().redeem()?;
    let body = Body::Closure(cell::task(job, None).0);
    with(|state| {
        let index = state.admit(Some("blocking".into()), Location::caller(), body, stack);
        state.entries[index as usize].is_blocking_call = true;
        state.blocking_calls.push_back(index);
    });
    Ok(())
}

impl State {
    fn admit(
        &mut self,
        name: Option<Box<str>>,
        spawned_at: &'static Location<'static>,
        body: Body,
        stack: PooledStack,
    ) -> SlotIndex {
        let index = (self.vacant.pop()).unwrap_or(self.entries.len() as SlotIndex);
        let record = self.core.record(index);
        let slot = record.slot.as_ref().expect("it was made with one");
        // A wake that its last occupant left must not reach into this run.
        slot.end_park();
        self.spawned += 1;
        self.live += 1;
        record.occupy(Identity {
            id: self.spawned,
            name,
            spawned_at,
        });
        let coroutine = Coroutine::new(stack, move || match body {
            Body::Closure(task) => {
                task.run(&finish);
                locals::drop_all();
                None
            }
            Body::Future(future) => poll(Stackless::new(future)),
        });
        let entry = Entry {
            record,
            slot,
            occupant: Occupant::OnStack(coroutine),
            host: self.host,
            is_blocking_call: false,
        };
        match self.entries.get_mut(index as usize) {
            Some(vacant) => *vacant = entry,
            None => self.entries.push(entry),
        }
        index
    }
}

fn finish() {
    locals::drop_all();
    with(|state| state.live -= 1);
}

pub(super) fn poll(future: Box<Stackless>) -> Option<Box<Stackless>> {
    let pending = future.poll(&finish);
    if pending.is_none() {
        locals::drop_all();
    }
    pending
}

/// Counts an operation, and returns whether the seed has the caller yield here.
#[inline]
pub(crate) fn slice_is_over() -> bool {
    is_active() && count_operation()
}

fn count_operation() -> bool {
    with(|state| {
        state.operations = state.operations.saturating_add(1);
        let odds = PREEMPTION_ODDS[(state.seed % 4) as usize].filter(|_| !state.ready.is_empty());
        state.operations > MAX_OPERATIONS || odds.is_some_and(|odds| state.random.u32(..odds) == 0)
    })
}

/// Parks until no other goroutine can run without time passing.
#[track_caller]
pub(crate) fn wait() {
    let is_released = Rc::new(Cell::new(false));
    with(|state| (state.waiting).push_back((Waiter::current(), Rc::clone(&is_released))));
    while !is_released.get() {
        park(WaitReason::Sleep);
    }
}

#[track_caller]
pub(crate) fn seed() -> u64 {
    with(|state| state.seed)
}

/// The number of the network host that the caller is on.
#[track_caller]
pub(crate) fn host() -> usize {
    with(|state| state.host)
}

/// Puts the caller on another network host until the result is dropped. It may wait meanwhile.
#[must_use]
pub(crate) fn enter_host(host: usize) -> impl Sized {
    let outer = with(|state| mem::replace(&mut state.host, host));
    scopeguard::guard(outer, |outer| with(|state| state.host = outer))
}

/// Inside a simulation, its own copy of what is otherwise shared by the whole process.
///
/// There is one for each type and `key`. It is dropped when the simulation's function has returned.
pub(crate) fn local<T>(key: usize, make: impl FnOnce() -> T) -> Option<T>
where
    T: Clone + Send + Sync + 'static,
{
    let key = (TypeId::of::<T>(), key);
    let find = |state: &mut State| {
        let (_, value) = state.locals.iter().find(|(own, _)| *own == key)?;
        Arc::clone(value).downcast::<T>().ok()
    };
    let shared = try_with(find)?.unwrap_or_else(|| {
        let made = Arc::new(make());
        // `make` may have waited, and another goroutine may have finished first.
        with(find).unwrap_or_else(|| {
            with(|state| state.locals.push((key, made.clone())));
            made
        })
    });
    Some(T::clone(&shared))
}

/// For the panic hook: keeps the place and the stack, in case this panic ends its goroutine.
pub(crate) fn note_panic(info: &PanicHookInfo<'_>) {
    let panic = Goroutine::current().and_then(Goroutine::identity);
    let panic = panic.map(|goroutine| Panic {
        goroutine,
        place: info.location().map(ToString::to_string).unwrap_or_default(),
        message: message_of(info.payload()),
        trace: Trace::capture(),
    });
    STATE.with(|state| {
        if let Ok(Some(state)) = state.try_borrow_mut().as_deref_mut() {
            state.latest_panic = panic;
        }
    });
}

/// Fails the caller's simulation, if it is in one and its goroutine ends with this panic.
#[inline]
pub(crate) fn check_for_panic<T>(result: &std::thread::Result<T>) {
    if let Err(payload) = result {
        goroutine_panicked(&**payload);
    }
}

fn message_of(payload: &(dyn Any + Send)) -> String {
    let formatted = payload.downcast_ref::<String>().map(String::as_str);
    let message = formatted.or_else(|| payload.downcast_ref::<&str>().copied());
    message.unwrap_or("its payload is not text").to_owned()
}

#[cold]
fn goroutine_panicked(payload: &(dyn Any + Send)) {
    try_with(|state| {
        let record = Goroutine::current()?;
        let entry = &state.entries[record.slot.as_ref()?.index as usize];
        if !entry.is_blocking_call && state.panicked.is_none() {
            state.panicked = Some((record.identity()?, message_of(payload)));
        }
        Some(())
    });
}

/// The records of the caller's simulation, among vacant ones.
pub(crate) fn records() -> Option<Vec<&'static Goroutine>> {
    try_with(|state| state.entries.iter().map(|entry| entry.record).collect())
}

/// The counters of the caller's simulation, which is like a runtime with one worker.
pub(crate) fn stats() -> Option<Stats> {
    try_with(|state| {
        let is_future = |entry: &&Entry| matches!(entry.occupant, Occupant::Future(_));
        Stats {
            goroutines: state.live,
            workers: 1,
            goroutines_by_worker: vec![state.live],
            poll_descriptors: Arc::strong_count(&state.descriptors) - 1,
            timers: state.core.poller.timer_count(),
            stacks: state.live - state.entries.iter().filter(is_future).count(),
            blocking_threads: 0,
            blocking_queued: state.blocking_calls.len(),
            runnable: state.ready.len(),
            stalled_workers: 0,
            longest_slice: Duration::ZERO,
        }
    })
}

/// `Relaxed`, since it is a statistic.
static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

/// Counts a poll descriptor for its simulation, and not for the real runtime, until it is dropped.
pub(crate) struct Descriptor {
    _counted: Arc<()>,
}

impl Descriptor {
    /// `None` outside a simulation.
    pub(crate) fn new() -> Option<Self> {
        let counted = try_with(|state| Arc::clone(&state.descriptors))?;
        DESCRIPTORS.fetch_add(1, Relaxed);
        Some(Self { _counted: counted })
    }

    /// How many there are in all simulations.
    pub(crate) fn total() -> usize {
        DESCRIPTORS.load(Relaxed)
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        DESCRIPTORS.fetch_sub(1, Relaxed);
    }
}
