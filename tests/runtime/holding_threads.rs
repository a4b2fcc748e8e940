//! Goroutines that block their thread or compute for long, with no hint to the scheduler.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};
use std::{hint, thread};

use gonet::runtime::{Builder, JoinHandle, spawn_future, stats, worker_index};
use gonet::sync::Chan;
use gonet::time::sleep;
use gonet::{blocking, go};

use crate::common::{Child, emulated, eventually, ms, on_goroutine, skip, tcp_pair};
use crate::support::{
    Gate, Hog, compute, dump_line, join_all, thread_count, use_stack, wait_for_stderr,
};
use crate::sys;

/// Runs `task` on a goroutine, always from the same site, and returns its worker.
fn from_one_site(task: fn()) -> Option<usize> {
    let goroutine = go(move || {
        task();
        worker_index()
    });
    goroutine.join().unwrap()
}

#[test]
fn a_fan_out_whose_goroutines_all_block_at_once_gets_a_thread_for_each() {
    const COUNT: usize = 100;
    for workers in [1, 2] {
        Child::new().workers(workers).run(|| {
            let fan_out = || {
                let all_running = Arc::new(Barrier::new(COUNT));
                let spawn = |_| go!([all_running] { all_running.wait() });
                join_all(Vec::from_iter((0..COUNT).map(spawn)));
            };
            fan_out();
            on_goroutine(fan_out);
        });
    }
}

#[test]
fn a_site_that_takes_fresh_memory_and_then_waits_as_for_a_disk_moves_to_the_pool() {
    if emulated() {
        return skip("an emulator does not wait for the child of a vfork");
    }
    Child::new().workers(1).run(|| {
        let task = || {
            use_stack(64);
            sys::sleep_uninterruptibly(ms(1));
        };
        eventually("it has moved", || {
            (0..100).any(|_| from_one_site(task).is_none())
        });
    });
}

#[test]
fn a_goroutine_starts_although_every_worker_computes() {
    static MAY_END: AtomicBool = AtomicBool::new(false);
    Child::new().workers(2).run(|| {
        let spin = || {
            while !MAY_END.load(SeqCst) {
                hint::spin_loop();
            }
        };
        let spinners = [(); 2].map(|()| go(spin));
        eventually("both are stalled", || stats().stalled_workers == 2);
        go(|| MAY_END.store(true, SeqCst));
        join_all(spinners);
    });
}

#[cfg(feature = "http")]
#[test]
fn an_http_conn_is_served_while_a_goroutine_spawns_in_a_loop_on_its_worker() {
    const MOST_CHILDREN: usize = 500_000;
    static IS_SERVED: AtomicBool = AtomicBool::new(false);
    Child::new().workers(1).run(|| {
        let mut conn = crate::support::IdleHttpConn::new();
        let spawner = go(move || {
            // The conn's poll is queued on this worker, which `go` never gives up.
            conn.send_request();
            thread::spawn(move || IS_SERVED.store(conn.read_status() == 200, SeqCst));
            for _ in 0..MOST_CHILDREN {
                if IS_SERVED.load(SeqCst) {
                    return;
                }
                go(|| ());
                compute(ms(1) / 50);
            }
            panic!("the conn has waited for the whole loop");
        });
        spawner.join().unwrap();
    });
}

#[test]
fn a_site_goes_to_the_pool_while_it_holds_its_thread_and_then_comes_back() {
    Child::new().workers(2).run(|| {
        let tasks: [fn(); 3] = [
            || thread::sleep(ms(3) / 10),
            || thread::sleep(ms(20)),
            || compute(ms(50)),
        ];
        for task in tasks {
            eventually("it is on the pool", || {
                (0..3).any(|_| from_one_site(task).is_none())
            });
            assert!(
                go(worker_index).join().unwrap().is_some(),
                "other sites stay"
            );
            eventually("it is back", || {
                (0..100).filter_map(|_| from_one_site(|| ())).count() == 100
            });
        }
    });
}

