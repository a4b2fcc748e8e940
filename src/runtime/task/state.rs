//! The state that belongs to a goroutine and not to its thread.
//!
//! A goroutine on a worker keeps it on its stack, so a switch moves only a pointer. A plain thread,
//! or a goroutine that has one to itself, uses the thread's.
#![allow(unsafe_code)]

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::mem::{self, ManuallyDrop};
use std::ptr::NonNull;
use std::rc::Rc;
use std::sync::Arc;

use crate::runtime::primitives::{thread_local, with_inline};

/// Why the caller's waits must end.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Interrupt {
    Canceled,
    DeadlineExceeded,
}

/// How `Context::run` reaches a wait on a socket, through whatever wraps that socket.
///
/// The caller installs a source, and arranges to be unparked when it ends. Waits that can be
/// interrupted ask [`interrupted`] before they start and whenever they wake.
pub(crate) trait InterruptSource: Any + Send + Sync {
    fn interrupt(&self) -> Option<Interrupt>;

    /// When it will end by itself.
    fn deadline(&self) -> Option<std::time::Instant> {
        None
    }
}

type Source = Option<Arc<dyn InterruptSource>>;

/// Goroutine-local values, each under the address of its key.
pub(super) type Locals = Vec<(usize, Rc<dyn Any>)>;

#[derive(Default)]
pub(crate) struct State {
    interrupt: Source,
    /// Always empty on a plain thread, which keeps its values where they can be destroyed.
    pub(super) locals: Locals,
    /// Whether it is inside `no_yield`.
    pub(crate) no_yield: bool,
    /// Whether it is inside a switch hook, where a switch must not run the hooks again.
    pub(super) in_hook: bool,
    /// Whether it has been seen to retry a send in a loop that does nothing else.
    pub(crate) retries_sends: bool,
}

thread_local! {
    /// Set exactly while a coroutine runs on this thread, to the state on that coroutine's stack.
    static OF_COROUTINE: Cell<Option<NonNull<RefCell<State>>>> = const { Cell::new(None) };
    // Whoever installs an interrupt source removes it again, and a goroutine drops its locals when
    // it ends, so a destructor would have nothing to do.
    static OF_THREAD: ManuallyDrop<RefCell<State>> = const {
        ManuallyDrop::new(RefCell::new(State {
            interrupt: None,
            locals: Vec::new(),
            no_yield: false,
            in_hook: false,
            retries_sends: false,
        }))
    };
}

impl State {
    /// `f` must neither switch nor run user code.
    #[inline]
    pub(crate) fn read<R>(f: impl FnOnce(&Self) -> R) -> R {
        Self::with(|state| f(&state.borrow()))
    }

    /// `f` must neither switch nor run user code.
    #[inline]
    pub(crate) fn update<R>(f: impl FnOnce(&mut Self) -> R) -> R {
        Self::with(|state| f(&mut state.borrow_mut()))
    }

    #[inline(always)]
    fn with<R>(f: impl FnOnce(&RefCell<Self>) -> R) -> R {
        match OF_COROUTINE.get() {
            // SAFETY: the pointer is set only while the code that runs is inside the call of
            // `run_with_new` that owns the state, and `f` cannot keep the reference.
            Some(state) => f(unsafe { state.as_ref() }),
            None => with_inline!(OF_THREAD, |state| f(state)),
        }
    }

    /// Runs the `body` of a coroutine, with a state of its own.
    #[inline(always)]
    pub(super) fn run_with_new<R>(body: impl FnOnce() -> R) -> R {
        let state = RefCell::default();
        OF_COROUTINE.set(Some(NonNull::from(&state)));
        scopeguard::defer! { OF_COROUTINE.set(None) }
        body()
    }

    /// Leaves the thread with its own state, for as long as `suspend` has the caller suspended.
    #[inline(always)]
    pub(super) fn set_aside(suspend: impl FnOnce()) {
        let own = OF_COROUTINE.take();
        suspend();
        OF_COROUTINE.set(own);
    }
}

#[inline]
pub(crate) fn replace_interrupt_source(source: Source) -> Source {
    State::update(|state| mem::replace(&mut state.interrupt, source))
}

#[inline]
pub(crate) fn interrupt_source() -> Source {
    State::read(|state| state.interrupt.clone())
}

#[inline]
pub(crate) fn interrupted() -> Option<Interrupt> {
    interrupt_source()?.interrupt()
}

/// Runs `f`, in which only a call that really has to wait switches to another goroutine.
///
/// Outside it, a call that could wait also switches when the goroutine's time slice is over, even
/// if it does not have to wait. Inside it, a `send` to a channel that has room, a `lock` of a free
/// mutex and a `write` that fits the socket's buffer never do. That makes them safe under a std
/// lock, or while a thread-local is borrowed.
///
/// ```
/// use gonet::{runtime::no_yield, sync::Chan};
///
/// let audit = std::sync::Mutex::new(Chan::new(100));
/// no_yield(|| audit.lock().unwrap().send("signed in")).unwrap();
/// ```
///
/// A call that does have to wait still switches, and so does [`gosched`](crate::gosched). The other
/// goroutines of the worker cannot run for as long as `f` does not wait, so keep it short.
#[inline]
pub fn no_yield<T>(f: impl FnOnce() -> T) -> T {
    let outer = State::update(|state| mem::replace(&mut state.no_yield, true));
    scopeguard::defer! { State::update(|state| state.no_yield = outer) }
    f()
}
