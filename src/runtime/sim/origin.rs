//! Keeping what is inside a simulation apart from what is outside.

use std::cell::Cell;
use std::io::{self, ErrorKind};
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::Relaxed;
use std::{panic, thread};

use crate::runtime::off_worker;

const REAL: u32 = 0;

thread_local! {
    /// The origin of the latest object to be made on this thread.
    static LATEST: Cell<Origin> = const { Cell::new(Origin::OUTSIDE) };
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

/// Gives this thread's objects a new origin, until [`leave`].
pub(super) fn enter() {
    // `Relaxed`: the numbers only have to differ.
    static STARTED: AtomicU32 = AtomicU32::new(0);
    let number = STARTED.fetch_add(1, Relaxed) % (u32::MAX - 1) + 1;
    LATEST.set(Origin::start_of(number));
}

pub(super) fn leave() {
    LATEST.set(Origin::OUTSIDE);
}

/// Whether the caller is inside a simulation.
#[inline]
pub(crate) fn is_active() -> bool {
    LATEST.get().simulation != REAL
}

/// The error for `what`, a plural noun, inside a simulation.
pub(crate) fn not_simulated(what: &str) -> io::Error {
    let reason = format!("{what} are not supported in a simulation");
    io::Error::new(ErrorKind::Unsupported, reason)
}

/// Fails inside a simulation, which does not have `what`.
pub(crate) fn refuse(what: &str) -> io::Result<()> {
    if is_active() {
        return Err(not_simulated(what));
    }
    Ok(())
}

/// Like [`off_worker`], for work on state that the whole process shares.
///
/// A simulation stands still meanwhile, so its run does not depend on that state.
pub(crate) fn outside<T: Send>(f: impl FnOnce() -> T + Send) -> T {
    if !is_active() {
        return off_worker(f);
    }
    let ended = thread::scope(|scope| scope.spawn(f).join());
    ended.unwrap_or_else(|payload| panic::resume_unwind(payload))
}
