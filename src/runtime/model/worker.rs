//! A worker for loom models: the real run loop and real coroutines, on a model's thread.

use std::panic::Location;

use super::census::Request;
use super::mail::Unstarted;
use super::run_loop::RunLoop;
use super::worker::Worker;
use crate::runtime::packet::{self, Receipt};
use crate::runtime::{WaitReason, stack};

const STACK_SIZE: usize = 256 << 10;

#[derive(Clone, Copy)]
pub(super) struct ModelWorker {
    pub(super) worker: &'static Worker,
    goroutines: u64,
}

impl ModelWorker {
    /// A worker that stops when so many goroutines have finished.
    pub(super) fn new(goroutines: u64) -> Self {
        let worker = Box::leak(Box::new(Worker::new(0).unwrap()));
        Self { worker, goroutines }
    }

    /// Places a goroutine, from any thread.
    pub(super) fn go<T: Send + 'static>(
        self,
        f: impl FnOnce() -> T + Send + 'static,
    ) -> Receipt<'static, T> {
        let body = move || {
            // The step in which the last one finishes would otherwise end in a sleep.
            scopeguard::defer_on_success! {
                if self.worker.finished() + 1 == self.goroutines {
                    self.worker.poller.wake();
                }
            }
            f()
        };
        let (body, receipt) = packet::pack(body, None);
        let (identity, body) = Request::enrol(Request {
            name: None,
            spawned_at: Location::caller(),
            stack_size: STACK_SIZE,
            body,
        });
        self.worker.place(Unstarted {
            identity,
            body,
            stack: stack::Pool::of_size(STACK_SIZE).claim().unwrap(),
            tie: None,
        });
        receipt
    }

    pub(super) fn run(self) {
        let mut run_loop = RunLoop::new(self.worker, false);
        while self.worker.finished() < self.goroutines {
            run_loop.step();
        }
    }
}

pub(super) fn join<T>(goroutine: Receipt<'static, T>) -> T {
    goroutine.join(WaitReason::Join).unwrap()
}

/// Makes the calling thread a worker, until `f` has run there as a goroutine.
pub(in crate::runtime) fn on_worker<T: Send + 'static>(
    f: impl FnOnce() -> T + Send + 'static,
) -> T {
    let worker = ModelWorker::new(1);
    let goroutine = worker.go(f);
    worker.run();
    join(goroutine)
}
