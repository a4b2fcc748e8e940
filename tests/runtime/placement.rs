//! Which worker a goroutine lands on. The rule itself is tested beside its code, and these tests show
//! that it is applied. Each asserts only what holds however the system schedules the workers.

use std::collections::HashSet;

use gonet::runtime::{Builder, Placement, stats, worker_index};
use gonet::sync::WaitGroup;
use gonet::{go, gosched};

use crate::common::{Child, eventually, ms, near, on_goroutine};
use crate::support::{Hog, compute, join_all};

const WORKERS: usize = 4;

/// The workers of `count` children of the caller that are all alive at once.
fn workers_of_children(count: usize) -> HashSet<Option<usize>> {
    let started = WaitGroup::new();
    started.add(count);
    let spawn = |_| {
        go!([started] {
            started.done();
            started.wait();
            worker_index()
        })
    };
    HashSet::from_iter(join_all(Vec::from_iter((0..count).map(spawn))))
}

fn every_worker() -> HashSet<Option<usize>> {
    (0..WORKERS).map(Some).collect()
}

#[test]
fn the_children_of_a_plain_thread_reach_every_worker() {
    Child::new().workers(WORKERS).run(|| {
        assert_eq!(workers_of_children(40), every_worker());
    });
}

#[test]
fn a_pool_reaches_every_worker() {
    Child::new().workers(WORKERS).run(|| {
        on_goroutine(|| assert_eq!(workers_of_children(40), every_worker()));
    });
}

#[test]
fn children_from_different_sites_stay_with_their_parent() {
    Child::new().workers(WORKERS).run(|| {
        on_goroutine(|| {
            assert_eq!(go(worker_index).join().unwrap(), worker_index());
            assert_eq!(go(worker_index).join().unwrap(), worker_index());
            assert_eq!(go(worker_index).join().unwrap(), worker_index());
        });
    });
}

#[test]
fn near_keeps_goroutines_on_their_spawners_worker_however_much_they_compute() {
    Child::new().workers(WORKERS).run(|| {
        on_goroutine(|| {
            let spawn = |_| near().go(|| (compute(ms(15)), worker_index()).1).unwrap();
            let children = Vec::from_iter((0..10).map(spawn));
            compute(ms(30));
            assert_eq!(join_all(children), [worker_index(); 10]);
        });
    });
}

#[test]
fn spread_gives_children_from_different_sites_a_worker_each() {
    Child::new().workers(WORKERS).run(|| {
        on_goroutine(|| {
            let spread = || Builder::new().placement(Placement::Spread);
            let stages = [
                spread().go(worker_index),
                spread().go(worker_index),
                spread().go(worker_index),
            ];
            let mut workers = HashSet::from_iter(join_all(stages.map(Result::unwrap)));
            workers.insert(worker_index());
            assert_eq!(workers, every_worker());
        });
    });
}

#[test]
fn the_children_of_a_goroutine_that_blocks_its_worker_start_elsewhere() {
    Child::new().workers(2).run(|| {
        let (hog, children) = Hog::after(|| [(); 100].map(|()| go(worker_index)));
        assert!(!join_all(children).contains(&Some(hog.worker)));
    });
}

#[test]
fn nothing_new_is_left_on_a_blocked_worker_however_busy_the_other_is() {
    Child::new().workers(2).run(|| {
        let hog = Hog::start();
        go(|| {
            loop {
                gosched();
            }
        });
        assert!(workers_of_children(100).contains(&Some(1 - hog.worker)));
    });
}

#[test]
fn a_worker_that_was_blocked_takes_goroutines_again() {
    Child::new().workers(WORKERS).run(|| {
        let hog = Hog::start();
        assert!(!workers_of_children(40).contains(&Some(hog.worker)));
        drop(hog);
        eventually("no worker has a goroutine", || {
            stats().goroutines_by_worker == [0; WORKERS]
        });
        assert_eq!(workers_of_children(40), every_worker());
    });
}
