//! Choosing a goroutine's worker, which is done once, since it cannot move after it starts.
//!
//! The loads read here are hints, so every access is `Relaxed`.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use super::census::Request;
use super::local;
use super::worker::{Unstarted, Worker, Workers};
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
    let (worker, near) = match Goroutine::with_current(adopt_near).flatten() {
        Some((worker, parent)) => (worker, Some(parent)),
        None => (least_loaded(workers.all), None),
    };
    worker.place(Unstarted {
        identity,
        body,
        stack,
        near,
    });
    Ok(())
}

/// Marks the calling goroutine as one whose children have little to say to it or to each other,
/// as an accept loop's have.
#[inline]
pub(crate) fn spread_children() {
    Goroutine::with_current(|goroutine| goroutine.spreads_children.store(true, Relaxed));
}

fn adopt_near(parent: &Arc<Goroutine>) -> Option<(&'static Worker, Arc<Goroutine>)> {
    let worker = parent.seat.as_ref()?.worker;
    if parent.spreads_children.load(Relaxed) || parent.near_children.load(Relaxed) >= NEAR_CHILDREN
    {
        return None;
    }
    parent.near_children.fetch_add(1, Relaxed);
    Some((worker, Arc::clone(parent)))
}

/// The worker with the fewest goroutines among those that are making progress.
///
/// A spawner does not count against its own worker, which also wins a tie.
pub(super) fn least_loaded(workers: &'static [Worker]) -> &'static Worker {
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
