//! A source of readiness events, and the timers that bound its waits.
//!
//! Each worker drives a poller of its own. One more has a thread to itself and serves plain
//! threads, so that no goroutine can delay them. A simulation's has only the timer heap: its
//! scheduler runs the timers, and its sockets raise their own edges.

use std::cell::Cell;
use std::io;
use std::os::fd::BorrowedFd;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use once_cell::sync::OnceCell;

use super::epoll::{Block, Epoll, Events, WakeTimer};
use super::poll_cache::{POLL_CACHE, Token};
use super::poll_desc::Interest;
use super::rounds::{Round, Rounds};
use super::timer::{Action, TimerHandle, TimerHeap, TimerKey};
use crate::runtime::primitives::{AtomicU64, Mutex, SleepingMutex, statics, thread_local};
use crate::runtime::threads::Standby;
use crate::runtime::{Nanos, Waiter};

statics! {
    pub(super) static SHARED: OnceCell<&'static Poller> = OnceCell::new();
}

thread_local! {
    static OF_WORKER: Cell<Option<&'static Poller>> = const { Cell::new(None) };
}

pub(crate) struct Poller {
    /// `None` in a simulation, as is `timerfd`.
    epoll: Option<Epoll>,
    timers: Mutex<TimerHeap<Action>>,
    /// When the wait is set to end, which is no later than the earliest timer.
    ///
    /// Written under the lock of `timers`. `Relaxed` is enough for the read outside it: whoever
    /// lowers it then sets the timerfd, and the kernel orders that before the wake.
    armed: AtomicU64,
    /// Locked before `armed` is read to set it, so that the last setting is the latest.
    timerfd: SleepingMutex<Option<WakeTimer>>,
    rounds: Rounds,
}

impl Poller {
    pub(crate) fn new() -> io::Result<Self> {
        let (epoll, timerfd) = Epoll::new()?;
        Ok(Self::on(Some(epoll), Some(timerfd)))
    }

    fn on(epoll: Option<Epoll>, timerfd: Option<WakeTimer>) -> Self {
        Self {
            epoll,
            timers: Mutex::new(TimerHeap::new()),
            armed: AtomicU64::new(Nanos::NEVER.0),
            timerfd: SleepingMutex::new(timerfd),
            rounds: Rounds::new(),
        }
    }

    /// Declares that the calling thread, a worker, drives this poller.
    pub(crate) fn bind_to_thread(&'static self) {
        OF_WORKER.set(Some(self));
    }

