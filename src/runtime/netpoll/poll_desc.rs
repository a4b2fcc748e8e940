//! `PollDesc`: what the netpoller knows about one socket.
//!
//! A deadline is a number that calls compare with the clock, so setting one is a single swap. The
//! timer only has to wake a caller that is parked, and is kept by one rule: *while a waiter is
//! parked, its direction has a timer on the waiter's poller, due no later than the deadline.*
//!
//! - The waiter sees to that before it parks, and leaves the timer armed when it wakes.
//! - A later deadline keeps the rule. When the timer fires too soon, it queues itself again.
//! - An earlier deadline may break it, so the setter unblocks the waiter, which starts over.
//!
//! Nothing records that a deadline has fired, so one that is renewed before the waiter runs has
//! never fired.
//!
//! Futures wait beside the one parked caller, as [`Watchers`], and the same rule covers them.

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::{fmt, io, ptr};

use super::poll_cache::Token;
use super::poller::Poller;
use super::rounds::{Round, SkippedRead};
use super::timer::{Action, TimerHandle};
use super::wait_slot::WaitSlot;
use super::{WatchId, Watcher, Watchers};
use crate::runtime::primitives::{AtomicBool, AtomicU64, Mutex, MutexGuard, SleepingMutex};
use crate::runtime::task::park::park_on_socket;
use crate::runtime::{Interrupt, Nanos, WaitReason, Waiter, interrupted};

/// A direction of a socket. Accept counts as reading, and connect as writing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    Write,
}

/// Why a call cannot go on, in order of rank.
#[derive(Debug)]
pub(crate) enum PollError {
    Closing,
    Timeout,
    Interrupted(Interrupt),
    /// The poller could not take the socket.
    NotPollable(io::Error),
}

/// How [`dump`](crate::runtime::dump) describes the socket.
pub(crate) type Label = Arc<dyn fmt::Display + Send + Sync>;

/// The directions of one socket that one poller watches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Interest {
    pub(super) read: bool,
    pub(super) write: bool,
}

impl Interest {
    pub(super) const NONE: Self = Self {
        read: false,
        write: false,
    };

    fn with(self, mode: Mode) -> Self {
        Self {
            read: self.read || mode == Mode::Read,
            write: self.write || mode == Mode::Write,
        }
    }
}

/// One event. It only wakes: the system call that follows finds out what happened.
#[derive(Clone, Copy, Debug)]
pub(super) struct Readiness {
    pub(super) read: bool,
    pub(super) write: bool,
    /// A hang-up, an error or urgent data, any of which can cut a read short.
    pub(super) unusual: bool,
}

/// What came of [`PollDesc::watch`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Watch {
    /// An edge has arrived since the slot was reset, so the watcher was not added.
    HadEdge,
    /// `moved` is whether the direction was on another poller until now, or on none.
    Waiting { moved: bool },
}

// `info` holds these flags, and the generation in its upper half.
const CLOSING: u64 = 1;
const UNUSUAL: u64 = 2;
const GENERATION_SHIFT: u32 = 32;

/// Stores to `info`, `rd` and `wd` release and loads acquire. What makes a *waiter* see a store is
/// the transition of its [`WaitSlot`] that follows the store.
pub(super) struct PollDesc {
    slot: u32,
    info: AtomicU64,
    rg: WaitSlot,
    wg: WaitSlot,
    rd: AtomicU64,
    wd: AtomicU64,
    /// Whether each direction may have watchers. It is written under `locked`. `Relaxed`: a watcher
    /// sets it before a transition of the slot, and a waker reads it after one.
    watched: [AtomicBool; 2],
    pub(super) skipped_read: SkippedRead,
    /// Held across `epoll_ctl`, since both directions can share one entry. Taken before `locked`.
    moving: SleepingMutex<()>,
    /// Taken before a poller's timer lock, never after.
    locked: Mutex<Locked>,
}

