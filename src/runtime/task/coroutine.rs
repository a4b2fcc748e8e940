//! Switching between a worker's own stack and a goroutine's.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use corosensei::CoroutineResult;

use super::hooks;
use super::state::State;
#[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
use super::switch::{RawCoroutine, Yielder};
use super::trace::Trace;
use crate::runtime::primitives::thread_local;
use crate::runtime::stack::{self, Guard, PooledStack};

/// Why a goroutine gave its worker back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pause {
    /// It runs again when it is unparked.
    Parked,
    /// It runs again after the others that are ready.
    Yielded,
}

/// What a worker resumes a goroutine for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Resume {
    Run,
    /// It leaves its stack trace in [`TRACE`] and suspends again at once.
    Trace,
}

#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type RawCoroutine<R> = corosensei::Coroutine<Resume, Pause, R, PooledStack>;
#[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
type Yielder = corosensei::Yielder<Resume, Pause>;

thread_local! {
    /// Set exactly while a coroutine runs on this thread, to that coroutine's yielder.
    static YIELDER: Cell<Option<NonNull<Yielder>>> = const { Cell::new(None) };
}

std::thread_local! {
    static TRACE: Cell<Option<Trace>> = const { Cell::new(None) };
}

/// A closure on a stack of its own. It is not `Send`, so it cannot change thread.
///
/// If it is dropped, the stack is leaked: frames on it may have lent out their locals.
pub(crate) struct Coroutine<R> {
    inner: ManuallyDrop<RawCoroutine<R>>,
    guard: Guard,
}

impl<R: 'static> Coroutine<R> {
    #[inline]
    pub(crate) fn new(stack: PooledStack, body: impl FnOnce() -> R + 'static) -> Self {
        let guard = stack.guard();
        let inner = RawCoroutine::with_stack(stack, |yielder: &Yielder, _| {
            YIELDER.set(Some(NonNull::from(yielder)));
            let _clear = scopeguard::guard((), |()| YIELDER.set(None));
            State::run_with_new(body)
        });
        Self {
            inner: ManuallyDrop::new(inner),
            guard,
        }
    }

    /// Runs it until it pauses or returns.
    #[inline(always)]
    pub(crate) fn resume(&mut self) -> CoroutineResult<Pause, R> {
        self.guard.watch();
        self.inner.resume(Resume::Run)
    }

    /// The stack trace of one that has paused. It runs none of the goroutine's own code.
    pub(crate) fn trace(&mut self) -> Option<Trace> {
        if self.inner.started() {
            self.guard.watch();
            self.inner.resume(Resume::Trace);
        }
        TRACE.take()
    }

    /// Leaks it, with its stack.
    pub(super) fn abandon(self) {
        // SAFETY: nothing can resume it once it is consumed, and `inner` is not dropped.
        unsafe { stack::retire(self.guard) };
    }

    /// Panics unless it has finished.
    #[inline]
    pub(crate) fn into_stack(self) -> PooledStack {
        assert!(self.inner.done());
        ManuallyDrop::into_inner(self.inner).into_stack()
    }
}

#[inline]
pub(crate) fn inside_coroutine() -> bool {
    YIELDER.get().is_some()
}

/// Lets the worker run its other goroutines. The caller must be a goroutine on a worker.
#[inline(always)]
pub(crate) fn yield_now() {
    if hooks::any() {
        hooks::around(&mut || pause(Pause::Yielded));
    } else {
        pause(Pause::Yielded);
    }
}

/// Returns to the worker, which must be running a coroutine.
#[inline(always)]
pub(super) fn pause(why: Pause) {
    let pointer = YIELDER
        .take()
        .expect("only a goroutine on a worker can pause");
    // SAFETY: `YIELDER` was set, so this code runs inside the coroutine that the yielder belongs
    // to, and a yielder lives as long as its coroutine's body.
    let yielder = unsafe { pointer.as_ref() };
    State::set_aside(
        #[inline(always)]
        || {
            while yielder.suspend(why) == Resume::Trace {
                leave_trace();
            }
        },
    );
    YIELDER.set(Some(pointer));
}

#[cold]
fn leave_trace() {
    TRACE.set(Some(Trace::capture()));
}
