//! Waits that a timeout or a context ends.

use std::time::Instant;

use gonet::context::{Context, Error};
use gonet::runtime::JoinHandle;
use gonet::select;
use gonet::sync::{Chan, Cond, Mutex, RwLock, Semaphore, WaitGroup};

use crate::common::{HOUR, blocked, from_both, from_both_alone, ms};
use crate::crowd::crowd;

/// Checks that `wait` blocks, and fails when its context is cancelled.
fn ends_with_its_context(wait: impl FnOnce(&Context) -> Result<(), Error> + Send + 'static) {
    let (ctx, cancel) = Context::background().with_cancel();
    let call = blocked(move || wait(&ctx));
    cancel.cancel();
    assert_eq!(call.join().unwrap(), Err(Error::Canceled));
}

fn leaked<T: Default>() -> &'static T {
    Box::leak(Box::default())
}

#[test]
fn a_timeout_ends_each_wait_and_never_early() {
    from_both(|| {
        let (mutex, rwlock, semaphore) = (Mutex::new(()), RwLock::new(()), Semaphore::new(1));
        let (other, cond, wg) = (Mutex::new(()), Cond::new(), WaitGroup::new());
        let held = (mutex.lock(), rwlock.write(), semaphore.acquire(1));
        wg.add(1);
        let waits: [&dyn Fn(_) -> bool; 5] = [
            &|timeout| mutex.lock_timeout(timeout).is_ok(),
            &|timeout| rwlock.read_timeout(timeout).is_ok(),
            &|timeout| rwlock.write_timeout(timeout).is_ok(),
            &|timeout| semaphore.acquire_timeout(1, timeout).is_ok(),
            &|timeout| wg.wait_timeout(timeout).is_ok(),
        ];
        let on_cond: &dyn Fn(_) -> bool =
            &|timeout| cond.wait_timeout(other.lock(), timeout).1.is_ok();
        for wait in waits.iter().chain([&on_cond]) {
            let start = Instant::now();
            assert!(!wait(ms(5)));
            assert!(start.elapsed() >= ms(5));
        }
        drop(held);
        wg.done();
        assert!(waits.iter().all(|wait| wait(ms(0))));
    });
}

#[test]
fn a_context_ends_each_wait() {
    from_both(|| {
        let (mutex, rwlock) = (leaked::<Mutex<()>>(), leaked::<RwLock<()>>());
        let (semaphore, wg) = (Semaphore::new(1), WaitGroup::new());
        let held = (mutex.lock(), rwlock.write(), semaphore.acquire(1));
        wg.add(1);
        ends_with_its_context(|ctx| mutex.lock_context(ctx).map(drop));
        ends_with_its_context(|ctx| rwlock.read_context(ctx).map(drop));
        ends_with_its_context(|ctx| rwlock.write_context(ctx).map(drop));
        ends_with_its_context(move |ctx| semaphore.acquire_context(ctx, 1).map(drop));
        ends_with_its_context(move |ctx| wg.wait_context(ctx));
        ends_with_its_context(|ctx| Cond::new().wait_context(ctx, Mutex::new(()).lock()).1);
        drop(held);
        assert!(mutex.try_lock().is_some() && rwlock.try_write().is_some());
    });
}

#[test]
fn an_ended_context_refuses_a_free_lock_but_not_finished_work() {
    let (ctx, cancel) = Context::background().with_cancel();
    cancel.cancel();
    assert!(Mutex::new(()).lock_context(&ctx).is_err());
    assert!(RwLock::new(()).read_context(&ctx).is_err());
    assert!(RwLock::new(()).write_context(&ctx).is_err());
    assert!(Semaphore::new(1).acquire_context(&ctx, 1).is_err());
    assert!((0..50).all(|_| WaitGroup::new().wait_context(&ctx).is_ok()));
}

