//! `FdMutex`: keeps a socket open while calls use it, and lets one reader and one writer at it.
//!
//! A *user* holds a [`Guard`]: the read lock, the write lock, or a plain reference. Once `CLOSED`
//! is set, only those already queued for a lock can become users, and a lock passes to them
//! without being released. So a closed mutex that has no user never has one again, and its one
//! closer can take the socket out.
//!
//! A call in a queue watches the deadline and the close for itself, since the holder of the lock
//! may be on a worker that is stuck.
//!
//! Every change of `state` is `AcqRel` and every load `Acquire`, which orders each user after the
//! last holder of its lock, and the closer after all users. A hand-over is ordered by `waiters`.
#![allow(unsafe_code)]

use std::ops::Deref;
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::runtime::netpoll::{Mode, PollError, Registration, WatchId, Watcher, Watchers};
use crate::runtime::primitives::{AtomicU64, Mutex, UnsafeCell};
use crate::runtime::{Nanos, WaitQueue, WaitReason, Waiter, park, park_until};

const CLOSED: u64 = 1;
// These two change only under the `waiters` lock.
const READERS_QUEUED: u64 = 1 << 1;
const WRITERS_QUEUED: u64 = 1 << 2;
const READ_LOCK: u64 = 1 << 3;
const WRITE_LOCK: u64 = 1 << 4;
/// The bits from here up count plain references.
const REFERENCE: u64 = 1 << 5;
const USERS: u64 = !(READ_LOCK - 1);

/// The lock bit and the queued bit of a direction.
fn bits(mode: Mode) -> (u64, u64) {
    match mode {
        Mode::Read => (READ_LOCK, READERS_QUEUED),
        Mode::Write => (WRITE_LOCK, WRITERS_QUEUED),
    }
}

#[doc(alias = "fdMutex")]
pub(super) struct FdMutex<T> {
    state: AtomicU64,
    socket: UnsafeCell<Option<T>>,
    waiters: Mutex<Waiters>,
}

// SAFETY: users share a `&T`, and the closer moves the `T` out only when none is left.
unsafe impl<T: Send + Sync> Sync for FdMutex<T> {}

// A user that panics leaves nothing half done: it had only a shared reference.
impl<T> std::panic::RefUnwindSafe for FdMutex<T> {}

#[derive(Default)]
struct Waiters {
    readers: Line,
    writers: Line,
    closer: Option<Waiter>,
}

/// The calls that wait for one direction.
#[derive(Default)]
struct Line {
    queue: WaitQueue,
    /// When they wake to look at the deadline, which is no earlier. It moves later only once it has
    /// passed, so a deadline that is set and cleared around every call does not wake them each time.
    alarm: Nanos,
    /// Futures, which are woken when the lock is free. One may be dropped, so it is never handed
    /// the lock.
    watchers: Watchers,
}

impl Waiters {
    fn line(&mut self, mode: Mode) -> &mut Line {
        match mode {
            Mode::Read => &mut self.readers,
            Mode::Write => &mut self.writers,
        }
    }
}

impl<T> FdMutex<T> {
    pub(super) fn new(socket: T) -> Self {
        Self {
            state: AtomicU64::new(0),
            socket: UnsafeCell::new(Some(socket)),
            waiters: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.state.load(Acquire) & CLOSED != 0
    }

    #[inline]
    fn update(&self, change: impl FnMut(u64) -> Option<u64>) -> Result<u64, u64> {
        self.state.fetch_update(AcqRel, Acquire, change)
    }

    /// Keeps the socket open, without excluding anyone.
    #[doc(alias = "incref")]
    pub(super) fn reference(&self) -> Result<Guard<'_, T>, PollError> {
        self.update(|state| (state & CLOSED == 0).then_some(state + REFERENCE))
            .map_err(|_| PollError::Closing)?;
        Ok(Guard {
            mutex: self,
            lock: None,
        })
    }

