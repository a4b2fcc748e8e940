//! A task that runs or is dropped, against a handle that is joined or dropped.
//!
//! Loom fails a run that leaks a `Track`, and sees the freeing of a cell as a write to its result.

use std::future::poll_fn;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Waker;

use loom::alloc::Track;
use loom::thread;

use super::{Observer, RawJoinHandle, Task};
use crate::runtime::loom::{explore_with, from_both};
use crate::runtime::primitives::AtomicUsize;
use crate::runtime::{WaitReason, Waiter, block_on};

/// More preemptions than these models have steps.
const ALL: usize = 20;

/// How many cells have been dropped.
impl Observer for AtomicUsize {
    fn cell_dropped(&self, unseen_panic: bool) {
        assert!(!unseen_panic);
        self.fetch_add(1, Relaxed);
    }
}

/// Runs `task` beside `handle`, and checks that the cell is dropped once.
fn race(task: fn(Task<'static>), handle: impl FnOnce(RawJoinHandle<'static, Track<u8>>)) {
    let drops = Arc::new(AtomicUsize::new(0));
    let value = Track::new(7);
    let (own_task, own_handle) = super::task(move || value, Some(drops.clone()));
    let runner = thread::spawn(move || task(own_task));
    handle(own_handle);
    runner.join().unwrap();
    assert_eq!(drops.load(Relaxed), 1);
}

fn run(task: Task<'static>) {
    task.run(&|| ());
}

fn join(handle: RawJoinHandle<'static, Track<u8>>) {
    assert_eq!(handle.join(WaitReason::Join).unwrap().into_inner(), 7);
}

#[test]
fn a_join_gets_the_result() {
    from_both(4, |caller| {
        race(run, |handle| caller.spawn(|| join(handle)).join().unwrap());
    });
}

#[test]
fn a_join_that_wakes_for_no_reason_gets_the_result() {
    explore_with(ALL, || {
        race(run, |handle| {
            Waiter::current().unpark();
            join(handle);
        });
    });
}

#[test]
fn the_last_to_leave_a_detached_cell_frees_it() {
    explore_with(ALL, || race(run, drop));
}

#[test]
fn a_task_that_is_dropped_frees_its_closure() {
    explore_with(ALL, || race(drop, drop));
}

#[test]
fn whoever_sees_a_task_finished_sees_that_it_was_counted() {
    explore_with(ALL, || {
        let counted = Arc::new(AtomicUsize::new(0));
        let (task, handle) = super::task(|| (), None);
        let count = Arc::clone(&counted);
        let runner = thread::spawn(move || task.run(&|| count.store(1, Relaxed)));
        assert!(!handle.is_finished() || counted.load(Relaxed) == 1);
        runner.join().unwrap();
    });
}

#[test]
fn an_await_that_changes_its_waker_gets_the_result() {
    explore_with(4, || {
        race(run, |mut handle| {
            let first = handle.poll(Waker::noop());
            let result = match first {
                std::task::Poll::Ready(result) => result,
                std::task::Poll::Pending => block_on(poll_fn(|cx| handle.poll(cx.waker()))),
            };
            assert_eq!(result.unwrap().into_inner(), 7);
        });
    });
}

#[test]
fn an_await_that_is_abandoned_frees_the_cell_once() {
    explore_with(ALL, || {
        race(run, |mut handle| drop(handle.poll(Waker::noop())))
    });
}
