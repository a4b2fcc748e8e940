//! Goroutines that have a thread to themselves.

use std::sync::Arc;
use std::{io, thread};

use slab::Slab;

use super::census::{self, Request};
use crate::runtime::goroutine::Goroutine;
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{os, stack};

static LIVE: StaticMutex<Slab<Arc<Goroutine>>> = StaticMutex::new(Slab::new());

pub(in crate::runtime) fn spawn_on_thread(request: Request) -> io::Result<()> {
    let stack_size = request.stack_size;
    let (identity, body) = request.enrol();
    let name = match &identity.name {
        Some(name) => name.replace('\0', " "),
        None => format!("goroutine {}", identity.id),
    };
    let goroutine = Goroutine::new(identity, None);
    let key = LIVE.lock().insert(Arc::clone(&goroutine));
    let finished = move || {
        LIVE.lock().remove(key);
        census::count_finished_on_thread();
    };
    let spawned = thread::Builder::new()
        .name(name)
        .stack_size(stack_size)
        .spawn(move || {
            stack::watch_thread_stack(stack_size);
            Goroutine::replace_current(Some(goroutine));
            body.run(&finished);
            Goroutine::replace_current(None);
        });
    spawned.map(drop).map_err(|error| {
        finished();
        os::explain("cannot start a thread", &error)
    })
}

pub(in crate::runtime) fn goroutines_on_threads() -> Vec<Arc<Goroutine>> {
    LIVE.lock()
        .iter()
        .map(|(_, goroutine)| Arc::clone(goroutine))
        .collect()
}
