//! Exploring on many threads, runs that do not repeat, and the trace.

use std::collections::HashSet;
use std::sync::atomic::AtomicU32;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::{Arc, Barrier};

use gonet::sim::{self, Link};
use gonet::{net, time};

use crate::common::{Child, ms, watchdog};
use crate::support::{assert_has, connect, read, remote, report_of, secs};

#[test]
fn seeds_run_side_by_side_and_the_first_to_fail_is_reported() {
    watchdog(|| {
        let barrier = Barrier::new(3);
        sim::Config::new()
            .threads(3)
            .explore(0..3, move || _ = barrier.wait());

        let has_failed = AtomicU32::new(0);
        let report = report_of(|| {
            sim::Config::new().threads(2).explore([9, 4], move || {
                while sim::seed() == 9 && has_failed.load(SeqCst) == 0 {
                    std::thread::yield_now();
                }
                has_failed.store(1, SeqCst);
                panic!("both fail");
            });
        });
        assert_has(&report, &["GONET_SEED=9"]);
    });
}

#[test]
fn a_failure_that_does_not_repeat_says_so() {
    type ByRun = fn(u32);
    let cases: [(ByRun, &str); 2] = [
        (|run| assert!(run > 0), "passed when it was run again"),
        (|run| panic!("in run {run}"), "it failed after 0ns"),
    ];
    for (test, second_run) in cases {
        let runs = AtomicU32::new(0);
        let report = report_of(|| sim::explore([3], move || test(runs.fetch_add(1, SeqCst))));
        assert_has(&report, &["Seed 3 did not repeat", second_run]);
        assert!(!report.contains("To replay it"));
    }
}

#[test]
fn the_check_of_a_passing_test_finds_the_order_of_a_hash_map() {
    let send_keys = |is_sorted: bool| {
        let (conn, _peer) = connect(&remote("server").0);
        let mut keys = Vec::from_iter(HashSet::<u8>::from_iter(0..100));
        if is_sorted {
            keys.sort_unstable();
        }
        conn.write(&keys).unwrap();
    };
    let config = sim::Config::new().check_replay(true);
    config.explore(0..8, move || send_keys(true));
    let report = report_of(|| config.explore(0..8, move || send_keys(false)));
    assert_has(
        &report,
        &[
            "Seed 0 did not repeat",
            "> server:80 sent, 100 bytes",
            "HashMap",
        ],
    );
}

#[test]
fn the_check_finds_a_difference_that_no_packet_shows() {
    let runs = Arc::new(AtomicU32::new(0));
    let test = move || time::sleep(secs(runs.fetch_add(1, SeqCst).into()));
    let report = report_of(|| sim::Config::new().check_replay(true).explore([0], test));
    assert_has(&report, &["at 0ns in the first run", "at 1s in the second"]);
}

#[test]
fn the_trace_has_the_packets_and_the_faults() {
    let child = Child::new().env("GONET_TRACE", "1").run(|| {
        sim::run(|| {
            let (server, link) = remote("server");
            link.set_latency(ms(10));
            let (conn, peer) = connect(&server);
            conn.write(b"ping\n").unwrap();
            read(&peer).unwrap();
            Link::all().set_loss(1.0);
            net::dial("udp", "server:53").unwrap().write(b"?").unwrap();
            server.crash();
        });
    });
    let lines = [
        "0.000000000 link main <> server: latency 10ms",
        "0.010000000 tcp main:32768 > server:80 SYN arrived",
        "0.040000000 tcp main:32768 > server:80 arrived, 5 bytes: \"ping\\n\"",
        "0.040000000 all links: UDP loss 1",
        "> server:53 lost, 1 bytes",
        "0.040000000 host server: crash",
    ];
    assert_has(&child.stderr, &lines);
}

#[cfg(all(feature = "http", feature = "tls"))]
#[test]
fn http_and_tls_replay_and_outlast_delays_and_a_crash_of_the_server() {
    use std::io::{Write, read_to_string};

    use gonet::http::{self, Client, Server};

    let child = Child::new().run(|| {
        let (server_config, client_config) = crate::layers::tls::configs();
        let config = sim::Config::new().max_delay(ms(100)).check_replay(true);
        config.explore(0..24, move || {
            let (host, link) = (sim::Host::new("server"), Link::all());
            link.set_latency(ms(5));
            link.set_loss(0.02);
            let boot = || {
                let server = Server::new(http::handler_func(|w, _| {
                    // The real date would differ between two runs.
                    w.headers_mut().insert("date", "today".parse()?);
                    Ok(w.write_all(b"hello")?)
                }));
                let tls = server_config.clone();
                host.run(|| {
                    let listen = |address| net::listen("tcp", address).unwrap();
                    let (plain, secure) = (listen(":80"), listen(":443"));
                    gonet::go!([server] server.serve(plain));
                    gonet::go(move || server.serve_tls(secure, tls));
                });
            };
            let user = sim::Host::new("user");
            let client = user.run(|| Client::new().tls_config(client_config.clone()));
            for _ in 0..2 {
                boot();
                let urls = ["http://server/", "https://server/", "https://server/"];
                let get = |url| {
                    let client = client.clone();
                    // A conn from before the crash may be reset in the middle of the request.
                    user.go(move || client.get(url).or_else(|_| client.get(url)).unwrap())
                };
                for response in urls.map(get) {
                    let body = response.join().unwrap().into_body();
                    assert_eq!(read_to_string(body).unwrap(), "hello");
                }
                host.restart();
            }
            user.crash();
        });
    });
    assert!(!child.stderr.contains("gave up"), "{}", child.stderr);
}
