//! `Ticker`.

use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use gonet::time::{self, Ticker};

use crate::common::{
    HOUR, Scenario, blocked, from_both, from_both_alone, ms, panic_message, watchdog,
};
use crate::timer::values;

#[test]
fn a_ticker_keeps_one_tick_and_none_after_a_stop() {
    watchdog(|| {
        let mut go = Scenario::new("ticker");
        // A count that straddles a tick rightly finds two, so that one is made again.
        let (ticker, count) = loop {
            let (start, ticker) = (Instant::now(), Ticker::new(ms(400)));
            time::sleep(ms(1300));
            let count = values(ticker.chan());
            if count < 2 || start.elapsed() < ms(1600) {
                break (ticker, count);
            }
        };
        go.note(format!("values={count}"));
        time::sleep(ms(500));
        ticker.stop();
        go.note(format!("values={}", values(ticker.chan())));
        ticker.reset(ms(1));
        go.note(format!("ticks again={}", ticker.chan().recv().is_some()));
    });
}

#[test]
fn a_period_of_zero_panics_as_in_go() {
    let mut go = Scenario::new("ticker-zero");
    let new = catch_unwind(|| Ticker::new(Duration::ZERO)).unwrap_err();
    go.note(format!("panic={}", panic_message(&new)));
    let reset = catch_unwind(|| Ticker::new(HOUR).reset(Duration::ZERO)).unwrap_err();
    go.note(format!("panic={}", panic_message(&reset)));
}

#[test]
fn ticks_stay_on_their_grid_and_missed_ones_are_skipped() {
    from_both(|| {
        let ticker = Ticker::new(ms(2));
        let first = ticker.chan().recv().unwrap();
        let mut asked = first;
        for pause in [0, 0, 7, 0, 3, 0] {
            time::sleep(ms(pause));
            let asking = Instant::now();
            let tick = ticker.chan().recv().unwrap();
            assert!(asked < tick && tick <= Instant::now());
            assert_eq!((tick - first).as_nanos() % ms(2).as_nanos(), 0);
            asked = asking;
        }
    });
}

#[test]
fn receivers_that_share_a_ticker_get_a_tick_each_in_turn() {
    from_both_alone(|| {
        let limiter = Ticker::new(HOUR);
        let receivers = [(); 8].map(|()| {
            let limiter = limiter.clone();
            blocked(move || limiter.chan().recv().unwrap())
        });
        limiter.reset(ms(1));
        let ticks = receivers.map(|receiver| receiver.join().unwrap());
        assert!(ticks.is_sorted_by(|a, b| *a + ms(1) <= *b));
    });
}
