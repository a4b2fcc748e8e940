//! Values of which each goroutine has its own.

use std::any::Any;
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use std::rc::Rc;
use std::{fmt, mem, ptr};

use super::goroutine::Goroutine;
use super::state::{Locals, State};

/// Declares values of which each goroutine has its own, as `thread_local!` does for threads.
///
/// A value is made when a goroutine first uses it, and dropped when that goroutine ends, before its
/// `join` returns. A destructor that uses a key gets a new value. A child does not inherit its
/// parent's. A plain thread, and a future of
/// [`spawn_future`](crate::runtime::spawn_future), have values of their own too.
///
/// ```
/// use std::cell::Cell;
///
/// gonet::goroutine_local! {
///     static REQUEST: Cell<u64> = Cell::new(0);
/// }
///
/// REQUEST.with(|request| request.set(7));
/// assert_eq!(gonet::go(|| REQUEST.with(Cell::get)).join().unwrap(), 0);
/// assert_eq!(REQUEST.with(Cell::get), 7);
/// ```
#[macro_export]
macro_rules! goroutine_local {
    ($($(#[$attr:meta])* $vis:vis static $name:ident: $type:ty = $value:expr);* $(;)?) => {$(
        $(#[$attr])*
        $vis static $name: $crate::runtime::LocalKey<$type> =
            $crate::runtime::LocalKey::__new(|| $value);
    )*};
}

/// The key to a value that [`goroutine_local!`](crate::goroutine_local) declares.
pub struct LocalKey<T> {
    init: fn() -> T,
}

thread_local! {
    static OF_PLAIN_THREAD: RefCell<Locals> = const { RefCell::new(Vec::new()) };
}

/// Returns `None` in the last destructors of a plain thread.
fn with_locals<R>(f: impl FnOnce(&mut Locals) -> R) -> Option<R> {
    match Goroutine::current() {
        Some(_) => Some(State::update(|state| f(&mut state.locals))),
        None => OF_PLAIN_THREAD
            .try_with(|all| f(&mut all.borrow_mut()))
            .ok(),
    }
}

impl<T: 'static> LocalKey<T> {
    #[doc(hidden)]
    pub const fn __new(init: fn() -> T) -> Self {
        Self { init }
    }

    /// Calls `f` with the caller's value. `f` may wait.
    ///
    /// Once a plain thread has dropped its values, each call in its remaining destructors gets a
    /// new one.
    #[expect(clippy::missing_panics_doc, reason = "a key has one type")]
    pub fn with<R>(&'static self, f: impl FnOnce(&T) -> R) -> R {
        let key = ptr::from_ref(self).addr();
        let find = |all: &mut Locals| {
            let (_, value) = all.iter().find(|(own, _)| *own == key)?;
            Some(Rc::clone(value))
        };
        let value = with_locals(find).flatten().unwrap_or_else(|| {
            let value: Rc<dyn Any> = Rc::new((self.init)());
            with_locals(|all| all.push((key, Rc::clone(&value))));
            value
        });
        f(value.downcast_ref().expect("a key has one type"))
    }
}

impl<T> fmt::Debug for LocalKey<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("LocalKey").finish_non_exhaustive()
    }
}

/// Drops the values of a goroutine that is ending, newest first.
#[inline]
pub(crate) fn drop_all() {
    if State::read(|state| !state.locals.is_empty()) {
        drop_values();
    }
}

fn drop_values() {
    // A destructor may use a key again, even its own, which makes a new value.
    const MAX_ROUNDS: usize = 4;
    let take = || State::update(|state| mem::take(&mut state.locals));
    for _ in 0..MAX_ROUNDS {
        for value in take().into_iter().rev() {
            // The hook reports a panic. Its payload is leaked, since dropping it could panic too.
            mem::forget(panic::catch_unwind(AssertUnwindSafe(|| drop(value))));
        }
    }
    take().into_iter().for_each(mem::forget);
}
