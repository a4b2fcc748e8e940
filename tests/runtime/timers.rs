//! The timer heaps, and the waits that they bound.

use std::thread;
use std::time::{Duration, Instant};

use gonet::runtime::stats;
use gonet::time::sleep;
use gonet::{go, gosched};

use crate::common::{
    Child, HOUR, LATE, blocked, emulated, eventually, from_both, ms, on_goroutine, skip,
};
use crate::support::join_all;

#[track_caller]
fn sleep_on_time(duration: Duration) {
    let start = Instant::now();
    sleep(duration);
    let slept = start.elapsed();
    assert!(
        (duration..LATE).contains(&slept),
        "{slept:?} for {duration:?}"
    );
}

#[test]
fn the_shortest_sleeps_are_neither_early_nor_lost() {
    from_both(|| {
        for nanos in [0, 1, 1_000, 50_000].repeat(100) {
            sleep_on_time(Duration::from_nanos(nanos));
        }
    });
}

#[test]
fn a_sleep_is_not_rounded_up_to_a_millisecond() {
    if emulated() {
        return skip("an emulator is too slow to tell");
    }
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            eventually("a sleep of 200 µs takes less than 1 ms", || {
                let start = Instant::now();
                sleep(Duration::from_micros(200));
                start.elapsed() < ms(1)
            });
        });
    });
}

#[test]
fn the_first_thing_that_a_process_does_can_be_a_sleep() {
    Child::new()
        .workers(1)
        .run(|| on_goroutine(|| sleep_on_time(Duration::from_nanos(1))));
}

#[test]
fn sleepers_that_interleave_all_wake_on_time_and_leave_no_timer() {
    Child::new().workers(2).run(|| {
        let sleeper = |n: u64| {
            go(move || {
                (1..4).for_each(|k| sleep_on_time(Duration::from_micros(n * k * 7919 % 30_000)))
            })
        };
        join_all(Vec::from_iter((0..3000).map(sleeper)));
        assert_eq!(stats().timers, 0);
    });
}

#[test]
fn an_earlier_timer_cuts_short_the_wait_for_a_later_one() {
    Child::new().workers(1).run(|| {
        let later = on_goroutine(|| blocked(|| sleep(HOUR)));
        for _ in 0..3 {
            on_goroutine(|| sleep_on_time(ms(2)));
        }
        assert!(!later.is_finished());
    });
}

#[test]
fn the_longest_sleeps_neither_wrap_nor_disturb_the_others() {
    Child::new().workers(1).run(|| {
        from_both(|| {
            let longest = [
                Duration::MAX,
                Duration::from_secs(u64::MAX / 10),
                Duration::from_nanos(u64::MAX),
                Duration::from_nanos(u64::MAX / 2),
            ];
            let sleepers = longest.map(|duration| blocked(move || sleep(duration)));
            sleep_on_time(ms(20));
            assert!(sleepers.iter().all(|sleeper| !sleeper.is_finished()));
        });
    });
}

#[test]
fn timers_fire_on_a_worker_that_is_never_idle() {
    Child::new().workers(1).run(|| {
        fn relay() {
            go(relay);
        }
        go(relay);
        on_goroutine(|| sleep_on_time(ms(5)));
        go(|| {
            loop {
                gosched();
            }
        });
        on_goroutine(|| sleep_on_time(ms(5)));
    });
}

#[test]
fn a_wake_meant_for_something_else_does_not_end_a_sleep() {
    from_both(|| {
        thread::current().unpark();
        gonet::block_on(std::future::poll_fn(|cx| {
            cx.waker().wake_by_ref();
            std::task::Poll::Ready(())
        }));
        sleep_on_time(ms(20));
    });
}
