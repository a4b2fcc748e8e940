//! Where the crate asks whether it runs in a simulation, and what to do in place of the real thing.
//!
//! The rest of the crate calls in here wherever it would otherwise reach another thread, the real
//! clock or state that the whole process shares. [`crate::sim`] gives the answers. Without that
//! feature, `disabled.rs` says that there is never a simulation, so these calls compile to nothing.
#![cfg_attr(not(feature = "sim"), allow(dead_code))]

#[cfg_attr(feature = "sim", path = "enabled.rs")]
#[cfg_attr(not(feature = "sim"), path = "disabled.rs")]
mod this_thread;

use std::any::{Any, TypeId};
use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::panic::{self, PanicHookInfo};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

pub(crate) use this_thread::*;

use super::sched::Request;
use super::task::goroutine::{Goroutine, Identity};
use super::task::slot::TaskSlot;
use super::task::trace::Trace;
use super::{Stats, off_worker};

/// The scheduler of the caller's simulation.
pub(crate) trait Simulation {
    fn spawn(&self, request: Request) -> io::Result<()>;

    /// Runs a job of the thread pool as a goroutine, so that it can use the simulation's objects.
    fn spawn_blocking(&self, job: Box<dyn FnOnce() + Send>) -> io::Result<()>;

    /// Counts a call that could wait, and returns whether the seed has the caller yield there.
    fn slice_is_over(&self) -> bool;

    /// Suspends the caller for a while, if the seed says so.
    fn switch_point(&self, point: SwitchPoint);

    /// The value under `key`, of the caller's host or of the whole simulation. If there is none, it
    /// is `made` from now on.
    fn local(&self, key: LocalKey, made: Option<Local>) -> Option<Local>;

    /// Whether the goroutine in `slot` was stopped by a crash of its host.
    fn has_crashed(&self, slot: &TaskSlot) -> bool;

    /// Sets what a crash of the caller's host must call to take the caller out of a lock's queue.
    fn set_withdraw(&self, withdraw: Option<Withdraw>);

    fn random(&self) -> u64;

    /// Counts a reading of the clock, and panics in a loop that waits for the time by reading it.
    fn note_clock_read(&self);

    /// Keeps the place and the stack of a panic, in case it ends its goroutine.
    fn note_panic(&self, info: &PanicHookInfo<'_>);

    /// Fails the simulation, since the caller's goroutine ends with this panic.
    fn goroutine_panicked(&self, payload: &(dyn Any + Send));

    fn goroutines(&self) -> Vec<SimulatedGoroutine>;

    /// Their stack traces, by goroutine number. It changes nothing in the run.
    fn traces(&self) -> HashMap<u64, Trace>;

    fn stats(&self) -> Stats;
}

/// What a dump says of a simulation's goroutine.
pub(crate) struct SimulatedGoroutine {
    pub(crate) identity: Identity,
    /// `None` if it has not started.
    pub(crate) record: Option<&'static Goroutine>,
    pub(crate) host: String,
}

/// One simulated host, from its start to its next crash.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Boot {
    pub(crate) host: usize,
    pub(crate) crashes: u32,
}

/// A kind of place at which a goroutine on another core could get in between two calls.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SwitchPoint {
    /// Before a goroutine starts or resumes.
    Resume,
    /// Where a worker would check the time slice.
    Wait,
    /// Before a channel operation that can wait.
    Channel,
    /// After a write to a socket.
    Sent,
    /// Around a call that tries and cannot wait.
    Try,
    /// Around a close or a cancellation.
    Close,
    /// After an unlock.
    Unlock,
    /// After a spawn, or the start of a timer that will spawn.
    Spawn,
}

impl SwitchPoint {
    pub(crate) const ALL: [Self; 8] = [
        Self::Resume,
        Self::Wait,
        Self::Channel,
        Self::Sent,
        Self::Try,
        Self::Close,
        Self::Unlock,
        Self::Spawn,
    ];

