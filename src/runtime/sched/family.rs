//! What a goroutine remembers of its children, to place the next one.
//!
//! These are hints, so every access is `Relaxed`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicU64};

use crate::runtime::goroutine::Goroutine;

/// Live children that stay with their parent, so that a connection's reader and writer talk
/// without waking another thread.
const NEAR_CHILDREN: u32 = 4;
/// In place of the number of the youngest child. No goroutine has it.
const FINISHED: u64 = u64::MAX;

#[derive(Debug, Default)]
pub(in crate::runtime) struct Family {
    /// How many live children were placed on its worker for being its children.
    near: AtomicU32,
    /// Whether it accepts connections, so that its children have little to say to each other.
    accepts: AtomicBool,
    /// If it accepts, the number of its latest child for as long as that lives.
    youngest: AtomicU64,
}

impl Family {
    #[inline]
    pub(in crate::runtime) fn reset(&self) {
        self.near.store(0, Relaxed);
        self.accepts.store(false, Relaxed);
        self.youngest.store(0, Relaxed);
    }

    #[inline]
    pub(super) fn accepts(&self) -> bool {
        self.accepts.load(Relaxed)
    }
}

/// Marks the calling goroutine as an accept loop, whose children are spread from the first.
#[inline]
pub(crate) fn note_accept() {
    if let Some(goroutine) = Goroutine::current() {
        goroutine.family.accepts.store(true, Relaxed);
    }
}

/// What a child must tell its parent when it finishes.
#[derive(Clone, Copy)]
pub(super) enum Tie {
    /// It is a near child of the goroutine with this record and number.
    Near(&'static Goroutine, u64),
    /// It has this number, and was the youngest of an accept loop's family.
    Youngest(&'static Family, u64),
}

impl Tie {
    /// Makes a child a near one, if `parent` has room for another.
    #[inline]
    pub(super) fn near(parent: &'static Goroutine) -> Option<Self> {
        let near = &parent.family.near;
        (near.load(Relaxed) < NEAR_CHILDREN).then(|| {
            near.fetch_add(1, Relaxed);
            Self::Near(parent, parent.id())
        })
    }

    /// Makes the child numbered `id` the youngest, and says whether the one before has finished.
    #[inline]
    pub(super) fn youngest(family: &'static Family, id: u64) -> (Self, bool) {
        let before = family.youngest.swap(id, Relaxed);
        (Self::Youngest(family, id), before == FINISHED)
    }

    #[inline]
    pub(super) fn child_finished(self) {
        match self {
            // The parent may have finished, and its record gone to another.
            Self::Near(parent, id) if parent.id() != id => {}
            Self::Near(parent, _) => {
                let fewer = |count: u32| count.checked_sub(1);
                let _ = parent.family.near.fetch_update(Relaxed, Relaxed, fewer);
            }
            Self::Youngest(family, id) => {
                let _ = (family.youngest).compare_exchange(id, FINISHED, Relaxed, Relaxed);
            }
        }
    }
}
