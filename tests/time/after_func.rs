//! The functions that timers and contexts run.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use gonet::context::Context;
use gonet::sync::Chan;
use gonet::time;

use crate::common::{Child, HOUR, Scenario, eventually, from_both, ms, watchdog};

#[test]
fn a_function_timer_answers_stop_and_reset_as_in_go() {
    from_both(|| {
        let runs = Chan::new(0);
        let out = runs.clone();
        let timer = time::after_func(HOUR, move || out.send(true));
        let (stop, reset) = (timer.stop(), timer.reset(ms(1)));
        let (ran, late_stop) = (runs.recv().unwrap(), timer.stop());
        Scenario::new("timer-afterfunc").note(format!(
            "Stop={stop} Reset={reset} ran={ran} Stop={late_stop}"
        ));
    });
}

#[test]
fn a_function_runs_without_its_handle_and_is_then_dropped() {
    from_both(|| {
        let (runs, start) = (Arc::new(Chan::new(0)), Instant::now());
        let out = Arc::clone(&runs);
        drop(time::after_func(ms(5), move || out.send(Instant::now())));
        assert!(runs.recv().unwrap() >= start + ms(5));
        eventually("it is dropped", || Arc::strong_count(&runs) == 1);
    });
}

#[test]
fn a_run_that_blocks_or_panics_does_not_hold_up_the_next() {
    watchdog(|| {
        let (started, orders) = (Chan::new(0), Chan::<bool>::new(0));
        let (report, obey) = (started.clone(), orders.receiver());
        let timer = time::after_func(HOUR, move || {
            report.send(()).unwrap();
            assert!(obey.recv().is_none(), "told to panic");
        });
        for run in 0..3 {
            assert_eq!(timer.reset(Duration::ZERO), run == 0);
            started.recv();
            if run == 1 {
                orders.send(true).unwrap();
            }
        }
        orders.close();
    });
}

#[test]
fn each_setting_is_either_run_or_reported_as_called_off() {
    from_both(|| {
        let runs = Chan::new(usize::MAX);
        let out = scopeguard::guard(runs.clone(), |runs| assert!(runs.close()));
        let timer = time::after_func(HOUR, move || out.send(()));
        let mut called_off = 0;
        for micros in 0..300 {
            called_off += usize::from(timer.reset(Duration::from_micros(150)));
            time::sleep(Duration::from_micros(micros));
        }
        called_off += usize::from(timer.stop());
        drop(timer);
        assert_eq!(runs.iter().count() + called_off, 301);
    });
}

#[test]
fn a_function_that_cannot_be_started_is_reported() {
    let outcome = Child::new().env("GONET_WORKERS", "many").outcome(|| {
        let (ctx, cancel) = Context::background().with_cancel();
        ctx.after_func(|| ());
        cancel.cancel();
        assert_eq!(gonet::runtime::stats().goroutines, 0);
    });
    outcome.assert_stderr_has("after_func.rs");
    outcome.assert_stderr_has("is delayed: ");
    outcome.assert_stderr_has("GONET_WORKERS");
}

#[test]
fn a_contexts_function_runs_when_an_ancestor_ends_though_no_handle_is_left() {
    from_both(|| {
        let (root, cancel) = Context::background().with_cancel();
        let runs = Chan::new(0);
        let out = runs.clone();
        let child = root.with_cancel().0.with_cancel().0;
        child.after_func(move || out.send("ran"));
        drop(child);
        cancel.cancel();
        assert_eq!(runs.recv(), Some("ran"));
    });
}

#[test]
fn a_function_given_to_an_ended_context_runs_at_once() {
    from_both(|| {
        let (ctx, _) = Context::background().with_timeout(Duration::ZERO);
        let runs = Chan::new(0);
        let out = runs.clone();
        assert!(!ctx.after_func(move || out.send("ran")).stop());
        assert_eq!(runs.recv(), Some("ran"));
    });
}

#[test]
fn stopping_a_contexts_function_drops_it_and_spares_the_next() {
    watchdog(|| {
        let (ctx, cancel) = Context::background().with_cancel();
        let runs = Arc::new(Chan::new(0));
        let register = |name| {
            let out = Arc::clone(&runs);
            ctx.after_func(move || out.send(name))
        };
        let first = register("first");
        assert!(first.stop());
        assert_eq!(Arc::strong_count(&runs), 1);
        let second = register("second");
        assert!(!first.stop());
        cancel.cancel();
        assert!(!second.stop());
        assert_eq!(runs.recv(), Some("second"));

        let never = Context::background().after_func(|| ());
        assert_eq!([never.stop(), never.stop()], [true, false]);
    });
}

#[test]
fn what_a_function_holds_is_dropped_where_its_destructor_may_wait() {
    watchdog(|| {
        const TIMERS: usize = 2000;
        let woken = Chan::new(TIMERS);
        for n in 0..TIMERS {
            // Its timer is the poller's to run, so on the poller it would wait for ever.
            let held = scopeguard::guard(woken.clone(), |woken| {
                woken.send(time::after(ms(1)).recv()).unwrap();
            });
            time::after_func(Duration::from_micros(50 * n as u64), move || held.len());
        }
        assert_eq!(woken.iter().take(TIMERS).count(), TIMERS);
    });
}

#[test]
fn a_one_shot_timer_frees_its_function_when_it_stops_or_fires() {
    from_both(|| {
        for stops in [true, false] {
            let (stream, ran) = (Arc::new(OnceLock::new()), Chan::new(1));
            let (held, report) = (Arc::clone(&stream), ran.clone());
            let timer = time::after_func_once(HOUR, move || report.send(held.get().is_some()));
            stream.set(timer.clone()).unwrap();
            let stream_left = Arc::downgrade(&{ stream });
            assert_eq!(stream_left.strong_count(), 1);
            if stops {
                assert!(timer.stop());
                assert_eq!(stream_left.strong_count(), 0);
            } else {
                let start = Instant::now();
                assert!(timer.reset(ms(5)));
                assert_eq!(ran.recv(), Some(true));
                assert!(start.elapsed() >= ms(5));
                eventually("the function is freed", || stream_left.strong_count() == 0);
            }
            assert!(!timer.stop() && !timer.reset(ms(0)));
            assert!(ran.is_empty());
        }
    });
}
