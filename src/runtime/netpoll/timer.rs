//! What a timer can do when it fires, and the handle that cancels it.

use std::io;
use std::sync::Arc;

use super::poll_desc::{Mode, PollDesc};
use super::poller::Poller;
use super::timer_heap::TimerKey;
use crate::runtime::primitives::thread;
#[cfg(feature = "sim")]
use crate::runtime::sim;
use crate::runtime::task::park::park_as;
use crate::runtime::{Nanos, WaitReason, Waiter};

/// Something to be told when a time has come.
pub(crate) trait Alarm: Send + Sync {
    /// Runs on a poller with no lock held, and must not park or panic. It can still run after a
    /// [`TimerHandle::cancel`] that raced with it, which `seq` is there to show.
    fn ring(self: Arc<Self>, seq: u64);
}

pub(super) enum Action {
    Unpark(Waiter),
    Deadline(&'static PollDesc, Mode, u64),
    Ring(Arc<dyn Alarm>, u64),
    /// In a simulation, the goroutines that a timer starts are on the host that set it.
    #[cfg(feature = "sim")]
    OnHost(usize, Box<Action>),
}

impl Action {
    #[cfg(feature = "sim")]
    #[inline]
    pub(super) fn on_callers_host(self) -> Self {
        if !sim::is_active() || matches!(self, Self::Unpark(_)) {
            return self;
        }
        Self::OnHost(sim::host(), Box::new(self))
    }

    pub(super) fn fire(self, now: Nanos) {
        match self {
            Self::Unpark(waiter) => waiter.unpark(),
            Self::Deadline(desc, mode, seq) => desc.timer_fired(mode, seq, now),
            Self::Ring(alarm, seq) => alarm.ring(seq),
            #[cfg(feature = "sim")]
            Self::OnHost(host, action) => {
                let _caller = sim::enter_host(host);
                action.fire(now);
            }
        }
    }
}

/// An entry in a poller's heap. Dropping the handle leaves the entry there.
#[derive(Debug)]
pub(crate) struct TimerHandle {
    pub(super) poller: &'static Poller,
    pub(super) key: TimerKey,
}

impl TimerHandle {
    /// Removes the entry, unless it has fired.
    pub(crate) fn cancel(self) {
        self.poller.remove_timer(self.key);
    }

    /// Replaces the entry, fired or not, with one on the same poller. Unlike [`start_timer`] it
    /// cannot panic, so an alarm may call it.
    pub(crate) fn restart(&mut self, when: Nanos, alarm: Arc<dyn Alarm>, seq: u64) {
        let next = self.poller.add_timer(when, Action::Ring(alarm, seq));
        std::mem::replace(self, next).cancel();
    }
}

/// Rings `alarm` at `when`, from the caller's poller.
///
/// # Panics
///
/// If the poller for plain threads is needed, and lacks the descriptors or the thread to start.
pub(crate) fn start_timer(when: Nanos, alarm: Arc<dyn Alarm>, seq: u64) -> TimerHandle {
    try_start_timer(when, alarm, seq)
        .unwrap_or_else(|error| panic!("cannot start a timer: {error}"))
}

/// Makes sure that no later [`start_timer`] of the caller's will panic.
pub(crate) fn prepare_timers() -> io::Result<()> {
    Poller::current().map(drop)
}

/// Like [`start_timer`], with an error for its panic.
pub(crate) fn try_start_timer(
    when: Nanos,
    alarm: Arc<dyn Alarm>,
    seq: u64,
) -> io::Result<TimerHandle> {
    Ok(Poller::current()?.add_timer(when, Action::Ring(alarm, seq)))
}

/// Like [`park`](crate::runtime::park), but no longer than until `when`.
pub(crate) fn park_until(when: Nanos, reason: WaitReason) {
    let timer = Poller::of_worker().map(|poller| poller.unpark_at(when, Waiter::current()));
    park_as(reason, None, || {
        thread::park_timeout(when.since(Nanos::now()))
    });
    if let Some(timer) = timer {
        timer.cancel();
    }
}
