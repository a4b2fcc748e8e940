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

use std::os::fd::BorrowedFd;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::{fmt, io, ptr};

use super::poll_cache::Token;
use super::poller::Poller;
use super::timer::{Action, TimerHandle};
use super::wait_slot::WaitSlot;
use crate::runtime::park::park_on_socket;
use crate::runtime::primitives::{AtomicU64, Mutex, MutexGuard};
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
}

/// One event. It only wakes: the system call that follows finds out what happened.
#[derive(Clone, Copy, Debug)]
pub(super) struct Readiness {
    pub(super) read: bool,
    pub(super) write: bool,
    /// A hang-up, an error or urgent data, any of which can cut a read short.
    pub(super) unusual: bool,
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
        if self.is_closing() {
            return Err(PollError::Closing);
        }
        let mut left = u64::MAX;
        if self.deadline(mode) != Nanos::NEVER {
            // The clock comes first, so that the deadline is one that held at or after that time.
            let now = Nanos::now();
            left = self.deadline(mode).0.saturating_sub(now.0);
        }
        match (left, interrupted()) {
            (0, _) => Err(PollError::Timeout),
            (_, Some(interrupt)) => Err(PollError::Interrupted(interrupt)),
            (_, None) => Ok(left),
        }
    }

    /// Returns whether the deadline has moved earlier.
    #[inline]
    pub(super) fn set_deadline(&self, mode: Mode, deadline: Nanos) -> bool {
        let earlier = deadline.0 < self.deadline_cell(mode).swap(deadline.0, AcqRel);
        if earlier {
            self.unblock(mode);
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
        let mut locked = self.locked.lock();
        if !locked.side(mode).is_on(poller) {
            self.leave_poller(&mut locked, mode, fd);
            let old = locked.interest(poller);
            let new = Interest {
                read: old.read || mode == Mode::Read,
                write: old.write || mode == Mode::Write,
            };
            poller.epoll.watch(fd, self.token(), old, new)?;
            locked.side(mode).poller = Some(poller);
        }
        let side = locked.side(mode);
        side.waiter = Some(Waiter::current());
        let deadline = self.deadline(mode);
        if deadline < side.timer.as_ref().map_or(Nanos::NEVER, |&(due, _)| due) {
            side.cancel_timer();
            self.start_timer(side, mode, poller, deadline);
        }
        Ok(())
    }

    fn start_timer(
        &'static self,
        side: &mut Side,
        mode: Mode,
        poller: &'static Poller,
        due: Nanos,
    ) {
        side.timer = Some((
            due,
            poller.add_timer(due, Action::Deadline(self, mode, side.seq)),
        ));
    }

    fn leave_poller(&self, locked: &mut Locked, mode: Mode, fd: BorrowedFd<'_>) {
        let Some(poller) = locked.side(mode).poller else {
            return;
        };
        let old = locked.interest(poller);
        locked.side(mode).poller = None;
        locked.side(mode).cancel_timer();
        // Narrowing what an open descriptor is watched for cannot fail.
        let _ = poller
            .epoll
            .watch(fd, self.token(), old, locked.interest(poller));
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
            later if later > now => self.start_timer(side, mode, fired.poller, later),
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
    pub(super) fn ready(&self, generation: u32, readiness: Readiness) {
        let current = |info: u64| info >> GENERATION_SHIFT == u64::from(generation);
        let is_current = if readiness.unusual {
            let mark = |info| current(info).then_some(info | UNUSUAL);
            self.info.fetch_update(AcqRel, Acquire, mark).is_ok()
        } else {
            current(self.info.load(Acquire))
        };
        for (mode, ready) in [(Mode::Read, readiness.read), (Mode::Write, readiness.write)] {
            if is_current && ready && self.wait_slot(mode).set_ready() {
                unpark_waiter(self.locked.lock(), mode);
            }
        }
    }

    fn unblock(&self, mode: Mode) {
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

    /// Takes the socket off its pollers. No wait may be in progress, or start later.
    pub(super) fn close(&self, fd: BorrowedFd<'_>) {
        let mut locked = self.locked.lock();
        // One system call serves both directions where they share a poller.
        let of_writer_alone = (locked.write.poller).filter(|poller| !locked.read.is_on(poller));
        for poller in [locked.read.poller, of_writer_alone].into_iter().flatten() {
            let old = locked.interest(poller);
            let _ = poller.epoll.watch(fd, self.token(), old, Interest::NONE);
        }
        for mode in [Mode::Read, Mode::Write] {
            let side = locked.side(mode);
            side.cancel_timer();
            (side.poller, side.waiter) = (None, None);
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
