//! With a single worker, a lock that blocked the thread or never yielded would hang.

use gonet::sync::{Mutex, Once, RwLock, WaitGroup};
use gonet::{runtime, time};

use crate::common::{Child, blocked, ms, on_goroutine};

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
        let (rwlock, once, wg) = (RwLock::new(()), Once::new(), WaitGroup::new());
        let _held = taken.lock();
        let calls: [&dyn Fn(); 8] = [
            &|| drop(free.lock()),
            &|| drop(taken.try_lock()),
            &|| drop(rwlock.read()),
            &|| drop(rwlock.write()),
            &|| drop(rwlock.try_read()),
            &|| drop(rwlock.try_write()),
            &|| once.call_once(|| ()),
            &|| wg.wait(),
        ];
        for call in calls {
            let neighbour = gonet::go(|| ());
            while !neighbour.is_finished() {
                call();
            }
        }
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
