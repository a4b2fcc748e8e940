//! Takes a goroutine's `tracing` spans and scoped dispatcher off the thread while it is suspended.
//!
//! A subscriber sees the spans exit and enter again, as it does those of an instrumented future.

use std::cell::RefCell;
use std::fmt::{self, Write};
use std::mem::ManuallyDrop;
use std::thread;

use tracing_core::dispatcher::{self, DefaultGuard, Dispatch};
use tracing_core::{LevelFilter, span};

/// Guards against a subscriber whose `exit` does not change its current span.
const MAX_SPANS: usize = 256;

/// Whether any subscriber wants anything.
#[inline(always)]
pub(super) fn may_exist() -> bool {
    LevelFilter::current() != LevelFilter::OFF
}

pub(super) struct Suspended {
    /// Innermost first.
    spans: Vec<span::Id>,
    scoped: Option<Scoped>,
}

struct Scoped {
    dispatch: Dispatch,
    spans: Vec<span::Id>,
}

pub(super) fn suspend() -> Suspended {
    let scoped = current_dispatch(is_scoped).and_then(|dispatch| {
        let reset = take_reset_guard()?;
        let spans = exit_spans();
        drop(reset);
        Some(Scoped { dispatch, spans })
    });
    Suspended {
        spans: exit_spans(),
        scoped,
    }
}

impl Suspended {
    pub(super) fn resume(self) {
        enter_spans(self.spans);
        if let Some(Scoped { dispatch, spans }) = self.scoped {
            let reset = dispatcher::set_default(&dispatch);
            RESET_GUARDS.with(|guards| guards.borrow_mut().push(reset));
            enter_spans(spans);
        }
    }
}

/// The current dispatcher, if `wanted` says so. It is cloned because a subscriber's `exit` asks for
/// the default dispatcher, which `get_default` withholds from its own closure.
fn current_dispatch(wanted: impl Fn(&Dispatch) -> bool) -> Option<Dispatch> {
    dispatcher::get_default(|current| wanted(current).then(|| current.clone()))
}

fn exit_spans() -> Vec<span::Id> {
    let innermost = |dispatch: &Dispatch| dispatch.current_span().id().cloned();
    let mut spans = Vec::new();
    if let Some(dispatch) = current_dispatch(|current| innermost(current).is_some()) {
        while let Some(id) = innermost(&dispatch).filter(|_| spans.len() < MAX_SPANS) {
            // The extra reference keeps open a span whose handles have all been dropped.
            spans.push(dispatch.clone_span(&id));
            dispatch.exit(&id);
        }
    }
    spans
}

fn enter_spans(spans: Vec<span::Id>) {
    if let Some(dispatch) = current_dispatch(|_| !spans.is_empty()) {
        for id in spans.into_iter().rev() {
            dispatch.enter(&id);
            dispatch.try_close(id);
        }
    }
}

/// Whether `dispatch` was not installed as the global default. Only its `Debug` output tells.
fn is_scoped(dispatch: &Dispatch) -> bool {
    struct FirstWord(bool);

    impl Write for FirstWord {
        fn write_str(&mut self, text: &str) -> fmt::Result {
            self.0 = text.ends_with("Scoped");
            Err(fmt::Error)
        }
    }

    let mut first_word = FirstWord(false);
    let _ = write!(first_word, "{dispatch:?}");
    first_word.0
}

thread_local! {
    // Dropping a guard would change the dispatcher, so a thread that has run a simulation leaks its few.
    static RESET_GUARDS: ManuallyDrop<RefCell<Vec<DefaultGuard>>> =
        const { ManuallyDrop::new(RefCell::new(Vec::new())) };
}

/// A guard whose drop leaves the thread with no scoped dispatcher, which no other call can do.
///
/// Only a thread that has no scoped dispatcher can make one. Each resume leaves one to use again,
/// so a thread is started only when more goroutines than ever before are suspended with one.
fn take_reset_guard() -> Option<DefaultGuard> {
    let reused = RESET_GUARDS.with(|guards| guards.borrow_mut().pop());
    reused.or_else(|| {
        let maker = thread::Builder::new().spawn(|| dispatcher::set_default(&Dispatch::none()));
        maker.ok()?.join().ok()
    })
}
