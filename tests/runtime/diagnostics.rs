//! `dump`, SIGQUIT and `stats`.

use std::time::Instant;
use std::{env, future, thread};

use gonet::runtime::{self, Builder, dump, stats};
use gonet::sync::{Chan, Mutex};
use gonet::time::sleep;
use gonet::{block_on, blocking, go};
use signal_hook::low_level::raise;

use crate::common::{Child, HOUR, LATE, dial_to, eventually, in_child, ms, near, tcp_listener};
use crate::support::{Gate, Hog, dump_line, join_all};

#[test]
fn a_dump_gives_the_name_the_spawn_site_the_worker_and_the_time_waited() {
    Child::new().workers(1).run(|| {
        let start = Instant::now();
        let (_, spawn_line) = (Builder::new().name("napper").go(|| sleep(HOUR)), line!());
        dump_line("napper", "sleep");
        thread::sleep(ms(100));
        let line = dump_line("napper", "sleep");
        let site = format!(
            "goroutine 1 \"napper\" (spawned at {}:{spawn_line}:",
            file!()
        );
        assert!(line.starts_with(&site), "{line}");
        let (_, time) = line.split_once(") on worker 0: sleep for ").expect(&line);
        let seconds: f64 = time.trim_end_matches('s').parse().unwrap();
        assert!(
            (0.1..start.elapsed().as_secs_f64() + 0.001).contains(&seconds),
            "{line}"
        );
    });
}

#[test]
fn a_dump_says_what_each_goroutine_waits_for() {
    in_child(|| {
        let waits: [(&str, fn()); 8] = [
            ("sleep", || sleep(HOUR)),
            ("channel send", || Chan::new(0).send(()).unwrap()),
            ("channel receive", || Chan::<()>::new(0).recv().unwrap()),
            ("wait group", || Gate::new().wait()),
            ("join", || go(|| sleep(HOUR)).join().unwrap()),
            ("blocking call", || blocking(|| thread::sleep(HOUR))),
            ("future", || block_on(future::pending())),
            ("mutex lock", || {
                let mutex = Mutex::new(());
                let _twice = (mutex.lock(), mutex.lock());
            }),
        ];
        for (what, wait) in waits {
            Builder::new().name(what).go(wait).unwrap();
            dump_line(what, &format!(": {what} for "));
        }
        Builder::new()
            .name("alone")
            .own_thread()
            .go(|| sleep(HOUR))
            .unwrap();
        dump_line("alone", "on its own thread: sleep for ");
    });
}

#[test]
fn a_dump_names_the_socket_that_a_goroutine_waits_on() {
    in_child(|| {
        let listener = tcp_listener();
        let (conn, _peer) = (dial_to(&listener), listener.accept().unwrap());
        let (local, remote, writer) = (conn.local_addr(), conn.remote_addr(), conn.clone());
        let named = |name| Builder::new().name(name);
        named("acceptor").go(move || listener.accept()).unwrap();
        named("reader").go(move || conn.read(&mut [0])).unwrap();
        named("writer")
            .go(move || writer.write(&vec![0; 32 << 20]))
            .unwrap();
        dump_line("acceptor", &format!(": accept on tcp {remote} for "));
        dump_line("reader", &format!(": read on tcp {local}->{remote} for "));
        dump_line("writer", &format!(": write on tcp {local}->{remote} for "));
        assert_eq!(stats().poll_descriptors, 3);
    });
}

#[test]
fn a_dump_tells_the_goroutine_that_has_a_worker_from_those_that_wait_for_it() {
    Child::new().workers(1).run(|| {
        let gate = Gate::new();
        let woken = gate.try_hold(Builder::new().name("woken")).unwrap();
        dump_line("woken", "wait group");
        let hog = Hog::start();
        let new = gate.try_hold(Builder::new().name("new")).unwrap();
        gate.open();
        let listing = dump().to_string();
        let states: Vec<_> = listing
            .lines()
            .flat_map(|line| line.rsplit(": ").next())
            .collect();
        assert_eq!(states, ["runnable", "running", "not started"], "{listing}");
        drop(hog);
        join_all([woken, new]);
        eventually("the dump is empty", || dump().to_string().is_empty());
    });
}

