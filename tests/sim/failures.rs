//! How a simulation fails, and what cannot cross its border.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{fs, thread};

use gonet::context::Context;
use gonet::sim::{self, Host, Link};
use gonet::sync::{Chan, Mutex, WaitGroup};
use gonet::time::{self, Ticker};
use gonet::{go, net, runtime, select};

use crate::common::{Child, HOUR, ms, panic_message, tcp_pair, watchdog};
use crate::support::{assert_has, connect, failure_of, read, remote, secs};

#[inline(never)]
fn break_down() {
    panic!("out of {}", "cheese");
}

#[test]
fn a_panic_on_any_goroutine_fails_at_once_with_its_stack() {
    let starts: [fn(); 5] = [
        break_down,
        || drop(go(break_down)),
        || drop(go(break_down).join()),
        || drop(runtime::spawn_future(async { break_down() })),
        || WaitGroup::new().go(break_down),
    ];
    for start in starts {
        let report = failure_of(move || {
            start();
            time::sleep(HOUR);
        });
        let parts = [
            "seed 7 failed after 0ns",
            "panicked: out of cheese",
            "failures::break_down",
        ];
        assert_has(&report, &parts);
    }
}

#[test]
fn exit_on_panic_fails_the_simulation_and_not_the_process() {
    let child = Child::new().env("GONET_EXIT_ON_PANIC", "on");
    child.run(|| assert_has(&failure_of(|| drop(go(break_down))), &["out of cheese"]));
}

#[test]
fn run_and_explore_panic_with_the_seed_and_how_to_replay_it() {
    let payload = panic::catch_unwind(|| sim::run_seeded(12, break_down)).unwrap_err();
    assert_has(panic_message(&payload), &["out of cheese", "GONET_SEED=12"]);
    let explore = || sim::explore(0..100, || assert!(sim::seed() < 57));
    let payload = panic::catch_unwind(explore).unwrap_err();
    assert_has(panic_message(&payload), &["GONET_SEED=57"]);
}

#[inline(never)]
fn wait_for_nobody() {
    Chan::<()>::new(0).recv();
}

#[test]
fn a_deadlock_is_reported_with_every_stack_although_keep_alives_are_on() {
    let report = failure_of(|| {
        let (conn, _peer) = tcp_pair();
        go(wait_for_nobody);
        time::sleep(secs(5));
        _ = read(&conn);
    });
    let parts = [
        "after 5s",
        "deadlock",
        "channel receive",
        "wait_for_nobody",
        "read on tcp",
    ];
    assert_has(&report, &parts);
}

#[test]
fn a_goroutine_that_is_left_blocked_or_asleep_is_a_leak() {
    let report = failure_of(|| {
        go(wait_for_nobody);
        go(|| time::sleep(ms(1)));
        runtime::spawn_future(std::future::pending::<()>());
    });
    assert_has(
        &report,
        &["leak", "3 goroutines", "wait_for_nobody", "sleep"],
    );
}

#[test]
fn what_ends_by_itself_after_the_test_is_no_leak() {
    let held = Arc::new(());
    let in_timer = Arc::clone(&held);
    sim::run(|| {
        let (server, link) = remote("server");
        link.set_latency(ms(50));
        let (_conn, peer) = connect(&server);
        go(move || assert_eq!(read(&peer).unwrap(), 0));
        go(gonet::gosched);
        time::after_func(HOUR, move || panic!("{in_timer:?} is never due"));
    });
    assert_eq!(Arc::strong_count(&held), 1);
}

#[test]
fn the_limits_stop_a_test_that_never_ends() {
    let tick = || Ticker::new(secs(1)).chan().into_iter().for_each(drop);
    let report = |config: sim::Config, f: fn()| config.try_run(f).unwrap_err().to_string();
    let by_time = report(sim::Config::new().time_limit(secs(100)), tick);
    assert_has(&by_time, &["after 100s", "limit of 100s of virtual time"]);

    let poll = || {
        let never = Chan::<()>::new(0);
        while never.try_recv().is_err() {}
    };
    for f in [tick, poll] {
        let by_steps = report(sim::Config::new().step_limit(1000), f);
        assert_has(&by_steps, &["limit of 1000 steps"]);
    }
    let yearly = || loop {
        time::sleep(HOUR * 24 * 365);
    };
    assert_has(&report(sim::Config::new(), yearly), &["time_limit"]);
}

type Use = Box<dyn FnOnce() + Send>;

