//! A goroutine's slot on its worker, and the handshake between parking it and waking it.
//!
//! ```text
//! Awake ── begin_park ──▶ Parked ── notify, which queues it ──▶ Notified ── end_park ──▶ Awake
//! Awake ── notify ──▶ Notified, and the next begin_park returns at once
//! ```
//!
//! Only the worker's own thread makes these transitions, so a wake between neighbours takes no
//! atomic instruction. Any other thread puts the slot in the worker's remote queue, and the worker
//! then notifies it.

use std::sync::atomic::Ordering::{AcqRel, Relaxed};

use super::coroutine::{self, Pause};
use super::hooks;
use crate::runtime::primitives::{AtomicBool, AtomicU8};

const AWAKE: u8 = 0;
const PARKED: u8 = 1;
const NOTIFIED: u8 = 2;

/// Which of a worker's goroutines: an index into its tables.
pub(crate) type SlotIndex = u32;

/// The worker that a goroutine is pinned to.
pub(crate) trait Host: Sync {
    /// Notifies `slot` and queues its goroutine if need be. Any thread may call it.
    fn wake(&self, slot: &'static TaskSlot);

    /// The number of the worker, or `None` for a simulation.
    fn index(&self) -> Option<usize>;

    /// Whether one goroutine has kept it for long enough to stall it, and still does.
    fn is_stalled(&self) -> bool;
}

pub(crate) struct TaskSlot {
    pub(super) host: &'static dyn Host,
    pub(crate) index: SlotIndex,
    /// `Relaxed`, since other threads read it for diagnostics alone.
    state: AtomicU8,
    /// Whether the slot is in the worker's remote queue, which it is once at most. Both swaps are
    /// `AcqRel`, so what a waker wrote reaches the worker even if that waker queues nothing.
    queued: AtomicBool,
}

opaque_debug!(TaskSlot);

impl TaskSlot {
    pub(crate) fn new(host: &'static dyn Host, index: SlotIndex) -> Self {
        Self {
            host,
            index,
            state: AtomicU8::new(AWAKE),
            queued: AtomicBool::new(false),
        }
    }

    /// Unparks its goroutine, from any thread.
    #[inline]
    pub(crate) fn wake(&'static self) {
        self.host.wake(self);
    }

    /// Parks the calling goroutine, whose slot this is.
    #[inline(always)]
    pub(super) fn park(&self) {
        if hooks::any() {
            return self.park_inside_hooks();
        }
        if self.begin_park() {
            coroutine::pause(Pause::Parked);
        }
        self.end_park();
    }

    #[inline(never)]
    fn park_inside_hooks(&self) {
        if hooks::is_running() {
            // A hook has to wait. The wake that ends this park may be meant for the one that called
            // the hook, so `Pause::Yielded` polls instead, and leaves any wake where it is.
            return coroutine::pause(Pause::Yielded);
        }
        if self.state.load(Relaxed) == NOTIFIED {
            return self.end_park();
        }
        hooks::around(&mut || {
            if self.begin_park() {
                coroutine::pause(Pause::Parked);
            }
            self.end_park();
        });
    }

    /// Returns whether the goroutine must suspend. Either way `end_park` follows.
    #[inline]
    pub(crate) fn begin_park(&self) -> bool {
        let must_suspend = self.state.load(Relaxed) == AWAKE;
        if must_suspend {
            self.state.store(PARKED, Relaxed);
        }
        must_suspend
    }

    #[inline]
    pub(crate) fn end_park(&self) {
        self.state.store(AWAKE, Relaxed);
    }

    /// For the worker's own thread: returns whether it must queue the goroutine.
    #[inline]
    pub(crate) fn notify(&self) -> bool {
        let was_parked = self.state.load(Relaxed) == PARKED;
        self.state.store(NOTIFIED, Relaxed);
        was_parked
    }

    /// For any other thread: returns whether the caller must put the slot in the remote queue.
    #[inline]
    pub(crate) fn enter_remote_queue(&self) -> bool {
        !self.queued.swap(true, AcqRel)
    }

    /// Like `notify`, for a slot that the worker took from its remote queue.
    #[inline]
    pub(crate) fn leave_remote_queue(&self) -> bool {
        self.queued.swap(false, AcqRel);
        self.notify()
    }

    pub(crate) fn was_parked(&self) -> bool {
        self.state.load(Relaxed) == PARKED
    }

    /// Whether it is parked and nothing has woken it yet.
    pub(super) fn is_parked(&self) -> bool {
        self.was_parked() && !self.queued.load(Relaxed)
    }
}
