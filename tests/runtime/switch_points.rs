//! Which calls can switch to another goroutine, and which never do.

use std::sync::Arc;

use gonet::runtime::no_yield;
use gonet::sync::{Chan, Mutex, Once, RwLock};
use gonet::time::sleep;
use gonet::{go, gosched, select};

use crate::common::{Child, ms, near, on_goroutine, tcp_pair};
use crate::support::{compute, join_all};

#[track_caller]
fn on_the_only_worker(body: impl FnOnce() + Send + 'static) {
    Child::new().workers(1).run(|| on_goroutine(body));
}

/// Whether a neighbour runs while `operation` is repeated, for far longer than a time slice.
fn switches<T>(mut operation: impl FnMut() -> T) -> bool {
    let neighbour = near().go(|| ()).unwrap();
    for _ in 0..3 {
        (0..500).for_each(|_| drop(operation()));
        compute(ms(6));
    }
    let has_switched = neighbour.is_finished();
    neighbour.join().unwrap();
    has_switched
}

#[test]
fn a_call_that_cannot_wait_never_switches_when_it_succeeds() {
    on_the_only_worker(|| {
        let (chan, mutex, lock, once) =
            (Chan::new(1), Mutex::new(()), RwLock::new(()), Once::new());
        once.call_once(|| ());
        assert!(!switches(|| (
            chan.try_send(1).unwrap(),
            chan.try_recv().unwrap()
        )));
        assert!(!switches(|| drop(mutex.try_lock().unwrap())));
        assert!(!switches(|| drop(lock.try_read().unwrap())));
        assert!(!switches(|| drop(lock.try_write().unwrap())));
        assert!(!switches(|| once.call_once(|| unreachable!())));
        assert!(!switches(|| {
            select! { send(chan, 1) -> _ => {} default => unreachable!() }
            select! { recv(chan) -> _ => {} default => unreachable!() }
        }));
    });
}

#[test]
fn a_hub_under_a_std_mutex_never_deadlocks_however_many_of_its_channels_are_full() {
    on_the_only_worker(|| {
        for (subscribers, full) in [(1, 1), (2, 1), (1000, 1), (1000, 600), (1000, 1000)] {
            let capacity = |index| if index < full { 0 } else { 1 << 16 };
            let channels = Vec::from_iter((0..subscribers).map(capacity).map(Chan::new));
            let hub = Arc::new(std::sync::Mutex::new(channels));
            let publish = |_| {
                go!([hub] for n in 0..20_000 / subscribers {
                    for subscriber in hub.lock().unwrap().iter() {
                        let _ = subscriber.try_send(n);
                        select! { send(subscriber, n) -> _ => {} default => {} }
                    }
                })
            };
            join_all([0, 1].map(publish));
        }
    });
}

#[test]
fn a_loop_that_only_polls_lets_its_neighbours_run() {
    on_the_only_worker(|| {
        let (empty, mutex) = (Chan::<()>::new(0), Mutex::new(()));
        let _held = mutex.lock();
        assert!(switches(|| empty.try_recv().unwrap_err()));
        assert!(switches(|| assert!(mutex.try_lock().is_none())));
        assert!(switches(
            || select! { recv(empty) -> _ => unreachable!(), default => {} }
        ));

        let queue = Chan::new(1);
        let consumer = go!([queue] queue.iter().take(1000).count());
        (0..1000).for_each(|n| while queue.try_send(n).is_err() {});
        assert_eq!(consumer.join().unwrap(), 1000);
    });
}

#[test]
fn inside_no_yield_a_call_that_need_not_wait_never_switches() {
    on_the_only_worker(|| {
        let (chan, mutex, (conn, _peer)) = (Chan::new(1), Mutex::new(()), tcp_pair());
        let calls = || {
            chan.send(1).unwrap();
            drop((chan.recv(), mutex.lock(), conn.write(b"x").unwrap()));
            (0..10).for_each(|_| assert!(chan.try_recv().is_err()));
        };
        assert!(!switches(|| no_yield(|| no_yield(calls))));
        assert!(switches(calls));
        std::panic::catch_unwind(|| no_yield(|| std::panic::resume_unwind(Box::new(()))))
            .unwrap_err();
        assert!(switches(calls));
    });
}

#[test]
fn no_yield_lets_a_real_wait_switch_and_binds_no_other_goroutine() {
    on_the_only_worker(|| {
        let mutex = Mutex::new(());
        let other = go(move || switches(|| drop(mutex.lock())));
        no_yield(|| {
            gosched();
            sleep(ms(1));
            assert!(other.join().unwrap());
            let mutex = Mutex::new(());
            assert!(!switches(|| drop(mutex.lock())));
        });
    });
}
