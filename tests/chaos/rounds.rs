//! A child's work: rounds of links, after each of which nothing may be left over.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{Duration, Instant};
use std::{panic, process, thread};

use gonet::runtime;

use crate::common::{LATE, ms, open_descriptors, tcp_pair};
use crate::dice::Dice;
use crate::tally::{self, Event};
use crate::{director, storm};

/// How many links can be open at once. With few, no other traffic makes up for a lost wake.
const MAX_LANES: usize = 8;
/// Each reopens what the last one closed, while the other lanes still have events in flight.
const LINKS_IN_A_LANE: usize = 3;

static ROUND_SEED: AtomicU64 = AtomicU64::new(0);

/// Plays rounds for `duration`, and then until every kind of event has happened.
pub(crate) fn play(first_seed: u64, duration: Duration) {
    exit_at_the_first_panic();
    // The runtime keeps the descriptors that it starts with.
    gonet::go(|| drop(tcp_pair())).join().unwrap();
    let at_rest = Holdings {
        descriptors: open_descriptors(),
        ..Holdings::default()
    };
    let start = Instant::now();
    let mut seed = first_seed;
    while start.elapsed() < duration || !tally::everything_has_happened() {
        ROUND_SEED.store(seed, SeqCst);
        let mut dice = Dice::new(seed);
        // A signal rouses a sleeping worker too, so some rounds must do without.
        if dice.one_in(4) {
            play_round(&mut dice);
        } else {
            storm::during(|| play_round(&mut dice));
        }
        at_rest.await_return();
        Event::Rounds.count();
        seed = seed.wrapping_add(1);
    }
    tally::report();
}

fn play_round(dice: &mut Dice) {
    let lanes = Vec::from_iter((0..dice.usize(1..=MAX_LANES)).map(|lane| {
        dice.spawn(format!("lane {lane}"), move |dice| {
            (0..LINKS_IN_A_LANE).for_each(|_| director::direct_a_link(lane, dice));
        })
    }));
    lanes.into_iter().for_each(|lane| lane.join().unwrap());
}

/// The other callers of a link would wait for ever for one that has failed.
fn exit_at_the_first_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        report(info);
        eprintln!("in the round with CHAOS_SEED={}", ROUND_SEED.load(SeqCst));
        process::exit(1);
    }));
}

#[derive(Debug, Default, PartialEq, Eq)]
struct Holdings {
    descriptors: usize,
    poll_descriptors: usize,
    timers: usize,
    goroutines: usize,
}

impl Holdings {
    fn now() -> Self {
        let stats = runtime::stats();
        Self {
            descriptors: open_descriptors(),
            poll_descriptors: stats.poll_descriptors,
            timers: stats.timers,
            goroutines: stats.goroutines,
        }
    }

    /// A goroutine is counted for a moment after its join, and TLS ends a dropped conn from one.
    fn await_return(&self) {
        let start = Instant::now();
        while Self::now() != *self {
            if start.elapsed() > LATE {
                assert_eq!(Self::now(), *self, "a leak:\n{}", runtime::dump());
            }
            thread::sleep(ms(1));
        }
    }
}
