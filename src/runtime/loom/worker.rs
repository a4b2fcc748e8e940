//! A worker for loom models: the real run loop and real coroutines, on a model's thread.

use std::panic::Location;
use std::slice;

use crate::runtime::WaitReason;
use crate::runtime::sched::placement::HomeWorker;
use crate::runtime::sched::queues::Unstarted;
use crate::runtime::sched::run_loop::RunLoop;
use crate::runtime::sched::worker::Worker;
use crate::runtime::stack::Pool;
use crate::runtime::task::cell::{self, RawJoinHandle};
use crate::runtime::task::future::{self, Unpinned};
use crate::runtime::task::goroutine::{Body, Identity};

const STACK_SIZE: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(crate) struct ModelWorker {
    pub(crate) worker: &'static Worker,
    goroutines: u64,
}

impl ModelWorker {
    /// A worker that stops when so many goroutines have finished.
    pub(crate) fn new(goroutines: u64) -> Self {
        let worker = Box::leak(Box::new(Worker::new(0).unwrap()));
        Self { worker, goroutines }
    }

    /// Places a goroutine, from any thread.
    pub(crate) fn go<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> RawJoinHandle<'static, T> {
        let body = move || {
            scopeguard::defer_on_success! { self.before_end() }
            f()
        };
        let (task, handle) = cell::task(body, None);
        self.place(Body::Closure(task));
        handle
    }

    pub(crate) fn spawn_future<T: Send + 'static>(
        self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> RawJoinHandle<'static, T> {
        let (future, handle) = future::joinable(async move {
            let output = future.await;
            self.before_end();
            output
        });
        self.place(Body::Future(future));
        handle
    }

    /// It does not count among the goroutines that the worker waits for.
    pub(crate) fn spawn_unpinned<T: Send + 'static>(
        self,
        future: impl Future<Output = T> + Send + 'static,
    ) -> RawJoinHandle<'static, T> {
        let (future, handle) = future::joinable(future);
        let home = HomeWorker::new(slice::from_ref(self.worker), Pool::of_size(STACK_SIZE));
        let identity = Identity::next(None, Location::caller());
        self.place(Body::Poll(Unpinned::new(future, identity, Box::new(home))));
        handle
    }

    /// The step in which the last goroutine finishes would otherwise end in a sleep.
    fn before_end(self) {
        if self.worker.finished() + 1 == self.goroutines {
            self.worker.poller.wake();
        }
    }

    fn place(self, body: Body) {
        self.worker.place([Unstarted {
            identity: Identity::next(None, Location::caller()),
            body,
            stack: Pool::of_size(STACK_SIZE).reserve(),
            is_pinned: false,
        }]);
    }

    pub(crate) fn run(self) {
        let (all, stacks) = (slice::from_ref(self.worker), Pool::of_size(STACK_SIZE));
        let mut run_loop = RunLoop::new(self.worker, all, stacks, false);
        while self.worker.finished() < self.goroutines {
            run_loop.step();
        }
    }
}

pub(crate) fn join<T>(goroutine: RawJoinHandle<'static, T>) -> T {
    goroutine.join(WaitReason::Join).unwrap()
}

/// Makes the calling thread a worker, until `f` has run there as a goroutine.
pub(crate) fn on_worker<T: Send + 'static>(f: impl FnOnce() -> T + Send + 'static) -> T {
    let worker = ModelWorker::new(1);
    let goroutine = worker.go(f);
    worker.run();
    join(goroutine)
}
