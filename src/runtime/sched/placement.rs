//! Choosing a goroutine's worker, which is done once, since it cannot move after it starts.
//!
//! The loads read here are hints, so every access is `Relaxed`.

use std::collections::VecDeque;
use std::sync::atomic::Ordering::Relaxed;
use std::{io, mem};

use super::burst;
use super::census::Request;
use super::family::Tie;
use super::local;
use super::mail::Unstarted;
use super::worker::{Worker, Workers};
use crate::runtime::config::Settings;
use crate::runtime::goroutine::Goroutine;
use crate::runtime::stack::Pool;

/// How many goroutines more than the least loaded worker an accept loop's own may have, and still
/// be given a connection that is expected to be brief.
const SLACK: usize = 2;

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
    let child = Unstarted {
        identity,
        body,
        stack,
        tie: None,
    };
    place(child, workers.all);
    Ok(())
}

#[inline]
fn place(mut child: Unstarted, workers: &'static [Worker]) {
    let parent = Goroutine::current();
    let Some((parent, seat)) = parent.zip(parent.and_then(|parent| parent.seat.as_ref())) else {
        return least_loaded(workers).place(child);
    };
    let home = seat.worker;
    if workers.len() == 1 {
        return home.place(child);
    }
    if parent.family.accepts() {
        let (tie, last_was_brief) = Tie::youngest(&parent.family, child.identity.id);
        child.tie = Some(tie);
        // Connections that come one at a time need no second core, and waking one is slow.
        let least = least_loaded(workers);
        let stays = last_was_brief && home.load() <= least.load() + SLACK;
        return if stays { home } else { least }.place(child);
    }
    child.tie = Tie::near(parent);
    if child.tie.is_some() {
        home.place(child);
    } else if burst::should_hold(workers.len(), || place_held(home)) {
        home.hold(child);
    } else {
        least_loaded(workers).place(child);
    }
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
