//! Goroutines that have a thread to themselves: a new one, or one of the pool's.

use std::future::poll_fn;
use std::{io, thread};

use super::task::goroutine::{self, Body, Goroutine, Identity};
use super::task::locals;
use super::task::roster::{Enrolment, Place};
use super::task::site::PooledSlice;
use super::threads::ReservedThread;
use super::{block_on, stack, sys};

/// Starts a goroutine on a thread that nothing else has used or will use, since it may rely on
/// thread-locals, or change the thread for good.
pub(super) fn spawn(identity: Identity, body: Body, stack_size: usize) -> io::Result<()> {
    // Beyond this, which no system can map either, musl refuses the size and std panics.
    let stack_size = stack_size.min(usize::MAX / 4);
    let name = match &identity.name {
        Some(name) => name.replace('\0', " "),
        None => format!("goroutine {}", identity.id),
    };
    let enrolment = Enrolment::new(identity, Place::OwnThread);
    let builder = thread::Builder::new().name(name).stack_size(stack_size);
    let spawned = builder.spawn(move || {
        stack::watch_thread_stack(stack_size, goroutine::report_overflow);
        run(enrolment, body);
    });
    spawned.map(drop).map_err(|error| {
        enrolment.finish();
        sys::explain("cannot start a thread", &error)
    })
}

/// Starts a goroutine on the pool, where it goes on telling its site whether it needs to be there.
pub(super) fn spawn_pooled(thread: ReservedThread, identity: Identity, body: Body) {
    if let Body::Poll(future) = body {
        return thread.run(move || {
            future.poll();
            locals::drop_all();
        });
    }
    let site = identity.site;
    let enrolment = Enrolment::new(identity, Place::Pool);
    thread.run(move || {
        if let Some(site) = site {
            PooledSlice::begin(site);
        }
        run(enrolment, body);
    });
}

fn run(enrolment: Enrolment, body: Body) {
    enrolment.bind_to_thread();
    let finish = || {
        locals::drop_all();
        PooledSlice::end();
        Goroutine::set_current(None);
        enrolment.finish();
    };
    match body {
        Body::Closure(task) => task.run(&finish),
        Body::Future(mut future) => block_on(poll_fn(|cx| future.poll(cx, &finish))),
        Body::Poll(_) => unreachable!("its future is enrolled already"),
    }
}
