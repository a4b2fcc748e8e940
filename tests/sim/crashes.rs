//! Hosts that crash, restart and pause.

use std::cell::OnceCell;
use std::io::read_to_string;
use std::sync::Arc;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;

use gonet::context::Context;
use gonet::sim::{self, Host};
use gonet::sync::{Chan, Cond, Mutex, RwLock, Semaphore};
use gonet::{go, net, runtime, time};

use crate::common::{HOUR, ms};
use crate::support::{
    assert_has, connect, errno, failure_of, read, remote, secs, simulate, taking,
};

/// A count, and a function that adds one to it.
fn counter() -> (Arc<AtomicU32>, impl Fn() + Clone + Send + Sync + 'static) {
    let count = Arc::new(AtomicU32::new(0));
    let shared = Arc::clone(&count);
    (count, move || _ = shared.fetch_add(1, SeqCst))
}

#[test]
fn nothing_of_a_crashed_host_runs_again_or_is_a_leak() {
    simulate(|| {
        let ((count, add), server) = (counter(), Host::new("server"));
        let (ctx, cancel) = Context::background().with_cancel();
        let ((conn, peer), wake) = (connect(&server), Chan::<()>::new(0));
        server.run(|| {
            let guard = scopeguard::guard(add.clone(), |add| add());
            go!([wake](wake.recv(), guard));
            go!([add](time::sleep(secs(1)), add()));
            let (in_future, when_readable) = (add.clone(), add.clone());
            runtime::spawn_future(async move {
                time::sleep_async(secs(1)).await;
                in_future();
            });
            time::after_func(secs(1), add.clone());
            ctx.after_func(add.clone());
            net::go_when_readable(peer, move |_| when_readable());
        });
        sim::wait();
        server.go(add);
        server.crash();
        assert_eq!(gonet::num_goroutine(), 1);

        server.restart();
        wake.close();
        cancel.cancel();
        conn.write(b"x").unwrap();
        time::sleep(HOUR);
        assert_eq!(count.load(SeqCst), 0);
    });
}

#[test]
fn a_peer_gets_what_had_left_the_host_and_then_silence() {
    simulate(|| {
        let (server, link) = remote("server");
        let (conn, peer) = connect(&server);
        link.set_latency(ms(100));
        link.set_bandwidth(1000);
        peer.write(&[0; 1000]).unwrap();
        peer.close().unwrap();
        time::sleep(ms(300));
        server.crash();

        let mut received = 0;
        let error = loop {
            match read(&conn) {
                Ok(0) => panic!("a crash is no clean end"),
                Ok(count) => received += count,
                Err(error) => break error,
            }
        };
        assert_eq!(
            (received, error.raw_os_error()),
            (300, Some(libc::ETIMEDOUT))
        );
    });
}

#[test]
fn what_a_partition_had_kept_back_dies_with_its_host() {
    simulate(|| {
        let (server, link) = remote("server");
        let (conn, peer) = connect(&server);
        link.partition();
        peer.write(b"too late").unwrap();
        server.crash();
        server.restart();
        link.heal();
        // The first keep-alive probe brings the reset.
        assert_eq!(errno(taking(secs(15), || read(&conn))), libc::ECONNRESET);
    });
}

#[test]
fn a_restarted_host_has_its_ports_back_and_resets_old_peers() {
    simulate(|| {
        let (server, link) = remote("server");
        let old = server.run(|| net::listen("tcp", ":80")).unwrap();
        let _udp = server.run(|| net::listen_packet("udp", ":53")).unwrap();
        let conn = net::dial("tcp", "server:80").unwrap();
        link.set_latency(ms(10));
        let accepting = go!([old](old.accept().unwrap(), old.accept().unwrap_err()));
        sim::wait();
        server.crash();
        assert_has(
            &accepting.join().unwrap().1.to_string(),
            &["host has crashed"],
        );
        let dial = || net::dial_timeout("tcp", "server:80", secs(5));
        assert!(taking(secs(5), dial).unwrap_err().is_timeout());
        conn.write(b"while it is down").unwrap();

        server.restart();
        assert_eq!(errno(taking(ms(20), || read(&conn))), libc::ECONNRESET);
        assert_eq!(errno(dial()), libc::ECONNREFUSED);
        let new = server.run(|| net::listen("tcp", ":80")).unwrap();
        server.run(|| net::listen_packet("udp", ":53")).unwrap();
        drop(old);
        dial().unwrap().write(b"hello").unwrap();
        assert_eq!(read_to_string(new.accept().unwrap()).unwrap(), "hello");
    });
}