#[derive(Default)]
struct Locked {
    read: Side,
    write: Side,
    label: Option<Label>,
}

/// One direction's share of [`Locked`].
#[derive(Default)]
struct Side {
    waiter: Option<Waiter>,
    watchers: Watchers,
    /// The poller of the latest waiter, which watches this direction and holds its timer.
    poller: Option<&'static Poller>,
    /// When the timer is due, and its entry.
    #[doc(alias("rt", "wt"))]
    timer: Option<(Nanos, TimerHandle)>,
    /// Grows whenever the timer is cancelled, and is never reset, so that a timer which had left
    /// the heap by then does nothing.
    #[doc(alias("rseq", "wseq"))]
    seq: u64,
}

impl Side {
    fn is_on(&self, poller: &Poller) -> bool {
        self.poller.is_some_and(|own| ptr::eq(own, poller))
    }

    fn timer_due(&self) -> Nanos {
        self.timer.as_ref().map_or(Nanos::NEVER, |&(due, _)| due)
    }

    fn cancel_timer(&mut self) {
        if let Some((_, timer)) = self.timer.take() {
            self.seq += 1;
            timer.cancel();
        }
    }
}

impl Locked {
    fn side(&mut self, mode: Mode) -> &mut Side {
        match mode {
            Mode::Read => &mut self.read,
            Mode::Write => &mut self.write,
        }
    }

    fn interest(&self, poller: &Poller) -> Interest {
        Interest {
            read: self.read.is_on(poller),
            write: self.write.is_on(poller),
        }
    }
}

impl PollDesc {
    pub(super) fn new(slot: u32) -> Self {
        Self {
            slot,
            info: AtomicU64::new(0),
            rg: WaitSlot::new(),
            wg: WaitSlot::new(),
            rd: AtomicU64::new(Nanos::NEVER.0),
            wd: AtomicU64::new(Nanos::NEVER.0),
            watched: [AtomicBool::new(false), AtomicBool::new(false)],
            skipped_read: SkippedRead::default(),
            moving: SleepingMutex::default(),
            locked: Mutex::default(),
        }
    }

    #[inline]
    pub(super) fn wait_slot(&self, mode: Mode) -> &WaitSlot {
        match mode {
            Mode::Read => &self.rg,
            Mode::Write => &self.wg,
        }
    }

    #[inline]
    fn deadline_cell(&self, mode: Mode) -> &AtomicU64 {
        match mode {
            Mode::Read => &self.rd,
            Mode::Write => &self.wd,
        }
    }

    #[inline]
    pub(super) fn deadline(&self, mode: Mode) -> Nanos {
        Nanos(self.deadline_cell(mode).load(Acquire))
    }

    pub(super) fn token(&self) -> Token {
        Token {
            slot: self.slot,
            generation: (self.info.load(Acquire) >> GENERATION_SHIFT) as u32,
        }
    }

    #[inline]
    pub(super) fn is_closing(&self) -> bool {
        self.info.load(Acquire) & CLOSING != 0
    }

    #[inline]
    pub(super) fn is_unusual(&self) -> bool {
        self.info.load(Acquire) & UNUSUAL != 0
    }

    pub(super) fn mark_unusual(&self) {
        self.info.fetch_or(UNUSUAL, AcqRel);
    }

    pub(super) fn label(&self) -> Option<Label> {
        self.locked.lock().label.clone()
    }

    pub(super) fn set_label(&self, label: Label) {
        self.locked.lock().label = Some(label);
    }

    /// Fails if a call must not go on, and otherwise returns the nanoseconds left to its deadline.
    #[doc(alias = "netpollcheckerr")]
    #[inline]
    pub(super) fn check(&self, mode: Mode) -> Result<u64, PollError> {
        let left = self.time_left(mode)?;
        interrupted().map_or(Ok(left), |interrupt| Err(PollError::Interrupted(interrupt)))
    }

