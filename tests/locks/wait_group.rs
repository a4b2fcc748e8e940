use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gonet::runtime;
use gonet::sync::WaitGroup;

use crate::common::{Child, blocked, eventually, from_both, panic_message, watchdog};
use crate::crowd::{MEMBERS, crowd};

#[test]
fn wait_returns_when_the_whole_batch_is_done_and_the_group_can_be_reused() {
    from_both(|| {
        let wg = WaitGroup::new();
        let finished = Arc::new(AtomicUsize::new(0));
        for batch in 0..5 {
            wg.wait();
            assert_eq!(finished.load(SeqCst), batch * 100);
            assert_eq!(Arc::strong_count(&finished), 1);
            for _ in 0..100 {
                let finished = Arc::clone(&finished);
                wg.go(move || (finished.fetch_add(1, SeqCst), finished));
            }
        }
        wg.wait();
    });
}

#[test]
fn every_waiter_is_released_even_if_the_count_rises_again_at_once() {
    from_both(|| {
        let wg = WaitGroup::new();
        wg.add(2);
        let waiters = [wg.clone(), wg.clone()].map(|wg| blocked(move || wg.wait()));
        wg.done();
        assert!(!waiters.iter().any(|waiter| waiter.is_finished()));
        wg.done();
        wg.add(1);
        for waiter in waiters {
            waiter.join().unwrap();
        }
        assert_eq!(format!("{wg:?}"), "WaitGroup { count: 1 }");
    });
}

#[test]
fn goroutines_and_threads_meet_at_it() {
    watchdog(|| {
        let stages = [(); 50].map(|()| (WaitGroup::new(), AtomicUsize::new(0)));
        stages.iter().for_each(|(wg, _)| wg.add(MEMBERS));
        crowd(|_| {
            for (wg, arrived) in &stages {
                arrived.fetch_add(1, SeqCst);
                wg.done();
                wg.wait();
                assert_eq!(arrived.load(SeqCst), MEMBERS);
            }
        });
    });
}

#[test]
fn a_goroutine_that_panics_is_counted_down() {
    from_both(|| {
        let wg = WaitGroup::new();
        wg.go::<()>(|| panic!("a task failed"));
        wg.wait();
        assert_eq!(format!("{wg:?}"), "WaitGroup { count: 0 }");
    });
}

#[test]
fn a_goroutine_that_cannot_start_is_not_counted() {
    Child::new().env("GONET_WORKERS", "many").run(|| {
        let wg = WaitGroup::new();
        assert!(panic::catch_unwind(AssertUnwindSafe(|| wg.go(|| ()))).is_err());
        wg.wait();
    });
}

#[test]
fn a_dump_shows_the_callers_line_as_the_spawn_site() {
    watchdog(|| {
        let (wg, gate) = (WaitGroup::new(), WaitGroup::new());
        gate.add(1);
        let theirs = gate.clone();
        let site = format!("{}:{}", file!(), line!() + 1);
        wg.go(move || theirs.wait());
        eventually("the dump names this line", || {
            runtime::dump().to_string().contains(&site)
        });
        gate.done();
        wg.wait();
    });
}

#[test]
fn a_count_out_of_range_panics_and_leaves_the_group_usable() {
    watchdog(|| {
        let wg = WaitGroup::new();
        let message = |misuse: &dyn Fn()| {
            let payload = panic::catch_unwind(AssertUnwindSafe(misuse)).unwrap_err();
            panic_message(&payload).to_owned()
        };
        assert_eq!(message(&|| wg.done()), "negative WaitGroup counter");
        if usize::BITS == 64 {
            let overflow = message(&|| wg.add(usize::MAX));
            assert_eq!(overflow, "WaitGroup counter overflow");
        }
        wg.go(|| ());
        wg.wait();
    });
}
