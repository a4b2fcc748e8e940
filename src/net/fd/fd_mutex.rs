//! `FdMutex`: keeps a socket open while calls use it, and lets one reader and one writer at it.
//!
//! A *user* holds a [`Guard`]: the read lock, the write lock, or a plain reference. Once `CLOSED`
//! is set, a lock can only pass to a queued call, without being released. So a closed mutex that
//! has no user never has one again, and its one closer can take the socket out.
//!
//! A queued call watches the deadline and the close for itself, since the holder of the lock may be
//! on a worker that is stuck. If its own worker is stuck, the monitor withdraws it from the queue.
//!
//! Every change of `state` is `AcqRel` and every load `Acquire`, which orders each user after the
//! last holder of its lock, and the closer after all users. A hand-off is ordered by `waiters`.
#![allow(unsafe_code)]

use std::ops::{Deref, DerefMut};
use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::runtime::netpoll::{Mode, PollError, Registration, WatchId, Watcher, Watchers};
use crate::runtime::primitives::{AtomicU64, SleepingMutex, UnsafeCell};
use crate::runtime::stuck::Withdrawable;
use crate::runtime::{Nanos, Ticket, WaitQueue, WaitReason, Waiter, park, park_until};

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
    users: Users,
    socket: UnsafeCell<Option<T>>,
}

// SAFETY: users share a `&T`, and the closer moves the `T` out only when none is left.
unsafe impl<T: Send + Sync> Sync for FdMutex<T> {}

// A user that panics leaves nothing half done: it had only a shared reference.
impl<T> std::panic::RefUnwindSafe for FdMutex<T> {}

impl<T> FdMutex<T> {
    pub(super) fn new(socket: T) -> Self {
        Self {
            users: Users {
                state: AtomicU64::new(0),
                waiters: SleepingMutex::default(),
            },
            socket: UnsafeCell::new(Some(socket)),
        }
    }

    #[inline]
    pub(super) fn is_closed(&self) -> bool {
        self.users.state.load(Acquire) & CLOSED != 0
    }

    /// Keeps the socket open, without excluding anyone.
    #[doc(alias = "incref")]
    pub(super) fn reference(&self) -> Result<Guard<'_, T>, PollError> {
        let add = |state| (state & CLOSED == 0).then_some(state + REFERENCE);
        self.users.update(add).map_err(|_| PollError::Closing)?;
        Ok(self.guard(None))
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
        if !self.users.try_take(mode) {
            self.users.queue_for(mode, reason, poll)?;
        }
        Ok(self.guard(Some(mode)))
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
        if !self.users.try_take(mode) {
            // It keeps a close from finishing before `poll` knows of the watcher.
            let _open = self.reference()?;
            if !self.users.take_or_watch(mode, watcher)? {
                return poll.watch_limits(mode, watcher).map(|()| None);
            }
        }
        Ok(Some(self.guard(Some(mode))))
    }

    pub(super) fn unwatch(&self, mode: Mode, id: WatchId) {
        if self.users.has_contenders(mode) {
            let removed = self.users.waiters.lock().of(mode).watchers.remove(id);
            drop(removed);
        }
    }

    /// Tells the direction's queue that it must look at the deadline by `deadline`.
    #[inline]
    pub(super) fn deadline_moved_earlier(&self, mode: Mode, deadline: Nanos) {
        if self.users.has_contenders(mode) {
            self.users.wake_queue_by(mode, deadline);
        }
    }

    /// Shuts out new users, evicts the present ones and the queues, and waits for users to leave.
    ///
    /// Only the first caller gets the socket.
    ///
    /// # Safety
    ///
    /// If its descriptor has been lent for longer than a guard lasts, the caller must keep it open.
    #[doc(alias = "increfAndClose")]
    pub(super) unsafe fn close(&self, poll: &Registration) -> Option<T> {
        let before = self.users.state.fetch_or(CLOSED, AcqRel);
        if before & CLOSED != 0 {
            return None;
        }
        if before & USERS != 0 {
            self.users.waiters.lock().closer = Some(Waiter::current());
            poll.evict();
            for mode in [Mode::Read, Mode::Write] {
                self.deadline_moved_earlier(mode, Nanos(0));
            }
            while self.users.state.load(Acquire) & USERS != 0 {
                park(WaitReason::Close);
            }
        }
        // SAFETY: this is the only closer, no user is left, and none can come.
        self.socket.with_mut(|socket| unsafe { (*socket).take() })
    }

    /// Like [`close`](Self::close) for the sole owner, who has nobody to wait for.
    pub(super) fn take(&mut self) -> Option<T> {
        self.users.state.fetch_or(CLOSED, AcqRel);
        // SAFETY: guards borrow the mutex, so the exclusive borrow proves that none can be used.
        self.socket.with_mut(|socket| unsafe { (*socket).take() })
    }

    /// The caller has just become a user.
    #[inline]
    fn guard(&self, lock: Option<Mode>) -> Guard<'_, T> {
        Guard { mutex: self, lock }
    }
}