    /// The poller of the calling thread, if that is a worker.
    #[inline]
    pub(crate) fn of_worker() -> Option<&'static Self> {
        OF_WORKER.get()
    }

    /// The poller that will wake the caller.
    #[inline]
    pub(super) fn current() -> io::Result<&'static Self> {
        Self::of_worker().map_or_else(Self::shared, Ok)
    }

    /// The poller for plain threads, started if need be.
    pub(crate) fn shared() -> io::Result<&'static Self> {
        let start = || {
            let poller = Self::new()?;
            let thread = Standby::spawn("gonet-poller".into())?;
            let poller = &*Box::leak(Box::new(poller));
            thread.run(move || poller.serve());
            Ok(poller)
        };
        SHARED.get_or_try_init(start).copied()
    }

    pub(crate) fn shared_if_started() -> Option<&'static Self> {
        SHARED.get().copied()
    }

    fn serve(&self) -> ! {
        let mut events = Events::new();
        loop {
            self.fetch(&mut events, Block::Yes);
            self.dispatch(&events, Nanos::now());
        }
    }

    /// Changes which directions of `fd` are watched.
    pub(super) fn watch(
        &self,
        fd: BorrowedFd<'_>,
        token: Token,
        old: Interest,
        new: Interest,
    ) -> io::Result<()> {
        match &self.epoll {
            Some(epoll) => epoll.watch(fd, token, old, new),
            None => Ok(()),
        }
    }

    /// Fetches events for [`dispatch`](Self::dispatch). A blocking fetch also ends at the next
    /// timer and at [`wake`](Self::wake).
    #[doc(alias = "netpoll")]
    pub(crate) fn fetch(&self, events: &mut Events, block: Block) {
        if block == Block::Yes {
            self.rounds.begin_wait();
        }
        if let Some(epoll) = &self.epoll {
            epoll.wait(events, block);
        }
    }

    /// Wakes whoever waited for `events`, or for a time up to `now`.
    pub(crate) fn dispatch(&self, events: &Events, now: Nanos) {
        self.rounds.end_wait(now);
        self.deliver(events);
        if !events.is_full() {
            self.rounds.advance();
        }
        self.run_timers(now);
    }

    fn deliver(&self, events: &Events) {
        for (token, readiness) in events.iter() {
            let desc = POLL_CACHE.get(token.slot);
            desc.ready(token.generation, readiness, self.round());
        }
    }

    /// Delivers the events and timers of a worker that is stuck, from another thread. Futures and
    /// `go_when_readable` wait on the poller where they were last polled, but can run anywhere.
    ///
    /// It may consume a [`wake`](Self::wake), which the caller must repeat if the worker has resumed.
    pub(crate) fn dispatch_for_stalled(&self, events: &mut Events) {
        loop {
            self.fetch(events, Block::No);
            self.deliver(events);
            if !events.is_full() {
                return self.run_timers(Nanos::now());
            }
        }
    }

    pub(super) fn round(&self) -> Round {
        self.rounds.current()
    }

    #[doc(alias = "netpollBreak")]
    pub(crate) fn wake(&self) {
        if let Some(epoll) = &self.epoll {
            epoll.wake();
        }
    }

    pub(crate) fn has_events(&self) -> bool {
        Self::wait_any(&[self], Duration::ZERO)
    }

    /// Waits until one of `pollers` has an event, a wake or a due timer, and returns whether one
    /// has. It consumes nothing, so any thread may call it. A signal ends the wait early.
    pub(crate) fn wait_any(pollers: &[&Self], timeout: Duration) -> bool {
        let epolls = pollers.iter().filter_map(|poller| poller.epoll.as_ref());
        Epoll::wait_any(epolls, timeout)
    }

    /// Fires the timers that are due. Any thread may call it.
    #[inline]
    pub(crate) fn run_timers(&self, now: Nanos) {
        if now.0 >= self.armed.load(Relaxed) {
            while let Some(action) = self.pop_due_or_rearm(now) {
                action.fire(now);
            }
        }
    }

    fn pop_due_or_rearm(&self, now: Nanos) -> Option<Action> {
        let mut timers = self.timers.lock();
        let due = timers.pop_due(now);
        if due.is_none() {
            let next = timers.earliest().unwrap_or(Nanos::NEVER);
            self.armed.store(next.0, Relaxed);
            drop(timers);
            self.set_timerfd();
        }
        due
    }

    /// Makes the timerfd agree with `armed`. It is a system call, so no spin lock may be held.
    pub(super) fn set_timerfd(&self) {
        if let Some(timerfd) = &mut *self.timerfd.lock() {
            let when = Nanos(self.armed.load(Relaxed));
            if when != Nanos::NEVER {
                timerfd.set(when);
            }
        }
    }

    pub(super) fn add_timer(&'static self, when: Nanos, action: Action) -> TimerHandle {
        let (timer, rearm) = self.insert_timer(when, action);
        if rearm {
            self.set_timerfd();
        }
        timer
    }

    /// Adds a timer, and returns whether the caller must [`set_timerfd`](Self::set_timerfd).
    pub(super) fn insert_timer(&'static self, when: Nanos, action: Action) -> (TimerHandle, bool) {
        let action = action.on_callers_host();
        let mut timers = self.timers.lock();
        let key = timers.insert(when, action);
        let rearm = when.0 < self.armed.load(Relaxed);
        if rearm {
            self.armed.store(when.0, Relaxed);
        }
        (TimerHandle { poller: self, key }, rearm)
    }

    /// Leaves the timerfd as it is: one needless wake costs less than setting it on every removal.
    pub(super) fn remove_timer(&self, key: TimerKey) {
        let action = self.timers.lock().remove(key);
        // Outside the lock, since an alarm's destructor may cancel other timers.
        drop(action);
    }

    pub(crate) fn unpark_at(&'static self, when: Nanos, waiter: Waiter) -> TimerHandle {
        self.add_timer(when, Action::Unpark(waiter))
    }

    pub(crate) fn timer_count(&self) -> usize {
        self.timers.lock().len()
    }
}

#[cfg(feature = "sim")]
impl Poller {
    pub(crate) fn simulated() -> Self {
        Self::on(None, None)
    }

    pub(crate) fn unbind_from_thread() {
        OF_WORKER.set(None);
    }

    pub(crate) fn next_timer(&self) -> Option<Nanos> {
        self.timers.lock().earliest()
    }

    /// Removes every timer without firing it.
    pub(crate) fn clear_timers(&self) {
        // Each is dropped outside the lock, since an alarm's destructor may cancel other timers.
        while self.pop_due_or_rearm(Nanos::NEVER).is_some() {}
    }
}

opaque_debug!(Poller);
