//! The task cell: one allocation that carries a closure to where it runs, and its result back.
//!
//! It has two owners, the task (a [`Task`] or a [`Promise`]) and a [`RawJoinHandle`], and whichever
//! leaves last frees it. That takes one atomic instruction where an `Arc` and a lock take six, which
//! is a fifth of a spawn.
//!
//! | from | to | by | when |
//! | --- | --- | --- | --- |
//! | pending | awaited | the handle | it has written `joiner` |
//! | awaited | pending | the handle | it is about to replace `joiner` |
//! | awaited | waking | the task | it has written `result`, and is about to take `joiner` |
//! | pending, waking | done | the task | it leaves |
//! | any | detached | the handle | it leaves |
//!
//! The closure and the result are the task's until done. `joiner` is the handle's while pending,
//! and the task's while waking. Each transition releases and each look at `state` acquires, so the
//! owner that is left sees all that the other did.
#![allow(unsafe_code)]

use std::io::Write;
use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire};
use std::task::{Poll, Waker};
use std::thread;

use super::goroutine::WaitReason;
use super::park::{Waiter, park};
use crate::runtime::config::Settings;
use crate::runtime::primitives::{self, AtomicU8, UnsafeCell};
use crate::runtime::sim;
use crate::runtime::sys;

const PENDING: u8 = 0;
const AWAITED: u8 = 1;
const WAKING: u8 = 2;
const DONE: u8 = 3;
const DETACHED: u8 = 4;

/// Hears when a cell holds no more of its closure or its result.
pub(crate) trait Observer: Send + Sync {
    fn cell_dropped(&self, unseen_panic: bool);
}

struct TaskCell<T, C: ?Sized> {
    state: AtomicU8,
    joiner: UnsafeCell<Option<Waiter>>,
    result: UnsafeCell<Option<thread::Result<T>>>,
    observer: Option<Arc<dyn Observer>>,
    closure: C,
}

type Closure<F> = UnsafeCell<Option<F>>;

/// Stands for a cell's closure where its type is not known.
trait Opaque {}
impl<C> Opaque for C {}

impl<T, C> TaskCell<T, C> {
    #[inline]
    fn allocate(closure: C, observer: Option<Arc<dyn Observer>>) -> NonNull<Self> {
        NonNull::from(Box::leak(Box::new(Self {
            state: AtomicU8::new(PENDING),
            joiner: UnsafeCell::new(None),
            result: UnsafeCell::new(None),
            observer,
            closure,
        })))
    }

    /// Publishes `result`, and gives up the task's share of the cell.
    ///
    /// # Safety
    ///
    /// `pointer` came from `allocate`, and the caller is the task, which does not use it again.
    #[inline]
    unsafe fn leave(pointer: NonNull<Self>, result: Option<thread::Result<T>>) {
        // SAFETY: the cell lives until the task has left, and this is not used after that.
        let cell = unsafe { pointer.as_ref() };
        // SAFETY: the result is the task's until done.
        cell.result.with_mut(|slot| unsafe { *slot = result });
        let next = |state| match state {
            PENDING => Some(DONE),
            AWAITED => Some(WAKING),
            _ => None,
        };
        let mut before = (cell.state.fetch_update(AcqRel, Acquire, next)).unwrap_or(DETACHED);
        let mut joiner = None;
        if before == AWAITED {
            // SAFETY: `joiner` is the task's while waking.
            joiner = cell.joiner.with_mut(|joiner| unsafe { (*joiner).take() });
            before = cell.state.swap(DONE, AcqRel);
        }
        if before == DETACHED {
            // SAFETY: the handle has left, so this is the last owner.
            drop(unsafe { Box::from_raw(pointer.as_ptr()) });
        } else if let Some(joiner) = joiner {
            joiner.unpark();
        }
    }
}

