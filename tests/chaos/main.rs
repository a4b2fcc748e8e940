//! Goroutines and threads share conns and use them at random, under a storm of signals.
//!
//! | variable | meaning | default |
//! | --- | --- | --- |
//! | `CHAOS_SEED` | the seed of the first round. Each round takes the next number | random |
//! | `CHAOS_SECONDS` | how long each test goes on starting rounds | 2 |
//!
//! A seed fixes what each caller sets out to do. How the callers interleave is up to the machine.

#[path = "../common/mod.rs"]
mod common;
#[cfg(feature = "tls")]
#[allow(dead_code)]
#[path = "../tls/pki.rs"]
mod pki;

mod deadlines;
mod dice;
mod director;
mod end;
mod flow;
mod link;
mod rounds;
mod storm;
mod tally;
mod traffic;

use std::env::{self, VarError};
use std::str::FromStr;
use std::time::{Duration, Instant};

use common::Child;
use tally::{Event, Totals};

/// A long run is many children, so that each ends well within its watchdog's limit.
const CHILD_TIME: Duration = Duration::from_secs(10);

#[test]
fn one_worker_survives_chaos() {
    survive_chaos(1);
}

#[test]
fn two_workers_survive_chaos() {
    survive_chaos(2);
}

#[test]
fn eight_workers_survive_chaos() {
    survive_chaos(8);
}

fn survive_chaos(workers: usize) {
    let first_seed = setting("CHAOS_SEED").unwrap_or_else(|| u64::from(fastrand::u32(..)));
    let duration = Duration::from_secs_f64(setting("CHAOS_SECONDS").unwrap_or(2.0));
    let start = Instant::now();
    let mut totals = Totals::default();
    while totals.of(Event::Rounds) == 0 || start.elapsed() < duration {
        let seed = first_seed.wrapping_add(totals.of(Event::Rounds));
        let time = duration.saturating_sub(start.elapsed()).min(CHILD_TIME);
        println!("GONET_WORKERS={workers} CHAOS_SEED={seed}");
        let outcome = Child::new()
            .workers(workers)
            .env("CHAOS_SEED", seed.to_string())
            .env("CHAOS_SECONDS", time.as_secs_f64().to_string())
            .run(move || rounds::play(seed, time));
        totals.add_report(&outcome.stdout);
    }
    println!("GONET_WORKERS={workers}: {totals}");
}

fn setting<T: FromStr>(name: &str) -> Option<T> {
    match env::var(name).map(|text| text.parse()) {
        Ok(Ok(value)) => Some(value),
        Err(VarError::NotPresent) => None,
        _ => panic!("{name} is not a number"),
    }
}