    /// Like [`check`](Self::check) for a future, which is under no context.
    #[inline]
    pub(super) fn time_left(&self, mode: Mode) -> Result<u64, PollError> {
        if self.is_closing() {
            return Err(PollError::Closing);
        }
        let mut left = u64::MAX;
        if self.deadline(mode) != Nanos::NEVER {
            // The clock comes first, so that the deadline is one that held at or after that time.
            let now = Nanos::now();
            left = self.deadline(mode).0.saturating_sub(now.0);
        }
        match left {
            0 => Err(PollError::Timeout),
            left => Ok(left),
        }
    }

    /// Returns whether the deadline has moved earlier.
    #[inline]
    pub(super) fn set_deadline(&self, mode: Mode, deadline: Nanos) -> bool {
        let earlier = deadline.0 < self.deadline_cell(mode).swap(deadline.0, AcqRel);
        if earlier {
            self.unblock_waiter(mode);
            // A server sets and clears a deadline for each request, with a read pending throughout.
            if self.is_watched(mode) && deadline < self.locked.lock().side(mode).timer_due() {
                self.wake_watchers(mode);
            }
        }
        earlier
    }

    /// The deadline, read so that whoever sets the next one sees all that the caller has done.
    pub(super) fn watch_deadline(&self, mode: Mode) -> Nanos {
        Nanos(self.deadline_cell(mode).fetch_add(0, AcqRel))
    }

    /// Parks until an edge has arrived since the last reset of the direction's slot.
    #[doc(alias = "netpollblock")]
    pub(super) fn wait(
        &'static self,
        mode: Mode,
        fd: BorrowedFd<'_>,
        poller: &'static Poller,
        reason: WaitReason,
    ) -> Result<(), PollError> {
        let slot = self.wait_slot(mode);
        loop {
            // A deadline that has passed needs no clock here, as its timer fires at once.
            if slot.begin() && !self.is_closing() && interrupted().is_none() {
                if let Err(error) = self.enlist(mode, fd, poller) {
                    slot.reset();
                    return Err(PollError::NotPollable(error));
                }
                if slot.commit() {
                    park_on_socket(reason, self.slot);
                }
            }
            let ready = slot.reset();
            self.check(mode)?;
            if ready {
                return Ok(());
            }
        }
    }

    /// Makes sure that an edge, the deadline or an `unblock` can find the caller.
    fn enlist(
        &'static self,
        mode: Mode,
        fd: BorrowedFd<'_>,
        poller: &'static Poller,
    ) -> io::Result<()> {
        let waiter = Waiter::current();
        let (mut locked, _) = self.lock_on(poller, mode, fd)?;
        locked.side(mode).waiter = Some(waiter);
        self.cover_deadline(locked, mode, poller);
        Ok(())
    }

    /// Arranges for `watcher` to be woken by the next edge, the deadline or a close.
    ///
    /// The caller has the direction to itself, so nobody resets the slot meanwhile.
    pub(super) fn watch(
        &'static self,
        mode: Mode,
        fd: BorrowedFd<'_>,
        poller: &'static Poller,
        watcher: Watcher<'_>,
    ) -> Result<Watch, PollError> {
        let entry = watcher.to_entry();
        let (mut locked, moved) =
            (self.lock_on(poller, mode, fd)).map_err(PollError::NotPollable)?;
        if self.announce_watcher(mode)? {
            return Ok(Watch::HadEdge);
        }
        let _replaced = locked.side(mode).watchers.insert(entry);
        self.cover_deadline(locked, mode, poller);
        Ok(Watch::Waiting { moved })
    }

    /// Arranges for `watcher` to be woken by the deadline or a close, while another call has the
    /// direction and decides which poller watches it.
    pub(super) fn watch_limits(
        &'static self,
        mode: Mode,
        poller: &'static Poller,
        watcher: Watcher<'_>,
    ) -> Result<(), PollError> {
        let entry = watcher.to_entry();
        let mut locked = self.locked.lock();
        self.announce_watcher(mode)?;
        let _replaced = locked.side(mode).watchers.insert(entry);
        self.cover_deadline(locked, mode, poller);
        Ok(())
    }

