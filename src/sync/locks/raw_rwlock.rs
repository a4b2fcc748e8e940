//! A readers-writer lock without the data, in which readers and writers take turns.
//!
//! Writers queue on a mutex. The one that holds it sets `WRITER`, which stops new readers, and
//! waits for those inside to leave. When it unlocks, it counts in every reader that it stopped
//! before the next writer can begin. So a reader waits for one writer at most, and a writer for one
//! batch of readers after each writer ahead of it.
//!
//! Whoever enters does so with `Acquire`, which pairs with the `Release` of all who left. Readers
//! that a writer counts in are ordered by their queue's lock, and the `Relaxed` accesses let
//! nobody in.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::line::{call_all, wait_until_called};
use super::raw_mutex::RawMutex;
use crate::runtime::primitives::{AtomicU64, Mutex, const_fn};
use crate::runtime::{WaitQueue, WaitReason, Waiter, park};

/// A writer is inside, or is waiting for the readers to leave.
const WRITER: u64 = 1;
/// `stopped_readers` is not empty. Changed only with that queue locked.
const STOPPED: u64 = 2;
/// The other bits count the readers inside. Leaking a guard each nanosecond fills them in 146
/// years.
const READER: u64 = 4;

#[derive(Debug, Default)]
pub(super) struct RawRwLock {
    state: AtomicU64,
    writers: RawMutex,
    stopped_readers: Mutex<WaitQueue>,
    /// The writer that the last reader to leave must wake.
    next_writer: Mutex<Option<Waiter>>,
}

impl RawRwLock {
    const_fn! {
        pub(super) fn new() -> Self {
            Self {
                state: AtomicU64::new(0),
                writers: RawMutex::new(),
                stopped_readers: Mutex::new(WaitQueue::new()),
                next_writer: Mutex::new(None),
            }
        }
    }

    #[inline]
    pub(super) fn try_read(&self) -> bool {
        let enter = |state| (state & WRITER == 0).then_some(state + READER);
        self.state.fetch_update(Acquire, Relaxed, enter).is_ok()
    }

    #[inline]
    pub(super) fn read(&self) {
        if !self.try_read() {
            self.read_contended();
        }
    }

    #[cold]
    fn read_contended(&self) {
        let mut stopped = self.stopped_readers.lock();
        let enter_or_stop = |state| match state & WRITER {
            0 => Some(state + READER),
            _ => Some(state | STOPPED),
        };
        let before = self.state.fetch_update(Acquire, Relaxed, enter_or_stop);
        if before.is_ok_and(|state| state & WRITER != 0) {
            let ticket = stopped.push(Waiter::current());
            drop(stopped);
            wait_until_called(&self.stopped_readers, ticket, WaitReason::RwLock);
        }
    }

    #[inline]
    pub(super) fn unlock_read(&self) {
        if self.state.fetch_sub(READER, Release) & !STOPPED == READER | WRITER {
            self.wake_writer();
        }
    }

    /// Leaves the waiter in place, since a late call may find the writer of a later turn there.
    #[cold]
    fn wake_writer(&self) {
        let writer = self.next_writer.lock().clone();
        writer.iter().for_each(Waiter::unpark);
    }

    pub(super) fn try_write(&self) -> bool {
        if !self.writers.try_lock() {
            return false;
        }
        let entered = self.state.compare_exchange(0, WRITER, Acquire, Relaxed);
        if entered.is_err() {
            self.writers.unlock();
        }
        entered.is_ok()
    }

    #[inline]
    pub(super) fn write(&self) {
        self.writers.lock(WaitReason::RwLock);
        if self.state.fetch_or(WRITER, Acquire) >= READER {
            self.wait_for_readers();
        }
    }

    #[cold]
    fn wait_for_readers(&self) {
        *self.next_writer.lock() = Some(Waiter::current());
        while self.state.load(Acquire) >= READER {
            park(WaitReason::RwLock);
        }
        *self.next_writer.lock() = None;
    }

    #[inline]
    pub(super) fn unlock_write(&self) {
        let released = self.state.compare_exchange(WRITER, 0, Release, Relaxed);
        if released.is_err() {
            self.admit_stopped_readers();
        }
        self.writers.unlock();
    }

    #[cold]
    fn admit_stopped_readers(&self) {
        let stopped = self.stopped_readers.lock();
        self.state.store(stopped.len() as u64 * READER, Release);
        call_all(stopped);
    }
}
