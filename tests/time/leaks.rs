//! What is dropped, stopped or cancelled leaves nothing behind.

use std::fs;

use gonet::context::Context;
use gonet::runtime::stats;
use gonet::select;
use gonet::sync::Chan;
use gonet::time::{self, Ticker, Timer};

use crate::common::{HOUR, blocked, from_both, in_child};

#[test]
fn a_timer_is_in_the_heap_only_while_someone_waits_for_it() {
    in_child(|| {
        from_both(|| {
            let (timer, ticker, quit) = (Timer::new(HOUR), Ticker::new(HOUR), Chan::<()>::new(0));
            assert_eq!(stats().timers, 0);
            let (expiry, quitting) = (timer.chan().clone(), quit.clone());
            let selector = blocked(move || {
                select! {
                    recv(expiry) => false,
                    recv(ticker.chan()) => false,
                    recv(time::after(HOUR)) => false,
                    recv(quit) => true,
                }
            });
            (1..1000).for_each(|n| assert!(timer.reset(HOUR * (n % 7 + 1))));
            assert_eq!(stats().timers, 3);
            quitting.close();
            assert!(selector.join().unwrap());
            assert_eq!(stats().timers, 0);
        });
    });
}

#[test]
fn a_function_timer_has_one_entry_however_often_it_is_reset() {
    in_child(|| {
        let timer = time::after_func(HOUR, || ());
        (1..1000).for_each(|n| assert!(timer.reset(HOUR * (n % 7 + 1))));
        assert_eq!(stats().timers, 1);
        timer.stop();
        assert_eq!(stats().timers, 0);
    });
}

#[test]
fn a_context_gives_up_its_timer_when_cancelled_or_dropped() {
    in_child(|| {
        let (parent, cancel_parent) = Context::background().with_cancel();
        let [dropped, cancelled, _orphaned] = [(); 3].map(|()| parent.with_timeout(HOUR));
        assert_eq!(stats().timers, 3);
        drop(dropped);
        assert_eq!(stats().timers, 2);
        cancelled.1.cancel();
        assert_eq!(stats().timers, 1);
        cancel_parent.cancel();
        assert_eq!(stats().timers, 0);
    });
}

fn resident_pages() -> usize {
    let statm = fs::read_to_string("/proc/self/statm").unwrap();
    statm.split(' ').nth(1).unwrap().parse().unwrap()
}

#[test]
fn children_do_not_pile_up_in_a_long_lived_parent() {
    in_child(|| {
        let (server, _cancel) = Context::background().with_cancel();
        let serve = |requests| {
            for _ in 0..requests {
                drop(server.with_cancel().0.with_timeout(HOUR));
                let (request, cancel) = server.with_cancel();
                server.run(|| request.run(|| ()));
                assert!(server.after_func(|| ()).stop());
                cancel.cancel();
            }
            resident_pages()
        };
        // One listener left behind for each request would take 290 pages of 4 KiB.
        let (before, after) = (serve(1000), serve(50_000));
        assert!(after < before + 100, "from {before} pages to {after}");
    });
}
