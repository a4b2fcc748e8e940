//! Which worker a goroutine lands on.
//!
//! A worker that the system deschedules looks stuck, and is rightly passed over. So where a test
//! wants an exact spread, it tries until it gets an undisturbed round.

use std::collections::HashSet;

use gonet::runtime::{Builder, Placement, stats, worker_index};
use gonet::sync::WaitGroup;
use gonet::{go, gosched};

use crate::common::{Child, dial_to, emulated, eventually, ms, on_goroutine, skip, tcp_listener};
use crate::support::{Gate, Hog, compute, join_all};

const WORKERS: usize = 4;

/// Runs a test that needs the runtime to find its short goroutines light.
#[track_caller]
fn with_light_goroutines(test: fn()) {
    if emulated() && cfg!(debug_assertions) {
        return skip("no goroutine of an emulated debug build is light");
    }
    Child::new().workers(WORKERS).run(test);
}

/// The workers of `count` children of the caller that are all alive at once, and then do `work`.
fn workers_of(count: usize, work: fn()) -> Vec<usize> {
    let started = WaitGroup::new();
    started.add(count);
    let spawn = |_| {
        let started = started.clone();
        go(move || {
            started.done();
            started.wait();
            work();
            worker_index().unwrap()
        })
    };
    join_all(Vec::from_iter((0..count).map(spawn)))
}

fn workers_of_children(count: usize) -> Vec<usize> {
    workers_of(count, || ())
}

fn share(workers: &[usize], index: usize) -> usize {
    workers.iter().filter(|&&worker| worker == index).count()
}

fn is_even(workers: &[usize]) -> bool {
    (0..WORKERS).all(|index| share(workers, index).abs_diff(workers.len() / WORKERS) <= 1)
}

#[test]
fn what_a_plain_thread_spawns_is_spread_over_the_workers() {
    Child::new().workers(WORKERS).run(|| {
        eventually("the spread is even", || is_even(&workers_of_children(40)));
    });
}

#[test]
fn children_from_one_site_take_the_workers_in_turn() {
    for size in [2, 3, 4, 40] {
        Child::new()
            .workers(WORKERS)
            .env("SIZE", size.to_string())
            .run(|| {
                let size = std::env::var("SIZE").unwrap().parse().unwrap();
                eventually("no worker has a second before each has one", || {
                    // Each attempt's goroutines compute, so that their site never passes for light.
                    let pool = go(move || workers_of(size, || compute(ms(1))));
                    let workers = pool.join().unwrap();
                    (0..WORKERS).all(|index| share(&workers, index) <= size.div_ceil(WORKERS))
                });
            });
    }
}

#[test]
fn children_from_different_sites_stay_with_their_parent() {
    with_light_goroutines(|| {
        eventually("all six stay", || {
            let handler = go(|| {
                let helpers = [go(worker_index), go(worker_index), go(worker_index)];
                let more = [go(worker_index), go(worker_index), go(worker_index)];
                join_all(helpers.into_iter().chain(more)) == [worker_index(); 6]
            });
            handler.join().unwrap()
        });
    });
}

#[test]
fn a_lone_child_from_a_site_that_computes_starts_beside_its_busy_parent() {
    Child::new().workers(2).run(|| {
        eventually("it starts on the other worker", || {
            let handler = go(|| {
                let half = go(|| (compute(ms(1)), worker_index()).1);
                half.join().unwrap() != worker_index()
            });
            handler.join().unwrap()
        });
    });
}

#[test]
fn recursive_work_reaches_every_worker() {
    fn divide(depth: u32) -> Vec<usize> {
        if depth == 0 {
            compute(ms(1));
            return vec![worker_index().unwrap()];
        }
        let left = go(move || divide(depth - 1));
        [divide(depth - 1), left.join().unwrap()].concat()
    }
    Child::new().workers(8).run(|| {
        eventually("each runs a leaf", || {
            let leaves = go(|| divide(6)).join().unwrap();
            (0..8).all(|index| leaves.contains(&index))
        });
    });
}

#[test]
fn near_keeps_goroutines_on_their_spawners_worker_however_much_they_compute() {
    Child::new().workers(WORKERS).run(|| {
        on_goroutine(|| {
            let near = Builder::new().placement(Placement::Near);
            let spawn = |_| {
                near.clone()
                    .go(|| (compute(ms(2)), worker_index()).1)
                    .unwrap()
            };
            let children = Vec::from_iter((0..20).map(spawn));
            compute(ms(30));
            assert_eq!(join_all(children), [worker_index(); 20]);
        });
    });
}

