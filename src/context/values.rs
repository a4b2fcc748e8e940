//! The values of a context: a list that shares its tail with the context's ancestors.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::iter;
use std::sync::Arc;

#[derive(Clone, Default)]
pub(super) struct Values(Option<Arc<ValueLink>>);

struct ValueLink {
    value: Box<dyn Any + Send + Sync>,
    older: Values,
}

impl Values {
    pub(super) fn with(&self, value: impl Any + Send + Sync) -> Self {
        Self(Some(Arc::new(ValueLink {
            value: Box::new(value),
            older: self.clone(),
        })))
    }

    pub(super) fn get<T: Any>(&self) -> Option<&T> {
        iter::successors(self.0.as_deref(), |entry| entry.older.0.as_deref())
            .find_map(|entry| entry.value.downcast_ref())
    }
}

impl Drop for Values {
    /// A loop, since the list may be longer than a stack is deep.
    fn drop(&mut self) {
        while let Some(mut entry) = self.0.take().and_then(Arc::into_inner) {
            self.0 = entry.older.0.take();
            drop_nested(entry.value);
        }
    }
}

/// Few enough for the smallest stack, and enough that ordinary nesting is dropped in place.
const MAX_DEPTH: usize = 4;

#[derive(Default)]
struct Dropping {
    depth: Cell<usize>,
    set_aside: RefCell<Vec<Box<dyn Send>>>,
}

// A destructor may wait, and a neighbour that runs meanwhile must not count as nested in it.
crate::goroutine_local! {
    static DROPPING: Dropping = Dropping::default();
}

/// Drops a value or a cause that may itself hold a context.
///
/// That context may hold another such value, to any depth. Beyond a few levels, a value is set
/// aside until the destructor that dropped it has returned, which keeps the stack shallow.
pub(super) fn drop_nested(value: Box<dyn Send>) {
    DROPPING.with(|dropping| {
        let depth = dropping.depth.get();
        if depth == MAX_DEPTH {
            return dropping.set_aside.borrow_mut().push(value);
        }
        dropping.depth.set(depth + 1);
        scopeguard::defer! { dropping.depth.set(depth) }
        drop(value);
        let next = || dropping.set_aside.borrow_mut().pop();
        while let Some(value) = next() {
            drop(value);
        }
    });
}
