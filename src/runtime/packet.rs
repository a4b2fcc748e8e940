//! One allocation that carries a closure to where it runs, and its result back.
//!
//! It has two owners, a [`Task`] and a [`Receipt`], and whichever leaves last frees it. That takes
//! one atomic instruction where an `Arc` and a lock take six, which is a fifth of a spawn.
//!
//! | from | to | by | which then |
//! | --- | --- | --- | --- |
//! | pending | detached | the receipt, as it is dropped | has left |
//! | pending | awaited | the receipt, having written `joiner` | parks |
//! | pending, awaited | done | the task, having written `result` and taken `joiner` | has left |
//!
//! The closure and the result are the task's until done. Each transition releases and each look
//! at `state` acquires, so the owner that is left sees all that the other did.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::mem::ManuallyDrop;
use std::panic::{self, AssertUnwindSafe};
use std::ptr::NonNull;
use std::sync::Arc;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Release};
use std::thread;

use super::primitives::{AtomicU8, UnsafeCell};
use super::{WaitReason, Waiter, park};

const PENDING: u8 = 0;
const DETACHED: u8 = 1;
const AWAITED: u8 = 2;
const DONE: u8 = 3;

/// Hears when a packet holds no more of its closure or its result.
pub(super) trait Observer: Send + Sync {
    fn packet_dropped(&self, unseen_panic: bool);
}

struct Packet<T, C: ?Sized> {
    state: AtomicU8,
    joiner: UnsafeCell<Option<Waiter>>,
    result: UnsafeCell<Option<thread::Result<T>>>,
    observer: Option<Arc<dyn Observer>>,
    closure: C,
}

type Closure<F> = UnsafeCell<Option<F>>;

/// Stands for a packet's closure where its type is not known.
trait Opaque {}
impl<C> Opaque for C {}

/// Packs `f`, and returns the right to run it and the right to its result.
#[inline]
pub(super) fn pack<'a, F, T>(
    f: F,
    observer: Option<Arc<dyn Observer>>,
) -> (Task<'a>, Receipt<'a, T>)
where
    F: FnOnce() -> T + Send + 'a,
    T: Send + 'a,
{
    let packet = NonNull::from(Box::leak(Box::new(Packet {
        state: AtomicU8::new(PENDING),
        joiner: UnsafeCell::new(None),
        result: UnsafeCell::new(None::<thread::Result<T>>),
        observer,
        closure: UnsafeCell::new(Some(f)),
    })));
    let task = Task {
        packet: packet.cast(),
        consume: consume::<F, T>,
        borrows: PhantomData,
    };
    (task, Receipt(packet))
}

/// The right to run a closure. Dropping it drops the closure, and leaves no result to join.
pub(super) struct Task<'a> {
    packet: NonNull<()>,
    consume: unsafe fn(NonNull<()>, Option<&dyn Fn()>),
    borrows: PhantomData<&'a ()>,
}

// SAFETY: `pack` requires the closure and its result to be `Send`.
unsafe impl Send for Task<'_> {}

impl Task<'_> {
    /// Runs the closure, then `finished`, and only then lets the result be seen.
    #[inline]
    pub(super) fn run(self, finished: &dyn Fn()) {
        let task = ManuallyDrop::new(self);
        // SAFETY: `pack` made the two to match, and the task is not used again.
        unsafe { (task.consume)(task.packet, Some(finished)) }
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        // SAFETY: as in `run`.
        unsafe { (self.consume)(self.packet, None) }
    }
}

