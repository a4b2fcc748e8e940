//! Sleeping, and the arithmetic of deadlines.

use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::time::{self, Ticker, Timer};
use gonet::{go, select};

use crate::common::{Child, HOUR, LATE, blocked, eventually, from_both, ms, near, past};

#[test]
fn tiny_sleeps_and_timers_are_neither_early_nor_lost() {
    from_both(|| {
        for nanos in [0, 1, 50_000].repeat(50) {
            let (duration, start) = (Duration::from_nanos(nanos), Instant::now());
            time::sleep(duration);
            assert!(start.elapsed() >= duration);
            time::after(duration).recv();
            assert!((duration * 2..LATE).contains(&start.elapsed()));
        }
    });
}

#[test]
fn a_sleep_outlasts_a_wake_that_was_meant_for_something_else() {
    from_both(|| {
        let (ctx, cancel) = Context::background().with_cancel();
        let start = Instant::now();
        ctx.run(|| {
            cancel.cancel();
            time::sleep(ms(20));
        });
        assert!(start.elapsed() >= ms(20));
    });
}

#[test]
fn sleepers_leave_their_worker_to_others() {
    Child::new().workers(1).run(|| {
        go(|| time::sleep(HOUR));
        go(|| (0..u64::MAX).for_each(|_| time::sleep(Duration::ZERO)));
        let neighbour = near()
            .go(|| (0..3).for_each(|_| time::sleep(ms(1))))
            .unwrap();
        eventually("the neighbour finishes", || neighbour.is_finished());
    });
}

#[test]
fn huge_durations_never_end() {
    Child::new().run(|| {
        from_both(|| {
            for huge in [Duration::MAX, Duration::from_secs(u64::MAX / 10)] {
                let sleeper = blocked(move || time::sleep(huge));
                let (timer, ticker) = (Timer::new(huge), Ticker::new(huge));
                let func = time::after_func(huge, || ());
                assert!(timer.reset(huge) && func.reset(huge));
                ticker.reset(huge);
                let (ctx, _cancel) = Context::background().with_timeout(huge);
                select! {
                    recv(timer.chan()) => panic!("the timer fired"),
                    recv(ticker.chan()) => panic!("the ticker fired"),
                    recv(ctx.done()) => panic!("the context ended"),
                    recv(time::after(ms(10))) => {}
                }
                assert!(timer.stop() && func.stop() && !sleeper.is_finished());
            }
        });
    });
}

#[test]
fn until_is_zero_for_a_deadline_that_has_passed() {
    assert_eq!(time::until(past().unwrap()), Duration::ZERO);
    let left = time::until(time::from_now(HOUR).unwrap());
    assert!((HOUR - LATE..=HOUR).contains(&left));
}
