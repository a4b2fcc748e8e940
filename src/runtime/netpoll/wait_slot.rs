//! `rg` and `wg`: where one direction's waiter meets its readiness.
//!
//! | from | to | by | when |
//! | --- | --- | --- | --- |
//! | nil | wait | the waiter | it got `EAGAIN`, and is about to check deadline and close |
//! | wait | parked | the waiter | the checks passed |
//! | wait, parked | nil | anyone | a deadline or a close needs the waiter to check again |
//! | any | ready | a poller | an edge arrived |
//! | any | nil | the waiter | it has stopped waiting, or is about to try the system call |
//!
//! A direction has one waiter at most, which `FdMutex` sees to. Every transition is a
//! read-modify-write with `AcqRel`, so any two of them are ordered, and with them what their
//! makers did before: a waiter that begins after an `unblock` sees the reason for it, and one that
//! began before it cannot commit.

use std::sync::atomic::Ordering::{AcqRel, Acquire};

use crate::runtime::primitives::AtomicU8;

const NIL: u8 = 0;
const READY: u8 = 1;
const WAIT: u8 = 2;
const PARKED: u8 = 3;

#[derive(Debug)]
pub(super) struct WaitSlot(AtomicU8);

impl WaitSlot {
    pub(super) fn new() -> Self {
        Self(AtomicU8::new(NIL))
    }

    /// Empties the slot, and returns whether it held an edge.
    ///
    /// It comes before the system call, never after, so it cannot erase an edge that the call did
    /// not see.
    #[inline]
    pub(super) fn reset(&self) -> bool {
        self.0.load(Acquire) != NIL && self.0.swap(NIL, AcqRel) == READY
    }

    /// Announces a waiter. Fails if an edge has arrived since the reset.
    #[inline]
    pub(super) fn begin(&self) -> bool {
        self.0.compare_exchange(NIL, WAIT, AcqRel, Acquire).is_ok()
    }

    /// Returns whether the waiter may park: nothing has happened since `begin`.
    #[doc(alias = "netpollblockcommit")]
    #[inline]
    pub(super) fn commit(&self) -> bool {
        self.0
            .compare_exchange(WAIT, PARKED, AcqRel, Acquire)
            .is_ok()
    }

    /// Records an edge, and returns whether the caller must unpark the waiter.
    #[inline]
    pub(super) fn set_ready(&self) -> bool {
        self.0.swap(READY, AcqRel) == PARKED
    }

    /// Whether the slot holds an edge, asked as a transition so that it is ordered with the others.
    #[inline]
    pub(super) fn observe(&self) -> bool {
        self.0.fetch_or(0, AcqRel) == READY
    }

    /// Whether the slot holds an edge. One may arrive straight afterwards.
    #[inline]
    pub(super) fn is_ready(&self) -> bool {
        self.0.load(Acquire) == READY
    }

    /// Ends a wait without losing an edge, and returns whether the caller must unpark it.
    #[doc(alias = "netpollunblock")]
    pub(super) fn unblock(&self) -> bool {
        let cleared = |state| Some(if state == READY { READY } else { NIL });
        self.0.fetch_update(AcqRel, Acquire, cleared) == Ok(PARKED)
    }
}
