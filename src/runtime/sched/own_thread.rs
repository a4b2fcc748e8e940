//! Goroutines that have a thread to themselves.

use std::{io, thread};

use super::census::{self, Request};
use crate::runtime::goroutine::Goroutine;
use crate::runtime::primitives::StaticMutex;
use crate::runtime::{os, stack};

struct Records {
    all: Vec<&'static Goroutine>,
    vacant: Vec<&'static Goroutine>,
}

static RECORDS: StaticMutex<Records> = StaticMutex::new(Records {
    all: Vec::new(),
    vacant: Vec::new(),
});

fn vacant_record() -> &'static Goroutine {
    let mut records = RECORDS.lock();
    records.vacant.pop().unwrap_or_else(|| {
        let record = Goroutine::vacant(None);
        records.all.push(record);
        record
    })
}

pub(in crate::runtime) fn spawn_on_thread(request: Request) -> io::Result<()> {
    let stack_size = request.stack_size;
    let (identity, body) = request.enrol();
    let name = match &identity.name {
        Some(name) => name.replace('\0', " "),
        None => format!("goroutine {}", identity.id),
    };
    let goroutine = vacant_record();
    goroutine.occupy(identity);
    let finished = move || {
        goroutine.vacate();
        RECORDS.lock().vacant.push(goroutine);
        census::count_finished_on_thread();
    };
    let spawned = thread::Builder::new()
        .name(name)
        .stack_size(stack_size)
        .spawn(move || {
            stack::watch_thread_stack(stack_size);
            Goroutine::set_current(Some(goroutine));
            body.run(&|| {
                Goroutine::set_current(None);
                finished();
            });
        });
    spawned.map(drop).map_err(|error| {
        finished();
        os::explain("cannot start a thread", &error)
    })
}

/// The records of the goroutines on threads, among vacant ones.
pub(in crate::runtime) fn records_on_threads() -> Vec<&'static Goroutine> {
    RECORDS.lock().all.clone()
}