#[test]
fn spread_gives_children_from_different_sites_a_worker_each() {
    Child::new().workers(WORKERS).run(|| {
        eventually("the three and their parent are apart", || {
            let parent = go(|| {
                let spread = || Builder::new().placement(Placement::Spread);
                let stages = [
                    spread().go(worker_index),
                    spread().go(worker_index),
                    spread().go(worker_index),
                ];
                let workers = join_all(stages.map(Result::unwrap));
                HashSet::<_>::from_iter(workers.into_iter().chain([worker_index()])).len()
            });
            parent.join().unwrap() == WORKERS
        });
    });
}

#[test]
fn goroutines_that_are_parked_on_a_worker_do_not_keep_new_ones_away() {
    Child::new().workers(WORKERS).run(|| {
        on_goroutine(|| {
            let (gate, near) = (Gate::new(), Builder::new().placement(Placement::Near));
            (0..500).for_each(|_| drop(gate.try_hold(near.clone())));
        });
        eventually("the spread is even", || is_even(&workers_of_children(40)));
    });
}

#[test]
fn a_burst_of_children_that_compute_and_never_park_reaches_every_worker() {
    Child::new().workers(2).run(|| {
        eventually("each worker runs a third", || {
            let burst = go(move || {
                join_all([(); 90].map(|()| go(|| (compute(ms(1)), worker_index().unwrap()).1)))
            });
            let on_the_second: usize = burst.join().unwrap().iter().sum();
            (30..=60).contains(&on_the_second)
        });
    });
}

#[test]
fn a_small_fan_out_from_a_site_that_was_seen_to_be_light_stays_with_its_parent() {
    Child::new().workers(WORKERS).run(|| {
        eventually("ten pairs in a row stay", || {
            let pairs = || (0..10).all(|_| workers_of_children(2) == [worker_index().unwrap(); 2]);
            // Just after a sleep the caches are cold, and a debug build's children are not light.
            go(move || (0..500).any(|_| pairs())).join().unwrap()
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

/// Serves `clients` one after another from an accept loop, and returns the worker of that loop and
/// of each handler. With `linger`, each lives until the last has been served.
fn serve(clients: usize, linger: bool) -> (usize, Vec<usize>) {
    let accept_loop = go(move || {
        let (listener, all_served) = (tcp_listener(), WaitGroup::new());
        all_served.add(clients);
        let serve_one = |_| {
            let _ends = (dial_to(&listener), listener.accept().unwrap());
            let handler = go!([all_served] {
                all_served.done();
                if linger {
                    all_served.wait();
                }
                worker_index().unwrap()
            });
            while !linger && !handler.is_finished() {
                gosched();
            }
            handler
        };
        let handlers = Vec::from_iter((0..clients).map(serve_one));
        (worker_index().unwrap(), join_all(handlers))
    });
    accept_loop.join().unwrap()
}

#[test]
fn connections_that_come_one_at_a_time_stay_beside_their_accept_loop() {
    with_light_goroutines(|| {
        eventually("all stay", || {
            let (home, handlers) = serve(20, false);
            share(&handlers, home) == 20
        });
    });
}

#[test]
fn connections_that_overlap_are_spread_even_after_brief_ones() {
    with_light_goroutines(|| {
        eventually("the spread is even", || {
            serve(20, false);
            is_even(&serve(40, true).1)
        });
    });
}

#[test]
fn every_second_connection_does_not_land_on_the_same_worker() {
    Child::new().workers(2).run(|| {
        let (_, handlers) = serve(200, true);
        let every_second = Vec::from_iter(handlers.into_iter().step_by(2));
        assert!(
            (1..100).contains(&share(&every_second, 0)),
            "{every_second:?}"
        );
    });
}

#[test]
fn light_helpers_beside_an_accept_loop_do_not_steer_its_connections() {
    with_light_goroutines(|| {
        eventually("the spread is even", || {
            let accept_loop = go(|| {
                let (listener, gate, near) = (
                    tcp_listener(),
                    Gate::new(),
                    Builder::new().placement(Placement::Near),
                );
                let serve_one = |_| {
                    let request = near
                        .clone()
                        .go(|| (0..3).for_each(|_| go(|| ()).join().unwrap()));
                    request.unwrap().join().unwrap();
                    let _ends = (dial_to(&listener), listener.accept().unwrap());
                    gate.try_hold(Builder::new()).unwrap()
                };
                let handlers = Vec::from_iter((0..40).map(serve_one));
                gate.open();
                Vec::from_iter(join_all(handlers).into_iter().flatten())
            });
            is_even(&accept_loop.join().unwrap())
        });
    });
}

#[test]
fn a_fan_out_that_is_only_sometimes_heavy_stays_spread() {
    Child::new().workers(WORKERS).run(|| {
        on_goroutine(|| {
            let heavy = || is_even(&workers_of(2 * WORKERS, || compute(ms(1))));
            eventually("five heavy ones in a row are spread", || {
                (0..5).all(|_| (0..3).all(|_| workers_of_children(8).len() == 8) && heavy())
            });
        });
    });
}
