//! Channels, timers and contexts in async code: polled by hand, and on Tokio.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::task::{self, Poll, Wake, Waker};
use std::time::Instant;

use gonet::context::{Context, Error};
use gonet::sync::{Chan, SendError, TryRecvError, WaitGroup};
use gonet::time::{self, Ticker, Timer};
use gonet::{go, runtime, select};

use crate::common::{
    Child, HOUR, blocked, eventually, from_both, in_child, ms, near, on_goroutine, watchdog,
};

#[derive(Default)]
struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, SeqCst);
    }
}

/// A future that the test polls by hand, with a new waker each time.
struct Task<F>(Pin<Box<F>>, Arc<Flag>);

impl<F: Future + Send> Task<F> {
    #[track_caller]
    fn pending(future: F) -> Self {
        let mut task = Self(Box::pin(future), Arc::default());
        assert!(task.poll().is_pending());
        task
    }

    fn poll(&mut self) -> Poll<F::Output> {
        self.1 = Arc::default();
        let waker = Waker::from(Arc::clone(&self.1));
        self.0.as_mut().poll(&mut task::Context::from_waker(&waker))
    }

    fn is_woken(&self) -> bool {
        self.1.0.load(SeqCst)
    }

    #[track_caller]
    fn finish(mut self) -> F::Output {
        eventually("the future is woken", || self.is_woken());
        let Poll::Ready(output) = self.poll() else {
            panic!("the future is still pending");
        };
        output
    }
}

fn on_tokio<F: Future<Output: Send> + Send + 'static>(future: F) -> F::Output {
    let runtime = tokio::runtime::Builder::new_current_thread().build();
    watchdog(|| runtime.unwrap().block_on(future))
}

#[test]
fn a_dropped_receive_leaves_its_value_and_its_wake_to_the_next() {
    for capacity in [0, 1] {
        let ch = Chan::new(capacity);
        let (first, mut second) = (
            Task::pending(ch.recv_async()),
            Task::pending(ch.recv_async()),
        );
        assert!(second.poll().is_pending());
        let sender = go!([ch] ch.send(7));
        eventually("the first is woken", || first.is_woken());
        assert!(!second.is_woken());
        drop(first);
        assert_eq!(second.finish(), Some(7));
        assert_eq!(sender.join().unwrap(), Ok(()));
    }
}

#[test]
fn a_select_that_sends_wakes_a_future() {
    let (ch, never) = (Chan::new(0), Chan::<()>::new(0));
    let receive = Task::pending(ch.recv_async());
    go!([ch] select! { send(ch, 7) -> sent => sent.unwrap(), recv(never) => {} });
    assert_eq!(receive.finish(), Some(7));
}

#[test]
fn a_dropped_send_sends_nothing_and_leaves_its_slot_to_the_next() {
    let ch = Chan::new(1);
    ch.send(0).unwrap();
    let [first, second, third] = [1, 2, 3].map(|n| Task::pending(ch.send_async(n)));
    assert_eq!(ch.recv(), Some(0));
    assert!(first.is_woken() && !second.is_woken());
    assert!(ch.try_send(9).is_err(), "the slot is reserved");
    drop((third, first));
    assert_eq!(second.finish(), Ok(()));
    assert_eq!(
        [ch.try_recv(), ch.try_recv()],
        [Ok(2), Err(TryRecvError::Empty)]
    );
}

#[test]
fn a_dropped_send_leaves_its_slot_to_a_parked_sender() {
    let ch = Chan::new(1);
    ch.send(0).unwrap();
    let (future, sender) = (Task::pending(ch.send_async(1)), ch.clone());
    let parked = blocked(move || sender.send(2));
    assert_eq!(ch.recv(), Some(0));
    assert!(future.is_woken());
    drop(future);
    assert_eq!(parked.join().unwrap(), Ok(()));
    assert_eq!(ch.try_recv(), Ok(2));
}

#[test]
fn two_futures_meet_on_an_unbuffered_channel_in_either_order() {
    let ch = Chan::new(0);
    drop(Task::pending(ch.send_async(0)));
    let receive = Task::pending(ch.recv_async());
    let send = Task::pending(ch.send_async(1));
    assert_eq!((receive.finish(), send.finish()), (Some(1), Ok(())));

    let send = Task::pending(ch.send_async(2));
    assert_eq!(gonet::block_on(ch.recv_async()), Some(2));
    assert_eq!(send.finish(), Ok(()));
}

#[test]
fn a_close_ends_futures_and_gives_senders_their_values_back() {
    for capacity in [0, 1] {
        let (full, empty) = (Chan::new(capacity), Chan::<u8>::new(capacity));
        (0..capacity).for_each(|_| full.send(0).unwrap());
        let (send, receive) = (
            Task::pending(full.send_async(7)),
            Task::pending(empty.recv_async()),
        );
        assert!(full.close() && empty.close());
        assert_eq!(full.iter().count(), capacity);
        assert_eq!((send.finish(), receive.finish()), (Err(SendError(7)), None));
    }
}

