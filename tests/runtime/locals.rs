//! State that follows a goroutine: goroutine-local values and switch hooks.

use std::cell::{Cell, RefCell};
use std::sync::{Arc, mpsc};
use std::thread;

use gonet::runtime::{add_switch_hook, spawn_future};
use gonet::sync::Chan;
use gonet::time::{sleep, sleep_async};
use gonet::{go, goroutine_local, gosched};

use crate::common::{Child, ms, watchdog};
use crate::support::join_all;

goroutine_local! {
    static NUMBER: Cell<u32> = Cell::new(0);
    static KEPT: RefCell<Option<Box<dyn Send>>> = RefCell::new(None);
}

#[test]
fn each_goroutine_future_and_thread_has_its_own_value() {
    watchdog(|| {
        NUMBER.with(|number| number.set(1000));
        let goroutine =
            |n| go(move || NUMBER.with(|own| (own.replace(n), sleep(ms(1)), own.get())));
        let future = |n| {
            spawn_future(async move {
                let first = NUMBER.with(|own| own.replace(n));
                (first, sleep_async(ms(1)).await, NUMBER.with(Cell::get))
            })
        };
        let expected = Vec::from_iter((1..20).map(|n| (0, (), n)));
        for _reusing_their_slots in 0..2 {
            assert_eq!(join_all(Vec::from_iter((1..20).map(goroutine))), expected);
            assert_eq!(join_all(Vec::from_iter((1..20).map(future))), expected);
        }
        assert_eq!(NUMBER.with(Cell::get), 1000);
    });
}

#[test]
fn a_value_is_dropped_before_the_join_returns_and_its_drop_may_wait() {
    watchdog(|| {
        let owner = Arc::new(());
        let keep = || {
            let value = scopeguard::guard(Arc::clone(&owner), |_| sleep(ms(1)));
            move || KEPT.with(|kept| drop(kept.replace(Some(Box::new(value)))))
        };
        go(keep()).join().unwrap();
        assert_eq!(Arc::strong_count(&owner), 1);
        let in_future = keep();
        spawn_future(async { in_future() }).join().unwrap();
        assert_eq!(Arc::strong_count(&owner), 1);
        thread::spawn(keep()).join().unwrap();
        assert_eq!(Arc::strong_count(&owner), 1);
    });
}

#[test]
fn hooks_nest_around_every_kind_of_switch() {
    Child::new().workers(1).run(|| {
        let (log, logged) = mpsc::channel();
        for hook in ["a", "b"] {
            let (out, back) = (log.clone(), log.clone());
            let suspend = move || (out.send(format!("{hook} out")).unwrap(), hook).1;
            add_switch_hook(suspend, move |saved| {
                back.send(format!("{saved} in")).unwrap()
            });
        }
        for switch in [gosched, || sleep(ms(20))] {
            go(switch).join().unwrap();
            assert_eq!(
                Vec::from_iter(logged.try_iter()),
                ["a out", "b out", "b in", "a in"]
            );
        }
    });
}

#[test]
fn a_hook_that_waits_loses_no_wake() {
    Child::new().workers(1).run(|| {
        add_switch_hook(|| sleep(ms(1)), |()| sleep(ms(1)));
        let (ping, pong) = (Chan::new(0), Chan::new(0));
        go!([ping, pong] ping.iter().try_for_each(|n| pong.send(n)));
        let player = go(move || (0..20).all(|n| ping.send(n).is_ok() && pong.recv() == Some(n)));
        assert!(player.join().unwrap());
    });
}

#[test]
fn a_destructor_that_uses_its_own_key_does_not_keep_the_goroutine_from_ending() {
    struct Request;

    impl Drop for Request {
        fn drop(&mut self) {
            REQUEST.with(|_| ());
        }
    }

    goroutine_local!(static REQUEST: Request = Request);
    watchdog(|| assert_eq!(go(|| REQUEST.with(|_| 7)).join().unwrap(), 7));
}
