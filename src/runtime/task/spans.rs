//! Keeps the state that `tracing` has for each thread with the goroutine that it belongs to.
//!
//! A goroutine's spans and scoped dispatcher leave the thread while it is suspended. A subscriber
//! sees the spans exit and enter again, as it does those of an instrumented future.

use std::cell::{Cell, RefCell};
use std::mem::ManuallyDrop;
use std::sync::{OnceLock, mpsc};
use std::{ptr, thread};

use tracing_core::dispatcher::{self, DefaultGuard, Dispatch};
use tracing_core::{Event, LevelFilter, Metadata, Subscriber, span};

/// Guards against a subscriber whose `exit` does not change its current span.
const MAX_SPANS: usize = 256;

/// Whether any subscriber wants anything.
#[inline(always)]
pub(super) fn may_exist() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

/// Calls `switch` with the caller's spans and scoped dispatcher off the thread.
pub(super) fn without(switch: impl FnOnce()) {
    if is_scoped()
        && let Some(reset) = take_reset_guard()
    {
        let scoped = Dispatch::default();
        without_spans(|| {
            drop(reset);
            without_spans(switch);
            let reset = dispatcher::set_default(&scoped);
            RESET_GUARDS.with(|guards| guards.borrow_mut().push(reset));
        });
    } else {
        without_spans(switch);
    }
}

fn without_spans(switch: impl FnOnce()) {
    let Some((dispatch, _)) = current_span() else {
        return switch();
    };
    let mut spans = Vec::new();
    while spans.len() < MAX_SPANS
        && let Some(id) = dispatch.current_span().id()
    {
        // The extra reference keeps open a span whose handles have all been dropped.
        spans.push(dispatch.clone_span(id));
        dispatch.exit(id);
    }
    switch();
    for id in spans.into_iter().rev() {
        dispatch.enter(&id);
        dispatch.try_close(id);
    }
}

/// Makes `f` run in the caller's span and with its dispatcher, on whichever thread calls it.
pub(crate) fn carry<F: FnOnce() -> T, T>(f: F) -> impl FnOnce() -> T {
    let scoped = (may_exist() && is_scoped()).then(Dispatch::default);
    let span = current_span().map(|(dispatch, id)| {
        let id = dispatch.clone_span(&id);
        scopeguard::guard((dispatch, id), |(dispatch, id)| _ = dispatch.try_close(id))
    });
    move || {
        let _default = scoped.as_ref().map(dispatcher::set_default);
        let Some(span) = span else {
            return f();
        };
        let (dispatch, id) = &*span;
        dispatch.enter(id);
        scopeguard::defer! { dispatch.exit(id) }
        f()
    }
}

/// The dispatcher is cloned because a subscriber's `exit` asks for the default one, which
/// `get_default` withholds from its own closure.
fn current_span() -> Option<(Dispatch, span::Id)> {
    dispatcher::get_default(|current| {
        let id = current.current_span().id()?.clone();
        Some((current.clone(), id))
    })
}

thread_local! {
    /// Where this thread keeps its scoped dispatcher.
    static SCOPED_PLACE: Cell<*const Dispatch> = const { Cell::new(ptr::null()) };
    // Dropping a guard would change the dispatcher, so a thread that ends leaks its own.
    static RESET_GUARDS: ManuallyDrop<RefCell<Vec<DefaultGuard>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
    /// How many reset guards have been made for this thread.
    static MADE: Cell<usize> = const { Cell::new(0) };
}

/// Whether the caller has a scoped dispatcher, which `get_default` lends from a place of its own.
fn is_scoped() -> bool {
    let place = || dispatcher::get_default(ptr::from_ref);
    let (current, nested) = dispatcher::get_default(|current| (ptr::from_ref(current), place()));
    // A nested call is refused a scoped dispatcher, so the two are equal only if there is none, or
    // if the caller is inside a subscriber and must not change it.
    if current == nested {
        return false;
    }
    if SCOPED_PLACE.get().is_null() {
        SCOPED_PLACE.set(dispatcher::with_default(&Dispatch::none(), place));
    }
    current == SCOPED_PLACE.get()
}

/// A guard whose drop leaves the thread with no scoped dispatcher, which no other call can do. Each
/// resume leaves one to use again.
fn take_reset_guard() -> Option<DefaultGuard> {
    RESET_GUARDS.with(|guards| {
        let mut guards = guards.borrow_mut();
        if guards.is_empty() {
            *guards = make_reset_guards(MADE.get().max(64));
            MADE.set(MADE.get() + guards.len());
        }
        guards.pop()
    })
}

/// Only a thread with no scoped dispatcher can make a reset guard, and then it has one. The
/// exception is a thread that is ending, and has dropped the place for it.
fn make_reset_guards(count: usize) -> Vec<DefaultGuard> {
    struct AtExit(mpsc::Sender<DefaultGuard>, usize);

    impl Drop for AtExit {
        fn drop(&mut self) {
            for _ in 0..self.1 {
                let guard = dispatcher::set_default(&Dispatch::none());
                if is_scoped() {
                    return;
                }
                let _ = self.0.send(guard);
            }
        }
    }

    thread_local!(static AT_EXIT: Cell<Option<AtExit>> = const { Cell::new(None) });
    let (sender, guards) = mpsc::channel();
    let maker = thread::Builder::new().spawn(move || {
        // Thread-locals are dropped in the reverse order of their first use.
        AT_EXIT.set(Some(AtExit(sender.clone(), count)));
        let _ = sender.send(dispatcher::set_default(&Dispatch::none()));
    });
    // A wait on the channel would park the thread, and could use up a wake.
    let _ = maker.map(thread::JoinHandle::join);
    guards.try_iter().collect()
}

/// Makes each event ask the filters for itself.
///
/// Per-layer filters leave their verdict in a thread-local while a macro evaluates its fields, which
/// may switch. A neighbour's event that all subscribers always want skips the filters, and would go
/// by that verdict. With a [`Bystander`] among the subscribers, no event is of that kind.
pub(crate) fn install() {
    static BYSTANDER: OnceLock<Dispatch> = OnceLock::new();
    BYSTANDER.get_or_init(|| Dispatch::new(Bystander));
}

/// A subscriber that is never the default, and wants nothing.
struct Bystander;

impl Subscriber for Bystander {
    fn max_level_hint(&self) -> Option<LevelFilter> {
        Some(LevelFilter::OFF)
    }

    fn enabled(&self, _: &Metadata<'_>) -> bool {
        false
    }

    fn new_span(&self, _: &span::Attributes<'_>) -> span::Id {
        unreachable!("it is never the default")
    }

    fn record(&self, _: &span::Id, _: &span::Record<'_>) {}
    fn record_follows_from(&self, _: &span::Id, _: &span::Id) {}
    fn event(&self, _: &Event<'_>) {}
    fn enter(&self, _: &span::Id) {}
    fn exit(&self, _: &span::Id) {}
}