    /// Returns whether the slot holds an edge. Any later edge, deadline or close looks for watchers,
    /// and waits for `locked`, which the caller holds.
    fn announce_watcher(&self, mode: Mode) -> Result<bool, PollError> {
        self.watched[mode as usize].store(true, Relaxed);
        let had_edge = self.wait_slot(mode).observe();
        if self.is_closing() {
            return Err(PollError::Closing);
        }
        Ok(had_edge)
    }

    pub(super) fn unwatch(&self, mode: Mode, id: WatchId) {
        let removed = self.locked.lock().side(mode).watchers.remove(id);
        drop(removed);
    }

    #[inline]
    fn is_watched(&self, mode: Mode) -> bool {
        self.watched[mode as usize].load(Relaxed)
    }

    #[inline]
    pub(super) fn wake_any_watchers(&self, mode: Mode) {
        if self.is_watched(mode) {
            self.wake_watchers(mode);
        }
    }

    fn wake_watchers(&self, mode: Mode) {
        let mut locked = self.locked.lock();
        self.watched[mode as usize].store(false, Relaxed);
        let watchers = locked.side(mode).watchers.take();
        drop(locked);
        watchers.wake();
    }

    /// Locks with the direction on `poller`, and returns whether it had to be moved there.
    #[inline]
    fn lock_on(
        &self,
        poller: &'static Poller,
        mode: Mode,
        fd: BorrowedFd<'_>,
    ) -> io::Result<(MutexGuard<'_, Locked>, bool)> {
        let mut locked = self.locked.lock();
        if locked.side(mode).is_on(poller) {
            return Ok((locked, false));
        }
        drop(locked);
        if let Err(error) = self.move_to(poller, mode, fd) {
            // No poller watches the direction for them now.
            self.wake_watchers(mode);
            return Err(error);
        }
        let mut locked = self.locked.lock();
        locked.side(mode).cancel_timer();
        Ok((locked, true))
    }

    #[cold]
    fn move_to(&self, poller: &'static Poller, mode: Mode, fd: BorrowedFd<'_>) -> io::Result<()> {
        let _alone = self.moving.lock();
        let mut locked = self.locked.lock();
        let left = locked.side(mode).poller.take();
        let left = left.map(|left| (left, locked.interest(left)));
        let old = locked.interest(poller);
        drop(locked);
        if let Some((left, kept)) = left {
            // Narrowing what an open descriptor is watched for cannot fail.
            let _ = left.watch(fd, self.token(), kept.with(mode), kept);
        }
        poller.watch(fd, self.token(), old, old.with(mode))?;
        self.locked.lock().side(mode).poller = Some(poller);
        Ok(())
    }

    /// Gives the direction a timer that is due no later than its deadline, and unlocks.
    #[inline]
    fn cover_deadline(
        &'static self,
        mut locked: MutexGuard<'_, Locked>,
        mode: Mode,
        poller: &'static Poller,
    ) {
        let deadline = self.deadline(mode);
        if deadline < locked.side(mode).timer_due() {
            locked.side(mode).cancel_timer();
            self.start_timer(locked, mode, poller, deadline);
        }
    }

    fn start_timer(
        &'static self,
        mut locked: MutexGuard<'_, Locked>,
        mode: Mode,
        poller: &'static Poller,
        due: Nanos,
    ) {
        let side = locked.side(mode);
        let (timer, rearm) = poller.insert_timer(due, Action::Deadline(self, mode, side.seq));
        side.timer = Some((due, timer));
        drop(locked);
        if rearm {
            poller.set_timerfd();
        }
    }