#[test]
fn sigquit_prints_the_dump_and_exits_although_a_worker_is_stuck_holding_stderr() {
    for from_the_environment in ["on", "off"] {
        let child = Child::new()
            .workers(1)
            .env("GONET_SIGQUIT", from_the_environment)
            .outcome(|| {
                if env::var("GONET_SIGQUIT").unwrap() == "off" {
                    runtime::dump_on_sigquit().unwrap();
                }
                Builder::new().name("napper").go(|| sleep(HOUR)).unwrap();
                let _hog = Hog::after(|| std::mem::forget(std::io::stderr().lock()));
                raise(libc::SIGQUIT).unwrap();
                thread::sleep(LATE);
            });
        child.assert_stderr_has("SIGQUIT: quit\ngoroutine 1 \"napper\"");
        child.assert_stderr_has("on worker 0: sleep for");
        child.assert_stderr_has("goroutine 2 \"hog\"");
        child.assert_stderr_has("on worker 0: running");
        assert_eq!(child.status.code(), Some(2));
    }
}

#[test]
fn asking_for_the_dump_again_takes_sigquit_back() {
    let child = Child::new().outcome(|| {
        runtime::dump_on_sigquit().unwrap();
        crate::sys::exit_on(libc::SIGQUIT);
        runtime::dump_on_sigquit().unwrap();
        raise(libc::SIGQUIT).unwrap();
        thread::sleep(LATE);
    });
    child.assert_stderr_has("SIGQUIT: quit\n");
    assert_eq!(child.status.code(), Some(2));
}

#[test]
fn only_the_first_goroutine_takes_sigquit() {
    let child = Child::new().env("GONET_SIGQUIT", "on").outcome(|| {
        go(|| ()).join().unwrap();
        crate::sys::exit_on(libc::SIGQUIT);
        go(|| ()).join().unwrap();
        raise(libc::SIGQUIT).unwrap();
    });
    assert_eq!(child.status.code(), Some(libc::SIGQUIT));
}

#[test]
fn sigquit_is_left_alone_unless_the_dump_is_asked_for() {
    let child = Child::new().env("GONET_SIGQUIT", "").outcome(|| {
        crate::sys::exit_on(libc::SIGQUIT);
        go(|| ()).join().unwrap();
        raise(libc::SIGQUIT).unwrap();
    });
    assert_eq!(child.status.code(), Some(libc::SIGQUIT));
}

#[test]
fn stats_follow_goroutines_timers_stacks_and_pool_threads() {
    Child::new().workers(3).run(|| {
        let idle = stats();
        assert_eq!((idle.goroutines, idle.workers, idle.stacks), (0, 0, 0));
        assert_eq!(
            (idle.timers, idle.poll_descriptors, idle.blocking_threads),
            (0, 0, 0)
        );

        let gate = Gate::new();
        let held = gate.hold(90);
        for _ in 0..10 {
            go(|| sleep(HOUR));
        }
        blocking(|| ());
        eventually("the sleepers have timers", || stats().timers == 10);
        eventually("the workers hold all", || {
            stats().goroutines_by_worker.iter().sum::<usize>() == 100
        });
        let busy = stats();
        assert_eq!(
            (busy.goroutines, busy.workers, busy.blocking_threads),
            (100, 3, 1)
        );
        assert!(busy.stacks >= 100, "{busy:?}");

        gate.open();
        join_all(held);
        assert_eq!(stats().goroutines, 10);
    });
}

#[test]
fn stats_show_a_stalled_worker_and_who_waits_for_it() {
    Child::new().workers(1).run(|| {
        let gate = Gate::new();
        let mut waiting = gate.hold(3);
        eventually("all are parked", || stats().runnable == 0);
        let held = gate.clone();
        let (hog, unstarted) = Hog::after(move || [(); 2].map(|()| held.try_hold(near()).unwrap()));
        waiting.extend(unstarted);
        // On a slow machine, the longest slice can be one from before the stall.
        eventually("the stall is seen", || {
            stats().stalled_workers == 1 && stats().longest_slice >= ms(50)
        });
        gate.open();
        let stalled = stats();
        assert_eq!((stalled.stalled_workers, stalled.runnable), (1, 5));
        drop(hog);
        join_all(waiting);
        eventually("all is well", || {
            (stats().stalled_workers, stats().runnable) == (0, 0)
        });
        assert!(stats().longest_slice >= ms(50));
    });
}
