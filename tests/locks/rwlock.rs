use std::sync::Arc;

use gonet::gosched;
use gonet::sync::{Mutex, RwLock, WaitGroup};

use crate::common::{blocked, from_both, from_both_alone, spawn, watchdog};
use crate::crowd::{MEMBERS, crowd};

#[test]
fn readers_are_inside_together() {
    watchdog(|| {
        let lock = RwLock::new(());
        let outside = WaitGroup::new();
        outside.add(MEMBERS);
        crowd(|_| {
            let _inside = lock.read();
            outside.done();
            outside.wait();
        });
        assert!(lock.try_write().is_some());
    });
}

#[test]
fn no_reader_sees_half_a_write() {
    const ROUNDS: usize = 300;
    watchdog(|| {
        let pair = RwLock::new((0, 0));
        crowd(|index| {
            for round in 0..ROUNDS {
                let pause = || (round % 20 == 0).then(gosched);
                if index % 2 == 0 {
                    let mut pair = pair.write();
                    pair.0 += 1;
                    pause();
                    pair.1 += 1;
                } else {
                    let pair = pair.read();
                    let first = pair.0;
                    pause();
                    assert_eq!(first, pair.1);
                }
            }
        });
        let writes = MEMBERS / 2 * ROUNDS;
        assert_eq!(pair.into_inner(), (writes, writes));
    });
}

#[test]
fn readers_and_writers_take_turns() {
    from_both_alone(|| {
        let lock = Arc::new(RwLock::new(()));
        let order = Arc::new(Mutex::new(Vec::new()));
        let held = lock.read();
        let calls = ["write", "read", "write", "read"].map(|kind| {
            let (lock, order) = (Arc::clone(&lock), Arc::clone(&order));
            blocked(move || {
                let _writing = (kind == "write").then(|| lock.write());
                let _reading = (kind == "read").then(|| lock.read());
                order.lock().push(kind);
            })
        });
        drop(held);
        for call in calls {
            call.join().unwrap();
        }
        assert_eq!(*order.lock(), ["write", "read", "read", "write"]);
    });
}

#[test]
fn the_try_methods_fail_where_the_others_would_wait() {
    from_both_alone(|| {
        let lock = Arc::new(RwLock::new(0));
        let writing = lock.try_write().unwrap();
        assert!(lock.try_read().is_none() && lock.try_write().is_none());
        drop(writing);

        let reading = lock.try_read().unwrap();
        assert!(lock.try_write().is_none());
        assert!(lock.try_read().is_some());
        let theirs = Arc::clone(&lock);
        let writer = blocked(move || *theirs.write() = 1);
        assert!(lock.try_read().is_none());
        drop(reading);
        writer.join().unwrap();
        assert_eq!(lock.try_read().as_deref(), Some(&1));
    });
}

#[test]
fn a_panic_of_a_writer_unlocks_and_does_not_poison() {
    from_both(|| {
        let lock = Arc::new(RwLock::from(vec![1]));
        let theirs = Arc::clone(&lock);
        let panicked = spawn(move || {
            let mut list = theirs.write();
            list.push(2);
            panic!("half way");
        });
        assert!(panicked.join().is_err());
        assert_eq!(*lock.read(), [1, 2]);
    });
}

#[test]
fn debug_shows_the_value_unless_a_writer_has_it() {
    let mut lock = RwLock::<u8>::default();
    *lock.get_mut() = 3;
    let reading = lock.read();
    assert_eq!(format!("{lock:?} {reading:?}"), "RwLock(3) 3");
    drop(reading);
    let writing = lock.write();
    assert_eq!(format!("{lock:?} {writing:?}"), "RwLock(<locked>) 3");
}
