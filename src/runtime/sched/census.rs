//! Numbering goroutines as they are spawned, and counting the live ones.

use std::panic::Location;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;

use super::Workers;
use crate::runtime::goroutine::Identity;
use crate::runtime::packet::Task;
use crate::runtime::primitives::CacheLine;

static SPAWNED: CacheLine<AtomicU64> = CacheLine(AtomicU64::new(0));
/// Each worker counts its own.
static FINISHED_ON_THREADS: AtomicU64 = AtomicU64::new(0);

/// A goroutine to be.
pub(in crate::runtime) struct Request {
    pub(in crate::runtime) name: Option<Box<str>>,
    pub(in crate::runtime) spawned_at: &'static Location<'static>,
    pub(in crate::runtime) stack_size: usize,
    pub(in crate::runtime) body: Task<'static>,
}

impl Request {
    /// Gives the goroutine its number. It is live from here on.
    #[inline]
    pub(super) fn enrol(self) -> (Identity, Task<'static>) {
        let id = SPAWNED.fetch_add(1, SeqCst) + 1;
        (
            Identity {
                id,
                name: self.name,
                spawned_at: self.spawned_at,
            },
            self.body,
        )
    }
}

pub(super) fn latest_id() -> u64 {
    SPAWNED.load(SeqCst)
}

pub(super) fn count_finished_on_thread() {
    FINISHED_ON_THREADS.fetch_add(1, SeqCst);
}

/// How many goroutines have been spawned and have not finished.
///
/// Unlike Go's count, this leaves out the main thread, which is not a goroutine.
#[doc(alias = "NumGoroutine")]
pub fn num_goroutine() -> usize {
    // Finishes are read first, so a goroutine that lives throughout the call is never missed.
    let on_workers: u64 = Workers::started()
        .iter()
        .map(|worker| worker.finished())
        .sum();
    let finished = on_workers + FINISHED_ON_THREADS.load(SeqCst);
    (latest_id() - finished) as usize
}