/// Puts `f` in a cell, and returns the right to run it and the right to its result.
#[inline]
pub(crate) fn task<'a, F, T>(
    f: F,
    observer: Option<Arc<dyn Observer>>,
) -> (Task<'a>, RawJoinHandle<'a, T>)
where
    F: FnOnce() -> T + Send + 'a,
    T: Send + 'a,
{
    let cell = TaskCell::<T, Closure<F>>::allocate(UnsafeCell::new(Some(f)), observer);
    let task = Task {
        cell: cell.cast(),
        consume: consume::<F, T>,
        borrows: PhantomData,
    };
    (task, RawJoinHandle(cell))
}

/// The right to run a closure. Dropping it drops the closure, and leaves no result to join.
pub(crate) struct Task<'a> {
    cell: NonNull<()>,
    consume: unsafe fn(NonNull<()>, Option<&dyn Fn()>),
    borrows: PhantomData<&'a ()>,
}

// SAFETY: `task` requires the closure and its result to be `Send`.
unsafe impl Send for Task<'_> {}

impl Task<'_> {
    /// Runs the closure, then `finished`, and only then lets the result be seen.
    #[inline]
    pub(crate) fn run(self, finished: &dyn Fn()) {
        let task = ManuallyDrop::new(self);
        // SAFETY: `task` made the two to match, and the task is not used again.
        unsafe { (task.consume)(task.cell, Some(finished)) }
    }

    /// A number that usually differs between closures of different types.
    #[inline]
    pub(crate) fn code_address(&self) -> usize {
        self.consume as usize
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        // SAFETY: as in `run`.
        unsafe { (self.consume)(self.cell, None) }
    }
}

/// The whole of a task's life. With no `finished` the closure is dropped instead of run.
///
/// # Safety
///
/// `cell` was made by `task::<F, T>`, and this is the only call for it.
unsafe fn consume<F: FnOnce() -> T, T>(cell: NonNull<()>, finished: Option<&dyn Fn()>) {
    let pointer = cell.cast::<TaskCell<T, Closure<F>>>();
    // SAFETY: the cell lives until the task has left, and this is not used after that.
    let closure = unsafe { &pointer.as_ref().closure };
    // SAFETY: the closure is the task's.
    let take_closure = || closure.with_mut(|f| unsafe { (*f).take() });
    // It is dropped last, as its own destructor may panic.
    let mut _payload = None;
    let result = if let Some(finished) = finished {
        let run = || take_closure().expect("a task runs once")();
        let result = panic::catch_unwind(AssertUnwindSafe(run));
        sim::check_for_panic(&result);
        finished();
        Some(result)
    } else {
        // The handle's holder must not be left waiting, whatever a destructor does.
        _payload = panic::catch_unwind(AssertUnwindSafe(|| drop(take_closure()))).err();
        None
    };
    // SAFETY: this is the task, and its last use of the cell.
    unsafe { TaskCell::leave(pointer, result) }
}

/// A cell with no closure, for a result that is computed elsewhere.
pub(super) fn promise<'a, T: Send + 'a>() -> (Promise<T>, RawJoinHandle<'a, T>) {
    let cell = TaskCell::allocate((), None);
    (Promise(cell), RawJoinHandle(cell))
}

/// The right to publish a result. Dropping it leaves no result to join.
pub(super) struct Promise<T>(NonNull<TaskCell<T, ()>>);

// SAFETY: the result is all that it can reach.
unsafe impl<T: Send> Send for Promise<T> {}

impl<T> Promise<T> {
    pub(super) fn fulfil(self, result: thread::Result<T>) {
        // SAFETY: the promise is the task, and is neither used nor dropped after this.
        unsafe { TaskCell::leave(ManuallyDrop::new(self).0, Some(result)) }
    }
}

impl<T> Drop for Promise<T> {
    fn drop(&mut self) {
        // SAFETY: the promise is the task, and this is its last use.
        unsafe { TaskCell::leave(self.0, None) }
    }
}

/// The right to a task's result. Dropping it lets the task run on.
pub(crate) struct RawJoinHandle<'a, T>(NonNull<TaskCell<T, dyn Opaque + 'a>>);