    /// Whether a worker never switches there, so that correct code may hold a std lock.
    pub(crate) fn may_be_under_std_lock(self) -> bool {
        matches!(self, Self::Try | Self::Close | Self::Unlock | Self::Spawn)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct LocalKey {
    pub(crate) is_per_host: bool,
    kind: TypeId,
    owner: usize,
}

pub(crate) type Withdraw = &'static (dyn Fn() + Sync);

pub(crate) type Local = Arc<dyn Any + Send + Sync>;

/// Whether the caller is inside a simulation.
#[inline]
pub(crate) fn is_active() -> bool {
    current().is_some()
}

#[inline]
pub(crate) fn slice_is_over() -> bool {
    current().is_some_and(Simulation::slice_is_over)
}

/// Lets a simulation run other goroutines here. The caller holds none of gonet's own locks.
#[inline]
pub(crate) fn switch_point(point: SwitchPoint) {
    if let Some(simulation) = current() {
        simulation.switch_point(point);
    }
}

/// Until the result is dropped, a crash of the caller's simulated host calls `withdraw`.
pub(crate) fn withdraw_on_crash(withdraw: Withdraw) -> Option<impl Sized> {
    let simulation = current()?;
    simulation.set_withdraw(Some(withdraw));
    Some(scopeguard::guard((), move |()| {
        simulation.set_withdraw(None)
    }))
}

/// Fails the caller's simulation, if it is in one and its goroutine ends with this panic.
#[inline]
pub(crate) fn check_for_panic<T>(result: &thread::Result<T>) {
    if let Err(payload) = result
        && let Some(simulation) = current()
    {
        simulation.goroutine_panicked(&**payload);
    }
}

/// Inside a simulation, its own copy of what is otherwise shared by the whole process.
///
/// There is one for each type. It is dropped when the simulation's function has returned.
pub(crate) fn local<T: Clone + Send + Sync + 'static>(make: impl FnOnce() -> T) -> Option<T> {
    find_or_make(false, 0, make)
}

/// Like [`local`], with one for each host and `owner`. It is lost if the host crashes.
pub(crate) fn host_local<T: Clone + Send + Sync + 'static>(
    owner: usize,
    make: impl FnOnce() -> T,
) -> Option<T> {
    find_or_make(true, owner, make)
}

fn find_or_make<T: Clone + Send + Sync + 'static>(
    is_per_host: bool,
    owner: usize,
    make: impl FnOnce() -> T,
) -> Option<T> {
    let simulation = current()?;
    let key = LocalKey {
        is_per_host,
        kind: TypeId::of::<T>(),
        owner,
    };
    let value = simulation.local(key, None).or_else(|| {
        // `make` may wait, and another goroutine may finish first. This copy is then dropped here.
        let made: Local = Arc::new(make());
        simulation.local(key, Some(Arc::clone(&made)))
    })?;
    value.downcast_ref().cloned()
}

const REAL_INSTANT: &str = "this Instant is from the real clock, which a simulation does not follow: \
    take times from gonet::time::now() or time::from_now(), or add \
    gonet::sim::virtual_std_clocks!() to the test binary";

/// Panics if a simulation is given a deadline that lies ahead on the real clock. One that has
/// passed there has passed in virtual time too.
#[inline]
pub(crate) fn check_deadline(deadline: Instant) {
    if let Some(clock) = real_clock()
        && deadline < clock.limit
    {
        assert!(deadline <= Instant::now(), "{REAL_INSTANT}");
    }
}

/// The time since `earlier` in a simulation, if that is a reading of the real clock. It panics
/// unless the reading is from before the simulation, since it has no place in virtual time.
#[inline]
pub(crate) fn since_real(earlier: Instant) -> Option<Duration> {
    let clock = real_clock().filter(|clock| earlier < clock.limit)?;
    assert!(earlier <= clock.at_start, "{REAL_INSTANT}");
    Some((clock.at_start - earlier) + now()?.since(clock.virtual_start))
}

/// How a simulation tells the instants of the real clock from its own.
#[derive(Clone, Copy)]
pub(crate) struct RealClock {
    at_start: Instant,
    /// Real instants are before this, and virtual ones after.
    limit: Instant,
    virtual_start: super::Nanos,
}

/// The error for `what`, a plural noun, inside a simulation.
pub(crate) fn not_simulated(what: &str) -> io::Error {
    let reason = format!("{what} are not supported in a simulation");
    io::Error::new(ErrorKind::Unsupported, reason)
}

/// Fails inside a simulation, which does not have `what`.
#[inline]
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
