//! Parking against waking, and a worker that falls asleep against its remote queue.

use std::future;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::task::Poll;

use loom::thread::{self, JoinHandle};

use crate::runtime::loom::worker::{ModelWorker, join, on_worker};
use crate::runtime::loom::{explore, explore_with};
use crate::runtime::primitives::AtomicBool;
use crate::runtime::{WaitReason, Waiter, gosched, park};

/// Something that its maker waits for. It is `Relaxed`, so that only the unpark orders it.
#[derive(Clone)]
struct Event {
    happened: Arc<AtomicBool>,
    waiter: Waiter,
}

impl Event {
    fn new() -> Self {
        Self {
            happened: Arc::new(AtomicBool::new(false)),
            waiter: Waiter::current(),
        }
    }

    fn raise(&self) {
        self.happened.store(true, Relaxed);
        self.waiter.unpark();
    }

    fn raise_from_another_thread(&self) -> JoinHandle<()> {
        let event = self.clone();
        thread::spawn(move || event.raise())
    }

    fn wait(&self) {
        while !self.happened.load(Relaxed) {
            park(WaitReason::Cond);
        }
    }
}

/// Waits for an event from each of `N` threads, and returns those.
fn wait_for_threads<const N: usize>() -> [JoinHandle<()>; N] {
    let events = [(); N].map(|()| Event::new());
    let threads = events.each_ref().map(Event::raise_from_another_thread);
    events.iter().for_each(Event::wait);
    threads
}

fn join_all(threads: impl IntoIterator<Item = JoinHandle<()>>) {
    for thread in threads {
        thread.join().unwrap();
    }
}

#[test]
fn a_wake_from_another_thread_reaches_a_goroutine_that_parks_and_a_worker_that_sleeps() {
    explore_with(4, || {
        join_all(on_worker(|| {
            [wait_for_threads::<1>(), wait_for_threads::<1>()]
                .into_iter()
                .flatten()
        }));
    });
}

#[test]
fn a_wake_that_finds_the_slot_queued_already_is_not_lost() {
    explore(|| join_all(on_worker(wait_for_threads::<2>)));
}

#[test]
fn a_wake_that_is_delivered_before_the_park_is_kept_for_it() {
    explore(|| {
        let waker = on_worker(|| {
            let waker = Event::new().raise_from_another_thread();
            // A worker collects nothing between starting a goroutine and first resuming it.
            gosched();
            gosched();
            park(WaitReason::Cond);
            waker
        });
        waker.join().unwrap();
    });
}

#[test]
fn wakes_from_a_neighbour_and_from_another_thread_queue_a_goroutine_once() {
    explore(|| {
        let worker = ModelWorker::new(3);
        let goroutine = worker.go(move || {
            let (near, far) = (Event::new(), Event::new());
            let (thread, event) = (far.raise_from_another_thread(), near.clone());
            worker.go(move || event.raise());
            near.wait();
            far.wait();
            // It keeps the worker going, which would then find a second entry for an empty slot.
            worker.go(|| ());
            thread
        });
        worker.run();
        join(goroutine).join().unwrap();
    });
}

#[test]
fn a_late_wake_for_a_finished_goroutine_does_no_harm_to_the_next_in_its_slot() {
    explore(|| {
        let worker = ModelWorker::new(2);
        let first = worker.go(|| Event::new().raise_from_another_thread());
        let second = worker.go(wait_for_threads::<1>);
        worker.run();
        join_all(join(second).into_iter().chain([join(first)]));
    });
}

#[test]
fn goroutines_from_two_threads_start_on_a_worker_that_is_falling_asleep() {
    explore(|| {
        let worker = ModelWorker::new(2);
        let spawners = [1, 2].map(|n| thread::spawn(move || worker.go(move || n)));
        worker.run();
        assert_eq!(
            spawners.map(|spawner| join(spawner.join().unwrap())),
            [1, 2]
        );
    });
}

#[test]
fn a_goroutine_that_is_withdrawn_and_placed_again_runs_once() {
    explore(|| {
        let model = ModelWorker::new(1);
        let goroutine = model.go(|| 7);
        let monitor = thread::spawn(move || {
            let moved = model.worker.with_work(|work| work.take_share(1));
            model.worker.place(moved);
        });
        model.run();
        monitor.join().unwrap();
        assert_eq!((join(goroutine), model.worker.goroutines()), (7, 0));
    });
}

/// A future that is ready once a thread, which its first poll starts, has woken it. Each poll calls
/// `after_look` when it has looked.
fn woken_by_a_thread(after_look: fn()) -> impl Future<Output = JoinHandle<()>> {
    let (happened, mut waking) = (Arc::new(AtomicBool::new(false)), None);
    future::poll_fn(move |cx| {
        if happened.load(Relaxed) {
            return Poll::Ready(waking.take().unwrap());
        }
        let (happened, waker) = (Arc::clone(&happened), cx.waker().clone());
        waking.get_or_insert_with(|| {
            thread::spawn(move || {
                happened.store(true, Relaxed);
                waker.wake();
            })
        });
        after_look();
        Poll::Pending
    })
}

fn run_future(future: impl Future<Output = JoinHandle<()>> + Send + 'static) {
    let worker = ModelWorker::new(1);
    let future = worker.spawn_future(future);
    worker.run();
    join(future).join().unwrap();
}

#[test]
fn a_wake_reaches_a_future_that_is_giving_up_its_stack() {
    explore(|| run_future(woken_by_a_thread(|| ())));
}

#[test]
fn a_blocking_wait_inside_a_poll_does_not_use_up_the_futures_wake() {
    explore_with(2, || {
        run_future(woken_by_a_thread(|| join_all(wait_for_threads::<1>())))
    });
}

/// Runs a future that belongs to no worker, and `meanwhile` on another thread.
fn run_unpinned(meanwhile: Option<fn(ModelWorker)>) {
    let model = ModelWorker::new(1);
    let future = model.spawn_unpinned(woken_by_a_thread(|| ()));
    let joiner = model.go(|| join(future));
    let other = meanwhile.map(|f| thread::spawn(move || f(model)));
    model.run();
    join_all(other.into_iter().chain([join(joiner)]));
}

#[test]
fn a_wake_reaches_an_unpinned_future_during_its_poll_and_after() {
    explore(|| run_unpinned(None));
}

#[test]
fn a_poll_that_is_taken_away_and_placed_again_is_made_once() {
    explore_with(2, || {
        run_unpinned(Some(|model| {
            let moved = model.worker.with_work(|work| work.take_share(1));
            model.worker.place(moved);
        }));
    });
}
