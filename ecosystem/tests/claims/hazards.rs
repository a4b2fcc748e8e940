//! What cannot be held across a wait. Each scenario runs on a shared worker, and with its remedy.

use std::sync::{Arc, Mutex, OnceLock};

use anyhow::Result;
use gonet::runtime::Builder;
use gonet::sync::Chan;
use gonet::{go, gosched};

use crate::child::{blocks_the_worker, join, succeeds};

/// Runs `scope(1, ..)` and `scope(2, ..)` on two goroutines. Each is to call its second argument
/// inside its scope. The first enters, the second enters, the first leaves, the second leaves.
///
/// Returns the outcome of the first.
fn overlap<T: Send + 'static>(
    builder: fn() -> Builder,
    scope: impl Fn(u8, &dyn Fn()) -> T + Clone + Send + 'static,
) -> Result<std::thread::Result<T>> {
    let start = |id| {
        let (scope, entered, leave) = (scope.clone(), Chan::<()>::new(0), Chan::<()>::new(0));
        let (inside, gate) = (entered.clone(), leave.clone());
        let wait = move || {
            inside.close();
            gate.recv();
        };
        let goroutine = builder().go(move || scope(id, &wait))?;
        entered.recv();
        anyhow::Ok(move || {
            leave.close();
            goroutine.join()
        })
    };
    let (finish_first, finish_second) = (start(1)?, start(2)?);
    let outcome = finish_first();
    let _ = finish_second();
    Ok(outcome)
}

fn own_thread() -> Builder {
    Builder::new().own_thread()
}

/// The value that the first goroutine finds after its wait. The second's is alive at that point, so
/// this stops short of reading the dangling pointer that is left in the end.
fn scoped_value_after_a_wait(builder: fn() -> Builder) -> Result<u8> {
    scoped_tls::scoped_thread_local!(static ID: u8);
    let found = overlap(builder, |id, wait| {
        ID.set(&id, || {
            wait();
            (id == 1).then(|| ID.with(|id| *id))
        })
    });
    Ok(found?.unwrap().unwrap())
}

#[test]
fn scoped_tls_gives_a_goroutine_the_value_of_its_neighbour() {
    succeeds(|| {
        assert_eq!(scoped_value_after_a_wait(Builder::new)?, 2);
        Ok(())
    });
}

#[test]
fn scoped_tls_works_on_a_thread_of_its_own() {
    succeeds(|| {
        assert_eq!(scoped_value_after_a_wait(own_thread)?, 1);
        Ok(())
    });
}

fn enter_tokio_across_a_wait(builder: fn() -> Builder) -> Result<std::thread::Result<()>> {
    let runtime = tokio::runtime::Builder::new_current_thread().build()?;
    let handle = runtime.handle().clone();
    let outcome = overlap(builder, move |_, wait| {
        let _guard = handle.enter();
        wait();
    });
    gonet::blocking(|| drop(runtime));
    outcome
}

#[test]
fn a_guard_of_tokio_that_is_held_across_a_wait_panics() {
    succeeds(|| {
        let panic = enter_tokio_across_a_wait(Builder::new)?.unwrap_err();
        let message = panic.downcast::<&str>().unwrap();
        assert!(message.contains("dropped out of order"), "{message}");
        Ok(())
    });
}

#[test]
fn a_guard_of_tokio_can_be_held_on_a_thread_of_its_own() {
    succeeds(|| {
        assert!(enter_tokio_across_a_wait(own_thread)?.is_ok());
        Ok(())
    });
}

/// Calls `locked` here while a neighbour waits inside its own call.
fn contend(locked: impl Fn(&dyn Fn()) + Send + Sync + 'static) -> Result<()> {
    let (locked, inside) = (Arc::new(locked), Chan::new(0));
    let neighbour = go!([locked, inside] locked(&|| {
        inside.send(()).unwrap();
        gosched();
        gosched();
    }));
    inside.recv();
    locked(&|| ());
    join(neighbour);
    Ok(())
}

#[test]
fn a_once_lock_whose_initialiser_waits_deadlocks_the_worker() {
    static VALUE: OnceLock<()> = OnceLock::new();
    blocks_the_worker(|| contend(|wait| *VALUE.get_or_init(wait)));
}

#[test]
fn a_once_lock_can_be_filled_under_a_once_of_gonet() {
    static VALUE: OnceLock<()> = OnceLock::new();
    static FILL: gonet::sync::Once = gonet::sync::Once::new();
    succeeds(|| {
        contend(|wait| {
            FILL.call_once(|| {
                wait();
                VALUE.set(()).unwrap();
            });
            assert!(VALUE.get().is_some());
        })
    });
}

#[test]
fn a_std_mutex_that_is_held_across_a_wait_deadlocks_the_worker() {
    static LOCK: Mutex<()> = Mutex::new(());
    blocks_the_worker(|| {
        contend(|wait| {
            let _guard = LOCK.lock();
            wait();
        })
    });
}

#[test]
fn a_mutex_of_gonet_can_be_held_across_a_wait() {
    static LOCK: gonet::sync::Mutex<()> = gonet::sync::Mutex::new(());
    succeeds(|| {
        contend(|wait| {
            let _guard = LOCK.lock();
            wait();
        })
    });
}