#[test]
fn a_crash_during_a_handshake_resets_the_conn_only_if_it_was_answered() {
    // The SYN arrives after 10 ms, its answer after 20 ms, and the last step after 30 ms.
    for (crash_at, is_reset) in [(5, false), (15, true), (25, true), (35, true)] {
        simulate(move || {
            let (server, link) = remote("server");
            link.set_latency(ms(10));
            let listen = || server.run(|| net::listen("tcp", ":80")).unwrap();
            let _old = listen();
            let client = go(|| {
                let conn = net::dial("tcp", "server:80")?;
                conn.write(b"x")?;
                conn.set_deadline(time::from_now(secs(60)))?;
                read(&conn)
            });
            time::sleep(ms(crash_at));
            server.restart();
            let _new = listen();
            let error = client.join().unwrap().unwrap_err();
            assert_eq!(error.raw_os_error() == Some(libc::ECONNRESET), is_reset);
        });
    }
}

#[test]
fn datagrams_that_wait_for_a_slow_link_are_lost_in_a_crash() {
    simulate(|| {
        let (server, link) = remote("server");
        link.set_bandwidth(100);
        let inbox = net::listen_packet("udp", ":53").unwrap();
        let sender = server.run(|| net::dial("udp", "main:53")).unwrap();
        (0..5).for_each(|_| _ = sender.write(&[0; 100]).unwrap());
        time::sleep(ms(2500));
        server.crash();
        inbox.set_deadline(time::from_now(HOUR)).unwrap();
        let received = std::iter::from_fn(|| inbox.read_from(&mut [0; 100]).ok());
        assert_eq!(received.count(), 2);
    });
}

#[test]
fn a_goroutine_may_go_on_borrowing_from_one_that_has_crashed() {
    simulate(|| {
        let (server, main, sums) = (Host::new("server"), Host::current(), Chan::new(0));
        let results = sums.clone();
        server.go(move || {
            let numbers = [7_u64; 512];
            runtime::scope(|scope| {
                main.run(|| {
                    scope.go(|| {
                        time::sleep(secs(2));
                        results.send(numbers.iter().sum::<u64>()).unwrap();
                    })
                });
            });
        });
        time::sleep(secs(1));
        server.restart();
        for _ in 0..20 {
            server.go(|| std::hint::black_box([0_u64; 4096]).len());
        }
        assert_eq!(sums.recv(), Some(7 * 512));
    });
}

#[test]
fn a_host_can_crash_or_pause_itself() {
    simulate(|| {
        let ((count, add), [a, b]) = (counter(), ["a", "b"].map(Host::new));
        let after_crash = add.clone();
        a.go(move || (Host::current().restart(), after_crash()));
        b.go(move || (Host::current().pause(), add()));
        time::sleep(HOUR);
        assert_eq!(count.load(SeqCst), 0);
        b.resume();
        sim::wait();
        assert_eq!(count.load(SeqCst), 1);
    });
}

#[test]
fn a_channel_of_the_tests_serves_the_goroutine_that_replaces_a_crashed_one() {
    for capacity in [0, 4] {
        simulate(move || {
            let (server, jobs) = (Host::new("server"), Chan::new(capacity));
            server.run(|| go!([jobs] jobs.recv()));
            sim::wait();
            server.restart();
            let worker = server.run(|| go!([jobs] jobs.recv()));
            jobs.send(7).unwrap();
            assert_eq!(worker.join().unwrap(), Some(7));
        });
    }
}

#[test]
fn a_lock_of_the_tests_passes_over_waiters_that_have_crashed() {
    fn check<L: Send + Sync + 'static>(new: fn() -> L, while_held: fn(&L, &dyn Fn())) {
        // The crash comes before the unlock, or after it and before the waiters have run.
        for is_early in [true, false] {
            simulate(move || {
                let (server, lock) = (Host::new("server"), Arc::new(new()));
                let wait_on = |host: &Host| {
                    let lock = Arc::clone(&lock);
                    let waiter = host.go(move || while_held(&lock, &|| ()));
                    sim::wait();
                    waiter
                };
                let survivor = OnceCell::new();
                while_held(&lock, &|| {
                    wait_on(&server);
                    wait_on(&server);
                    survivor.set(wait_on(&Host::current())).unwrap();
                    if is_early {
                        server.crash();
                    } else {
                        server.pause();
                    }
                });
                server.crash();
                survivor.into_inner().unwrap().join().unwrap();
            });
        }
    }
    check(|| Mutex::new(()), |lock, f| drop((lock.lock(), f())));
    check(|| RwLock::new(()), |lock, f| drop((lock.write(), f())));
    check(|| Semaphore::new(1), |lock, f| drop((lock.acquire(1), f())));
}

