//! Which worker a goroutine lands on.
//!
//! A worker that the system deschedules looks stuck, and is rightly passed over. So where a test
//! wants an exact spread, it tries until it gets an undisturbed round.

use std::time::Instant;

use gonet::runtime::{stats, worker_index};
use gonet::sync::WaitGroup;
use gonet::{go, gosched};

use crate::common::{Child, dial_to, eventually, ms, tcp_listener};
use crate::support::{Hog, join_all};

const WORKERS: usize = 4;

/// The workers of `count` children of the caller that are all alive at once.
fn workers_of_children(count: usize) -> Vec<usize> {
    let started = WaitGroup::new();
    started.add(count);
    let spawn = |_| {
        let started = started.clone();
        go(move || {
            started.done();
            started.wait();
            worker_index().unwrap()
        })
    };
    join_all(Vec::from_iter((0..count).map(spawn)))
}

fn is_even(workers: &[usize]) -> bool {
    let share = |index| workers.iter().filter(|&&worker| worker == index).count();
    (0..WORKERS).all(|index| share(index).abs_diff(workers.len() / WORKERS) <= 1)
}

#[test]
fn what_a_plain_thread_spawns_is_spread_over_the_workers() {
    Child::new().workers(WORKERS).run(|| {
        eventually("the spread is even", || is_even(&workers_of_children(40)));
    });
}

#[test]
fn the_first_few_children_stay_with_their_parent_and_the_rest_are_spread() {
    Child::new().workers(WORKERS).run(|| {
        eventually("four stay and the spread is even", || {
            let fan_out = go(|| (worker_index().unwrap(), workers_of_children(40)));
            let (parent, children) = fan_out.join().unwrap();
            children[..4] == [parent; 4] && children[4] != parent && is_even(&children)
        });
    });
}

#[test]
fn a_burst_of_children_that_compute_and_never_park_reaches_every_worker() {
    let compute = || {
        let start = Instant::now();
        while start.elapsed() < ms(1) {}
        worker_index().unwrap()
    };
    Child::new().workers(2).run(move || {
        eventually("each worker runs a third", || {
            let burst = go(move || join_all([(); 90].map(|()| go(compute))));
            let on_the_second: usize = burst.join().unwrap().iter().sum();
            (30..=60).contains(&on_the_second)
        });
    });
}

#[test]
fn a_child_that_has_finished_makes_room_for_another_beside_its_parent() {
    Child::new().workers(WORKERS).run(|| {
        eventually("ten pairs in a row stay", || {
            let pairs = || (0..10).all(|_| workers_of_children(2) == [worker_index().unwrap(); 2]);
            go(pairs).join().unwrap()
        });
    });
}

#[test]
fn the_children_of_a_goroutine_that_blocks_its_worker_start_elsewhere() {
    Child::new().workers(2).run(|| {
        let (hog, children) = Hog::after(|| [(); 100].map(|()| go(worker_index)));
        assert_eq!(join_all(children), [Some(1 - hog.worker); 100]);
    });
}

#[test]
fn nothing_new_is_left_on_a_blocked_worker_however_busy_the_other_is() {
    Child::new().workers(2).run(|| {
        let hog = Hog::start();
        go(|| {
            loop {
                gonet::gosched();
            }
        });
        assert_eq!(workers_of_children(100), [1 - hog.worker; 100]);
    });
}

#[test]
fn a_worker_that_was_blocked_takes_goroutines_again() {
    Child::new().workers(WORKERS).run(|| {
        let hog = Hog::start();
        assert!(!workers_of_children(40).contains(&hog.worker));
        drop(hog);
        eventually("the spread is even", || is_even(&workers_of_children(40)));
        eventually("no worker has a goroutine", || {
            stats().goroutines_by_worker == [0; WORKERS]
        });
    });
}

/// Serves `clients` one after another from an accept loop, and returns how many of their
/// goroutines ran beside it. With `linger`, each lives until the last has been served.
fn served_beside_the_accept_loop(clients: usize, linger: bool) -> usize {
    let serve = go(move || {
        let (listener, all_served) = (tcp_listener(), WaitGroup::new());
        all_served.add(clients);
        let serve_one = |_| {
            let _ends = (dial_to(&listener), listener.accept().unwrap());
            let handler = go!([all_served] {
                all_served.done();
                if linger {
                    all_served.wait();
                }
                worker_index()
            });
            while !linger && !handler.is_finished() {
                gosched();
            }
            handler
        };
        let workers = join_all(Vec::from_iter((0..clients).map(serve_one)));
        let beside = workers.iter().filter(|&&at| at == worker_index());
        beside.count()
    });
    serve.join().unwrap()
}

#[test]
fn connections_that_come_one_at_a_time_stay_beside_their_accept_loop() {
    Child::new().workers(WORKERS).run(|| {
        // With its parent there too, load alone would send every one of them elsewhere.
        eventually("all but the first stay", || {
            let beside_a_parent = go(|| served_beside_the_accept_loop(20, false));
            beside_a_parent.join().unwrap() == 19
        });
    });
}

#[test]
fn connections_that_overlap_are_spread() {
    Child::new().workers(WORKERS).run(|| {
        eventually("a fair share stays", || {
            served_beside_the_accept_loop(20, true) == 20 / WORKERS
        });
    });
}