#[test]
fn a_writer_that_gives_up_lets_in_the_readers_that_it_had_stopped() {
    from_both_alone(|| {
        let lock = leaked::<RwLock<()>>();
        let (ctx, cancel) = Context::background().with_cancel();
        let inside = lock.read();
        let writer = blocked(move || lock.write_context(&ctx).is_err());
        let stopped = blocked(|| lock.read());
        cancel.cancel();
        assert!(writer.join().unwrap());
        let second = stopped.join().unwrap();
        drop(second);
        assert!(lock.try_write().is_none());
        drop(inside);
        assert!(lock.try_write().is_some());
    });
}

#[test]
fn a_cond_waiter_that_gives_up_uses_no_signal() {
    from_both(|| {
        let (mutex, cond) = (leaked::<Mutex<()>>(), leaked::<Cond>());
        ends_with_its_context(|ctx| cond.wait_context(ctx, mutex.lock()).1);
        let patient = blocked(|| cond.wait_timeout(mutex.lock(), HOUR).1);
        cond.signal();
        assert_eq!(patient.join().unwrap(), Ok(()));
    });
}

#[test]
fn locks_stay_exclusive_while_waiters_give_up() {
    let (mutex, rwlock) = (Mutex::new(0), RwLock::new(0));
    let (locked, written) = (Mutex::new(0), Mutex::new(0));
    let add_slowly = |count: &mut u32| {
        let before = *count;
        gonet::gosched();
        *count = before + 1;
    };
    crowd(|member| {
        let timeout = ms(1) / 20 * member as u32;
        for _ in 0..50 {
            let done = mutex
                .lock_timeout(timeout)
                .map(|mut count| add_slowly(&mut count));
            *locked.lock() += u32::from(done.is_ok());
            let done = rwlock
                .write_timeout(timeout)
                .map(|mut count| add_slowly(&mut count));
            *written.lock() += u32::from(done.is_ok());
            drop(rwlock.read_timeout(timeout));
        }
    });
    assert_eq!(*mutex.try_lock().unwrap(), *locked.lock());
    assert_eq!(*rwlock.try_write().unwrap(), *written.lock());
}

#[test]
fn a_select_waits_for_a_wait_group_each_time_that_it_is_used() {
    from_both(|| {
        let (wg, never) = (WaitGroup::new(), Chan::<()>::new(0));
        for _ in 0..2 {
            wg.add(2);
            let (group, never) = (wg.clone(), never.clone());
            let selector =
                blocked(move || select! { recv(group.finished()) => true, recv(never) => false });
            wg.done();
            assert!(select! { recv(wg.finished()) => false, default => true });
            wg.done();
            assert!(selector.join().unwrap());
        }
    });
}

#[test]
fn a_goroutine_is_waited_for_in_every_way_and_keeps_its_result() {
    from_both(|| {
        let (ended, cancel) = Context::background().with_cancel();
        cancel.cancel();
        let waits: [fn(&mut JoinHandle<Option<u8>>); 3] = [
            |handle| handle.wait_timeout(HOUR).unwrap(),
            |handle| handle.wait_context(&Context::background()).unwrap(),
            |handle| select! { recv(handle.finished()) => {} },
        ];
        for wait in waits {
            let gate = Chan::new(0);
            let (mut handle, start) = (gonet::go!([gate] gate.recv()), Instant::now());
            assert!(handle.wait_timeout(ms(5)).is_err() && start.elapsed() >= ms(5));
            assert_eq!(handle.wait_context(&ended), Err(Error::Canceled));
            assert!(select! { recv(handle.finished()) => false, default => true });
            let waiter = blocked(move || {
                wait(&mut handle);
                handle
            });
            gate.send(7).unwrap();
            let mut handle = waiter.join().unwrap();
            assert_eq!(handle.wait_context(&ended), Ok(()));
            let result =
                select! { recv(handle.finished()) => handle.join().unwrap(), default => None };
            assert_eq!(result, Some(7));
        }
        let mut endless = gonet::go(|| gonet::time::sleep(HOUR));
        ends_with_its_context(move |ctx| endless.wait_context(ctx));
    });
}
