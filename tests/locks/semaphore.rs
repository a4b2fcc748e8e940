use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use gonet::context::Context;
use gonet::sync::Semaphore;

use crate::common::{blocked, from_both};
use crate::crowd::crowd;

#[test]
fn the_weights_in_use_never_exceed_the_size() {
    let (semaphore, in_use) = (Semaphore::new(5), AtomicUsize::new(0));
    crowd(|member| {
        let weight = member % 5 + 1;
        for _ in 0..100 {
            let _permit = semaphore.acquire(weight);
            assert!(in_use.fetch_add(weight, SeqCst) + weight <= 5);
            gonet::gosched();
            in_use.fetch_sub(weight, SeqCst);
        }
    });
    assert!(semaphore.try_acquire(5).is_some());
}

#[test]
fn a_heavy_waiter_holds_up_lighter_ones_until_it_gives_up() {
    let semaphore = Semaphore::new(3);
    let _held = semaphore.acquire(1);
    let (ctx, cancel) = Context::background().with_cancel();
    let [a, b] = [(); 2].map(|()| semaphore.clone());
    let heavy = blocked(move || a.acquire_context(&ctx, 3));
    assert!(semaphore.try_acquire(1).is_none());
    let light = blocked(move || b.acquire(2));
    cancel.cancel();
    assert!(heavy.join().unwrap().is_err());
    let _permit = light.join().unwrap();
    assert!(semaphore.try_acquire(1).is_none());
}

#[test]
fn a_call_for_more_than_the_size_holds_up_nobody() {
    from_both(|| {
        let semaphore = Semaphore::new(2);
        let (ctx, cancel) = Context::background().with_cancel();
        let asking = semaphore.clone();
        let hopeless = blocked(move || asking.acquire_context(&ctx, 3));
        assert!(semaphore.try_acquire(3).is_none());
        drop(semaphore.acquire(2));
        cancel.cancel();
        assert!(hopeless.join().unwrap().is_err());
    });
}

#[test]
#[should_panic(expected = "cannot acquire 3 from a semaphore of size 2")]
fn a_wait_that_could_never_end_panics() {
    drop(Semaphore::new(2).acquire(3));
}
