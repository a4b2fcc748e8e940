//! Which simulation runs on this thread, its time, and which objects belong to it.

use std::cell::Cell;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU32, AtomicUsize};
use std::time::{Duration, Instant};
use std::{mem, thread};

use super::{Boot, RealClock, Simulation, is_active};
use crate::runtime::primitives::with_inline;
use crate::runtime::task::state::State;
use crate::runtime::{Nanos, stack};

/// The parts of the runtime that a simulation's scheduler is built from.
pub(crate) mod parts {
    pub(crate) use crate::runtime::config::Settings;
    pub(crate) use crate::runtime::netpoll::Poller;
    pub(crate) use crate::runtime::sched::Request;
    pub(crate) use crate::runtime::stack::{Pool, PooledStack};
    pub(crate) use crate::runtime::sys::monotonic_clock;
    pub(crate) use crate::runtime::task::goroutine::{Body, Goroutine, Identity};
    pub(crate) use crate::runtime::task::locals::drop_all as drop_goroutine_locals;
    pub(crate) use crate::runtime::task::slot::{Host, SlotIndex, TaskSlot};
    pub(crate) use crate::runtime::task::state::State as GoroutineState;
    pub(crate) use crate::runtime::task::table::{Outcome, SlotTable};
    pub(crate) use crate::runtime::task::trace::Trace;
    pub(crate) use crate::runtime::task::{cell, coroutine};
    pub(crate) use crate::runtime::threads::on_pool_thread;
    pub(crate) use crate::runtime::watchdog::warn;
}

use parts::{Goroutine, Poller};

const REAL: u32 = 0;
const YEAR: u64 = 365 * 24 * 3600;
/// Unless std's clocks are virtual too, virtual time starts so far ahead of real time that an
/// `Instant` shows which clock it is from. That leaves 334 of the years that `Nanos` can count.
const VIRTUAL_START: Duration = Duration::from_secs(250 * YEAR);
const REAL_LIMIT: Duration = Duration::from_secs(200 * YEAR);

// None of these has a destructor, since a C function that a test has replaced may read them.
thread_local! {
    static CURRENT: Cell<Option<&'static dyn Simulation>> = const { Cell::new(None) };
    static NOW: Cell<Option<Nanos>> = const { Cell::new(None) };
    static REAL_CLOCK: Cell<Option<RealClock>> = const { Cell::new(None) };
    static HOST: Cell<Option<Boot>> = const { Cell::new(None) };
    static DESCRIPTORS_HERE: Cell<usize> = const { Cell::new(0) };
    /// The origin of the latest object to be made on this thread.
    static LATEST: Cell<Origin> = const { Cell::new(Origin::OUTSIDE) };
}

/// Gives this thread to `simulation` until the result is dropped. Its clocks stand still.
pub(crate) fn enter(
    simulation: &'static dyn Simulation,
    poller: &'static Poller,
    has_virtual_std_clocks: bool,
) -> impl Sized {
    // `Relaxed`: the numbers only have to differ.
    static STARTED: AtomicU32 = AtomicU32::new(0);

    stack::overflow::install_handler(crate::runtime::task::goroutine::report_overflow);
    let caller = (Goroutine::current(), State::update(mem::take));
    // The process's epoch must be taken from the real clock.
    Nanos::now();
    Goroutine::set_current(None);
    poller.bind_to_thread();
    CURRENT.set(Some(simulation));
    HOST.set(Some(Boot::default()));
    DESCRIPTORS_HERE.set(0);
    let number = STARTED.fetch_add(1, Relaxed) % (u32::MAX - 1) + 1;
    LATEST.set(Origin::start_of(number));
    if has_virtual_std_clocks {
        set_now(Instant::now().into());
    } else {
        let virtual_start = Nanos(0) + VIRTUAL_START;
        set_now(virtual_start);
        REAL_CLOCK.set(Some(RealClock {
            at_start: Instant::now(),
            limit: (Nanos(0) + REAL_LIMIT).into(),
            virtual_start,
        }));
    }
    scopeguard::guard(caller, |(record, own_state)| {
        CURRENT.set(None);
        NOW.set(None);
        REAL_CLOCK.set(None);
        HOST.set(None);
        LATEST.set(Origin::OUTSIDE);
        Poller::unbind_from_thread();
        Goroutine::set_current(record);
        State::update(|state| *state = own_state);
    })
}

