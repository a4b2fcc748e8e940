//! With a single worker, a lock that blocked the thread or never yielded would hang.

use gonet::sync::{Mutex, Once, RwLock, Semaphore, WaitGroup};
use gonet::{runtime, time};

use crate::common::{Child, blocked, ms, near, on_goroutine};

fn on_the_only_worker(body: impl FnOnce() + Send + 'static) {
    Child::new().workers(1).run(|| on_goroutine(body));
}

#[test]
fn a_lock_may_be_held_across_a_wait() {
    on_the_only_worker(|| {
        let (mutex, rwlock) = (Mutex::new(0), RwLock::new(0));
        runtime::scope(|s| {
            for _ in 0..5 {
                s.go(|| {
                    let mut count = mutex.lock();
                    time::sleep(ms(2));
                    *count += 1;
                });
                s.go(|| {
                    let mut count = rwlock.write();
                    time::sleep(ms(2));
                    *count += 1;
                });
            }
        });
        assert_eq!((*mutex.lock(), *rwlock.read()), (5, 5));
    });
}

#[test]
fn a_loop_of_lock_calls_that_never_wait_lets_neighbours_run() {
    on_the_only_worker(|| {
        let (free, taken) = (Mutex::new(()), Mutex::new(()));
        let (rwlock, written, wg) = (RwLock::new(()), RwLock::new(()), WaitGroup::new());
        let _held = (taken.lock(), written.write());
        let calls: [&dyn Fn(); 7] = [
            &|| drop(free.lock()),
            &|| drop(taken.try_lock()),
            &|| drop(rwlock.read()),
            &|| drop(rwlock.write()),
            &|| drop(written.try_read()),
            &|| drop(written.try_write()),
            &|| wg.wait(),
        ];
        for call in calls {
            let neighbour = near().go(|| ()).unwrap();
            while !neighbour.is_finished() {
                call();
            }
        }
    });
}

#[test]
fn a_call_that_cannot_wait_never_switches_when_it_succeeds() {
    on_the_only_worker(|| {
        let (mutex, rwlock, once) = (Mutex::new(()), RwLock::new(()), Once::new());
        let semaphore = Semaphore::new(1);
        once.call_once(|| ());
        let neighbour = near().go(|| ()).unwrap();
        for _ in 0..20_000 {
            assert!(mutex.try_lock().is_some());
            assert!(rwlock.try_read().is_some());
            assert!(rwlock.try_write().is_some());
            assert!(semaphore.try_acquire(1).is_some());
            once.call_once(|| unreachable!());
        }
        assert!(!neighbour.is_finished());
    });
}

#[test]
fn unlocking_never_leaves_the_worker() {
    static MUTEX: Mutex<()> = Mutex::new(());
    static RWLOCK: RwLock<()> = RwLock::new(());
    on_the_only_worker(|| {
        let readers = Vec::from_iter((0..1_000).map(|_| RWLOCK.read()));
        let held = MUTEX.lock();
        let waiters = [
            blocked(|| drop(MUTEX.lock())),
            blocked(|| drop(RWLOCK.write())),
        ];
        drop((held, readers));
        assert!(!waiters.iter().any(|waiter| waiter.is_finished()));
        for waiter in waiters {
            waiter.join().unwrap();
        }
    });
}
