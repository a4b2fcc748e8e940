//! Keeps a goroutine on a stuck worker from holding up the waiters behind it.
//!
//! A lock, a permit or a value is handed to one waiter, who can use it only when its worker runs it.
//! A worker is *stuck* once one goroutine has kept it for longer than any time slice. The monitor
//! then acts for the goroutines there, in one of two ways.
//!
//! - A wait for a lock is [`Withdrawable`]. The monitor ends it as a timeout would, which releases
//!   whatever the waiter has been given. The goroutine starts over when it runs again.
//! - A wait on a channel is too cheap to register. A channel asks [`is_stuck`] before it hands
//!   anything over, and turns on its [`Watch`] for a worker that gets stuck afterwards.
//!
//! Both lend the monitor a pointer, which it uses only under the lock of its table. The lender
//! takes that lock to remove the pointer. No spin lock may be held while a table is locked.
#![allow(unsafe_code)]

use std::marker::PhantomPinned;
use std::mem;
use std::sync::OnceLock;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use slab::Slab;

use super::park::Waiter;
use crate::runtime::primitives::{CacheLine, SleepingMutex, statics};
use crate::runtime::sim;

/// Longer than a time slice, and than most pauses that the kernel imposes on a thread.
const STUCK_AFTER: Duration = Duration::from_millis(15);
/// How often the threshold doubles for one wait, which brings it to 240 ms.
const MAX_DOUBLINGS: u32 = 4;
/// The most workers that the settings allow.
const MAX_WORKERS: usize = if cfg!(all(test, loom)) { 4 } else { 1024 };

#[derive(Default)]
struct WorkerState {
    /// Whether the worker's latest stall has lasted [`STUCK_AFTER`]. It is a hint, so `Relaxed`.
    stuck: AtomicBool,
    waits: SleepingMutex<Slab<Wait>>,
}

struct Wait {
    withdraw_after: Duration,
    /// `None` once the monitor has used it.
    withdraw: Option<(&'static (dyn Fn() + Sync), Waiter)>,
}

struct Watched {
    target: *const dyn Reassign,
    is_on: bool,
}

// SAFETY: the caller of `Watch::turn_on` vouches that another thread may use the target.
unsafe impl Send for Watched {}

statics! {
    static WATCHED: SleepingMutex<Slab<Watched>> = SleepingMutex::new(Slab::new());
    static STATES: [OnceLock<Box<CacheLine<WorkerState>>>; MAX_WORKERS] =
        [const { OnceLock::new() }; MAX_WORKERS];
}

fn state_of(worker: usize) -> &'static WorkerState {
    STATES[worker].get_or_init(Box::default)
}

/// The monitor calls this on each tick for which one goroutine has kept `worker`.
pub(crate) fn worker_stalled(worker: usize, stalled_for: Duration) {
    let state = state_of(worker);
    let stuck = stalled_for >= STUCK_AFTER;
    state.stuck.store(stuck, Relaxed);
    if !stuck {
        return;
    }
    for (_, wait) in &mut *state.waits.lock() {
        let is_due = stalled_for >= wait.withdraw_after;
        if let Some((withdraw, waiter)) = wait.withdraw.take_if(|_| is_due) {
            withdraw();
            waiter.unpark();
        }
    }
    for (_, watched) in &mut *WATCHED.lock() {
        if watched.is_on {
            // SAFETY: the target's `Watch` needs this lock to be dropped, and is dropped first.
            watched.is_on = unsafe { &*watched.target }.reassign();
        }
    }
}

/// Whether `waiter` is a goroutine that cannot run for now, because another one keeps its worker.
#[inline]
pub(crate) fn is_stuck(waiter: &Waiter) -> bool {
    let has_lasted = |worker| state_of(worker).stuck.load(Relaxed);
    waiter.is_stalled() && waiter.worker().is_some_and(has_lasted)
}

/// One call's wait for a lock, which the monitor may withdraw while the caller is parked.
///
/// Each withdrawal doubles the stall that the next one needs, so that a waiter whose neighbours
/// all compute for long still gets the lock.
#[derive(Default)]
pub(crate) struct Withdrawable {
    withdrawals: u32,
}

impl Withdrawable {
    /// Calls `park`, and returns whether the monitor called `withdraw` meanwhile. `withdraw` must
    /// not park or panic.
    pub(crate) fn park(&mut self, park: impl FnOnce(), withdraw: &(dyn Fn() + Sync)) -> bool {
        // SAFETY: only the lifetime changes. The monitor or the simulation gives it up before this
        // function returns or unwinds, and the stack of a parked goroutine is never freed.
        let withdraw =
            unsafe { mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(withdraw) };
        let waiter = Waiter::current();
        let Some(worker) = waiter.worker() else {
            let _lent = sim::withdraw_on_crash(withdraw);
            park();
            return false;
        };
        let waits = &state_of(worker).waits;
        let key = waits.lock().insert(Wait {
            withdraw_after: STUCK_AFTER * (1 << self.withdrawals.min(MAX_DOUBLINGS)),
            withdraw: Some((withdraw, waiter)),
        });
        let mut withdrawn = false;
        {
            scopeguard::defer! { withdrawn = waits.lock().remove(key).withdraw.is_none() }
            park();
        }
        self.withdrawals = self.withdrawals.saturating_add(withdrawn.into());
        withdrawn
    }
}

/// Something that can take back what it has handed to a goroutine.
pub(crate) trait Reassign {
    /// Passes what stuck goroutines were given to other waiters, and returns whether the monitor
    /// must go on calling. It must not park or panic.
    fn reassign(&self) -> bool;
}

/// An object's entry in the monitor's table. It costs nothing until it is first turned on.
#[derive(Default)]
pub(crate) struct Watch {
    key: OnceLock<usize>,
    /// The monitor may be using the object when its destructor starts, so the reference that the
    /// destructor gets must not count as exclusive.
    _aliased: PhantomPinned,
}

impl Watch {
    /// Has the monitor call `target` while a worker is stuck, until it returns false.
    ///
    /// # Safety
    ///
    /// `target` must be the same each time, must be fit for use from another thread, and must stay
    /// where it is, whole, until this watch has been dropped.
    #[cold]
    pub(crate) unsafe fn turn_on(&self, target: &(dyn Reassign + '_)) {
        // SAFETY: only the lifetime changes, and the caller vouches for that.
        let target = unsafe { mem::transmute::<&dyn Reassign, *const dyn Reassign>(target) };
        let mut table = WATCHED.lock();
        let is_on = true;
        let key = *self
            .key
            .get_or_init(|| table.insert(Watched { target, is_on }));
        table[key].is_on = is_on;
    }
}

impl Drop for Watch {
    fn drop(&mut self) {
        if let Some(&key) = self.key.get() {
            WATCHED.lock().remove(key);
        }
    }
}