    #[doc(alias = "netpolldeadlineimpl")]
    pub(super) fn timer_fired(&'static self, mode: Mode, seq: u64, now: Nanos) {
        let mut locked = self.locked.lock();
        let side = locked.side(mode);
        let Some((_, fired)) = side.timer.take_if(|_| side.seq == seq) else {
            return;
        };
        match self.deadline(mode) {
            Nanos::NEVER => {}
            later if later > now => self.start_timer(locked, mode, fired.poller, later),
            _ => {
                drop(locked);
                self.unblock(mode);
            }
        }
    }

    /// Delivers an event, unless it was fetched for an earlier owner of this descriptor.
    ///
    /// The slot can still change hands after the test. What reaches the new owner then is one
    /// needless wake, since the only lasting change is made in the same step as its test.
    #[doc(alias = "netpollready")]
    #[inline]
    pub(super) fn ready(&self, generation: u32, readiness: Readiness, round: Round) {
        let current = |info: u64| info >> GENERATION_SHIFT == u64::from(generation);
        let is_current = if readiness.unusual {
            let mark = |info| current(info).then_some(info | UNUSUAL);
            self.info.fetch_update(AcqRel, Acquire, mark).is_ok()
        } else {
            current(self.info.load(Acquire))
        };
        if is_current && readiness.read {
            self.skipped_read.note_edge(round);
        }
        for (mode, ready) in [(Mode::Read, readiness.read), (Mode::Write, readiness.write)] {
            if is_current && ready {
                if self.wait_slot(mode).set_ready() {
                    unpark_waiter(self.locked.lock(), mode);
                }
                self.wake_any_watchers(mode);
            }
        }
    }

    fn unblock(&self, mode: Mode) {
        self.unblock_waiter(mode);
        self.wake_any_watchers(mode);
    }

    fn unblock_waiter(&self, mode: Mode) {
        if self.wait_slot(mode).unblock() {
            unpark_waiter(self.locked.lock(), mode);
        }
    }

    /// Fails the waits in progress, and all later calls.
    pub(super) fn evict(&self) {
        self.info.fetch_or(CLOSING, AcqRel);
        self.unblock(Mode::Read);
        self.unblock(Mode::Write);
    }

    /// Takes the socket off its pollers, and wakes its watchers. No call may be in progress, or
    /// start later.
    pub(super) fn close(&self, fd: BorrowedFd<'_>) {
        let mut locked = self.locked.lock();
        // One system call serves both directions where they share a poller.
        let of_writer_alone = (locked.write.poller).filter(|poller| !locked.read.is_on(poller));
        let pollers = [locked.read.poller, of_writer_alone];
        let pollers = pollers.map(|poller| poller.map(|poller| (poller, locked.interest(poller))));
        for mode in [Mode::Read, Mode::Write] {
            let side = locked.side(mode);
            side.cancel_timer();
            (side.poller, side.waiter) = (None, None);
        }
        drop(locked);
        for (poller, old) in pollers.into_iter().flatten() {
            let _ = poller.watch(fd, self.token(), old, Interest::NONE);
        }
        for mode in [Mode::Read, Mode::Write] {
            self.wake_any_watchers(mode);
        }
    }

    /// Readies a closed descriptor for its next owner, under a new generation.
    pub(super) fn recycle(&self) {
        let generation = self.token().generation.wrapping_add(1);
        self.info
            .swap(u64::from(generation) << GENERATION_SHIFT, AcqRel);
        for mode in [Mode::Read, Mode::Write] {
            self.wait_slot(mode).reset();
            self.deadline_cell(mode).store(Nanos::NEVER.0, Release);
        }
        self.locked.lock().label = None;
    }
}

#[inline]
fn unpark_waiter(mut locked: MutexGuard<'_, Locked>, mode: Mode) {
    let waiter = locked.side(mode).waiter.take();
    drop(locked);
    if let Some(waiter) = waiter {
        waiter.unpark();
    }
}

#[cfg(all(test, loom))]
mod loom_models;
#[cfg(all(test, not(loom)))]
mod tests;