/// Each makes an object, and returns a use of it that could otherwise hang, or set a timer on the
/// wrong clock.
const OBJECTS: [fn() -> Use; 13] = [
    || {
        let timer = time::Timer::new(HOUR);
        Box::new(move || _ = timer.reset(HOUR))
    },
    || {
        let ticker = Ticker::new(HOUR);
        Box::new(move || ticker.reset(HOUR))
    },
    || {
        let timer = time::after_func(HOUR, || ());
        Box::new(move || _ = timer.reset(HOUR))
    },
    || {
        let timer = time::after_func_once(HOUR, || ());
        Box::new(move || _ = timer.reset(HOUR))
    },
    || {
        let (ctx, _) = Context::background().with_timeout(HOUR);
        Box::new(move || _ = ctx.with_cancel())
    },
    || {
        let (ctx, _) = Context::background().with_timeout(HOUR);
        Box::new(move || _ = ctx.after_func(|| ()))
    },
    || {
        let chan = Chan::<()>::new(0);
        Box::new(move || _ = chan.recv())
    },
    || {
        let chan = Chan::new(0);
        Box::new(move || _ = gonet::block_on(chan.send_async(())))
    },
    || {
        let timer = time::after(HOUR);
        Box::new(move || select! { recv(timer) => (), recv(time::after(2 * HOUR)) => () })
    },
    || {
        let (ctx, _) = Context::background().with_timeout(HOUR);
        Box::new(move || ctx.run(|| _ = read(&tcp_pair().0)))
    },
    || {
        let (conn, peer) = tcp_pair();
        Box::new(move || _ = (read(&conn), peer))
    },
    || {
        let listener = net::listen("tcp", "127.0.0.1:0").unwrap();
        Box::new(move || _ = listener.accept())
    },
    || {
        let handle = go(|| ());
        Box::new(move || _ = handle.join())
    },
];

#[test]
fn an_object_that_crosses_the_border_panics() {
    watchdog(|| {
        for make in OBJECTS {
            assert_has(
                &failure_of(make()),
                &["made outside a simulation is used inside"],
            );
            assert_has(&failure_of(sim::run(make)), &["is used in another one"]);
            let payload = panic::catch_unwind(AssertUnwindSafe(sim::run(make))).unwrap_err();
            assert_has(
                panic_message(&payload),
                &["made inside a simulation is used outside"],
            );
        }
    });
}

#[test]
fn a_wake_from_outside_fails_the_simulation() {
    let report = failure_of(|| {
        let chan = Chan::<()>::new(0);
        go!([chan] chan.recv());
        sim::wait();
        thread::spawn(move || chan.close()).join().unwrap();
        time::sleep(HOUR);
    });
    assert_has(&report, &["goroutine 2", "was woken from outside"]);
}

#[test]
fn waiting_for_a_lock_that_is_held_outside_does_not_hang() {
    let lock = Arc::new(Mutex::new(()));
    let (_held, inside) = (lock.lock(), Arc::clone(&lock));
    let report = failure_of(move || drop(inside.lock()));
    assert_has(
        &report,
        &["deadlock", "outside the simulation", "mutex lock"],
    );
}

#[test]
fn misuse_of_the_api_says_what_is_wrong() {
    let misuses: [(fn(), &str); 6] = [
        (|| sim::run(|| ()), "inside another"),
        (|| _ = Host::new("Main"), "the name is taken"),
        (|| _ = Host::new("10.1.1.1"), "not a host name"),
        (
            || _ = Host::with_addrs("db", [[10, 0, 0, 1].into()]),
            "belongs to main",
        ),
        (|| Link::all().set_loss(1.5), "from 0 to 1"),
        (|| Link::all().set_bandwidth(0), "above zero"),
    ];
    for (misuse, reason) in misuses {
        assert_has(&failure_of(misuse), &[reason]);
    }
    for outside in [sim::wait, || _ = Host::new("db"), || Link::all().heal()] {
        let payload = panic::catch_unwind(outside).unwrap_err();
        assert_has(panic_message(&payload), &["inside a simulation"]);
    }
}

#[test]
fn a_timer_that_is_left_set_is_dropped_on_a_goroutine() {
    fn leave_timer(on_drop: fn()) {
        let held = scopeguard::guard((), move |()| on_drop());
        time::after_func_once(HOUR, move || drop(held));
    }

    watchdog(|| {
        sim::run(|| leave_timer(|| go(|| ()).join().unwrap()));
        let report = failure_of(|| leave_timer(|| time::sleep(HOUR)));
        assert_has(&report, &["goroutine leak"]);
        let report = failure_of(|| leave_timer(break_down));
        assert_has(&report, &["seed 7", "break_down"]);
    });
}

#[test]
fn a_goroutine_that_keeps_the_thread_is_named_with_the_seed() {
    let child = Child::new().env("GONET_WATCHDOG_THRESHOLD", "20ms");
    let outcome = child.run(|| {
        sim::run_seeded(57, || {
            let is_reported = || fs::read_to_string("/dev/stderr").unwrap().contains("hog");
            let hog = runtime::Builder::new().name("hog").go(move || {
                while !is_reported() {
                    thread::sleep(ms(1));
                }
            });
            hog.unwrap().join().unwrap();
        });
    });
    assert_has(
        &outcome.stderr,
        &["goroutine 2 \"hog\"", "seed 57", "std lock"],
    );
}