#[test]
fn every_value_arrives_once_between_goroutines_and_tokio_tasks_that_keep_giving_up() {
    const EACH: u32 = 500;
    for capacity in [0, 1, 8] {
        let (ch, senders) = (Chan::new(capacity), WaitGroup::new());
        let sender = ch.clone();
        senders.go(move || (0..EACH).for_each(|n| sender.send(n).unwrap()));
        let receiver = go!([ch] Vec::from_iter(ch.iter().take(EACH as usize / 2)));
        let mut all = on_tokio(async move {
            let [async_senders, receivers] = [(); 2].map(|()| [ch.clone(), ch.clone()]);
            for (ch, start) in async_senders.into_iter().zip([EACH, 2 * EACH]) {
                let senders = senders.clone();
                senders.add(1);
                tokio::spawn(async move {
                    for n in start..start + EACH {
                        ch.send_async(n).await.unwrap();
                    }
                    senders.done();
                });
            }
            let receivers = receivers.map(|ch| {
                tokio::spawn(async move {
                    let mut got = Vec::new();
                    loop {
                        // One that is dropped while it waits, and perhaps after it was woken.
                        let mut abandoned = Task(Box::pin(ch.recv_async()), Arc::default());
                        if let Poll::Ready(value) = abandoned.poll() {
                            got.extend(value);
                        }
                        tokio::task::yield_now().await;
                        drop(abandoned);
                        match ch.recv_async().await {
                            Some(value) => got.push(value),
                            None => return got,
                        }
                    }
                })
            });
            senders.finished().recv_async().await;
            ch.close();
            let mut all = Vec::new();
            for receiver in receivers {
                all.extend(receiver.await.unwrap());
            }
            all
        });
        all.extend(receiver.join().unwrap());
        all.sort_unstable();
        assert_eq!(all, Vec::from_iter(0..3 * EACH));
    }
}

#[test]
fn tokio_awaits_timers_and_the_end_of_a_context() {
    on_tokio(async {
        let start = Instant::now();
        time::sleep_async(ms(3)).await;
        assert!(start.elapsed() >= ms(3));
        assert!(time::after(ms(3)).recv_async().await.unwrap() >= start + ms(6));
        let ticker = Ticker::new(ms(2));
        assert!(ticker.chan().recv_async().await < ticker.chan().recv_async().await);

        let (ctx, _cancel) = Context::background().with_timeout(ms(3));
        assert_eq!(
            tokio::spawn(ctx.done_async()).await.unwrap(),
            Error::DeadlineExceeded
        );
        Task::pending(Context::background().done_async());
    });
}

#[test]
fn a_timer_that_is_reset_wakes_its_future_and_a_dropped_future_leaves_the_tick() {
    let timer = Timer::new(HOUR);
    let receive = Task::pending(timer.chan().recv_async());
    timer.reset(ms(1));
    eventually("the future is woken", || receive.is_woken());
    drop(receive);
    assert!(timer.chan().try_recv().is_ok());
}

#[test]
fn a_dropped_sleep_leaves_no_timer() {
    in_child(|| {
        let sleep = Task::pending(time::sleep_async(HOUR));
        assert_eq!(runtime::stats().timers, 1);
        drop(sleep);
        assert_eq!(runtime::stats().timers, 0);
    });
}

#[test]
fn block_on_ends_with_its_context_and_loses_no_value() {
    from_both(|| {
        let (ctx, cancel) = Context::background().with_cancel();
        let ch = Chan::new(1);
        assert_eq!(ctx.block_on(ch.send_async(1)), Ok(Ok(())));
        assert_eq!(ctx.block_on(ch.recv_async()), Ok(Some(1)));

        let (under, receiver) = (ctx.clone(), ch.clone());
        let call = blocked(move || under.block_on(receiver.recv_async()));
        cancel.cancel();
        assert_eq!(call.join().unwrap(), Err(Error::Canceled));
        ch.send(2).unwrap();
        assert_eq!(ctx.block_on(ch.recv_async()), Err(Error::Canceled));
        assert_eq!(ch.try_recv(), Ok(2));
    });
}

#[test]
fn a_spawned_future_whose_channel_is_always_ready_lets_its_neighbours_run() {
    Child::new().workers(1).run(|| {
        let ch = Chan::new(1);
        let busy = runtime::spawn_future(async move {
            let neighbour = near().go(|| ()).unwrap();
            while !neighbour.is_finished() {
                ch.send_async(()).await.unwrap();
                ch.recv_async().await;
            }
        });
        busy.join().unwrap();
    });
}

#[test]
fn an_executor_that_never_yields_its_worker_still_makes_progress() {
    Child::new().workers(1).run(|| {
        on_goroutine(|| {
            let (ch, _neighbour) = (Chan::new(1), go(|| ()));
            runtime::no_yield(|| {
                for n in 0..20_000 {
                    gonet::block_on(ch.send_async(n)).unwrap();
                    assert_eq!(gonet::block_on(ch.recv_async()), Some(n));
                }
            });
        });
    });
}
