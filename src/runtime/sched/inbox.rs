//! How work reaches a worker from other threads, at the cost of a system call only if it sleeps.
//!
//! ```text
//! QUIET ── post ──▶ RUNG ── collect, leaving nothing ──▶ QUIET
//! QUIET ── fall_asleep ──▶ ASLEEP ── wake_up ──▶ QUIET
//!                          ASLEEP ── post, whose caller wakes the poller ──▶ RUNG
//! ```
//!
//! The bell enters and leaves `RUNG` only under the lock, so it is rung whenever there is mail.

use std::sync::atomic::Ordering::{Relaxed, SeqCst};

use crate::runtime::primitives::{AtomicU8, Mutex};

const QUIET: u8 = 0;
const RUNG: u8 = 1;
const ASLEEP: u8 = 2;

/// What an inbox holds.
pub(super) trait Contents: Default {
    fn is_empty(&self) -> bool;
}

pub(super) struct Inbox<M> {
    bell: AtomicU8,
    mail: Mutex<M>,
}

impl<M: Contents> Inbox<M> {
    pub(super) fn new() -> Self {
        Self {
            bell: AtomicU8::new(QUIET),
            mail: Mutex::default(),
        }
    }

    /// Adds mail, and returns whether the caller must wake the worker's poller.
    #[inline]
    #[must_use]
    pub(super) fn post(&self, add: impl FnOnce(&mut M)) -> bool {
        let mut mail = self.mail.lock();
        add(&mut mail);
        !self.is_rung() && self.bell.swap(RUNG, SeqCst) == ASLEEP
    }

    /// Lets the worker take what it wants of its mail, if it has any.
    #[inline]
    pub(super) fn collect<R>(&self, take: impl FnOnce(&mut M) -> R) -> Option<R> {
        if !self.is_rung() {
            return None;
        }
        let mut mail = self.mail.lock();
        let taken = take(&mut mail);
        if mail.is_empty() {
            // Relaxed: the lock orders this before the next `post`.
            self.bell.store(QUIET, Relaxed);
        }
        Some(taken)
    }

    /// Lets another thread look at the mail, or take some away.
    pub(super) fn inspect<R>(&self, f: impl FnOnce(&mut M) -> R) -> R {
        f(&mut self.mail.lock())
    }

    #[inline]
    pub(super) fn is_rung(&self) -> bool {
        // Relaxed: the lock orders the mail, and `fall_asleep` catches a ring that this misses.
        self.bell.load(Relaxed) == RUNG
    }

    pub(super) fn is_asleep(&self) -> bool {
        self.bell.load(SeqCst) == ASLEEP
    }

    /// Returns whether the worker may block in its poller. If so, `wake_up` follows.
    pub(super) fn fall_asleep(&self) -> bool {
        self.bell
            .compare_exchange(QUIET, ASLEEP, SeqCst, SeqCst)
            .is_ok()
    }

    pub(super) fn wake_up(&self) {
        let _ = self.bell.compare_exchange(ASLEEP, QUIET, SeqCst, SeqCst);
    }
}
