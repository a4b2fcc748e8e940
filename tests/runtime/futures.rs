//! Futures that run on the workers without a stack, and awaiting a goroutine.

use std::future::{self, poll_fn};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};

use gonet::runtime::{Builder, dump, spawn_future, stats};
use gonet::sync::Chan;
use gonet::time::{sleep, sleep_async};
use gonet::{block_on, go, num_goroutine};

use crate::common::{Child, eventually, from_both, ms, panic_message, watchdog};
use crate::support::{Gate, join_all};

#[test]
fn a_spawned_future_gives_its_output_to_a_join_or_an_await() {
    from_both(|| {
        let napper = |n| async move { (sleep_async(ms(1)).await, n).1 };
        assert_eq!(spawn_future(napper(1)).join().unwrap(), 1);
        let nested = spawn_future(async move { spawn_future(napper(2)).await.unwrap() });
        assert_eq!(block_on(nested).unwrap(), 2);
        let alone = Builder::new().own_thread().spawn_future(napper(3));
        assert_eq!(alone.unwrap().join().unwrap(), 3);
    });
}

#[test]
fn pending_futures_hold_no_stacks() {
    Child::new().workers(2).run(|| {
        let gate = Chan::<()>::new(0);
        let mut futures = Vec::new();
        for _ in 0..100 {
            for gate in vec![gate.clone(); 50] {
                futures.push(spawn_future(async move { gate.recv_async().await }));
            }
            eventually("all are pending", || stats().runnable == 0);
        }
        assert_eq!(num_goroutine(), 5000);
        assert!(stats().stacks < 500, "{:?}", stats());
        assert!(dump().to_string().matches(": future for ").count() > 4990);
        gate.close();
        assert_eq!(join_all(futures), [None; 5000]);
        assert_eq!(num_goroutine(), 0);
    });
}

#[test]
fn a_future_that_blocks_parks_only_itself_and_keeps_its_wake() {
    Child::new().workers(1).run(|| {
        let (gate, mut polls) = (Gate::new(), 0);
        let waited = gate.clone();
        let blocker = spawn_future(poll_fn(move |cx| {
            polls += 1;
            if polls == 3 {
                return Poll::Ready(());
            }
            cx.waker().wake_by_ref();
            waited.wait();
            sleep(ms(1));
            Poll::Pending
        }));
        spawn_future(async move { (sleep_async(ms(5)).await, gate.open()) });
        blocker.join().unwrap();
    });
}

#[test]
fn a_future_that_is_always_ready_or_always_woken_does_not_starve_its_worker() {
    Child::new().workers(1).run(|| {
        spawn_future(poll_fn(|cx| {
            (cx.waker().wake_by_ref(), Poll::<()>::Pending).1
        }));
        spawn_future(async {
            let chan = Chan::new(1);
            while chan.send_async(()).await.is_ok() {
                chan.recv_async().await;
            }
        });
        go(|| sleep(ms(5))).join().unwrap();
    });
}

#[test]
fn a_panic_in_a_poll_or_in_the_futures_drop_reaches_the_join() {
    watchdog(|| {
        let raise = |text: &'static str| std::panic::resume_unwind(Box::new(text));
        let polled = spawn_future(async move { (sleep_async(ms(1)).await, raise("in poll")) });
        assert_eq!(panic_message(&polled.join().unwrap_err()), "in poll");
        let bomb = scopeguard::guard((), move |()| raise("in drop"));
        let dropped = spawn_future(poll_fn(move |_| Poll::Ready(_ = &bomb)));
        assert_eq!(panic_message(&dropped.join().unwrap_err()), "in drop");
    });
}

#[test]
fn an_abandoned_await_of_a_goroutine_keeps_its_result() {
    from_both(|| {
        let gate = Gate::new();
        let mut handle = go!([gate](gate.wait(), 7).1);
        let mut cx = Context::from_waker(Waker::noop());
        assert!(
            Pin::new(&mut (&mut handle).into_future())
                .poll(&mut cx)
                .is_pending()
        );
        gate.open();
        assert_eq!(handle.join().unwrap(), 7);

        let mut awaited = spawn_future(future::ready(()));
        block_on(&mut awaited).unwrap();
        assert!(awaited.is_finished());
    });
}

#[test]
fn a_waker_that_panics_harms_neither_the_goroutine_that_wakes_it_nor_the_result() {
    struct Broken;

    impl Wake for Broken {
        fn wake(self: Arc<Self>) {
            std::panic::resume_unwind(Box::new("the executor has gone"));
        }
    }

    Child::new().workers(1).run(|| {
        let (gate, waker) = (Gate::new(), Waker::from(Arc::new(Broken)));
        let mut handle = go!([gate](gate.wait(), 7).1);
        assert!(
            Pin::new(&mut (&mut handle).into_future())
                .poll(&mut Context::from_waker(&waker))
                .is_pending()
        );
        gate.open();
        eventually("it has ended", || handle.is_finished());
        go(|| ()).join().unwrap();
        assert_eq!(handle.join().unwrap(), 7);
    });
}
