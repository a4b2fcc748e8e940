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
    let cases: [(fn(u32), &str); 2] = [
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
        "0.040000000 all links: loss 1",
        "> server:53 lost, 1 bytes",
        "0.040000000 host server: crash",
    ];
    assert_has(&child.stderr, &lines);
}
