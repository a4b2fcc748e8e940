use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use gonet::sync::Mutex;
use gonet::{gosched, time};

use crate::common::{blocked, from_both, from_both_alone, ms, spawn, watchdog};
use crate::crowd::{MEMBERS, crowd};

#[test]
fn goroutines_and_threads_exclude_each_other() {
    const ROUNDS: usize = 2_000;
    watchdog(|| {
        let count = Mutex::new(0);
        crowd(|_| {
            for round in 0..ROUNDS {
                let mut count = count.lock();
                let seen = *count;
                if round % 100 == 0 {
                    gosched();
                }
                *count = seen + 1;
            }
        });
        assert_eq!(count.into_inner(), MEMBERS * ROUNDS);
    });
}

#[test]
fn waiters_get_the_lock_in_order_of_arrival() {
    from_both_alone(|| {
        let order = Arc::new(Mutex::new(Vec::new()));
        let held = order.lock();
        let waiters = [0, 1, 2, 3, 4].map(|index| {
            let order = Arc::clone(&order);
            blocked(move || order.lock().push(index))
        });
        drop(held);
        for waiter in waiters {
            waiter.join().unwrap();
        }
        assert_eq!(*order.lock(), [0, 1, 2, 3, 4]);
    });
}

#[test]
fn a_holder_that_locks_again_at_once_does_not_starve_a_waiter() {
    from_both(|| {
        let served = Arc::new(Mutex::new(false));
        let mut held = served.lock();
        let waiter = blocked({
            let served = Arc::clone(&served);
            move || *served.lock() = true
        });
        while !*held {
            time::sleep(ms(1));
            drop(held);
            held = served.lock();
        }
        waiter.join().unwrap();
    });
}

#[test]
fn try_lock_fails_only_while_the_lock_is_held() {
    let mutex = Mutex::new(1);
    let held = mutex.try_lock().unwrap();
    assert!(mutex.try_lock().is_none());
    drop(held);
    assert_eq!(mutex.try_lock().as_deref(), Some(&1));
}

#[test]
fn a_panic_unlocks_and_does_not_poison() {
    from_both(|| {
        let mutex = Arc::new(Mutex::new(0));
        let theirs = Arc::clone(&mutex);
        let panicked = spawn(move || {
            let mut value = theirs.lock();
            *value = 7;
            panic!("with the lock held");
        });
        assert!(panicked.join().is_err());
        assert_eq!(*mutex.lock(), 7);
    });
}

#[test]
fn another_goroutine_may_unlock() {
    static MUTEX: Mutex<()> = Mutex::new(());
    static RELEASED: AtomicBool = AtomicBool::new(false);
    watchdog(|| {
        let held = MUTEX.lock();
        gonet::go(move || {
            RELEASED.store(true, SeqCst);
            drop(held);
        });
        let _again = MUTEX.lock();
        assert!(RELEASED.load(SeqCst));
    });
}

#[test]
fn it_holds_unsized_values() {
    let mut bytes: Box<Mutex<[u8]>> = Box::new(Mutex::from([1, 2, 3]));
    bytes.get_mut().reverse();
    assert_eq!(*bytes.lock(), [3, 2, 1]);
}

#[test]
fn debug_shows_the_value_without_waiting_for_it() {
    let mutex = Mutex::<u8>::default();
    assert_eq!(format!("{mutex:?}"), "Mutex(0)");
    let held = mutex.lock();
    assert_eq!(format!("{mutex:?} {held:?}"), "Mutex(<locked>) 0");
}
