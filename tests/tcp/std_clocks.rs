//! `sim::virtual_std_clocks!`, which this binary has so that Go's scenarios can run in a simulation.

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
