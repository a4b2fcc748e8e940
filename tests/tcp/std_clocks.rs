//! `sim::virtual_std_clocks!`, which this binary has so that Go's scenarios can run in a simulation.

use std::collections::HashSet;
use std::thread;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use gonet::{sim, time};

use crate::common::HOUR;

#[test]
fn stds_clocks_are_virtual_on_the_thread_of_a_simulation_and_only_while_it_runs() {
    let (before, wall_before) = (Instant::now(), SystemTime::now());
    sim::run(move || {
        let start = Instant::now();
        assert_eq!(start, time::now());
        time::sleep(HOUR);
        assert_eq!((start.elapsed(), Instant::now()), (HOUR, time::now()));
        let year_2000 = Duration::from_secs(946_684_800);
        assert_eq!(UNIX_EPOCH.elapsed().unwrap(), year_2000 + HOUR);
        assert!(thread::spawn(move || before.elapsed()).join().unwrap() < HOUR);
    });
    assert!(before.elapsed() < HOUR && wall_before.elapsed().unwrap() < HOUR);
}

#[test]
fn the_wall_clock_starts_where_it_is_set() {
    let start = SystemTime::now();
    let config = sim::Config::new().wall_clock(start);
    assert_eq!(config.run(SystemTime::now), start);
}

#[test]
fn each_host_has_its_own_wall_clock_which_outlasts_a_crash() {
    sim::run(|| {
        let (slow, start) = (sim::Host::new("slow"), SystemTime::now());
        slow.set_wall_clock(start - HOUR);
        time::sleep(3 * HOUR);
        slow.restart();
        assert_eq!(slow.go(SystemTime::now).join().unwrap(), start + 2 * HOUR);
        assert_eq!(SystemTime::now(), start + 3 * HOUR);
        assert_eq!(slow.run(Instant::now), Instant::now());
    });
}

#[test]
fn the_seed_fixes_the_order_of_a_hash_map_and_only_in_a_simulation() {
    let order = || Vec::from_iter(HashSet::<u8>::from_iter(0..100));
    let [first, again, other] = [1, 1, 2].map(|seed| sim::run_seeded(seed, order));
    assert!(first == again && first != other);
    let [one, another] = [(); 2].map(|()| thread::spawn(order).join().unwrap());
    assert_ne!(one, another);
}

/// `rand` gets its seed through this crate.
#[cfg(feature = "dns")]
#[test]
fn the_seed_fixes_the_numbers_of_the_getrandom_crate() {
    let number = || getrandom::u64().unwrap();
    let [first, again, other] = [1, 1, 2].map(|seed| sim::run_seeded(seed, number));
    assert!(first == again && first != other && number() != number());
}

#[cfg(feature = "http")]
#[test]
fn the_date_of_a_response_is_that_of_its_own_host_and_run() {
    use gonet::http::{self, Server};

    sim::Config::new().check_replay(true).explore(0..4, || {
        let start = SystemTime::now();
        for (name, offset, date) in [("fast", 24, "02 Jan 2000"), ("slow", 0, "01 Jan 2000")] {
            let (host, server) = (
                sim::Host::new(name),
                Server::new(http::handler_func(|_, _| Ok(()))),
            );
            host.set_wall_clock(start + offset * HOUR);
            host.go(move || server.listen_and_serve(":80"));
            sim::wait();
            let response = http::get(&format!("http://{name}/")).unwrap();
            assert!(response.headers()["date"].to_str().unwrap().contains(date));
            host.crash();
        }
    });
}
