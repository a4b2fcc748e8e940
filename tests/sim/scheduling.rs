//! Goroutines in a simulation, the seed, and what simulations do not share.

use std::collections::BTreeSet;
use std::sync::{Arc, Barrier, mpsc};
use std::thread;

use gonet::runtime::{self, Builder};
use gonet::sim::{self, Link};
use gonet::sync::{Chan, Mutex, WaitGroup};
use gonet::{blocking, go, net, select, time};

use crate::common::{Child, HOUR, in_child, ms, on_goroutine, tcp_pair, watchdog};
use crate::support::{assert_has, read, secs, simulate, taking};

#[test]
fn everything_runs_on_the_calling_thread() {
    let caller = thread::current().id();
    let here = || thread::current().id();
    let threads = sim::run(move || {
        [
            here(),
            go(here).join().unwrap(),
            Builder::new()
                .own_thread()
                .go(here)
                .unwrap()
                .join()
                .unwrap(),
            runtime::spawn_future(async move { here() }).join().unwrap(),
            blocking(here),
        ]
    });
    assert_eq!(threads, [caller; 5]);
}

#[test]
fn a_blocking_call_can_borrow_wait_and_panic_and_lets_the_others_go_first() {
    simulate(|| {
        let (sender, receiver) = mpsc::channel();
        go(move || sender.send(7));
        let mut got = 0;
        let place = &mut got;
        blocking(move || *place = receiver.recv().unwrap());
        assert_eq!(got, 7);
        taking(HOUR, || blocking(|| time::sleep(HOUR)));
        std::panic::catch_unwind(|| blocking(|| panic!("for the caller"))).unwrap_err();
    });
}

#[test]
fn a_simulation_can_start_from_a_goroutine_and_from_the_blocking_pool() {
    let sleep = || sim::run(|| taking(HOUR, || blocking(|| time::sleep(HOUR))));
    on_goroutine(move || {
        sleep();
        blocking(sleep);
        time::sleep(ms(1));
    });
}

/// What happens in a run with races between goroutines, selects, and every kind of fault.
fn history() -> String {
    let (start, log, group) = (time::now(), Arc::new(Mutex::new(vec![])), WaitGroup::new());
    let note = move |log: &Mutex<Vec<String>>, event: String| {
        log.lock().push(format!("{:?} {event}", time::since(start)));
    };
    let link = Link::all();
    link.set_jitter(ms(5));
    link.set_short_reads(0.5);
    link.set_loss(0.2);
    link.set_duplication(0.2);
    link.set_reordering(0.2);
    let server = net::listen_packet("udp", "localhost:53").unwrap();
    for number in 0..5_u8 {
        let log = Arc::clone(&log);
        group.go(move || {
            note(&log, format!("start {number}"));
            let (a, b) = (Chan::new(1), Chan::new(1));
            (a.send(()).and(b.send(()))).unwrap();
            note(&log, select! { recv(a) => "a", recv(b) => "b" }.into());
            let (conn, peer) = tcp_pair();
            peer.write(&[0; 50]).unwrap();
            note(&log, format!("{conn:?} {:?}", read(&conn)));
            let client = net::dial("udp", "localhost:53").unwrap();
            (0..5).for_each(|count| _ = client.write(&[number, count]));
        });
    }
    server.set_deadline(time::from_now(secs(1))).unwrap();
    let mut buf = [0; 2];
    while server.read_from(&mut buf).is_ok() {
        note(&log, format!("{buf:?}"));
    }
    group.wait();
    log.lock().join(", ")
}

#[test]
fn a_seed_gives_the_same_run_on_any_thread_and_other_seeds_give_others() {
    let histories = || Vec::from_iter((0..20).map(|seed| sim::run_seeded(seed, history)));
    let others = [(); 3].map(|()| thread::spawn(histories));
    let own = histories();
    for other in others {
        assert_eq!(other.join().unwrap(), own);
    }
    assert_eq!(BTreeSet::from_iter(&own).len(), own.len());
}

#[test]
fn gonet_seed_replays_a_run_in_another_process() {
    let child = Child::new().env("GONET_SEED", "41").run(|| {
        println!("{}", sim::run(history));
        sim::explore(0..100, || println!("explored {}", sim::seed()));
        assert_eq!(sim::run_seeded(3, sim::seed), 3);
    });
    assert_has(
        &child.stdout,
        &[&sim::run_seeded(41, history), "explored 41"],
    );
    assert_eq!(child.stdout.matches("explored").count(), 1);
}

#[test]
fn a_malformed_seed_is_refused() {
    let child = Child::new().env("GONET_SEED", "lucky");
    let outcome = child.outcome(|| sim::run(|| ()));
    outcome.assert_stderr_has("GONET_SEED is \"lucky\", but must be a number");
}

#[test]
fn simulations_side_by_side_have_their_own_ports_clocks_and_goroutines() {
    watchdog(|| {
        let barrier = Arc::new(Barrier::new(4));
        let threads = [1, 2, 3, 4].map(|count| {
            let barrier = Arc::clone(&barrier);
            thread::spawn(move || {
                sim::run(move || {
                    let _listener = net::listen("tcp", "127.0.0.1:80").unwrap();
                    let nap = HOUR * count;
                    let sleepers = Vec::from_iter((0..count).map(|_| go(move || time::sleep(nap))));
                    barrier.wait();
                    assert_eq!(gonet::num_goroutine(), 1 + count as usize);
                    taking(nap, || sleepers.into_iter().for_each(|g| g.join().unwrap()));
                });
            })
        });
        threads.into_iter().for_each(|t| t.join().unwrap());
    });
}

#[inline(never)]
fn wait_for_a_request(conn: &net::DynConn) {
    read(conn).unwrap();
}

#[test]
fn the_diagnostics_answer_for_the_simulation_and_the_real_ones_leave_it_out() {
    in_child(|| {
        sim::run(|| {
            let (conn, _peer) = tcp_pair();
            conn.set_deadline(time::from_now(HOUR)).unwrap();
            let reader = Builder::new().name("reader");
            reader.go(move || wait_for_a_request(&conn)).unwrap();
            time::sleep(secs(90));

            let stats = runtime::stats();
            assert_eq!(
                (stats.goroutines, stats.poll_descriptors, stats.timers),
                (2, 2, 1)
            );
            let listed = [
                "goroutine 1 \"main\"",
                "running",
                "goroutine 2 \"reader\"",
                "for 90.000s",
            ];
            assert_has(&runtime::dump().to_string(), &listed);
            let stacks = runtime::dump_with_stacks().to_string();
            assert_has(&stacks, &["read on tcp 127.0.0.1:", "wait_for_a_request"]);

            let real = thread::spawn(runtime::stats).join().unwrap();
            assert_eq!(
                (real.goroutines, real.workers, real.poll_descriptors),
                (0, 0, 0)
            );
        });
    });
}

#[test]
fn a_waiter_for_a_mutex_does_not_starve_although_no_time_passes() {
    sim::Config::new().step_limit(10_000).explore(0..8, || {
        let stop = Arc::new(Mutex::new(false));
        let hog = go!([stop] loop {
            let is_stopped = stop.lock();
            if *is_stopped {
                break;
            }
            gonet::gosched();
        });
        while stop.try_lock().is_some() {
            gonet::gosched();
        }
        *stop.lock() = true;
        hog.join().unwrap();
    });
}