#[inline]
pub(crate) fn current() -> Option<&'static dyn Simulation> {
    CURRENT.get()
}

/// The virtual time, on the thread of a simulation.
#[inline]
pub(crate) fn now() -> Option<Nanos> {
    NOW.get()
}

pub(crate) fn set_now(now: Nanos) {
    NOW.set(Some(now));
}

#[inline]
pub(super) fn real_clock() -> Option<RealClock> {
    REAL_CLOCK.get()
}

/// The simulated host that the running code is on, which its children inherit.
#[inline]
pub(crate) fn host() -> Option<Boot> {
    HOST.get()
}

/// Moves the running code to `host`, and returns where it was.
#[inline]
pub(crate) fn replace_host(host: Boot) -> Boot {
    let outer = with_inline!(HOST, |own| own.replace(own.get().and(Some(host))));
    outer.unwrap_or_default()
}

/// Puts the caller on another host until the result is dropped. It may wait meanwhile.
#[must_use]
pub(crate) fn enter_host(host: Boot) -> impl Sized {
    scopeguard::guard(replace_host(host), |outer| _ = replace_host(outer))
}

/// Where an object was made: in which simulation, or outside them all.
///
/// Within a simulation, origins are ordered by age. Unlike the order of addresses, that is the same
/// in every run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Origin {
    simulation: u32,
    serial: u32,
}

impl Origin {
    /// For an object that nothing can change, which may therefore be used anywhere.
    pub(crate) const ANYWHERE: Self = Self::start_of(u32::MAX);
    const OUTSIDE: Self = Self::start_of(REAL);

    const fn start_of(simulation: u32) -> Self {
        Self {
            simulation,
            serial: 0,
        }
    }

    /// The origin of an object that the caller is making.
    #[inline]
    pub(crate) fn here() -> Self {
        let mut origin = LATEST.get();
        if origin.simulation != REAL {
            origin.serial = origin.serial.wrapping_add(1);
            LATEST.set(origin);
        }
        origin
    }

    #[inline]
    pub(crate) fn is_with(self, other: Self) -> bool {
        self.simulation == other.simulation
    }

    #[inline]
    pub(crate) fn is_here(self) -> bool {
        self.is_with(LATEST.get())
    }

    /// Panics if the caller is not where the object was made.
    #[inline]
    pub(crate) fn check(self, object: &str) {
        if !self.is_here() {
            self.report(object);
        }
    }

    #[cold]
    fn report(self, object: &str) {
        // A second panic, from a destructor, would abort the process and hide the first.
        if self == Self::ANYWHERE || thread::panicking() {
            return;
        }
        let (made, used) = match (self.simulation, is_active()) {
            (REAL, _) => ("outside", "inside it"),
            (_, false) => ("inside", "outside it"),
            (_, true) => ("inside", "in another one"),
        };
        panic!(
            "a {object} that was made {made} a simulation is used {used}: \
             gonet's objects cannot cross into or out of a simulation"
        );
    }
}

/// `Relaxed`, since it is a statistic.
static DESCRIPTORS: AtomicUsize = AtomicUsize::new(0);

/// Counts a poll descriptor for its simulation, if it has one, and not for the real runtime.
pub(crate) struct Descriptor(Origin);

impl Descriptor {
    pub(crate) fn new() -> Self {
        if is_active() {
            DESCRIPTORS.fetch_add(1, Relaxed);
            DESCRIPTORS_HERE.set(DESCRIPTORS_HERE.get() + 1);
        }
        Self(Origin::here())
    }

    /// How many there are in all simulations.
    pub(crate) fn total() -> usize {
        DESCRIPTORS.load(Relaxed)
    }

    /// How many there are in the caller's.
    pub(crate) fn here() -> usize {
        DESCRIPTORS_HERE.get()
    }
}

impl Drop for Descriptor {
    fn drop(&mut self) {
        if self.0.simulation == REAL {
            return;
        }
        DESCRIPTORS.fetch_sub(1, Relaxed);
        if self.0.is_here() {
            DESCRIPTORS_HERE.set(DESCRIPTORS_HERE.get() - 1);
        }
    }
}
