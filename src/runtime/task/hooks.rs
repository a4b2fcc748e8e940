//! Code that runs around each switch, to move a library's thread-local state with its goroutine.

use std::sync::OnceLock;
use std::{mem, process};

use super::spans;
use super::state::{State, no_yield};

/// Calls its argument once, between the hook's two halves.
type Around = Box<dyn Fn(&mut dyn FnMut()) + Send + Sync>;

/// A list that only grows, so a switch reads it without a lock.
struct Hook {
    around: Around,
    next: OnceLock<Box<Hook>>,
}

static FIRST: OnceLock<Box<Hook>> = OnceLock::new();

/// Has `suspend` called each time that a goroutine leaves its worker, and `resume` with the result
/// when that goroutine comes back.
///
/// This is how a library that keeps state in a thread-local gives each goroutine its own: `suspend`
/// takes the state off the thread, and `resume` puts it back. Code of your own can use
/// [`goroutine_local!`](crate::goroutine_local) instead.
///
/// ```
/// use std::{cell::Cell, time::Duration};
///
/// thread_local!(static TENANT: Cell<Option<u32>> = const { Cell::new(None) });
/// gonet::runtime::add_switch_hook(|| TENANT.take(), |tenant| TENANT.set(tenant));
///
/// let serve = |tenant| gonet::go(move || {
///     TENANT.set(Some(tenant));
///     gonet::time::sleep(Duration::from_millis(1));
///     TENANT.take()
/// });
/// assert_eq!([1, 2].map(serve).map(|g| g.join().unwrap()), [Some(1), Some(2)]);
/// ```
///
/// Both run on the goroutine's stack, and should be quick and not wait. If either panics, the
/// process aborts. A hook cannot be removed, and hooks nest, with the first to be added outermost.
/// They are not called when a goroutine starts or ends, between the polls of a future, or for a
/// goroutine that has a thread to itself.
pub fn add_switch_hook<S>(
    suspend: impl Fn() -> S + Send + Sync + 'static,
    resume: impl Fn(S) + Send + Sync + 'static,
) {
    let mut hook = Box::new(Hook {
        around: Box::new(move |switch| {
            let saved = suspend();
            switch();
            resume(saved);
        }),
        next: OnceLock::new(),
    });
    let mut link = &FIRST;
    while let Err(refused) = link.set(hook) {
        (hook, link) = (refused, &link.wait().next);
    }
}

#[inline(always)]
pub(super) fn any() -> bool {
    spans::may_exist() || FIRST.get().is_some()
}

pub(super) fn is_running() -> bool {
    State::read(|state| state.in_hook)
}

/// Calls `switch` once, inside the hooks.
#[inline(never)]
pub(super) fn around(switch: &mut dyn FnMut()) {
    if State::update(|state| mem::replace(&mut state.in_hook, true)) {
        return switch();
    }
    // The caller may be in a wait queue that points into its stack, so it must not unwind.
    let abort = scopeguard::guard((), |()| process::abort());
    no_yield(|| spans::without(|| nest(FIRST.get().map(Box::as_ref), switch)));
    scopeguard::ScopeGuard::into_inner(abort);
    State::update(|state| state.in_hook = false);
}

fn nest(hook: Option<&Hook>, switch: &mut dyn FnMut()) {
    match hook {
        Some(hook) => (hook.around)(&mut || nest(hook.next.get().map(Box::as_ref), switch)),
        None => switch(),
    }
}
