//! Goroutines that have a thread to themselves.

use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{Context, Waker};
use std::{io, thread};

use super::primitives::StaticMutex;
use super::sched::Request;
use super::sched::remote_queue::Body;
use super::sys;
use super::task::future::Signal;
use super::task::goroutine::{self, Goroutine, Identity};
use super::task::locals;
use super::{WaitReason, Waiter, park, stack};

/// A record, and the thread of the goroutine that has it.
struct Entry {
    record: &'static Goroutine,
    thread: Option<Waiter>,
}

struct Records {
    all: Vec<Entry>,
    vacant: Vec<usize>,
}

static RECORDS: StaticMutex<Records> = StaticMutex::new(Records {
    all: Vec::new(),
    vacant: Vec::new(),
});
static FINISHED: AtomicU64 = AtomicU64::new(0);

fn vacant_record() -> (usize, &'static Goroutine) {
    let mut records = RECORDS.lock();
    let index = records.vacant.pop().unwrap_or_else(|| {
        records.all.push(Entry {
            record: Goroutine::vacant(None),
            thread: None,
        });
        records.all.len() - 1
    });
    (index, records.all[index].record)
}

pub(super) fn spawn(request: Request) -> io::Result<()> {
    // Beyond this, which no system can map either, musl refuses the size and std panics.
    let (stack_size, body) = (request.stack_size.min(usize::MAX / 4), request.body);
    let identity = Identity::next(request.name, request.spawned_at);
    let name = match &identity.name {
        Some(name) => name.replace('\0', " "),
        None => format!("goroutine {}", identity.id),
    };
    let (index, record) = vacant_record();
    record.occupy(identity);
    let finished = move || {
        record.vacate();
        let mut records = RECORDS.lock();
        records.all[index].thread = None;
        records.vacant.push(index);
        FINISHED.fetch_add(1, SeqCst);
    };
    let spawned = thread::Builder::new()
        .name(name)
        .stack_size(stack_size)
        .spawn(move || {
            stack::watch_thread_stack(stack_size, goroutine::report_overflow);
            RECORDS.lock().all[index].thread = Some(Waiter::current());
            Goroutine::set_current(Some(record));
            run(body, &|| {
                locals::drop_all();
                Goroutine::set_current(None);
                finished();
            });
        });
    spawned.map(drop).map_err(|error| {
        finished();
        sys::explain("cannot start a thread", &error)
    })
}

fn run(body: Body, finished: &dyn Fn()) {
    let mut future = match body {
        Body::Closure(task) => return task.run(finished),
        Body::Future(future) => future,
    };
    let signal = Signal::new();
    let waker = Waker::from(Arc::clone(&signal));
    let mut cx = Context::from_waker(&waker);
    while future.poll(&mut cx, finished).is_pending() {
        while !signal.take() {
            park(WaitReason::Future);
        }
    }
}

/// How many have finished.
pub(super) fn finished() -> u64 {
    FINISHED.load(SeqCst)
}

/// Their records, among vacant ones.
pub(super) fn records() -> Vec<&'static Goroutine> {
    (RECORDS.lock().all.iter().map(|entry| entry.record)).collect()
}

/// Gives each a needless wake.
pub(super) fn wake_all() {
    let records = RECORDS.lock();
    (records.all.iter().flat_map(|entry| &entry.thread)).for_each(Waiter::unpark);
}
