//! A task that runs or is dropped, against a receipt that is joined or dropped.
//!
//! Loom fails a run that leaks a `Track`, and sees the freeing of a packet as a write to its result.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use loom::alloc::Track;
use loom::thread;

use super::{Observer, Receipt, Task, pack};
use crate::runtime::model::{explore_with, from_both};
use crate::runtime::primitives::AtomicUsize;
use crate::runtime::{WaitReason, Waiter};

/// More preemptions than these models have steps.
const ALL: usize = 20;

/// How many packets have been dropped.
impl Observer for AtomicUsize {
    fn packet_dropped(&self, unseen_panic: bool) {
        assert!(!unseen_panic);
        self.fetch_add(1, Relaxed);
    }
}

/// Runs `task` beside `receipt`, and checks that the packet is dropped once.
fn race(task: fn(Task<'static>), receipt: impl FnOnce(Receipt<'static, Track<u8>>)) {
    let drops = Arc::new(AtomicUsize::new(0));
    let value = Track::new(7);
    let (own_task, own_receipt) = pack(move || value, Some(drops.clone()));
    let runner = thread::spawn(move || task(own_task));
    receipt(own_receipt);
    runner.join().unwrap();
    assert_eq!(drops.load(Relaxed), 1);
}

fn run(task: Task<'static>) {
    task.run(&|| ());
}

fn join(receipt: Receipt<'static, Track<u8>>) {
    assert_eq!(receipt.join(WaitReason::Join).unwrap().into_inner(), 7);
}

#[test]
fn a_join_gets_the_result() {
    from_both(4, |caller| {
        race(run, |receipt| {
            caller.spawn(|| join(receipt)).join().unwrap()
        });
    });
}

#[test]
fn a_join_that_wakes_for_no_reason_gets_the_result() {
    explore_with(ALL, || {
        race(run, |receipt| {
            Waiter::current().unpark();
            join(receipt);
        });
    });
}

#[test]
fn the_last_to_leave_a_detached_packet_frees_it() {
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
        let (task, receipt) = pack(|| (), None);
        let count = Arc::clone(&counted);
        let runner = thread::spawn(move || task.run(&|| count.store(1, Relaxed)));
        assert!(!receipt.is_finished() || counted.load(Relaxed) == 1);
        runner.join().unwrap();
    });
}
