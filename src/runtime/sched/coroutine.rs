//! Switching between a worker's own stack and a goroutine's.
#![allow(unsafe_code)]

use std::cell::Cell;
use std::mem::ManuallyDrop;
use std::ptr::NonNull;

use corosensei::CoroutineResult;

use crate::runtime::primitives::thread_local;
use crate::runtime::stack::{Guard, PooledStack};

/// Why a goroutine gave its worker back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pause {
    /// It runs again when it is unparked.
    Parked,
    /// It runs again after the others have had their turn.
    Yielded,
}

type Yielder = corosensei::Yielder<(), Pause>;

thread_local! {
    /// Set exactly while a coroutine runs on this thread, to that coroutine's yielder.
    static YIELDER: Cell<Option<NonNull<Yielder>>> = const { Cell::new(None) };
}

/// A closure on a stack of its own. It is not `Send`, so it cannot change thread.
///
/// If it is dropped, the stack is leaked: frames on it may have lent out their locals.
pub(super) struct Coroutine {
    inner: ManuallyDrop<corosensei::Coroutine<(), Pause, (), PooledStack>>,
    guard: Guard,
}

impl Coroutine {
    #[inline]
    pub(super) fn new(stack: PooledStack, body: impl FnOnce() + 'static) -> Self {
        let guard = stack.guard();
        let inner = corosensei::Coroutine::with_stack(stack, |yielder: &Yielder, ()| {
            YIELDER.set(Some(NonNull::from(yielder)));
            let _clear = scopeguard::guard((), |()| YIELDER.set(None));
            body();
        });
        Self {
            inner: ManuallyDrop::new(inner),
            guard,
        }
    }

    /// Runs it until it pauses or, with `None`, finishes.
    #[inline(always)]
    pub(super) fn resume(&mut self) -> Option<Pause> {
        self.guard.watch();
        match self.inner.resume(()) {
            CoroutineResult::Yield(pause) => Some(pause),
            CoroutineResult::Return(()) => None,
        }
    }

    /// Panics unless it has finished.
    #[inline]
    pub(super) fn into_stack(self) -> PooledStack {
        assert!(self.inner.done());
        ManuallyDrop::into_inner(self.inner).into_stack()
    }
}

#[inline]
pub(super) fn inside_coroutine() -> bool {
    YIELDER.get().is_some()
}

/// Returns to the worker, which must be running a coroutine.
#[inline(always)]
pub(super) fn pause(why: Pause) {
    let yielder = YIELDER
        .take()
        .expect("only a goroutine on a worker can pause");
    // SAFETY: `YIELDER` was set, so this code runs inside the coroutine that the yielder belongs
    // to, and a yielder lives as long as its coroutine's body.
    unsafe { yielder.as_ref() }.suspend(why);
    YIELDER.set(Some(yielder));
}
