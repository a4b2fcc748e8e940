//! Choosing a goroutine's worker, which is done once, since it cannot move after it starts.
//!
//! The loads read here are hints, so every access is `Relaxed`.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem};

use super::burst;
use super::census::Request;
use super::local;
use super::mail::Unstarted;
use super::worker::{Worker, Workers};
use crate::runtime::config::Settings;
use crate::runtime::goroutine::Goroutine;
use crate::runtime::stack::Pool;

/// Live children that stay with their parent, so that a connection's reader and writer talk
/// without waking another thread.
const NEAR_CHILDREN: u32 = 4;

pub(in crate::runtime) fn spawn_on_worker(
    request: Request,
    settings: &'static Settings,
) -> io::Result<()> {
    let workers = Workers::get(settings)?;
    let stacks = if request.stack_size == settings.stack_size {
        workers.default_stacks
    } else {
        Pool::of_size(request.stack_size)
    };
    let stack = stacks.claim()?;
    let (identity, body) = request.enrol();
    let mut child = Unstarted {
        identity,
        body,
        stack,
        near: None,
    };
    let parent = Goroutine::current().filter(|parent| !parent.spreads_children.load(Relaxed));
    let Some((parent, seat)) = parent.and_then(|parent| Some((parent, parent.seat.as_ref()?)))
    else {
        least_loaded(workers.all).place(child);
        return Ok(());
    };
    child.near = Parent::adopt(parent);
    let home = seat.worker;
    if child.near.is_some() || workers.all.len() == 1 {
        home.place(child);
    } else if burst::should_hold(workers.all.len(), || place_held(home)) {
        home.hold(child);
    } else {
        least_loaded(workers.all).place(child);
    }
    Ok(())
}

/// Places the goroutines that `worker` holds from a burst.
pub(super) fn place_held(worker: &Worker) {
    place_all(worker.withdraw(|mail| mem::take(&mut mail.held)));
}

/// Places goroutines by load, in lots small enough to leave the workers level.
pub(super) fn place_all(mut goroutines: VecDeque<Unstarted>) {
    let workers = Workers::started();
    while !goroutines.is_empty() {
        let lot = goroutines.len().div_ceil(2 * workers.len());
        least_loaded(workers).place_lot(goroutines.drain(..lot));
    }
}

/// Marks the calling goroutine as one whose children have little to say to it or to each other,
/// as an accept loop's have.
#[inline]
pub(crate) fn spread_children() {
    if let Some(goroutine) = Goroutine::current() {
        goroutine.spreads_children.store(true, Relaxed);
    }
}

/// A goroutine that counts a child among its near ones.
#[derive(Clone, Copy)]
pub(super) struct Parent {
    record: &'static Goroutine,
    id: u64,
}

impl Parent {
    #[inline]
    fn adopt(record: &'static Goroutine) -> Option<Self> {
        (record.near_children.load(Relaxed) < NEAR_CHILDREN).then(|| {
            record.near_children.fetch_add(1, Relaxed);
            let id = record.id();
            Self { record, id }
        })
    }

    #[inline]
    pub(super) fn child_finished(self) {
        // The parent may have finished, and its record gone to another.
        if self.record.id() == self.id {
            let near_children = &self.record.near_children;
            let _ = near_children.fetch_update(Relaxed, Relaxed, |count| count.checked_sub(1));
        }
    }
}

/// The worker with the fewest goroutines among those that are making progress.
///
/// A spawner does not count against its own worker, which also wins a tie.
fn least_loaded(workers: &'static [Worker]) -> &'static Worker {
    let cost = |worker: &&Worker| {
        let here = local::is_current(worker);
        (
            worker.stalled.load(Relaxed),
            worker.load().saturating_sub(usize::from(here)),
            !here,
        )
    };
    workers
        .iter()
        .min_by_key(cost)
        .expect("there is at least one worker")
}
