//! One allocation that carries a closure to where it runs, and its result back.

use std::panic::{self, AssertUnwindSafe};
use std::sync::Arc;
use std::{mem, thread};

use super::primitives::Mutex;
use super::{WaitReason, Waiter, park};

/// The side of a [`Packet`] that the runtime holds.
pub(super) trait Run: Send + Sync {
    /// Runs the closure, then `finished`, and only then lets the result be seen.
    fn run(&self, finished: &dyn Fn());
}

/// The side of a [`Packet`] that waits for the result.
pub(super) trait Join<T>: Send + Sync {
    fn join(&self, reason: WaitReason) -> thread::Result<T>;
    fn is_finished(&self) -> bool;
}

/// Hears when a [`Packet`] holds no more of its closure or its result.
pub(super) trait Observer: Send + Sync {
    fn packet_dropped(&self, unseen_panic: bool);
}

enum Stage<F, T> {
    Waiting(F),
    Done(thread::Result<T>),
    /// The closure is running, or the result was taken.
    Empty,
}

struct State<F, T> {
    stage: Stage<F, T>,
    joiner: Option<Waiter>,
}

pub(super) struct Packet<F, T> {
    state: Mutex<State<F, T>>,
    observer: Option<Arc<dyn Observer>>,
}

impl<F, T> Packet<F, T> {
    pub(super) fn new(f: F, observer: Option<Arc<dyn Observer>>) -> Arc<Self> {
        let state = Mutex::new(State {
            stage: Stage::Waiting(f),
            joiner: None,
        });
        Arc::new(Self { state, observer })
    }
}

impl<F: FnOnce() -> T + Send, T: Send> Run for Packet<F, T> {
    fn run(&self, finished: &dyn Fn()) {
        let Stage::Waiting(f) = mem::replace(&mut self.state.lock().stage, Stage::Empty) else {
            unreachable!("a packet is run once");
        };
        let result = panic::catch_unwind(AssertUnwindSafe(f));
        finished();
        let mut state = self.state.lock();
        state.stage = Stage::Done(result);
        let joiner = state.joiner.take();
        drop(state);
        if let Some(joiner) = joiner {
            joiner.unpark();
        }
    }
}

impl<F: Send, T: Send> Join<T> for Packet<F, T> {
    fn join(&self, reason: WaitReason) -> thread::Result<T> {
        loop {
            let mut state = self.state.lock();
            match mem::replace(&mut state.stage, Stage::Empty) {
                Stage::Done(result) => return result,
                unfinished => state.stage = unfinished,
            }
            state.joiner = Some(Waiter::current());
            drop(state);
            park(reason);
        }
    }

    fn is_finished(&self) -> bool {
        matches!(self.state.lock().stage, Stage::Done(_))
    }
}

impl<F, T> Drop for Packet<F, T> {
    fn drop(&mut self) {
        let stage = &mut self.state.get_mut().stage;
        let panicked = matches!(stage, Stage::Done(Err(_)));
        // A result that nobody took is dropped on the runtime's time, which a panic must not end.
        let dropped = panic::catch_unwind(AssertUnwindSafe(|| *stage = Stage::Empty));
        let unseen_panic = panicked || dropped.is_err();
        drop(dropped);
        if let Some(observer) = &self.observer {
            observer.packet_dropped(unseen_panic);
        }
    }
}
