//! A readers-writer lock without the data, in which readers and writers take turns.
//!
//! Writers queue on a mutex. The one that holds it sets `WRITER`, which stops new readers, and
//! waits for those inside to leave. When it unlocks, it counts in every reader that it stopped
//! before the next writer can begin. So a reader waits for one writer at most, and a writer for one
//! batch of readers after each writer ahead of it. A writer that is withdrawn before it gets in
//! unlocks in the same way.
//!
//! Whoever enters does so with `Acquire`, which pairs with the `Release` of all who left. Readers
//! that a writer counts in are ordered by their queue's lock, and the `Relaxed` accesses let
//! nobody in.

use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use super::raw_mutex::RawMutex;
use super::wait::{Wait, WaitLimit};
use crate::runtime::primitives::{AtomicU64, Mutex, const_fn};
use crate::runtime::{Ticket, WaitQueue, WaitReason, Waiter};

/// A writer is inside, or is waiting for the readers to leave.
const WRITER: u64 = 1;
/// `stopped_readers` may have waiters. Changed only with that queue locked.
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
    pub(super) fn read<L: WaitLimit>(&self, limit: &L) -> Result<(), L::Error> {
        if self.try_read() {
            return Ok(());
        }
        self.read_contended(limit)
    }

    #[cold]
    fn read_contended<L: WaitLimit>(&self, limit: &L) -> Result<(), L::Error> {
        let mut wait = Wait::new(limit, WaitReason::RwLock);
        while let Some(ticket) = self.enter_or_stop() {
            let is_admitted = || !self.stopped_readers.lock().contains(ticket);
            if wait.until(is_admitted, || self.withdraw_reader(ticket))? {
                break;
            }
        }
        Ok(())
    }

    /// Returns the reader's place if a writer has stopped it.
    fn enter_or_stop(&self) -> Option<Ticket> {
        let mut stopped = self.stopped_readers.lock();
        let enter_or_stop = |state| match state & WRITER {
            0 => Some(state + READER),
            _ => Some(state | STOPPED),
        };
        let before = self.state.fetch_update(Acquire, Relaxed, enter_or_stop);
        let is_stopped = before.is_ok_and(|state| state & WRITER != 0);
        is_stopped.then(|| stopped.push(Waiter::current()))
    }

    /// `STOPPED` may stay set for an empty queue, which only sends the writer the slow way out.
    fn withdraw_reader(&self, ticket: Ticket) {
        let was_admitted = !self.stopped_readers.lock().remove(ticket);
        if was_admitted {
            self.unlock_read();
        }
    }

    #[inline]
    pub(super) fn unlock_read(&self) {
        if self.state.fetch_sub(READER, Release) & !STOPPED == READER | WRITER {
            self.wake_writer();
        }
    }

    /// Leaves the waiter in place, since a late call may find the writer that came next there.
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
    pub(super) fn write<L: WaitLimit>(&self, limit: &L) -> Result<(), L::Error> {
        if self.stop_readers(limit)? {
            return Ok(());
        }
        self.wait_for_readers(limit)
    }

    /// Makes the caller the next writer, and returns whether no reader is inside.
    #[inline]
    fn stop_readers<L: WaitLimit>(&self, limit: &L) -> Result<bool, L::Error> {
        self.writers.lock_within(limit, WaitReason::RwLock)?;
        Ok(self.state.fetch_or(WRITER, Acquire) < READER)
    }

    #[cold]
    fn wait_for_readers<L: WaitLimit>(&self, limit: &L) -> Result<(), L::Error> {
        let mut wait = Wait::new(limit, WaitReason::RwLock);
        let withdraw = || {
            *self.next_writer.lock() = None;
            self.unlock_write();
        };
        loop {
            *self.next_writer.lock() = Some(Waiter::current());
            if wait.until(|| self.state.load(Acquire) < READER, withdraw)? {
                *self.next_writer.lock() = None;
                return Ok(());
            }
            if self.stop_readers(limit)? {
                return Ok(());
            }
        }
    }

    #[inline]
    pub(super) fn unlock_write(&self) {
        let released = self.state.compare_exchange(WRITER, 0, Release, Relaxed);
        if released.is_err() {
            self.admit_stopped_readers();
        }
        self.writers.unlock();
    }

    /// Readers are still inside if the writer was withdrawn, so their count is kept.
    #[cold]
    fn admit_stopped_readers(&self) {
        let mut stopped = self.stopped_readers.lock();
        let admitted = stopped.len() as u64 * READER;
        let admit = |state| Some((state & !(WRITER | STOPPED)) + admitted);
        let _ = self.state.fetch_update(Release, Relaxed, admit);
        let readers = stopped.take_all();
        drop(stopped);
        readers.for_each(|reader| reader.unpark());
    }
}
