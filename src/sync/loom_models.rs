//! Models of the locks. A lost wake shows as a deadlock, and a missing ordering as a data race.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use loom::thread;

use super::{Cond, Mutex, Once, RwLock, Semaphore, WaitGroup};
use crate::runtime::loom::{Caller, explore_with};
use crate::runtime::primitives::AtomicUsize;
use crate::runtime::stuck::worker_stalled;

/// Runs each role on a thread of its own against what `make` returns, then `check`.
fn model<T: Send + Sync + 'static>(make: fn() -> T, roles: &'static [fn(&T)], check: fn(&T)) {
    let mut builder = loom::model::Builder::new();
    builder.preemption_bound.get_or_insert(3);
    builder.check(move || {
        let shared = Arc::new(make());
        let threads = Vec::from_iter(roles.iter().map(|role| {
            let shared = Arc::clone(&shared);
            thread::spawn(move || role(&shared))
        }));
        for thread in threads {
            thread.join().unwrap();
        }
        check(&shared);
    });
}

fn increment(count: &Mutex<u32>) {
    *count.lock() += 1;
}

#[test]
fn a_mutex_serves_every_waiter() {
    model(
        Mutex::default,
        &[increment, increment, increment],
        |count| {
            assert_eq!(*count.lock(), 3);
        },
    );
}

#[test]
fn a_mutex_is_handed_to_a_waiter_that_was_overtaken() {
    fn twice(count: &Mutex<u32>) {
        increment(count);
        increment(count);
    }
    model(Mutex::default, &[twice, increment, increment], |count| {
        assert_eq!(*count.lock(), 4);
    });
}

#[test]
fn a_waiter_that_gives_up_strands_nobody() {
    fn impatient(count: &Mutex<u32>) {
        drop(count.lock_unless(|| Some(())));
    }
    model(
        Mutex::default,
        &[increment, impatient, increment],
        |count| {
            assert_eq!(*count.lock(), 2);
        },
    );
}

fn write(count: &RwLock<u32>) {
    *count.write() += 1;
}

fn read(count: &RwLock<u32>) {
    assert!(*count.read() <= 2);
}

#[test]
fn the_last_reader_wakes_the_writer() {
    model(RwLock::default, &[read, read, write], |count| {
        assert_eq!(*count.read(), 1);
    });
}

#[test]
fn a_reader_gets_in_between_writers() {
    model(RwLock::default, &[write, read, write], |count| {
        assert_eq!(*count.read(), 2);
    });
}

#[test]
fn a_cond_loses_no_signal() {
    model(
        <(Mutex<u32>, Cond)>::default,
        &[
            |(count, changed)| *changed.wait_while(count.lock(), |count| *count == 0) += 1,
            |(count, changed)| {
                increment(count);
                changed.signal();
            },
        ],
        |(count, _)| assert_eq!(*count.lock(), 2),
    );
}

#[test]
fn every_caller_of_a_once_sees_its_work() {
    fn call((once, runs): &(Once, AtomicUsize)) {
        once.call_once(|| runs.store(runs.load(Relaxed) + 1, Relaxed));
        assert_eq!(runs.load(Relaxed), 1);
    }
    model(Default::default, &[call, call], call);
}

#[test]
fn a_waiter_sees_the_work_of_every_task() {
    type Tasks = (WaitGroup, AtomicUsize);
    fn two_tasks() -> Tasks {
        let tasks = Tasks::default();
        tasks.0.add(2);
        tasks
    }
    fn work((wg, finished): &Tasks) {
        finished.fetch_add(1, Relaxed);
        wg.done();
    }
    fn wait((wg, finished): &Tasks) {
        wg.wait();
        assert_eq!(finished.load(Relaxed), 2);
    }
    model(two_tasks, &[wait, work, work], wait);
}

/// A limit that is reached as soon as the caller would have to wait.
fn at_once() -> Option<()> {
    Some(())
}

#[test]
fn a_writer_that_gives_up_keeps_the_count_of_readers() {
    model(
        RwLock::default,
        &[read, |count| drop(count.write_within(&at_once)), read],
        |count| {
            assert!(count.try_write().is_some());
        },
    );
}

#[test]
fn a_reader_that_gives_up_is_not_counted() {
    model(
        RwLock::default,
        &[write, |count| drop(count.read_within(&at_once))],
        |count| {
            assert!(count.try_write().is_some());
        },
    );
}

#[test]
fn a_semaphore_loses_no_weight_to_a_waiter_that_gives_up() {
    model::<Semaphore>(
        || Semaphore::new(2),
        &[
            |semaphore| drop(semaphore.acquire(1)),
            |semaphore| drop(semaphore.acquire_within(2, &at_once)),
            |semaphore| drop(semaphore.acquire(2)),
        ],
        |semaphore| assert!(semaphore.try_acquire(2).is_some()),
    );
}

/// Runs `role` on a goroutine and on a thread, and `third` on the caller. That is given a function which
/// does what the monitor does when it finds the goroutine's worker stuck.
fn with_a_stall<T: Default + Send + Sync + 'static>(
    role: fn(&T),
    third: fn(&T, &dyn Fn()),
    check: fn(&T),
) {
    explore_with(2, move || {
        let shared = Arc::new(T::default());
        let callers = [Caller::Goroutine, Caller::Thread].map(|caller| {
            let shared = Arc::clone(&shared);
            caller.spawn(move || role(&shared))
        });
        third(&shared, &|| worker_stalled(0, Duration::MAX));
        for caller in callers {
            caller.join().unwrap();
        }
        check(&shared);
    });
}

#[test]
fn a_goroutine_that_is_withdrawn_from_a_mutex_waits_again() {
    with_a_stall(
        increment,
        |_, stall| stall(),
        |count| assert_eq!(*count.lock(), 2),
    );
}

#[test]
fn a_goroutine_that_is_passed_over_by_a_cond_gets_a_later_signal() {
    type Jobs = (Mutex<u32>, Cond);
    fn add((jobs, added): &Jobs) {
        increment(jobs);
        added.signal();
    }
    with_a_stall::<Jobs>(
        |(jobs, added)| *added.wait_while(jobs.lock(), |jobs| *jobs == 0) -= 1,
        |jobs, stall| {
            add(jobs);
            stall();
            add(jobs);
        },
        |(jobs, _)| assert_eq!(*jobs.lock(), 0),
    );
}