#[test]
fn brief_holds_are_seen_although_the_runtime_sleeps_between_them() {
    Child::new().workers(1).run(|| {
        eventually("it is on the pool", || {
            thread::sleep(ms(20));
            from_one_site(|| thread::sleep(ms(2))).is_none()
        });
    });
}

#[test]
fn waiting_through_gonet_does_not_keep_a_site_on_the_pool() {
    Child::new().workers(1).run(|| {
        eventually("it is on the pool", || {
            from_one_site(|| thread::sleep(ms(12))).is_none()
        });
        let wait = || {
            for _ in 0..50 {
                sleep(ms(1) / 10);
                blocking(|| thread::sleep(ms(1) / 10));
            }
        };
        eventually("it is back", || from_one_site(wait).is_some());
    });
}

#[test]
fn a_goroutine_on_the_pool_is_a_goroutine_like_any_other_and_is_shown_there() {
    Child::new().workers(1).run(|| {
        let (_hog, (conn, peer)) = (Hog::start(), tcp_pair());
        let reader = Builder::new().name("reader").go(move || {
            sleep(ms(1));
            conn.read(&mut [0]).unwrap();
            panic!("on the pool");
        });
        dump_line("reader", "on the pool: read on tcp");
        assert_eq!((stats().goroutines, stats().goroutines_on_pool), (2, 1));
        peer.write(b"x").unwrap();
        reader.unwrap().join().unwrap_err();
        assert_eq!(stats().goroutines, 1);
        eventually("the pool is idle", || stats().goroutines_on_pool == 0);
    });
}

#[test]
fn a_goroutine_on_the_pool_has_its_whole_stack_although_a_smaller_thread_is_idle() {
    let child = Child::new().workers(1).env("GONET_STACK_SIZE", "8MiB");
    child.run(|| {
        blocking(|| ());
        let _hog = Hog::start();
        assert_eq!(from_one_site(|| use_stack(6 << 10)), None);
    });
}

#[test]
fn a_spawned_future_waits_for_a_worker() {
    Child::new().workers(1).run(|| {
        let hog = Hog::start();
        let future = spawn_future(async { worker_index() });
        go(|| ()).join().unwrap();
        drop(hog);
        assert_eq!(future.join().unwrap(), Some(0));
    });
}

#[test]
fn the_pools_threads_leave_when_they_are_idle_although_one_stays_busy() {
    Child::new().workers(1).run(|| {
        let (hog, gate) = (Hog::start(), Gate::new());
        let held = gate.hold(50);
        eventually("all are on the pool", || stats().goroutines_on_pool == 50);
        let threads = thread_count();
        gate.open();
        join_all(held);
        drop(hog);
        eventually("they have left", || {
            blocking(|| ());
            stats().blocking_threads <= 10 && thread_count() <= threads - 40
        });
    });
}

/// Starts a pool whose goroutines wait for jobs, and only then gives them jobs that block.
fn starve_the_worker() -> Vec<JoinHandle<()>> {
    let jobs = Chan::new(1000);
    let spawn = |_| go!([jobs] { jobs.iter().for_each(thread::sleep) });
    let pool = Vec::from_iter((0..8).map(spawn));
    eventually("all wait", || stats().runnable == 0);
    go(move || while jobs.send(ms(1)).is_ok() {});
    pool
}

#[test]
fn many_short_stalls_are_reported_once_with_the_spawn_site_and_the_cure() {
    const REPORT: &str = "a little at a time";
    let child = Child::new().workers(1).env("GONET_WATCHDOG", "on");
    let child = child.env("GONET_WATCHDOG_THRESHOLD", "300ms").run(|| {
        starve_the_worker();
        wait_for_stderr(REPORT);
        thread::sleep(ms(1000));
    });
    assert_eq!(child.stderr.matches(REPORT).count(), 1, "{}", child.stderr);
    child.assert_stderr_has(&format!("(spawned at {}:", file!()));
    child.assert_stderr_has("Builder::own_thread");
}