/// The whole of a task's life. With no `finished` the closure is dropped instead of run.
///
/// # Safety
///
/// `packet` was made by `pack::<F, T>`, and this is the only call for it.
unsafe fn consume<F: FnOnce() -> T, T>(packet: NonNull<()>, finished: Option<&dyn Fn()>) {
    let pointer = packet.cast::<Packet<T, Closure<F>>>();
    // SAFETY: the packet lives until the task has left, and this is not used after that.
    let packet = unsafe { pointer.as_ref() };
    // SAFETY: the closure is the task's.
    let take_closure = || packet.closure.with_mut(|f| unsafe { (*f).take() });
    // It is dropped last, as its own destructor may panic.
    let mut _payload = None;
    if let Some(finished) = finished {
        let run = || take_closure().expect("a task runs once")();
        let result = panic::catch_unwind(AssertUnwindSafe(run));
        finished();
        // SAFETY: the result is the task's until done.
        (packet.result).with_mut(|slot| unsafe { *slot = Some(result) });
    } else {
        // The receipt's holder must not be left waiting, whatever a destructor does.
        _payload = panic::catch_unwind(AssertUnwindSafe(|| drop(take_closure()))).err();
    }

    let state = match packet.state.load(Acquire) {
        PENDING => packet
            .state
            .compare_exchange(PENDING, DONE, AcqRel, Acquire),
        state => Err(state),
    };
    match state {
        Ok(_) => {}
        // SAFETY: the receipt has left, so this is the last owner.
        Err(DETACHED) => drop(unsafe { Box::from_raw(pointer.as_ptr()) }),
        Err(_) => {
            // SAFETY: the receipt wrote `joiner` before awaited, and leaves it alone until done.
            let joiner = packet.joiner.with_mut(|joiner| unsafe { (*joiner).take() });
            packet.state.store(DONE, Release);
            joiner.inspect(Waiter::unpark);
        }
    }
}

/// The right to a closure's result. Dropping it lets the closure run on.
pub(super) struct Receipt<'a, T>(NonNull<Packet<T, dyn Opaque + 'a>>);

// SAFETY: `pack` requires the closure and its result to be `Send`.
unsafe impl<T: Send> Send for Receipt<'_, T> {}
// SAFETY: a shared receipt only reads `state`.
unsafe impl<T> Sync for Receipt<'_, T> {}

impl<T> panic::UnwindSafe for Receipt<'_, T> {}
impl<T> panic::RefUnwindSafe for Receipt<'_, T> {}

impl<'a, T> Receipt<'a, T> {
    #[inline]
    fn packet(&self) -> &Packet<T, dyn Opaque + 'a> {
        // SAFETY: the packet lives until the receipt has left, which it does in its drop.
        unsafe { self.0.as_ref() }
    }

    pub(super) fn is_finished(&self) -> bool {
        self.packet().state.load(Acquire) == DONE
    }

    pub(super) fn join(self, reason: WaitReason) -> thread::Result<T> {
        self.join_as(Waiter::current(), reason)
    }

    /// Given the caller's waiter, it cannot unwind until the task has left.
    pub(super) fn join_as(self, caller: Waiter, reason: WaitReason) -> thread::Result<T> {
        let packet = self.packet();
        // SAFETY: the task reads `joiner` only after awaited.
        (packet.joiner).with_mut(|joiner| unsafe { *joiner = Some(caller) });
        let _ = packet
            .state
            .compare_exchange(PENDING, AWAITED, AcqRel, Acquire);
        while !self.is_finished() {
            park(reason);
        }
        // SAFETY: the task has left.
        let result = packet.result.with_mut(|slot| unsafe { (*slot).take() });
        result.expect("only a task that was launched is joined")
    }
}

impl<T> Drop for Receipt<'_, T> {
    #[inline]
    fn drop(&mut self) {
        let state = &self.packet().state;
        if state.compare_exchange(PENDING, DETACHED, AcqRel, Acquire) == Err(DONE) {
            // SAFETY: the task has left, so this is the last owner.
            drop(unsafe { Box::from_raw(self.0.as_ptr()) });
        }
    }
}

impl<T, C: ?Sized> Drop for Packet<T, C> {
    #[inline]
    fn drop(&mut self) {
        // SAFETY: the borrow is exclusive.
        let result = self.result.with_mut(|slot| unsafe { (*slot).take() });
        let panicked = matches!(result, Some(Err(_)));
        // A result that nobody took is dropped on the runtime's time, which a panic must not end.
        let dropped = panic::catch_unwind(AssertUnwindSafe(|| drop(result)));
        // The observer hears before that panic's payload is dropped, which may panic again.
        if let Some(observer) = &self.observer {
            observer.packet_dropped(panicked || dropped.is_err());
        }
    }
}

#[cfg(all(test, loom))]
mod loom_models;