/// Who uses the socket, and who waits to.
struct Users {
    state: AtomicU64,
    waiters: SleepingMutex<Waiters>,
}

#[derive(Default)]
struct Waiters {
    /// Most sockets never have two calls in one direction, and so never allocate these.
    directions: Option<Box<[Contenders; 2]>>,
    closer: Option<Waiter>,
}

/// Those that wait for one direction.
#[derive(Default)]
struct Contenders {
    queue: WaitQueue,
    /// When the queue wakes to look at the deadline, which is no earlier. It moves later only once
    /// it has passed, so a deadline that is set and cleared around every call wakes nobody.
    alarm: Nanos,
    /// Futures, which are woken when the lock is free. One may be dropped, so it is not handed it.
    watchers: Watchers,
}

impl Waiters {
    fn of(&mut self, mode: Mode) -> &mut Contenders {
        &mut self.directions.get_or_insert_default()[mode as usize]
    }
}

impl Users {
    #[inline]
    fn update(&self, change: impl FnMut(u64) -> Option<u64>) -> Result<u64, u64> {
        self.state.fetch_update(AcqRel, Acquire, change)
    }

    #[inline]
    fn has_contenders(&self, mode: Mode) -> bool {
        let (_, queued) = bits(mode);
        self.state.load(Acquire) & queued != 0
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
    fn take_or_watch(&self, mode: Mode, watcher: Watcher<'_>) -> Result<bool, PollError> {
        let entry = watcher.to_entry();
        let mut waiters = self.waiters.lock();
        if self.take_or_queue(mode)? {
            return Ok(true);
        }
        let _replaced = waiters.of(mode).watchers.insert(entry);
        drop(waiters);
        Ok(false)
    }

    #[cold]
    fn queue_for(
        &self,
        mode: Mode,
        reason: WaitReason,
        poll: &Registration,
    ) -> Result<(), PollError> {
        let (mut wait, mut place) = (Withdrawable::default(), None);
        'enter: loop {
            let mut waiters = self.waiters.lock();
            if self.take_or_queue(mode)? {
                return Ok(());
            }
            let ticket = waiters.of(mode).queue.enter(place, Waiter::current());
            place = Some(ticket);
            let leave = || self.leave_queue(mode, ticket);
            while waiters.of(mode).queue.contains(ticket) {
                let contenders = waiters.of(mode);
                if contenders.queue.len() == 1 || contenders.alarm <= Nanos::now() {
                    // Whoever sets a deadline after this finds the queued bit, and so the alarm.
                    contenders.alarm = poll.watch_deadline(mode);
                }
                let alarm = contenders.alarm;
                drop(waiters);
                poll.check(mode).inspect_err(|_| leave())?;
                let sleep = || match alarm {
                    Nanos::NEVER => park(reason),
                    _ => park_until(alarm, reason),
                };
                if wait.park(sleep, &leave) {
                    continue 'enter;
                }
                waiters = self.waiters.lock();
            }
            return Ok(());
        }
    }

    /// Gives up a place, or the lock if that has been handed to it.
    fn leave_queue(&self, mode: Mode, ticket: Ticket) {
        let mut waiters = self.waiters.lock();
        if waiters.of(mode).queue.remove(ticket).is_none() {
            self.hand_off(waiters, mode);
        }
    }

    #[cold]
    fn wake_queue_by(&self, mode: Mode, time: Nanos) {
        let mut waiters = self.waiters.lock();
        let contenders = waiters.of(mode);
        if time < contenders.alarm {
            contenders.alarm = time;
            let calls = Vec::from_iter(contenders.queue.iter_mut().map(|call| call.clone()));
            drop(waiters);
            for call in calls {
                call.unpark();
            }
        }
    }

    #[inline]
    fn unlock(&self, mode: Mode) {
        let (lock, queued) = bits(mode);
        match self.update(|state| (state & queued == 0).then_some(state - lock)) {
            Ok(before) => self.user_left(before - lock),
            Err(_) => self.hand_off(self.waiters.lock(), mode),
        }
    }

    /// Passes a lock that the caller holds to the next in the queue, or else releases it.
    #[cold]
    fn hand_off(&self, mut waiters: impl DerefMut<Target = Waiters>, mode: Mode) {
        let (lock, queued) = bits(mode);
        if let Some(next) = waiters.of(mode).queue.pop() {
            drop(waiters);
            next.unpark();
        } else {
            let before = self.state.fetch_sub(lock | queued, AcqRel);
            let watchers = waiters.of(mode).watchers.take();
            drop(waiters);
            self.user_left(before - lock);
            watchers.wake();
        }
    }

    fn drop_reference(&self) {
        let before = self.state.fetch_sub(REFERENCE, AcqRel);
        self.user_left(before - REFERENCE);
    }

    #[inline]
    fn user_left(&self, state: u64) {
        if state & (CLOSED | USERS) == CLOSED {
            let closer = self.waiters.lock().closer.take();
            if let Some(closer) = closer {
                closer.unpark();
            }
        }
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
            Some(mode) => self.mutex.users.unlock(mode),
            None => self.mutex.users.drop_reference(),
        }
    }
}