#[test]
fn a_signal_passes_over_a_waiter_that_has_crashed() {
    simulate(|| {
        let shared = Arc::new((Mutex::new(()), Cond::new()));
        let [a, b] = ["a", "b"].map(Host::new);
        let [_, survivor] = [&a, &b].map(|host| {
            let waiter = host.run(|| go!([shared] drop(shared.1.wait(shared.0.lock()))));
            sim::wait();
            waiter
        });
        a.crash();
        shared.1.signal();
        survivor.join().unwrap();
    });
}

#[test]
fn the_test_can_close_a_socket_that_a_crashed_goroutine_was_using() {
    simulate(|| {
        let server = Host::new("server");
        let listener = server.run(|| net::listen("tcp", ":80")).unwrap();
        server.run(|| go!([listener] listener.accept()));
        sim::wait();
        server.crash();
        listener.close().unwrap();
    });
}

#[test]
fn a_restart_forgets_host_local_values_and_changes_the_random_numbers() {
    let numbers = || {
        let [a, b] = ["a", "b"].map(Host::new);
        let local = || sim::host_local(sim::random).unwrap();
        let before = [a.run(local), b.run(local)];
        assert_eq!(a.run(local), before[0]);
        a.restart();
        [before[0], before[1], a.run(local), local()]
    };
    let [first, again, other] = [1, 1, 2].map(|seed| sim::run_seeded(seed, numbers));
    assert_eq!(first, again);
    assert_eq!(
        std::collections::BTreeSet::from_iter([first, other].concat()).len(),
        8
    );
}

#[test]
fn a_paused_host_runs_nothing_while_its_kernel_accepts_and_acknowledges() {
    simulate(|| {
        let ((count, add), (server, _)) = (counter(), remote("server"));
        let listener = server.run(|| net::listen("tcp", ":80")).unwrap();
        let reader = server.go(move || read_to_string(listener.accept().unwrap()).unwrap());
        server.run(|| {
            time::after_func(secs(1), add.clone());
            go!([add](time::sleep(secs(1)), add()));
        });
        sim::wait();
        server.pause();
        server.go(add);

        let dialer = net::Dialer::new().tcp_user_timeout(secs(5));
        let conn = dialer.dial("tcp", "server:80").unwrap();
        conn.write(b"queued").unwrap();
        time::sleep(HOUR);
        conn.close_write().unwrap();
        sim::wait();
        assert!(count.load(SeqCst) == 0 && !reader.is_finished());

        server.resume();
        assert_eq!(taking(ms(0), || reader.join().unwrap()), "queued");
        sim::wait();
        assert_eq!(count.load(SeqCst), 3);
    });
}

#[test]
fn a_report_names_each_goroutines_host() {
    let report = failure_of(|| {
        let [a, b] = ["a", "b"].map(Host::new);
        a.go(|| time::sleep(HOUR));
        sim::wait();
        a.pause();
        b.go(|| panic!("out of cheese"));
        sim::wait();
    });
    assert_has(
        &report,
        &[
            "on host b panicked",
            "on host a (paused): sleep",
            "on host main: ",
        ],
    );
}

#[test]
fn what_a_crash_rules_out_says_so() {
    type Misuse = fn(&Host);
    let misuses: [(Misuse, &str); 4] = [
        (|_| Host::current().crash(), "main runs the test"),
        (|host| (host.crash(), host.run(|| ())).1, "restart it first"),
        (
            |host| host.set_wall_clock(std::time::UNIX_EPOCH),
            "virtual_std_clocks",
        ),
        (
            |host| {
                let sleeper = host.go(|| time::sleep(HOUR));
                host.crash();
                sleeper.join().unwrap();
            },
            "crashed host never end",
        ),
    ];
    for (misuse, reason) in misuses {
        assert_has(&failure_of(move || misuse(&Host::new("server"))), &[reason]);
    }
}