// SAFETY: `task` requires the closure and its result to be `Send`.
unsafe impl<T: Send> Send for RawJoinHandle<'_, T> {}
// SAFETY: a shared handle only reads `state`.
unsafe impl<T> Sync for RawJoinHandle<'_, T> {}

impl<T> panic::UnwindSafe for RawJoinHandle<'_, T> {}
impl<T> panic::RefUnwindSafe for RawJoinHandle<'_, T> {}

impl<'a, T> RawJoinHandle<'a, T> {
    #[inline]
    fn cell(&self) -> &TaskCell<T, dyn Opaque + 'a> {
        // SAFETY: the cell lives until the handle has left, which it does in its drop.
        unsafe { self.0.as_ref() }
    }

    pub(crate) fn is_finished(&self) -> bool {
        self.cell().state.load(Acquire) == DONE
    }

    pub(crate) fn join(self, reason: WaitReason) -> thread::Result<T> {
        self.join_as(Waiter::current(), reason)
    }

    /// Given the caller's waiter, it cannot unwind until the task has left.
    pub(crate) fn join_as(mut self, caller: Waiter, reason: WaitReason) -> thread::Result<T> {
        if self.register(caller) {
            while !self.is_finished() {
                park(reason);
            }
        }
        self.take_result()
    }

    pub(crate) fn poll(&mut self, waker: &Waker) -> Poll<thread::Result<T>> {
        if self.is_finished() || !self.register(waker.clone().into()) {
            return Poll::Ready(self.take_result());
        }
        Poll::Pending
    }

    /// Has `waiter` woken in place of any earlier one. Returns false if the task is done instead.
    pub(crate) fn register(&mut self, waiter: Waiter) -> bool {
        let cell = self.cell();
        let change = |from, to| cell.state.compare_exchange(from, to, AcqRel, Acquire);
        if matches!(change(AWAITED, PENDING), Ok(_) | Err(PENDING)) {
            // SAFETY: `joiner` is the handle's while pending, and the task never reads it after.
            let _earlier = (cell.joiner).with_mut(|slot| unsafe { (*slot).replace(waiter) });
            return change(PENDING, AWAITED).is_ok();
        }
        // The task has taken an earlier waiter, and is a few instructions away from done.
        while !self.is_finished() {
            primitives::thread::yield_now();
        }
        false
    }

    fn take_result(&mut self) -> thread::Result<T> {
        assert!(self.is_finished());
        // SAFETY: the task has left.
        let result = (self.cell().result).with_mut(|slot| unsafe { (*slot).take() });
        result.expect("the result of a JoinHandle can be taken only once")
    }
}

impl<T> Drop for RawJoinHandle<'_, T> {
    #[inline]
    fn drop(&mut self) {
        if self.cell().state.swap(DETACHED, AcqRel) == DONE {
            // SAFETY: the task has left, so this is the last owner.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

impl<T, C: ?Sized> Drop for TaskCell<T, C> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the borrow is exclusive.
        let result = self.result.with_mut(|slot| unsafe { (*slot).take() });
        // Loom does not otherwise see that the waiter's place is freed too.
        self.joiner.with_mut(|_| ());
        let panicked = matches!(result, Some(Err(_)));
        if panicked && self.observer.is_none() {
            unjoined_panic();
        }
        // A result that nobody took is dropped on the runtime's time, which a panic must not end.
        let dropped = panic::catch_unwind(AssertUnwindSafe(|| drop(result)));
        if let Some(observer) = &self.observer {
            observer.cell_dropped(panicked || dropped.is_err());
        }
        // Dropping that panic's payload could panic again.
        std::mem::forget(dropped);
    }
}

/// Ends the process if the settings ask for that after a panic that nobody can join.
#[cold]
pub(crate) fn unjoined_panic() {
    // A simulation fails its own test instead.
    if Settings::if_fixed().is_some_and(|settings| settings.exit_on_panic) && !sim::is_active() {
        let message = b"gonet: exiting because a goroutine panicked and nothing joins it\n";
        let _ = sys::RawStderr.write_all(message);
        sys::exit_now(2);
    }
}

#[cfg(all(test, loom))]
mod loom_models;