    /// Waits for a direction, in order of arrival, and no longer than `poll` allows.
    #[doc(alias = "rwlock")]
    #[inline]
    pub(super) fn lock(
        &self,
        mode: Mode,
        reason: WaitReason,
        poll: &Registration,
    ) -> Result<Guard<'_, T>, PollError> {
        if !self.try_take(mode) {
            self.queue_for(mode, reason, poll)?;
        }
        Ok(Guard {
            mutex: self,
            lock: Some(mode),
        })
    }

    /// Takes a direction if it is free, and otherwise arranges for `watcher` to be woken when it is,
    /// or when `poll` allows no more waiting.
    #[inline]
    pub(super) fn poll_lock(
        &self,
        mode: Mode,
        poll: &Registration,
        watcher: Watcher<'_>,
    ) -> Result<Option<Guard<'_, T>>, PollError> {
        let is_taken = self.try_take(mode) || self.take_or_watch(mode, poll, watcher)?;
        Ok(is_taken.then(|| Guard {
            mutex: self,
            lock: Some(mode),
        }))
    }

    #[inline]
    fn try_take(&self, mode: Mode) -> bool {
        let (lock, _) = bits(mode);
        let take = |state| (state & (CLOSED | lock) == 0).then_some(state | lock);
        self.update(take).is_ok()
    }

    /// Takes the lock and returns true, or sets the queued bit. The caller holds `waiters`.
    fn take_or_queue(&self, mode: Mode) -> Result<bool, PollError> {
        let (lock, queued) = bits(mode);
        let before = self.update(|state| {
            let bit = if state & lock == 0 { lock } else { queued };
            (state & CLOSED == 0).then_some(state | bit)
        });
        Ok(before.map_err(|_| PollError::Closing)? & lock == 0)
    }

    #[cold]
    fn take_or_watch(
        &self,
        mode: Mode,
        poll: &Registration,
        watcher: Watcher<'_>,
    ) -> Result<bool, PollError> {
        // It keeps a close from finishing before `poll` knows of the watcher.
        let _open = self.reference()?;
        let entry = watcher.to_entry();
        let mut waiters = self.waiters.lock();
        if self.take_or_queue(mode)? {
            return Ok(true);
        }
        let _replaced = waiters.line(mode).watchers.insert(entry);
        drop(waiters);
        poll.watch_limits(mode, watcher).map(|()| false)
    }

    pub(super) fn unwatch(&self, mode: Mode, id: WatchId) {
        let removed = self.waiters.lock().line(mode).watchers.remove(id);
        drop(removed);
    }

    #[cold]
    fn queue_for(
        &self,
        mode: Mode,
        reason: WaitReason,
        poll: &Registration,
    ) -> Result<(), PollError> {
        let mut waiters = self.waiters.lock();
        if self.take_or_queue(mode)? {
            return Ok(());
        }
        let ticket = waiters.line(mode).queue.push(Waiter::current());
        let mut waited = Ok(());
        while waiters.line(mode).queue.contains(ticket) {
            let line = waiters.line(mode);
            if waited.is_err() {
                line.queue.remove(ticket);
                return waited;
            }
            if line.queue.len() == 1 || line.alarm <= Nanos::now() {
                // Whoever sets a deadline after this finds the queued bit, and so the alarm.
                line.alarm = poll.watch_deadline(mode);
            }
            let alarm = line.alarm;
            drop(waiters);
            waited = poll.check(mode).map(|()| match alarm {
                Nanos::NEVER => park(reason),
                _ => park_until(alarm, reason),
            });
            waiters = self.waiters.lock();
        }
        Ok(())
    }

    /// Follows a move of a direction's deadline to an earlier time.
    #[inline]
    pub(super) fn hasten(&self, mode: Mode, deadline: Nanos) {
        let (_, queued) = bits(mode);
        if self.state.load(Acquire) & queued != 0 {
            self.wake_line_by(mode, deadline);
        }
    }

    #[cold]
    fn wake_line_by(&self, mode: Mode, time: Nanos) {
        let mut waiters = self.waiters.lock();
        let line = waiters.line(mode);
        if time < line.alarm {
            line.alarm = time;
            let calls = line.queue.all();
            drop(waiters);
            calls.iter().for_each(Waiter::unpark);
        }
    }

    #[inline]
    fn unlock(&self, mode: Mode) {
        let (lock, queued) = bits(mode);
        match self.update(|state| (state & queued == 0).then_some(state - lock)) {
            Ok(before) => self.user_left(before - lock),
            Err(_) => self.hand_over(mode),
        }
    }

    #[cold]
    fn hand_over(&self, mode: Mode) {
        let (lock, queued) = bits(mode);
        let mut waiters = self.waiters.lock();
        if let Some(next) = waiters.line(mode).queue.pop() {
            drop(waiters);
            next.unpark();
        } else {
            let before = self.state.fetch_sub(lock | queued, AcqRel);
            let watchers = waiters.line(mode).watchers.take();
            drop(waiters);
            self.user_left(before - lock);
            watchers.wake();
        }
    }

    #[inline]
    fn user_left(&self, state: u64) {
        if state & (CLOSED | USERS) == CLOSED {
            let closer = self.waiters.lock().closer.take();
            closer.inspect(Waiter::unpark);
        }
    }

    /// Shuts out new users, evicts the present ones and the queues, and waits for users to leave.
    ///
    /// Only the first caller gets the socket.
    #[doc(alias = "increfAndClose")]
    pub(super) fn close(&self, poll: &Registration) -> Option<T> {
        let before = self.state.fetch_or(CLOSED, AcqRel);
        if before & CLOSED != 0 {
            return None;
        }
        if before & USERS != 0 {
            self.waiters.lock().closer = Some(Waiter::current());
            poll.evict();
            for mode in [Mode::Read, Mode::Write] {
                self.hasten(mode, Nanos(0));
            }
            while self.state.load(Acquire) & USERS != 0 {
                park(WaitReason::Close);
            }
        }
        // SAFETY: this is the only closer, no user is left, and none can come.
        self.socket.with_mut(|socket| unsafe { (*socket).take() })
    }

    /// Like [`close`](Self::close) for the sole owner, who has nobody to wait for.
    pub(super) fn take(&mut self) -> Option<T> {
        self.state.fetch_or(CLOSED, AcqRel);
        // SAFETY: guards borrow the mutex, so the exclusive borrow proves that none can be used.
        self.socket.with_mut(|socket| unsafe { (*socket).take() })
    }
}

/// The right to use the socket.
pub(super) struct Guard<'a, T> {
    mutex: &'a FdMutex<T>,
    lock: Option<Mode>,
}

impl<T> Deref for Guard<'_, T> {
    type Target = T;

    #[inline]
    fn deref(&self) -> &T {
        // SAFETY: nothing writes to the cell while there is a user, and this guard is one.
        let socket = self.mutex.socket.with(|socket| unsafe { &*socket });
        socket.as_ref().expect("a socket outlasts its users")
    }
}

impl<T> Drop for Guard<'_, T> {
    #[inline]
    fn drop(&mut self) {
        match self.lock {
            Some(mode) => self.mutex.unlock(mode),
            None => {
                let before = self.mutex.state.fetch_sub(REFERENCE, AcqRel);
                self.mutex.user_left(before - REFERENCE);
            }
        }
    }
}
